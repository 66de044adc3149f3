"""The windows of a regression, which may begin before a recording does."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pipeline.common.errors import PipelineError
from pipeline.datasets.corpus import Corpus, interpolate_values
from pipeline.features.base import FrontEnd
from pipeline.schemas.interface import MIN_WINDOW_FRACTION, ValueScale

MAX_SAMPLE_WINDOW_COUNT = 4000


@dataclass(frozen=True)
class ValueWindows:
    """A split's features, and a window that ends at each frame after the warm-up."""

    features: Tensor  # [frame, feature], of all recordings
    ends: Tensor  # [window]: its last frame
    lengths: Tensor  # [window]: the frames of its recording, up to its end
    values: Tensor  # [window], standardized
    frame_count: int  # of a window

    @classmethod
    def from_corpus(
        cls, corpus: Corpus, front_end: FrontEnd, frame_count: int, scale: ValueScale
    ) -> Self:
        """Raise PipelineError if every recording ends within the warm-up."""
        entries = corpus.index.entries
        features = [front_end(corpus.read_signal(entry)) for entry in entries]
        indices = [np.arange(len(frames)) for frames in features]
        values = [
            interpolate_values(entry, frames * front_end.hop_length + front_end.frame_length - 1)
            for entry, frames in zip(entries, indices, strict=True)
        ]
        standardized = torch.tensor((np.concatenate(values) - scale.mean) / scale.deviation).float()
        lengths = torch.tensor(np.concatenate(indices)) + 1
        ends = (lengths > MIN_WINDOW_FRACTION * frame_count).nonzero()[:, 0]
        if not len(ends):
            raise PipelineError("a split's recordings are too short: lower prepare.window_s")
        columns = ends, lengths[ends], standardized[ends]
        return cls(torch.cat(features), *columns, frame_count)

    def gather_windows(self, indices: Tensor) -> tuple[Tensor, Tensor]:
        """Return features [window, frame, feature], and each frame's age [frame, 1]."""
        ages = torch.arange(self.frame_count).flip(0)
        return self.features[(self.ends[indices, None] - ages).clamp(min=0)], ages[:, None]

    def sample_evenly(self) -> tuple[Tensor, Tensor]:
        """Return the padded features and the values of a bounded sample of the windows."""
        count = min(MAX_SAMPLE_WINDOW_COUNT, len(self.ends))
        indices = torch.linspace(0, len(self.ends) - 1, count, dtype=torch.float64).long()
        features, ages = self.gather_windows(indices)
        return features * (ages < self.lengths[indices, None, None]), self.values[indices]
