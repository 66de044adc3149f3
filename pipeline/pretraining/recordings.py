"""Lists and decodes the recordings on which a backbone may train."""

from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import PurePosixPath

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from tqdm import tqdm

from pipeline.common.errors import PipelineError
from pipeline.common.paths import RAW_DIRECTORY
from pipeline.datasets.catalog import list_source
from pipeline.datasets.formats.readers import read_signal
from pipeline.datasets.synthetic.signals import RATE_HZ
from pipeline.params.pretraining import PretrainingSourceUsage
from pipeline.params.sensors import Microphone
from pipeline.params.sources import SourceParams
from pipeline.schemas.manifest import Recording

MICROPHONE = Microphone(kind="microphone", rate_hz=RATE_HZ)
PEAK_LEVEL = 16_000


def list_training_recordings(
    rng: Generator,
    name: str,
    source: SourceParams,
    usage: PretrainingSourceUsage,
    skipped_stems: Collection[str] = (),
) -> Iterator[Recording]:
    """Yield the recordings that the source's own split allows in training, in a random order."""
    recordings = list_source(RAW_DIRECTORY, name, source.layout, "microphone").recordings
    counts = Counter[str]()
    for index in tqdm(rng.permutation(len(recordings)), name, unit="file", disable=None):
        recording = recordings[index]
        if "train" not in recording.allowed or PurePosixPath(recording.file).stem in skipped_stems:
            continue
        if counts[recording.group] != usage.max_clips_per_group:
            counts[recording.group] += 1
            yield recording


def read_recording(recording: Recording) -> NDArray[np.float32]:
    """Return samples at RATE_HZ.

    Raises:
        PipelineError: The file is unreadable.
    """
    try:
        signal = read_signal(recording.get_path(RAW_DIRECTORY), MICROPHONE, recording.span_s)
    except PipelineError as error:
        raise PipelineError(f"{recording.relative_path}: {error}") from error
    return signal[:, 0].astype(np.float32)
