"""Writes a project's directory: the files that it copies from the package, and its repository."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from pipeline.common.errors import PipelineError
from pipeline.common.files import hash_bytes, write_file
from pipeline.common.paths import (
    PARAMS_PATH,
    RAW_DIRECTORY,
    SOURCE_TABLE_DIRECTORY,
    TEMPLATE_DIRECTORY,
)
from pipeline.common.processes import run_command
from pipeline.common.yaml_io import YamlDocument, save_yaml_document
from pipeline.datasets.formats.file_discovery import list_files
from pipeline.params.base import detect_project_kind
from pipeline.project.presets import TEMPLATES
from pipeline.project.stage_graph import STAGES_PATH, add_first_run_markers
from pipeline.project.staging import stage_project_directory

USER_SOURCE = "recordings"
DIGESTS_PATH = Path(".tinyml.json")  # the digest of each file, as it was copied
SETTINGS_FILES = (".dvc/config", ".dvc/.gitignore", ".dvcignore", ".gitignore", ".gitattributes")
# Once the user has edited one of these, upgrades leave it unchanged.
USER_OWNED_FILES = (*SETTINGS_FILES, "firmware/main/on_event.c", "firmware/main/custom_sensor.c")
ESP_IDF_OUTPUTS = {"managed_components", "dependencies.lock", "sdkconfig", "sdkconfig.old"}
EXCLUDED_NAMES = {"build", "model", "__pycache__", *ESP_IDF_OUTPUTS}


def _compute_digest(content: bytes) -> str:
    return hash_bytes(content)[:16]


def _read_template(project_directory: Path) -> dict[str, bytes]:
    """Return the content of each file to copy, by its path in the project."""
    firmware_paths = (path for path in TEMPLATE_DIRECTORY.glob("firmware/**/*") if path.is_file())
    relative_paths = sorted(path.relative_to(TEMPLATE_DIRECTORY) for path in firmware_paths)
    names = [path.as_posix() for path in relative_paths if EXCLUDED_NAMES.isdisjoint(path.parts)]
    contents = {
        name: (TEMPLATE_DIRECTORY / name).read_bytes() for name in [*SETTINGS_FILES, *names]
    }
    if (kind := detect_project_kind(project_directory)) == "classifier":
        stages = (TEMPLATE_DIRECTORY / STAGES_PATH).read_bytes()
    else:
        stages = (TEMPLATES / f"{kind}_stages.yaml").read_bytes()
    # The `python` on the path may belong to another environment than `tinyml` does.
    return contents | {"dvc.yaml": stages.replace(b"python -m pipeline.stages.", b"tinyml stage ")}


def _read_installed_digests(project_directory: Path) -> dict[str, str]:
    path = project_directory / DIGESTS_PATH
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


def install_files(project_directory: Path) -> list[str]:
    """Write the files that differ from those last installed, and return their paths.

    Raises:
        PipelineError: The user has changed such a file too. Nothing has been written.
    """
    contents = _read_template(project_directory)
    previous = _read_installed_digests(project_directory)
    current = {name: _compute_digest(content) for name, content in contents.items()}
    changed = sorted(name for name in previous | current if previous.get(name) != current.get(name))
    edited = [
        name
        for name in changed
        if (path := project_directory / name).exists()
        and _compute_digest(path.read_bytes()) not in (previous.get(name), current.get(name))
    ]
    if conflicts := [name for name in edited if name not in USER_OWNED_FILES]:
        raise PipelineError(
            f"both you and the upgrade changed {', '.join(conflicts)}: move your version aside, "
            "upgrade, and redo your change"
        )
    changed = [name for name in changed if name not in edited]
    for name in changed:
        if name in contents:
            write_file(project_directory / name, contents[name])
        else:
            (project_directory / name).unlink(missing_ok=True)
    write_file(project_directory / DIGESTS_PATH, json.dumps(current, indent=1) + "\n")
    return changed


def require_current_files(project_directory: Path) -> None:
    """Raise PipelineError if another version installed the project's files. A checkout passes."""
    if not (digests := _read_installed_digests(project_directory)):
        return
    contents = _read_template(project_directory)
    if digests != {name: _compute_digest(content) for name, content in contents.items()}:
        raise PipelineError(
            "this project's C and dvc.yaml were installed by another version: run `tinyml upgrade`"
        )


def _create_repository(directory: Path) -> None:
    """Make the first commit, which `dvc exp run` needs, without the user's git identity."""
    settings = ["user.name=tinyml", "user.email=tinyml@localhost", "commit.gpgsign=false"]
    settings += ["maintenance.auto=false"]  # its background process would outlive the staging
    git = ["git", *(word for setting in settings for word in ("-c", setting))]
    run_command(["git", "init", "--quiet"], directory)
    run_command(["git", "add", "--all"], directory)
    run_command([*git, "commit", "--quiet", "--no-verify", "-m", "Create the project"], directory)


def _copy_source_tables(directory: Path) -> None:
    """Copy the package's tables of sources that the project's params.yaml names."""
    write_file(directory / SOURCE_TABLE_DIRECTORY / ".gitkeep", "")
    for table_path in (TEMPLATE_DIRECTORY / SOURCE_TABLE_DIRECTORY).iterdir():
        relative_path = SOURCE_TABLE_DIRECTORY / table_path.name
        if relative_path.as_posix() in (directory / PARAMS_PATH).read_text("utf-8"):
            shutil.copyfile(table_path, directory / relative_path)


def _copy_recordings(input_directory: Path, output_directory: Path) -> None:
    for file in list_files(input_directory):
        (output_directory / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(input_directory / file, output_directory / file)


def initialize_project(
    directory: Path,
    params: YamlDocument,
    recordings_directory: Path | None = None,
    source: str = USER_SOURCE,
    marker_files: Sequence[str] = (),
) -> None:
    """Create a project in an empty or new directory, atomically.

    Args:
        recordings_directory: Copied to data/raw/`source`, so that the originals cannot change.
        marker_files: The names of empty files to add, which are not committed.
    """
    with stage_project_directory(directory) as staged_directory:
        save_yaml_document(params, staged_directory / PARAMS_PATH)
        install_files(staged_directory)
        _copy_source_tables(staged_directory)
        if recordings_directory:
            _copy_recordings(recordings_directory, staged_directory / RAW_DIRECTORY / source)
        _create_repository(staged_directory)
        add_first_run_markers(staged_directory)  # after the commit, so git never restores them
        for name in marker_files:
            (staged_directory / name).touch()
