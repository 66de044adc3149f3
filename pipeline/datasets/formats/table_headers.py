"""Finds a sensor table's header and delimiter among its first lines, which may include a log."""

import re
from collections import Counter
from typing import NamedTuple

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats.cells import is_clock_time, is_number, split_cells
from pipeline.datasets.formats.columns import has_motion_axes, parse_headings
from pipeline.datasets.formats.units import parse_unit

DELIMITERS = "\t;|, "  # in order of preference
SAMPLE_ROW_COUNT = 32  # from which the dialect and the columns' types are inferred
NAMED_VALUE = re.compile(r"(?<![\w.])([^\W\d][\w.]*) ?[:=] *([-+]?[\d.]+(?:e[-+]?\d+)?)(?![\w:])")


class Header(NamedTuple):
    headings: list[str]  # all "" if the table has no header
    delimiter: str  # "" for rows like `x:1,y:2`, which Arduino's serial plotter reads
    line_index: int | None = None

    def split_row(self, line: str) -> list[str]:
        """Return the cells of a row."""
        if self.delimiter:
            return split_cells(line, self.delimiter)
        pairs = NAMED_VALUE.findall(line)
        is_complete = [name for name, _ in pairs] == self.headings
        return [value for _, value in pairs] if is_complete else [line]


def count_values(cells: list[str]) -> int:
    """Return the number of cells that are a number or a time."""
    return sum(is_number(cell) or is_clock_time(cell) for cell in cells)


def _is_unit_row(cells: list[str]) -> bool:
    """Return whether a row under a header gives the units of its columns."""
    has_unit = any(parse_unit(cell) or cell.strip().startswith(("(", "[", "-")) for cell in cells)
    return has_unit and not count_values(cells) and not has_motion_axes(parse_headings(cells))


def _split_header(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in split_cells(line.lstrip("# "), delimiter)]


def _find_motion_header(lines: list[str]) -> Header | None:
    """Find the first line that names axes."""
    for index, line in enumerate(lines):
        if "y" in line.casefold():
            delimiter = max(" ,;\t|", key=lambda char: line.count(char) * (char != " "))
            cells = _split_header(line, delimiter)
            if has_motion_axes(parse_headings(cells)) and 2 * count_values(cells) < len(cells):
                return Header(cells, delimiter, index)
    return None


def _find_value_names(lines: list[str]) -> Header | None:
    """Find the names that most of the last lines give to all of their numbers."""
    last_lines = lines[-SAMPLE_ROW_COUNT:]
    counts = Counter(
        tuple(name for name, _ in NAMED_VALUE.findall(line))
        for line in last_lines
        if not any(map(is_number, re.split(f"[{DELIMITERS}]", NAMED_VALUE.sub("", line))))
    )
    frequent = (names for names, count in counts.items() if names and 2 * count > len(last_lines))
    return next((Header(list(names), "") for names in frequent), None)


def _find_plain_header(lines: list[str]) -> Header:
    """Infer the dialect from the rows. The header is the last text of their shape above them."""
    last_lines = lines[-SAMPLE_ROW_COUNT:]
    delimiter = max(
        DELIMITERS,
        key=lambda char: sum(sum(map(is_number, split_cells(line, char))) for line in last_lines),
    )
    rows = [split_cells(line, delimiter) for line in last_lines]
    if not (cell_counts := Counter(len(row) for row in rows if any(map(is_number, row)))):
        raise PipelineError("not a table: no header row of axes, and no row of numbers")
    ((cell_count, _),) = cell_counts.most_common(1)
    has_final_delimiter = not any("".join(row[cell_count - 1 :]).strip() for row in rows)
    header = Header([""] * (cell_count - has_final_delimiter), delimiter)
    for index, line in enumerate(lines):
        cells = _split_header(line, delimiter)
        if value_count := count_values(cells):
            is_row = header.line_index is not None or 2 * value_count > len(header.headings)
            if is_row and len(cells) == cell_count and line[0] != "#":
                break
        elif header.line_index == index - 1 and _is_unit_row(cells):
            continue
        elif len(cells) >= cell_count and sum(map(bool, cells)) >= cell_count - 1:
            header = Header(cells, delimiter, index)
    return header


def find_table_header(lines: list[str]) -> Header:
    """Return the header of a table that starts with `lines`, none of which is blank.

    Raises:
        PipelineError: The lines have neither the names of axes nor numbers.
    """
    return _find_motion_header(lines) or _find_value_names(lines) or _find_plain_header(lines)
