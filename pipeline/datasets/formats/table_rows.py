"""Parses the rows of a sensor table, and skips and reports those that are damaged."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from math import hypot, inf

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats.cells import is_number, parse_number
from pipeline.datasets.formats.columns import Column, identify_sensor
from pipeline.datasets.formats.sensor_tables import (
    ARRIVAL_PREFIX,
    SensorTable,
    read_lines,
)
from pipeline.datasets.formats.table_headers import DELIMITERS

MAX_MAGNITUDE = 1e19  # of any number in a file: above times in ns, and far below overflow
MAX_WARNING_COUNT = 100  # per file; further lines are only counted
SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?]|#+)[,;\t]")  # other lines with # are comments
ARRIVAL_COLUMN = Column("the arrival time", "", "ms", "time", position=-1)

WarningHandler = Callable[[str], None]
Field = tuple[Column, Callable[[str], float]]  # a column, and the parser of its cells
# A row is its line number, the index of its take, its index among all samples, and its fields.
Row = list[float]
LINE, TAKE, SAMPLE, FIRST_FIELD = range(4)


class RowLog:
    """Collects the warnings about one file's lines, in constant memory."""

    def __init__(self) -> None:
        self.entries: list[tuple[int, int, str, str]] = []  # first line, last line, kind, cause
        self.omitted_count = self.damaged_count = 0

    def add(self, line_number: float, cause: str, kind: str = "damaged row") -> None:
        """Record a line. Consecutive lines of one kind become a range."""
        self.damaged_count += kind == "damaged row"
        line = int(line_number)
        if self.entries and self.entries[-1][1:3] == (line - 1, kind):
            self.entries[-1] = self.entries[-1][0], line, *self.entries[-1][2:]
        elif len(self.entries) < MAX_WARNING_COUNT:
            self.entries.append((line, line, kind, cause))
        else:
            self.omitted_count += 1

    def format_warnings(self) -> list[str]:
        """Return one line for each entry, which starts with its kind."""
        warnings = [
            f"{kind}: line {first}{f' to line {last}' * (last > first)}: {cause}"
            for first, last, kind, cause in sorted(self.entries)
        ]
        if self.omitted_count:
            warnings.append(f"{self.entries[-1][2]}: and {self.omitted_count} more lines")
        return warnings

    def require_enough_rows(self, row_count: int) -> None:
        """Raise PipelineError if under 2 rows are valid, or fewer than are damaged."""
        if row_count >= max(self.damaged_count, 2):
            return
        if not self.damaged_count:
            raise PipelineError(f"too few rows: {row_count}, expected at least 2")
        line, _, _, cause = min(entry for entry in self.entries if entry[2] == "damaged row")
        raise PipelineError(
            f"damaged table: {row_count} row(s) are valid and {self.damaged_count} are not, "
            f"starting at line {line}: {cause}"
        )


def _parse_fields(cells: list[str], fields: Sequence[Field]) -> Row:
    """Parse each cell separately, and raise ValueError that names the first invalid one."""
    values = []
    for column, parse_cell in fields:
        cell = cells[column.position].strip()
        try:
            values.append((parse_number if parse_cell is float else parse_cell)(cell))
        except ValueError, OverflowError:
            values.append(inf)
        if not abs(values[-1]) < MAX_MAGNITUDE:
            limit = f" below {MAX_MAGNITUDE:g}" * (is_number(cell) and cell[-1].isdigit())
            raise ValueError(f"{column.heading} is {cell!r:.40}, expected a number{limit}")
    return values


def _count_decimals(cell: str) -> int:
    return len(cell.strip().replace(",", ".").partition(".")[2])


def _is_last_cell_cut(table: SensorTable, cells: list[str]) -> bool:
    """Return whether a row's last number is shorter than the fixed format of the other rows."""
    counts = {_count_decimals(row[-1]) for row in table.sample_rows[:-1] if is_number(row[-1])}
    is_fixed = len(counts) == 1 and len(table.sample_rows) > 4
    return is_fixed and _count_decimals(cells[-1]) < counts.pop()


def read_rows(table: SensorTable, fields: Sequence[Field], log: RowLog) -> Iterator[Row]:
    """Yield each valid row. Blank lines and repeated headers start a new take.

    Args:
        fields: The columns to read. The parser `float` also accepts decimal commas.
    """
    header, column_count = table.header, len(table.columns)
    min_count = min([column_count, *map(len, table.sample_rows)])
    parsers = [(column.position, parse_cell) for column, parse_cell in fields]
    has_decimal_commas = header.delimiter not in ("", ",") and all(
        parser is float for _, parser in parsers
    )
    take_index = sample_index = 0
    arrival_time, sensor_rows = "", table.sensor_rows
    lines = islice(enumerate(read_lines(table.path), 1), table.first_line_number - 1, None)
    for line_number, line in lines:
        if table.has_arrival_times and (match := ARRIVAL_PREFIX.match(line)):
            line, arrival_time = line[match.end() :] or "\n", match[1]
        if line[0] == "#" and not SPREADSHEET_ERROR.match(line):
            continue
        cells = header.split_row(line.replace(",", ".") if has_decimal_commas else line)
        try:
            if len(cells) != column_count:
                if len(cells) < min_count or "".join(cells[column_count:]).strip("; \t\r\n"):
                    raise ValueError(f"{len(cells)} values under {column_count} columns")
                cells += [""] * (column_count - len(cells))
            if line[-1] not in "\r\n" and _is_last_cell_cut(table, cells):
                raise ValueError(f"the file ends within the number {cells[-1]!r:.40}")
            if sensor_rows and identify_sensor(cells[sensor_rows.position]) != sensor_rows.role:
                continue
            cells.append(arrival_time)
            try:
                values = [parse_cell(cells[position]) for position, parse_cell in parsers]
            except ValueError, OverflowError:
                values = [inf]
            if not hypot(*values) < MAX_MAGNITUDE:
                values = _parse_fields(cells, fields)
        except ValueError as error:
            if not line.strip(f'{DELIMITERS}"\r\n'):
                take_index += 1
            elif [cell.strip() for cell in header.split_row(line)] == header.headings:
                take_index += 1
                log.add(line_number, "the header is repeated")
            else:
                sample_index += any(map(is_number, cells))  # a lost sample still takes time
                log.add(
                    line_number, "NUL bytes, as after a power loss" if "\0" in line else str(error)
                )
            continue
        yield [line_number, take_index, sample_index, *values]
        sample_index += 1
