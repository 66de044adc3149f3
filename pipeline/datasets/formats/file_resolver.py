"""Finds the recording that a table's cell or a label file's name refers to."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import PurePosixPath
from urllib.parse import unquote

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats import audio

ABSOLUTE_PATH = re.compile(r"[\\/]|\w+:[\\/]")  # or a URL
LOCAL_FILES_PREFIX = "/data/local-files/?d="  # Label Studio's URL of a file that it serves
UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio adds it to an uploaded file's name


def _split_reversed_path(name: str) -> list[str]:
    """Spaces become underscores, as they do in an upload to Label Studio."""
    normalized = unicodedata.normalize("NFC", name).casefold().replace(" ", "_")
    return re.split(r"[\\/]+", normalized)[::-1]


def _split_words(path: PurePosixPath) -> set[str]:
    return set(re.findall(r"[^\W_]+", str(path).casefold()))


def _select_nearest(
    matches: Sequence[PurePosixPath], name: str, table: PurePosixPath
) -> PurePosixPath:
    """Select by the words that a directory shares with `table`, as train/ does with train.csv."""
    if len(matches) == 1:
        return matches[0]
    words = _split_words(table.with_suffix(""))
    distances = {}
    for file in matches:
        directory_words = _split_words(file.parent)
        distances[file] = -len(words & directory_words), file.parent != table.parent
    first, second, *_ = sorted(matches, key=distances.__getitem__)
    if distances[first] == distances[second]:
        raise PipelineError(f"{name} could be {first} or {second}")
    return first


class FileResolver:
    """Resolves names to `files`. These and the tables' paths are relative to one directory."""

    def __init__(self, files: Sequence[PurePosixPath]) -> None:
        self.files = files

    def __contains__(self, file: PurePosixPath) -> bool:
        return str(file) in self._files_by_path

    @cached_property
    def _files_by_name(self) -> dict[str, list[PurePosixPath]]:
        files_by_name = defaultdict(list)
        for file in self.files:
            for name in {file.name, file.stem}:
                files_by_name[_split_reversed_path(name)[0]].append(file)
        return dict(files_by_name)

    @cached_property
    def _files_by_path(self) -> dict[str, PurePosixPath]:
        return {str(file): file for file in self.files}

    @cached_property
    def _files_by_directory(self) -> dict[PurePosixPath, list[PurePosixPath]]:
        files_by_directory = defaultdict(list)
        for file in self.files:
            files_by_directory[file.parent].append(file)
        return dict(files_by_directory)

    @cached_property
    def _directory_names(self) -> set[str]:
        return {
            name for path in self._files_by_directory for name in _split_reversed_path(str(path))
        }

    def find_matches(self, name: str) -> list[PurePosixPath]:
        """Return the files that `name` may refer to.

        It may have either slash, any case, a longer or a shorter path, and no suffix or that of
        another audio format. It may also be a URL, or an absolute path on another computer.
        """
        is_absolute = bool(ABSOLUTE_PATH.match(name))
        if is_absolute:
            name = unquote(name.rpartition(LOCAL_FILES_PREFIX)[2].partition("?")[0])
        base_name, *parents = _split_reversed_path(name)
        stem, _, suffix = base_name.rpartition(".")
        names = [base_name, stem] if f".{suffix}" in audio.SUFFIXES else [base_name]
        names += [UPLOAD_PREFIX.sub("", key) for key in names if is_absolute]
        namesakes = next(filter(None, map(self._files_by_name.get, names)), [])
        if not parents:
            return namesakes
        matches = [
            file
            for file in namesakes
            if all(
                listed in (actual, ".", "..")
                for listed, actual in zip(
                    parents, _split_reversed_path(str(file))[1:], strict=False
                )
            )
        ]
        has_moved = is_absolute and parents[0] not in self._directory_names
        return matches or (namesakes if has_moved else [])

    def resolve_name(self, name: str, table: PurePosixPath) -> PurePosixPath:
        """Return the file that a cell of `table` names or, if there is none, the cell as a path.

        Raises:
            PipelineError: Several files match equally well.
        """
        relative_name = name.replace("\\", "/")
        directory_prefix = str(table).removesuffix(table.name)
        if file := self._files_by_path.get(directory_prefix + relative_name):
            return file
        if matches := self.find_matches(name):
            return _select_nearest(matches, name, table)
        return table.parent / relative_name

    def resolve_label_file(self, label_file: PurePosixPath) -> PurePosixPath | None:
        """Return the recording whose stem starts the name of `label_file`, in any directory.

        Raises:
            PipelineError: Several files match equally well.
        """
        ends = [match.start() for match in re.finditer(r"[._ -]", label_file.name)]
        candidates = [self.find_matches(label_file.name[:end]) for end in reversed(ends)]
        adjacent = (
            [file for file in files if file.parent == label_file.parent] for files in candidates
        )
        if matches := next(filter(None, adjacent), None):
            return matches[-1]
        matches = next(filter(None, candidates), None)
        return _select_nearest(matches, "its recording", label_file) if matches else None

    def get_only_file(self, directory: PurePosixPath) -> PurePosixPath | None:
        """Return the recording in `directory`, if there is exactly one."""
        files = self._files_by_directory.get(directory, [])
        return files[0] if len(files) == 1 else None
