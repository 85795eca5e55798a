"""The tables of an evaluation, for the page and for the model card."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from imaging.evaluation.intervals import Estimate, excludes_zero
from imaging.evaluation.subgroups import FEWEST_PATIENTS
from imaging.report.measures import MEASURES, Summary, decimals, figure, main_measure, meaning, plural, title, unit_of

_MOST_COLUMNS = 5  # with more than this, classes go down the side
_MOST_IMPORTANT = 30
_RULES = {
    "mean": "A patient's probability is the mean over their {}.",
    "highest": "A patient counts as positive if any of their {} is, and gets their highest probability.",
    "pooled": "Each patient's {} are pooled, and scored as one.",
}


class Cell(NamedTuple):
    """`aside` is set smaller. `tone` is good, warn or bad, and makes the text a tag. `bar` is a length up to 1."""

    text: str
    aside: str = ""
    tone: str = ""
    bar: float = 0


class Table(NamedTuple):
    title: str
    note: str
    head: Sequence[str]
    rows: Sequence[Sequence[Cell]]


def measure_tables(summary: Summary) -> Iterator[Table]:
    """The one that matters most comes first. Of two classes, that is the positive one's."""
    names, cases = {"per_image": f"Per {unit_of(summary)}", "per_patient": "Per patient"}, plural(unit_of(summary))
    levels = {name: summary[level] for level, name in names.items() if level in summary}
    if "kappa" in summary:
        graded = [(name, tables["overall"]) for name, tables in levels.items() if "kappa" in tables["overall"]]
        yield _measure_table("Scores over all grades", "", graded, summary)
    if positive := summary.get("positive"):
        columns = [(name, tables["overall"]) for name, tables in levels.items()]
        rule = _RULES.get(summary.get("per_patient", {}).get("rule"), "").format(cases)
        yield _measure_table(f"Scores, with {positive} as the positive class", rule, columns, summary)
    for name, tables in levels.items():
        columns = list(tables["classes"].items())
        columns += [("Average", tables["average"])] * (len(columns) > 1)
        note = _RULES.get(tables.get("rule"), "").format(cases)
        if "auc" in summary:
            name, note = f"{name}, class by class", f"Each class in turn is the positive one. {note}"
        yield _measure_table(name, note, columns, summary)


def _measure_table(name: str, note: str, columns: list[tuple[str, Summary]], summary: Summary) -> Table:
    head, note = [label for label, _ in columns], f"Each figure comes with its 95% interval. {note}"
    measures = [measure for measure in MEASURES if measure in columns[0][1]]
    cells = [[Cell(*figure(measure, found[measure], summary)) for _, found in columns] for measure in measures]
    if len(columns) <= _MOST_COLUMNS:
        rows = [[Cell(title(m, summary), meaning(m, summary)), *row] for m, row in zip(measures, cells, strict=True)]
        return Table(name, note, ["Measure", *head], rows)
    rows = [[Cell(label), *row] for label, *row in zip(head, *cells, strict=True)]
    return Table(name, note, ["", *(title(measure, summary) for measure in measures)], rows)


def count_table(summary: Summary) -> Table | None:
    tables, cases = summary["per_image"], plural(unit_of(summary))
    if "counts" not in tables:
        return None
    if "confusion" in tables:
        names, matrix = list(tables["counts"]), tables["confusion"]
        rows = [
            [Cell(f"Truly {name}")]
            + [Cell(f"{n:,}", tone=("good" if i == j else "bad") * bool(n)) for j, n in enumerate(matrix[i])]
            for i, name in enumerate(names)
        ]
        head = ["", *(f"Called {name}" for name in names)]
        return Table("Confusion matrix", f"Numbers of {cases}.", head, rows)
    rows = [[Cell(name), *(Cell(f"{n:,}") for n in counts.values())] for name, counts in tables["counts"].items()]
    if "auc" in summary:
        head = ["", "Found", "Missed", "False alarms", "Rightly cleared"]
        return Table("Confusion matrix", f"Numbers of {cases}, for each finding.", head, rows)
    head = ["", "Drawn", "Missed altogether", "Drawn where absent", "Rightly empty", "Not annotated", "True lesions"]
    return Table(
        "Found, missed and empty",
        f"Numbers of images, and of separate lesions or pieces in them. {summary['empty_masks']}",
        head,
        rows,
    )


def subgroup_tables(summary: Summary, *, shareable: bool = False) -> Iterator[Table]:
    """If `shareable`, groups so small that they could point to a patient are left out."""
    for factor, groups in summary["subgroups"].items():
        shown = [group for group in groups if not shareable or group["patients"] >= FEWEST_PATIENTS]
        rows = [
            [Cell(group["group"]), Cell(f"{group['patients']:,}"), Cell(f"{group['cases']:,}")]
            + [Cell(*figure(measure, found)) for measure, found in group["measures"].items()]
            + [_group_verdict(group, summary)]
            for group in shown
        ]
        measures = [title(measure, summary) for measure in groups[0]["measures"]]
        if rows:
            head = [factor, "Patients", plural(unit_of(summary)).capitalize(), *measures, "Against the other groups"]
            yield Table(f"By {factor}", "", head, rows)


def fold_table(summary: Summary) -> Table:
    measure = main_measure(summary)
    rows = [
        [Cell(fold["fold"]), Cell(f"{fold['patients']:,}"), Cell(*figure(measure, fold[measure]))]
        for fold in summary["folds"]
    ]
    return Table("Fold by fold", "", ["Held out", "Patients", title(measure, summary)], rows)


def comparison_table(summary: Summary) -> Table:
    both = summary["against"]
    rows = [
        [
            Cell(title(measure, summary)),
            *(Cell(*figure(measure, both[side][measure], summary)) for side in ("model", "other")),
            Cell(*figure(measure, both["difference"][measure], summary, signed=True)),
            better(measure, both["difference"][measure]),
        ]
        for measure in MEASURES
        if measure in both["difference"]
    ]
    note = "The difference is this model's figure minus the other's, paired on the same patients."
    return Table("Against the other model", note, ["Measure", "This model", "The other", "Difference", ""], rows)


def model_table(summary: Summary) -> Table | None:
    """The model beside its parts and the baselines."""
    if "comparison" not in summary:
        return None
    models, main = summary["comparison"], main_measure(summary)
    rows = [
        [
            Cell(one["model"]),
            *(Cell(*figure(measure, found)) for measure, found in one["measures"].items()),
            _rival_verdict(main, one["difference"]) if "difference" in one else Cell(""),
        ]
        for one in models
    ]
    note = (
        "All are scored on the same cases. The first is the model itself, chosen on training patients alone; "
        f"the best figure below is partly luck. {summary.get('fusion', {}).get('sentence', '')}"
    )
    measures = [title(measure, summary) for measure in models[0]["measures"]]
    return Table("Models compared", note, ["Model", *measures, f"{title(main, summary)} against the first"], rows)


def importance_table(summary: Summary) -> Table | None:
    if not summary.get("importance"):
        return None
    columns, measure = summary["importance"], main_measure(summary)
    places = 3 if measure == "auc" else decimals(summary[measure])
    largest = max(1e-12, columns[0]["loss"])
    rows = [
        [
            Cell(one["column"]),
            Cell(f"{one['loss']:.{places}f} ± {one['spread']:.{places}f}", bar=max(0, one["loss"]) / largest),
        ]
        for one in columns[:_MOST_IMPORTANT]
    ]
    note = (
        "How much worse the score gets when one column is shuffled between these cases, with the standard deviation "
        "between shuffles. Columns that can stand in for each other all seem unimportant. This shows what the model "
        "uses, not what causes a disease."
    )
    return Table("Permutation importance", note, ["Column", f"Worsening of {title(measure, summary)}"], rows)


def _rival_verdict(measure: str, difference: Estimate) -> Cell:
    gap, interval = figure(measure, difference, signed=True)
    if not excludes_zero(difference):
        return Cell("no clear difference", f"{gap}, {interval}" if interval else "")
    ahead = better(measure, difference).tone == "good"
    return Cell("better" if ahead else "worse", f"{gap}, {interval}", "warn" * ahead)


def better(measure: str, difference: Estimate) -> Cell:
    higher = MEASURES[measure].higher_is_better
    if higher is None or difference["value"] is None:
        return Cell("")
    if not excludes_zero(difference):
        return Cell("no clear difference")
    if (difference["value"] > 0) == higher:
        return Cell("this model is better", tone="good")
    return Cell("the other is better", tone="bad")


def _group_verdict(group: dict[str, Any], summary: Summary) -> Cell:
    if group["flagged"]:
        gaps = (f"{title(m, summary)} {figure(m, group['gaps'][m], signed=True)[0]}" for m in group["flagged"])
        return Cell("worse", ", ".join(gaps), "bad")
    if not group["gaps"]:
        return Cell("too small to judge", tone="warn")
    unjudged = ", ".join(title(measure, summary) for measure in group["too_small"])
    return Cell("no gap shown", f"too few cases to judge {unjudged}" if unjudged else "")
