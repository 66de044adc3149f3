"""A decoded split: one file of concatenated signals, and its index."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pipeline.schemas.corpus import CorpusEntry, CorpusIndex
from pipeline.schemas.interface import ValueScale
from pipeline.schemas.manifest import SPLITS, FoldAssignment

SAMPLES_FILE_NAME, INDEX_FILE_NAME = "samples.i16", "index.json"


class _MappedSignals(Mapping[str, NDArray[np.int16]]):
    """Memory-maps a signal only while it is in use, so that a whole split is never resident."""

    def __init__(self, indices: Mapping[Path, CorpusIndex]) -> None:
        self._locations = {
            entry.name: (directory, entry.start, entry.length, index.sensor.channel_count)
            for directory, index in indices.items()
            for entry in index.entries
        }

    def __getitem__(self, name: str) -> NDArray[np.int16]:
        directory, start, length, channel_count = self._locations[name]
        offset_bytes, shape = 2 * channel_count * start, (length, channel_count)
        return np.asarray(np.memmap(directory / SAMPLES_FILE_NAME, "<i2", "r", offset_bytes, shape))

    def __iter__(self) -> Iterator[str]:
        return iter(self._locations)

    def __len__(self) -> int:
        return len(self._locations)


@dataclass(frozen=True)
class Corpus:
    """Recordings with their labels and their samples."""

    index: CorpusIndex
    signals: Mapping[str, NDArray[np.int16]]  # [time, channel], by entry name

    @classmethod
    def open(cls, *directories: Path) -> Self:
        """Open one packed split, or several splits of one task as a single corpus."""
        indices = {path: CorpusIndex.load(path / INDEX_FILE_NAME) for path in directories}
        entries = [entry for index in indices.values() for entry in index.entries]
        return cls(indices[directories[0]], _MappedSignals(indices)).select(entries)

    def read_signal(self, entry: CorpusEntry) -> NDArray[np.int16]:
        """Return a copy of the first `entry.length` samples, as [time, channel]."""
        return np.array(self.signals[entry.name][: entry.length])

    def select(self, entries: list[CorpusEntry]) -> Self:
        """Return a corpus of only `entries`, without copying their signals."""
        return replace(self, index=self.index.model_copy(update={"entries": entries}))

    @property
    def scored_entries(self) -> list[CorpusEntry]:
        """The entries that count toward accuracy."""
        return [entry for entry in self.index.entries if entry.scored]


def open_fold(fold: FoldAssignment, prepared_directory: Path) -> list[Corpus]:
    """Return a fold's train, validation and test corpora, selected from the task's three splits."""
    corpus = Corpus.open(*(prepared_directory / split for split in SPLITS))
    entries = corpus.index.entries
    return [
        corpus.select([entry for entry in entries if fold.splits.get(entry.name) == split])
        for split in SPLITS
    ]


def interpolate_values(
    entry: CorpusEntry, sample_indices: NDArray[np.int64]
) -> NDArray[np.float64]:
    """Return a regression's target at samples of `entry`."""
    assert entry.values
    positions = np.linspace(0, entry.length - 1, len(entry.values))
    return np.asarray(np.interp(sample_indices, positions, entry.values))


def measure_value_scale(train: Corpus) -> ValueScale:
    """Return the mean and the standard deviation of a regression's target."""
    values = np.concatenate([entry.values or [] for entry in train.index.entries])
    return ValueScale(mean=values.mean(), deviation=values.std() if np.ptp(values) else 1)
