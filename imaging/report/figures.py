"""Plots as numbers, which templates/plot.html draws as inline SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

LEFT, TOP, WIDTH, HEIGHT = 48, 8, 244, 214
INKS = ("#2a7fd0", "#e07b00", "#1b9e6b", "#d6418f", "#8a63d2", "#a6761d", "#17a5b8", "#d13b3b", "#7a9a01", "#7d8794")
_MOST_POINTS = 300


class Series(NamedTuple):
    """`points` are in the drawing's own coordinates."""

    name: str
    ink: str
    points: list[tuple[float, float]]
    line: bool
    dots: bool
    hollow: bool


@dataclass
class Plot:
    """Without axis titles, no axes are drawn. The `diagonal` joins two corners."""

    title: str
    caption: str
    x_title: str = ""
    y_title: str = ""
    x_most: float = 1
    y_most: float = 1
    diagonal: bool = False
    x_least: float = 0
    y_least: float = 0
    series: list[Series] = field(default_factory=list)

    def add(
        self,
        place: int,
        name: str,
        x: ArrayLike,
        y: ArrayLike,
        *,
        line: bool = True,
        dots: bool = False,
        hollow: bool = False,
    ) -> None:
        """`place` picks the colour. A series without a name is not in the legend."""
        points = np.c_[np.asarray(x, float), np.asarray(y, float)]
        points = points[np.isfinite(points).all(axis=1)]
        if line and len(points) > _MOST_POINTS:
            points = points[np.linspace(0, len(points) - 1, _MOST_POINTS).astype(int)]
        placed = [(self._x(across), self._y(up)) for across, up in points.tolist()]
        self.series.append(Series(name, INKS[place % len(INKS)], placed, line, dots or len(placed) == 1, hollow))

    @property
    def x_ticks(self) -> list[tuple[float, str]]:
        return [(self._x(value), _short(value)) for value in _ticks(self.x_least, self.x_most)]

    @property
    def y_ticks(self) -> list[tuple[float, str]]:
        return [(self._y(value), _short(value)) for value in _ticks(self.y_least, self.y_most)]

    def _x(self, value: float) -> float:
        return round(LEFT + WIDTH * min(1, max(0, (value - self.x_least) / (self.x_most - self.x_least))), 1)

    def _y(self, value: float) -> float:
        return round(TOP + HEIGHT * (1 - min(1, max(0, (value - self.y_least) / (self.y_most - self.y_least)))), 1)


def most(values: Sequence[float] | NDArray[Any], least: float = 1e-3) -> float:
    """An axis's end that holds these values."""
    array = np.asarray(values, float)
    return float(array[np.isfinite(array)].max(initial=least))


def span(values: NDArray[Any]) -> tuple[float, float]:
    """An axis's two ends, a little beyond these values."""
    low, high = float(values.min()), float(values.max())
    margin = 0.05 * (high - low) or 0.05 * abs(high) or 1
    return low - margin, high + margin


def _short(value: float) -> str:
    size, letter = (1e6, "M") if abs(value) >= 1e6 else (1e3, "k") if abs(value) >= 1e3 else (1, "")
    return f"{value / size:.4g}{letter}"


def _ticks(start: float, end: float) -> list[float]:
    power = 10.0 ** math.floor(math.log10((end - start) / 5))
    step = next(factor * power for factor in (1, 2, 5, 10) if (end - start) / (factor * power) <= 5.5)
    return [number * step for number in range(math.ceil(start / step), math.floor(end / step + 1e-6) + 1)]
