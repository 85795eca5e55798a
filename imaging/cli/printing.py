"""What the verbs print when they are done."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from imaging.core.errors import Failure
from imaging.core.launcher import find_place

if TYPE_CHECKING:
    from imaging.workflows.run import Run


def tell(text: str, err: bool = False) -> None:
    """Once, however many ranks there are."""
    if not find_place().rank:
        typer.echo(text, err=err)


def show_run(run: "Run") -> None:
    show_verdict(run.metrics, run.out)
    tell(f"Model, after {run.steps} steps: {run.out / 'model'}")


def show_verdict(metrics: dict[str, Any], out: Path) -> None:
    from imaging.report.verdict import in_short

    for name, summary in metrics.items():
        tell(in_short(name, summary))
    tell(f"Report: {out / 'report.html'}")


def finish(failures: Sequence[Failure], out: Path) -> None:
    if failures:
        tell(f"{len(failures)} failed; see {out / 'failures.csv'}. The first: {failures[0].cause}", err=True)
        raise typer.Exit(3)
