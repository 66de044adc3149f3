"""Groups the files of apps that export one file per sensor, such as Sensor Logger and MetaWear.

The file of acceleration is the recording's primary file, and the others are its companions.
"""

import re
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from time import time_ns

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats.columns import ACCELERATION_ROLES, SENSOR_PATTERNS, Role
from pipeline.datasets.formats.sensor_tables import has_sensor_header, open_sensor_table, read_lines

TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".log"}
_SENSOR_WORDS = "|".join(f"(?P<{role}>{words})" for role, words in SENSOR_PATTERNS.items())
SENSOR_NAME = re.compile(
    rf"(?<![a-z])(?:raw)?(?:{_SENSOR_WORDS.replace('_?', '[ _-]?')})"
    r"(?P<uncalibrated>[ _-]?uncalibrated)?(?![a-z])(?:[ _-][\d.]+ ?Hz)?",
    re.IGNORECASE,
)
METADATA_NAMES = {"metadata.csv", "studymetadata.csv"}
PHYPHOX_METADATA_PATHS = {"meta/device.csv", "meta/time.csv"}
MTIME_RESOLUTION_NS = 2 * 10**9


def _match_sensor_name(name: str) -> re.Match[str] | None:
    return next(reversed(list(SENSOR_NAME.finditer(name))), None)


def get_named_role(path: Path) -> Role | None:
    """Return the sensor that a file's name states, or else its directory's name."""
    match = _match_sensor_name(path.stem) or SENSOR_NAME.fullmatch(path.absolute().parent.name)
    return next((role for role in SENSOR_PATTERNS if match[role]), None) if match else None


def _get_recording_key(path: Path) -> str:
    """Return the part of a file's stem that all files of its recording have in common."""
    match = _match_sensor_name(stem := path.stem)
    return stem[: match.start()] + stem[match.end() :] if match else stem


@lru_cache(64)
def _index_directory(directory: Path, _version: int) -> dict[str, list[Path]]:
    files = defaultdict(list)
    for path in sorted(directory.iterdir()):
        if path.suffix.lower() in TABLE_SUFFIXES and get_named_role(path) and path.is_file():
            files[_get_recording_key(path)].append(path)
    return dict(files)


def _list_sensor_files(directory: Path, key: str) -> list[Path]:
    """A directory is indexed once, unless it may have changed within its mtime's resolution."""
    mtime_ns, now_ns = directory.stat().st_mtime_ns, time_ns()
    version = now_ns if 0 <= now_ns - mtime_ns < MTIME_RESOLUTION_NS else mtime_ns
    return _index_directory(directory, version).get(key, [])


def _list_recording_files(path: Path) -> list[Path]:
    """Return the files whose paths differ from `path` only in the sensor's name."""
    directories = [directory := path.absolute().parent]
    if SENSOR_NAME.fullmatch(directory.name):
        siblings = sorted(directory.parent.iterdir())
        directories = [d for d in siblings if SENSOR_NAME.fullmatch(d.name) and d.is_dir()]
    key = _get_recording_key(path)
    files = [file for directory in directories for file in _list_sensor_files(directory, key)]
    return sorted(files, key=lambda file: "uncalibrated" in file.name.casefold())


def _select_primary_file(files: list[Path]) -> Path | None:
    roles = {file: role for file in files if (role := get_named_role(file)) in ACCELERATION_ROLES}
    return min(
        roles,
        key=lambda file: (not file.stat().st_size, ACCELERATION_ROLES.index(roles[file])),
        default=None,
    )


def _has_acceleration_headings(path: Path) -> bool:
    """Such a file is a recording of its own, whatever its name suggests."""
    with suppress(PipelineError):
        roles = {column.role for column in open_sensor_table(path).columns}
        return not roles.isdisjoint(("total", "acceleration"))
    return False


def find_primary_file(path: Path) -> Path | None:
    """Return the primary file of the recording of which `path` is a companion, or else None."""
    if path.suffix.lower() not in TABLE_SUFFIXES:
        return None
    directory = path.absolute().parent
    if f"{directory.name}/{path.name}" in PHYPHOX_METADATA_PATHS:
        primary_path = _select_primary_file(_list_sensor_files(directory.parent, ""))
        return primary_path or min(directory.parent.glob("*.csv"), default=None)
    if get_named_role(path):
        primary_path = _select_primary_file(_list_recording_files(path))
    else:
        # A file named only after its sensor, as Accelerometer.csv is, has its own directory.
        primary_path = _select_primary_file(_list_sensor_files(directory, ""))
        is_metadata = path.name.casefold() in METADATA_NAMES
        if primary_path and not (is_metadata or _is_empty(path) or has_sensor_header(path)):
            return None
    if primary_path in (None, path.absolute()) or _has_acceleration_headings(path):
        return None
    return primary_path


def _is_empty(path: Path) -> bool:
    """Return whether a file has at most a header."""
    return len(list(islice(read_lines(path), 2))) < 2


def find_companion_file(path: Path, role: Role) -> Path | None:
    """Return the file of the sensor `role` that was recorded with the acceleration in `path`."""
    if get_named_role(path) not in ACCELERATION_ROLES:
        return None
    files = (file for file in _list_recording_files(path) if get_named_role(file) == role)
    return next((f for f in files if not _is_empty(f) and not _has_acceleration_headings(f)), None)
