"""Collects the labels, groups and splits that a source's tables and annotation files state."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import inf
from pathlib import Path, PurePosixPath

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats import row_labels
from pipeline.datasets.formats.file_resolver import FileResolver
from pipeline.datasets.formats.label_rows import RowInterpreter
from pipeline.datasets.formats.label_tables import LabelTable, read_label_table
from pipeline.datasets.formats.labels import (
    BACKGROUND_LABEL,
    NO_CALL_LABEL,
    Annotation,
    AnnotationsByFile,
    clear_missing_value,
    find_background_spans,
    pad_event,
)
from pipeline.datasets.formats.readers import Span
from pipeline.datasets.formats.tables import normalize_column_name
from pipeline.params.sources import LayoutParams

SEVERAL_LABELS_REASON = "several labels"
SPLITS_BY_WORD = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluate", "evaluation"), "test"),
}


def find_split_word(table: PurePosixPath) -> str:
    """Return the split that a table is named after, or ""."""
    words = re.findall(r"[a-z]+", table.stem.casefold())
    return _get_only_value(SPLITS_BY_WORD.get(word, "") for word in words)


def _infer_splits(manifests: Sequence[PurePosixPath]) -> dict[PurePosixPath, str]:
    """Return the split that each of several manifests is named after, or ""."""
    splits = {manifest: find_split_word(manifest) for manifest in manifests if len(manifests) > 1}
    if "train" not in splits.values():  # then a development set is for training, as in FSD50K
        splits |= {file: "train" for file in splits if "dev" in file.stem.casefold()}
    return splits if "test" in splits.values() or len(set(splits.values()) - {""}) > 1 else {}


def _get_only_value(values: Iterable[str]) -> str:
    """Return the value on which all that are not empty agree, or ""."""
    distinct = set(values) - {""}
    return distinct.pop() if len(distinct) == 1 else ""


@dataclass
class AnnotationCollector:
    """Reads tables into `annotations`. All paths are relative to `directory`."""

    directory: Path
    resolver: FileResolver
    layout: LayoutParams
    is_audio: bool
    annotations: AnnotationsByFile = field(default_factory=lambda: defaultdict(list))
    problems: list[tuple[PurePosixPath, str]] = field(default_factory=list)  # with its reason
    unused_tables: dict[PurePosixPath, str] = field(default_factory=dict)  # with the cause
    has_manifest_labels: bool = False
    default_split: str = ""  # of files that no table assigns to one
    # For each recording whose events are all labeled, the spans that are not background.
    _occupied_spans: dict[PurePosixPath, list[Span]] = field(default_factory=dict)

    def _add_event(self, file: PurePosixPath, event: Annotation) -> None:
        occupied_spans = self._occupied_spans.setdefault(file, [])
        if event.label == NO_CALL_LABEL and self.is_audio:
            return
        event = pad_event(event) if self.is_audio else event
        occupied_spans.append(event.span_s or (0, inf))
        self.annotations[file].append(event)

    def _add_rows(self, interpreter: RowInterpreter, table_split: str = "") -> None:
        """A damaged row's event lies between its neighbors, so that interval is not background."""
        table, previous_file = interpreter.table, interpreter.adjacent_file
        previous_start_s, is_after_damage = 0.0, False

        def close_damaged_interval(file: PurePosixPath | None, start_s: float) -> None:
            if previous_file:
                is_ordered = file == previous_file and start_s >= previous_start_s
                span_s = previous_start_s, start_s if is_ordered else inf
                self._occupied_spans.setdefault(previous_file, []).append(span_s)
            if file and file != previous_file:
                self._occupied_spans.setdefault(file, []).append((0, start_s))

        for location, cells, error in table.rows:
            try:
                if error:
                    raise PipelineError(error)
                file = interpreter.resolve_file(cells)
                annotations = list(interpreter.parse_annotations(cells))
            except PipelineError as cause:
                self.problems.append((table.file, f"damaged row: {location}: {cause}"))
                is_after_damage = table.has_events
                continue
            for annotation in annotations:
                annotation = annotation._replace(split=annotation.split or table_split)
                if table.has_events or interpreter.has_regions(cells):
                    start_s, _ = annotation.span_s or (0, inf)
                    if is_after_damage:
                        close_damaged_interval(file, start_s)
                    previous_file, previous_start_s, is_after_damage = file, start_s, False
                    self._add_event(file, annotation)
                elif annotation.label or file in self.resolver:
                    self.annotations[file].append(annotation)
        if is_after_damage:
            close_damaged_interval(None, inf)

    def add_manifests(self, manifests: Sequence[PurePosixPath]) -> None:
        """Read tables with a file in each row.

        Raises:
            PipelineError: One is unreadable, or lacks a column.
        """
        splits = _infer_splits(manifests)
        for manifest in manifests:
            table = read_label_table(self.directory, manifest)
            interpreter = table and RowInterpreter(table, self.resolver, self.layout)
            if not (interpreter and interpreter.file_column):
                raise PipelineError(f"{manifest} has no header with a column of file names")
            self.has_manifest_labels |= bool(interpreter.label_column)
            self._add_rows(interpreter, splits.get(manifest, ""))
        if splits and "train" not in splits.values():
            self.default_split = "train"

    def add_event_table(self, table: LabelTable) -> None:
        """Read an Audacity, Raven or BirdNET file, or add it to `unused_tables`."""
        interpreter = RowInterpreter(table, self.resolver, self.layout)
        try:
            interpreter.require_usable_table()
        except PipelineError as error:
            if table.rows or not table.is_positional:  # an empty text file may be anything
                self.unused_tables[table.file] = str(error)
            return
        if interpreter.adjacent_file:
            self._occupied_spans.setdefault(interpreter.adjacent_file, [])
        self._add_rows(interpreter)

    def add_sensor_columns(self, file: PurePosixPath) -> None:
        """Read the layout's label and group columns from a sensor table that has them."""
        path, layout = self.directory / file, self.layout
        label_column = (
            None if self.has_manifest_labels or layout.label_files else layout.label_column
        )
        headings = {
            normalize_column_name(heading): heading
            for heading in row_labels.list_extra_columns(path, layout)
        }
        columns = {
            role: headings[name]
            for role, column in (("label", label_column), ("group", layout.group_column))
            if column and (name := normalize_column_name(column)) in headings
        }
        if not columns:
            return
        try:
            spans = row_labels.read_row_spans(path, layout, list(columns.values()))
        except PipelineError as error:
            self.problems.append((file, str(error)))
            self.annotations[file].append(Annotation(""))
            return
        for span_s, cells in spans:
            values = dict(zip(columns, map(clear_missing_value, cells), strict=True))
            annotation = Annotation(
                values.get("label"), span_s if len(spans) > 1 else None, values.get("group", "")
            )
            self.annotations[file].append(annotation)

    def _remove_conflicts(
        self, file: PurePosixPath, annotations: list[Annotation]
    ) -> list[Annotation]:
        """Remove the labels of the whole file if they differ, because a model gives one class."""
        labels = {
            normalize_column_name(annotation.label): annotation.label
            for annotation in annotations
            if annotation.label and not annotation.span_s
        }
        if len(labels) < 2:
            return annotations
        self.problems.append((file, f"{SEVERAL_LABELS_REASON}: {', '.join(labels.values())}"))
        return [annotation for annotation in annotations if annotation.span_s]

    def _merge_file(self, file: PurePosixPath) -> list[Annotation]:
        annotations = self.annotations.get(file, [])
        occupied_spans = self._occupied_spans.get(file)
        if len(annotations) == 1 and occupied_spans is None:
            return annotations
        group = _get_only_value(annotation.group for annotation in annotations)
        split = _get_only_value(annotation.split for annotation in annotations)
        if occupied_spans is None:
            stated = [item for item in annotations if item.label or item.span_s] or annotations[:1]
        else:
            stated = sorted(
                (annotation for annotation in annotations if annotation.span_s),
                key=lambda annotation: (annotation.span_s, annotation.label),
            )
            if self.is_audio and file in self.resolver:
                spans = find_background_spans(occupied_spans)
                stated += [Annotation(BACKGROUND_LABEL, span_s) for span_s in spans]
        merged = {
            (annotation.label, annotation.span_s): annotation._replace(
                group=annotation.group or group,
                split=(annotation.split or split) if annotation.span_s else split,
            )
            for annotation in stated
        }
        return self._remove_conflicts(file, list(merged.values())) or [Annotation("")]

    def merge_annotations(self) -> AnnotationsByFile:
        """Return each file's annotations, with the background between its events.

        Where rows of several tables describe one file, each supplies what the others lack.
        """
        files = dict.fromkeys([*self.annotations, *self._occupied_spans])
        return {file: self._merge_file(file) for file in files}
