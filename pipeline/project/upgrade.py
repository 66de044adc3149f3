"""`tinyml upgrade`: migrates a project of any release to the installed version."""

import re
import shutil
from pathlib import Path

from pipeline.common.errors import PipelineError
from pipeline.common.files import write_file
from pipeline.common.paths import (
    FIRMWARE_DIRECTORY,
    PARAMS_PATH,
    RUNTIME_DIRECTORY,
    SOURCE_TABLE_DIRECTORY,
)
from pipeline.params.base import FORMAT_VERSION, read_format_version
from pipeline.params.migrations import migrate_params
from pipeline.project.repository import DIGESTS_PATH, install_files
from pipeline.project.stage_graph import remove_first_run_markers

BACKUP_DIRECTORY = Path("before-upgrade")
Moves = dict[Path, Path]  # from a source path to a destination path, relative to the project


def _plan_table_moves(directory: Path) -> Moves:
    """Format 1 has the tables in sources/."""
    paths = (path.relative_to(directory) for path in sorted(directory.glob("sources/*")))
    return {path: SOURCE_TABLE_DIRECTORY / path.name for path in paths if path.name != ".gitkeep"}


def _plan_backup_moves(directory: Path) -> Moves:
    """Release 0.1.0 copied its code into a project, with no record by which to tell edits."""
    paths = FIRMWARE_DIRECTORY, Path("pipeline"), Path("dvc.yaml")
    return {path: BACKUP_DIRECTORY / path for path in paths if (directory / path).exists()}


def _require_free_destinations(directory: Path, moves: Moves) -> None:
    for source, destination in moves.items():
        if (directory / destination).exists():
            raise PipelineError(f"cannot move {source} to {destination}, which exists: remove one")


def _move_paths(directory: Path, moves: Moves) -> list[str]:
    for source, destination in moves.items():
        (directory / destination).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(directory / source, directory / destination)
    return [destination.as_posix() for destination in moves.values()]


def _track_tables(directory: Path) -> list[str]:
    """Edit a .gitignore that still ignores all of data/."""
    path = directory / ".gitignore"
    text = path.read_bytes() if path.exists() else b""
    edited, count = re.subn(rb"(?m)^/data/(\r?)$", rb"/data/*\1\n!/data/sources/\1", text)
    if not count:
        return []
    write_file(path, edited)
    return [path.name]


def upgrade_project(directory: Path) -> list[str]:
    """Return the paths that changed. A repeated call completes an interrupted one.

    Raises:
        PipelineError: `directory` is not a project, or a file of the user's would be overwritten.
    """
    has_digests = (directory / DIGESTS_PATH).exists()
    has_runtime = (directory / RUNTIME_DIRECTORY).exists()
    if not (directory / PARAMS_PATH).exists() or not (
        has_digests or has_runtime or (directory / BACKUP_DIRECTORY).exists()
    ):
        raise PipelineError(f"{directory.resolve()} is not a project: run this in a project's root")
    version = read_format_version(directory / PARAMS_PATH)
    migrated = migrate_params((directory / PARAMS_PATH).read_bytes())
    table_moves = _plan_table_moves(directory) if version == 1 else {}
    _require_free_destinations(directory, table_moves)

    changed = []
    if has_digests:
        remove_first_run_markers(directory)
        changed += install_files(directory)
    elif not (directory / "pyproject.toml").exists():  # git updates a checkout's code
        backup_moves = _plan_backup_moves(directory)
        _require_free_destinations(directory, backup_moves)
        changed += _move_paths(directory, backup_moves)
        write_file(directory / DIGESTS_PATH, "{}\n")
        changed += install_files(directory)
    if version == 1:
        changed += _move_paths(directory, table_moves) + _track_tables(directory)
        shutil.rmtree(directory / "sources", ignore_errors=True)  # at most .gitkeep is left
    if version < FORMAT_VERSION:
        write_file(directory / PARAMS_PATH, migrated)
        changed.append(PARAMS_PATH.name)
    return sorted(changed)
