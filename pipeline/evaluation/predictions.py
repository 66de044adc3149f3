"""Tables of the results on each window and each recording of a split."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax

from pipeline.datasets.corpus import Corpus
from pipeline.evaluation.streaming_inference import (
    PADDING_S,
    DetectedEvents,
    Perturbation,
    StreamingOutputs,
)
from pipeline.runtime.bindings import Runtime
from pipeline.runtime.bundle import Bundle

type Table = NDArray[Any]  # a structured array


def create_table(**columns: ArrayLike) -> Table:
    """Return a structured array of columns of equal length."""
    arrays = {name: np.asarray(column) for name, column in columns.items()}
    dtype = [(name, array.dtype) for name, array in arrays.items()]
    return np.rec.fromarrays(arrays.values(), dtype)


def _compute_latencies_s(events: DetectedEvents, bundle: Bundle) -> NDArray[np.float64]:
    """Return the time from the end of each clip's sound to its first correct event, or NaN."""
    index, is_correct = events.outputs.corpus.index, events.is_correct
    latencies_s = np.full(len(index.entries), np.nan)
    entry_indices, steps = events.entry_indices[is_correct], events.first_steps[is_correct]
    for entry_index, step in zip(entry_indices, steps, strict=True):
        sound_end = index.entries[entry_index].sound_end
        if sound_end and np.isnan(latencies_s[entry_index]):
            sample_count = bundle.get_step_end_sample(step) - sound_end
            latencies_s[entry_index] = sample_count / index.sensor.rate_hz - PADDING_S
    return latencies_s


@dataclass(frozen=True)
class Predictions:
    """The calibrated detector's results on a split. `from_events` lists the columns."""

    classes: list[str]
    target_count: int
    windows: Table  # one row per scored window
    recordings: Table
    is_anomalous: NDArray[np.bool_]  # [step after the warm-up]; empty without an anomaly model
    anomaly_groups: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, int))  # likewise

    @classmethod
    def from_corpus(
        cls,
        corpus: Corpus,
        bundle: Bundle,
        runtime: Runtime,
        perturbation: Perturbation | None = None,
    ) -> Self:
        """Run the detector on every recording of `corpus`."""
        outputs = StreamingOutputs.from_corpus(corpus, bundle, runtime, perturbation)
        events = DetectedEvents.from_outputs(outputs, bundle.decision, runtime)
        return cls.from_events(events, bundle, runtime)

    @classmethod
    def from_events(cls, events: DetectedEvents, bundle: Bundle, runtime: Runtime) -> Self:
        """Tabulate the `events` of `bundle.decision`, and the outputs that they came from."""
        outputs, index, decision = events.outputs, events.outputs.corpus.index, bundle.decision

        def count_events(event_mask: NDArray[np.bool_]) -> NDArray[np.intp]:
            return np.bincount(events.entry_indices[event_mask], minlength=len(index.entries))

        recordings = create_table(
            source=[entry.source for entry in index.entries],
            kind=[entry.kind for entry in index.entries],
            group=[entry.group for entry in index.entries],
            label=outputs.labels,
            hours=outputs.hours,
            is_negative=outputs.is_negative,
            is_hourly=outputs.is_hourly,
            false_alarm_count=count_events(events.is_false_alarm),
            detection_count=count_events(events.is_correct),
            latency_s=_compute_latencies_s(events, bundle),
        )
        logits = outputs.window_logits * (bundle.plan.graph.output.scale / decision.temperature)
        windows = create_table(
            source=recordings["source"][outputs.window_entries],
            kind=recordings["kind"][outputs.window_entries],
            group=recordings["group"][outputs.window_entries],
            label=outputs.window_labels,
            predicted=logits.argmax(axis=1),
            confidence=softmax(logits, axis=1).max(axis=1),
            is_detected=events.find_overlapped_windows(events.is_correct),
            is_false_positive=events.find_overlapped_windows(events.is_false_alarm),
        )
        is_anomalous, groups = np.zeros(0, bool), np.zeros(0, int)
        if decision.anomaly:
            is_warmed_up = outputs.find_warmed_up_steps(decision.rule.settle)
            features = outputs.anomaly_features[is_warmed_up]
            groups = np.repeat(outputs.groups, outputs.step_counts)[is_warmed_up]
            distances = runtime.compute_anomaly_distances(decision.anomaly, features)
            is_anomalous = distances >= decision.rule.anomaly_threshold
        return cls(index.classes, index.targets, windows, recordings, is_anomalous, groups)

    @classmethod
    def concatenate(cls, parts: Sequence[Predictions]) -> Self:
        """Pool predictions that have the same classes, such as those of several folds."""
        return cls(
            parts[0].classes,
            parts[0].target_count,
            np.concatenate([part.windows for part in parts]),
            np.concatenate([part.recordings for part in parts]),
            np.concatenate([part.is_anomalous for part in parts]),
            # Each part numbers its groups from 0, so the numbers are interleaved.
            np.concatenate([part.anomaly_groups * len(parts) + i for i, part in enumerate(parts)]),
        )
