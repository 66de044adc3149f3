"""Calls the firmware's detector through ctypes. The C side is firmware/host/binding.c."""

import ctypes
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from ctypes import (
    POINTER,
    c_bool,
    c_char_p,
    c_float,
    c_int,
    c_int16,
    c_int32,
    c_int64,
    c_size_t,
    c_uint16,
    c_void_p,
)
from enum import IntEnum
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pipeline.common.errors import PipelineError
from pipeline.common.native_build import compile_cached, compile_runtime, load_library
from pipeline.common.paths import FIRMWARE_DIRECTORY, RUNTIME_DIRECTORY, TEMPLATE_DIRECTORY
from pipeline.params.sensors import Channel, ChannelSensor, Imu, Microphone, Sensor
from pipeline.params.task import Objective
from pipeline.schemas.decision import SCORE_ONE, AnomalyModel, DecisionRule

BINDING_PATH = FIRMWARE_DIRECTORY / "host/binding.c"  # the installed copy matches _SIGNATURES
LIBRARY_CACHE_DIRECTORY = Path("build/runtime")
STATE_ALIGNMENT_BYTES = 16
SENSOR_KINDS = "microphone", "imu", "channels"  # by tinyml_sensor_kind
SPAN_DTYPE = np.dtype(  # a tinyml_span
    [(name, np.int32) for name in ("label", "first_step", "last_step", "score", "ended")]
)


class Kernels(IntEnum):
    """The implementations of the kernels, which all give the same results."""

    HOST = 0  # the fastest on the host
    PORTABLE = 1
    SIMD = 2  # the ESP32-S3's, emulated


class Event(NamedTuple):
    """One detection. Its times are from the start of the recording."""

    start_s: float
    end_s: float
    label: str
    score: float  # the highest during the event, from 0 to 1

    @classmethod
    def from_fixed_point(cls, label: str, start_ms: int, end_ms: int, score: int) -> Self:
        """Convert the members of a tinyml_event, whose score is out of SCORE_ONE."""
        return cls(start_ms / 1000, end_ms / 1000, label, round(score / SCORE_ONE, 4))


class EventChange(NamedTuple):
    """Each event is reported twice: when it starts, and when it has ended."""

    event: Event  # up to the latest step
    has_ended: bool


class Trace(NamedTuple):
    """The detector's intermediate results for one signal."""

    columns: NDArray[np.int8]  # [column, feature], including the padding after the signal
    logits: NDArray[np.int8]  # [step, output]; an output is a logit if there are classes
    anomaly_features: NDArray[np.int16]  # [step, feature]
    distances: NDArray[np.uint32]  # [step], from the anomaly model


class _CEvent(ctypes.Structure):
    _fields_ = (
        ("label", c_char_p),
        ("start_ms", c_int64),
        ("end_ms", c_int64),
        ("score", c_int32),
        ("ended", c_bool),
    )


class _CSensor(ctypes.Structure):
    _fields_ = (
        ("kind", c_int),
        *((name, c_uint16) for name in ("channels", "rate_hz", "acc_range_g", "gyro_range_dps")),
    )


class _CChannel(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("unit", c_char_p),
        ("offset", c_float),
        ("step", c_float),
        ("limit", c_int16),
    )


class _CRule(ctypes.Structure):
    _fields_ = tuple(
        (name, c_void_p if name == "thresholds" else c_int32) for name in DecisionRule.model_fields
    )


class _CAnomalyModel(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in AnomalyModel.model_fields),
        ("cluster_count", c_uint16),
        ("feature_count", c_uint16),
    )


type _State = NDArray[np.uint8]
_EventHandler = ctypes.CFUNCTYPE(None, c_void_p, POINTER(_CEvent))
_Array = np.ctypeslib.ndpointer(flags="C_CONTIGUOUS")
_SIGNATURES: dict[str, list[Any]] = {
    "binding_get_state_bytes": [c_int],
    "binding_get_sensor": [POINTER(_CSensor)],
    "binding_get_channel": [POINTER(_CChannel), c_int],
    "binding_get_value_scale": [None, _Array],
    "binding_get_baseline_bytes": [c_int],
    "binding_finish_learning": [c_void_p, c_void_p],
    "tinyml_start_learning": [None, c_void_p],
    "tinyml_load_baseline": [c_bool, c_void_p, c_char_p, c_size_t],
    "binding_get_rule": [POINTER(_CRule)],
    "binding_get_label": [c_char_p, c_int],
    "binding_get_framing": [None, _Array],
    "binding_get_trace_shape": [None, c_size_t, _Array],
    "binding_start_detector": [c_void_p, _Array, c_int],
    "binding_set_event_handler": [None, c_void_p, _EventHandler],
    "tinyml_listen": [None, c_void_p, _Array, c_size_t],
    "tinyml_finish": [None, c_void_p],
    "binding_trace_signal": [None, c_void_p, _Array, c_size_t, *[_Array] * 4],
    "binding_compute_scores": [None, _Array, c_size_t, _Array],
    "binding_compute_latest_scores": [None, c_void_p, _Array],
    "binding_compute_golden_checksums": [c_int, c_void_p, _Array],
    "binding_compute_anomaly_distances": [None, POINTER(_CAnomalyModel), _Array, c_size_t, _Array],
    "binding_replay_rule": [c_int, POINTER(_CRule), *[_Array] * 3, c_int, _Array, _Array],
}


class DetectorStream:
    """A running detector, from `Runtime.open_stream`."""

    def __init__(self, library: ctypes.CDLL, address: int, class_count: int) -> None:
        self.sample_count = 0
        self._library, self.address, self._class_count = library, address, class_count
        self._changes = list[EventChange]()
        self._handler = _EventHandler(self._collect_change)  # this reference keeps it alive
        library.binding_set_event_handler(address, self._handler)

    def process_block(self, block: NDArray[np.int16]) -> list[EventChange]:
        """Process the next samples [sample, channel], and return the changes that they cause."""
        self._changes = []
        samples = np.ascontiguousarray(block, np.int16)
        self._library.tinyml_listen(self.address, samples, len(samples))
        self.sample_count += len(samples)
        return self._changes

    def finish_signal(self) -> list[EventChange]:
        """Flush the detector, which ends any open event, and return the last changes."""
        self._changes = []
        self._library.tinyml_finish(self.address)
        return self._changes

    def compute_scores(self) -> NDArray[np.float64]:
        """Return the latest step's scores [class], from 0 to 1. They are 0 during the warm-up."""
        scores = np.zeros(self._class_count, np.int32)
        self._library.binding_compute_latest_scores(self.address, scores)
        return scores / SCORE_ONE

    def _collect_change(self, _: Any, pointer: Any) -> None:
        event = pointer.contents
        values = event.label.decode(), event.start_ms, event.end_ms, event.score
        self._changes.append(EventChange(Event.from_fixed_point(*values), event.ended))


class Runtime:
    """One task's generated C, compiled for the host with the project's C runtime.

    Each call runs a new detector with its own state, so calls can interleave or use threads.
    Signals are int16 [sample, channel], in the units and at the rate of `sensor`.

    Args:
        name: The task's name.
        sources: The text of each generated file, by its name.

    Raises:
        PipelineError: There is no C compiler, or the C does not compile.
    """

    def __init__(
        self, name: str, sources: Mapping[str, str], project_directory: Path = Path()
    ) -> None:
        self.library_path = compile_cached(
            f"{name}.so",
            [TEMPLATE_DIRECTORY / BINDING_PATH, compile_runtime(project_directory)],
            [project_directory / RUNTIME_DIRECTORY / "include"],
            ["-shared", f"-DTINYML_TASK={name}"],
            sources,
            project_directory / LIBRARY_CACHE_DIRECTORY,
        )
        self._library = library = load_library(self.library_path, _SIGNATURES)
        self._idle_detectors = [SimpleQueue[tuple[int, _State, _State]]() for _ in Kernels]
        rule, framing = library.binding_get_rule().contents, np.empty(4, np.uint32)
        library.binding_get_framing(framing)
        # Frames and hops are in samples. The stride and the window are in columns.
        self.frame_length, self.hop_length, self.stride, self.labeled_window_length = map(
            int, framing
        )
        self.step_sample_count = self.stride * self.hop_length
        self.ignored_step_count: int = rule.settle  # by the decision rule, at the start
        self.state_bytes: int = library.binding_get_state_bytes()
        # The classes are followed by the label of an anomaly.
        self.labels: list[str] = [
            library.binding_get_label(index).decode() for index in range(rule.classes + 1)
        ]
        self.target_labels = self.labels[: rule.targets]
        thresholds = ctypes.cast(rule.thresholds, POINTER(c_int32))[: rule.targets]
        self.thresholds = [value / SCORE_ONE for value in thresholds]  # above 1 disables a target
        self.anomaly_threshold: int = rule.anomaly_threshold
        library.binding_get_value_scale(value_scale := np.empty(2, np.float32))
        self._value_offset, self._value_step = value_scale
        self.objective: Objective = "regression" if self._value_step else "classification"
        if not rule.classes:
            self.objective = "anomaly"

    @property
    def sensor(self) -> Sensor:
        sensor = self._library.binding_get_sensor().contents
        if (kind := SENSOR_KINDS[sensor.kind]) == "microphone":
            return Microphone(kind="microphone", rate_hz=sensor.rate_hz)
        if kind == "imu":
            ranges = {"acc_range_g": sensor.acc_range_g, "gyro_range_dps": sensor.gyro_range_dps}
            return Imu(kind="imu", rate_hz=sensor.rate_hz, **ranges)
        structs = (self._library.binding_get_channel(i).contents for i in range(sensor.channels))
        channels = [
            Channel(**{name: getattr(struct, name) for name in Channel.model_fields})
            for struct in structs
        ]
        return ChannelSensor(kind="channels", rate_hz=sensor.rate_hz, channels=channels)

    @contextmanager
    def _start_detector(
        self, kernels: Kernels = Kernels.HOST, baseline: bytes | None = None
    ) -> Iterator[int]:
        """Yield the address of a tinyml_detector, whose state lasts until the context exits.

        Starting runs the model on a whole window, so a used state is restored from a copy instead.
        """
        idle_detectors = self._idle_detectors[kernels]
        try:
            address, state, initial_state = idle_detectors.get_nowait()
            state[:] = initial_state
        except Empty:
            buffer = np.empty(self.state_bytes + STATE_ALIGNMENT_BYTES, np.uint8)
            state = buffer[-buffer.ctypes.data % STATE_ALIGNMENT_BYTES :]
            address = self._library.binding_start_detector(state, kernels)
            initial_state = state.copy()
        if baseline is not None and not (
            self.objective == "anomaly"
            and self._library.tinyml_load_baseline(address, baseline, len(baseline))
        ):
            raise PipelineError("the baseline is corrupt, or for another task, sensor or window")
        yield address
        idle_detectors.put((address, state, initial_state))

    @contextmanager
    def open_stream(self, baseline: bytes | None = None) -> Iterator[DetectorStream]:
        """Yield a new detector that takes a signal block by block, until the context exits."""
        with self._start_detector(baseline=baseline) as address:
            yield DetectorStream(self._library, address, len(self.labels) - 1)

    def learn_baseline(self, blocks: Iterable[NDArray[np.int16]]) -> bytes:
        """Return the tinyml_baseline that a device learns from consecutive blocks.

        Raises:
            PipelineError: The task has classes or a target, or the signal is too short.
        """
        if self.objective != "anomaly":
            raise PipelineError("only a task that detects anomalies alone can learn a baseline")
        with self.open_stream() as stream:
            self._library.tinyml_start_learning(stream.address)
            for block in blocks:
                stream.process_block(block)
            if address := self._library.binding_finish_learning(stream.address):
                return ctypes.string_at(address, self._library.binding_get_baseline_bytes())
        duration_s = stream.sample_count / self.sensor.rate_hz
        raise PipelineError(f"{duration_s:g} s is too short to learn from: expected 9 windows")

    def detect_events(
        self, blocks: Iterable[NDArray[np.int16]], baseline: bytes | None = None
    ) -> tuple[list[Event], int]:
        """Return the events in a signal that is given as consecutive blocks, and its length."""
        with self.open_stream(baseline) as stream:
            changes = [change for block in blocks for change in stream.process_block(block)]
            changes += stream.finish_signal()
        return [event for event, has_ended in changes if has_ended], stream.sample_count

    def allocate_trace(self, sample_count: int) -> Trace:
        """Return uninitialized arrays for the trace of a signal of `sample_count` samples."""
        shape = np.zeros(5, np.uintp)
        self._library.binding_get_trace_shape(sample_count, shape)
        column_count, feature_count, step_count, output_count, anomaly_feature_count = shape
        return Trace(
            np.empty((column_count, feature_count), np.int8),
            np.empty((step_count, output_count), np.int8),
            np.empty((step_count, anomaly_feature_count), np.int16),
            np.empty(step_count, np.uint32),
        )

    def trace_signal(
        self,
        signal: NDArray[np.int16],
        kernels: Kernels = Kernels.HOST,
        baseline: bytes | None = None,
    ) -> Trace:
        """Return the intermediate results for `signal`."""
        samples, trace = np.ascontiguousarray(signal, np.int16), self.allocate_trace(len(signal))
        with self._start_detector(kernels, baseline) as detector:
            self._library.binding_trace_signal(detector, samples, len(samples), *trace)
        return trace

    def compute_scores(self, logits: NDArray[np.int8]) -> NDArray[np.int32]:
        """Return the smoothed softmax [step, class] of a trace's logits, out of SCORE_ONE."""
        scores = np.empty(logits.shape, np.int32)
        self._library.binding_compute_scores(logits, len(logits), scores)
        return scores

    def compute_values(self, outputs: NDArray[np.int8]) -> NDArray[np.float64]:
        """Return a regression's value [step] from a trace's logits, as tinyml_get_value does."""
        return np.asarray(self._value_offset + self._value_step * outputs[:, 0], np.float64)

    def compute_golden_checksums(self) -> list[int]:
        """Return the checksums of the self-test that the firmware repeats at boot."""
        checksums = np.empty(256, np.uint32)
        with self._start_detector(Kernels.PORTABLE) as detector:
            count = self._library.binding_compute_golden_checksums(detector, checksums)
        return [*map(int, checksums[:count])]

    def compute_anomaly_distances(
        self, anomaly: AnomalyModel, anomaly_features: NDArray[np.int16]
    ) -> NDArray[np.uint32]:
        """Return the distance [window] of features [window, feature] from the nearest cluster."""
        tables = [np.array(table, np.int16) for table in anomaly.pack_tables().values()]
        addresses = [table.ctypes.data if table.size else None for table in tables]
        model = _CAnomalyModel(*addresses, *np.shape(anomaly.centres))
        features = np.ascontiguousarray(anomaly_features, np.int16)
        distances = np.empty(len(features), np.uint32)
        self._library.binding_compute_anomaly_distances(model, features, len(features), distances)
        return distances

    def replay_rule(
        self,
        rule: DecisionRule,
        logits: NDArray[np.int8],
        distances: NDArray[np.uint32],
        step_counts: list[int],
    ) -> tuple[NDArray[np.void], NDArray[np.int32]]:
        """Apply any decision rule to the concatenated traces of several signals.

        Args:
            logits: [step, class].
            distances: [step].
            step_counts: The length of each signal's trace.

        Returns:
            The events, of SPAN_DTYPE, and the index of each event's signal.
        """
        thresholds, lengths = np.array(rule.thresholds, np.int32), np.array(step_counts, np.int32)
        c_rule = _CRule(**{**dict(rule), "thresholds": thresholds.ctypes.data})
        capacity = len(logits) + 1
        spans, signal_indices = np.empty(capacity, SPAN_DTYPE), np.empty(capacity, np.int32)
        count = self._library.binding_replay_rule(
            c_rule, logits, distances, lengths, len(lengths), spans, signal_indices
        )
        return spans[:count], signal_indices[:count]
