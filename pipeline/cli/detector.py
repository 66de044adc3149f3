"""The commands that run a task's exported detector on recordings, or on a microphone."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Exit, Option

from pipeline.cli.options import (
    ColumnsOption,
    ExcludeOption,
    GroupColumnOption,
    GroupOption,
    JsonOption,
    LabelColumnOption,
    LabelPatternOption,
    RateOption,
    UnitsOption,
    split_list,
)
from pipeline.common.errors import PipelineError

if TYPE_CHECKING:
    from pipeline.runtime.detector import Detector

PREDICTIONS_DIRECTORY = Path("build/evaluate")


def _list_recording_files(argument: str, detector: Detector, options: dict[str, Any]) -> list[str]:
    """Return a file's own path, or the paths of the recordings in a directory."""
    if not (directory := Path(argument)).is_dir():
        return [argument]
    from pipeline.datasets.formats.file_discovery import detect_sensor_kind, list_files
    from pipeline.datasets.formats.source_contents import list_table_candidates, read_label_tables
    from pipeline.params.sources import LayoutParams

    kind, layout = detector.sensor.file_kind, LayoutParams(**options)
    kinds = {file: detect_sensor_kind(directory / file, layout) for file in list_files(directory)}
    if kind == "imu":  # a CSV file of labels is not a recording
        for table in read_label_tables(directory, list_table_candidates(directory, kinds))[0]:
            del kinds[table.file]
    paths = [str(directory / file) for file in kinds if kinds[file] == kind]
    if not paths:
        expected = "audio files" if kind == "microphone" else "sensor tables"
        raise PipelineError(f"the directory has no {expected}")
    return paths


def _print_warnings(file: str, warnings: list[str]) -> None:
    for warning in warnings:
        print(f"warning: {file}: {warning}", file=sys.stderr)


def _print_events(file: str, detector: Detector, options: dict[str, Any], as_json: bool) -> None:
    warnings = list[str]()
    seconds, events = detector.analyze_recording(file, **options, on_warning=warnings.append)
    _print_warnings(file, warnings)
    if as_json:
        result = {"file": file, "seconds": seconds, "events": [item._asdict() for item in events]}
        print(json.dumps(result | ({"warnings": warnings} if warnings else {})))
        return
    print(f"{file}: {seconds:g} s, {len(events) or 'no'} event{'s' * (len(events) != 1)}")
    for start_s, end_s, label, score in events:
        print(f"  {start_s:8.2f} to {end_s:.2f} s  {label}  {score:.3f}")


def _print_values(file: str, detector: Detector, options: dict[str, Any], as_json: bool) -> None:
    warnings = list[str]()
    times_s, values = detector.predict_values(file, **options, on_warning=warnings.append)
    _print_warnings(file, warnings)
    rows = [(round(t, 3), float(f"{v:.6g}")) for t, v in zip(times_s, values, strict=True)]
    if as_json:
        result = {"file": file, "values": [{"time_s": t, "value": value} for t, value in rows]}
        print(json.dumps(result | ({"warnings": warnings} if warnings else {})))
        return
    print(f"{file}: {len(rows) or 'no'} value{'s' * (len(rows) != 1)} of {detector.labels[0]}")
    for time_s, value in rows:
        print(f"  {time_s:8.2f} s  {value:g}")


def _print_input_devices(as_json: bool) -> None:
    from pipeline.live.capture import list_input_devices

    for index, (name, _) in enumerate(list_input_devices()):
        print(json.dumps({"index": index, "name": name}) if as_json else f"{index}  {name}")


def detect_events(
    task: Annotated[str | None, Argument(help="Required, except with --list-devices.")] = None,
    files: Annotated[list[str] | None, Argument(help="Recordings, or directories of them.")] = None,
    microphone: Annotated[
        bool, Option("--microphone", help="Run on live audio instead of files, until Ctrl-C.")
    ] = False,
    device: Annotated[
        str | None,
        Option(help="The microphone's index, or part of its name. Default: the system's."),
    ] = None,
    list_devices: Annotated[
        bool, Option("--list-devices", help="List the audio input devices, and exit.")
    ] = False,
    learn: Annotated[
        Path | None, Option(help="A normal recording to learn from first, as a device can.")
    ] = None,
    rate_hz: RateOption = None,
    columns: ColumnsOption = None,
    units: UnitsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a task's exported C on recordings, or on a microphone."""
    from pipeline.runtime.detector import load_detector

    if list_devices:
        _print_input_devices(as_json)
        return
    if task is None:
        raise BadParameter("expected a task")
    if microphone:
        if files or learn or rate_hz or columns or units:
            raise BadParameter(
                "--microphone cannot be combined with files, --learn, --rate-hz, --columns "
                "or --units"
            )
        from pipeline.live.detection import detect_live_events

        detect_live_events(load_detector(task).runtime, device, as_json)
        return
    if device is not None:
        raise BadParameter("--device requires --microphone")
    if not files:
        raise BadParameter("expected files, or --microphone")

    detector, failed_paths = load_detector(task), list[str]()
    options: dict[str, Any] = {
        "rate_hz": rate_hz,
        "columns": split_list(columns) or None,
        "units": split_list(units),
    }
    if learn:
        detector = detector.learn_baseline(learn, **options)
    print_result = _print_values if detector.objective == "regression" else _print_events

    @contextmanager
    def report_error(path: str) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:  # the reader of standard output has exited
            raise
        except (PipelineError, OSError) as error:
            print(f"error: {path}: {getattr(error, 'strerror', None) or error}", file=sys.stderr)
            failed_paths.append(path)

    for argument in files:
        with report_error(argument):
            for file in _list_recording_files(argument, detector, options):
                with report_error(file):
                    print_result(file, detector, options, as_json)
    raise Exit(bool(failed_paths))


def _parse_label_map(items: list[str]) -> dict[str, str]:
    if invalid_items := [item for item in items if "=" not in item]:
        raise PipelineError(f"--label-map is {invalid_items[0]!r}, expected LABEL=CLASS")
    return {label: name for label, _, name in (item.rpartition("=") for item in items)}


def evaluate_directory(
    task: str,
    directory: Annotated[Path, Argument(help="A directory or zip file of labelled recordings.")],
    output_path: Annotated[
        Path | None,
        Option("--output", "-o", help="The CSV file of predictions. Default: in build/evaluate/."),
    ] = None,
    label_map: Annotated[
        list[str] | None,
        Option(
            metavar="LABEL=CLASS",
            help="Score a label as a class, or as `negative`. `*` is every unknown label. "
            "May repeat.",
        ),
    ] = None,
    rate_hz: RateOption = None,
    columns: ColumnsOption = None,
    units: UnitsOption = None,
    label_column: LabelColumnOption = None,
    group_column: GroupColumnOption = None,
    label_pattern: LabelPatternOption = None,
    group: GroupOption = None,
    exclude: ExcludeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score a task's exported detector on labelled recordings."""
    from pipeline.project.evaluation.evaluator import evaluate_detector
    from pipeline.project.evaluation.formatting import format_evaluation

    output_path = output_path or PREDICTIONS_DIRECTORY / f"{task}.csv"
    evaluation = evaluate_detector(
        task,
        directory,
        output_path=output_path,
        label_map=_parse_label_map(label_map or []),
        rate_hz=rate_hz,
        columns=split_list(columns),
        units=split_list(units),
        label_column=label_column,
        group_column=group_column,
        label_pattern=label_pattern,
        group=group,
        exclude=exclude,
    )
    if as_json:
        print(json.dumps(evaluation.model_dump(mode="json") | {"table": str(output_path)}))
    else:
        print(*format_evaluation(evaluation), f"Each file's predictions: {output_path}", sep="\n")
    for warning in evaluation.warnings:
        print(f"warning: {warning}", file=sys.stderr)
