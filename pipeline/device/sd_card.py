"""Copies recordings, clips and logs from a board's SD card, which it never modifies."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from pipeline.common.errors import PipelineError
from pipeline.common.files import write_file
from pipeline.common.paths import PARAMS_PATH, RAW_DIRECTORY
from pipeline.common.yaml_io import load_yaml_document, save_yaml_document, set_dotted_keys
from pipeline.datasets.download.archives import to_safe_relative_path
from pipeline.device.serial_protocol import SerialClient
from pipeline.params.task import load_params
from pipeline.schemas.device import PullSummary

BOARD_DATA_DIRECTORY = Path("data/board")
# Lists the files already copied, so that one that the user moves or deletes is not copied again.
PULLED_FILES_PATH = BOARD_DATA_DIRECTORY / "pulled.txt"
SOURCE_SUFFIX = "_board"
SOURCE_PARAMS = {
    "layout": {"group_pattern": r"(sitting\d+)"},
    "credit": {"by": "recorded on the board", "licence": "not stated"},
}


def _list_safe_paths(client: SerialClient, directory: str) -> Iterator[PurePosixPath]:
    """Yield the files under `directory`, after checking that each is safe as a path on the host."""
    for card_path in client.list_files(PurePosixPath(directory)):
        if Path(directory) not in to_safe_relative_path(str(card_path), "the card").parents:
            raise PipelineError(f"the card has a file with an empty name in {directory}")
        yield card_path


def get_local_path(card_path: PurePosixPath) -> Path:
    """Return where a card's file belongs in the project.

    Only recordings, which the user labeled, become training data. Clips are model-labelled.
    """
    directory, task, *subpath = card_path.parts
    if directory == "recordings" and subpath:
        return RAW_DIRECTORY.joinpath(task + SOURCE_SUFFIX, *subpath)
    return BOARD_DATA_DIRECTORY / card_path


def _create_conflict_error(local_path: Path, card_path: PurePosixPath) -> PipelineError:
    return PipelineError(f"{local_path} differs from {card_path} on the card: move or rename it")


def _pull_new_files(client: SerialClient, directory: str) -> int:
    """Copy the files not yet pulled, and return their count."""
    history = PULLED_FILES_PATH.read_text("utf-8") if PULLED_FILES_PATH.exists() else ""
    pulled = set(history.split("\n"))
    new_paths = [path for path in _list_safe_paths(client, directory) if str(path) not in pulled]
    for card_path in new_paths:
        local_path = get_local_path(card_path)
        content = client.read_file(str(card_path))
        if local_path.exists() and local_path.read_bytes() != content:
            raise _create_conflict_error(local_path, card_path)
        write_file(local_path, content)
        BOARD_DATA_DIRECTORY.mkdir(parents=True, exist_ok=True)
        with PULLED_FILES_PATH.open("a", encoding="utf-8") as file:
            file.write(f"{card_path}\n")
    return len(new_paths)


def _pull_log(client: SerialClient, card_path: PurePosixPath) -> bool:
    """Append an append-only log's new complete rows to its copy. Return whether there were any."""
    local_path = BOARD_DATA_DIRECTORY / card_path
    local_content = local_path.read_bytes() if local_path.exists() else b""
    last_row = local_content[local_content.rfind(b"\n", 0, -1) + 1 :]
    tail = client.read_file(str(card_path), len(local_content) - len(last_row))
    if not tail.startswith(last_row):
        raise _create_conflict_error(local_path, card_path)
    if new_rows := tail[len(last_row) : tail.rfind(b"\n") + 1]:
        write_file(local_path, local_content + new_rows)
    return bool(new_rows)


def register_source(task: str) -> str | None:
    """Add the task's board recordings to params.yaml if needed, and return a note if so."""
    params, source = load_params(), task + SOURCE_SUFFIX
    data, directory = params.get_task(task).data, RAW_DIRECTORY / source
    if source in params.sources or not directory.exists():
        return None
    usage = {
        "windows": "every" if data.sensor.kind == "imu" else "auto",
        "label_map": {label: label for label in data.classes[len(data.targets) :]},
    }
    changes = {f"sources.{source}": SOURCE_PARAMS, f"{task}.data.sources.{source}": usage}
    save_yaml_document(set_dotted_keys(load_yaml_document(PARAMS_PATH), changes), PARAMS_PATH)
    return f"added {directory} to the sources of {task} in {PARAMS_PATH}: run `dvc repro`"


def pull_card(client: SerialClient) -> PullSummary:
    """Copy the card's new files into the current project, and add recordings to their tasks.

    Raises:
        PipelineError: A path on the card is unsafe, or a local file differs from the card's.
    """
    tasks = load_params().tasks
    return PullSummary(
        recordings=_pull_new_files(client, "recordings"),
        clips=_pull_new_files(client, "heard") + _pull_new_files(client, "near"),
        logs=sum(_pull_log(client, path) for path in _list_safe_paths(client, "logs")),
        notes=[note for task in tasks if (note := register_source(task))],
    )
