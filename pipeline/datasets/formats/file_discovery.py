"""Lists the files in a directory, and identifies the recordings among them."""

from glob import glob
from pathlib import Path, PurePosixPath
from typing import Literal

from pipeline.datasets.formats import audio, edge_impulse
from pipeline.datasets.formats.sensor_files import TABLE_SUFFIXES, find_primary_file
from pipeline.datasets.formats.sensor_tables import has_sensor_header, is_table_with_options
from pipeline.params.sources import DEFAULT_LAYOUT, LayoutParams

SensorKind = Literal["microphone", "imu"]  # "imu" stands for any table of sensor channels
IGNORED_NAMES = {"__MACOSX", "Thumbs.db", "desktop.ini"}


def list_files(directory: Path) -> list[PurePosixPath]:
    """Return the sorted relative paths of all files, except hidden ones and system metadata."""
    # Unlike Path.glob, this follows links to directories and skips hidden names.
    names = glob("**", root_dir=directory, recursive=True)  # noqa: PTH207
    files = (
        PurePosixPath(Path(name).as_posix()) for name in names if not (directory / name).is_dir()
    )
    return sorted(file for file in files if IGNORED_NAMES.isdisjoint(file.parts))


def detect_sensor_kind(path: Path, layout: LayoutParams = DEFAULT_LAYOUT) -> SensorKind | None:
    """Return the sensor that recorded a file, or None if it is not a recording.

    The suffix decides or, where it is ambiguous, the start of the content. Of a recording
    with one file per sensor, only the primary file counts.
    """
    suffix = path.suffix.lower()
    if suffix in audio.SUFFIXES:
        return "microphone"
    if suffix in TABLE_SUFFIXES:
        is_table = (
            suffix in (".csv", ".tsv")
            or has_sensor_header(path)
            or is_table_with_options(path, layout)
        )
        return "imu" if is_table and not find_primary_file(path) else None
    if suffix not in edge_impulse.SUFFIXES:
        return None
    with path.open("rb") as file:
        prefix = file.read(2048)
    if prefix and b"payload" not in prefix:
        return None
    return "microphone" if b"audio" in prefix else "imu"
