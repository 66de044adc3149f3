"""Parses manifests and annotation files into rows, and keeps a damaged row with its error."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from pydantic_core import from_json, to_json

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats import audio, label_studio
from pipeline.datasets.formats import label_columns as names
from pipeline.datasets.formats.label_columns import find_column
from pipeline.datasets.formats.labels import clear_missing_value
from pipeline.datasets.formats.tables import (
    MAX_PREAMBLE_LINE_COUNT,
    normalize_column_name,
    open_table,
    read_text_lines,
)

CSV_SUFFIXES, JSON_SUFFIXES = (".csv", ".tsv"), (".json", ".jsonl")
TEXT_SUFFIXES = (*CSV_SUFFIXES, ".txt", ".ann", ".lab")
RECORDING_SUFFIXES = (*audio.SUFFIXES, ".csv")
POSITIONAL_COLUMNS = ["start", "end", "label"]
MAX_ROW_LINE_COUNT = 50  # a quoted cell may contain line breaks
MAX_HEADER_LENGTH = 1 << 16
TIME = r'"?\d[\d:]*(?:[.,]\d+)?(?:[eE][-+]?\d+)?"?'
# A start, an end and a label. More numbers after the first two would be a sensor's samples.
AUDACITY_LINE = re.compile(rf"\s*{TIME}[ \t]+{TIME}(\s*$|\s+(?![-\d.,\s]*\d\s+-?\d[-\d.,\s]*$))")


class LabelRow(NamedTuple):
    location: str  # such as "line 7"
    cells: dict[str, str]  # by normalized column name
    error: str = ""  # why the row is damaged


@dataclass
class LabelTable:
    file: PurePosixPath
    headings: dict[str, str]  # as the file spells them, by normalized name
    rows: list[LabelRow]
    is_positional: bool = False  # there is no header, and the cells are a start, an end and a label
    unterminated_cells: dict[str, str] | None = None  # of a last row that may be truncated

    def get_cells(self, column: str) -> list[str]:
        """Return a column's cell in each undamaged row. It is "" if the table lacks the column."""
        return [row.cells.get(column, "") for row in self.rows if not row.error]

    @cached_property
    def has_events(self) -> bool:
        """Whether it lists every event in its recordings, as Audacity, Raven and BirdNET do."""
        columns = self.headings.keys()
        is_birdnet = {"commonname", "confidence"} <= columns
        has_start = find_column(columns, names.START_COLUMNS)
        has_files = find_column(columns, names.FILE_COLUMNS)
        return (
            is_birdnet or names.RAVEN_START_COLUMN in columns or bool(has_start and not has_files)
        )


class _Header(NamedTuple):
    first_row_index: int
    delimiter: str
    headings: list[str]


def _split_line(line: str, delimiter: str) -> list[str]:
    if '"' not in line:
        return line.split(delimiter)
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def _is_time(cell: str) -> bool:
    return bool(re.fullmatch(TIME, cell))


def _name_columns(cells: Sequence[str]) -> list[str]:
    """Name the columns of a table without a header: by number, unless their roles are evident."""
    match cells:
        case [start, end, label] if _is_time(start) and _is_time(end) and label[:1].isalpha():
            return POSITIONAL_COLUMNS
        case [_, start, end, _] if _is_time(start) and _is_time(end):
            return ["file", *POSITIONAL_COLUMNS]
    return [str(number) for number in range(1, len(cells) + 1)]


def _find_header(lines: Sequence[str]) -> _Header | None:
    """Return the line with the most known column names, or else the one above the first row."""
    header, previous, max_known_count = None, None, 0
    for index, line in enumerate(lines):
        delimiter = max(",;\t|", key=lambda char: line.count(char) * (1 + (char in ";\t")))
        cells = [cell.strip() for cell in _split_line(line.rstrip("\r\n"), delimiter)]
        if not any(cells):
            continue
        is_title = sum(map(bool, cells)) == 1 and " " in "".join(cells)
        has_file = any(cell.lower().endswith(RECORDING_SUFFIXES) for cell in cells)
        has_times = _name_columns(cells) is POSITIONAL_COLUMNS
        if has_times or (has_file and not is_title):
            if has_times or (previous and len(previous.headings) < len(cells)):
                previous = None
            return header or previous or _Header(index, delimiter, _name_columns(cells))
        if not is_title:
            previous = _Header(index + 1, delimiter, cells)
        columns = set(map(normalize_column_name, cells)) & names.KNOWN_COLUMNS
        is_header = len(cells) > 1 or find_column(columns, names.FILE_COLUMNS)
        if is_header and len(columns) > max_known_count:
            header, max_known_count = _Header(index + 1, delimiter, cells), len(columns)
    return header


def _split_row(lines: Sequence[str], index: int, header: _Header) -> tuple[list[str], int]:
    """Return the cells of the row that starts at `index`, and its number of lines.

    Raises:
        csv.Error: A quote is not closed.
    """
    line, delimiter = lines[index], header.delimiter
    if line.count('"') % 2 == 0:
        return _split_line(line, delimiter), 1
    if delimiter == "\t":  # Common Voice does not escape quotes
        return line.split(delimiter), 1
    following_lines = lines[index : index + MAX_ROW_LINE_COUNT]
    reader = csv.reader(following_lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    return next(reader), reader.line_num


def _parse_delimited_rows(lines: Sequence[str], header: _Header) -> Iterator[LabelRow]:
    indices: dict[str, int] = {}
    for column_index, heading in enumerate(header.headings):
        indices.setdefault(normalize_column_name(heading), column_index)
    index, column_count = header.first_row_index, len(header.headings)
    while index < len(lines):
        location, error = f"line {index + 1}", ""
        try:
            cells, line_count = _split_row(lines, index, header)
        except csv.Error as csv_error:
            cells, line_count, error = [], 1, f"not readable as CSV: {csv_error}"
        index += line_count
        cells = [cell.strip() for cell in cells]
        if any(cells[column_count:]):
            error = f"{len(cells)} values under {column_count} columns"
        if error or (any(cells) and cells != header.headings):
            cells += [""] * (column_count - len(cells))
            yield LabelRow(
                location,
                {name: clear_missing_value(cells[i]) for name, i in indices.items()},
                error,
            )


def _parse_audacity_rows(lines: Sequence[str]) -> Iterator[LabelRow]:
    for line_number, line in enumerate(lines, 1):
        cells = [cell.strip().strip('"') for cell in line.split(maxsplit=2)]
        if cells and cells[0] != "\\":  # Audacity starts a line of frequencies with a backslash
            row = dict(zip(POSITIONAL_COLUMNS, [*cells, "", ""], strict=False))
            yield LabelRow(f"line {line_number}", row)


def _format_cell(value: object) -> str:
    if value is None or isinstance(value, str):
        return (value or "").strip()
    return to_json(value).decode()


def _parse_json_table(file: PurePosixPath, lines: Sequence[str]) -> LabelTable | None:
    """Parse an array of records, or a record on each line."""
    records: dict[str, object] = {}
    if "".join(lines[:MAX_PREAMBLE_LINE_COUNT]).lstrip().startswith("["):
        try:
            array = from_json("".join(lines))
        except ValueError as error:
            raise PipelineError(f"{file} is not valid JSON: {error}") from error
        records = {f"record {number}": record for number, record in enumerate(array, 1)}
    else:
        for line_number, line in enumerate(lines, 1):
            if line.strip():
                records[f"line {line_number}"] = None
                with suppress(ValueError):
                    records[f"line {line_number}"] = from_json(line)
    table = LabelTable(file, {}, [])
    for location, record in records.items():
        try:
            if not isinstance(record, dict):
                raise PipelineError("expected a JSON object")
            is_task = label_studio.is_task(record)
            for flat_record in label_studio.flatten_task(record) if is_task else [record]:
                headings = {normalize_column_name(key): key for key in flat_record}
                table.headings |= headings
                cells = {name: _format_cell(flat_record[key]) for name, key in headings.items()}
                table.rows.append(LabelRow(location, cells))
        except PipelineError as error:
            table.rows.append(LabelRow(location, {}, str(error)))
    return table if table.headings else None


def _is_audacity_text(lines: Sequence[str]) -> bool:
    """An empty file counts, because that is how a recording without events is exported."""
    matches = [bool(AUDACITY_LINE.match(line)) for line in lines if line.strip()[:1] not in "\\#"]
    return 2 * sum(matches) >= len(matches)


def read_label_table(directory: Path, file: PurePosixPath) -> LabelTable | None:
    """Parse `directory / file`, or return None if it does not look like a table of labels.

    Raises:
        PipelineError: It looks like one, but is too large, or is not UTF-8 or valid JSON.
    """
    path, suffix = directory / file, file.suffix.lower()
    if suffix in JSON_SUFFIXES:
        return _parse_json_table(file, read_text_lines(path))
    with open_table(path) as stream:
        lines = [stream.readline(MAX_HEADER_LENGTH) for _ in range(MAX_PREAMBLE_LINE_COUNT)]
    if "\0" in lines[0] and "\0" in lines[1]:  # UTF-16, which read_text_lines reports
        read_text_lines(path)
    header = _find_header(lines)
    is_positional = not header or header.headings is POSITIONAL_COLUMNS
    if is_positional and suffix != ".csv" and _is_audacity_text(lines):
        headings, rows = POSITIONAL_COLUMNS, _parse_audacity_rows(lines := read_text_lines(path))
    elif header:
        headings = header.headings
        rows = _parse_delimited_rows(lines := read_text_lines(path), header)
    else:
        return None
    table = LabelTable(file, {normalize_column_name(name): name for name in headings}, list(rows))
    table.is_positional = is_positional
    if table.rows and not lines[-1].endswith(("\r", "\n")):
        table.unterminated_cells = table.rows[-1].cells
    return table
