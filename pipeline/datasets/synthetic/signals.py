"""Signal helpers of the generators: levels, filters, colored noise, drift and tones."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Signal = NDArray[np.float64]
Recordings = Iterator[tuple[str, Signal]]  # a path in the source's directory, and its samples

RATE_HZ = 16_000
MIN_GROUP_COUNT = 6  # per class at any scale, so that it can be divided into three splits


def scale_count(count: int, scale: float) -> int:
    """Return `count * scale`, rounded, and at least MIN_GROUP_COUNT."""
    return max(MIN_GROUP_COUNT, round(count * scale))


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def make_time_axis(duration_s: float) -> Signal:
    """Return the time in seconds of each sample at RATE_HZ."""
    return np.linspace(0, duration_s, round(duration_s * RATE_HZ), endpoint=False)


def normalize_level(sound: Signal, rms_db: float) -> Signal:
    """Scale `sound` to an RMS level in dB relative to 1."""
    return sound * float(10 ** (rms_db / 20) / np.sqrt(np.mean(sound**2)))


def apply_filter(sound: Signal, get_gain: Callable[[Signal], NDArray[np.inexact]]) -> Signal:
    """Apply a real or complex gain that is a function of frequency in Hz."""
    fft_size = 1 << (len(sound) - 1).bit_length()  # an FFT of any other size can be slow
    frequencies_hz = np.linspace(0, RATE_HZ / 2, fft_size // 2 + 1)
    return np.fft.irfft(np.fft.rfft(sound, fft_size) * get_gain(frequencies_hz))[: len(sound)]


def generate_colored_noise(
    rng: Generator, sample_count: int, slope: float, rms_db: float = 0
) -> Signal:
    """Return noise whose power falls as 1 / f**slope: 0 is white, 1 is pink and 2 is brown."""
    noise = apply_filter(rng.normal(size=sample_count), lambda hz: (hz + 50) ** (-slope / 2))
    return normalize_level(noise, rms_db)


def generate_drift(rng: Generator, times_s: Signal, max_hz: float) -> Signal:
    """Return a smooth random curve of about unit variance, with no frequency above `max_hz`."""
    rates_hz, phases = rng.uniform(0.1, 1, 4) * max_hz, rng.uniform(0, 2 * np.pi, 4)
    sinusoids = np.sin(2 * np.pi * np.outer(times_s, rates_hz) + phases)
    return np.asarray(sinusoids.sum(axis=1) / np.sqrt(2))


def generate_tone(pitch_hz: Signal, harmonic_count: int = 1, falloff: float = 0.5) -> Signal:
    """Return a tone with a pitch per sample. Harmonics that would alias are omitted.

    Args:
        falloff: The amplitude of each harmonic relative to the previous one.
    """
    phase = 2 * np.pi * np.cumsum(pitch_hz) / RATE_HZ
    sound = np.zeros(len(pitch_hz))
    for k in range(1, harmonic_count + 1):
        sound += falloff ** (k - 1) * np.sin(k * phase) * (k * pitch_hz < RATE_HZ / 2)
    return sound
