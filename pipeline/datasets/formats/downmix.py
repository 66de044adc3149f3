"""Mixes channels to mono: their mean, or a single channel wherever the mean would cancel them.

A miswired or differential microphone records one signal with opposite polarities. Selecting a
channel preserves it and, unlike inverting a channel, cannot cancel any other signal.
"""

from functools import reduce

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

WINDOW_SAMPLE_COUNT = 8192  # each window is mixed separately
CROSSFADE_SAMPLE_COUNT = 256  # at the start of a window whose mix differs from the previous one
# The energy of the channels' sum, over the sum of their energies, is 1 for independent channels and
# 0 for opposite ones. Below this ratio they cancel: for two at one level, a correlation of -0.75.
MIN_ENERGY_RATIO = 0.25


def _compute_energies(signals: Floats) -> NDArray[np.float64]:
    """Return the energy along the last axis, without the DC offset. `np.var` is much slower."""
    values = signals.astype(np.float64)
    dc_energies = values.sum(-1) ** 2 / values.shape[-1]
    return np.asarray(np.maximum(np.vecdot(values, values) - dc_energies, 0))


class Downmixer:
    """Mixes the consecutive blocks of one signal.

    The result is independent of the block size, if that is a multiple of WINDOW_SAMPLE_COUNT.
    """

    def __init__(self) -> None:
        self.channel_index: int | None = None  # of the previous window; None selects the mean
        self.is_first_window = True

    def mix_block(self, samples: Floats) -> Floats:
        """Return the mono mix of `samples` [time, channel], at the same scale."""
        if samples.shape[1] == 1:
            return samples[:, 0]
        channels = np.ascontiguousarray(samples.T)
        mono: Floats = reduce(np.add, channels) * (1 / len(channels))
        for start in range(0, len(mono), WINDOW_SAMPLE_COUNT):
            window = slice(start, start + WINDOW_SAMPLE_COUNT)
            mono[window] = self._mix_window(channels[:, window], mono[window])
        return mono

    def _mix_window(self, channels: Floats, mean: Floats) -> Floats:
        previous = mean if self.channel_index is None else channels[self.channel_index]
        if len(mean) < CROSSFADE_SAMPLE_COUNT and not self.is_first_window:
            return previous  # too few samples to estimate a correlation
        previous_index, self.channel_index = (
            self.channel_index,
            self._select_channel(channels, mean),
        )
        current = mean if self.channel_index is None else channels[self.channel_index]
        if self.channel_index != previous_index and not self.is_first_window:
            gains = np.minimum(np.arange(len(mean), dtype=np.float32) / CROSSFADE_SAMPLE_COUNT, 1)
            current = gains * current + (1 - gains) * previous
        self.is_first_window = False
        return current

    def _select_channel(self, channels: Floats, mean: Floats) -> int | None:
        energies = _compute_energies(channels)
        if _compute_energies(mean) * len(channels) ** 2 >= MIN_ENERGY_RATIO * energies.sum():
            return None
        # Alternating between channels of similar energy would invert the polarity each time.
        is_loud = energies >= energies.max() / 2
        if self.channel_index is not None and is_loud[self.channel_index]:
            return self.channel_index
        return int(is_loud.argmax())
