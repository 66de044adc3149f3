"""Holds recordings in memory as a front end's frames, before their normalization."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from tqdm import tqdm

from pipeline.datasets.corpus import Corpus
from pipeline.features.base import FrontEnd

QUIET_FRAME_COUNT = 16  # per recording; they represent its background noise


class FrameBank:
    """The concatenated frames of many recordings.

    Args:
        signals: Each is [sample, channel], and at least one frame long.
        lengths: The signals' sample counts.
    """

    def __init__(
        self, signals: Iterable[NDArray[np.int16]], lengths: Sequence[int], front_end: FrontEnd
    ) -> None:
        # These tensors are indexed by recording.
        self.frame_counts = (
            1 + (torch.tensor(lengths) - front_end.frame_length) // front_end.hop_length
        )
        self.frame_starts = self.frame_counts.cumsum(0) - self.frame_counts
        self.quiet_indices = torch.empty(len(lengths), QUIET_FRAME_COUNT, dtype=torch.long)
        self.peak_levels = torch.empty(len(lengths))  # the largest sum of a frame's values
        for index, signal in enumerate(tqdm(signals, "frames", len(lengths), disable=None)):
            frames = front_end.compute_frames(torch.from_numpy(signal).float())
            if index == 0:
                self.frames = torch.empty(int(self.frame_counts.sum()), frames.shape[1])
            start, levels = int(self.frame_starts[index]), frames.sum(1)
            self.frames[start : start + len(frames)] = frames
            ranks = torch.linspace(0, len(frames) / 5, QUIET_FRAME_COUNT).long()
            self.quiet_indices[index] = start + levels.argsort(stable=True)[ranks]
            self.peak_levels[index] = levels.max()

    @classmethod
    def from_corpus(cls, corpus: Corpus, front_end: FrontEnd) -> FrameBank:
        entries = corpus.index.entries
        return cls(map(corpus.read_signal, entries), [entry.length for entry in entries], front_end)

    def get_recording(self, index: int) -> Tensor:
        """Return one recording's frames [frame, value]."""
        return self.frames[self.frame_starts[index] :][: self.frame_counts[index]]

    def gather_frames(self, indices: Tensor) -> Tensor:
        """Return the frames [..., value] at `indices` of any shape."""
        return self.frames.index_select(0, indices.flatten()).view(*indices.shape, -1)

    def sample_quiet_indices(self, recordings: Tensor) -> Tensor:
        """Return, for each of `recordings`, the index of a frame in its quietest fifth."""
        return self.quiet_indices[recordings, torch.randint(QUIET_FRAME_COUNT, recordings.shape)]

    def read_audio(
        self, recordings: Tensor, positions: Tensor, mask: Tensor | bool = True
    ) -> Tensor:
        """Return the frames [..., band] nearest to `positions` in `recordings`, of the same shape.

        Background noise replaces frames outside the recording, and those where `mask` is false.
        """
        positions = positions.round().long()
        is_valid = (positions >= 0) & (positions < self.frame_counts[recordings]) & mask
        indices = self.frame_starts[recordings] + positions
        return self.gather_frames(indices.where(is_valid, self.sample_quiet_indices(recordings)))
