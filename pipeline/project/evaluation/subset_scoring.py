"""Scores a corpus with the pipeline's metrics, and lists each recording's result."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from pipeline.datasets.corpus import Corpus
from pipeline.evaluation.class_mapping import detect_corpus_events, prepare_for_scoring
from pipeline.evaluation.intervals import compute_bootstrap_interval
from pipeline.evaluation.predictions import Predictions, Table
from pipeline.evaluation.scoring import compute_split_metrics
from pipeline.evaluation.streaming_inference import DetectedEvents
from pipeline.project.evaluation.results import ClassRecall, ConfusionMatrix, SubsetMetrics
from pipeline.project.evaluation.task import ExportedTask
from pipeline.schemas.metrics import Interval


def _compute_interval(windows: Table, is_success: Table) -> Interval:
    return compute_bootstrap_interval(is_success, windows["label"], windows["group"])


def _compute_confusion(windows: Table, classes: list[str]) -> ConfusionMatrix:
    """The last of `classes` is ANY_NEGATIVE, which the model never predicts."""
    matrix = ConfusionMatrix(actual=[], predicted=classes[:-1], counts=[], fractions_ci95=[])
    for label in np.unique(windows["label"]):
        rows = windows[windows["label"] == label]
        counts = np.bincount(rows["predicted"], minlength=len(matrix.predicted)).tolist()
        zero_interval = _compute_interval(rows, np.zeros(len(rows), bool))
        matrix.actual.append(classes[label])
        matrix.counts.append(counts)
        matrix.fractions_ci95.append(
            [
                _compute_interval(rows, rows["predicted"] == index) if count else zero_interval
                for index, count in enumerate(counts)
            ]
        )
    return matrix


def _compute_class_recalls(windows: Table, targets: list[str]) -> dict[str, ClassRecall]:
    return {
        name: ClassRecall(
            recall=round(rows["is_detected"].mean(), 4),
            recall_ci95=_compute_interval(rows, rows["is_detected"]),
        )
        for label, name in enumerate(targets)
        if (rows := windows[windows["label"] == label]).size
    }


def _list_recording_results(
    events: DetectedEvents, predictions: Predictions, labels: list[str]
) -> dict[str, dict[str, Any]]:
    """Return fields of RecordingResult, by recording name. `labels` names the events' classes."""
    entries, windows = events.outputs.corpus.index.entries, predictions.windows
    event_counts = [Counter[str]() for _ in entries]
    for index, label in zip(events.entry_indices, events.labels, strict=True):
        event_counts[index][labels[label]] += 1
    window_counts, correct_counts, detected_counts = (
        np.bincount(events.outputs.window_entries[mask], minlength=len(entries)).tolist()
        for mask in (..., windows["predicted"] == windows["label"], windows["is_detected"])
    )
    results = {}
    for index, (entry, row) in enumerate(zip(entries, predictions.recordings, strict=True)):
        counts, is_target = (
            event_counts[index].most_common(),
            entry.label < predictions.target_count,
        )
        is_negative = row["is_negative"]
        results[entry.name] = {
            "predicted": counts[0][0] if counts else "",
            "events": "; ".join(f"{name}: {count}" for name, count in counts),
            "window_count": window_counts[index],
            "correct_window_count": correct_counts[index],
            "detected_window_count": detected_counts[index] if is_target else None,
            "false_alarm_count": int(row["false_alarm_count"]) if is_negative else None,
        }
    return results


def score_subset(
    task: ExportedTask, corpus: Corpus
) -> tuple[SubsetMetrics, dict[str, dict[str, Any]]]:
    """Return the metrics of `corpus`, and RecordingResult fields by recording name."""
    entries = corpus.index.entries
    every_window = corpus.select([entry.model_copy(update={"scored": True}) for entry in entries])
    events = detect_corpus_events(every_window, task.bundle, task.runtime)
    raw_predictions = Predictions.from_events(events, task.bundle, task.runtime)
    is_exhaustive = task.bundle.interface.is_exhaustive
    predictions = prepare_for_scoring(raw_predictions, is_exhaustive=is_exhaustive)
    recording_results = _list_recording_results(events, predictions, task.runtime.labels)

    is_scored = np.array([entry.scored for entry in entries])[events.outputs.window_entries]
    is_scored |= not is_scored.any()
    windows = predictions.windows[is_scored]
    split_metrics = compute_split_metrics(replace(predictions, windows=windows))
    if split_metrics.false_alarms is None:
        split_metrics.false_alarms, split_metrics.negative_hours = 0, 0.0
    metrics = SubsetMetrics(
        **dict(split_metrics),
        recording_count=len(entries),
        group_count=len({entry.group for entry in entries}),
        recall_by_class=_compute_class_recalls(windows, task.targets),
        confusion=_compute_confusion(raw_predictions.windows[is_scored], predictions.classes),
    )
    return metrics, recording_results
