"""Opens a sensor table, as loggers, phones and spreadsheets save it.

`table_rows` parses its rows, `time_series` gives them a time axis, and `imu` selects the axes.
"""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats.cells import is_number
from pipeline.datasets.formats.columns import (
    ACCELERATION_ROLES,
    Column,
    Role,
    apply_column_option,
    assign_vector_role,
    has_motion_axes,
    identify_sensor,
    parse_headings,
)
from pipeline.datasets.formats.table_headers import (
    DELIMITERS,
    SAMPLE_ROW_COUNT,
    Header,
    count_values,
    find_table_header,
)
from pipeline.datasets.formats.tables import NOT_UTF8_MESSAGE, open_table
from pipeline.params.sources import DEFAULT_LAYOUT, LayoutParams

IMU_COLUMNS = ("timestamp", "accX", "accY", "accZ", "gyrX", "gyrY", "gyrZ")
MAX_LOG_LINE_COUNT = 1000  # a logger may print this many lines before the header
MAX_LINE_LENGTH, MAX_HEADER_LENGTH = 1 << 16, 1 << 13
ARRIVAL_PREFIX = re.compile(r"(\d\d:\d\d:\d\d[.:]\d{3}) -> ?")  # Arduino's serial monitor adds it
LABEL_TABLE_NAMES = re.compile("file(name|path)?|path|(start|begin|end)(time)?|onset|selection")
SENSOR_COLUMN_NAMES = {"sensor", "sensortype", "sensorname", "type"}
UTF16_START = re.compile("\N{REPLACEMENT CHARACTER}{2}\0?.\0|(?:[^\0]\0){4}")


class SensorRows(NamedTuple):
    """The rows to read, in a table whose x, y and z are of the sensor that each row names."""

    position: int  # of the sensor's name
    role: Role
    all_roles: set[Role]


class SensorTable(NamedTuple):
    """What the start of a file tells about all of it."""

    path: Path
    columns: list[Column]
    header: Header
    first_line_number: int  # of the rows
    sample_rows: list[list[str]]  # the first rows that have the usual number of cells
    has_arrival_times: bool  # lines start with ARRIVAL_PREFIX
    sensor_rows: SensorRows | None

    def get_sample_cells(self, column: Column) -> list[str]:
        return ["".join(row[column.position : column.position + 1]) for row in self.sample_rows]

    def is_numeric(self, column: Column) -> bool:
        return 2 * sum(map(is_number, self.get_sample_cells(column))) > len(self.sample_rows)


def read_lines(path: Path) -> Iterator[str]:
    """Yield the lines of a file, each cut to MAX_LINE_LENGTH characters."""
    with open_table(path) as file:
        while line := file.readline(MAX_LINE_LENGTH):
            yield line
            while len(line) == MAX_LINE_LENGTH and line[-1] not in "\r\n":
                line = file.readline(MAX_LINE_LENGTH)


def _read_first_lines(path: Path) -> tuple[dict[int, str], bool]:
    """Return the first lines that are not blank, by number, and whether they had arrival times."""
    lines, has_arrival_times = {}, False
    for number, line in enumerate(islice(read_lines(path), MAX_LOG_LINE_COUNT + 8), 1):
        if number == 1 and UTF16_START.match(line):
            raise PipelineError(NOT_UTF8_MESSAGE)
        if match := ARRIVAL_PREFIX.match(line):
            line, has_arrival_times = line[match.end() :], True
        if line.strip(f"{DELIMITERS}\r\n\0") and len(line) <= MAX_HEADER_LENGTH:
            lines[number] = line.rstrip("\r\n")
    return lines, has_arrival_times


def _select_sample_rows(rows: Iterator[list[str]]) -> list[list[str]]:
    sample = list(islice((row for row in rows if any(map(is_number, row))), SAMPLE_ROW_COUNT))
    counts = Counter(map(len, sample))
    cell_count = max(counts, key=lambda count: (counts[count], count), default=0)
    return [row for row in sample if len(row) == cell_count]


def _name_columns(header: Header, lines: list[str]) -> tuple[list[str], int]:
    """Return the headings with the units of any row below them, and the next line's index."""
    headings = header.headings
    if header.line_index is None:
        if not any(headings):
            names = [f"column {index + 1}" for index in range(len(headings))]
            headings = list("xyz") if len(headings) == 3 else names
        return headings, 0
    next_index = header.line_index + 1
    units = header.split_row(lines[next_index]) if next_index < len(lines) else []
    is_header = [unit.strip() for unit in units] == headings
    if len(units) != len(headings) or is_header or count_values(units):
        return headings, next_index
    pairs = zip(headings, (unit.strip(" ()[]") for unit in units), strict=True)
    names = [f"{name} ({unit})" if unit and name[-1:] not in ")]" else name for name, unit in pairs]
    return names, next_index + 1


def _find_sensor_rows(
    columns: list[Column], header: Header, lines: list[str], role: Role | None
) -> SensorRows | None:
    if any(column.role == "vector" for column in columns):
        for index in (column.position for column in columns if column.name in SENSOR_COLUMN_NAMES):
            names = {"".join(header.split_row(line)[index : index + 1]) for line in lines}
            if roles := {*filter(None, map(identify_sensor, names))}:
                best_role = next((item for item in ACCELERATION_ROLES if item in roles), min(roles))
                return SensorRows(index, role or best_role, roles)
    return None


def open_sensor_table(
    path: Path, layout: LayoutParams = DEFAULT_LAYOUT, role: Role | None = None
) -> SensorTable:
    """Read the start of a table. Without a header, three columns are x, y and z.

    Args:
        role: The sensor to read, if each row names one. The default is the accelerometer.

    Raises:
        PipelineError: The file is not a table of numbers, or `layout.columns` does not fit it.
    """
    numbered_lines, has_arrival_times = _read_first_lines(path)
    header = find_table_header(lines := list(numbered_lines.values()))
    headings, start_index = _name_columns(header, lines)
    if layout.columns and not any(header.headings):
        headings = header.headings
    # A capture that began in mid-stream has rows before its header.
    row_indices = (
        index
        for index, cells in enumerate(map(header.split_row, lines[: header.line_index]))
        if count_values(cells) == len(headings) == len([*filter(str.strip, cells)])
    )
    first_index = next(row_indices, start_index)
    if header.line_index is None and first_index == 1 and count_values(header.split_row(lines[0])):
        first_index = 0  # it is a damaged row, not a title
    rows = (header.split_row(line) for line in lines[start_index:] if line[0] != "#")
    columns = apply_column_option(parse_headings(headings), layout.columns)
    if sensor_rows := _find_sensor_rows(columns, header, lines[start_index:], role):
        columns = assign_vector_role(columns, sensor_rows.role)
        index, role = sensor_rows[:2]
        rows = (row for row in rows if identify_sensor("".join(row[index : index + 1])) == role)
    return SensorTable(
        path,
        columns,
        header,
        [0, *numbered_lines][first_index] + 1,
        _select_sample_rows(rows),
        has_arrival_times,
        sensor_rows,
    )


def has_sensor_header(path: Path) -> bool:
    """Return whether a file names motion axes, or a time and channels but no file or span."""
    with suppress(PipelineError):
        table = open_sensor_table(path)
        if has_motion_axes(columns := table.columns):
            return any(table.header.headings)
        return (
            (table.has_arrival_times or any(column.role == "time" for column in columns))
            and any(column.role == "channel" and table.is_numeric(column) for column in columns)
            and not any(LABEL_TABLE_NAMES.fullmatch(column.name) for column in columns)
        )
    return False


def is_table_with_options(path: Path, layout: LayoutParams) -> bool:
    """Return whether a file has rows of numbers, and `layout` gives a rate or column names."""
    with suppress(PipelineError):
        if layout.rate_hz or layout.columns:
            table = open_sensor_table(path, layout)
            numeric_count = sum(map(table.is_numeric, table.columns))
            return len(table.sample_rows) > 4 and 2 * numeric_count > len(table.columns)
    return False
