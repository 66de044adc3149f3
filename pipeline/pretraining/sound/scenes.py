"""Mixes a few hours of recordings into many hours of varied scenes, for the teachers to describe.

A scene needs no label, so it need not be any real sound. A bird at half its speed, or one of its
notes repeated, shows what the teachers make of species that the recordings lack.
"""

import math
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.fft import irfft, rfft
from tqdm import tqdm

from pipeline.common.errors import PipelineError
from pipeline.datasets.corpus import SAMPLES_FILE_NAME
from pipeline.datasets.formats.readers import to_int16
from pipeline.datasets.synthetic.random_calls import synthesize_random_call
from pipeline.datasets.synthetic.signals import RATE_HZ, sample_log_uniform
from pipeline.params.pretraining import SoundDataParams, SoundSourceUsage
from pipeline.params.sources import SourceParams
from pipeline.pretraining.recordings import PEAK_LEVEL, list_training_recordings, read_recording

SCENE_DURATION_S = 3
SCENE_LENGTH = SCENE_DURATION_S * RATE_HZ
LAYER_PROBABILITIES, MIN_LAYER_GAIN_DB = (0.5, 0.2), -25  # of the layers behind the first
SNR_RANGE_DB = (0, 40)
EXCERPT_PROBABILITY, EXCERPT_LENGTHS = 0.3, (1200, 24_000)
REVERSAL_PROBABILITY, REVERB_PROBABILITY = 0.15, 0.5
FADE_LENGTH, SILENCE_FRACTION = 200, 2e-3
SPEED_STEP_LENGTH = SCENE_LENGTH // 30  # so that every FFT has a size with small factors
FREQUENCIES_HZ = np.linspace(0, RATE_HZ / 2, SCENE_LENGTH // 2 + 1, dtype=np.float32)
EQUALIZER_BASIS = np.array(
    [np.cos(k * np.pi * np.sqrt(2 * FREQUENCIES_HZ / RATE_HZ)) / k**0.5 for k in range(1, 5)]
)

type Sound = NDArray[np.float32]


def _sample_gain(rng: Generator, low_db: float, high_db: float) -> float:
    return math.pow(10, rng.uniform(low_db, high_db) / 20)


def _sample_equalizer(rng: Generator, range_db: float) -> Sound:
    levels_db = rng.uniform(-range_db, range_db, len(EQUALIZER_BASIS)).astype(np.float32)
    gains: Sound = np.exp(levels_db @ EQUALIZER_BASIS * (math.log(10) / 20))
    return gains


def _sample_room_response(rng: Generator) -> Sound:
    decay = np.logspace(0, -3, round(sample_log_uniform(rng, 0.15, 1.5) * RATE_HZ))
    tail = (rng.normal(size=len(decay)) * decay).astype(np.float32)
    return np.insert(tail * (_sample_gain(rng, -18, 6) / np.linalg.norm(tail)), 0, 1)


def _synthesize_from_spectrum(spectrum: NDArray[np.complex64]) -> Sound:
    """Return a sound with unit variance, unless it is silent."""
    sound: Sound = irfft(spectrum, SCENE_LENGTH)
    return sound / (sound.std() + 1e-9)


def _loop_excerpt(rng: Generator, sound: Sound, length: int) -> Sound:
    """Return `length` samples of `sound`. A short one, or an excerpt, repeats after a pause."""
    max_length = length
    if rng.random() < EXCERPT_PROBABILITY:
        max_length = min(round(sample_log_uniform(rng, *EXCERPT_LENGTHS)), length)
    excerpt = sound[rng.integers(max(len(sound) - max_length, 0) + 1) :][:max_length]
    ramp = np.arange(len(excerpt), dtype=np.float32) / FADE_LENGTH
    excerpt = excerpt * np.minimum(ramp, ramp[::-1]).clip(max=1)
    period = min(round(len(excerpt) * sample_log_uniform(rng, 1, 3)), length)
    cycle = np.roll(np.pad(excerpt, (0, period - len(excerpt))), rng.integers(period))
    return np.resize(cycle[::-1] if rng.random() < REVERSAL_PROBABILITY else cycle, length)


@dataclass(frozen=True)
class SoundPool:
    usage: SoundSourceUsage
    sounds: list[Sound]

    def sample_spectrum(self, rng: Generator) -> NDArray[np.complex64]:
        """Return the spectrum of a random sound. A scene's length of it changes its speed."""
        low, high = np.log(self.usage.speed_range)
        speed = np.exp(rng.triangular(low, 0, high + 1e-9))
        length = SPEED_STEP_LENGTH * round(speed * SCENE_LENGTH / SPEED_STEP_LENGTH)
        sound = self.sounds[rng.integers(len(self.sounds))]
        spectrum = rfft(_loop_excerpt(rng, sound, length))[: len(FREQUENCIES_HZ)]
        return np.pad(spectrum, (0, len(FREQUENCIES_HZ) - len(spectrum)))


@dataclass(frozen=True)
class SceneMixer:
    pools: list[SoundPool]
    params: SoundDataParams

    @classmethod
    def from_sources(
        cls, params: SoundDataParams, sources: Mapping[str, SourceParams]
    ) -> SceneMixer:
        """Decode the sources into memory.

        Raises:
            PipelineError: A recording is unreadable, or a source has none with any sound.
        """
        pools, rng = [], np.random.default_rng(params.seed)
        for name, usage in params.sources.items():
            sounds = []
            for recording in list_training_recordings(rng, name, sources[name], usage):
                sound = read_recording(recording)
                if len(audible := np.flatnonzero(abs(sound) > SILENCE_FRACTION * abs(sound).max())):
                    sounds.append(sound[audible[0] : audible[-1] + 1])
            if not sounds:
                raise PipelineError(f"source '{name}' has no recording to train on")
            pools.append(SoundPool(usage, sounds))
        return cls(pools, params)

    def _render_layer(self, rng: Generator) -> Sound:
        weights = [*(pool.usage.weight for pool in self.pools), self.params.synthetic_call_weight]
        index = rng.choice(len(weights), p=np.divide(weights, sum(weights)))
        if index < len(self.pools):
            spectrum = self.pools[index].sample_spectrum(rng)
        else:
            spectrum = rfft(synthesize_random_call(rng, SCENE_LENGTH))
        if rng.random() < REVERB_PROBABILITY:
            spectrum *= rfft(_sample_room_response(rng), SCENE_LENGTH)
        return _synthesize_from_spectrum(spectrum * _sample_equalizer(rng, 6))

    def render_scene(self, index: int) -> NDArray[np.int16]:
        """Return a scene that depends only on `index`, the parameters and the recordings."""
        rng = np.random.default_rng([self.params.seed, index])
        scene = self._render_layer(rng)
        for probability in LAYER_PROBABILITIES:
            if rng.random() < probability:
                scene += self._render_layer(rng) * _sample_gain(rng, MIN_LAYER_GAIN_DB, 0)
        color = FREQUENCIES_HZ.clip(min=100) ** -rng.uniform(0, 1.2) * _sample_equalizer(rng, 8)
        noise = _synthesize_from_spectrum(rfft(rng.standard_normal(SCENE_LENGTH, "f4")) * color)
        scene += noise / _sample_gain(rng, *SNR_RANGE_DB)
        return to_int16(scene * (PEAK_LEVEL / abs(scene).max()))


def write_scenes(mixer: SceneMixer, output_directory: Path) -> None:
    """Write the scenes that `open_scenes` reads."""
    output_directory.mkdir(parents=True, exist_ok=True)
    count, samples_path = mixer.params.scene_count, output_directory / SAMPLES_FILE_NAME
    with ThreadPoolExecutor(os.process_cpu_count()) as pool, samples_path.open("wb") as file:
        scenes = pool.map(mixer.render_scene, range(count), buffersize=64)
        for scene in tqdm(scenes, "mix", count, unit="scene", disable=None):
            file.write(scene.astype("<i2").data)


def open_scenes(directory: Path) -> NDArray[np.int16]:
    """Return memory-mapped samples [scene, sample]."""
    return np.memmap(directory / SAMPLES_FILE_NAME, "<i2", "r").reshape(-1, SCENE_LENGTH)
