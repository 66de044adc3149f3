"""Atomic writes, reads with a size limit, and digests."""

import csv
import hashlib
import io
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from pipeline.common.errors import PipelineError

MAX_PARSED_FILE_BYTES = 64 << 20  # docs/limits.md lists it with the other limits
FORMULA_PREFIXES = tuple("=+-@\t\r")
STAGING_DIRECTORY = Path("build/export")  # outside the firmware, whose build would see it as a task


def write_file(path: Path, content: str | bytes) -> None:
    """Replace a file atomically, creating its directory. Text is written as UTF-8."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = path.with_name(f"{path.name}.partial")
    try:
        partial_path.write_bytes(content.encode() if isinstance(content, str) else content)
        partial_path.replace(path)
    except OSError as error:  # it has no file name when the disk is full
        partial_path.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from error


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[str | float]]) -> None:
    """Write a table. Text that a spreadsheet would evaluate as a formula gets an apostrophe."""
    with io.StringIO() as text:
        csv.writer(text, lineterminator="\n").writerows(
            [
                f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_PREFIXES) else cell
                for cell in row
            ]
            for row in (header, *rows)
        )
        write_file(path, text.getvalue())


def replace_directory(directory: Path, contents: Mapping[str, str | bytes]) -> None:
    """Replace a directory by renaming, so that it never holds files of two runs.

    Args:
        contents: The content of each file, by its path relative to `directory`.
    """
    new_directory = STAGING_DIRECTORY / directory.name
    old_directory = STAGING_DIRECTORY / f"{directory.name}.old"
    for path in (new_directory, old_directory):
        shutil.rmtree(path, ignore_errors=True)
    for name, content in contents.items():
        write_file(new_directory / name, content)
    directory.mkdir(parents=True, exist_ok=True)
    directory.rename(old_directory)
    new_directory.rename(directory)
    shutil.rmtree(old_directory)


def read_limited_bytes(path: Path, max_bytes: int = MAX_PARSED_FILE_BYTES) -> bytes:
    """Return a file's content.

    Raises:
        PipelineError: It exceeds `max_bytes`. The caller prefixes the message with the file's name.
    """
    if (size := path.stat().st_size) > max_bytes:
        raise PipelineError(f"has {size:,} bytes, expected at most {max_bytes:,}")
    return path.read_bytes()


def hash_bytes(content: bytes) -> str:
    """Return the SHA-256 of `content`, as 64 hex digits."""
    return hashlib.sha256(content).hexdigest()


def hash_file(path: Path) -> str:
    """Return the SHA-256 of a file of any size, as 64 hex digits."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_cache_key(settings: object, paths: Iterable[Path] = ()) -> str:
    """Return 16 hex digits that depend on `repr(settings)` and on the files' contents."""
    return hash_bytes(repr((settings, [*map(hash_file, paths)])).encode())[:16]
