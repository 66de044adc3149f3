"""Fills a source's directory atomically from an archive or a table, and computes its digest."""

import json
import re
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from threading import Event
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from pydantic import BaseModel
from tqdm import tqdm

from pipeline.common.errors import PipelineError
from pipeline.common.files import compute_cache_key, hash_bytes, hash_file, write_file
from pipeline.common.paths import RAW_DIRECTORY
from pipeline.datasets.download.archives import extract_archive, to_safe_relative_path
from pipeline.datasets.download.cache import (
    fill_through_cache,
    get_cache_directory,
    has_content,
    publish_directory,
)
from pipeline.datasets.download.http_download import HttpDownload, UnavailableError
from pipeline.datasets.formats.file_discovery import list_files
from pipeline.datasets.formats.tables import read_table_rows
from pipeline.params.sources import ArchiveDownload, TableDownload

CONCURRENT_DOWNLOAD_COUNT = 4
DIGEST_CACHE_DIRECTORY = Path("build/digests")


class RemoteFile(NamedTuple):
    url: str
    sha256: str


def download_source(
    name: str, params: ArchiveDownload | TableDownload | None, output_directory: Path
) -> None:
    """Create `output_directory`, which is data/raw/<name>, unless it already has content.

    It is copied from the machine's cache, or else downloaded and added to that cache.

    Raises:
        PipelineError: `params` is None, or the download, its checksum or its extraction fails.
    """
    if output_directory.is_dir():
        if has_content(output_directory):
            return
    elif output_directory.exists() or output_directory.is_symlink():
        raise PipelineError(f"{output_directory} is a file or a broken link, expected a directory")
    if params is None:
        raise PipelineError(
            f"source '{name}' has no download; put its recordings in {output_directory}"
        )
    download = partial(_download_files, name, params, output_directory)
    fill_through_cache(name, _compute_download_key(params), download, output_directory)


def _compute_download_key(params: ArchiveDownload | TableDownload) -> str:
    """Return a digest that identifies the content. A URL counts only if there is no checksum."""
    if isinstance(params, ArchiveDownload):
        subdirectory = str(PurePosixPath(params.archive_subdirectory))
        return compute_cache_key((params.sha256 or params.url, subdirectory))
    files = read_download_table(params.table)
    return compute_cache_key(sorted((file.as_posix(), files[file].sha256) for file in files))


def _download_files(
    name: str, params: ArchiveDownload | TableDownload, output_directory: Path
) -> None:
    """Partial downloads stay in data/downloads/<name>, so that a later run resumes them."""
    work_directory = output_directory.parent.parent / "downloads" / name
    staging_directory = work_directory / ".staged"
    work_directory.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(staging_directory, ignore_errors=True)
    try:
        if isinstance(params, ArchiveDownload):
            downloaded_paths = _stage_archive(name, params, work_directory, staging_directory)
        else:
            downloaded_paths = _stage_table(name, params.table, work_directory, staging_directory)
        publish_directory(partial(shutil.move, staging_directory), output_directory)
    except UnavailableError as error:
        directories = f"{get_cache_directory() / name} (for all projects) or {output_directory}"
        if isinstance(params, ArchiveDownload):
            content = f"the content of its {params.archive_subdirectory or 'top-level'} directory"
            manual_step = (
                f"download it manually, and save it as {_get_archive_path(params, work_directory)} "
                f"or put {content} in {directories}"
            )
        else:
            manual_step = f"download the files that {params.table} lists into {directories}"
        raise PipelineError(
            f"cannot download source '{name}' from {error}; try again, or {manual_step}. "
            "`tinyml demo` needs no network"
        ) from error
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)
    for path in downloaded_paths:
        path.unlink()
    with suppress(OSError):  # any remaining file belongs to the user
        work_directory.rmdir()


def _get_archive_path(params: ArchiveDownload, work_directory: Path) -> Path:
    return work_directory / (PurePosixPath(unquote(urlsplit(params.url).path)).name or "archive")


def _stage_archive(
    name: str, params: ArchiveDownload, work_directory: Path, staging_directory: Path
) -> set[Path]:
    """Fill `staging_directory`, and return the files to delete once it has been moved."""
    archive_path = _get_archive_path(params, work_directory)
    if not archive_path.exists():
        with tqdm(desc=name, unit="B", unit_scale=True, delay=0.1) as progress:

            def show_progress(received_bytes: int, total_bytes: int | None) -> None:
                progress.total = total_bytes
                progress.update(received_bytes - progress.n)

            HttpDownload(params.url, params.sha256, archive_path, show_progress).download_file()
    elif params.sha256 and (actual_sha256 := hash_file(archive_path)) != params.sha256:
        raise PipelineError(
            f"{archive_path} has SHA-256 {actual_sha256}, expected {params.sha256}; replace it, "
            "or remove it to download it again"
        )
    extract_archive(archive_path, params.archive_subdirectory, staging_directory)
    return {archive_path}


def _stage_table(
    name: str, table_path: Path, work_directory: Path, staging_directory: Path
) -> set[Path]:
    """As `_stage_archive`. Downloads are named by checksum, so that none becomes stale."""
    files = read_download_table(table_path)
    remotes = {work_directory / remote.sha256: remote for remote in files.values()}
    cancel_event = Event()
    with ThreadPoolExecutor(CONCURRENT_DOWNLOAD_COUNT) as pool:
        try:
            futures = [
                pool.submit(HttpDownload(*remote, path, cancel_event=cancel_event).download_file)
                for path, remote in remotes.items()
                if not (path.exists() and hash_file(path) == remote.sha256)
            ]
            cached_count = len(remotes) - len(futures)
            with tqdm(desc=name, total=len(remotes), initial=cached_count, unit="file") as progress:
                for future in as_completed(futures):
                    future.result()
                    progress.update()
        finally:  # the first failure, or Ctrl-C, cancels the other downloads
            cancel_event.set()
            pool.shutdown(cancel_futures=True)
    for file, remote in files.items():
        (staging_directory / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(work_directory / remote.sha256, staging_directory / file)
    return set(remotes)


def read_download_table(table_path: Path) -> dict[Path, RemoteFile]:
    """Return the files that a CSV table lists, by their path in the source's directory.

    Raises:
        PipelineError: The table is empty, or a row is invalid or repeats a file.
    """
    files: dict[Path, RemoteFile] = {}
    for location, row in read_table_rows(table_path, {"file", "sha256", "url"}):
        file = to_safe_relative_path(row["file"], location)
        remote = RemoteFile(row["url"], row["sha256"].lower())
        if not any(remote):  # a user's recording, which is listed only for its recordist
            continue
        if not (file.parts and remote.url and re.fullmatch(r"[0-9a-f]{64}", remote.sha256)):
            raise PipelineError(
                f"{location}: expected a file, a url and a sha256 of 64 hex digits, got {row}"
            )
        if file in files:
            raise PipelineError(f"{location}: {file} is listed twice")
        files[file] = remote
    if not files:
        raise PipelineError(f"{table_path} lists no files")
    return files


def _hash_source_files(name: str) -> dict[str, str]:
    """Return each file's SHA-256 by path. A file is read again only if its metadata has changed."""
    cache_path = DIGEST_CACHE_DIRECTORY / f"{name}.json"
    old_cache: dict[str, str] = json.loads(cache_path.read_bytes()) if cache_path.exists() else {}
    new_cache, digests = {}, {}
    for file in list_files(RAW_DIRECTORY / name):
        path = RAW_DIRECTORY / name / file
        try:
            status = path.stat()
            key = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {file}"
            new_cache[key] = digests[str(file)] = old_cache.get(key) or hash_file(path)
        except OSError:  # the `check` stage reports the file
            digests[str(file)] = "unreadable"
    if new_cache != old_cache:
        write_file(cache_path, json.dumps(new_cache))
    return digests


def compute_source_digest(name: str, params: BaseModel, table_paths: Sequence[Path] = ()) -> str:
    """Return a SHA-256 of the files in data/raw/<name>, its parameters and its tables.

    DVC stages depend on this digest, because they cannot depend on a list of directories.
    """
    parts = params.model_dump(mode="json"), _hash_source_files(name), [*map(hash_file, table_paths)]
    return hash_bytes(json.dumps(parts).encode())
