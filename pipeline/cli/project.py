"""The commands that audit recordings, and create, upgrade and run projects."""

import json
import runpy
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pipeline.cli import options
from pipeline.cli.options import JsonOption
from pipeline.common.paths import REPORT_PATH


def run_demo(
    directory: Annotated[Path, Argument()] = Path("demo"), as_json: JsonOption = False
) -> None:
    """Create a project with generated data, and run every stage in it."""
    from pipeline.project.demo import build_demo, create_demo

    create_demo(directory)
    build_demo(directory)
    if as_json:
        print(json.dumps({"project": str(directory), "report": str(directory / REPORT_PATH)}))
    else:
        print(f"The demo is built, on synthetic data. Open {directory / REPORT_PATH}")


def check_dataset(
    directory: Path,
    rate_hz: options.RateOption = None,
    columns: options.ColumnsOption = None,
    units: options.UnitsOption = None,
    label_column: options.LabelColumnOption = None,
    group_column: options.GroupColumnOption = None,
    label_pattern: options.LabelPatternOption = None,
    group: options.GroupOption = None,
    exclude: options.ExcludeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Audit a directory or zip file of labelled recordings. Fails if none is usable."""
    from pipeline.project.audit import report

    inspection = report.inspect_path(
        directory,
        rate_hz=rate_hz,
        columns=options.split_list(columns),
        units=options.split_list(units),
        label_column=label_column,
        group_column=group_column,
        label_pattern=label_pattern,
        group=group,
        exclude=exclude,
    )
    if as_json:
        print(json.dumps(report.build_report(inspection)))
    else:
        print(*report.format_report(inspection), sep="\n")
    report.require_any_usable_recording(inspection.audit)


def create_new_project(
    directory: Path,
    audio: Annotated[Path | None, Option(help="A directory or zip file of audio.")] = None,
    motion: Annotated[Path | None, Option(help="A directory or zip file of IMU data.")] = None,
    sensor: Annotated[
        Path | None,
        Option(help="A directory or zip file of any sensor. One class gives anomaly detection."),
    ] = None,
    target: Annotated[str | None, Option(help="The column to predict, by regression.")] = None,
    normal: Annotated[
        list[str] | None,
        Option(help="A label of normal operation, or `*`, for anomaly detection. May repeat."),
    ] = None,
    text: Annotated[Path | None, Option(help="A directory of text, for a language model.")] = None,
    say: Annotated[list[str] | None, Option(help="A keyword to synthesize. May repeat.")] = None,
    preset: Annotated[
        list[str] | None,
        Option(
            help="california, eight_words, hapt, keywords2, pump or speech-commands; and "
            "reference. For a language model: stories, dogberry or verne."
        ),
    ] = None,
    species: Annotated[list[str] | None, Option(help="A bird on Xeno-canto. May repeat.")] = None,
    task: Annotated[str | None, Option(help="The task's name, in commands and in C.")] = None,
    rate_hz: options.RateOption = None,
    columns: options.ColumnsOption = None,
    units: options.UnitsOption = None,
    label_column: options.LabelColumnOption = None,
    group_column: options.GroupColumnOption = None,
    label_pattern: options.LabelPatternOption = None,
    group: options.GroupOption = None,
    exclude: options.ExcludeOption = None,
    resplit: Annotated[bool, Option("--resplit", help="Ignore the recordings' own split.")] = False,
    sensor_rate_hz: Annotated[
        int | None,
        Option(help="The rate at which the board samples. Accepts any loss of bandwidth."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Create a project, with git and DVC ready."""
    from pipeline.project.creation import create_project

    notes = create_project(
        directory,
        presets=preset or (),
        species=species or (),
        say=say or (),
        audio=audio,
        motion=motion,
        sensor=sensor,
        target=target,
        normal=normal or (),
        text=text,
        task=task,
        resplit=resplit,
        sensor_rate_hz=sensor_rate_hz,
        rate_hz=rate_hz,
        columns=options.split_list(columns),
        units=options.split_list(units),
        label_column=label_column,
        group_column=group_column,
        label_pattern=label_pattern,
        group=group,
        exclude=exclude,
    )
    if as_json:
        print(json.dumps({"project": str(directory)} | ({"notes": notes} if notes else {})))
    else:
        print(*notes, f"Now run `dvc repro` in {directory}", sep="\n")


def upgrade_current_project(as_json: JsonOption = False) -> None:
    """Migrate a project's parameters, C and stages to the installed version."""
    from pipeline.project.upgrade import upgrade_project

    changed_paths = upgrade_project(Path())
    if as_json:
        print(json.dumps({"changed": changed_paths}))
    elif changed_paths:
        print(*changed_paths, sep="\n")
        print("Now run `tinyml headers` to regenerate the C, or `dvc repro` to retrain.")
    else:
        print("The project is up to date.")


def run_stage(name: str, task_or_source: Annotated[str | None, Argument()] = None) -> None:
    """Run one stage. A project's dvc.yaml calls this."""
    sys.argv[1:] = [task_or_source] if task_or_source else []
    runpy.run_module(f"pipeline.stages.{name}", run_name="__main__")
