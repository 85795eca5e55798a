"""From a table model's answers to what the report shows. `train` and `evaluate` share this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from imaging.clinical.attribution import mean_importance, permutation_importance
from imaging.clinical.cohort import Sample
from imaging.clinical.contest import CHOSEN
from imaging.clinical.goal import Goal
from imaging.evaluation.calibration import decide
from imaging.evaluation.classification import SPECIFICITY, Classified
from imaging.evaluation.comparison import Answer, compare_models, merit
from imaging.evaluation.regression import Regressed
from imaging.inference.table_model import TableModel
from imaging.report.assessment import Assessment, Explained
from imaging.report.worst import outcome, worst_first
from imaging.workflows.assessment import Factors, summary_of

_MOST_SHUFFLED = 1000  # rows
_WORST, _OTHERS = 3, 3  # cases that are explained
_MAPPED = 256  # columns of the matrix


@dataclass(frozen=True, eq=False)
class Scored:
    """Rows that a model has not seen, with its answers under CHOSEN and those of any baselines."""

    model: TableModel
    sample: Sample
    answers: Mapping[str, Answer]

    @classmethod
    def by(cls, model: TableModel, sample: Sample) -> "Scored":
        return cls(model, sample, {CHOSEN: model.winner.answer(sample.sheet)})


def table_results(
    model: TableModel, sample: Sample, answer: Answer, specificity: float | None
) -> Classified | Regressed:
    labels = model.labels
    if labels.numeric:
        return Regressed(labels.names, sample.patients, sample.truth, answer.values)
    return Classified(
        names=labels.names,
        exclusive=labels.exclusive,
        positive=Goal.of(labels, model.plan.task).positive,
        patients=sample.patients,
        truth=sample.truth,
        ranks=answer.values,
        chances=answer.values,
        cuts=answer.cuts,
        calls=decide(answer.values, answer.cuts, labels.exclusive),
        specificity=specificity or SPECIFICITY,
        ordered=labels.ordered,
    )


def assess_rows(
    name: str,
    model: TableModel,
    sample: Sample,
    parts: Sequence[Scored],
    factors: Factors,
    facts: Mapping[str, Any],
    specificity: float | None,
    against: Classified | Regressed | None = None,
) -> Assessment:
    """`sample` is the rows of all the `parts`, one after the other. `model` is the one that is saved."""
    shared = [key for key in parts[0].answers if all(key in part.answers for part in parts)]
    answers = {key: Answer.join([part.answers[key] for part in parts]) for key in shared}
    results = table_results(model, sample, answers.pop(CHOSEN), specificity)
    with threadpool_limits(1):
        facts = {"unit": "row", "failed": 0, **facts, "importance": _importance(parts)}
        if answers:
            facts["comparison"] = compare_models(CHOSEN, results, answers)
        matrix = model.encode(sample.sheet)
    if name == "test" and model.record.familiarity and (distances := model.unfamiliarity(matrix)) is not None:
        facts["drift"] = model.record.familiarity.drift(distances.tolist(), "rows")
    summary = summary_of(name, sample.cases, results, factors, facts, against)
    rows = [
        {"case": case.id, "patient": case.patient, "split": name, **row}
        for case, row in zip(sample.cases, results.rows(), strict=True)
    ]
    features = np.concatenate(
        [model.network.reader.flat(some)[:, :_MAPPED].numpy().copy() for some in matrix.split(2048)]
    )
    return Assessment(name, summary, results, features, False, [], rows, _explained(parts, sample, results))


def _importance(parts: Sequence[Scored]) -> list[dict[str, Any]]:
    found = []
    for part in parts:
        model, places = part.model, np.random.default_rng(0).permutation(len(part.sample.cases))
        places = places[: max(200, _MOST_SHUFFLED // len(parts))]
        sample = part.sample.of([part.sample.cases[place] for place in places])
        measure = partial(merit, table_results(model, sample, part.answers[CHOSEN].take(places), None))
        matrix = model.encode(sample.sheet).numpy()
        found.append(permutation_importance(model.values, matrix, model.plan.encoding.blocks, measure, len(parts)))
    return mean_importance(found)


def _explained(parts: Sequence[Scored], sample: Sample, results: Classified | Regressed) -> list[Explained]:
    """The worst cases, and a few from the rest at even steps. Each is explained by the model that scored it."""
    order, explained = worst_first(results), []
    owners = np.repeat(np.arange(len(parts)), [len(part.sample.cases) for part in parts])
    steps = [order[len(order) * (step + 1) // (_OTHERS + 1)] for step in range(_OTHERS)]
    for place in dict.fromkeys([*order[:_WORST], *steps]):
        model, case = parts[owners[place]].model, sample.cases[place]
        shares = model.shares(model.encode([case.columns])[0].numpy())
        cells = [(column, case.columns.get(column, ""), value) for column, value in shares.values.items()]
        caption = "Among the worst. " * (place in order[:_WORST]) + outcome(results, place)
        explained.append(Explained(case.id, shares.output, shares.base, cells, caption))
    return explained
