"""Draws the level meter and the class scores in a terminal."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
from numpy.typing import NDArray
from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Column, Table
from rich.text import Text

from pipeline.common.terminal import escape_unprintable
from pipeline.live.monitors import MIN_LEVEL_DBFS, LevelMonitor

MAX_LABEL_WIDTH, MAX_BAR_WIDTH, DETAIL_WIDTH = 28, 40, 34
METER_RANGE_DB = 80


def _draw_bar(fraction: float, marker: float | None, style: str, width: int) -> Text:
    """Return a bar that is filled to `fraction`, with a line at `marker`. Both are from 0 to 1."""
    filled_count = round(width * max(fraction, 0))
    cells = [Text("#", style)] * filled_count + [Text(".", "dim")] * (width - filled_count)
    if marker is not None and 0 <= marker <= 1:
        cells[min(int(width * marker), width - 1)] = Text("|", "bold")
    return Text().join(cells)


class Meters:
    """A renderable that shows the maxima since `reset_maxima`, so that no brief peak is missed.

    Args:
        labels: The classes, targets first.
        thresholds: One for each target.
    """

    def __init__(
        self, labels: Sequence[str], thresholds: Sequence[float], level: LevelMonitor
    ) -> None:
        self._classes = [*zip_longest(map(escape_unprintable, labels), thresholds)]
        self._level = level
        self.reset_maxima()

    def reset_maxima(self) -> None:
        self._scores = np.zeros(len(self._classes))
        self._rms_dbfs = self._peak_dbfs = MIN_LEVEL_DBFS

    def update_maxima(self, scores: NDArray[np.float64]) -> None:
        """Include `scores` [class] and the current level."""
        self._scores = np.maximum(self._scores, scores)
        self._rms_dbfs = max(self._rms_dbfs, self._level.rms_dbfs)
        self._peak_dbfs = max(self._peak_dbfs, self._level.peak_dbfs)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        longest_width = max(Text(label).cell_len for label, _ in [*self._classes, ("level", None)])
        label_width = min(longest_width, MAX_LABEL_WIDTH, options.max_width // 4)
        bar_width = max(1, min(options.max_width - label_width - DETAIL_WIDTH - 2, MAX_BAR_WIDTH))
        columns = Column(width=label_width, no_wrap=True), Column(), Column(no_wrap=True)
        table = Table.grid(*columns, padding=(0, 1))
        table.add_row(*self._draw_level_row(bar_width))
        # If the terminal has too few rows, the classes with the highest scores are shown.
        for index in sorted(np.argsort(-self._scores, stable=True)[: console.height - 2]):
            table.add_row(*self._draw_class_row(index, bar_width))
        yield table

    def _draw_level_row(self, bar_width: int) -> tuple[Text, Text, Text]:
        rms, peak = (1 + dbfs / METER_RANGE_DB for dbfs in (self._rms_dbfs, self._peak_dbfs))
        detail = Text(f"{self._rms_dbfs:3.0f} dBFS, peak {self._peak_dbfs:3.0f}")
        if warning := self._level.active_warning:
            detail.append(f"  {warning.kind.upper()}", "bold red")
        return Text("level"), _draw_bar(rms, peak, "red" if warning else "cyan", bar_width), detail

    def _draw_class_row(self, index: int, bar_width: int) -> tuple[Text, Text, Text]:
        (label, threshold), score = self._classes[index], self._scores[index]
        detail, style = f"{score:.3f}", "dim"
        if threshold is not None:
            detail += "  disabled" if threshold > 1 else f"  threshold {threshold:.3f}"
            style = "bold green" if score >= threshold else "none"
        return Text(label, style), _draw_bar(score, threshold, style, bar_width), Text(detail)
