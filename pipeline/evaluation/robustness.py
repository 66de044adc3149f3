"""Evaluates the scored test recordings under perturbations of the sensor and the environment."""

import math
from functools import partial

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from pipeline.datasets.corpus import Corpus
from pipeline.evaluation.predictions import Predictions
from pipeline.evaluation.sampling import sample_negatives
from pipeline.evaluation.scoring import compute_split_metrics
from pipeline.evaluation.streaming_inference import Perturbation
from pipeline.runtime.bindings import Runtime
from pipeline.runtime.bundle import Bundle
from pipeline.schemas.metrics import RobustnessMetrics

type Samples = NDArray[np.float64]  # [time, channel]
DC_OFFSET = 13_000  # that of a PDM microphone while it settles
SNR_DB = 10
TILT_DEG = 20
MAX_NEGATIVE_COUNT = 300  # recordings of each class that is not a target


def _add_noise(signal: Samples, signal_rms: float, noise: Samples) -> Samples:
    return np.asarray(
        signal + (noise - noise.mean()) * signal_rms / (noise.std() + 1) / 10 ** (SNR_DB / 20)
    )


def _add_pink_noise(signal: Samples, signal_rms: float, rng: Generator) -> Samples:
    """The noise is one repeated segment, with a flat spectrum below 1/500 of the sampling rate."""
    spectrum = np.fft.rfft(rng.normal(size=2**16))
    spectrum /= np.sqrt(np.maximum(np.fft.rfftfreq(2**16), 1 / 500))
    noise = np.resize(np.fft.irfft(spectrum), (len(signal), 1))
    return _add_noise(signal, signal_rms, 1000 * noise)


def _add_negative(negatives: Corpus, signal: Samples, signal_rms: float, rng: Generator) -> Samples:
    entries = negatives.index.entries
    noise = negatives.read_signal(entries[rng.integers(len(entries))])
    return _add_noise(signal, signal_rms, np.resize(noise, signal.shape).astype(float))


def _rotate_signal(signal: Samples, rotation: Rotation) -> Samples:
    return np.asarray(rotation.apply(signal.reshape(-1, 3)).reshape(signal.shape))


def _randomize_orientation(signal: Samples, _: float, rng: Generator) -> Samples:
    return _rotate_signal(signal, Rotation.from_quat(rng.normal(size=4)))


def _tilt_signal(signal: Samples, _: float, rng: Generator) -> Samples:
    """Rotate about a horizontal axis, so that gravity moves by the full angle."""
    axis = np.cross(signal[:, :3].mean(axis=0), rng.normal(size=3))
    rotation = Rotation.from_rotvec(axis / math.hypot(*axis) * TILT_DEG, degrees=True)
    return _rotate_signal(signal, rotation)


def build_perturbations(test: Corpus) -> dict[str, Perturbation]:
    """Return the perturbations for the corpus's sensor, by their key in metrics.json."""
    if test.index.sensor.kind == "channels":
        return {
            "gain_minus_10_percent": lambda signal, *_: signal - (signal - signal.mean(0)) / 10,
            "gain_plus_10_percent": lambda signal, *_: signal + (signal - signal.mean(0)) / 10,
        }
    if test.index.sensor.kind == "imu":
        return {"any_orientation": _randomize_orientation, "tilt_20_deg": _tilt_signal}
    perturbations: dict[str, Perturbation] = {
        "gain_minus_30_db": lambda signal, *_: signal * 10 ** (-30 / 20),
        "gain_plus_12_db": lambda signal, *_: signal * 10 ** (12 / 20),
        "dc_offset": lambda signal, _, rng: signal + rng.choice([-DC_OFFSET, DC_OFFSET]),
        "pink_noise_10_db": _add_pink_noise,
    }
    negatives = [
        entry
        for entry in test.scored_entries
        if entry.label >= test.index.targets and entry.windows == "every"
    ]
    if negatives:
        perturbations["other_sound_10_db"] = partial(_add_negative, test.select(negatives))
    return perturbations


def evaluate_robustness(
    test: Corpus, bundle: Bundle, runtime: Runtime
) -> dict[str, RobustnessMetrics]:
    """Return balanced accuracy and recall under each perturbation.

    Every recording of a target is used. A large negative class is represented by a sample.
    """
    corpus, results = sample_negatives(test.select(test.scored_entries), MAX_NEGATIVE_COUNT), {}
    for name, perturbation in build_perturbations(test).items():
        predictions = Predictions.from_corpus(corpus, bundle, runtime, perturbation)
        metrics = compute_split_metrics(predictions)
        results[name] = RobustnessMetrics(accuracy=metrics.accuracy, recall=metrics.recall)
    return results
