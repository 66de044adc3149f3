"""Estimates accuracy inflation from leakage, by testing a baseline classifier under two splits."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesClassifier

from pipeline.common.accuracy import compute_balanced_accuracy
from pipeline.datasets.corpus import Corpus
from pipeline.datasets.formats.resampling import MAX_POLLED_RATE_HZ
from pipeline.schemas.corpus import CorpusEntry
from pipeline.schemas.metrics import LeakageEstimate

# Fractions of a window, because long recordings are commonly segmented with overlap.
WINDOW_SHIFTS = (-0.2, -0.1, 0, 0.1, 0.2)
MAX_WINDOW_COUNT = 600  # per class and split
FAST_FRAME_LENGTH, SLOW_FRAME_LENGTH = 256, 16  # in samples


def _compute_features(signal: NDArray[np.int16], frame_length: int) -> NDArray[np.float64]:
    """Return the mean and standard deviation over time of each channel's log band powers."""
    frames = sliding_window_view(signal, min(frame_length, len(signal)), axis=0)[::frame_length]
    power = np.abs(np.fft.rfft(frames * np.hanning(frames.shape[2]), frame_length)) ** 2
    band_edges = np.unique(np.geomspace(1, frame_length // 2, 32).astype(int))
    log_power = np.log1p(np.add.reduceat(power, band_edges, axis=2))
    return np.ravel([log_power.mean(axis=0), log_power.std(axis=0)])


def _extract_windows(corpus: Corpus, entry: CorpusEntry) -> list[NDArray[np.int16]]:
    signal = corpus.signals[entry.name]
    length = min(round(corpus.index.window_s * corpus.index.sensor.rate_hz), len(signal))
    shifts = WINDOW_SHIFTS if entry.windows != "whole" else (0,)
    starts = np.add.outer(entry.centres, np.subtract(shifts, 0.5) * length).astype(int)
    starts = np.unique(starts.clip(0, len(signal) - length))
    return [signal[start : start + length] for start in starts]


def _sample_examples(corpus: Corpus) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    entries, is_fast = corpus.scored_entries, corpus.index.sensor.rate_hz > MAX_POLLED_RATE_HZ
    frame_length = FAST_FRAME_LENGTH if is_fast else SLOW_FRAME_LENGTH
    features, labels, quotas = [], [], [MAX_WINDOW_COUNT] * len(corpus.index.classes)
    for entry_index in np.random.default_rng(0).permutation(len(entries)):
        entry = entries[entry_index]
        max_count = min(quotas[entry.label], MAX_WINDOW_COUNT // 10)
        windows = _extract_windows(corpus, entry)[:max_count]
        features += [_compute_features(window, frame_length) for window in windows]
        labels += [entry.label] * len(windows)
        quotas[entry.label] -= len(windows)
    return np.array(features), np.array(labels)


def estimate_leakage(train: Corpus, test: Corpus) -> LeakageEstimate:
    """Return balanced accuracy on the given split by group, and on a random split of windows."""
    train_features, train_labels = _sample_examples(train)
    test_features, test_labels = _sample_examples(test)
    features = np.concatenate([train_features, test_features])
    labels = np.concatenate([train_labels, test_labels])

    def evaluate_split(is_test: NDArray[np.bool_]) -> float:
        forest = ExtraTreesClassifier(class_weight="balanced", random_state=0)
        forest.fit(features[~is_test], labels[~is_test])
        predictions = forest.predict(features[is_test])
        return round(compute_balanced_accuracy(labels[is_test], predictions), 4)

    is_test = np.arange(len(labels)) >= len(train_labels)
    return LeakageEstimate(
        by_group=evaluate_split(is_test),
        at_random=evaluate_split(np.random.default_rng(0).permutation(is_test)),
    )
