"""Reads the info.labels files of an Edge Impulse export."""

from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic_core import from_json

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats.audio import read_native_rate_hz
from pipeline.datasets.formats.file_resolver import FileResolver
from pipeline.datasets.formats.label_columns import DEFAULT_GROUP_COLUMNS, find_column
from pipeline.datasets.formats.labels import Annotation, AnnotationsByFile, parse_span
from pipeline.datasets.formats.tables import normalize_column_name, read_text_lines

EDGE_IMPULSE_LABEL_FILE = "info.labels"


def _parse_entry(entry: Any, path: Path, group_keys: Sequence[str]) -> Iterator[Annotation]:
    metadata = {
        normalize_column_name(key): str(value)
        for key, value in (entry.get("metadata") or {}).items()
    }
    group = metadata.get(find_column(metadata, group_keys) or "", "")
    label, split = entry["label"], str(entry.get("category") or "")
    if label["type"] != "multi-label":
        yield Annotation(str(label.get("label") or ""), None, group, split)
        return
    rate_hz = read_native_rate_hz(path) if path.exists() else 1
    for segment in label["labels"]:  # endIndex is inclusive
        start, end = parse_span(str(segment["startIndex"]), str(segment["endIndex"] + 1))
        span_s = start / rate_hz, end / rate_hz
        yield Annotation(str(segment["label"] or ""), span_s, group, split)


def _read_entries(path: Path) -> list[Any]:
    text = "".join(read_text_lines(path))
    try:
        return list(from_json(text)["files"])
    except (ValueError, LookupError, TypeError) as error:
        raise PipelineError(f"{path} is not an Edge Impulse label file: {error!r}") from error


def read_edge_impulse_labels(
    directory: Path,
    label_files: Sequence[PurePosixPath],
    resolver: FileResolver,
    group_key: str | None,
) -> tuple[AnnotationsByFile, list[tuple[PurePosixPath, str]]]:
    """Read the info.labels files of an export. The top one overrides those in subdirectories.

    Args:
        group_key: The key of the metadata that holds the group, if it is not a usual one.

    Returns:
        The annotations, and the label file and the reason for each damaged entry.

    Raises:
        PipelineError: A file has no list of entries.
    """
    annotations, problems = {}, []
    group_keys = [normalize_column_name(group_key)] if group_key else DEFAULT_GROUP_COLUMNS
    for label_file in sorted(label_files, key=lambda file: -len(file.parts)):
        for number, entry in enumerate(_read_entries(directory / label_file), 1):
            try:
                file = resolver.resolve_name(entry["path"], label_file)
                annotations[file] = [
                    Annotation("")
                ]  # if the entry is damaged, the name is no label
                annotations[file] = list(_parse_entry(entry, directory / file, group_keys))
            except PipelineError as error:
                problems.append((label_file, f"damaged row: entry {number}: {error}"))
            except (ValueError, LookupError, TypeError, AttributeError, OSError) as error:
                problems.append((label_file, f"damaged row: entry {number}: {error!r}"))
    return annotations, problems
