"""Simulated field recordings of fictional birds."""

from dataclasses import dataclass, replace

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


@dataclass(frozen=True)
class Song:
    """The parameters of a call, which is a sequence of similar notes."""

    contour_hz: tuple[float, ...]  # the pitch at equal intervals through a note
    note_s: float
    gap_s: float
    note_count: int
    pitch_ratio: float = 1  # of each note to the previous one
    vibrato_hz: float = 0
    harmonic_count: int = 2


@dataclass(frozen=True)
class Recordist:
    """The acoustic conditions of all of one person's recordings."""

    name: str
    noise_floor_db: float
    noise_slope: float
    attenuation_db: float  # between the bird and the microphone
    echo_decay_s: float
    frequency_response_db: Signal  # the microphone's gain at equally spaced frequencies


SPECIES = {
    "rising_whistler": Song((1700, 2100, 3200), note_s=0.45, gap_s=0.15, note_count=2),
    "falling_piper": Song((4600, 3300, 2900), 0.13, 0.09, note_count=5, pitch_ratio=0.95),
    "slow_triller": Song((2300, 2900, 2300), note_s=0.07, gap_s=0.06, note_count=9),
    "fast_ticker": Song((5400, 3600), note_s=0.02, gap_s=0.025, note_count=20),
    "low_hooter": Song((520, 640, 560), note_s=0.25, gap_s=0.17, note_count=3, harmonic_count=4),
    "wavering_buzzer": Song((3300, 3500, 3100), note_s=0.8, gap_s=0.1, note_count=1, vibrato_hz=28),
}
RECORDIST_COUNT = 16  # each records every species, so that the background does not predict it
NEGATIVE_SONG_COUNT = 30


def generate_bird_calls(rng: Generator, scale: float) -> Recordings:
    """Yield 8 to 12 s as <species>/<recordist>_<n>.wav. Random songs get the species "other"."""
    recordist_count = scale_count(RECORDIST_COUNT, scale)
    recordists = [_sample_recordist(rng, f"recordist{i:02}") for i in range(recordist_count)]
    songs = [(species, song) for species, song in SPECIES.items() for _ in recordists]
    songs += [("other", _sample_song(rng)) for _ in range(scale_count(NEGATIVE_SONG_COUNT, scale))]
    for index, (species, song) in enumerate(songs):
        recordist = recordists[index % recordist_count]
        sound = _synthesize_call_sequence(rng, _perturb_song(rng, song), rng.uniform(8, 12))
        yield f"{species}/{recordist.name}_{index}.wav", _simulate_recording(rng, recordist, sound)


def _sample_recordist(rng: Generator, name: str) -> Recordist:
    return Recordist(
        name,
        noise_floor_db=rng.uniform(-56, -40),
        noise_slope=rng.uniform(0.5, 2),
        attenuation_db=rng.uniform(0, 14),
        echo_decay_s=rng.uniform(0.01, 0.06),
        frequency_response_db=rng.normal(0, 3, 7),
    )


def _sample_song(rng: Generator) -> Song:
    note_s, gap_s = np.exp(rng.uniform(np.log(0.03), np.log([0.6, 0.3])))
    return Song(
        tuple(rng.uniform(700, 5000) * rng.uniform(0.7, 1.3, rng.integers(2, 7))),
        note_s,
        gap_s,
        note_count=max(1, round(rng.uniform(0.5, 1.3) / (note_s + gap_s))),
        pitch_ratio=rng.uniform(0.97, 1.02),
        vibrato_hz=float(rng.choice([0, 0, rng.uniform(6, 70)])),
        harmonic_count=int(rng.integers(1, 6)),
    )


def _perturb_song(rng: Generator, song: Song) -> Song:
    """Return one individual's version of a species' song."""
    pitch, tempo = rng.uniform(0.88, 1.12), rng.uniform(0.82, 1.2)
    return replace(
        song,
        contour_hz=tuple(hz * pitch * rng.normal(1, 0.02) for hz in song.contour_hz),
        note_s=song.note_s / tempo,
        gap_s=song.gap_s / tempo,
        vibrato_hz=song.vibrato_hz * tempo,
    )


def _synthesize_call(rng: Generator, song: Song) -> Signal:
    parts = []
    for note_index in range(round(song.note_count * rng.uniform(0.75, 1.25))):
        times_s = make_time_axis(song.note_s * rng.uniform(0.92, 1.08))
        knots_s = np.linspace(0, times_s[-1], len(song.contour_hz))
        pitch_hz = np.interp(times_s, knots_s, song.contour_hz)
        pitch_hz *= song.pitch_ratio**note_index * rng.normal(1, 0.01)
        pitch_hz *= 1 + 0.08 * np.sin(2 * np.pi * song.vibrato_hz * times_s)
        note = generate_tone(pitch_hz, song.harmonic_count, 0.25) * np.hanning(len(times_s)) ** 0.5
        parts += [note, np.zeros(round(song.gap_s * RATE_HZ))]
    return np.concatenate(parts) * rng.uniform(0.6, 1)


def _synthesize_call_sequence(rng: Generator, song: Song, duration_s: float) -> Signal:
    """Return complete calls, with pauses between them."""
    sound = np.zeros(round(duration_s * RATE_HZ))
    start = rng.integers(RATE_HZ)
    while start + len(call := _synthesize_call(rng, song)) <= len(sound):
        sound[start : start + len(call)] = call
        start += len(call) + round(rng.uniform(0.4, 1.5) * RATE_HZ)
    return sound


def _simulate_recording(rng: Generator, recordist: Recordist, sound: Signal) -> Signal:
    times_s = make_time_axis(recordist.echo_decay_s * 6)
    echo = rng.normal(size=len(times_s)) * np.exp(-times_s / recordist.echo_decay_s)
    echo *= 0.4 / np.linalg.norm(echo)
    sound = apply_filter(sound, lambda hz: 1 + np.fft.rfft(echo, 2 * len(hz) - 2))
    noise = generate_colored_noise(rng, len(sound), recordist.noise_slope, recordist.noise_floor_db)
    noise_gain = np.exp(0.2 * generate_drift(rng, make_time_axis(len(sound) / RATE_HZ), 0.4))
    sound = normalize_level(sound, rng.uniform(-29, -23) - recordist.attenuation_db)
    gains_db = recordist.frequency_response_db
    knots_hz = np.linspace(0, RATE_HZ / 2, len(gains_db))
    return apply_filter(
        sound + noise * noise_gain, lambda hz: 10 ** (np.interp(hz, knots_hz, gains_db) / 20)
    )
