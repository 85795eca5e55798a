"""The files and table rows of one prediction."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from imaging.core.files import digest, safe_name, write_csv
from imaging.data import Case
from imaging.inference.journal import Journal
from imaging.inference.predictions import MaskPrediction, NumberPrediction, Prediction, WholePrediction
from imaging.io import stem, write_scores

Row = dict[str, Any]
PREDICTIONS, LESIONS, ATTENTION, SHAP = "predictions.csv", "lesions.csv", "attention.csv", "explanations/shap.csv"


def output_names(cases: Sequence[Case]) -> dict[str, str]:
    """Each case's path without its ending. Cases that would share one, even in another letter case, get a suffix."""
    names = {}
    for case in cases:
        path = PurePosixPath(case.id.lstrip("/"))
        names[case.id] = "/".join(map(safe_name, (*path.parent.parts, stem(Path(path.name)))))
    uses = Counter(name.casefold() for name in names.values())
    uses.update({str(folder) for name in uses for folder in PurePosixPath(name).parents})
    return {case: name if uses[name.casefold()] == 1 else f"{name}-{digest(case)[:8]}" for case, name in names.items()}


def answer_row(found: WholePrediction) -> Row:
    if isinstance(found, NumberPrediction):
        several = len(found.values) > 1
        return {f"prediction_{name}" if several else "prediction": value for name, value in found.values.items()}
    if found.score is not None:
        return {"prediction": found.prediction, "score": found.score}
    return {"prediction": found.prediction} | {f"p_{name}": chance for name, chance in found.probabilities.items()}


def study_row(found: WholePrediction) -> Row:
    image, weight = next(iter(found.attention.items()))
    return {"images": len(found.attention), "top_image": image, "top_weight": round(weight, 4)}


def attention_rows(found: WholePrediction) -> list[Row]:
    return [{"image": image, "weight": round(weight, 4)} for image, weight in found.attention.items()]


def trust_row(found: Prediction) -> Row:
    distance = found.unfamiliarity and round(found.unfamiliarity, 4)
    doubt = {} if isinstance(found, NumberPrediction) else {"uncertainty": round(found.uncertainty, 4)}
    return doubt | {"unfamiliar": found.unfamiliar, "unfamiliarity": distance}


def mask_row(found: MaskPrediction, out: Path, name: str, format: str | None, probabilities: bool) -> Row:
    """Writes the mask and, if asked, the probability maps."""
    row: Row = {"mask": found.save(out / "masks" / name, format).relative_to(out).as_posix()}
    if probabilities:
        row["probabilities"] = f"probabilities/{name}"
        for label, chances in found.probabilities():
            write_scores(out / row["probabilities"] / safe_name(label), chances[None], found.image)
    return row | {f"{label}_{found.unit}": size for label, size in found.sizes.items()}


def lesion_rows(found: MaskPrediction) -> list[Row]:
    size, unit, each = f"size_{found.unit}", "mm" if found.image.spacing else found.unit, found.voxel_size
    return [
        {"label": lesion.label, size: round(lesion.voxels * each, 2), f"diameter_{unit}": lesion.diameter}
        | {"confidence": lesion.confidence}
        | {f"{axis}_first": index for axis, index in zip("xyz", lesion.start, strict=False)}
        | {f"{axis}_last": index for axis, index in zip("xyz", lesion.end, strict=False)}
        for lesion in found.lesions
    ]


def write_tables(out: Path, journal: Journal, cases: Sequence[str]) -> list[Row]:
    """Returns the rows of predictions.csv. Lesions may be many, so they go from the journal straight to their table."""
    rows: list[Row] = []
    columns: Row = {"case": None, "label": None}
    details: dict[str, list[Row]] = {}
    for entry in map(journal.get, cases):
        for name, own in entry["details"].items():
            details.setdefault(name, []).extend({"case": entry["case"], **row} for row in own)
        rows.append({"case": entry["case"], **entry["row"]})
        columns |= next(iter(entry["lesions"]), {})
    if any("mask" in row for row in rows):
        lesions = ({"case": case, **row} for case in cases for row in journal.get(case)["lesions"])
        write_csv(out / LESIONS, list(columns), lesions)
    for name, own in (details | {PREDICTIONS: rows}).items():
        write_csv(out / name, list(dict.fromkeys(["case", *(key for row in own for key in row)])), own)
    return rows
