"""Divides a dataset into recordings, manifests, annotation files and tables that it cannot use."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats import label_columns as names
from pipeline.datasets.formats import row_labels
from pipeline.datasets.formats.annotations import find_split_word
from pipeline.datasets.formats.edge_impulse_labels import EDGE_IMPULSE_LABEL_FILE
from pipeline.datasets.formats.file_discovery import SensorKind
from pipeline.datasets.formats.file_resolver import FileResolver
from pipeline.datasets.formats.label_columns import find_column
from pipeline.datasets.formats.label_rows import RowInterpreter, find_file_column
from pipeline.datasets.formats.label_tables import (
    CSV_SUFFIXES,
    JSON_SUFFIXES,
    MAX_HEADER_LENGTH,
    LabelTable,
)
from pipeline.datasets.formats.sensor_tables import open_sensor_table
from pipeline.datasets.formats.source_contents import (
    KindsByFile,
    is_excluded,
    list_table_candidates,
    read_label_tables,
)
from pipeline.datasets.formats.tables import normalize_column_name, open_table
from pipeline.params.sources import LayoutParams
from pipeline.project.audit.column_detection import (
    choose_label_column,
    has_source_times,
    is_redundant_column,
    require_unambiguous_labels,
)
from pipeline.project.audit.goals import Goal
from pipeline.project.audit.path_words import sample_files

UNSUPPORTED_SUFFIXES = (
    *(".xlsx", ".xls", ".ods", ".numbers", ".parquet"),
    *(".textgrid", ".eaf", ".jams", ".rttm", ".srt", ".vtt", ".svl"),
)
# Tables of public datasets and tools that hold no labels to train on.
AUXILIARY_TABLE_PATTERNS = [
    *("sample_submission*", "vocabulary.csv", "esc50-human.xlsx", "birdnet_analysis_params.csv"),
    *("invalidated.tsv", "other.tsv", "reported.tsv", "clip_durations.tsv", "*_sentences.tsv"),
]


@dataclass
class DatasetTables:
    """The recordings and tables of a dataset. Paths are relative to `directory`."""

    directory: Path
    options: LayoutParams  # what the user stated
    goal: Goal
    kind: SensorKind
    files: list[PurePosixPath]  # the recordings
    export_files: list[PurePosixPath]  # Edge Impulse's label files
    manifests: list[LabelTable] = field(default_factory=list)
    event_tables: list[LabelTable] = field(default_factory=list)
    unused: dict[PurePosixPath, str] = field(default_factory=dict)  # with the cause
    headings: dict[str, str] = field(default_factory=dict)  # of all tables, by normalized name
    layout: dict[str, Any] = field(default_factory=dict)  # the keys about columns
    label_origin: str = ""  # describes the files that state labels, if any do
    has_row_labels: bool = False  # the recordings have a column of labels

    @cached_property
    def resolver(self) -> FileResolver:
        return FileResolver(self.files)

    @property
    def has_fault_flags(self) -> bool:
        """Whether the recordings' labels are a column of faults, without which a file is normal."""
        column = normalize_column_name(self.layout.get("label_column", ""))
        return self.has_row_labels and column in names.FAULT_COLUMNS

    def _interpret_table(self, table: LabelTable) -> RowInterpreter:
        return RowInterpreter(table, self.resolver, self.options.model_copy(update=self.layout))

    def _set_column(self, key: str, heading: str | None) -> None:
        """The user's choice, or an earlier one, takes precedence."""
        if heading := getattr(self.options, key) or heading:
            self.layout.setdefault(key, heading)

    def _choose_label_column(self, tables: Sequence[LabelTable]) -> None:
        self._set_column("label_column", self.options.label_column or choose_label_column(tables))

    def _choose_group_column(self, tables: Sequence[LabelTable]) -> None:
        headings = {
            column: heading
            for table in tables
            for column, heading in table.headings.items()
            if heading != self.layout.get("label_column") and any(table.get_cells(column))
        }
        column = find_column(headings, names.GROUP_COLUMNS)
        self._set_column("group_column", column and headings[column])

    def add_target_column(self, heading: str) -> None:
        """Find a regression's target in the recordings, or else make it each file's label."""
        for file in sample_files(self.files) if self.kind == "imu" else ():
            with suppress(PipelineError):
                columns = open_sensor_table(self.directory / file, self.options).columns
                self.headings |= {normalize_column_name(c.heading): c.heading for c in columns}
                self.layout["label"] = row_labels.find_heading(columns, heading).heading
                return
        if not self.options.label_pattern:
            self.options = self.options.model_copy(update={"label_column": heading})

    def add_manifests(self, tables: Sequence[LabelTable]) -> None:
        """Use the `tables` that name recordings, and give them a label, a group or a split."""
        manifests = []
        for table in tables:
            column = find_file_column(table, self.resolver)
            cells = list(filter(None, table.get_cells(column))) if column else []
            if any(map(self.resolver.find_matches, cells)):
                manifests.append(table)
            elif cells:
                self.unused[table.file] = f"it lists files such as {cells[0]!r}, and none exists"
        self._choose_label_column([] if self.options.label_pattern else manifests)
        self._choose_group_column(manifests)
        interpreters = list(map(self._interpret_table, manifests))
        for table, item in zip(manifests, interpreters, strict=True):
            has_split = item.split_column or (len(manifests) > 1 and find_split_word(table.file))
            if not (item.label_column or item.group_column or has_split):
                self.unused[table.file] = (
                    f"none of its columns ({', '.join(table.headings.values())}) is known to hold "
                    "labels or groups; name one with --label-column or --group-column"
                )
                continue
            if not self.options.label_column:
                require_unambiguous_labels(item)
            self.manifests.append(table)
            if self.kind == "microphone" and has_source_times(self.directory, item):
                self.layout["ignore_times"] = True
        self.label_origin = ", ".join(str(i.table.file) for i in interpreters if i.label_column)

    def add_event_tables(self, tables: Sequence[LabelTable]) -> None:
        """Use the `tables` that belong to a recording, unless a manifest gives the labels."""
        previous_layout = dict(self.layout)
        self._choose_label_column([table for table in tables if not table.is_positional])
        for table in tables:
            try:
                if self.label_origin:
                    raise PipelineError(f"{self.label_origin} gives the labels")
                self._interpret_table(table).require_usable_table()
                self.event_tables.append(table)
            except PipelineError as error:
                if table.rows:
                    self.unused[table.file] = str(error)
        if example := next((table.file for table in self.event_tables if table.rows), None):
            self.label_origin = f"the label files, such as {example}"
            self._choose_group_column(self.event_tables)
        else:
            self.event_tables, self.layout = [], previous_layout

    def add_sensor_columns(self) -> None:
        """Use the recordings' own columns of labels and groups."""
        headings = {
            normalize_column_name(heading): heading
            for file in sample_files(self.files)
            for heading in row_labels.list_extra_columns(self.directory / file, self.options)
        }
        self.headings |= headings
        stated = self.options.label_column
        usual = names.SENSOR_LABEL_COLUMNS + names.FAULT_COLUMNS * self.goal.is_monitoring
        preferred = [normalize_column_name(stated)] if stated else usual
        if "label" in self.layout:
            self.label_origin = "each recording"
        elif (
            not (self.label_origin or self.goal.target_column)
            and (column := find_column(headings, preferred))
            and (
                stated
                or not is_redundant_column(
                    self.directory, self.files, self.options, headings[column]
                )
            )
        ):
            self._set_column("label_column", headings[column])
            self.label_origin, self.has_row_labels = "each recording", True
        column = find_column(headings, names.GROUP_COLUMNS) or self._find_machine_column(headings)
        self._set_column("group_column", column and headings[column])

    def _find_machine_column(self, headings: dict[str, str]) -> str | None:
        """Return a column such as `unit`, if it divides a file among several machines."""
        if self.goal.is_monitoring and (column := find_column(headings, names.MACHINE_COLUMNS)):
            with suppress(PipelineError):
                path = self.directory / self.files[0]
                spans = row_labels.read_row_spans(path, self.options, [headings[column]])
                return column if 1 < len({span.values for span in spans}) == len(spans) else None
        return None

    def add_unread_file(self, file: PurePosixPath, error: str | None) -> None:
        """Report a file that gave no annotations, unless it seems to be a note or a setting."""
        suffix, is_related = file.suffix.lower(), True
        if suffix == ".txt" or suffix in JSON_SUFFIXES:
            with suppress(PipelineError):  # the name matches several recordings
                is_related = bool(self.resolver.resolve_label_file(file))
            is_related |= any(word in file.stem.casefold() for word in ("label", "annotation"))
        if suffix in JSON_SUFFIXES and not is_related:
            with open_table(self.directory / file) as stream:
                file_names = re.findall(r'"([^"]+\.\w+)"', stream.read(MAX_HEADER_LENGTH))
            is_related = any(map(self.resolver.find_matches, file_names))
        if is_related and (error or suffix != ".txt"):
            is_csv = suffix in CSV_SUFFIXES
            cause = "no column names the recordings" if is_csv else "its format is not supported"
            self.unused.setdefault(
                file, error or f"{cause}; expected CSV with the columns file and label"
            )

    def require_stated_columns(self) -> None:
        """Raise PipelineError if no table has a column that the user named."""
        for role in ("label", "group"):
            column = getattr(self.options, f"{role}_column")
            if column and normalize_column_name(column) not in self.headings:
                option = "target" if column == self.goal.target_column else f"{role}-column"
                raise PipelineError(
                    f"--{option} is {column!r}, but no table has that column; "
                    f"the columns are: {', '.join(self.headings.values()) or 'none'}"
                )


def _describes_recordings(table: LabelTable) -> bool:
    """Return whether a CSV file is a table of labels, and not a broken sensor table."""
    first_cells = table.rows[0].cells.values() if table.rows else ()
    return bool(
        table.has_events
        or find_column(table.headings, names.FILE_COLUMNS)
        or any(cell.lower().endswith(CSV_SUFFIXES) for cell in first_cells)
    )


def _select_recordings(
    kinds: KindsByFile,
    kind: SensorKind | None,
    candidates: Sequence[PurePosixPath],
    tables: Sequence[LabelTable],
) -> tuple[SensorKind, list[PurePosixPath]]:
    """A CSV file without a sensor's header counts as a recording only if it lies among others."""
    counts = Counter(kinds.values())
    counts.subtract(kinds[file] for file in candidates)
    has_more_tables = counts["imu"] > counts["microphone"] or not counts["microphone"]
    kind = kind or ("imu" if has_more_tables and "imu" in counts else "microphone")
    files = [file for file, file_kind in kinds.items() if file_kind == kind]
    if kind == "imu":
        min_depth = min((len(file.parts) for file in set(files) - set(candidates)), default=0)
        table_files = {file for file in candidates if len(file.parts) < min_depth}
        table_files |= {table.file for table in tables if _describes_recordings(table)}
        files = [file for file in files if file not in table_files]
    return kind, files


def detect_tables(
    directory: Path,
    kinds: KindsByFile,
    sensor_kind: SensorKind | None,
    options: LayoutParams,
    goal: Goal,
) -> DatasetTables:
    """Find the recordings and tables among the files of `kinds`, and choose the tables' columns.

    Args:
        sensor_kind: The default is the more frequent kind.
        options: What the user stated.

    Raises:
        PipelineError: A column is ambiguous or missing.
    """
    other_files = [file for file, kind in kinds.items() if not kind]
    candidates = list_table_candidates(directory, kinds)
    relevant_files = [
        file
        for file in candidates
        + [f for f in other_files if f.suffix.lower() in UNSUPPORTED_SUFFIXES]
        if not is_excluded(file.name.casefold(), AUXILIARY_TABLE_PATTERNS)
    ]
    readable_files = [f for f in relevant_files if f.suffix.lower() not in UNSUPPORTED_SUFFIXES]
    tables, errors = read_label_tables(directory, readable_files)
    kind, files = _select_recordings(kinds, sensor_kind, candidates, tables)
    export_files = [file for file in other_files if file.name == EDGE_IMPULSE_LABEL_FILE]

    dataset = DatasetTables(directory, options, goal, kind, files, export_files)
    tables = [table for table in tables if table.file not in dataset.resolver]
    dataset.headings = dict(item for table in tables for item in table.headings.items())
    if goal.target_column:
        dataset.add_target_column(goal.target_column)
    dataset.add_manifests([table for table in tables if not table.has_events])
    dataset.add_event_tables([table for table in tables if table.has_events])
    if kind == "imu":
        dataset.add_sensor_columns()
    handled_files = {table.file for table in dataset.manifests}
    handled_files |= {table.file for table in tables if table.has_events}
    for file in relevant_files:
        if file not in handled_files and file not in dataset.resolver:
            dataset.add_unread_file(file, errors.get(file))
    if files and not export_files:  # their metadata can hold the group
        dataset.require_stated_columns()
    return dataset
