"""`imaging predict --explain`."""

from collections.abc import Callable
from pathlib import Path

from imaging.data import Case, load_image
from imaging.inference.explanation import Explainer
from imaging.inference.model import Model
from imaging.inference.outputs import Row
from imaging.inference.predictions import MaskPrediction, Prediction, WholePrediction
from imaging.inference.shares import explained_output, shares
from imaging.inference.studies import heaviest_first
from imaging.io import write_scores
from imaging.report.overlays import write_heat, write_outlines


def explainer(model: Model) -> Callable[[Case, Prediction, Path, str], dict[str, str]]:
    """A function that writes a case's explanation at a path inside `out`, and gives its columns of predictions.csv.

    A study is explained on its heaviest image.
    """
    maps, plan = Explainer(model), model.plan

    def explain(case: Case, found: Prediction, out: Path, name: str) -> dict[str, str]:
        if isinstance(found, MaskPrediction):
            return {"explanation": write_outlines(out / name, found, plan.modality).relative_to(out).as_posix()}
        image = load_image(heaviest_first(case, found), window=plan.preprocessing.window)  # full size, to be looked at
        explained = explained_output(model.labels, found)
        heat = maps.heat(image, explained, case.columns)
        files = {"explanation": write_heat(out / name, image, heat, plan.modality)}
        if plan.dims == 3:
            files["explanation_map"] = write_scores(out / name, heat[None], image)
        return {"explained_class": explained} | {key: file.relative_to(out).as_posix() for key, file in files.items()}

    return explain


def shap_row(model: Model, case: Case, found: WholePrediction) -> Row:
    output, base, added = shares(model.network, model.record, found, case.columns)
    return {"output": output, "base": base} | {f"shap_{column}": value for column, _, value in added}
