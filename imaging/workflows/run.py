"""A run folder, as the verbs that train write it and read it back."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from imaging.core.errors import Failure
from imaging.core.files import write_csv
from imaging.core.progress import say
from imaging.core.terms import Split
from imaging.data import Cohort
from imaging.data.folds import Fold
from imaging.data.overlap import KEYS, Keys
from imaging.planning.plan import NO_WEIGHTS, PRETRAINED, Plan
from imaging.workflows.output import FAILURES, read_failures
from imaging.workflows.run_state import RunState
from imaging.workflows.settings import Settings

if TYPE_CHECKING:
    from torch import nn

    from imaging.inference.model import Model

FILES = ("splits.csv", "metrics.json", "report.html", "validation.csv", "logs", "neighbours", KEYS, FAILURES)


@dataclass(frozen=True)
class Run:
    """A finished training run. `metrics` is what metrics.json holds."""

    out: Path
    model: "Model"
    plan: Plan
    steps: int
    metrics: dict[str, Any]
    failures: tuple[Failure, ...]


def finished_run(out: Path, network: "nn.Module | None", settings: Settings) -> Run:
    from imaging.inference.loading import load

    state = RunState.written(out)
    model, metrics = load(out, network=network, device=settings.device), json.loads((out / "metrics.json").read_bytes())
    return Run(out, model, state.plan, state.steps, metrics, read_failures(out))


def cross_validated(cohort: Cohort, folds: Sequence[Fold], settings: Settings) -> Cohort:
    """The cohort with its sides as they are in the first fold."""
    held = {case.id for case in folds[0].cohort.part(Split.VALIDATION)}
    cases = tuple(
        case if case.split is Split.TEST else replace(case, split=Split.VALIDATION if case.id in held else Split.TRAIN)
        for case in cohort.cases
    )
    source = f"{len(folds)} folds, {'one a site' if settings.folds == 'site' else 'by patient'}"
    say(f"Folds     {source}, in place of that split; they share the budget")
    return replace(cohort, cases=cases, split_source=f"{source}; the counts are those of the first")


def write_splits(file: Path, cohort: Cohort, folds: Sequence[Fold]) -> None:
    fold = {case.id: one.name for one in folds for case in one.cohort.part(Split.VALIDATION)}
    rows = (
        {"case": c.id, "patient": c.patient, "split": c.split, "fold": fold.get(c.id), "group": c.group}
        for c in cohort.cases
    )
    write_csv(file, ["case", "patient", "split", *["fold"] * bool(folds), *["group"] * bool(cohort.group)], rows)


def inherited_keys(weights: str) -> Keys:
    """The cases that the starting weights were trained on."""
    source = Path(weights)
    if weights in (NO_WEIGHTS, PRETRAINED) or not source.exists():
        return Keys.none(complete=True)
    folder = source.parent if source.is_file() else source / "model" if (source / "model").is_dir() else source
    return Keys.beside(folder).inherited()


def shareable_plan(plan: Plan) -> Plan:
    """Without the path of local weights."""
    if plan.network.weights in (NO_WEIGHTS, PRETRAINED):
        return plan
    return plan.model_copy(update={"network": plan.network.model_copy(update={"weights": "local"})})
