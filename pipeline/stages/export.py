"""Generates the task's C in the firmware, and its packages, unless it missed a gate."""

from pipeline.common.paths import TaskPaths
from pipeline.evaluation.verification import get_export_error
from pipeline.export.exporter import export_task
from pipeline.params.task import ProjectParams
from pipeline.stages import raise_unless_experiment, run_stage


def main(params: ProjectParams, name: str) -> None:
    if error := get_export_error(name):
        raise_unless_experiment(error)
        paths = TaskPaths.from_task(name)
        for directory in (paths.export_directory, paths.package_directory):  # DVC needs its outputs
            directory.mkdir(parents=True, exist_ok=True)
    else:
        export_task(name, params.get_task(name).version)


if __name__ == "__main__":
    run_stage(main)
