"""`imaging federate coordinator`."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from imaging.core.errors import Failure, InputError, listing, suggestion
from imaging.core.files import remove, write_csv, write_text
from imaging.core.progress import say, warn
from imaging.core.terms import Task
from imaging.federation.agreement import Agreement, Pool, pool
from imaging.federation.balance import calibration_from_counts
from imaging.federation.credentials import CoordinatorCredential
from imaging.federation.hub import listening
from imaging.federation.members import Members
from imaging.federation.options import Coordinating, site_names
from imaging.federation.rounds import Rounds, State
from imaging.federation.scores import combined
from imaging.federation.wire import set_weights, weights_of
from imaging.inference.folder import Record, write_model
from imaging.inference.loading import load
from imaging.inference.model import Model
from imaging.networks.build import build_network
from imaging.planning.hardware import this_cpu
from imaging.planning.plan import NO_WEIGHTS, PRETRAINED, Plan
from imaging.planning.planner import STEP_SECONDS
from imaging.report.federation import federation_card
from imaging.training.sources import read_source
from imaging.training.start import starting_network
from imaging.workflows.federate import FederatedRun, settle_for
from imaging.workflows.output import FAILURES, check_output, read_failures, replacing, write_failures
from imaging.workflows.prepare import plan_for, show_plan
from imaging.workflows.run import shareable_plan
from imaging.workflows.settings import Settings

_FILES = ("model", "config.yaml", "metrics.json", "logs", "checkpoints", FAILURES)
_CHECKPOINT = Path("checkpoints", "rounds.safetensors")
_TURN, _MOST_ROUNDS = 10, 100  # by default a site takes this many steps a round, or more to keep to this many rounds


def coordinate(out: Path, file: Path, overwrite: bool, given: dict[str, Any]) -> FederatedRun:
    resume = given.pop("resume", False)
    options = Coordinating.parse({key: given.pop(key) for key in Coordinating.model_fields if key in given}, "Options")
    settings, credential = settle_for("coordinator", given), CoordinatorCredential.read(file)
    invited = site_names(options.sites or tuple(credential.sites))
    if unknown := [name for name in invited if name not in credential.sites]:
        raise InputError(f"--sites: {file} knows no site '{unknown[0]}'. {suggestion(unknown[0], credential.sites)}")
    if resume and not (out / _CHECKPOINT).exists() and "federation" in (metrics := _finished_metrics(out)):
        return FederatedRun(out, load(out, device="cpu"), metrics, read_failures(out))
    resume = resume and (out / _CHECKPOINT).is_file()
    check_output(out, None, _FILES, overwrite or resume)
    rounds = Rounds.resumed(out / _CHECKPOINT) if resume else None
    members = Members(invited, options.wait)
    with listening(options.address, credential, invited, members.greet):
        try:
            say(f"Listening on {options.address}.")
            offers = members.gather([name for name in invited if not (rounds and rounds.state.is_gone(name))])
            if rounds:
                say(f"Going on after round {len(rounds.state.losses)}, with the plan that the run began with.")
            elif len(offers) < 2:
                absent = (f"Site {name}: {members.absence(name)}" for name in invited if name not in offers)
                mend = "Fewer than two sites are there. Start them with this --address, or raise --wait."
                raise InputError("\n".join([mend, *absent]))
            else:
                sites = pool(offers, settings)
                plan = _plan(sites, settings)
                rounds = _begin(sites, plan, settings.seed, options, out / _CHECKPOINT)
            with replacing(out, _FILES, resume, overwrite):
                rounds.save()
                if not resume:
                    write_text(out / "config.yaml", settings.resolved(plan))
                rounds.run(members, options.timeout)
                return _conclude(rounds, members, out)
        except InputError as error:
            members.dismiss(str(error))
            raise
        finally:
            members.release()


def _finished_metrics(out: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((out / "metrics.json").read_bytes())) if (out / "model").is_dir() else {}
    return {}


def _begin(sites: Pool, plan: Plan, seed: int, options: Coordinating, checkpoint: Path) -> Rounds:
    """Fix what the sites will train, and make the first weights."""
    labels, steps = sites.kind.labels, plan.schedule.steps or 1
    if options.rounds and options.rounds * len(sites.sites) > steps:
        raise InputError(f"--rounds: {steps} steps are too few for that many rounds. Give fewer, or more --steps.")
    network, origin = starting_network(plan, labels, seed, None, sites.kind.channel_names)
    record = Record(
        plan=shareable_plan(plan),
        labels=labels,
        unit=sites.cohort.unit,
        channel_names=sites.kind.channel_names,
        origin=origin,
        calibration=calibration_from_counts(plan, labels, sites.known, sites.counts),
    )
    rounds = options.rounds or int(np.clip(steps // (_TURN * len(sites.sites)), 1, _MOST_ROUNDS))
    agreement = Agreement(
        kind=sites.kind, record=record, known=sites.known, counts=sites.counts, rounds=rounds, pull=options.pull
    )
    say(
        f"Task      {plan.task}: {listing(labels.names)}"
        + (f" (positive: {labels.positive})" if labels.positive else "")
    )
    say(f"Budget    {steps} steps over all sites, in {rounds} rounds of {agreement.strategy}")
    show_plan(plan)
    return Rounds(State(agreement=agreement), weights_of(network), checkpoint)


def _plan(sites: Pool, settings: Settings) -> Plan:
    """Without --steps, as many as fit the time that the planner would choose for the pooled data."""
    if sites.kind.dims == 3:
        _check_orientation(settings)
    plan = plan_for(sites.cohort, sites.fingerprint, settings, sites.hardware)
    if not plan.schedule.time:
        return plan
    schedule = plan.schedule.model_copy(update={"time": None, "steps": round(plan.schedule.time / STEP_SECONDS)})
    reasons = {key.replace("schedule.time", "schedule.steps"): why for key, why in plan.reasons.items()}
    return plan.model_copy(update={"schedule": schedule, "reasons": reasons})


def _check_orientation(settings: Settings) -> None:
    """Ordinary training opens a case to see how to turn volumes for such weights, and a coordinator has none."""
    weights = settings.network.weights
    if weights in (NO_WEIGHTS, PRETRAINED) or {"axes", "orientation"} & settings.preprocessing.model_fields_set:
        return
    if (earlier := read_source(weights).record) and earlier.plan.preprocessing.orientation != "RAS":
        raise InputError(
            "--weights: these saw volumes as they were stored, and the coordinator has none to learn the turn from. "
            "Give --set preprocessing.axes=[...] as the plan of a short `imaging train` at a site shows it."
        )


def _conclude(rounds: Rounds, members: Members, out: Path) -> FederatedRun:
    """The model comes last, as the sign of a whole run."""
    state, scores = rounds.state, rounds.score(members)
    record, total = state.agreement.record, state.agreement.rounds
    metrics = combined(scores, "dice" if record.plan.task is Task.SEGMENT else "auc")
    metrics["federation"] = {
        "strategy": state.agreement.strategy,
        "mu": state.agreement.pull,
        "rounds": total,
        "steps": sum(share.steps for share in state.shares.values()),
        "untaught": rounds.untaught(),
        "sites": {name: share.model_dump(exclude={"cause", "split", "labels"}) for name, share in state.shares.items()},
    }
    if untaught := rounds.untaught():
        warn(f"No site that trained has {listing(map(repr, untaught))}, so the model has not learnt that.")
    failures = []
    for name, share in state.shares.items():
        if share.missed:
            failures.append(Failure(name, f"site {name} missed {share.missed} of {total} rounds: {share.cause}"))
        elif name not in scores:
            failures.append(Failure(name, f"site {name} sent no scores: {members.absence(name)}"))
    network, card = build_network(record.plan), federation_card(record, metrics)
    set_weights(network, rounds.weights)

    losses = (
        {"round": at, "site": name, "loss": loss}
        for at, one in enumerate(state.losses, 1)
        for name, loss in one.items()
    )
    write_csv(out / "logs" / "rounds.csv", ["round", "site", "loss"], losses)
    write_text(out / "metrics.json", json.dumps(metrics, indent=1, allow_nan=False))
    write_failures(out, failures)
    remove(out / "model")
    write_model(out / "model", record, network, card)
    members.finish(card, scores)
    remove(out / _CHECKPOINT.parent)
    return FederatedRun(out, Model(record, network, this_cpu(), (out / "model").absolute()), metrics, tuple(failures))
