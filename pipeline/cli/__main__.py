"""Registers the subcommands, and runs the one that the command line names."""

import sys
from collections.abc import Callable
from io import TextIOWrapper
from typing import Annotated

import typer

from pipeline.cli import camera, detector, device, language, models, project, tune
from pipeline.common.errors import exit_on_error

COMMANDS: dict[str, Callable[..., None]] = {
    "demo": project.run_demo,
    "check": project.check_dataset,
    "new": project.create_new_project,
    "upgrade": project.upgrade_current_project,
    "detect": detector.detect_events,
    "evaluate": detector.evaluate_directory,
    "compare": models.compare_runs,
    "tune": tune.tune_task,
    "headers": models.regenerate_headers,
    "compile": models.compile_to_c,
    "generate": language.generate_text,
    "learn": camera.learn_objects,
}
app = typer.Typer(
    help="From recordings to ESP32-S3 firmware. `dvc repro` builds a project.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for name, function in COMMANDS.items():
    app.command(name)(function)
app.command("stage", hidden=True)(project.run_stage)
app.add_typer(device.app, name="board")


def print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"tinyml {version('tinyml-pipeline')}")
        raise typer.Exit


VERSION_OPTION = typer.Option("--version", callback=print_version, help="Print the version.")


@app.callback()
def parse_global_options(version: Annotated[bool, VERSION_OPTION] = False) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):  # its encoding may lack a label's characters
        sys.stdout.reconfigure(errors="backslashreplace")
    with exit_on_error():
        app()


if __name__ == "__main__":
    main()
