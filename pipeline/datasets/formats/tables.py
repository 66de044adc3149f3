"""Reads the CSV files that list a source's recordings, as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TextIO

from pipeline.common.errors import PipelineError
from pipeline.common.files import read_limited_bytes

Row = dict[str, str]
MAX_PREAMBLE_LINE_COUNT = 20  # the header must be among this many first lines
NOT_UTF8_MESSAGE = "not UTF-8 text: save it as CSV UTF-8"


def normalize_column_name(name: str) -> str:
    """Return the letters and digits of `name`, in lower case."""
    return re.sub(r"[\W_]", "", name).casefold()


def open_table(path: Path) -> TextIO:
    """Open a CSV file as UTF-8, replacing invalid bytes, which may be in lines that are skipped."""
    return path.open(encoding="utf-8-sig", errors="replace", newline="")


def require_utf8(text: str) -> None:
    """Raise PipelineError if `open_table` replaced any bytes of `text`."""
    if "\N{REPLACEMENT CHARACTER}" in text:
        raise PipelineError(NOT_UTF8_MESSAGE)


def read_text_lines(path: Path) -> list[str]:
    """Return the lines of a UTF-8 file, with their line endings.

    Raises:
        PipelineError: The file is unreadable, too large or not UTF-8.
    """
    try:
        return io.StringIO(read_limited_bytes(path).decode("utf-8-sig"), newline="").readlines()
    except PipelineError as error:
        raise PipelineError(f"{path} {error}") from error
    except UnicodeDecodeError as error:
        raise PipelineError(f"{path} is {NOT_UTF8_MESSAGE}") from error
    except OSError as error:
        raise PipelineError(f"cannot read the table {path}: {error.strerror}") from error


def find_header(
    lines: Sequence[str], column_aliases: Mapping[str, str], required_columns: set[str]
) -> tuple[int, str, dict[str, int]] | None:
    """Find the first line that names all of `required_columns`.

    Args:
        column_aliases: Each column's other names, separated by spaces, the most likely first.

    Returns:
        The line's index, its delimiter and the index of each column that it has; or None.
    """
    for line_index, line in enumerate(lines[:MAX_PREAMBLE_LINE_COUNT]):
        delimiter = max(",;\t", key=line.count)
        names = [normalize_column_name(name) for name in line.split(delimiter)]
        column_indices = {
            column: names.index(matches[0])
            for column, aliases in column_aliases.items()
            if (matches := [name for name in (column, *aliases.split()) if name in names])
        }
        if required_columns <= column_indices.keys():
            return line_index, delimiter, column_indices
    return None


def read_table_rows(
    path: Path, required_columns: set[str], column_aliases: Mapping[str, str] | None = None
) -> Iterator[tuple[str, Row]]:
    """Yield each row that is not blank, after its location for error messages.

    A row has a cell for every column of both arguments, which is "" if the file lacks it.

    Raises:
        PipelineError: The file is unreadable or malformed, or lacks a required column.
    """
    lines = read_text_lines(path)
    columns = dict.fromkeys(required_columns, "") | dict(column_aliases or {})
    if not (header := find_header(lines, columns, required_columns)):
        raise PipelineError(
            f"{path} has no header with the columns {', '.join(sorted(required_columns))}"
        )
    header_index, delimiter, indices = header
    column_count = len(lines[header_index].split(delimiter))
    rows = csv.reader(lines[header_index + 1 :], delimiter=delimiter, skipinitialspace=True)
    try:
        for row in rows:
            location = f"{path}, line {header_index + 1 + rows.line_num}"
            if "".join(row[column_count:]).strip():
                raise PipelineError(f"{location}: {len(row)} values under {column_count} columns")
            cells = {
                name: "".join(row[index : index + 1]).strip() for name, index in indices.items()
            }
            if any(cells.values()):
                yield location, dict.fromkeys(columns, "") | cells
    except csv.Error as error:
        raise PipelineError(f"{path}: not readable as CSV: {error}") from error
