"""Reads a sample of a dataset's signals, and measures what scales their features."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

from pipeline.datasets.corpus import Corpus
from pipeline.datasets.packing import pack_corpus
from pipeline.params.sources import LayoutParams
from pipeline.params.task import DataParams, PrepareParams, SourceUsage
from pipeline.project.audit.dataset_inspection import DatasetInspection
from pipeline.project.bandwidth import measure_loss
from pipeline.schemas.manifest import Recording

MAX_VALUE_COUNT, MAX_RECORDING_COUNT = 25_000_000, 300  # of a sample
MIN_RECORDING_COUNT = 10  # of each class in a sample, whatever their size
MAX_MOVEMENT_HZ, MAX_EXCERPT_S = 8, 30
# A channel drifts if the means of a file's parts rarely cross their median, and never jump.
DRIFT_PART_COUNT, MAX_CROSSING_COUNT, MAX_JUMP_FRACTION = 16, 4, 0.4


def read_sample(
    inspection: DatasetInspection,
    root_directory: Path,
    recordings: Sequence[Recording],
    window_s: float,
) -> Corpus:
    """Return evenly spaced recordings of each class, in memory."""
    sensor, labels = inspection.sensor, sorted({recording.label for recording in recordings})
    value_count = sum(item.seconds for item in recordings) * sensor.rate_hz * sensor.channel_count
    fraction = min(MAX_VALUE_COUNT / value_count, MAX_RECORDING_COUNT / len(recordings), 1)
    selected = set[int]()
    for label in labels:
        indices = [index for index, item in enumerate(recordings) if item.label == label]
        count = max(round(fraction * len(indices)), MIN_RECORDING_COUNT)
        selected.update(indices[int(i)] for i in np.linspace(0, len(indices) - 1, count))
    sources, keys = {inspection.source: SourceUsage(windows="every")}, inspection.objective_keys
    data = DataParams.model_construct(sensor=sensor, sources=sources, **keys or {"targets": labels})
    with TemporaryDirectory() as directory:
        pack_corpus(
            [recordings[index] for index in sorted(selected)],
            root_directory,
            data,
            PrepareParams(window_s=window_s, rotate=False),
            Path(directory),
            {inspection.source: LayoutParams(**inspection.layout)},
        )
        corpus = Corpus.open(Path(directory))
        signals = {entry.name: corpus.read_signal(entry) for entry in corpus.index.entries}
    return replace(corpus, signals=signals)


def measure_channels(corpus: Corpus) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return each channel's mean and standard deviation, in samples."""
    signals = list(corpus.signals.values())
    lengths, means = [*map(len, signals)], np.array([signal.mean(0) for signal in signals])
    mean, variances = np.average(means, 0, lengths), [signal.var(0) for signal in signals]
    return mean, np.sqrt(np.average(variances + (means - mean) ** 2, 0, lengths))


def is_mostly_vibration(corpus: Corpus) -> bool:
    """Return whether most of the signals' energy is at frequencies that people do not move at."""
    rate_hz = corpus.index.sensor.rate_hz
    excerpts = [signal[: MAX_EXCERPT_S * rate_hz] for signal in corpus.signals.values()]
    energies = np.array([excerpt[:, :3].var(0).sum() for excerpt in excerpts])
    fractions = [measure_loss(item, rate_hz, MAX_MOVEMENT_HZ).fraction for item in excerpts]
    return bool(energies @ fractions > energies.sum() / 2)


def measure_drift(corpus: Corpus, recordings: Sequence[Recording]) -> NDArray[np.float64]:
    """Return each channel's range in samples if it drifts within a file, and else 0.

    Such a channel, like the temperature of a machine that warms up, has not shown its normal range.
    """
    signals_by_file = defaultdict(list)
    for recording in recordings:
        if recording.name in corpus.signals:
            signals_by_file[recording.file].append(corpus.signals[recording.name])
    ranges = np.zeros(corpus.index.sensor.channel_count)
    for signal in map(np.concatenate, signals_by_file.values()):
        if len(signal) >= DRIFT_PART_COUNT:
            means = np.array([part.mean(0) for part in np.array_split(signal, DRIFT_PART_COUNT)])
            crossing_counts = np.diff(means > np.median(means, 0), axis=0).sum(0)
            is_gradual = np.abs(np.diff(means, axis=0)).max(0) < MAX_JUMP_FRACTION * np.ptp(
                means, 0
            )
            is_drifting = is_gradual & (crossing_counts <= MAX_CROSSING_COUNT)
            ranges = np.maximum(ranges, is_drifting * np.ptp(means, 0))
    return ranges
