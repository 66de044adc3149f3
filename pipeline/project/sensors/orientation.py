"""Tests whether motion classes differ in orientation, which the default IMU features omit."""

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import GroupKFold, cross_val_predict

from pipeline.common.accuracy import compute_balanced_accuracy
from pipeline.datasets.corpus import Corpus

MAX_WINDOWS_PER_RECORDING = 8
MIN_ACCURACY_GAIN = 0.03  # that justifies a model which needs a fixed mounting orientation


def _summarize_series(series: NDArray[np.float64]) -> list[float]:
    """Summarize [time, feature] by its spread, its rate of change and the mean of each third."""
    third_means = [third.mean(0) for third in np.array_split(series, 3)]
    change, deviation = np.abs(np.diff(series, axis=0)).mean(0), series.std(0)
    return list(np.ravel([deviation, change, change / (deviation + 1), *third_means]))


def _summarize_window(window: NDArray[np.float64]) -> tuple[list[float], list[float]]:
    """Return the rotation-invariant features, and the same with oriented features appended."""
    mean = window.mean(0)
    up = mean[:3] / (np.linalg.norm(mean[:3]) + 1)
    components = [
        component
        for vectors in np.hsplit(window - mean, 2)
        for component in (vectors @ up, np.linalg.norm(np.cross(vectors, up), axis=1))
    ]
    invariant = _summarize_series(np.column_stack(components))
    return invariant, [*invariant, *_summarize_series(window - mean), *up]


def is_orientation_informative(corpus: Corpus, window_s: float) -> bool:
    """Return whether oriented features improve a small forest, cross-validated by group.

    Args:
        corpus: It must exclude the test split, since the result selects parameters.
    """
    length, rows = round(window_s * corpus.index.sensor.rate_hz), []
    for entry in corpus.index.entries:
        signal = corpus.read_signal(entry).astype(float)
        window_count = int(np.clip(len(signal) // length, 1, MAX_WINDOWS_PER_RECORDING))
        for start in np.linspace(0, max(len(signal) - length, 0), window_count).astype(int):
            summaries = _summarize_window(signal[start : start + length])
            rows.append((*summaries, entry.label, entry.group))
    invariant, oriented, names, groups = zip(*rows, strict=True)
    labels, folds = np.unique(names, return_inverse=True)[1], GroupKFold(min(5, len(set(groups))))
    forest = ExtraTreesClassifier(50, class_weight="balanced", random_state=0)
    invariant_accuracy, oriented_accuracy = (
        compute_balanced_accuracy(
            labels, cross_val_predict(forest, np.array(features), labels, groups=groups, cv=folds)
        )
        for features in (invariant, oriented)
    )
    return oriented_accuracy > invariant_accuracy + MIN_ACCURACY_GAIN
