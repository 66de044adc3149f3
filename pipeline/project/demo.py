"""The demo: the default project, on generated data."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from pipeline.common.errors import PipelineError
from pipeline.common.native_build import compile_runtime
from pipeline.common.paths import PARAMS_PATH, RAW_DIRECTORY
from pipeline.common.processes import run_command
from pipeline.datasets.synthetic.sources import generate_demo_sources
from pipeline.params.task import load_params
from pipeline.project.presets import load_preset_params
from pipeline.project.repository import initialize_project
from pipeline.project.stage_graph import list_task_stages

MARKER_FILE = ".demo"
DATA_SCALE = 0.6


def create_demo(directory: Path, scale: float = DATA_SCALE) -> None:
    """Create the project and its data. An existing demo keeps the user's changes."""
    if not all((directory / name).exists() for name in (MARKER_FILE, PARAMS_PATH)):
        initialize_project(directory, load_preset_params(["demo"]), marker_files=[MARKER_FILE])
    with ThreadPoolExecutor() as pool:
        compilation = pool.submit(compile_runtime, directory)
        generate_demo_sources(directory / RAW_DIRECTORY, scale=scale)
        compilation.result()


def _run_task_stages(directory: Path, task: str) -> None:
    command = [sys.executable, "-m", "pipeline.stages", task, *list_task_stages(directory)]
    with subprocess.Popen(
        command, cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        for line in process.stdout or ():
            sys.stderr.write(line if line.endswith(f"@{task}\n") else f"  {task}: {line}")
    if process.returncode:
        raise PipelineError(f"task {task} failed in {directory.resolve()}")


def build_demo(directory: Path) -> None:
    """Bring the demo up to date, with the outputs of `dvc repro`.

    DVC runs one stage at a time, each in a new process. So the first build runs each task in one
    process, all at once, and has DVC record the outputs.
    """
    if (directory / "dvc.lock").exists():
        run_command(["dvc", "repro"], directory)
        return
    run_command(["tinyml", "stage", "code"], directory)
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(
                partial(_run_task_stages, directory), load_params(directory / PARAMS_PATH).tasks
            )
        )
    run_command(["tinyml", "stage", "report"], directory)
    run_command(["dvc", "commit", "--force", "--quiet"], directory)
