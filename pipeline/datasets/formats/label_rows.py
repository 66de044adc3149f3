"""Interprets the rows of a label table: each one's file, span, labels, group and split."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats import label_columns as names
from pipeline.datasets.formats import label_studio
from pipeline.datasets.formats.file_resolver import FileResolver
from pipeline.datasets.formats.label_columns import find_column
from pipeline.datasets.formats.label_tables import RECORDING_SUFFIXES, LabelTable
from pipeline.datasets.formats.labels import Annotation, parse_span, parse_time
from pipeline.datasets.formats.readers import Span
from pipeline.datasets.formats.tables import normalize_column_name
from pipeline.params.sources import LayoutParams

MAX_SAMPLE_ROW_COUNT = 200  # whose cells are resolved to find the column of file names
LIST_LITERAL = re.compile(r"""\[\s*(?:["'].*["'])?\s*\]""")  # as pandas and JSON write one


def find_file_column(table: LabelTable, resolver: FileResolver) -> str | None:
    """Return the column that names the most recordings, or else one with a conventional name."""
    conventional = [column for column in names.FILE_COLUMNS if column in table.headings]
    match_counts = {}
    for column in dict.fromkeys([*conventional, *table.headings]):
        cells = table.get_cells(column)
        if column in conventional or (
            column not in names.KNOWN_COLUMNS
            and (
                (names.POSSIBLE_FILE_COLUMN.fullmatch(column) and not table.has_events)
                or any(cell.lower().endswith(RECORDING_SUFFIXES) for cell in cells[:10])
            )
        ):
            sample = set(cells[:: 1 + len(cells) // MAX_SAMPLE_ROW_COUNT]) - {""}
            matches = map(resolver.find_matches, sample)
            match_counts[column] = sum(1 / len(files) for files in matches if files)
    # A row number in a column such as `id` can equal a file's stem by coincidence.
    columns = [column for column in conventional if match_counts[column]] or list(match_counts)
    column = max(columns, key=match_counts.__getitem__, default="")
    return column if match_counts.get(column) else next(iter(conventional), None)


def find_default_label_column(table: LabelTable) -> str | None:
    """Return the column that is used if the layout has no `label_column`."""
    usual = names.EVENT_LABEL_COLUMNS if table.has_events else names.MANIFEST_LABEL_COLUMNS
    return find_column(table.headings, usual + names.OTHER_LABEL_COLUMNS)


def split_labels(cell: str, column: str) -> list[str]:
    """Return the labels in a cell, which may be a list, or delimited if `column` is a plural."""
    if LIST_LITERAL.fullmatch(cell):
        return [label for _, label in re.findall(r"""(["'])(.*?)\1(?=\s*[,\]])""", cell)]
    if cell.startswith('{"choices"'):
        return split_labels(cell.partition(":")[2].strip(" }"), column)
    labels = re.split(r"[,;|]", cell) if column in names.MULTI_LABEL_COLUMNS else [cell]
    return [label.strip() for label in labels if label.strip()]


def _get_unit_s(column: str | None) -> float:
    return 0.001 if column and column.endswith("ms") else 1


@dataclass
class RowInterpreter:
    """Its methods take a row's cells, and raise PipelineError if that row is damaged."""

    table: LabelTable
    resolver: FileResolver
    layout: LayoutParams

    @cached_property
    def file_column(self) -> str | None:
        return find_file_column(self.table, self.resolver)

    @cached_property
    def label_column(self) -> str | None:
        """None if the table states only groups or splits."""
        default = find_default_label_column(self.table)
        if self.layout.label_pattern and not self.table.has_events:
            default = find_column(self.table.headings, names.MANIFEST_LABEL_COLUMNS)
        if not self.layout.label_column or self.table.is_positional:
            return default
        if (column := normalize_column_name(self.layout.label_column)) in self.table.headings:
            return column
        if default:
            raise PipelineError(
                f"{self.table.file} has no column {self.layout.label_column!r}, which "
                f"--label-column names; it has {', '.join(self.table.headings.values())}"
            )
        return None

    @cached_property
    def group_column(self) -> str | None:
        columns = [normalize_column_name(self.layout.group_column or "") or "-"]
        defaults = [] if self.table.has_events else names.DEFAULT_GROUP_COLUMNS
        return find_column(self.table.headings, columns + defaults)

    @cached_property
    def split_column(self) -> str | None:
        return find_column(self.table.headings, names.SPLIT_COLUMNS)

    @cached_property
    def time_columns(self) -> tuple[str | None, str | None, str | None]:
        """The columns of the start, the end and, if there is no end, the duration."""
        start, end, duration = (
            find_column(self.table.headings, columns)
            for columns in (names.START_COLUMNS, names.END_COLUMNS, names.DURATION_COLUMNS)
        )
        if duration and not start and end in names.OFFSET_COLUMNS:
            return end, None, duration
        return start, end, duration if start and not end else None

    @cached_property
    def _named_files(self) -> set[str]:
        return set(self.table.get_cells(self.file_column)) - {""} if self.file_column else set()

    @cached_property
    def adjacent_file(self) -> PurePosixPath | None:
        """The recording that the table is named after, unless its rows name other recordings."""
        if not self.table.has_events or len(self._named_files) > 1:
            return None
        file = self.resolver.resolve_label_file(self.table.file)
        if not file and self.table.rows:
            file = self.resolver.get_only_file(self.table.file.parent)
        for name in self._named_files:  # a recording that was renamed has no match
            if (matches := self.resolver.find_matches(name)) and file not in matches:
                return None
        return file

    @cached_property
    def _label_counts(self) -> Counter[str]:
        return Counter(self.table.get_cells(self.label_column or ""))

    def require_usable_table(self) -> None:
        """Raise PipelineError if a table of events lacks what all of its rows need."""
        table, columns = self.table, self.table.headings
        if not self.label_column:
            raise PipelineError(
                f"it has no known column of labels among {', '.join(columns.values())}; "
                "name one with --label-column"
            )
        if not (self.adjacent_file or self._named_files or (self.file_column and not table.rows)):
            raise PipelineError("its name does not start with a recording's; rename it")
        is_sequence = names.RAVEN_START_COLUMN in columns and len(self._named_files) > 1
        if is_sequence and names.RAVEN_OFFSET_COLUMN not in columns:
            raise PipelineError(
                "its times run across several files; export it with the column File Offset (s)"
            )

    def resolve_file(self, cells: dict[str, str]) -> PurePosixPath:
        """Return the recording that a row is about, which may not exist."""
        if self.adjacent_file:
            return self.adjacent_file
        if not (name := cells.get(self.file_column or "")):
            raise PipelineError("expected a file name, got an empty cell")
        return self.resolver.resolve_name(name, self.table.file)

    def parse_span(self, cells: dict[str, str]) -> Span | None:
        """Return a row's span in its own recording, or None if it has no times."""
        start_column, end_column, duration_column = self.time_columns
        start, end, duration = (cells.get(name, "") if name else "" for name in self.time_columns)
        if self.table.has_events and not (start and (end or duration or not end_column)):
            raise PipelineError("expected a start, an end and a label")
        if not (start or end):
            return None
        start_s, end_s = parse_span(start, end, _get_unit_s(start_column), _get_unit_s(end_column))
        if duration:
            end_s = start_s + parse_time(duration) * _get_unit_s(duration_column)
        elif self.table.has_events and not end_column:
            end_s = start_s
        if offset := cells.get(names.RAVEN_OFFSET_COLUMN):
            return parse_time(offset), round(parse_time(offset) + end_s - start_s, 6)
        return start_s, end_s

    def has_regions(self, cells: dict[str, str]) -> bool:
        """Return whether a row's label is a list of Label Studio's regions."""
        return cells.get(self.label_column or "", "").startswith("[{")

    def parse_annotations(self, cells: dict[str, str]) -> Iterator[Annotation]:
        """Yield what a row states. The label is None if the table has no labels."""
        cell, group, split = (
            cells.get(column, "") if column else ""
            for column in (self.label_column, self.group_column, self.split_column)
        )
        if self.has_regions(cells):
            for start, end, label in label_studio.parse_regions(cell):
                yield Annotation(label, parse_span(start, end), group, split)
            return
        labels = split_labels(cell, self.label_column or "")
        if self.label_column and not (labels or self.table.has_events):
            raise PipelineError(f"expected a label under {self.table.headings[self.label_column]}")
        if cells is self.table.unterminated_cells:
            self._require_complete_label(cell)
        is_whole_file = self.layout.ignore_times and not self.table.has_events
        span_s = None if is_whole_file else self.parse_span(cells)
        for label in labels or [""]:
            yield Annotation(label if self.label_column else None, span_s, group, split)

    def _require_complete_label(self, cell: str) -> None:
        if self._label_counts[cell] == 1 and cell[-1:].isalpha():
            for label, count in self._label_counts.items():
                if count > 1 and label.startswith(cell) and label[len(cell)].isalpha():
                    raise PipelineError(f"the file ends in {cell!r}, which is {label!r} truncated")
