"""`imaging federate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import imaging
from imaging.cli.options import BY, DATA_OPTIONS, PLAN_OPTIONS, RESUME, Data, Out, option, verb
from imaging.cli.printing import finish, show_verdict, tell
from imaging.core.terms import Task

federation = typer.Typer(help="Train one model across hospitals that keep their images.", no_args_is_help=True)
Credential = Annotated[Path, typer.Option(metavar="FILE", help="This machine's file from `imaging federate keys`.")]


@federation.command()
def keys(
    sites: Annotated[str, typer.Option(metavar="NAME,NAME", help="The hospitals that may take part.")],
    out: Out,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace earlier keys in the --out folder.")] = False,
) -> None:
    """Make the coordinator's certificate, and a secret credential for each site."""
    made = imaging.federate("keys", out=out, sites=sites, overwrite=overwrite)
    tell(f"Keep {made.coordinator} on the coordinator. Give each site its own file, by a way that is safe for secrets:")
    for file in made.sites.values():
        tell(f"  {file}")


@verb(
    federation,
    option("address", str, "HOST:PORT", "Where to listen. Default: 127.0.0.1:8470, which only this machine reaches."),
    option("sites", str, "NAME,NAME", "Invite only these sites."),
    option("steps", int, "N", "Training steps, summed over all sites. Default: what suits the data."),
    option("rounds", int, "N", "How often the sites' weights are averaged."),
    option("strategy", str, "fedavg|fedprox", "Default: fedavg."),
    option("mu", float, "X", "How hard FedProx holds a site to the shared weights. Default: 0.01."),
    option("wait", str, "30m", "How long a site may take to join, to preprocess, and to score."),
    option("timeout", str, "10m", "How long a site may take over a round, which then goes on without it."),
    *(one for one in (*PLAN_OPTIONS, *DATA_OPTIONS) if one.name in ("backbone", "weights", "positive", "modality")),
    RESUME,
)
def coordinator(credential: Credential, out: Out, **options: Any) -> None:
    """Agree a plan with the sites, average their weights round by round, and write the model. Needs no data."""
    run = imaging.federate("coordinator", out=out, credential=credential, **options)

    from imaging.report.federation import site_lines

    for line in site_lines(run.metrics):
        tell(line)
    tell(f"Model, after {run.metrics['federation']['steps']} steps: {out / 'model'}")
    finish(run.failures, out)


@verb(
    federation,
    option("address", str, "HOST:PORT", "The coordinator. Default: 127.0.0.1:8470."),
    option("wait", str, "2m", "How long to keep trying when the coordinator cannot be reached."),
    option("task", Task, None, "Needed only where the data has both classes and masks."),
    BY,
    *(one for one in DATA_OPTIONS if one.name not in ("group", "features", "text")),
)
def site(data: Data, credential: Credential, out: Out, **options: Any) -> None:
    """Take part with the labelled images in DATA. Only weights and summary statistics are sent."""
    run = imaging.federate("site", data, out=out, credential=credential, **options)
    if run.metrics:
        show_verdict(run.metrics, out)
    tell(f"Model: {out / 'model'}")
    finish(run.failures, out)
