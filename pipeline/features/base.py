"""The base classes of the front ends, and the arithmetic that they share.

A front end computes frames, each from one segment of the signal, and normalizes them to features.
The normalization is causal unless the front end is windowed. One int8 step is FEATURE_SCALE.
A feature of zero means no activity, and is the padding before the start of a signal.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from pipeline.schemas.interface import FEATURE_SCALE, FilterbankTables, FrontendTables

POWER_FLOOR = 64  # added before the logarithm; about the quantization noise of int16 in one band


class FrontEnd(ABC):
    """Converts int16 signals [sample, channel] to float features."""

    feature_count: int  # per frame
    frame_length: int  # in samples
    hop_length: int  # samples between frames
    warmup_frame_count: int  # until the normalization has converged
    zero_point: int  # of the int8 features

    @property
    def framing(self) -> tuple[int, int]:
        """The samples per column of features on the device, and the samples between columns."""
        return self.frame_length, self.hop_length

    @abstractmethod
    def compute_frames(self, signal: Tensor) -> Tensor:
        """Convert [..., sample, channel] to frames [..., frame, value], before normalization."""

    @abstractmethod
    def _normalize_frames(self, frames: Tensor) -> Tensor: ...

    @abstractmethod
    def build_tables(self) -> FrontendTables:
        """Return the constants for this front end's implementation in C."""

    def compute_features(self, frames: Tensor) -> Tensor:
        """Normalize [batch, frame, value] to [batch, frame, feature], clamped to int8's range."""
        low, high = ((limit - self.zero_point) * FEATURE_SCALE for limit in (-128, 127))
        return self._normalize_frames(frames).clamp(low, high)

    def __call__(self, signal: NDArray[np.int16]) -> Tensor:
        """Return the features [column, feature] of a whole signal, as the device frames it."""
        frames = self.compute_frames(torch.from_numpy(signal).float())
        return self.compute_features(frames[None])[0]

    def extract_windows(
        self, signal: NDArray[np.int16], centers: Sequence[int], frame_count: int
    ) -> Tensor:
        """Return features [window, frame, feature] around each sample index in `centers`."""
        features = pad(self(signal), (0, 0, frame_count, frame_count))
        starts = [
            frame_count + (center - self.frame_length // 2) // self.hop_length - frame_count // 2
            for center in centers
        ]
        return torch.stack([features[start : start + frame_count] for start in starts])

    def quantize_features(self, features: Tensor) -> NDArray[np.int8]:
        """Return features of any shape as the int8 values that the model takes."""
        return (features / FEATURE_SCALE + self.zero_point).round().to(torch.int8).numpy()


class WindowedFrontEnd(FrontEnd):
    """Normalizes over a whole window, whose flattened features are one column on the device."""

    warmup_frame_count = zero_point = 0
    window_length: int  # in samples
    step_length: int  # samples between windows
    window_frame_count: int
    row_count: int  # of a window's features

    @property
    def framing(self) -> tuple[int, int]:
        return self.window_length, self.step_length

    def _compute_window_features(self, windows: Tensor) -> Tensor:
        """Convert [window, sample, channel] to [window, row, feature]."""
        return self.compute_features(self.compute_frames(windows))

    def _pad_to_window(self, signal: NDArray[np.int16]) -> Tensor:
        padding = max(self.window_length - len(signal), 0)
        return pad(torch.from_numpy(signal).float(), (0, 0, 0, padding))

    def __call__(self, signal: NDArray[np.int16]) -> Tensor:
        windows = self._pad_to_window(signal).unfold(0, self.window_length, self.step_length).mT
        return self._compute_window_features(windows).flatten(1)

    def extract_windows(
        self, signal: NDArray[np.int16], centers: Sequence[int], frame_count: int
    ) -> Tensor:
        samples, length = self._pad_to_window(signal), self.window_length
        starts = np.clip(np.array(centers) - length // 2, 0, len(samples) - length)
        windows = torch.stack([samples[start : start + length] for start in starts])
        return self._compute_window_features(windows)


def compute_running_mean(values: Tensor, time_constant: int) -> Tensor:
    """Average [batch, frame, value] over frames: cumulatively, then as an exponential average.

    Args:
        time_constant: In frames. It is also the length of the cumulative part.
    """
    counts = torch.arange(1, min(time_constant, values.shape[1]) + 1, device=values.device)
    means = [values[:, :time_constant].cumsum(1) / counts[:, None]]
    for index in range(time_constant, values.shape[1]):
        means.append(means[-1][:, -1:].lerp(values[:, index : index + 1], 1 / time_constant))
    return torch.cat(means, 1)


def compute_z_scores(values: Tensor, dim: int | tuple[int, ...], min_deviation: float) -> Tensor:
    """Standardize over `dim`. `min_deviation` is added in quadrature, so a constant gives zeros."""
    centered = values - values.mean(dim, keepdim=True)
    square_sums = centered.square().sum(dim, keepdim=True)
    variances = square_sums / (values.numel() // square_sums.numel() - 1)
    return centered * (variances + min_deviation**2).rsqrt()


def build_sine_table(fft_size: int) -> list[int]:
    """Return three quarters of a sine whose period is `fft_size` entries, in Q31."""
    angles = (2 * math.pi * index / fft_size for index in range(fft_size * 3 // 4))
    return [round(math.sin(angle) * (2**31 - 1)) for angle in angles]


def build_filterbank_tables(filters: Tensor, window: Tensor) -> FilterbankTables:
    """Return the tables of `filters` [band, bin], which omit the Nyquist bin."""
    bins_by_band = [weights.nonzero()[:, 0] for weights in filters]
    return FilterbankTables(
        window=(window * 2**30).round().int().tolist(),
        sine=build_sine_table(len(window)),
        first_bin=[int(bins[0]) for bins in bins_by_band],
        bin_count=[len(bins) for bins in bins_by_band],
        weights=(filters[filters > 0] * 2**15).round().int().tolist(),
        floor=POWER_FLOOR,
    )
