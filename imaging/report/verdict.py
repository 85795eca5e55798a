"""What an evaluation comes to, in sentences. They name no patient, so the model card holds them too."""

from collections.abc import Iterator
from typing import NamedTuple

from imaging.core.errors import listing
from imaging.data.overlap import CLEAR, OVERLAPS
from imaging.inference.folder import Record
from imaging.inference.table_record import TableRecord
from imaging.report.measures import (
    MEASURES,
    Summary,
    counted,
    decimals,
    figure,
    in_words,
    main_measure,
    plural,
    title,
    unit_of,
)
from imaging.report.tables import better

_FEW_PATIENTS = 30
_MISCALIBRATED = 0.1  # a calibration error that is surely larger is warned of
_SCALES = {
    "auc": "An AUC of 0.5 is guessing, and 1 is perfect.",
    "dice": "Dice is the overlap with the true outline, from 0 (none) to 1 (perfect).",
    "mae": "That is in the units of the target column.",
}
_CLEAR = "This set does not overlap the {} or the patients that the model was fitted on."


class Verdict(NamedTuple):
    """`alarms` mean that the model or its scores cannot be used; `warnings`, that they need care."""

    alarms: list[str]
    findings: list[str]
    warnings: list[str]
    notes: list[str]

    @property
    def tone(self) -> str:
        return "bad" if self.alarms else "warn" if self.warnings else "plain"


def verdict(name: str, summary: Summary, record: Record | TableRecord) -> Verdict:
    findings, warnings = list(_findings(name, summary)), list(_warnings(summary))
    return Verdict(summary["alarms"], findings, warnings, list(_notes(name, summary, record)))


def in_short(name: str, summary: Summary) -> str:
    """For a terminal."""
    notes = (f"Note: {line}" for line in _warnings(summary))
    return "\n".join([_headline(name, summary), *_grades(summary), *_comparison(summary), *_clear(summary), *notes])


def _headline(name: str, summary: Summary) -> str:
    measure = main_measure(summary)
    score = in_words(measure, summary["per_image"]["overall"][measure])
    positive, several = summary.get("positive"), len(summary["per_image"]["classes"])
    about = f" for {positive}" if positive else f", the mean of {several} labels," if several > 1 else ""
    patients = f" from {counted(summary['patients'], 'patient')}" if summary["patients_known"] else ""
    cases = counted(summary["cases"], f"{name} {unit_of(summary)}")
    return f"{MEASURES[measure].title} {score}{about} on {cases}{patients}."


def _grades(summary: Summary) -> Iterator[str]:
    if "kappa" in summary:
        kappa = in_words("kappa", summary["per_image"]["overall"]["kappa"])
        yield f"Quadratic-weighted kappa {kappa}, over the grades {listing(summary['per_image']['classes'])}."


def _clear(summary: Summary) -> Iterator[str]:
    if summary.get("overlap", {}).get("status") == CLEAR:
        yield _CLEAR.format(plural(unit_of(summary)))


def _findings(name: str, summary: Summary) -> Iterator[str]:
    yield _headline(name, summary)
    tables = summary["per_image"]
    overall = tables["overall"]
    yield _SCALES[main_measure(summary)]
    yield from _grades(summary)
    if "mae" in summary:
        guess = summary["mae_of_guessing"]
        yield f"Always giving these cases' median would be off by {guess:,.{decimals(guess)}f}."
        for number, own in tables["classes"].items():
            low, high = (figure(limit, own[limit])[0] for limit in ("lower_limit", "upper_limit"))
            bias = in_words("bias", own["bias"])
            yield f"For {number}, the bias is {bias}, and about 95% of errors lie from {low} to {high}."
    elif positive := summary.get("positive"):
        found, missed, false, cleared = tables["counts"][positive].values()
        yield (
            f"The model found {found:,} of {counted(found + missed, unit_of(summary))} with {positive}, a "
            f"sensitivity of {in_words('sensitivity', overall['sensitivity'])}. It rightly cleared {cleared:,} of "
            f"{false + cleared:,} without, a specificity of {in_words('specificity', overall['specificity'])}."
        )
    elif "auc" in summary:
        yield f"Its mean sensitivity over the classes is {in_words('sensitivity', overall['sensitivity'])}."
    elif overall["hd95"]["value"] is not None:
        yield (
            f"Where it drew an outline, 95% of the border lay on average within {overall['hd95']['value']:.1f} "
            f"{summary['distance_unit']} of the true one."
        )
    measure = main_measure(summary)
    if measure != "mae" and not summary.get("positive") and len(summary["labels"]) > 1:
        weakest = min(summary["labels"], key=summary["labels"].get)
        score = in_words(measure, tables["classes"][weakest][measure])
        yield f"Its weakest label is '{weakest}': {title(measure, summary)} {score}."
    yield from _comparison(summary)


def _comparison(summary: Summary) -> Iterator[str]:
    if "comparison" in summary:
        measure = main_measure(summary)
        scores = (f"{one['model']} {figure(measure, one['measures'][measure])[0]}" for one in summary["comparison"])
        yield f"{title(measure, summary)} on the same cases: {', '.join(scores)}."
    if "against" in summary:
        measure = main_measure(summary)
        gap = summary["against"]["difference"][measure]
        yield (
            f"Against the other model, the difference in {title(measure, summary)} is "
            f"{in_words(measure, gap, signed=True)}: {better(measure, gap).text or 'unknown'}."
        )


def _warnings(summary: Summary) -> Iterator[str]:
    if "overlap" in summary and summary["overlap"]["status"] != CLEAR:
        yield _overlap(summary["overlap"], "row" if unit_of(summary) == "row" else "image")
    yield from summary.get("called_out", ())
    if summary.get("drift", {}).get("drifted"):
        yield summary["drift"]["message"]
    error = summary["per_image"]["overall"].get("calibration_error")
    if error and (error["low"] or 0) > _MISCALIBRATED:
        yield (
            f"Do not read the probabilities as risks here: they are off by {100 * error['value']:.0f} percentage "
            "points on average. The threshold may not suit these cases either."
        )
    for factor, groups in summary["subgroups"].items():
        if worse := [group["group"] for group in groups if group["flagged"]]:
            yield f"The model does clearly worse where {factor} is {listing(worse)}."
    if not summary["patients_known"]:
        one, many = unit_of(summary), plural(unit_of(summary))
        yield (
            f"It is not known which {many} belong to the same patient, so each {one} counts as a patient of its own. "
            f"If patients have several {many}, scores may be too high and intervals too narrow."
        )
    if summary["patients"] < _FEW_PATIENTS:
        yield f"With only {counted(summary['patients'], 'patient')}, go by the intervals more than by the scores."
    if summary["failed"]:
        yield f"{counted(summary['failed'], 'case')} could not be scored. The scores leave them out."


def _notes(name: str, summary: Summary, record: Record | TableRecord) -> Iterator[str]:
    cases, of_table = plural(unit_of(summary)), isinstance(record, TableRecord)
    yield from _clear(summary)
    if summary.get("folds_by") == "site":
        yield "Each site was scored by a model that was trained on the other sites only."
    elif name == "validation":
        yield (
            f"These {cases} were held back from training but come from the same source. Scores elsewhere are usually "
            f"lower: test on another hospital's {cases} with 'imaging evaluate'."
        )
    if isinstance(record, TableRecord):
        yield f"The saved model: {record.plan.name}."
    if (folds := summary.get("folds")) and of_table:
        yield (
            f"Each of the {len(folds)} folds was scored by a model that was chosen and fitted without it. The saved "
            "model was then made in the same way from all of them, and only new cases can measure that."
        )
    elif folds:
        yield (
            f"These scores describe single folds: each case was scored by the one network of {len(folds)} that had not "
            "seen it. The saved model averages all of them, and only new cases can measure that."
        )
    if isinstance(record, Record) and record.plan.network.head == "anomaly":
        yield (
            "The model learned from normal images only, and calls an image abnormal from a score of 0 upwards. "
            "Its probabilities only restate the score, and are no risks."
        )
        return
    if summary.get("positive"):
        threshold = record.calibrated.thresholds[record.labels.names.index(summary["positive"])]
        yield f"The model calls {summary['positive']} from a probability of {threshold:.1%} upwards."
    if name == "validation" and "auc" in summary and summary.get("cross_fitted", True):
        yield "Each patient was scored with a calibration and threshold that were fitted on other patients."


def _overlap(overlap: Summary, unit: str) -> str:
    if overlap["status"] == OVERLAPS:
        fate = f"{counted(overlap['left_out'], 'such case')} left out of the scores" if overlap["left_out"] else ""
        return (
            f"This set overlaps the data that the model was fitted on. Same or copied {unit}s: "
            f"{overlap['same_image']}. {unit.capitalize()}s with a patient ID that it has seen: "
            f"{overlap['same_patient']}."
            + (
                f" With {fate}, the rest is new. If IDs only happen to match, pass --set seen_cases=keep."
                if fate
                else ""
            )
        )
    if overlap["images"] == CLEAR:
        return (
            f"No {unit} repeats a training {unit}. Overlap of patients could not be checked: one side has no "
            "patient IDs."
        )
    if unit == "row":
        return (
            "Overlap with the training rows could not be checked: the model came without its run folder, or its "
            "columns are too few to tell one row from another."
        )
    return (
        "Overlap with the training data could not be checked: the model, or the one that it started from, came "
        "without its run folder."
    )
