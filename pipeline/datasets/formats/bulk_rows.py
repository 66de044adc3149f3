"""Parses the undamaged start of a large table in bulk, over ten times faster than row by row."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from pipeline.datasets.formats.sensor_tables import SensorTable
from pipeline.datasets.formats.table_rows import MAX_MAGNITUDE
from pipeline.datasets.formats.tables import open_table

CHUNK_LENGTH = 1 << 20  # in characters


def _parse_chunk(text: str, table: SensorTable) -> NDArray[np.float64] | None:
    """Return [row, column], or None unless every line is complete and has only numbers."""
    *lines, remainder = text.split("\n")
    if remainder or text.isspace():
        return None
    try:
        delimiter = table.header.delimiter.strip(" ") or None
        values = np.loadtxt(lines, delimiter=delimiter, comments=None, ndmin=2)
    except ValueError:
        return None
    is_complete = values.shape == (len(lines), len(table.columns))
    return values if is_complete and np.abs(values).max() < MAX_MAGNITUDE / 100 else None


def read_bulk_rows(
    table: SensorTable, positions: Sequence[int]
) -> Iterator[NDArray[np.float64] | None]:
    """Yield chunks [row, position] of what `read_rows` gives, and None if it must take over."""
    if table.has_arrival_times or table.sensor_rows or not table.header.delimiter:
        yield None
        return
    with open_table(table.path) as file:
        if table.first_line_number > 1:
            next(islice(file, table.first_line_number - 2, None), None)
        while text := file.read(CHUNK_LENGTH) + file.readline(CHUNK_LENGTH):
            if (values := _parse_chunk(text, table)) is None:
                yield None
                return
            yield values[:, positions]
