"""Voice conversion: warps an utterance's spectral envelope, and applies it to a new excitation.

Arrays are [frequency, frame]. Each perturbation is drawn anew, and exceeds the variation between
real speakers, so that they fall inside the training distribution.
"""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d, map_coordinates, uniform_filter1d
from scipy.signal import istft, stft
from scipy.special import expit

from pipeline.datasets.synthetic.signals import RATE_HZ, Signal

HOP_LENGTH, BIN_COUNT = 100, 257
STFT_OPTIONS = {"nperseg": 4 * HOP_LENGTH, "noverlap": 3 * HOP_LENGTH, "nfft": 2 * (BIN_COUNT - 1)}
BIN_HZ = np.linspace(0, RATE_HZ / 2, BIN_COUNT)[:, None]
ONSET_FRAME_COUNT = 12


def convert_voice(
    rng: Generator, utterance: Signal, source_pitch_hz: float, target_pitch_hz: float
) -> Signal:
    """Return `utterance` at about `target_pitch_hz`, with matching formants and random timing."""
    envelope_db, voicing = _analyze_utterance(utterance, source_pitch_hz)
    frames = _sample_time_warp(rng, len(voicing))
    bins = _sample_formant_warp(rng, len(frames), (target_pitch_hz / source_pitch_hz) ** 0.25)
    envelope_db = map_coordinates(
        envelope_db, np.broadcast_arrays(bins, frames), order=1, mode="nearest"
    )
    voicing = np.interp(frames, np.arange(len(voicing)), voicing)
    envelope_db += _sample_timbre_db(rng, envelope_db, voicing)
    spectra = _generate_excitation(rng, target_pitch_hz, voicing) * 10 ** (envelope_db / 20)
    return np.asarray(istft(spectra, **STFT_OPTIONS)[1])


def _compute_stft(sound: Signal) -> NDArray[np.complex128]:
    return np.asarray(stft(sound, **STFT_OPTIONS)[2])


def _sample_curve(rng: Generator, length: int, knot_count: int) -> Signal:
    """Return a piecewise linear curve through standard normal values."""
    positions = np.linspace(0, knot_count - 1, length)
    return np.interp(positions, np.arange(knot_count), rng.normal(size=knot_count))


def _analyze_utterance(utterance: Signal, pitch_hz: float) -> tuple[Signal, Signal]:
    """Return the spectral envelope in dB, and each frame's voicing from 0 to 1."""
    power = abs(_compute_stft(np.pad(utterance, 2 * HOP_LENGTH))) ** 2 + 1e-13
    low_power, high_power = power[BIN_HZ[:, 0] < 1000].sum(0), power[BIN_HZ[:, 0] > 3000].sum(0)
    smoothed = uniform_filter1d(power, int(pitch_hz / BIN_HZ[1, 0]) | 1, axis=0, mode="mirror")
    envelope_db = 10 * np.log10(gaussian_filter1d(smoothed, 1, axis=0).clip(1e-13))
    return envelope_db, expit(10 * np.log10(low_power / high_power) / 3)


def _sample_time_warp(rng: Generator, frame_count: int) -> Signal:
    """Return each output frame's input frame. The tempo varies, and is slower at the onset."""
    length = int(frame_count * np.exp(rng.uniform(-0.45, 0.1)))
    onset_slowdown = rng.uniform(0, 1.2) * np.exp(-np.arange(length) / ONSET_FRAME_COUNT)
    positions = np.cumsum(np.exp(0.5 * _sample_curve(rng, length, 5) - onset_slowdown))
    return np.asarray(np.interp(positions, positions[[0, -1]], [0, frame_count - 1]))


def _sample_formant_warp(rng: Generator, frame_count: int, scale: float) -> Signal:
    """Return each output bin's input bin. All formants move by `scale`, and each by a jitter."""
    static, dynamic = (_sample_curve(rng, BIN_COUNT, 12)[:, None] for _ in range(2))
    jitter = np.exp(0.065 * static + 0.05 * dynamic * _sample_curve(rng, frame_count, 3))
    return np.asarray(np.arange(BIN_COUNT)[:, None] / (scale * jitter))


def _sample_timbre_db(rng: Generator, envelope_db: Signal, voicing: Signal) -> Signal:
    """Return gains that sharpen and tilt vowel spectra, and reshape those of fricatives."""
    contrast_db = rng.uniform(0, 0.6) * (envelope_db - gaussian_filter1d(envelope_db, 16, axis=0))
    vowel_db = contrast_db - rng.uniform(-1, 5) * np.log2(1 + BIN_HZ / 700)
    fricative_db = rng.normal(-8, 8.5) + 5 * _sample_curve(rng, BIN_COUNT, 6)[:, None]
    overall_db = 5 * (
        _sample_curve(rng, BIN_COUNT, 10)[:, None] + _sample_curve(rng, len(voicing), 4)
    )
    return np.asarray(overall_db + voicing * vowel_db + (1 - voicing) * fricative_db)


def _generate_excitation(
    rng: Generator, pitch_hz: float, voicing: Signal
) -> NDArray[np.complex128]:
    """Return flat spectra: pulses on a random pitch contour where voiced, and noise elsewhere."""
    length = (len(voicing) - 1) * HOP_LENGTH
    declination = rng.normal(0.1, 0.15) * np.linspace(1, -1, length)
    jitter = rng.uniform(0, 0.03) * _sample_curve(rng, length, len(voicing))
    contour_hz = pitch_hz * np.exp(
        rng.normal(0, 0.1) + 0.1 * _sample_curve(rng, length, 4) + declination + jitter
    )
    phase, harmonic_count = 2 * np.pi * np.cumsum(contour_hz) / RATE_HZ, RATE_HZ / 2 // contour_hz
    # This is the sum of `harmonic_count` cosines in closed form, scaled to unit power.
    pulses = np.sin((harmonic_count + 0.5) * phase) / np.sin(phase / 2) - 1
    pulse_spectra = _compute_stft(pulses / np.sqrt(2 * harmonic_count))
    periodicity = voicing * expit((rng.uniform(2000, 6000) - BIN_HZ) / 800)
    noise_spectra = _compute_stft(rng.normal(size=length))
    return np.asarray(
        np.sqrt(periodicity) * pulse_spectra + np.sqrt(1 - periodicity) * noise_spectra
    )
