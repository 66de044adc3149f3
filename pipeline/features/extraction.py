"""Creates a task's front end, and selects the recordings that represent each class."""

import math

from pipeline.datasets.corpus import Corpus
from pipeline.features.audio import MelFrontEnd, SpectrogramFrontEnd
from pipeline.features.base import FrontEnd
from pipeline.features.channels import LevelsFrontEnd, VibrationFrontEnd
from pipeline.features.imu import GravityFrontEnd, SpectralFrontEnd
from pipeline.params.architecture import FrontendParams
from pipeline.params.sensors import Sensor
from pipeline.schemas.corpus import CorpusEntry


def create_front_end(params: FrontendParams, sensor: Sensor) -> FrontEnd:
    """Return the front end that `params.kind` names.

    Raises:
        PipelineError: At this sample rate, a band or a window would be too small.
    """
    rate_hz = sensor.rate_hz
    match params.kind:
        case "mel":
            return MelFrontEnd(params, rate_hz)
        case "gravity":
            return GravityFrontEnd(params, rate_hz)
        case "spectrogram":
            return SpectrogramFrontEnd(params, rate_hz)
        case "spectral":
            return SpectralFrontEnd(params, rate_hz)
        case "levels":
            return LevelsFrontEnd(params, sensor)
        case "vibration":
            return VibrationFrontEnd(params, sensor)


def select_entries_per_class(corpus: Corpus, max_count: int = 160) -> list[CorpusEntry]:
    """Return up to `max_count` evenly spaced recordings of each class."""
    selected: list[CorpusEntry] = []
    for label in range(len(corpus.index.classes)):
        entries = [entry for entry in corpus.index.entries if entry.label == label]
        selected += entries[:: math.ceil(len(entries) / max_count) or 1]
    return selected
