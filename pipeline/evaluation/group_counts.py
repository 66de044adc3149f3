"""Validation results by group, and digests of the data, for paired tests between runs."""

import hashlib
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pipeline.schemas.metrics import GroupCounts, MetricName

if TYPE_CHECKING:  # `tinyml compare` starts faster without them
    from pipeline.datasets.corpus import Corpus
    from pipeline.evaluation.predictions import Predictions


def compute_corpus_digest(corpus: Corpus) -> str:
    """Return 16 hex digits that depend on the samples, labels, groups and window positions.

    The index file is not hashed, because it also changes with its format and the window length.
    """
    index = corpus.index
    digest = hashlib.sha256(str(index.classes[: index.targets]).encode())
    for entry in index.entries:
        label = index.classes[entry.label]
        fields = entry.group, label, entry.length, entry.windows, entry.centres, entry.scored
        digest.update(str(fields).encode())
        digest.update(corpus.read_signal(entry).tobytes())
    return digest.hexdigest()[:16]


def count_by_group(predictions: Predictions, train: Corpus, validation: Corpus) -> GroupCounts:
    """Aggregate the `predictions` on `validation` by group and class."""
    recordings, window_rows, false_alarm_rows = predictions.recordings, [], []
    for group_index, group in enumerate(np.unique(recordings["group"])):
        group_windows = predictions.windows[predictions.windows["group"] == group]
        for label in np.unique(group_windows["label"]):
            windows = group_windows[group_windows["label"] == label]
            correct_count = np.sum(windows["predicted"] == label)
            detected_count = windows["is_detected"].sum()
            window_rows.append((group_index, label, len(windows), correct_count, detected_count))
        negatives = recordings[recordings["is_hourly"] & (recordings["group"] == group)]
        if negatives.size:
            hours = round(negatives["hours"].sum(), 7)
            false_alarm_rows.append((group_index, hours, negatives["false_alarm_count"].sum()))
    return GroupCounts(
        train_digest=compute_corpus_digest(train),
        validation_digest=compute_corpus_digest(validation),
        targets=predictions.target_count,
        windows=window_rows,
        false_alarms=false_alarm_rows,
    )


def compute_group_contributions(
    counts: GroupCounts, metric_name: MetricName
) -> NDArray[np.float64]:
    """Return one term for each group that affects the metric. Their sum is the metric."""
    if metric_name == "false_alarms_per_hour":
        _, hours, false_alarm_counts = np.array(counts.false_alarms).T
        return np.asarray(false_alarm_counts / hours.sum())
    rows = np.array(counts.windows)
    if metric_name == "recall":
        rows = rows[rows[:, 1] < counts.targets]
    groups, labels, window_counts, correct_counts, detected_counts = rows.T
    success_counts = detected_counts if metric_name == "recall" else correct_counts
    fractions = success_counts / np.bincount(labels, window_counts)[labels]
    return np.asarray(np.bincount(groups, fractions)[np.unique(groups)] / len(np.unique(labels)))
