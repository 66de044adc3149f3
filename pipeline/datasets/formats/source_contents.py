"""Divides a source's files into recordings and label tables, and reads the tables."""

from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats.annotations import AnnotationCollector
from pipeline.datasets.formats.edge_impulse_labels import (
    EDGE_IMPULSE_LABEL_FILE,
    read_edge_impulse_labels,
)
from pipeline.datasets.formats.file_discovery import SensorKind, detect_sensor_kind, list_files
from pipeline.datasets.formats.file_resolver import FileResolver
from pipeline.datasets.formats.label_tables import (
    CSV_SUFFIXES,
    JSON_SUFFIXES,
    TEXT_SUFFIXES,
    LabelTable,
    read_label_table,
)
from pipeline.datasets.formats.labels import AnnotationsByFile
from pipeline.datasets.formats.sensor_files import find_primary_file
from pipeline.datasets.formats.sensor_tables import has_sensor_header
from pipeline.params.sources import LayoutParams

UNUSED_TABLE_REASON = "unused table"
KindsByFile = dict[PurePosixPath, SensorKind | None]


class SourceContents(NamedTuple):
    files: list[PurePosixPath]  # the recordings
    annotations: AnnotationsByFile
    problems: list[tuple[PurePosixPath, str]]  # each with its reason
    skipped_counts: Counter[str]  # of the other files, by reason
    has_manifest_labels: bool
    default_split: str  # of recordings that no table or directory assigns to one


def is_excluded(file: str, patterns: Sequence[str]) -> bool:
    """Return whether `file` matches one of the glob `patterns`."""
    return any(fnmatchcase(file, pattern) for pattern in patterns)


def list_table_candidates(directory: Path, kinds: KindsByFile) -> list[PurePosixPath]:
    """Return the files that may be label tables. Every CSV file has the kind "imu" at first."""
    candidates = []
    for file, kind in kinds.items():
        if kind == "microphone":
            continue
        if (suffix := file.suffix.lower()) in CSV_SUFFIXES:
            is_candidate = kind and not has_sensor_header(directory / file)
        else:
            is_candidate = not kind and suffix in (*TEXT_SUFFIXES, *JSON_SUFFIXES)
        if is_candidate:
            candidates.append(file)
    return candidates


def read_label_tables(
    directory: Path, files: Sequence[PurePosixPath]
) -> tuple[list[LabelTable], dict[PurePosixPath, str]]:
    """Return the `files` that are label tables, and the error of each that is unreadable."""
    tables, errors = [], {}
    for file in files:
        try:
            if table := read_label_table(directory, file):
                tables.append(table)
        except PipelineError as error:
            errors[file] = str(error).replace(str(directory / file), "it")
    return tables, errors


def _get_skip_reason(path: Path) -> str:
    if path.suffix.lower() in TEXT_SUFFIXES and find_primary_file(path):
        return "another sensor's file of a recording"
    return f"{path.suffix.lower() or path.name} is no recording"


def read_source_contents(directory: Path, layout: LayoutParams, kind: SensorKind) -> SourceContents:
    """List the recordings of `kind` in `directory`, and read the tables that `layout` names.

    Raises:
        PipelineError: A manifest or an Edge Impulse label file is unusable.
    """
    names = [layout.manifest] if isinstance(layout.manifest, str) else layout.manifest or []
    manifests = list(map(PurePosixPath, names))
    kinds = {file: detect_sensor_kind(directory / file, layout) for file in list_files(directory)}
    for manifest in manifests:
        kinds.pop(manifest, None)
    event_tables, errors = list[LabelTable](), dict[PurePosixPath, str]()
    if layout.label_files:
        candidates = list_table_candidates(directory, kinds)
        candidates = [file for file in candidates if not is_excluded(str(file), layout.exclude)]
        tables, errors = read_label_tables(directory, candidates)
        event_tables = [table for table in tables if table.has_events]
        for table in event_tables:
            del kinds[table.file]
    files = [file for file, file_kind in kinds.items() if file_kind == kind]
    other_files = [file for file, file_kind in kinds.items() if file_kind != kind]

    resolver = FileResolver(files)
    collector = AnnotationCollector(directory, resolver, layout, is_audio=kind == "microphone")
    collector.add_manifests(manifests)
    for table in event_tables:
        collector.add_event_table(table)
    if kind == "imu" and (layout.label_column or layout.group_column):
        for file in files:
            collector.add_sensor_columns(file)
    annotations = collector.merge_annotations()
    export_files = [file for file in other_files if file.name == EDGE_IMPULSE_LABEL_FILE]
    if not collector.has_manifest_labels:
        exported, damaged_entries = read_edge_impulse_labels(
            directory, export_files, resolver, layout.group_column
        )
        annotations = exported | annotations
        collector.problems += damaged_entries

    unused_tables = errors | collector.unused_tables
    problems = [(file, f"{UNUSED_TABLE_REASON}: {cause}") for file, cause in unused_tables.items()]
    skipped_files = sorted(set(other_files) - {*export_files, *errors})
    return SourceContents(
        files,
        annotations,
        problems + collector.problems,
        Counter(_get_skip_reason(directory / file) for file in skipped_files),
        collector.has_manifest_labels,
        collector.default_split,
    )
