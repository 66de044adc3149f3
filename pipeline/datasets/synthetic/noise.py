"""Synthetic everyday background sounds."""

import numpy as np
from numpy.random import Generator

from pipeline.datasets.synthetic.signals import (
    RATE_HZ,
    Recordings,
    Signal,
    apply_filter,
    generate_colored_noise,
    generate_drift,
    generate_tone,
    make_time_axis,
    normalize_level,
    scale_count,
)

CLIPS_PER_CLASS = 10
DURATION_S = 5


def _generate_impacts(
    rng: Generator, times_s: Signal, rate_hz: float, resonance_hz: float, decay_s: float
) -> Signal:
    """Return impulses at random times, at a mean of `rate_hz`, through a resonator."""
    impact_count = round(rate_hz * len(times_s) / RATE_HZ)
    impulses = np.zeros(len(times_s))
    impulses[rng.integers(len(times_s), size=impact_count)] = rng.uniform(0.2, 1, impact_count)
    sound = apply_filter(impulses, lambda hz: 1 / (1 + 2j * np.pi * decay_s * (hz - resonance_hz)))
    return normalize_level(sound, 0)


def _generate_rain(rng: Generator, times_s: Signal) -> Signal:
    drops = _generate_impacts(rng, times_s, rng.uniform(40, 400), rng.uniform(2000, 6000), 0.001)
    hiss = generate_colored_noise(rng, len(times_s), rng.uniform(0, 0.8), rng.uniform(-8, 2))
    return drops + hiss


def _generate_clicks(rng: Generator, times_s: Signal) -> Signal:
    return _generate_impacts(rng, times_s, rng.uniform(2, 10), rng.uniform(1500, 5000), 0.003)


def _generate_knocks(rng: Generator, times_s: Signal) -> Signal:
    return _generate_impacts(rng, times_s, rng.uniform(1, 4), rng.uniform(120, 700), 0.03)


def _generate_hum(rng: Generator, times_s: Signal) -> Signal:
    pitch_hz = rng.choice([50, 60, 100, 120]) + 0.1 * generate_drift(rng, times_s, 1)
    return generate_tone(pitch_hz, 9, rng.uniform(0.5, 0.9))


def _generate_engine(rng: Generator, times_s: Signal) -> Signal:
    pitch_hz = rng.uniform(25, 140) * np.exp(0.12 * generate_drift(rng, times_s, 0.5))
    modulation = 1 + generate_colored_noise(rng, len(times_s), 1, rng.uniform(-10, 0))
    return generate_tone(pitch_hz, 12, 0.85) * modulation


def _generate_wind(rng: Generator, times_s: Signal) -> Signal:
    noise = generate_colored_noise(rng, len(times_s), rng.uniform(1.5, 3))
    return noise * np.exp(0.6 * generate_drift(rng, times_s, 0.7))


def _generate_beeps(rng: Generator, times_s: Signal) -> Signal:
    gate = (times_s * rng.uniform(0.7, 5) + rng.random()) % 1 < rng.uniform(0.2, 0.6)
    pitch_hz = np.full_like(times_s, rng.uniform(500, 3500))
    return generate_tone(pitch_hz, 3, rng.uniform(0, 0.4)) * gate


def _generate_siren(rng: Generator, times_s: Signal) -> Signal:
    sweep = np.sin(2 * np.pi * (rng.uniform(0.2, 3) * times_s + rng.random()))
    return generate_tone(rng.uniform(600, 1200) * (1 + rng.uniform(0.1, 0.35) * sweep), 4)


GENERATORS = {
    "rain": _generate_rain,
    "clicks": _generate_clicks,
    "knocks": _generate_knocks,
    "hum": _generate_hum,
    "engine": _generate_engine,
    "wind": _generate_wind,
    "beeps": _generate_beeps,
    "siren": _generate_siren,
}


def generate_noises(rng: Generator, scale: float) -> Recordings:
    """Yield clips of DURATION_S, as <label>/<n>.wav."""
    times_s = make_time_axis(DURATION_S)
    for index, label in enumerate([*GENERATORS] * scale_count(CLIPS_PER_CLASS, scale)):
        slope, level_db = rng.uniform(0.5, 2), rng.uniform(-35, -15)
        background = generate_colored_noise(rng, len(times_s), slope, level_db)
        sound = normalize_level(GENERATORS[label](rng, times_s), 0) + background
        yield f"{label}/{index}.wav", normalize_level(sound, rng.uniform(-42, -22))
