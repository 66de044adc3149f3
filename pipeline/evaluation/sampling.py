"""Reproducible samples of a corpus, for analyses that need not see all of it."""

from collections import Counter, defaultdict

import numpy as np

from pipeline.datasets.corpus import Corpus
from pipeline.schemas.corpus import CorpusEntry

MAX_SPLIT_DURATION_S = 3 * 3600  # bounds the time that the analysis takes
MIN_STRATUM_DURATION_S = 60  # per class and source, so that rare ones are represented


def count_samples(corpus: Corpus) -> int:
    """Return the total length of the recordings."""
    return sum(entry.length for entry in corpus.index.entries)


def _truncate_entry(entry: CorpusEntry, max_length: int, window_length: int) -> CorpusEntry:
    """Keep the start of a long recording, and at least one of its windows."""
    length = max(max_length, min(entry.centres, default=0) + window_length)
    if entry.windows == "whole" or length >= entry.length:
        return entry
    centers = [center for center in entry.centres if center + window_length // 2 <= length]
    return entry.model_copy(update={"length": length, "centres": centers})


def subsample_corpus(corpus: Corpus, max_duration_s: float = MAX_SPLIT_DURATION_S) -> Corpus:
    """Return a random sample of about `max_duration_s`, stratified by source and class."""
    index, rate_hz = corpus.index, corpus.index.sensor.rate_hz
    fraction = max_duration_s * rate_hz / count_samples(corpus)
    if fraction >= 1:
        return corpus
    strata, selected = defaultdict(list), []
    for entry_index in np.random.default_rng(0).permutation(len(index.entries)):
        entry = index.entries[entry_index]
        strata[entry.source, entry.label].append(entry)
    for entries in strata.values():
        total_length = sum(entry.length for entry in entries)
        quota = max(round(fraction * total_length), MIN_STRATUM_DURATION_S * rate_hz)
        for entry in entries:
            if quota > 0:
                selected.append(_truncate_entry(entry, quota, round(index.window_s * rate_hz)))
                quota -= entry.length
    return corpus.select(selected)


def sample_negatives(corpus: Corpus, max_count: int) -> Corpus:
    """Keep all recordings of targets, and at most `max_count` random ones of each other class."""
    entries, counts, indices = corpus.index.entries, Counter[int](), []
    for index in np.random.default_rng(0).permutation(len(entries)):
        counts[label := entries[index].label] += 1
        if label < corpus.index.targets or counts[label] <= max_count:
            indices.append(index)
    return corpus.select([entries[index] for index in sorted(indices)])
