"""Runs the calibrated model over a task's data, for the report's charts and error examples."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from pipeline.compiler.cost import count_macs, estimate_instructions
from pipeline.compiler.schedule import Loop, ScheduledLayer
from pipeline.datasets.corpus import Corpus
from pipeline.evaluation.embedding import build_embedding_points
from pipeline.evaluation.label_errors import compute_probe_features, estimate_true_classes
from pipeline.evaluation.media import downsample_channels, encode_mp3, render_spectrogram
from pipeline.evaluation.sampling import count_samples, sample_negatives, subsample_corpus
from pipeline.evaluation.scoring import CONFIDENCE_BIN_COUNT
from pipeline.evaluation.streaming_inference import DetectedEvents, StreamingOutputs, build_stream
from pipeline.runtime.bindings import Runtime
from pipeline.runtime.bundle import Bundle
from pipeline.schemas.decision import SCORE_ONE, Decision
from pipeline.schemas.error_analysis import (
    ErrorAnalysis,
    ErrorExample,
    LayerCost,
    OperatingPoint,
    ReliabilityBin,
    ThresholdSweep,
)

MAX_TRAINING_NEGATIVE_COUNT = 1000  # recordings per class that are checked for label errors
MAX_EXAMPLE_COUNT = 6  # per type of error
EXAMPLE_MARGIN_S = 0.25  # on each side of a window
MIN_LABEL_ERROR_PROBABILITY = 0.1  # low, since checking a label costs less than missing an error
# From 0.5, the minimum in calibration, with geometrically decreasing distance to 1.
SWEEP_THRESHOLDS = np.rint(SCORE_ONE * (1 - np.geomspace(0.5, 0.0005, 56))).astype(int).tolist()


@dataclass(frozen=True)
class ClassProbabilities:
    """The model's probabilities on a split, at the fitted temperature and before smoothing."""

    split: str
    outputs: StreamingOutputs
    bundle: Bundle

    def compute_at_steps(self, steps: NDArray[np.int64]) -> NDArray[np.float64]:
        """Return [step, class]."""
        scale = self.bundle.plan.graph.output.scale / self.bundle.decision.temperature
        return np.asarray(softmax(self.outputs.logits[steps] * scale, axis=1))

    @cached_property
    def by_window(self) -> NDArray[np.float64]:
        """[scored window, class]"""
        return self.compute_at_steps(self.outputs.window_steps)

    def compute_reliability(self) -> list[ReliabilityBin]:
        """Return the non-empty bins. Classes are weighted equally, as in the calibration error."""
        labels, confidence = self.outputs.window_labels, self.by_window.max(axis=1)
        is_correct = self.by_window.argmax(axis=1) == labels
        weights, bins = 1 / np.bincount(labels)[labels], np.ceil(confidence * CONFIDENCE_BIN_COUNT)
        return [
            ReliabilityBin(
                confidence=round(np.average(confidence[in_bin], weights=weights[in_bin]), 4),
                accuracy=round(np.average(is_correct[in_bin], weights=weights[in_bin]), 4),
                windows=in_bin.sum(),
            )
            for in_bin in (bins == bin_index for bin_index in np.unique(bins))
        ]


class ErrorCandidate(NamedTuple):
    """A step at which the model and the label disagree."""

    severity: float
    probabilities: ClassProbabilities
    entry_index: int
    step: int  # numbered through the whole split
    predicted: int
    confidence: float  # the probability of `predicted`


def find_false_alarms(
    probabilities: ClassProbabilities, events: DetectedEvents
) -> Iterator[ErrorCandidate]:
    """Yield each false alarm at the step of its highest probability."""
    for index in np.flatnonzero(events.is_false_alarm):
        entry_index, label = events.entry_indices[index], events.labels[index]
        steps = np.arange(events.first_steps[index], events.last_steps[index] + 1)
        steps += probabilities.outputs.start_steps[entry_index]
        scores = probabilities.compute_at_steps(steps)[:, label]
        step = steps[scores.argmax()]
        yield ErrorCandidate(scores.max(), probabilities, entry_index, step, label, scores.max())


def find_misses(
    probabilities: ClassProbabilities, events: DetectedEvents
) -> Iterator[ErrorCandidate]:
    """Yield target windows with no correct event. A lower target probability is more severe."""
    outputs, labels = probabilities.outputs, probabilities.outputs.window_labels
    is_detected = events.find_overlapped_windows(events.is_correct)
    for index in np.flatnonzero((labels < outputs.corpus.index.targets) & ~is_detected):
        scores = probabilities.by_window[index]
        entry_index, step = outputs.window_entries[index], outputs.window_steps[index]
        severity, predicted = -scores[labels[index]], int(scores.argmax())
        yield ErrorCandidate(severity, probabilities, entry_index, step, predicted, scores.max())


def find_misclassified_windows(probabilities: ClassProbabilities) -> Iterator[ErrorCandidate]:
    """Yield the windows whose top class is not their label, regardless of any event."""
    outputs, scores = probabilities.outputs, probabilities.by_window
    for index in np.flatnonzero(scores.argmax(axis=1) != outputs.window_labels):
        entry_index, step = outputs.window_entries[index], outputs.window_steps[index]
        predicted, confidence = int(scores[index].argmax()), scores[index].max()
        yield ErrorCandidate(confidence, probabilities, entry_index, step, predicted, confidence)


def find_label_errors(splits: Sequence[ClassProbabilities]) -> Iterator[ErrorCandidate]:
    """Yield the recordings whose label may be wrong. The outputs need their `window_inputs`."""
    recordings, inputs = [], []  # each recording is its split and the indices of its windows
    for split in splits:
        outputs = split.outputs
        assert outputs.window_inputs is not None
        offsets = np.flatnonzero(np.diff(outputs.window_entries)) + 1
        indices = np.arange(len(outputs.window_entries))
        recordings += [(split, windows) for windows in np.split(indices, offsets)]
        inputs.append(outputs.window_inputs)
    row_count = splits[0].bundle.plan.graph.input.hwc_shape[0]
    window_inputs = np.concatenate(inputs)
    features = compute_probe_features(window_inputs.reshape(len(window_inputs), row_count, -1))
    offsets = np.cumsum([len(windows) for _, windows in recordings[:-1]])
    labels = np.array([s.outputs.labels[s.outputs.window_entries[w[0]]] for s, w in recordings])
    posteriors = estimate_true_classes(
        np.array([part.mean(axis=0) for part in np.split(features, offsets)]),
        labels,
        np.log([split.by_window[windows].mean(axis=0) + 1e-9 for split, windows in recordings]),
        is_training=np.array([split.split == "train" for split, _ in recordings]),
    )
    for (split, windows), label, posterior in zip(recordings, labels, posteriors, strict=True):
        if (severity := 1 - posterior[label]) >= MIN_LABEL_ERROR_PROBABILITY:
            predicted = int(np.where(np.arange(len(posterior)) == label, 0, posterior).argmax())
            index = windows[split.by_window[windows, predicted].argmax()]
            location = split.outputs.window_entries[index], split.outputs.window_steps[index]
            yield ErrorCandidate(severity, split, *location, predicted, posterior[predicted])


def _build_example(candidate: ErrorCandidate, *, has_media: bool) -> ErrorExample:
    _, probabilities, entry_index, step, predicted, confidence = candidate
    outputs, bundle = probabilities.outputs, probabilities.bundle
    corpus, index = outputs.corpus, outputs.corpus.index
    entry, rate_hz = index.entries[entry_index], index.sensor.rate_hz
    _, stream_offset = build_stream(corpus, entry)
    window_end = bundle.get_step_end_sample(step - outputs.start_steps[entry_index]) - stream_offset
    center = window_end - bundle.get_step_end_sample(bundle.warmup_step_count) // 2
    length = min(round((index.window_s + 2 * EXAMPLE_MARGIN_S) * rate_hz), entry.length)
    start = int(np.clip(center - length // 2, 0, entry.length - length))
    signal = corpus.signals[entry.name][start : start + length]
    example = ErrorExample(
        recording=entry.name,
        split=probabilities.split,
        start_s=round(start / rate_hz, 2),
        end_s=round((start + length) / rate_hz, 2),
        label=entry.label,
        kind=entry.kind,
        guess=predicted,
        confidence=round(confidence, 4),
    )
    if not has_media:
        return example
    if index.sensor.kind != "microphone":
        example.traces = downsample_channels(signal, index.sensor.channels)
    else:
        example.spectrogram = render_spectrogram(signal, rate_hz)
        example.sound = encode_mp3(signal, rate_hz)
    return example


def select_worst_examples(
    candidates: Iterable[ErrorCandidate], max_count: int | None = MAX_EXAMPLE_COUNT
) -> list[ErrorExample]:
    """Return the most severe errors in descending order, at most one per recording.

    Only the first MAX_EXAMPLE_COUNT have media.
    """
    by_recording: dict[tuple[str, int], ErrorCandidate] = {}
    for candidate in sorted(candidates, key=lambda candidate: -candidate.severity):
        by_recording.setdefault((candidate.probabilities.split, candidate.entry_index), candidate)
    return [
        _build_example(candidate, has_media=rank < MAX_EXAMPLE_COUNT)
        for rank, candidate in enumerate(list(by_recording.values())[:max_count])
    ]


def _evaluate_operating_point(
    outputs: StreamingOutputs, decision: Decision, runtime: Runtime
) -> OperatingPoint:
    events = DetectedEvents.from_outputs(outputs, decision, runtime)
    recalls, is_negative = events.compute_recalls(), outputs.window_labels >= decision.rule.targets
    is_false_positive = events.find_overlapped_windows(events.is_false_alarm)[is_negative]
    return OperatingPoint(
        threshold=decision.rule.thresholds[0],
        recall=round(float(np.mean(recalls)), 4),
        found=[round(recall, 4) for recall in recalls],
        false_alarms=int(outputs.is_hourly[events.entry_indices[events.is_false_alarm]].sum()),
        others_firing=round(is_false_positive.mean(), 4) if is_false_positive.size else None,
    )


def sweep_thresholds(
    outputs: StreamingOutputs, decision: Decision, runtime: Runtime
) -> ThresholdSweep:
    """Replay the rule with only its threshold changed, until recall and false alarms are 0."""
    calibrated = _evaluate_operating_point(outputs, decision, runtime)
    points = [calibrated]
    for threshold in SWEEP_THRESHOLDS:
        if threshold == calibrated.threshold:
            continue
        rule = decision.rule.model_copy(update={"thresholds": [threshold] * decision.rule.targets})
        candidate = decision.model_copy(update={"rule": rule})
        points.append(_evaluate_operating_point(outputs, candidate, runtime))
        if not (points[-1].recall or points[-1].false_alarms):
            break
    points.sort(key=lambda point: point.threshold)
    hours = outputs.hours[outputs.is_hourly].sum()
    return ThresholdSweep(stops=points, chosen=points.index(calibrated), hours=hours)


def compute_layer_costs(bundle: Bundle) -> list[LayerCost]:
    """Return for each layer the cost of a plan with only that layer, minus an empty plan's."""
    by_name: dict[str, list[ScheduledLayer]] = defaultdict(list)
    for loop in bundle.plan.loops:
        for scheduled in loop.scheduled_layers:
            by_name[scheduled.layer.name].append(scheduled)
    plans = {
        name: replace(bundle.plan, loops=[Loop(layers, {})]) for name, layers in by_name.items()
    }
    overhead = estimate_instructions(replace(bundle.plan, loops=[]))
    return [
        LayerCost(
            name=name,
            macs_per_second=round(count_macs(plan) / bundle.step_s),
            instructions_per_second=round((estimate_instructions(plan) - overhead) / bundle.step_s),
            flash_bytes=plan.flash_bytes,
        )
        for name, plan in plans.items()
    ]


def analyze_errors(
    train: Corpus, validation: Corpus, test: Corpus, bundle: Bundle, runtime: Runtime
) -> ErrorAnalysis:
    """Analyze a task. The threshold sweep excludes `test`, so that nobody tunes on it."""
    corpora = {
        "train": train.select(train.scored_entries),
        "validation": validation,
        "test": test.select(test.scored_entries),
    }
    probabilities, fractions = {}, {}
    for split, corpus in corpora.items():
        subset = subsample_corpus(
            sample_negatives(corpus, MAX_TRAINING_NEGATIVE_COUNT) if split == "train" else corpus
        )
        outputs = StreamingOutputs.from_corpus(subset, bundle, runtime, keep_inputs=True)
        probabilities[split] = ClassProbabilities(split, outputs, bundle)
        fractions[split] = count_samples(subset) / count_samples(corpus)
    outputs = probabilities["validation"].outputs
    events = DetectedEvents.from_outputs(outputs, bundle.decision, runtime)
    splits = list(probabilities.values())
    suspects = select_worst_examples(find_label_errors(splits), max_count=None)
    return ErrorAnalysis(
        heard=fractions,
        sweep=sweep_thresholds(outputs, bundle.decision, runtime),
        reliability={
            split: probabilities[split].compute_reliability() for split in ("validation", "test")
        },
        points=build_embedding_points(outputs, bundle),
        layers=compute_layer_costs(bundle),
        false_alarms=select_worst_examples(find_false_alarms(probabilities["validation"], events)),
        misses=select_worst_examples(find_misses(probabilities["validation"], events)),
        misclassified=select_worst_examples(
            error
            for split in ("validation", "test")
            for error in find_misclassified_windows(probabilities[split])
        ),
        suspects=suspects,
        suspect_count=len(suspects),
        judged_count=sum(len(np.unique(split.outputs.window_entries)) for split in splits),
    )
