"""The gallery of an inspection: one picture a case, with its masks drawn over it."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, zip_longest

import numpy as np
from numpy.typing import NDArray

from imaging.core.errors import InputError
from imaging.core.files import digest
from imaging.core.threads import thread_map
from imaging.data import IGNORE, Audit, Case, Labels, load_annotation, load_image
from imaging.data.loading import paint
from imaging.io import Image, size_on_disk
from imaging.report.drawing import Tile, picture, tint
from imaging.report.page import colour, embedded

_MOST_NAMES = 8


def examples(audit: Audit, count: int) -> list[tuple[Case, str]]:
    """Cases of each class in turn, those with a marked mask before empty ones. The same data gives the same choice."""
    usable = [case for case in audit.cases if case.split] or audit.cases
    classes = defaultdict(list)
    for case in sorted(usable, key=lambda case: (not audit.facts[case.id].outlines.marks, digest(case.id))):
        classes[tuple(case.targets.values())].append(case)
    turns = chain.from_iterable(zip_longest(*sorted(classes.values(), key=len, reverse=True)))
    chosen = [case for case, _ in zip(filter(None, turns), range(count), strict=False)]
    return sorted(((case, _caption(case, audit.labels)) for case in chosen), key=lambda pair: pair[1])


def draw(audit: Audit, cases: Sequence[tuple[Case, str]]) -> list[Tile]:
    def tile(pair: tuple[Case, str]) -> Tile | None:
        with suppress(InputError):  # the file has changed since it was audited
            return _tile(*pair, audit)
        return None

    def weigh(pair: tuple[Case, str]) -> int:
        return 12 * sum(map(size_on_disk, pair[0].views[0].channels))

    return list(filter(None, thread_map(tile, cases, weigh=weigh)))


def _caption(case: Case, labels: Labels | None) -> str:
    if labels and case.targets and not labels.numeric:
        with suppress(InputError):
            found = [name for name, answer in zip(labels.names, labels.encode(case), strict=True) if answer > 0]
            named = f"{labels.targets[0]}: " if labels.exclusive and found and found[0].isdecimal() else ""
            return named + ", ".join(found) or "no finding"
    return ", ".join(case.targets.values())


def _tile(case: Case, caption: str, audit: Audit) -> Tile:
    image = load_image(case, window=len(audit.facts[case.id].shape) == 2)
    names, planes = _overlays(case, image, audit.labels)
    canvas, marks = picture(image, planes, audit.modality)
    legend = []
    for number, large in enumerate(marks):
        for value in np.setdiff1d(large, [0, IGNORE]).tolist():
            place = value - 1 if len(marks) == 1 else number
            tint(canvas, large == value, colour(place))
            legend.append((names[place], colour(place)))
    return Tile(case.id, embedded(canvas), caption, legend[:_MOST_NAMES])


def _overlays(case: Case, image: Image, labels: Labels | None) -> tuple[Sequence[str], NDArray[np.uint8]]:
    """The labels as training would see them or, where there is no map yet, as they are stored."""
    if not case.masks:
        return (), np.zeros((0, *image.shape), np.uint8)
    if labels:
        with suppress(InputError):
            return labels.names, load_annotation(case, image, labels).planes
    regions, outlines = paint(case.masks, image, measure=False)
    table = np.array([min(marks[-1] + 1, IGNORE) if marks else 0 for marks in outlines.regions], np.uint8)
    return [mark.label for mark in outlines.marks], table[regions][None]
