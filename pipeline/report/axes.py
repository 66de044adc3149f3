"""Chart axes and coordinates. Templates draw the charts as SVG."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from matplotlib.ticker import MaxNLocator

MAX_LINEAR_RATE = 20
type Line = list[tuple[float, float]]  # (x, y) in the units of the axes


@dataclass(frozen=True)
class Axis:
    """An axis that runs from its first tick to its last."""

    title: str
    ticks: list[float]
    is_percent: bool = False  # values are fractions, and labels are percentages
    is_logarithmic: bool = False  # the scale is log(1 + value), so that it includes zero

    @classmethod
    def from_values(
        cls,
        title: str,
        values: Sequence[float],
        *,
        is_percent: bool = False,
        is_integer: bool = False,
    ) -> Self:
        """Return a linear axis with about five round ticks that enclose `values`."""
        low, high = min(values), max(values)
        if is_percent:
            low, high = min(low, 0.95), max(high, 0.05)
        locator = MaxNLocator(5, steps=[1, 2, 5, 10], integer=is_integer)
        ticks = locator.tick_values(low, high if high > low else low + 1)
        return cls(title, [round(float(tick), 9) + 0 for tick in ticks], is_percent)  # + 0: no -0

    @classmethod
    def from_max_rate(cls, title: str, max_rate: float) -> Self:
        """Return an axis from 0 to at least `max_rate`, logarithmic above MAX_LINEAR_RATE."""
        if max_rate <= MAX_LINEAR_RATE:
            return cls.from_values(title, [0, max_rate])
        ticks, factors = [0.0, 1.0], (3, 10 / 3) if max_rate <= 1000 else (10, 10)
        while ticks[-1] < max_rate:
            ticks.append(round(ticks[-1] * factors[len(ticks) % 2]))
        return cls(title, ticks, is_logarithmic=True)

    def normalize(self, value: float) -> float:
        """Return the position of `value`, from 0 at the first tick to 1 at the last."""
        scale = math.log1p if self.is_logarithmic else float
        low, high = scale(self.ticks[0]), scale(self.ticks[-1])
        return (scale(value) - low) / (high - low)

    def format_tick(self, tick: float) -> str:
        return f"{100 * tick:g}%" if self.is_percent else f"{tick:,g}"


@dataclass(frozen=True)
class Chart:
    """A line chart, which projects values into an SVG view box of 400 by 270."""

    x_axis: Axis
    y_axis: Axis
    lines: dict[str, Line]  # by name
    # The edges of the plot area in the view box.
    left: ClassVar = 56
    right: ClassVar = 380
    top: ClassVar = 12
    bottom: ClassVar = 226

    def project_x(self, value: float) -> float:
        return round(self.left + (self.right - self.left) * self.x_axis.normalize(value), 1)

    def project_y(self, value: float) -> float:
        return round(self.bottom + (self.top - self.bottom) * self.y_axis.normalize(value), 1)

    def format_points(self, points: Iterable[tuple[float, float]]) -> str:
        """Return the `points` attribute of an SVG polyline."""
        return " ".join(f"{self.project_x(x)},{self.project_y(y)}" for x, y in points)
