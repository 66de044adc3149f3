"""A live trial with known labels: prompts for each class at set times, and scores the events.

At a board, a person responds to the cues. On the host, the responses are simulated from recordings.
"""

import sys
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import soundfile
from numpy.random import Generator
from numpy.typing import NDArray

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats.file_discovery import detect_sensor_kind, list_files
from pipeline.datasets.formats.labels import normalize_label
from pipeline.datasets.formats.readers import Signal, read_signal, to_int16
from pipeline.datasets.formats.sensor_tables import IMU_COLUMNS
from pipeline.datasets.formats.units import GRAVITY_M_S2
from pipeline.device.connection import ConnectionSettings
from pipeline.device.replay import RemoteDetector
from pipeline.evaluation.intervals import compute_binomial_interval, compute_poisson_interval
from pipeline.params.sensors import Imu, Sensor
from pipeline.runtime.bindings import Event
from pipeline.runtime.detector import load_detector
from pipeline.schemas.device import RecallMetrics, TrialMetrics

BEEP_DURATION_S, BEEP_FREQUENCY_HZ, PLAYBACK_RATE_HZ = 0.12, 880, 44100
MAX_BEEP_COUNT = 5  # more are hard to count, so with more classes one beep means "read the screen"
FIRST_CUE_S = 2.0
RESPONSE_DURATIONS_S = {"microphone": 3.5, "imu": 9.0}
IMU_SETTLING_S = 5.0  # unscored, because the previous movement is still in the model's window
POLL_INTERVAL_S = 0.02
NEGATIVE_PROMPT = "any other word"

SIMULATED_REACTION_S = 0.5
SIMULATED_NOISE_STD = 8  # in sample units; typical of a quiet room or a stationary IMU
STATIONARY_IMU_SAMPLE = np.array([0, 0, 1000, 0, 0, 0])
IMU_SAMPLE_TO_CSV_SCALES = np.repeat([GRAVITY_M_S2 / 1000, 0.1], 3)


class Cue(NamedTuple):
    label: str | None  # None asks for a negative: any other word
    beep_count: int
    start_s: float
    response_start_s: float  # when the beeps end
    end_s: float


def _synthesize_beeps(count: int, rate_hz: int) -> NDArray[np.float64]:
    times_s = np.arange(round(BEEP_DURATION_S * rate_hz)) / rate_hz
    envelope = np.sin(np.pi * times_s / BEEP_DURATION_S)
    tone = np.sin(2 * np.pi * BEEP_FREQUENCY_HZ * times_s) * envelope
    return np.tile(np.append(0.3 * tone, np.zeros_like(tone)), count)


def _schedule_cues(
    targets: Sequence[str], sensor_kind: str, cues_per_class: int, seed: int
) -> list[Cue]:
    labels = [*targets, *[None] * (sensor_kind == "microphone")]
    order = np.random.default_rng(seed).permutation(cues_per_class * len(labels)) % len(labels)
    cues, start_s = [], FIRST_CUE_S
    for index in order:
        beep_count = int(index) + 1 if len(labels) <= MAX_BEEP_COUNT else 1
        response_start_s = start_s + 2 * BEEP_DURATION_S * beep_count
        end_s = response_start_s + RESPONSE_DURATIONS_S[sensor_kind]
        cues.append(Cue(labels[index], beep_count, start_s, response_start_s, end_s))
        start_s = end_s
    return cues


def _compute_recall(hits: Sequence[bool]) -> RecallMetrics:
    hit_count = sum(hits)
    return RecallMetrics(
        cues=len(hits),
        hits=hit_count,
        misses=len(hits) - hit_count,
        recall=round(hit_count / len(hits), 4),
        recall_ci95=compute_binomial_interval(hit_count, len(hits)),
    )


def score_trial(cues: Sequence[Cue], events: Sequence[Event], sensor_kind: str) -> TrialMetrics:
    """Match events to cues, and return recall and false alarms.

    An audio event matches at most one cue, and every unmatched one is a false alarm. An IMU event
    is scored only after the settling time, and is a false alarm if its label is incorrect.
    """
    is_imu, hits_by_label = sensor_kind == "imu", dict[str, list[bool]]()
    mislabeled, unmatched = set[Event](), set(events)
    for cue in cues:
        start_s = cue.response_start_s + IMU_SETTLING_S if is_imu else cue.start_s
        end_s = cue.end_s - 1 if is_imu else cue.end_s
        overlapping = [event for event in events if event.start_s < end_s and event.end_s > start_s]
        mislabeled |= {event for event in overlapping if event.label != cue.label}
        matches = [
            event
            for event in overlapping
            if event.label == cue.label and (is_imu or event in unmatched)
        ]
        unmatched -= set(matches[:1])
        if cue.label is not None:
            hits_by_label.setdefault(cue.label, []).append(bool(matches))
    false_alarm_count, hours = len(mislabeled if is_imu else unmatched), cues[-1].end_s / 3600
    return TrialMetrics(
        **dict(_compute_recall([hit for hits in hits_by_label.values() for hit in hits])),
        false_alarms=false_alarm_count,
        false_alarms_per_hour=round(false_alarm_count / hours, 1),
        false_alarms_per_hour_ci95=compute_poisson_interval(false_alarm_count, hours),
        classes={label: _compute_recall(hits) for label, hits in sorted(hits_by_label.items())},
    )


def _sample_responses(
    directory: Path, cues: Sequence[Cue], sensor: Sensor, rng: Generator
) -> list[Signal | None]:
    """Pick a recording per cue from its class's subdirectory. All others hold negatives."""
    targets = {normalize_label(cue.label): cue.label for cue in cues if cue.label}
    paths_by_label = dict[str | None, list[Path]]()
    for path in list_files(directory):
        if len(path.parts) > 1 and detect_sensor_kind(directory / path) == sensor.kind:
            label = targets.get(normalize_label(path.parts[0]))
            paths_by_label.setdefault(label, []).append(directory / path)
    if missing := sorted(set(targets.values()) - paths_by_label.keys()):
        raise PipelineError(
            f"{directory} has no subdirectory with recordings of {', '.join(missing)}"
        )

    def sample_recording(paths: list[Path]) -> Signal:
        path = paths[rng.integers(len(paths))]
        try:
            return read_signal(path, sensor)
        except PipelineError as error:
            raise PipelineError(f"{path}: {error}") from error

    candidates = (paths_by_label.get(cue.label) for cue in cues)
    return [sample_recording(paths) if paths else None for paths in candidates]


def _write_simulated_signal(
    path: Path, cues: Sequence[Cue], sensor: Sensor, directory: Path | None, seed: int
) -> None:
    """Write the sensor's signal for a trial. Without a `directory`, the cues get no response."""
    rng, rate_hz, is_imu = np.random.default_rng(seed), sensor.rate_hz, isinstance(sensor, Imu)
    shape = round(cues[-1].end_s * rate_hz), sensor.channel_count
    signal = rng.normal(0, SIMULATED_NOISE_STD, shape) + (STATIONARY_IMU_SAMPLE if is_imu else 0)
    responses = _sample_responses(directory, cues, sensor, rng) if directory else [None] * len(cues)
    for cue, response in zip(cues, responses, strict=True):
        times_s = cue.start_s, cue.response_start_s + SIMULATED_REACTION_S, cue.end_s
        start, onset, end = (round(time_s * rate_hz) for time_s in times_s)
        if not is_imu:
            beeps = 2**12 * _synthesize_beeps(cue.beep_count, rate_hz)
            signal[start : start + len(beeps), 0] += beeps
        if response is not None and is_imu:
            signal[onset:end] = np.resize(response, (end - onset, sensor.channel_count))
        elif response is not None:
            signal[onset:end][: len(response)] += response[: end - onset]
    if is_imu:
        times_ms = np.arange(len(signal)) * 1000 / rate_hz
        rows = np.column_stack([times_ms, signal * IMU_SAMPLE_TO_CSV_SCALES])
        np.savetxt(path, rows, "%.4f", ",", header=",".join(IMU_COLUMNS), comments="")
    else:
        soundfile.write(path, to_int16(signal), rate_hz, format="WAV")


def _prompt_to_start(cues: Sequence[Cue]) -> None:
    print(f"{len(cues)} cues in {cues[-1].end_s:.0f} s. Respond after the beeps:", file=sys.stderr)
    for count, label in sorted({(cue.beep_count, cue.label or NEGATIVE_PROMPT) for cue in cues}):
        print(f"  {count} for {label}", file=sys.stderr)
    print("Press Enter to start.", file=sys.stderr)
    sys.stdin.readline()


def _play_cue(cue: Cue, work_directory: Path) -> None:
    # The import searches for audio players, so it is deferred until one is needed.
    from playsound3.playsound3 import PlaysoundException, playsound

    print(f"  {cue.label or NEGATIVE_PROMPT}", file=sys.stderr)
    path = work_directory / f"{cue.start_s}.wav"
    soundfile.write(path, _synthesize_beeps(cue.beep_count, PLAYBACK_RATE_HZ), PLAYBACK_RATE_HZ)
    try:
        playsound(path, block=False)
    except PlaysoundException as error:
        raise PipelineError(f"cannot play the beeps: {error}") from error


def _wait_until(detector: RemoteDetector, time_s: float) -> None:
    """Wait by the board's sample count, which is the clock of its event times."""
    while detector.is_busy and detector.elapsed_s < time_s:
        time.sleep(POLL_INTERVAL_S)
        detector.send_request("more")


def run_cued_trial(
    settings: ConnectionSettings,
    task: str,
    cues_per_class: int,
    seed: int,
    responses_directory: Path | None,
) -> TrialMetrics:
    """Run a trial. At a board, this prompts on standard error and waits for Enter.

    Args:
        seed: Determines the order of the cues, and any simulated responses.
        responses_directory: For the host firmware only: a subdirectory of recordings per class.

    Raises:
        PipelineError: The firmware is unreachable, or a target has no readable recordings.
    """
    if responses_directory and not settings.use_host:
        raise PipelineError(
            f"--from {responses_directory} requires --host: at a board, you respond to the cues"
        )
    runtime = load_detector(task).runtime
    sensor = runtime.sensor
    if sensor.kind not in RESPONSE_DURATIONS_S or not runtime.target_labels:
        raise PipelineError(f"{task} cannot be cued: expected classes, and a microphone or an IMU")
    cues = _schedule_cues(runtime.target_labels, sensor.kind, cues_per_class, seed)
    with TemporaryDirectory() as work_directory:
        signal_path = Path(work_directory, "signal")
        if settings.use_host:
            _write_simulated_signal(signal_path, cues, sensor, responses_directory, seed)
        with settings.connect(task, [str(signal_path)]) as client:
            detector = RemoteDetector(client, task, runtime)
            if not settings.use_host:
                _prompt_to_start(cues)
            detector.send_request(f"watch {task}")
            for cue in () if settings.use_host else cues:
                _wait_until(detector, cue.start_s)
                _play_cue(cue, Path(work_directory))
            _wait_until(detector, cues[-1].end_s)
            return score_trial(cues, detector.collect_results("end").events, sensor.kind)
