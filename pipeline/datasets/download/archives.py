"""Extracts a zip or tar file without trusting the names and sizes in it."""

import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import IO, Any

from pipeline.common.errors import PipelineError

MAX_FILE_COUNT = 2_000_000
MAX_COMPRESSION_RATIO = 100  # recordings seldom compress to less than a third
ALWAYS_ALLOWED_BYTES = 1 << 30  # an archive may expand to this size at any ratio
MAX_HEADER_BYTES = 1 << 20
CORRUPT_ARCHIVE_ERRORS = (
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError),
    *(EOFError, LookupError, ValueError, OverflowError, MemoryError),
    RuntimeError,  # from zipfile, for a password or an unsupported compression method
)


class _SizeCheckedTarInfo(tarfile.TarInfo):
    """tarfile reads a long name or a pax header into memory, whatever size it declares."""

    def _proc_member(self, tar: tarfile.TarFile) -> Any:
        if self.size < 0 or (self.size > MAX_HEADER_BYTES and not self.isfile()):
            raise ValueError(
                f"a header declares {self.size:,} bytes, expected 0 to {MAX_HEADER_BYTES:,}"
            )
        return super()._proc_member(tar)  # type: ignore[misc]


def compute_max_extracted_bytes(archive_path: Path) -> int:
    """Return the size beyond which a compressed file counts as a decompression bomb."""
    return max(MAX_COMPRESSION_RATIO * archive_path.stat().st_size, ALWAYS_ALLOWED_BYTES)


def _require_size_limits(archive_path: Path, file_count: int, extracted_bytes: int) -> None:
    if file_count > MAX_FILE_COUNT or extracted_bytes > compute_max_extracted_bytes(archive_path):
        raise PipelineError(
            f"{archive_path} expands to at least {extracted_bytes:,} bytes in {file_count:,} "
            f"file(s), expected at most {MAX_COMPRESSION_RATIO} times its size and "
            f"{MAX_FILE_COUNT:,} files; if that is correct, extract it manually"
        )


def extract_archive(archive_path: Path, subdirectory: str, output_directory: Path) -> None:
    """Write the files under the archive's `subdirectory` to `output_directory`, which must be new.

    Raises:
        PipelineError: The archive is corrupt or too large, has a link or an unsafe path, or has
            no file under `subdirectory`.
    """
    prefix = to_safe_relative_path(subdirectory, "archive_subdirectory")
    top_level_names: set[str] = set()
    try:
        for name, content in _iterate_members(archive_path):
            path = to_safe_relative_path(name, archive_path)
            if "__MACOSX" in path.parts:
                continue
            top_level_names.update(path.parts[:1])
            if prefix in path.parents:
                output_path = output_directory / path.relative_to(prefix)
                output_path.parent.mkdir(parents=True, exist_ok=True)
                with output_path.open("wb") as file:
                    shutil.copyfileobj(content, file)
    except UnicodeDecodeError as error:
        raise PipelineError(
            f"{archive_path} has file names that are not UTF-8; extract it manually"
        ) from error
    except CORRUPT_ARCHIVE_ERRORS as error:
        cause = " ".join(str(error).split())
        raise PipelineError(
            f"{archive_path} cannot be read as a zip or tar file: {cause}"
        ) from error
    except OSError as error:  # from the disk, gzip or bzip2
        raise PipelineError(f"cannot extract {archive_path}: {error}") from error
    if not output_directory.exists():
        raise PipelineError(
            f"{archive_path} has no files under '{prefix}'; "
            f"its top level has {sorted(top_level_names)[:8]}"
        )


def to_safe_relative_path(name: str, origin: Path | str) -> Path:
    """Convert an untrusted name to a path that stays inside its parent directory on any system.

    Args:
        origin: Where `name` was read, as the prefix of error messages.

    Raises:
        PipelineError: `name` is absolute, or has ".." or a null byte.
    """
    if "\0" in name:
        raise PipelineError(f"{origin}: the path {name!r} has a null byte")
    parts = PureWindowsPath(name).parts  # splits at both kinds of slash, and parses drive letters
    if any(part == ".." or PureWindowsPath(part).anchor for part in parts):
        raise PipelineError(f"{origin}: the path {name!r} leads outside the source's directory")
    return Path(*parts)


def _try_open_tar(archive_path: Path) -> tarfile.TarFile | None:
    with suppress(tarfile.TarError):
        return tarfile.open(archive_path, tarinfo=_SizeCheckedTarInfo)
    return None


def _iterate_members(archive_path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield each file's name and content. No link is created, so nothing is written through one."""
    if tar := _try_open_tar(archive_path):
        with tar:
            total_bytes = 0
            for member_count, member in enumerate(tar, 1):
                total_bytes += member.size
                _require_size_limits(archive_path, member_count, total_bytes)
                if member.isfile() and (content := tar.extractfile(member)):
                    yield member.name, content
                elif not member.isdir():
                    raise PipelineError(
                        f"{archive_path}: {member.name!r} is a link or a special file, "
                        "expected a regular file or a directory"
                    )
    else:
        with zipfile.ZipFile(archive_path, metadata_encoding="utf-8") as archive:
            entries = archive.infolist()  # zipfile reads no entry beyond its declared size
            total_bytes = sum(entry.file_size for entry in entries)
            _require_size_limits(archive_path, len(entries), total_bytes)
            if len({entry.header_offset for entry in entries}) < len(entries):
                raise zipfile.BadZipFile("two entries have the same offset")
            for entry in entries:
                if not entry.is_dir():
                    with archive.open(entry) as content:
                        yield entry.filename, content
