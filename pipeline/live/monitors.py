"""Finds faults in captured audio: clipping, digital silence and lost samples."""

from math import inf, log10
from typing import NamedTuple

import numpy as np

from pipeline.datasets.formats.downmix import Floats

MIN_LEVEL_DBFS = -96.0
CLIPPING_AMPLITUDE = 0.999
CLIPPING_HOLD_S = 2  # clipping that recurs within this time is one episode
MIN_SILENCE_S = 2
LOSS_WINDOW_S = 1
MIN_LOSS_S = 0.1  # a smaller step in latency can be a backend that resizes its buffer


class InputWarning(NamedTuple):
    kind: str  # "clipping", "silence" or "lost_samples"
    message: str


CLIPPING_WARNING = InputWarning("clipping", "the input is clipping: lower its gain")
SILENCE_WARNING = InputWarning(
    "silence",
    "the input is digital silence: check that the microphone is not muted, and that this terminal "
    "has permission to use it",
)


def convert_to_dbfs(amplitude: float) -> float:
    """Return the level of an amplitude, for which 1 is full scale."""
    return 20 * log10(max(amplitude, 10 ** (MIN_LEVEL_DBFS / 20)))


class LevelMonitor:
    """Measures consecutive blocks. The levels are those of the latest block's loudest channel."""

    def __init__(self, rate_hz: int) -> None:
        self.rate_hz = rate_hz
        self.rms_dbfs = self.peak_dbfs = MIN_LEVEL_DBFS
        self._time_since_clipping_s, self._time_since_signal_s = inf, 0.0

    @property
    def active_warning(self) -> InputWarning | None:
        if self._time_since_signal_s >= MIN_SILENCE_S:
            return SILENCE_WARNING
        return CLIPPING_WARNING if self._time_since_clipping_s < CLIPPING_HOLD_S else None

    def measure_block(self, samples: Floats) -> InputWarning | None:
        """Measure `samples` [time, channel] in -1..1, and return a warning that they activate."""
        previous_warning, duration_s = self.active_warning, len(samples) / self.rate_hz
        peak = float(np.abs(samples).max())
        self.peak_dbfs = convert_to_dbfs(peak)
        self.rms_dbfs = convert_to_dbfs(float(samples.std(0).max()))  # without the DC offset
        self._time_since_clipping_s += duration_s
        self._time_since_signal_s += duration_s
        if peak >= CLIPPING_AMPLITUDE:
            self._time_since_clipping_s = 0
        if (samples != samples[0]).any():
            self._time_since_signal_s = 0
        return self.active_warning if self.active_warning != previous_warning else None


class LossMonitor:
    """Finds lost samples by comparing their count with the clock: miniaudio reports no overruns.

    A block's lag is its arrival time minus the duration of all samples up to it. Late delivery
    raises the lag briefly, and a loss permanently, so a loss is a step in each window's minimum.
    """

    def __init__(self, rate_hz: int) -> None:
        self.rate_hz = rate_hz
        self._duration_s = 0.0
        self._window = list[tuple[float, float]]()  # each block's arrival time and `_duration_s`
        self._previous_lag_s = inf

    def count_block(self, sample_count: int, arrival_time_s: float) -> InputWarning | None:
        """Return a warning if this block completes a window that follows a loss."""
        self._duration_s += sample_count / self.rate_hz
        self._window.append((arrival_time_s, self._duration_s))
        if np.subtract(self._window[-1], self._window[0]).min() < LOSS_WINDOW_S:
            return None
        lag_s = min(time_s - duration_s for time_s, duration_s in self._window)
        lost_s, self._previous_lag_s, self._window = lag_s - self._previous_lag_s, lag_s, []
        if lost_s < MIN_LOSS_S:
            return None
        return InputWarning("lost_samples", f"about {lost_s:.1f} s of audio was lost")
