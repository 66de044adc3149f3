"""Measures designs with a small forest, cross-validated by group, in seconds instead of minutes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.model_selection import GroupKFold, cross_val_predict

from pipeline.common.accuracy import compute_r_squared
from pipeline.datasets.corpus import Corpus, interpolate_values
from pipeline.datasets.formats.readers import Signal, to_int16
from pipeline.datasets.formats.resampling import resample_series
from pipeline.datasets.formats.time_series import Series
from pipeline.features.base import FrontEnd
from pipeline.project.sensors.designs import Design
from pipeline.schemas.corpus import CorpusEntry

WINDOW_COUNT, TREE_COUNT, FOLD_COUNT = 1200, 40, 4


def _summarize_frames(frames: NDArray[np.float32]) -> NDArray[np.float32]:
    """Summarize [frame, feature] by its level, its variation and its trend."""
    quarter = max(len(frames) // 4, 1)
    first, last = frames[:quarter].mean(0), frames[-quarter:].mean(0)
    change = np.abs(np.diff(frames, axis=0, prepend=frames[:1])).mean(0)
    return np.concatenate([frames.mean(0), frames.std(0), change, last, last - first])


def _resample_signal(signal: Signal, input_rate_hz: int, output_rate_hz: int) -> Signal:
    if input_rate_hz == output_rate_hz:
        return signal
    blocks = resample_series(Series.from_array(signal, input_rate_hz), output_rate_hz)
    return to_int16(np.concatenate([block for _, block in blocks]))


@dataclass(frozen=True)
class Probe:
    """Scores every design on windows with the same ends.

    Args:
        corpus: It must exclude the test split, since the result selects parameters.
    """

    corpus: Corpus
    min_window_s: float  # of signal before an end

    @cached_property
    def _ends(self) -> list[tuple[CorpusEntry, int]]:
        index = self.corpus.index
        min_length = max(round(self.min_window_s * index.sensor.rate_hz), 1)
        max_count = max(WINDOW_COUNT // len(index.entries), 1)
        return [
            (entry, int(end))
            for entry in index.entries
            for end in np.linspace(
                entry.length,
                min(min_length, entry.length),
                np.clip(2 * entry.length // min_length, 1, max_count),
            )
        ]

    def _summarize_window(
        self, entry: CorpusEntry, end: int, design: Design, front_end: FrontEnd
    ) -> NDArray[np.float32]:
        rate_hz = self.corpus.index.sensor.rate_hz
        start = max(end - round(design.window_s * rate_hz), 0)
        signal = np.array(self.corpus.signals[entry.name][start:end])
        signal = _resample_signal(signal, rate_hz, design.sensor.rate_hz)
        padding = max(front_end.frame_length - len(signal), 0)
        return _summarize_frames(front_end(np.pad(signal, [(padding, 0), (0, 0)], "edge")).numpy())

    def measure_error(self, design: Design, front_end: FrontEnd) -> float:
        """Return the mean probability of a wrong class, or a regression's unexplained variance."""
        features = np.array([self._summarize_window(*end, design, front_end) for end in self._ends])
        groups: Sequence[str] = [entry.group for entry, _ in self._ends]
        folds = GroupKFold(min(FOLD_COUNT, len(set(groups))))
        if self.corpus.index.objective == "regression":
            values = np.array([interpolate_values(e, np.array(end - 1)) for e, end in self._ends])
            forest = ExtraTreesRegressor(TREE_COUNT, max_features=0.3, random_state=0)
            predicted = cross_val_predict(forest, features, values, groups=groups, cv=folds)
            return 1 - compute_r_squared(values, predicted)
        labels = np.unique([entry.label for entry, _ in self._ends], return_inverse=True)[1]
        probabilities = np.zeros((len(labels), labels.max() + 1))
        for train, held_out in folds.split(features, groups=groups):
            forest = ExtraTreesClassifier(TREE_COUNT, class_weight="balanced", random_state=0)
            forest.fit(features[train], labels[train])
            cells = np.ix_(held_out, forest.classes_)
            probabilities[cells] = forest.predict_proba(features[held_out])
        correct = probabilities[np.arange(len(labels)), labels]
        return float(1 - np.mean(np.bincount(labels, correct) / np.bincount(labels)))
