"""Creates a project's directory atomically, so that an interrupted attempt never blocks a retry.

The project is built in a hidden staging directory. For a new directory, that is a sibling, which
is renamed. An existing directory cannot be replaced, since it may be a mount point or a shell's
working directory. The staging directory is then inside it, and its entries are moved up, with
params.yaml last: until that has moved, a journal of their names lets a retry remove them.
"""

import fcntl
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pipeline.common.errors import PipelineError
from pipeline.common.files import write_file
from pipeline.common.paths import PARAMS_PATH

STAGING_NAME = ".tinyml-partial"
CONTENT_NAME, JOURNAL_NAME = "project", "journal.json"  # in the staging directory


def _list_published_names(staging_directory: Path) -> set[str]:
    """Return the entries that an incomplete attempt has moved out of `staging_directory`."""
    content_directory = staging_directory / CONTENT_NAME
    journal_path = staging_directory / JOURNAL_NAME
    if not (journal_path.exists() and (content_directory / PARAMS_PATH).exists()):
        return set()
    staged_names = {path.name for path in content_directory.iterdir()}
    return set(json.loads(journal_path.read_bytes())) - staged_names


def require_empty_directory(directory: Path) -> None:
    """Raise PipelineError if `directory` has any entry that no interrupted attempt wrote."""
    partial_names = {STAGING_NAME, *_list_published_names(directory / STAGING_NAME)}
    if directory.exists() and any(path.name not in partial_names for path in directory.iterdir()):
        raise PipelineError(f"{directory} is not empty; give a new directory")


def _discard_attempt(staging_directory: Path) -> None:
    """Empty `staging_directory`, after moving back what an incomplete attempt has moved out."""
    published_names = _list_published_names(staging_directory)
    for path in staging_directory.parent.iterdir() if published_names else ():
        if path.name in published_names:
            path.rename(staging_directory / CONTENT_NAME / path.name)
    (staging_directory / JOURNAL_NAME).unlink(missing_ok=True)
    if (staging_directory / CONTENT_NAME).exists():
        shutil.rmtree(staging_directory / CONTENT_NAME)


def _publish_entries(content_directory: Path, directory: Path) -> None:
    names = sorted((path.name for path in content_directory.iterdir()), key=PARAMS_PATH.name.__eq__)
    write_file(content_directory.with_name(JOURNAL_NAME), json.dumps(names))
    for name in names:
        (content_directory / name).rename(directory / name)


@contextmanager
def _lock_staging_directory(staging_directory: Path, directory: Path) -> Iterator[None]:
    """Create and lock `staging_directory`. The system releases the lock of a killed process."""
    staging_directory.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(staging_directory, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise PipelineError(f"another process is creating {directory}") from error
        yield
    finally:
        os.close(descriptor)


@contextmanager
def stage_project_directory(directory: Path) -> Iterator[Path]:
    """Yield an empty directory, whose content becomes that of `directory` if the block succeeds.

    Raises:
        PipelineError: `directory` is not empty, or another process is creating it.
    """
    require_empty_directory(directory)
    target = directory.resolve()
    is_new = not target.exists()
    staging_directory = (
        target.with_name(f".{target.name}{STAGING_NAME}") if is_new else target / STAGING_NAME
    )
    content_directory = staging_directory / CONTENT_NAME
    with _lock_staging_directory(staging_directory, directory):
        try:
            _discard_attempt(staging_directory)
            content_directory.mkdir()
            yield content_directory
            require_empty_directory(directory)  # so that no rename replaces a file added since
            if is_new:
                content_directory.rename(target)
            else:
                _publish_entries(content_directory, target)
        finally:
            _discard_attempt(staging_directory)
            shutil.rmtree(staging_directory)
