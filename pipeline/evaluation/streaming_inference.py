"""Streams each recording of a split through the C runtime, and replays the decision rule."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pipeline.datasets.corpus import Corpus
from pipeline.datasets.formats.readers import to_int16
from pipeline.evaluation.parallel import map_in_threads
from pipeline.runtime.bindings import Runtime, Trace
from pipeline.runtime.bundle import Bundle
from pipeline.schemas.corpus import CorpusEntry
from pipeline.schemas.decision import Decision

PADDING_S = 1.0  # of noise on each side of a whole clip
NOISE_FLOOR_FRAME_S = 0.05
# Maps a stream [time, channel] and the RMS of the recording in it to a perturbed stream.
type Perturbation = Callable[[NDArray[np.float64], float, np.random.Generator], NDArray[np.float64]]


def _measure_noise_floor(signal: NDArray[np.int16], rate_hz: int) -> float:
    """Return the lowest RMS of any frame. The first frames share the remainder of the samples."""
    length, longer_count = divmod(len(signal), round(len(signal) / rate_hz / NOISE_FLOOR_FRAME_S))
    head, tail = np.split(signal, [longer_count * (length + 1)])
    frame_sets = head.reshape(-1, length + 1), tail.reshape(-1, length)
    return float(min(frames.std(axis=1).min(initial=np.inf) for frames in frame_sets))


def build_stream(
    corpus: Corpus, entry: CorpusEntry, perturbation: Perturbation | None = None
) -> tuple[NDArray[np.int16], int]:
    """Return an entry's stream [time, channel], and the sample at which the recording starts.

    A device never receives a word in isolation, so a whole clip is padded with white noise at
    the level of its quietest frame.
    """
    signal, rate_hz = corpus.read_signal(entry), corpus.index.sensor.rate_hz
    stream, offset = signal, 0
    if entry.windows == "whole":
        level, offset = _measure_noise_floor(signal, rate_hz), round(PADDING_S * rate_hz)
        noise = np.random.default_rng(entry.length).normal(signal.mean(), level, (2, offset, 1))
        stream = np.concatenate([to_int16(noise[0]), signal, to_int16(noise[1])])
    if perturbation:
        rng = np.random.default_rng(list(entry.name.encode()))
        stream = to_int16(perturbation(stream.astype(float), float(signal.std()), rng))
    return stream, offset


@dataclass(frozen=True)
class StreamingOutputs:
    """The model's outputs on a split. Steps are numbered through the concatenated recordings."""

    corpus: Corpus
    logits: NDArray[np.int8]  # [step, class]
    anomaly_features: NDArray[np.int16]  # [step, feature]
    step_counts: list[int]  # [recording]
    window_steps: NDArray[np.int64]  # [scored window]: its step
    window_entries: NDArray[np.int64]  # [scored window]: the index of its recording
    half_window_step_count: int
    window_inputs: NDArray[np.int8] | None = None  # [scored window, column, feature]

    @classmethod
    def from_corpus(
        cls,
        corpus: Corpus,
        bundle: Bundle,
        runtime: Runtime,
        perturbation: Perturbation | None = None,
        *,
        keep_inputs: bool = False,
    ) -> Self:
        """Run the front end and the model on every recording, restarting them for each.

        Args:
            keep_inputs: Whether to set `window_inputs`.
        """

        def trace_entry(entry: CorpusEntry) -> tuple[CorpusEntry, Trace, int]:
            stream, offset = build_stream(corpus, entry, perturbation)
            return entry, runtime.trace_signal(stream), offset

        logits, anomaly_features, windows, inputs, start_step = [], [], [], [], 0
        results = map_in_threads(trace_entry, corpus.index.entries, "inference")
        for entry_index, (entry, trace, offset) in enumerate(results):
            step_count = len(trace.logits)
            steps = [
                min(max(bundle.find_nearest_step(offset + center), 0), step_count - 1)
                for center in (entry.centres if entry.scored and step_count else ())
            ]
            windows += [(start_step + step, entry_index) for step in steps]
            if keep_inputs and steps:
                inputs.append(bundle.extract_step_windows(trace.columns)[steps])
            logits.append(trace.logits)
            anomaly_features.append(trace.anomaly_features)
            start_step += step_count
        window_steps, window_entries = np.array(windows).T
        return cls(
            corpus,
            np.concatenate(logits),
            np.concatenate(anomaly_features),
            [*map(len, logits)],
            window_steps,
            window_entries,
            half_window_step_count=round(corpus.index.window_s / 2 / bundle.step_s),
            window_inputs=np.concatenate(inputs) if inputs else None,
        )

    @cached_property
    def start_steps(self) -> NDArray[np.int64]:
        """Each recording's first step."""
        return np.cumsum([0, *self.step_counts[:-1]])

    @cached_property
    def labels(self) -> NDArray[np.int64]:
        """Each recording's class."""
        return np.array([entry.label for entry in self.corpus.index.entries])

    @cached_property
    def groups(self) -> NDArray[np.int64]:
        """Each recording's group, numbered in order of name."""
        names = [entry.group for entry in self.corpus.index.entries]
        return np.unique(names, return_inverse=True)[1]

    @cached_property
    def hours(self) -> NDArray[np.float64]:
        """Each recording's duration."""
        lengths = np.array([entry.length for entry in self.corpus.index.entries])
        return np.asarray(lengths / self.corpus.index.sensor.rate_hz / 3600)

    @property
    def window_labels(self) -> NDArray[np.int64]:
        return self.labels[self.window_entries]

    @property
    def window_logits(self) -> NDArray[np.int8]:
        return self.logits[self.window_steps]

    @cached_property
    def is_negative(self) -> NDArray[np.bool_]:
        """For each recording, whether an event of the wrong class in it is a false alarm.

        Target recordings are excluded, because one bird may well sing in another's recording.
        If every class is a target, all recordings are included.
        """
        is_non_target = self.labels >= self.corpus.index.targets
        return is_non_target if is_non_target.any() else ~is_non_target

    @cached_property
    def is_hourly(self) -> NDArray[np.bool_]:
        """For each recording, whether it is a negative that counts in false alarms per hour.

        An hour of whole clips contains thousands of hard negatives, so their false positives are
        counted per clip instead, unless there are no continuous negatives.
        """
        is_continuous = [entry.windows != "whole" for entry in self.corpus.index.entries]
        is_hourly = self.is_negative & is_continuous
        return is_hourly if is_hourly.any() else self.is_negative

    def find_warmed_up_steps(self, warmup_step_count: int) -> NDArray[np.bool_]:
        """Return a mask of the steps at least `warmup_step_count` into their recording."""
        start_steps = np.repeat(self.start_steps, self.step_counts)
        return np.arange(len(self.logits)) - start_steps >= warmup_step_count


@dataclass(frozen=True)
class DetectedEvents:
    """The events of a decision rule on a split. Each array is [event]."""

    outputs: StreamingOutputs
    labels: NDArray[np.int32]
    entry_indices: NDArray[np.int32]
    first_steps: NDArray[np.int64]  # relative to the start of the recording
    last_steps: NDArray[np.int64]

    @classmethod
    def from_outputs(cls, outputs: StreamingOutputs, decision: Decision, runtime: Runtime) -> Self:
        """Replay the C runtime's decision rule, without running the model again."""
        distances = np.zeros(len(outputs.logits), np.uint32)
        if anomaly_model := decision.anomaly:
            distances = runtime.compute_anomaly_distances(anomaly_model, outputs.anomaly_features)
        spans, entry_indices = runtime.replay_rule(
            decision.rule, outputs.logits, distances, outputs.step_counts
        )
        return cls(outputs, spans["label"], entry_indices, spans["first_step"], spans["last_step"])

    @property
    def is_correct(self) -> NDArray[np.bool_]:
        return np.asarray(self.labels == self.outputs.labels[self.entry_indices])

    @property
    def is_false_alarm(self) -> NDArray[np.bool_]:
        is_target = self.labels < self.outputs.corpus.index.targets
        return self.outputs.is_negative[self.entry_indices] & ~self.is_correct & is_target

    def find_overlapped_windows(self, event_mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return a mask of the scored windows that an event in `event_mask` overlaps."""
        outputs, margin = self.outputs, self.outputs.half_window_step_count
        is_covered = np.zeros(len(outputs.logits), bool)
        columns = self.entry_indices, self.first_steps, self.last_steps
        for index, first_step, last_step in zip(*(c[event_mask] for c in columns), strict=True):
            recording_view = is_covered[outputs.start_steps[index] :][: outputs.step_counts[index]]
            recording_view[max(first_step - margin, 0) : last_step + margin + 1] = True
        return is_covered[outputs.window_steps]

    def compute_recalls(self) -> list[np.float64]:
        """Return, for each target, the fraction of its windows that a correct event overlaps."""
        is_detected = self.find_overlapped_windows(self.is_correct)
        labels, target_count = self.outputs.window_labels, self.outputs.corpus.index.targets
        return [is_detected[labels == label].mean() for label in range(target_count)]
