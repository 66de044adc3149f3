"""Any number of voices, converted from two of Piper's neural voices and from eSpeak's."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
import soxr
from huggingface_hub import hf_hub_download
from numpy.random import Generator
from scipy.ndimage import uniform_filter1d

from pipeline.common.errors import PipelineError
from pipeline.datasets.synthetic.espeak import Espeak
from pipeline.datasets.synthetic.signals import RATE_HZ, Signal
from pipeline.datasets.synthetic.speech import (
    VOICE_BY_SPEAKER,
    WORD_ENDINGS,
    synthesize_utterance,
    trim_silence,
)
from pipeline.datasets.synthetic.vocoder import convert_voice

PIPER_REPOSITORY = "rhasspy/piper-voices"
PIPER_REVISION = "787e2bde51f316fdd6727dbe37b765f37c766413"
START_SYMBOL, PAD_SYMBOL, END_SYMBOL = "^", "_", "$"
# Both voices were trained on LibriVox recordings, which are in the public domain.
PIPER_PITCHES_HZ = {"en_US-ljspeech-medium": 220, "en_US-john-medium": 115}
ESPEAK_PITCH_HZ = 140
PITCH_RANGE_HZ = (95, 240)
FADE_LENGTH = RATE_HZ // 50


def _download_piper_file(voice_name: str, suffix: str) -> Path:
    locale, speaker, quality = voice_name.split("-")
    file = f"en/{locale}/{speaker}/{quality}/{voice_name}{suffix}"
    try:
        return Path(hf_hub_download(PIPER_REPOSITORY, file, revision=PIPER_REVISION))
    except Exception as error:  # the client also propagates its transport's errors
        raise PipelineError(
            f"cannot download the voice {voice_name} from {PIPER_REPOSITORY} on Hugging Face "
            f"({type(error).__name__}); check the connection and try again"
        ) from error


class Piper:
    """One of Piper's neural voices, which is downloaded on first use."""

    def __init__(self, voice_name: str, seed: int) -> None:
        config = json.loads(_download_piper_file(voice_name, ".onnx.json").read_bytes())
        self._symbol_ids: dict[str, list[int]] = config["phoneme_id_map"]
        self._rate_hz: int = config["audio"]["sample_rate"]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        onnxruntime.set_seed(seed)  # a session's noise is seeded when it is created
        model_path = _download_piper_file(voice_name, ".onnx")
        self._session = onnxruntime.InferenceSession(model_path, options)

    def synthesize_speech(self, ipa: str, length_scale: float, noise_scale: float) -> Signal:
        """Return samples at RATE_HZ. `noise_scale` varies sounds and durations; 0.7 is typical."""
        known_symbols = filter(self._symbol_ids.__contains__, ipa)
        symbols = PAD_SYMBOL.join([START_SYMBOL, *known_symbols, END_SYMBOL])
        ids = [symbol_id for symbol in symbols for symbol_id in self._symbol_ids[symbol]]
        inputs = {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array([noise_scale, length_scale, noise_scale], np.float32),
        }
        samples = self._session.run(None, inputs)[0].ravel()
        return np.asarray(soxr.resample(samples, self._rate_hz, RATE_HZ), np.float64)


@dataclass(frozen=True)
class Voice:
    """A synthesizer, and the pitch to which its output is converted."""

    name: str
    espeak: Espeak
    piper: Piper | None  # None selects eSpeak
    source_pitch_hz: float
    target_pitch_hz: float

    def synthesize_variants(self, rng: Generator, text: str, count: int) -> Iterator[Signal]:
        """Synthesize `text` once, which is slow, and yield `count` different conversions of it."""
        utterance = self._synthesize_text(rng, text, str(rng.choice(WORD_ENDINGS)))
        for _ in range(count):
            trimmed = _trim_tail(rng, utterance)
            yield convert_voice(rng, trimmed, self.source_pitch_hz, self.target_pitch_hz)

    def _synthesize_text(self, rng: Generator, text: str, ending: str) -> Signal:
        if not self.piper:
            speaker = str(rng.choice(list(VOICE_BY_SPEAKER)))
            return synthesize_utterance(rng, self.espeak, speaker, text + ending)
        ipa = self.espeak.transcribe_ipa(text, str(rng.choice(["en-us", "en-us", "en"])))
        length_scale, noise_scale = rng.uniform(0.9, 1.6), rng.uniform(0.5, 1)
        return trim_silence(self.piper.synthesize_speech(ipa + ending, length_scale, noise_scale))


def generate_voices(rng: Generator, espeak: Espeak, voice_count: int) -> Iterator[Voice]:
    """Yield voices in order of rising pitch, using the synthesizers round-robin."""
    seed = int(rng.integers(2**31))
    pipers = [(Piper(name, seed), pitch_hz) for name, pitch_hz in PIPER_PITCHES_HZ.items()]
    synthesizers = [*pipers, (None, ESPEAK_PITCH_HZ)]
    for index, target_pitch_hz in enumerate(np.geomspace(*PITCH_RANGE_HZ, voice_count)):
        piper, source_pitch_hz = synthesizers[index % len(synthesizers)]
        yield Voice(f"voice{index:03}", espeak, piper, source_pitch_hz, target_pitch_hz)


def _trim_tail(rng: Generator, utterance: Signal) -> Signal:
    """Remove a neural voice's final breath and echo, but not a faint fricative.

    The fricative is detected in the first difference, which emphasizes high frequencies.
    """
    signals = np.stack([utterance, np.diff(utterance, prepend=0)])
    power = uniform_filter1d(signals**2, FADE_LENGTH)
    is_loud = power > power.max(1, keepdims=True) * 10 ** (-rng.uniform(18, 30) / 10)
    trimmed = utterance[: np.flatnonzero(is_loud.any(0))[-1] + FADE_LENGTH // 2]
    return np.asarray(trimmed * np.minimum(np.arange(len(trimmed))[::-1] / FADE_LENGTH, 1))
