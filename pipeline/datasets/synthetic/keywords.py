"""Synthesizes clips of keywords that have no recordings, and of their negatives."""

import re
import unicodedata
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.signal import fftconvolve
from tqdm import tqdm

from pipeline.common.errors import PipelineError
from pipeline.datasets.synthetic.espeak import open_espeak
from pipeline.datasets.synthetic.hard_negatives import generate_negative_texts
from pipeline.datasets.synthetic.signals import (
    RATE_HZ,
    Recordings,
    Signal,
    apply_filter,
    make_time_axis,
    scale_count,
)
from pipeline.datasets.synthetic.sources import write_source
from pipeline.datasets.synthetic.speech import embed_in_noise, trim_silence
from pipeline.datasets.synthetic.voices import generate_voices

NEGATIVE_LABEL = "other"
RESERVED_LABELS = {NEGATIVE_LABEL, "unknown", "noise", "anomaly"}
MAX_WORD_COUNT, MAX_CHARACTER_COUNT = 4, 60
VOICE_COUNT = 120
PHRASE_UTTERANCE_COUNT, NEGATIVE_UTTERANCE_COUNT = 5, 20  # per voice
CLIPS_PER_UTTERANCE = 4
CLIP_PADDING_S = 0.3  # of faint noise
MIN_WINDOW_S = 1.2
WINDOW_MARGIN_S = 0.75  # beyond the duration of a phrase at normal speed


def normalize_phrase(phrase: str) -> str:
    """Return lower-case words without accents, or punctuation that would cause a pause.

    Raises:
        PipelineError: The phrase is empty, too long, or not in English letters and digits.
    """
    letters = unicodedata.normalize("NFKD", phrase.casefold().replace("\u2019", "'"))
    text = "".join(char for char in letters if not unicodedata.combining(char))
    words = re.findall(r"[a-z0-9]+(?:'[a-z]+)*", text)
    if not words or re.search(r"""[^a-z0-9\s'".,!?_-]""", text):
        raise PipelineError(f"cannot synthesize {phrase!r}: expected English letters and digits")
    if len(words) > MAX_WORD_COUNT or len(text) > MAX_CHARACTER_COUNT:
        raise PipelineError(
            f"{phrase!r} is too long: expected at most {MAX_WORD_COUNT} words and "
            f"{MAX_CHARACTER_COUNT} characters"
        )
    return " ".join(words)


def make_label(phrase: str) -> str:
    """Return the name of a phrase's class and directory: "Hey, Lantern!" gives hey_lantern."""
    return normalize_phrase(phrase).replace("'", "").replace(" ", "_")


def validate_phrases(phrases: list[str]) -> list[str]:
    """Return the label of each phrase.

    Raises:
        PipelineError: There is no phrase, one is invalid or reserved, or two are homophones.
    """
    labels = [make_label(phrase) for phrase in phrases]
    if not labels:
        raise PipelineError("expected at least one phrase to synthesize")
    if reserved := set(labels) & RESERVED_LABELS:
        raise PipelineError(f"the label '{reserved.pop()}' is reserved; choose another phrase")
    with open_espeak(0) as espeak:
        pronunciations = {
            espeak.transcribe_ipa(normalize_phrase(phrase), "en-us") for phrase in phrases
        }
    if len(pronunciations) < len(phrases):
        raise PipelineError(f"two of {phrases} have the same pronunciation; remove one")
    return labels


def choose_window_s(phrases: list[str]) -> float:
    """Return a window duration that fits the longest phrase in most voices, and a pause."""
    with open_espeak(0) as espeak:
        texts = map(normalize_phrase, phrases)
        sounds = (espeak.synthesize_speech(text, "en-us", 160, 50, 50) for text in texts)
        max_duration_s = max(len(trim_silence(sound)) for sound in sounds) / RATE_HZ
    return max(round(max_duration_s + WINDOW_MARGIN_S, 1), MIN_WINDOW_S)


def synthesize_keywords(
    phrases: list[str], output_directory: Path, seed: int = 0, scale: float = 1.0
) -> None:
    """Write <label>/<voice>_nohash_<n>.wav for each phrase, and negatives under other/.

    Args:
        output_directory: It is left unchanged if it already has content.
        scale: A factor on the number of voices.

    Raises:
        PipelineError: As `validate_phrases`, or a voice cannot be downloaded.
    """
    validate_phrases(phrases)
    clips = _generate_clips(np.random.default_rng(seed), [*map(normalize_phrase, phrases)], scale)
    write_source(output_directory, clips)


def _generate_clips(rng: Generator, phrases: list[str], scale: float) -> Recordings:
    """Each voice speaks phrases and negatives, so that the voice does not predict the class."""
    voice_count = scale_count(VOICE_COUNT, scale)
    with open_espeak(int(rng.integers(2**31))) as espeak:
        negatives = generate_negative_texts(rng, espeak, phrases)
        voices = generate_voices(rng, espeak, voice_count)
        for voice in tqdm(voices, "synthesize", voice_count, unit="voice", disable=None):
            texts = [(make_label(phrase), phrase) for phrase in phrases] * PHRASE_UTTERANCE_COUNT
            texts += [
                (NEGATIVE_LABEL, text) for text in islice(negatives, NEGATIVE_UTTERANCE_COUNT)
            ]
            for text_index, (label, text) in enumerate(texts):
                sounds = voice.synthesize_variants(rng, text, CLIPS_PER_UTTERANCE)
                for clip_index, sound in enumerate(sounds, text_index * CLIPS_PER_UTTERANCE):
                    clip = simulate_recording(rng, trim_silence(sound))
                    yield f"{label}/{voice.name}_nohash_{clip_index}.wav", clip


def simulate_recording(rng: Generator, sound: Signal) -> Signal:
    """Return `sound` in faint noise, as if recorded by a random microphone in a random room."""
    if rng.random() < 0.5:
        sound = _add_reverb(rng, sound)
    if rng.random() < 0.7:
        sound = _apply_microphone_response(rng, sound)
    return embed_in_noise(rng, sound, len(sound) + round(CLIP_PADDING_S * RATE_HZ))


def _add_reverb(rng: Generator, sound: Signal) -> Signal:
    times_s = make_time_axis(rng.uniform(0.1, 0.6))  # RT60: the time to decay by 60 dB
    impulse_response = rng.normal(size=len(times_s)) * 10 ** (-3 * times_s / times_s[-1])
    impulse_response *= 10 ** (rng.uniform(-24, -3) / 20) / np.linalg.norm(impulse_response)
    impulse_response[0] = 1
    return trim_silence(fftconvolve(sound, impulse_response))


def _apply_microphone_response(rng: Generator, sound: Signal) -> Signal:
    """Apply a random band-pass filter with passband ripple."""
    low_hz, high_hz = np.exp(rng.uniform(np.log([50, 3500]), np.log([400, 12_000])))
    knots_hz, ripple_db = np.linspace(0, 1, 16) ** 2 * RATE_HZ / 2, rng.normal(0, 3, 16)

    def compute_gain(hz: Signal) -> Signal:
        attenuation = (1 + (low_hz / (hz + 1)) ** 4) * (1 + (hz / high_hz) ** 12)
        return np.asarray(10 ** (np.interp(hz, knots_hz, ripple_db) / 20) / np.sqrt(attenuation))

    return apply_filter(sound, compute_gain)
