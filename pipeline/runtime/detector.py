"""Runs a task's exported C on recordings. This is the public API for inference."""

import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from pipeline.common.errors import PipelineError
from pipeline.common.native_build import read_runtime_version
from pipeline.common.paths import EXPORT_DIRECTORY
from pipeline.datasets.formats.readers import Signal, read_segments, stream_segments
from pipeline.params.sensors import Microphone, Sensor
from pipeline.params.sources import LayoutParams
from pipeline.runtime.array_input import convert_array
from pipeline.runtime.bindings import Event, Runtime
from pipeline.runtime.table_options import StoredOptions, build_layout
from pipeline.schemas.decision import SCORE_ONE

type RecordingInput = str | PathLike[str] | NDArray[Any]
PACKAGE_PREFIX = str(Path(__file__).parents[1])  # a warning names the first caller outside it


class ReadOptions(TypedDict, total=False):
    """The keyword arguments of a `Detector`'s methods, which its docstring explains."""

    columns: Sequence[str] | None
    units: Sequence[str] | None
    on_warning: Callable[[str], None] | None


class Detection(NamedTuple):
    """A recording's duration and its events."""

    seconds: float
    events: list[Event]


class StepScores(NamedTuple):
    """The class scores at each step of the model."""

    times_s: NDArray[np.float64]  # [step], the center of the labeled window
    scores: NDArray[np.float64]  # [step, class], from 0 to 1
    labels: list[str]  # [class]


class StepValues(NamedTuple):
    """A regression's prediction at each step of the model."""

    times_s: NDArray[np.float64]  # [step], the end of the window
    values: NDArray[np.float64]  # [step], in the target's unit


class FrameFeatures(NamedTuple):
    """The front end's output for each frame."""

    times_s: NDArray[np.float64]  # [frame], the center of the frame
    features: NDArray[np.int8]  # [frame, feature]


class Detector:
    """A task's exported detector, which computes on the host exactly what the board computes.

    Create one with `load_detector`. It keeps no state between calls, and threads may share it.

    Each method takes a `recording`, which is the path of a file that `tinyml detect` reads, or a
    NumPy array. An array gives the same result as a file that holds its values:

    - Audio is (samples,) or (samples, channels), as int16 or as floats in -1..1. Channels are
      mixed as a file's are.
    - IMU data is (samples, 6), of any integer or float dtype: acceleration x, y, z in m/s²
      including gravity, then angular velocity x, y, z in degrees/s. A task without a gyroscope
      also takes (samples, 3).
    - Another sensor's data is (samples, channels), in the order and units of `sensor.channels`.

    `rate_hz` is the sample rate of an array, by default `sensor.rate_hz`, or of a table with no
    time column. Other rates are resampled. After a take or a long gap in a table, the detector
    restarts. The keyword arguments apply to files:

    - `columns` names what each column of a table holds, such as ["time", "ax", "ay", "az"].
    - `units` lists the units that a table does not state, such as ["g", "rad/s"].
    - `on_warning` is called with one line for each damaged row or truncated tail that is skipped.
      By default, each is a Python warning.

    The options that params.yaml stores for a source are the defaults for that source's own files.

    The methods raise PipelineError for an invalid recording or `rate_hz`, and OSError for a file
    that cannot be opened.

    Attributes:
        labels: The model's classes, targets first. Only targets give events. A task with anomaly
            detection also gives events with the label "anomaly". A regression has its column.
        objective: "classification", "anomaly" or "regression".
        baseline: From `learn_baseline`, or None. It replaces the trained anomaly model.
        sensor: The sensor that the model was trained for, with `kind` and `rate_hz`.
    """

    def __init__(self, runtime: Runtime, stored_options: StoredOptions | None = None) -> None:
        self.stored_options = stored_options
        self.runtime = runtime
        self.labels, self.objective = runtime.labels[:-1] or runtime.labels, runtime.objective
        self.baseline: bytes | None = None
        self.sensor: Sensor = runtime.sensor

    def detect_events(
        self,
        recording: RecordingInput,
        rate_hz: float | None = None,
        **options: Unpack[ReadOptions],
    ) -> list[Event]:
        """Return the events in time order, each with `start_s`, `end_s`, `label` and `score`."""
        return self.analyze_recording(recording, rate_hz, **options).events

    def analyze_recording(
        self,
        recording: RecordingInput,
        rate_hz: float | None = None,
        **options: Unpack[ReadOptions],
    ) -> Detection:
        """Return the duration and the events. A file is streamed, so it can have any length."""
        events, end = [], 0
        for start, blocks in self._stream_segments(recording, rate_hz, options):
            segment_events, sample_count = self.runtime.detect_events(blocks, self.baseline)
            events += [_shift_event(event, start / self.sensor.rate_hz) for event in segment_events]
            end = start + sample_count
        return Detection(round(end / self.sensor.rate_hz, 3), events)

    def learn_baseline(
        self,
        recording: RecordingInput,
        rate_hz: float | None = None,
        **options: Unpack[ReadOptions],
    ) -> Detector:
        """Return a detector for which `recording` is normal, as a device learns it in place.

        Its `baseline` has the bytes that the device stores. This detector is unchanged.
        """
        segments, detector = self._stream_segments(recording, rate_hz, options), copy(self)
        blocks = (block for _, blocks in segments for block in blocks)
        detector.baseline = self.runtime.learn_baseline(blocks)
        return detector

    def predict_values(
        self,
        recording: RecordingInput,
        rate_hz: float | None = None,
        **options: Unpack[ReadOptions],
    ) -> StepValues:
        """Return a regression's prediction at each step after its warm-up."""
        if self.objective != "regression":
            raise PipelineError(f"the task's objective is {self.objective}, expected regression")
        runtime, times, values = self.runtime, [], []
        for start, signal in self._read_segments(recording, rate_hz, options):
            outputs = runtime.trace_signal(signal).logits
            steps = np.arange(runtime.ignored_step_count, len(outputs))
            ends = (steps + 1) * runtime.step_sample_count - runtime.hop_length
            times.append((start + ends + runtime.frame_length) / self.sensor.rate_hz)
            values.append(runtime.compute_values(outputs[steps]))
        return StepValues(np.concatenate(times), np.concatenate(values))

    def compute_scores(
        self,
        recording: RecordingInput,
        rate_hz: float | None = None,
        **options: Unpack[ReadOptions],
    ) -> StepScores:
        """Return the scores that the detector compares with its thresholds, at each step.

        They come from the C runtime's smoothing, temperature and softmax, and sum to about 1 at
        each step. Initial steps that the decision rule ignores are omitted. A task that detects
        only anomalies has one score, which is 0.5 at its threshold.

        A step's time is the center of the model's window, without any leading context. The first
        and last windows can extend into padding, so their times can lie outside the recording. The
        times of events are also corrected for the lag of the smoothing, so they can be slightly
        earlier.
        """
        if self.objective == "regression":
            raise PipelineError("a regression has no scores: call predict_values")
        runtime, times, scores = self.runtime, [], []
        for start, signal in self._read_segments(recording, rate_hz, options):
            _, logits, _, distances = runtime.trace_signal(signal, baseline=self.baseline)
            steps = np.arange(runtime.ignored_step_count, len(logits))
            center_columns = (steps + 1) * runtime.stride - (runtime.labeled_window_length + 1) / 2
            times.append(self._compute_times_s(start, center_columns))
            if self.objective == "anomaly":
                scores.append((distances / (distances + runtime.anomaly_threshold))[steps, None])
            else:
                scores.append(runtime.compute_scores(logits)[steps] / SCORE_ONE)
        return StepScores(np.concatenate(times), np.concatenate(scores), list(self.labels))

    def compute_features(
        self,
        recording: RecordingInput,
        rate_hz: float | None = None,
        **options: Unpack[ReadOptions],
    ) -> FrameFeatures:
        """Return the int8 features that the model receives, for each frame of the recording.

        One int8 step is 1/16 of the front end's unit, which for `mel` is an octave of power. For a
        windowed front end (`spectrogram` or `spectral`), a frame is one analysis window, with its
        features flattened in time order. Audio shorter than a frame is padded with silence.
        """
        runtime, times, features = self.runtime, [], []
        for start, signal in self._read_segments(recording, rate_hz, options):
            frame_count = (len(signal) - runtime.frame_length) // runtime.hop_length + 1
            min_count = int(isinstance(self.sensor, Microphone))
            columns = runtime.trace_signal(signal).columns[: max(frame_count, min_count)]
            times.append(self._compute_times_s(start, np.arange(len(columns))))
            features.append(columns)
        return FrameFeatures(np.concatenate(times), np.concatenate(features))

    def _resolve_input(
        self, recording: RecordingInput, rate_hz: float | None, options: ReadOptions
    ) -> Path | Signal:
        if unknown_names := options.keys() - ReadOptions.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {min(unknown_names)!r}")
        if isinstance(recording, np.ndarray):
            if options.get("columns") or options.get("units"):
                raise PipelineError("columns and units apply to tables, not to an array")
            return convert_array(recording, rate_hz, self.sensor)
        if not isinstance(recording, str | PathLike):
            raise PipelineError(
                f"recording has type {type(recording).__name__}, expected a path or a NumPy array"
            )
        if rate_hz is not None and isinstance(self.sensor, Microphone):
            raise PipelineError(f"rate_hz is {rate_hz}, expected None: a file states its own rate")
        return Path(recording)

    def _get_read_arguments(
        self, path: Path, rate_hz: float | None, options: ReadOptions
    ) -> tuple[LayoutParams, Callable[[str], None]]:
        def warn(message: str) -> None:
            warnings.warn(f"{path}: {message}", skip_file_prefixes=(PACKAGE_PREFIX,))

        stored = self.stored_options and self.stored_options.find_layout(path)
        layout = build_layout(stored, rate_hz, options.get("columns"), options.get("units"))
        return layout, options.get("on_warning") or warn

    def _stream_segments(
        self, recording: RecordingInput, rate_hz: float | None, options: ReadOptions
    ) -> Iterable[tuple[int, Iterable[Signal]]]:
        source = self._resolve_input(recording, rate_hz, options)
        if not isinstance(source, Path):
            return [(0, [source])]
        return stream_segments(
            source, self.sensor, *self._get_read_arguments(source, rate_hz, options)
        )

    def _read_segments(
        self, recording: RecordingInput, rate_hz: float | None, options: ReadOptions
    ) -> list[tuple[int, Signal]]:
        source = self._resolve_input(recording, rate_hz, options)
        if not isinstance(source, Path):
            return [(0, source)]
        return read_segments(
            source, self.sensor, *self._get_read_arguments(source, rate_hz, options)
        )

    def _compute_times_s(self, start: int, columns: NDArray[Any]) -> NDArray[np.float64]:
        """Return the center of each column index, in a segment that begins at sample `start`."""
        centers = start + columns * self.runtime.hop_length + self.runtime.frame_length / 2
        return np.asarray(centers / self.sensor.rate_hz, np.float64)


def _shift_event(event: Event, offset_s: float) -> Event:
    start_s, end_s = round(event.start_s + offset_s, 3), round(event.end_s + offset_s, 3)
    return event._replace(start_s=start_s, end_s=end_s)


def list_exported_tasks(project_directory: Path = Path()) -> list[str]:
    """Return the sorted names of the tasks whose C is in the project's firmware.

    Raises:
        PipelineError: There are none.
    """
    directory = project_directory / EXPORT_DIRECTORY
    if not (tasks := sorted(path.parent.name for path in directory.glob("*/task.c"))):
        raise PipelineError(
            f"no models in {directory}: expected the root directory of a project that is built"
        )
    return tasks


def load_detector(task: str, project_directory: str | PathLike[str] = ".") -> Detector:
    """Load a task's exported detector. The first call compiles its C, which is then cached.

    Args:
        task: The task's name in params.yaml, such as "kws".
        project_directory: The project's root, which need not be the working directory.

    Raises:
        PipelineError: The task is not exported, was exported for another version of the C
            runtime, or cannot be compiled.

    Example:
        >>> detector = load_detector("kws", "projects/keywords")
        >>> detector.detect_events("yes.wav")
        [Event(start_s=0.32, end_s=0.88, label='yes', score=0.9914)]
        >>> times_s, scores, labels = detector.compute_scores(samples, rate_hz=44100)
    """
    project_directory = Path(project_directory)
    if task not in (tasks := list_exported_tasks(project_directory)):
        raise PipelineError(f"no task '{task}'; expected one of {', '.join(tasks)}")
    directory = project_directory / EXPORT_DIRECTORY / task
    sources = {path.name: path.read_text("utf-8") for path in directory.glob("*.[ch]")}
    # The bindings are compatible only with the C runtime that was installed with them.
    match = re.search(r"TINYML_RUNTIME != (\w+)", sources.get("model.h", ""))
    if (version := match[1] if match else "unversioned") != (expected := read_runtime_version()):
        raise PipelineError(
            f"{directory} was generated for another runtime ({version}, expected {expected}): "
            "run `tinyml upgrade` and then `tinyml headers`"
        )
    runtime = Runtime(task, sources, project_directory)
    is_audio = isinstance(runtime.sensor, Microphone)
    return Detector(runtime, None if is_audio else StoredOptions.load(project_directory, task))
