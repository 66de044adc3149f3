"""Reads the columns of a sensor table that hold a label or a subject for each row."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats.channels import select_channels
from pipeline.datasets.formats.columns import Column, format_headings
from pipeline.datasets.formats.sensor_files import TABLE_SUFFIXES
from pipeline.datasets.formats.sensor_tables import open_sensor_table
from pipeline.datasets.formats.table_rows import Field
from pipeline.datasets.formats.tables import normalize_column_name, require_utf8
from pipeline.datasets.formats.time_series import read_series
from pipeline.params.sources import LayoutParams


class RowSpan(NamedTuple):
    """Consecutive rows that have the same cells in some columns."""

    span_s: tuple[float, float]
    values: tuple[str, ...]


def list_extra_columns(path: Path, layout: LayoutParams) -> list[str]:
    """Return the headings that are neither a time nor an axis, or [] if the table is unreadable."""
    if path.suffix.lower() in TABLE_SUFFIXES:
        with suppress(PipelineError):
            columns = open_sensor_table(path, layout).columns
            return [c.heading for c in columns if c.name and c.role != "time" and not c.axis]
    return []


def find_heading(columns: Sequence[Column], heading: str) -> Column:
    """Return the column `heading`, in any spelling or without its unit, or raise PipelineError."""
    name = normalize_column_name(heading)
    matches = [column for column in columns if normalize_column_name(column.heading) == name]
    if len(matches := matches[:1] or [column for column in columns if column.name == name]) == 1:
        return matches[0]
    raise PipelineError(f"unclear columns: expected {heading!r}, got {format_headings(columns)}")


def read_row_spans(path: Path, layout: LayoutParams, headings: Sequence[str]) -> list[RowSpan]:
    """Return the runs of rows with equal cells under `headings`, on the readers' time axis.

    Raises:
        PipelineError: The table is unreadable, or lacks one of `headings`.
    """
    table, codes = open_sensor_table(path, layout), dict[str, int]()

    def encode_text(cell: str) -> float:
        return codes.setdefault(cell.strip(), len(codes))

    fields: list[Field] = [(find_heading(table.columns, name), encode_text) for name in headings]
    # The signal is parsed too, so that the same rows count as damaged as when it is read.
    channels = select_channels(table, layout)
    fields += [(column, float) for column in [c for c in channels if c.axis] or channels]
    series, runs = read_series(table, fields, layout), list[tuple[float, float, list[float]]]()
    for block in series.blocks:
        keys = block[:, 2 : 2 + len(headings)]
        for rows in np.split(block, np.flatnonzero(np.diff(keys, axis=0).any(1)) + 1):
            start_ms, key = rows[0, 1], rows[0, 2 : 2 + len(headings)].tolist()
            if runs and runs[-1][2] == key:
                start_ms = runs.pop()[0]
            runs.append((start_ms, rows[-1, 1] + 1000 / series.rate_hz, key))
    texts, spans = list(codes), []
    if len(runs) > 1 and runs[-1][1] - runs[-1][0] < 1500 / series.rate_hz:
        runs.pop()  # one row is no recording, and a power loss may have cut its label
    for (start_ms, end_ms, key), next_run in zip(runs, [*runs[1:], None], strict=True):
        values = tuple(texts[int(code)] for code in key)
        require_utf8("".join(values))
        end_ms = min(end_ms, next_run[0]) if next_run else end_ms
        spans.append(
            RowSpan((round(float(start_ms) / 1000, 6), round(float(end_ms) / 1000, 6)), values)
        )
    return spans
