"""Cuts recordings into blocks, and identifies a signal by its content."""

import hashlib

import numpy as np

from pipeline.datasets.formats.readers import LoadedSegments, Signal


def split_into_blocks(segments: LoadedSegments, min_length: float) -> LoadedSegments:
    """Divide each segment into equal parts of at least `min_length` samples, if it is that long."""
    blocks = []
    for start, signal in segments:
        for block in np.array_split(signal, max(int(len(signal) / max(min_length, 1)), 1)):
            blocks.append((start, block))
            start += len(block)
    return blocks


def compute_signal_digest(signal: Signal) -> str:
    """Return 16 hex digits."""
    return hashlib.sha256(np.ascontiguousarray(signal).data).hexdigest()[:16]
