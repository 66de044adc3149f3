"""Writes a fingerprint of the code that each stage uses, on which that stage depends."""

from pathlib import Path

from pipeline.common.errors import exit_on_error
from pipeline.common.files import write_file
from pipeline.common.fingerprints import compute_fingerprint
from pipeline.params.base import detect_project_kind
from pipeline.project.repository import require_current_files
from pipeline.project.stage_graph import list_fingerprinted_stages, remove_first_run_markers
from pipeline.stages import is_experiment

RUN_MODE_PATH = Path("data/run-mode.txt")
FINGERPRINT_DIRECTORY = Path("data/code")


def main() -> None:
    require_current_files(Path())
    kind = detect_project_kind()
    package = "pipeline.stages" if kind == "classifier" else f"pipeline.stages.{kind}"
    remove_first_run_markers(Path())
    for stage in list_fingerprinted_stages(Path()):
        write_file(FINGERPRINT_DIRECTORY / stage, compute_fingerprint(f"{package}.{stage}") + "\n")
    write_file(RUN_MODE_PATH, "experiment\n" if is_experiment() else "repro\n")


if __name__ == "__main__":
    with exit_on_error():
        main()
