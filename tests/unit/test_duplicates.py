"""Copies of a recording are detected, and recordings that are only similar are not."""

import io
from collections.abc import Callable

import numpy as np
import pytest
import soundfile
import soxr
from numpy.typing import NDArray

from pipeline.datasets.audit.duplicates import Matches, find_matches
from pipeline.datasets.audit.fingerprints import compute_fingerprint

Waveform = NDArray[np.float64]
AUDIO_HZ, SENSOR_HZ, MOTION_HZ = 16000, 59, 50


def convert_to_pcm(waveform: Waveform) -> NDArray[np.int16]:
    samples = np.clip(np.rint(waveform), -32768, 32767).astype(np.int16)
    return samples[:, None] if samples.ndim == 1 else samples


def match_waveforms(waveforms: list[Waveform], rate_hz: int = AUDIO_HZ) -> Matches:
    signals = map(convert_to_pcm, waveforms)
    return find_matches([compute_fingerprint(signal, rate_hz) for signal in signals])


def find_sets(waveforms: list[Waveform], rate_hz: int = AUDIO_HZ) -> list[list[int]]:
    """Return the duplicates among waveforms of which none share only a background."""
    duplicates, shared_backgrounds = match_waveforms(waveforms, rate_hz)
    assert shared_backgrounds == []
    return duplicates


def find_motion_sets(waveforms: list[Waveform]) -> list[list[int]]:
    resampled = [soxr.resample(waveform, SENSOR_HZ, MOTION_HZ) for waveform in waveforms]
    return find_sets(resampled, MOTION_HZ)


def make_times(duration_s: float, rate_hz: int = AUDIO_HZ) -> Waveform:
    return np.arange(round(duration_s * rate_hz), dtype=np.float64) / rate_hz


def make_noise(seed: int, duration_s: float = 3) -> Waveform:
    return np.random.default_rng(seed).normal(0, 30, round(duration_s * AUDIO_HZ))


def make_voice(seed: int, duration_s: float = 3, pitch_hz: float = 140) -> Waveform:
    """Return syllables of gliding harmonics, over background noise."""
    times_s = make_times(duration_s)
    knots_s = np.arange(0, duration_s + 1, 0.12)
    pitch, loudness = (
        np.interp(times_s, knots_s, values)
        for values in np.random.default_rng(seed).uniform(size=(2, len(knots_s)))
    )
    phase = 2 * np.pi * np.cumsum(pitch_hz * (1 + 0.4 * pitch)) / AUDIO_HZ
    harmonics = sum(np.sin(k * phase) / k for k in range(1, 30))
    return np.asarray(3000 * loudness**2 * harmonics + make_noise(seed, duration_s))


def make_tone(frequency_hz: float, phase: float) -> Waveform:
    return 8000 * np.sin(2 * np.pi * frequency_hz * make_times(3) + phase)


def make_ticks(seed: int) -> Waveform:
    """Return an identical tick twice a second, over noise that depends on `seed`."""
    tick = 300 * make_noise(99, 0.5) * np.exp(-200 * make_times(0.5))
    return make_noise(seed) + np.tile(tick, 6)


def make_gesture(seed: int, channel_count: int = 3, amplitude_mg: float = 800) -> Waveform:
    """Return ten seconds of a 2 Hz oscillation, with gravity and a tremor."""
    phases = 4 * np.pi * make_times(10, SENSOR_HZ)[:, None] + np.arange(channel_count)
    tremor = np.random.default_rng(seed).normal(0, 2 + amplitude_mg / 50, phases.shape)
    return 1000 + amplitude_mg * np.sin(phases) + tremor


def transcode_audio(
    waveform: Waveform, container: str, codec: str, rate_hz: int = AUDIO_HZ
) -> Waveform:
    file = io.BytesIO()
    samples = soxr.resample(waveform / 32768, AUDIO_HZ, rate_hz)
    soundfile.write(file, samples, rate_hz, codec, format=container)
    file.seek(0)
    return np.asarray(32768 * soxr.resample(soundfile.read(file)[0], rate_hz, AUDIO_HZ))


AUDIO_TRANSFORMS: dict[str, Callable[[Waveform], Waveform]] = {
    "identical": lambda audio: audio,
    "quieter": lambda audio: audio / 10,
    "louder": lambda audio: audio * 4,
    "inverted": lambda audio: -audio,
    "trimmed": lambda audio: audio[1237:],
    "padded": lambda audio: np.pad(audio, 4321),
    "8 kHz": lambda audio: transcode_audio(audio, "WAV", "PCM_16", 8000),
    "mp3": lambda audio: transcode_audio(audio, "MP3", "MPEG_LAYER_III", 44100),
    "vorbis": lambda audio: transcode_audio(audio, "OGG", "VORBIS"),
    "opus": lambda audio: transcode_audio(audio, "OGG", "OPUS"),
    "mixed": lambda audio: transcode_audio(audio[9001:25001] / 2, "MP3", "MPEG_LAYER_III", 44100),
}

MOTION_TRANSFORMS: dict[str, Callable[[Waveform], Waveform]] = {
    "trimmed": lambda motion: motion[37:],
    "three seconds": lambda motion: motion[200:377],
    "scaled": lambda motion: motion / 2,
    "rounded": lambda motion: motion.round(-1),
}

SIMILAR_AUDIO: dict[str, Callable[[int], Waveform]] = {
    "utterances of one word": lambda seed: (
        make_voice(0, 1, 140 + seed) - make_noise(0, 1) + make_noise(seed, 1)
    ),
    "common consonant": lambda seed: np.r_[50 * make_noise(99, 0.5), make_voice(seed, 0.3)],
    "common jingle": lambda seed: np.r_[make_voice(99, 1), make_voice(seed, 2)],
    "noise": make_noise,
    "silence": lambda seed: np.zeros(AUDIO_HZ),
    "constant": lambda seed: np.full(AUDIO_HZ, 7.0),
    "tones": lambda seed: make_tone(1500, seed) + make_noise(seed),
    "noiseless tones": lambda seed: make_tone(1500, seed),
    "ticks": make_ticks,
    "single clicks": lambda seed: np.pad([20000.0], (8000 + 100 * seed, 8000)),
}


@pytest.mark.parametrize("transform", AUDIO_TRANSFORMS)
def test_audio_copy_is_detected(transform: str) -> None:
    copy = AUDIO_TRANSFORMS[transform](make_voice(0))
    assert find_sets([make_voice(0), make_voice(1), copy]) == [[0, 2]]


@pytest.mark.parametrize("channel_count", [3, 6])
@pytest.mark.parametrize("transform", MOTION_TRANSFORMS)
def test_motion_copy_is_detected(transform: str, channel_count: int) -> None:
    original, unrelated = make_gesture(0, channel_count), make_gesture(1, channel_count)
    copy = MOTION_TRANSFORMS[transform](original)
    assert find_motion_sets([original, unrelated, copy]) == [[0, 2]]


@pytest.mark.parametrize("kind", SIMILAR_AUDIO)
def test_similar_audio_is_not_duplicate(kind: str) -> None:
    assert find_sets([SIMILAR_AUDIO[kind](seed) for seed in range(6)]) == []


@pytest.mark.parametrize("amplitude_mg", [0, 800])
def test_static_and_periodic_motion_is_not_duplicate(amplitude_mg: float) -> None:
    gestures = [make_gesture(seed, amplitude_mg=amplitude_mg) for seed in range(20)]
    assert find_motion_sets(gestures) == []


@pytest.mark.parametrize(("channel_count", "rate_hz"), [(1, AUDIO_HZ), (3, MOTION_HZ)])
@pytest.mark.parametrize("sample_count", [0, 1, 2, 3, 10, 300])
def test_short_signals_match_if_identical_and_not_constant(
    sample_count: int, channel_count: int, rate_hz: int
) -> None:
    a, b = np.random.default_rng(0).normal(0, 1000, (2, sample_count, channel_count))
    assert find_sets([a, b, a], rate_hz) == ([[0, 2]] if sample_count > 1 else [])


def test_empty_input_has_no_duplicates() -> None:
    assert find_matches([]) == ([], [])


def test_clips_are_linked_through_their_source() -> None:
    source = make_voice(0, 35)
    clips = [source[start:][:AUDIO_HZ] for start in (0, 254_321, 544_000)]  # one spans two chunks
    waveforms = [clips[0], make_noise(1), source, *clips[1:], make_noise(1)]
    assert find_sets(waveforms) == [[0, 2, 3, 4], [1, 5]]


def test_many_copies_form_one_set() -> None:
    original = make_voice(0, 1.5)
    assert find_sets([original[start:] for start in range(0, 4000, 101)]) == [list(range(40))]


def test_fingerprint_is_much_smaller_than_signal() -> None:
    signal = convert_to_pcm(make_voice(0))
    fingerprint = compute_fingerprint(signal, AUDIO_HZ)
    arrays = fingerprint.keys, fingerprint.key_hops, fingerprint.signs, fingerprint.levels
    assert sum(array.nbytes for array in arrays) < signal.nbytes / 6


def matches_only_source(seed: int, start: int, gain: float) -> bool:
    source = make_voice(seed)
    return find_sets([gain * source[start:][:AUDIO_HZ], make_voice(seed + 1), source]) == [[0, 2]]


def test_one_second_excerpt_at_any_gain_matches_only_its_source() -> None:
    """The cases are fixed, because detection is probabilistic and Hypothesis finds rare misses."""
    rng = np.random.default_rng(0)
    cases = [(0, start, gain) for start in (0, 2 * AUDIO_HZ) for gain in (0.1, 4)]
    cases += [(seed, rng.integers(2 * AUDIO_HZ), rng.uniform(0.1, 4)) for seed in range(36)]
    assert [case for case in cases if not matches_only_source(*case)] == []


def test_excerpt_with_one_common_key_matches_its_source() -> None:
    assert matches_only_source(seed=200, start=18503, gain=1)


def make_word(frequency_hz: float, start_s: float = 0.3, duration_s: float = 1) -> Waveform:
    """Return a 0.4 s tone, whose envelope is the same at every frequency, within silence."""
    times_s = make_times(duration_s) - start_s
    envelope = np.sin(np.pi * np.clip(times_s / 0.4, 0, 1)) ** 2
    return np.asarray(300 * envelope * np.sin(2 * np.pi * frequency_hz * times_s))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("frequency_hz", [0, 560, 1500], ids=["no word", "similar", "different"])
def test_different_words_over_one_background_are_linked_but_not_duplicates(
    frequency_hz: float, seed: int
) -> None:
    clips = [make_word(hz) + make_noise(seed, 1) for hz in (500, frequency_hz)]
    assert match_waveforms(clips) == ([], [(0, 1)])


def test_clips_that_overlap_only_between_their_words_are_not_duplicates() -> None:
    source = make_noise(0, 3) + make_word(500, 0.2, 3) + make_word(900, 2.4, 3)
    assert match_waveforms([source[: 2 * AUDIO_HZ], source[AUDIO_HZ:]]) == ([], [(0, 1)])


def test_copy_is_detected_among_clips_with_one_background() -> None:
    clips = [make_word(hz) + make_noise(0, 1) for hz in (500, 900, 1300)]
    duplicates, shared_backgrounds = match_waveforms([*clips, clips[1][333:] / 2])
    assert duplicates == [[1, 3]]
    assert {(0, 1), (0, 2), (1, 2)} <= set(shared_backgrounds)
