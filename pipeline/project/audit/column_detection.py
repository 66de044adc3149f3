"""Chooses the columns that hold labels, and decides what a manifest's times refer to."""

import re
from collections.abc import Sequence
from contextlib import suppress
from math import inf
from pathlib import Path, PurePosixPath

from pipeline.common.errors import PipelineError
from pipeline.datasets.catalog import NON_CLASS_NAME
from pipeline.datasets.formats import audio, label_studio, row_labels
from pipeline.datasets.formats import label_columns as names
from pipeline.datasets.formats.label_columns import find_column
from pipeline.datasets.formats.label_rows import RowInterpreter, find_default_label_column
from pipeline.datasets.formats.label_tables import LabelTable
from pipeline.datasets.formats.labels import normalize_label
from pipeline.params.sources import LayoutParams
from pipeline.params.task import MAX_CLASS_COUNT
from pipeline.project.audit.path_words import is_determined_by

MAX_DECODED_FILE_COUNT, DURATION_TOLERANCE_S = 40, 0.1


def _collect_cells(tables: Sequence[LabelTable], column: str) -> list[str]:
    return [cell for table in tables for cell in table.get_cells(column)]


def _list_label_columns(tables: Sequence[LabelTable]) -> list[str]:
    """Return the columns that may hold labels, the most likely first, without the sparse ones."""
    cells = {
        column: list(filter(None, _collect_cells(tables, column)))
        for column in dict.fromkeys(column for table in tables for column in table.headings)
    }
    if columns := [name for name in cells if any(map(label_studio.has_regions, cells[name]))]:
        return columns
    usual = names.EVENT_LABEL_COLUMNS if tables[0].has_events else names.MANIFEST_LABEL_COLUMNS
    columns = [name for name in dict.fromkeys(usual + names.OTHER_LABEL_COLUMNS) if name in cells]
    is_headerless_pair = list(cells) == ["1", "2"]
    if not columns and (
        column := find_column(cells, ["2"] if is_headerless_pair else names.TRANSCRIPT_COLUMNS)
    ):
        phrase_count = len(set(map(normalize_label, cells[column])))
        return [column] if phrase_count <= min(len(cells[column]) / 2, MAX_CLASS_COUNT) else []
    if not columns and "annotationid" in cells:  # Label Studio names it after the user's tag
        columns = [*cells.keys() - {*label_studio.BOOKKEEPING_COLUMNS, *names.FILE_COLUMNS}]
        return columns if len(columns) == 1 else []
    # A call's type may be given for every row, but it does not replace the species.
    max_count = max((len(cells[name]) for name in columns if not name.endswith("type")), default=0)
    columns = [name for name in columns if len(cells[name]) > max_count / 2] or columns
    if columns[:1] == ["annotation"] and len(cells["annotation"]) < max_count:
        del columns[0]  # Raven's default column, which then holds remarks
    return columns


def choose_label_column(tables: Sequence[LabelTable]) -> str | None:
    """Return the heading of the column of labels. It is None if there is none, or none in common.

    Raises:
        PipelineError: Raven's Annotation and another column give different classes.
    """
    if not (tables and (columns := _list_label_columns(tables))):
        return None
    headings = {name: heading for table in tables for name, heading in table.headings.items()}
    if any(
        columns[0] not in table.headings and find_default_label_column(table) for table in tables
    ):
        defaults = {find_default_label_column(t) for t in tables if columns[0] in t.headings}
        if defaults == {columns[0]}:
            return None
    if columns[0] == "annotation" and columns[1:] and not columns[1].endswith("type"):
        first, second = (_collect_cells(tables, column) for column in columns[:2])
        if not (is_determined_by(first, second) and is_determined_by(second, first)):
            raise PipelineError(
                f"in {tables[0].file}, the label may be {headings[columns[0]]} or "
                f"{headings[columns[1]]}: choose with --label-column"
            )
    return headings[columns[0]]


def require_unambiguous_labels(interpreter: RowInterpreter) -> None:
    """Raise PipelineError if class directories contradict a column such as emotion or sentence."""
    table, column = interpreter.table, interpreter.label_column
    if not column or column in names.MANIFEST_LABEL_COLUMNS or re.search("label|class", column):
        return
    labels, directory_names = [], []
    for _, cells, _ in table.rows:
        with suppress(PipelineError):
            name = interpreter.resolve_file(cells).parent.name
            if cells.get(column) and not (
                NON_CLASS_NAME.fullmatch(name) or interpreter.has_regions(cells)
            ):
                labels.append(normalize_label(cells[column]))
                directory_names.append(name)
    if len(set(directory_names)) > 1 and not is_determined_by(labels, directory_names):
        raise PipelineError(
            f"the label may be the column {table.headings[column]} of {table.file}, or each file's "
            "directory: choose with --label-column, or with --label-pattern '([^/]+)/[^/]+$'"
        )


def _is_duration(path: Path, duration_s: float) -> bool:
    """Return whether the audio lasts `duration_s`. Little more than that is decoded."""
    rate_hz, sample_count = audio.read_native_rate_hz(path), 0
    for block in audio.stream_audio(path):
        if (sample_count := sample_count + len(block)) > (duration_s + 1) * rate_hz:
            break
    return abs(sample_count / rate_hz - duration_s) <= DURATION_TOLERANCE_S


def has_source_times(directory: Path, interpreter: RowInterpreter) -> bool:
    """Return whether most spans that start late are as long as their file, so cannot lie in it."""
    durations_s = {}
    for _, cells, error in interpreter.table.rows if interpreter.time_columns[0] else ():
        with suppress(PipelineError):
            start_s, end_s = (None if error else interpreter.parse_span(cells)) or (0, 0)
            if start_s > 2 * DURATION_TOLERANCE_S and end_s < inf:
                durations_s[interpreter.resolve_file(cells)] = end_s - start_s
    files, votes = [file for file in durations_s if file in interpreter.resolver], []
    for file in files[:: 1 + len(files) // MAX_DECODED_FILE_COUNT]:
        with suppress(PipelineError):
            votes.append(_is_duration(directory / file, durations_s[file]))
    return 2 * sum(votes) > len(votes)


def is_redundant_column(
    directory: Path, files: Sequence[PurePosixPath], layout: LayoutParams, heading: str
) -> bool:
    """Return whether a sensor tables' column is constant, or only numbers the class directories."""
    files = files[:: 1 + len(files) // MAX_DECODED_FILE_COUNT]
    if len({file.parent.name for file in files}) < 2:
        return False
    values, directory_names = [], []
    for file in files:
        with suppress(PipelineError):
            spans = row_labels.read_row_spans(directory / file, layout, [heading])
            if len(spans) != 1:
                return False
            values.append(spans[0].values[0])
            directory_names.append(file.parent.name)
    are_codes = all(map(str.isdigit, values)) and is_determined_by(values, directory_names)
    return len(set(directory_names)) > 1 and (are_codes or len(set(values)) == 1)
