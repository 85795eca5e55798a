"""Pictures of the cases that a model did worst on."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import compress
from threading import Lock

import numpy as np
from numpy.typing import NDArray

from imaging.core.errors import InputError
from imaging.core.terms import Modality
from imaging.core.threads import thread_map
from imaging.data import IGNORE, Case, load_image
from imaging.evaluation.classification import Classified
from imaging.evaluation.masks import Agreement
from imaging.evaluation.regression import Regressed
from imaging.evaluation.segmentation import shortfall
from imaging.inference.predictions import MaskPrediction
from imaging.report.drawing import SIDE, Tile, picture, tint, viewing_axis
from imaging.report.page import embedded

SHOWN = 8
_TRUE, _PREDICTED = "#3ddc84", "#ff4fa3"


def worst_first(results: Classified | Regressed) -> list[int]:
    badness = results.shortfall()
    if isinstance(results, Classified):
        badness = badness + ((results.calls != results.truth) & ~np.isnan(results.truth)).any(axis=1)
    return list(np.argsort(-badness, kind="stable").tolist())


def outcome(results: Classified | Regressed, row: int) -> str:
    """The truth about one case, and what the model said."""
    truth = results.truth[row]
    if isinstance(results, Regressed):
        numbers = zip(results.names, truth, results.values[row], strict=True)
        return " ".join(f"{name}: truth {true:g}, model {value:.4g}." for name, true, value in numbers)
    calls, chances = results.calls[row], results.chances[row]
    true, called = (", ".join(compress(results.names, marks)) or "no finding" for marks in (truth == 1, calls))
    place = max(results.shown, key=lambda place: np.nan_to_num(abs(chances[place] - truth[place])))
    return (
        f"{'Right' if true == called else 'Wrong'}. Truth: {true}. Model: {called}. "
        f"Probability of {results.names[place]}: {chances[place]:.0%}."
    )


def worst_pictures(cases: Sequence[Case], results: Classified | Regressed, modality: Modality | None) -> list[Tile]:
    """The cases whose answers are furthest from the truth. A volume is shown by its middle slice."""

    def tile(row: int) -> Tile | None:
        with suppress(InputError):  # the file has changed since it was scored
            image = load_image(cases[row], window=modality is not Modality.CT, at_least=SIDE)
            canvas, _ = picture(image, np.zeros((0, *image.shape), np.uint8), modality)
            return Tile(cases[row].id, embedded(canvas), outcome(results, row), [])
        return None

    return list(filter(None, thread_map(tile, worst_first(results)[:SHOWN], threads=2)))


class WorstOutlines:
    """Draws a case while its masks are in memory, and only if it is among the worst so far."""

    def __init__(self) -> None:
        self.kept: list[tuple[float, Tile]] = []
        self.lock = Lock()

    def offer(
        self,
        case: str,
        truth: NDArray[np.uint8],
        found: MaskPrediction,
        agreements: Sequence[Agreement],
        modality: Modality | None,
    ) -> None:
        badness, kept = shortfall(agreements), self.kept
        if len(kept) == SHOWN and (badness, case) < (kept[-1][0], kept[-1][1].case):
            return
        place = max(range(len(agreements)), key=lambda place: shortfall([agreements[place]]))
        image, name, exclusive = found.image, found.labels[place], found.regions.exclusive
        plane = truth[0 if exclusive else place]
        wanted, got = plane == (place + 1 if exclusive else 1), found[name] & (plane != IGNORE)
        cut, where = None, ""
        if len(image.shape) == 3:
            axis = viewing_axis(image)
            cut = axis, int(np.count_nonzero(wanted ^ got, tuple({0, 1, 2} - {axis})).argmax())
            where = f" Slice {cut[1] + 1} of {image.shape[axis]}, where they differ most."
        canvas, marks = picture(image, np.stack([wanted, got]).view(np.uint8), modality, cut=cut)
        for mark, shade, width in zip(marks, (_TRUE, _PREDICTED), (4, 2), strict=True):
            tint(canvas, mark > 0, shade, width, wash=0)  # both stay in sight where they agree
        caption = f"{name}: Dice {1 - shortfall([agreements[place]]):.2f}.{where}"
        tile = Tile(case, embedded(canvas), caption, [("truth", _TRUE), ("model", _PREDICTED)])
        with self.lock:
            self.kept = sorted([*self.kept, (badness, tile)], reverse=True)[:SHOWN]

    def tiles(self, cases: Collection[str]) -> list[Tile]:
        return [tile for badness, tile in self.kept if badness and tile.case in cases]
