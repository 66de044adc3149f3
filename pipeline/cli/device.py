"""The subcommands of `tinyml board`. Their imports are deferred, so that the CLI starts quickly."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from pipeline.cli.options import JsonOption

app = typer.Typer(
    help="Communicate with a board, or with the firmware built for the host.", no_args_is_help=True
)
PortOption = Annotated[str | None, Option(help="The board's serial port, if there are several.")]
HostOption = Annotated[
    bool, Option("--host", help="Build and run the firmware on this computer instead.")
]
CardOption = Annotated[
    Path | None, Option("--card", help="With --host: the directory to use as the SD card.")
]


@app.command("replay")
def replay_recordings(
    task: str,
    paths: Annotated[list[str], Argument(metavar="files")],
    on_card: Annotated[bool, Option("--on-card", help="The files are on the SD card.")] = False,
    port: PortOption = None,
    use_host: HostOption = False,
    card_directory: CardOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare the firmware's scores and events on recordings with the host's."""
    from pipeline.device.connection import ConnectionSettings
    from pipeline.device.replay import replay_files

    settings = ConnectionSettings(port, use_host, card_directory)
    totals = {"files": len(paths), "steps": 0, "differences": 0}
    for path, step_count, differences in replay_files(settings, task, paths, on_card=on_card):
        totals["steps"] += step_count
        totals["differences"] += len(differences)
        if not as_json:
            summary = f"{path}: {step_count} steps, {len(differences)} differences"
            print(summary, *differences[:3], sep="\n  ")
    if as_json:
        print(json.dumps(totals))
    raise typer.Exit(totals["differences"] > 0)


@app.command("cued")
def run_trial(
    task: str,
    cues_per_class: Annotated[int, Option("--each", min=1, max=200, help="Cues per class.")] = 10,
    seed: Annotated[int, Option(min=0, help="The random seed for the order of cues.")] = 0,
    responses_directory: Annotated[
        Path | None,
        Option("--from", help="With --host: recorded responses, in a subdirectory per class."),
    ] = None,
    port: PortOption = None,
    use_host: HostOption = False,
    as_json: JsonOption = False,
) -> None:
    """Prompt for each word or movement with beeps, then count hits, misses and false alarms."""
    from pipeline.device.connection import ConnectionSettings
    from pipeline.device.cued_trial import run_cued_trial

    settings = ConnectionSettings(port, use_host)
    trial = run_cued_trial(settings, task, cues_per_class, seed, responses_directory)
    if as_json:
        print(trial.model_dump_json())
        return
    if use_host and not responses_directory:
        print("The cues got no responses, because --from DIRECTORY was not given.")
    for label, metrics in [*trial.classes.items(), ("all", trial)]:
        interval = metrics.recall_ci95
        recall = f"{metrics.recall:.0%} ({interval.low:.0%} to {interval.high:.0%})"
        print(f"{label}: {metrics.hits} hits and {metrics.misses} misses, recall {recall}")
    interval = trial.false_alarms_per_hour_ci95
    print(
        f"{trial.false_alarms} false alarms, {trial.false_alarms_per_hour:g} per hour "
        f"({interval.low:g} to {interval.high:g}). The ranges are 95% intervals."
    )


@app.command("record")
def record_files(
    task: str,
    label: Annotated[
        str, Option("--class", help="Start recording this class. By default, use the buttons.")
    ] = "",
    max_count: Annotated[
        int | None, Option("--count", min=1, help="Exit after this many recordings.")
    ] = None,
    margin_db: Annotated[
        int | None,
        Option("--margin", min=3, max=60, help="The onset threshold, in dB above the background."),
    ] = None,
    output_directory: Annotated[
        Path | None,
        Option("--output", help="Write here, as on an SD card, instead of into the project."),
    ] = None,
    signal_path: Annotated[
        Path | None, Option("--from", help="With --host: the sensor's signal, as WAV or CSV.")
    ] = None,
    port: PortOption = None,
    use_host: HostOption = False,
    as_json: JsonOption = False,
) -> None:
    """Record training examples over the serial port, with no SD card."""
    from pipeline.common.errors import PipelineError
    from pipeline.device.connection import ConnectionSettings
    from pipeline.device.recorder import RecordingSettings, SerialRecorder
    from pipeline.device.sd_card import register_source
    from pipeline.params.task import load_params

    def print_progress(line: str) -> None:
        print(line, file=sys.stderr if as_json else sys.stdout, flush=True)

    connection = ConnectionSettings(port, use_host)
    settings = RecordingSettings(task, label, margin_db, max_count, output_directory)
    if use_host != bool(signal_path) or (use_host and not label):
        raise PipelineError("--host requires --from FILE and --class, and --from requires --host")
    if not output_directory:
        load_params().get_task(task)  # fails before anything is recorded
    with connection.connect(task, ["--", str(signal_path)]) as client:
        summary = SerialRecorder(client, settings, print_progress).record_files()
    if not output_directory and (note := register_source(task)):
        summary.notes.append(note)
    if as_json:
        print(summary.model_dump_json())
    else:
        print(f"{summary.recordings} new recordings", *summary.notes, sep="\n")


@app.command("pull")
def pull_files(
    port: PortOption = None,
    use_host: HostOption = False,
    card_directory: CardOption = None,
    as_json: JsonOption = False,
) -> None:
    """Copy the SD card's recordings, clips and logs into the project."""
    from pipeline.common.paths import RAW_DIRECTORY
    from pipeline.device.connection import ConnectionSettings
    from pipeline.device.sd_card import BOARD_DATA_DIRECTORY, pull_card
    from pipeline.runtime.detector import list_exported_tasks

    settings = ConnectionSettings(port, use_host, card_directory)
    with settings.connect(list_exported_tasks()[0]) as client:
        summary = pull_card(client)
    if as_json:
        print(summary.model_dump_json())
        return
    print(f"{summary.recordings} new recordings in {RAW_DIRECTORY}")
    print(f"{summary.clips} new clips and {summary.logs} updated logs in {BOARD_DATA_DIRECTORY}")
    for note in summary.notes:
        print(note)
