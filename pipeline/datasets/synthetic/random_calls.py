"""Synthesizes the calls of random, imaginary animals: whistles, trills, buzzes and hoots."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from pipeline.datasets.synthetic.signals import RATE_HZ, sample_log_uniform

CONTROL_RATE_HZ = 1000  # of the pitch and the envelope
MAX_SYLLABLE_TYPE_COUNT, HARMONIC_COUNT = 4, 6
CONTOUR_ORDERS = np.array([1, 2, 3, 5])  # half periods of the cosines in a syllable's pitch

type Curve = NDArray[np.floating]


def _interpolate_evenly(values: Curve, length: int) -> Curve:
    return np.interp(np.linspace(0, len(values) - 1, length), np.arange(len(values)), values)


def _generate_controls(rng: Generator, duration_s: float) -> tuple[Curve, Curve]:
    """Return the pitch in Hz and the envelope of a phrase that cycles through a few syllables."""
    times_s = np.arange(0, duration_s, 1 / CONTROL_RATE_HZ)

    def generate_curve(point_count: int, deviation: float) -> Curve:
        return _interpolate_evenly(rng.normal(0, deviation, point_count), len(times_s))

    rate_hz = sample_log_uniform(rng, 0.3, 16) * np.exp(generate_curve(3, rng.uniform(0, 0.4)))
    phase, indices = np.modf(rate_hz.cumsum() / CONTROL_RATE_HZ + rng.random())
    type_count = rng.integers(MAX_SYLLABLE_TYPE_COUNT) + 1
    types, progress = indices.astype(int) % type_count, phase / rng.uniform(0.2, 0.95)

    shape = type_count, len(CONTOUR_ORDERS)
    depths = rng.normal(0, sample_log_uniform(rng, 0.01, 0.4), shape) / CONTOUR_ORDERS**1.3
    angles = np.pi * np.outer(progress, CONTOUR_ORDERS) + rng.uniform(0, 2 * np.pi, shape)[types]
    vibrato = np.sin(2 * np.pi * sample_log_uniform(rng, 6, 120) * times_s)
    log_pitch = (
        (depths[types] * np.cos(angles)).sum(1)
        + rng.normal(0, sample_log_uniform(rng, 0.01, 0.25), type_count)[types]
        + generate_curve(4, sample_log_uniform(rng, 0.01, 0.15))
        + vibrato * sample_log_uniform(rng, 0.003, 0.1) * (rng.random() < 0.4)
    )

    arch = abs(np.sin(np.pi * progress ** sample_log_uniform(rng, 0.4, 2))) * (progress < 1)
    center_s, half_width_s = rng.uniform([0.25, 0.1], [0.75, 0.8]) * duration_s
    envelope = (
        arch ** sample_log_uniform(rng, 0.3, 2)
        * (1 + vibrato * rng.random() * (rng.random() < 0.3))
        * np.exp(generate_curve(6, 0.5))
        * (20 * (half_width_s - abs(times_s - center_s))).clip(0, 1)
    )
    return sample_log_uniform(rng, 300, 7000) * np.exp(log_pitch), envelope


def synthesize_random_call(rng: Generator, sample_count: int) -> NDArray[np.float32]:
    """Return a call at RATE_HZ. It is silent if its pitch is above the Nyquist frequency."""
    controls = _generate_controls(rng, sample_count / RATE_HZ)
    pitch_hz, envelope = (_interpolate_evenly(curve, sample_count) for curve in controls)
    if rng.random() < 0.25:  # a hoarse voice
        jitter_hz = rng.normal(0, sample_log_uniform(rng, 20, 900), sample_count // 24)
        pitch_hz += _interpolate_evenly(jitter_hz, sample_count)
    phase = (2 * np.pi * (pitch_hz.cumsum() / RATE_HZ % 1)).astype(np.float32)
    falloff, sound = sample_log_uniform(rng, 0.01, 1), np.zeros_like(phase)
    for order in range(1, HARMONIC_COUNT + 1):
        gain = falloff ** (order - 1) * sample_log_uniform(rng, 0.3, 2)
        sound += gain * np.sin(order * phase) * (order * pitch_hz < RATE_HZ / 2)
    return sound * envelope.astype(np.float32)
