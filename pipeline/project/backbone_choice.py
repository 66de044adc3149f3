"""Measures which backbone suits a dataset's classes: that of speech, or that of sounds."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool1d, normalize

from pipeline.datasets.formats.readers import Signal, read_signal
from pipeline.datasets.packing import find_window_centers
from pipeline.datasets.synthetic.signals import RATE_HZ
from pipeline.features.audio import MelFrontEnd
from pipeline.networks.backbone_files import load_backbone
from pipeline.networks.sound_backbone import SoundBackbone
from pipeline.networks.speech_backbone import SpeechBackbone
from pipeline.params.sensors import Microphone
from pipeline.schemas.manifest import Recording
from pipeline.training.word_extents import find_word

MICROPHONE = Microphone(kind="microphone", rate_hz=RATE_HZ)
MAX_RECORDING_COUNT = 12  # per class
MAX_DURATION_S, WORD_WINDOW_S, SOUND_WINDOW_S = 30, 1.2, 3
TEMPLATE_STEP_COUNT = 6
PADDING_LENGTH = 512  # so that the shortest signal has a frame
MIN_SPEECH_NORM, MIN_SIMILARITY = 4.3, 0.6  # between words, and barks or sneezes
# Only the speech backbone rejects other words well, so it is kept unless it is far less accurate.
MIN_SPEECH_SKILL, MAX_SKILL_DEFICIT = 0.4, 0.3


class BackboneEvidence(NamedTuple):
    """An accuracy is the fraction of recordings whose nearest neighbor has their class."""

    speech_norm: float  # of the speech embedding, which is near zero for other sounds
    similarity: float  # its cosine between a recording and the nearest other one of its class
    speech_accuracy: float
    sound_accuracy: float
    class_count: int

    def _compute_skill(self, accuracy: float) -> float:
        """Return 0 for chance, and 1 for no errors."""
        chance = 1 / self.class_count
        return (accuracy - chance) / (1 - chance) if self.class_count > 1 else 1

    @property
    def favors_speech(self) -> bool:
        """Classes of speakers or of languages are speech too, but they do not differ in words."""
        min_skill = self._compute_skill(self.sound_accuracy) - MAX_SKILL_DEFICIT
        return (
            self.speech_norm >= MIN_SPEECH_NORM
            and self.similarity >= MIN_SIMILARITY
            and self._compute_skill(self.speech_accuracy) >= max(min_skill, MIN_SPEECH_SKILL)
        )


def _embed_loudest_words(signals: Sequence[Signal]) -> list[Tensor]:
    """Return an embedding [value, step] for each signal."""
    backbone, words = load_backbone("speech", SpeechBackbone), []
    front_end = MelFrontEnd(backbone.description.frontend, RATE_HZ)
    for signal in signals:
        center = find_window_centers(signal, RATE_HZ, WORD_WINDOW_S, "loudest")[0]
        frames = front_end.compute_frames(torch.from_numpy(signal).float())
        words.append(
            find_word(backbone, front_end, frames, center / front_end.hop_length).embedding
        )
    return words


@torch.no_grad()
def _embed_loudest_sounds(signals: Sequence[Signal]) -> Tensor:
    """Return an embedding [signal, value]."""
    backbone, embeddings = load_backbone("sound", SoundBackbone), []
    front_end = MelFrontEnd(backbone.description.frontend, RATE_HZ)
    frame_count = SOUND_WINDOW_S * RATE_HZ // front_end.hop_length
    for signal in signals:
        centers = find_window_centers(signal, RATE_HZ, SOUND_WINDOW_S, "loudest")
        windows = front_end.extract_windows(signal, centers, frame_count)
        embeddings.append(backbone(backbone.arrange_input(windows)).mean(0).flatten())
    return torch.stack(embeddings)


def _compute_cosines(vectors: Tensor) -> Tensor:
    """Return the cosine of each pair of rows, and -1 for a row with itself."""
    return (normalize(vectors) @ normalize(vectors).T).fill_diagonal_(-1)


def measure_backbone_evidence(
    recordings: Sequence[Recording], root_directory: Path
) -> BackboneEvidence:
    """Compare a sample of `recordings` in the embedding of each backbone."""
    signals, labels = [], []
    for label, name in enumerate(sorted({recording.label for recording in recordings})):
        members = [recording for recording in recordings if recording.label == name]
        for recording in members[:: 1 + (len(members) - 1) // MAX_RECORDING_COUNT]:
            signal = read_signal(recording.get_path(root_directory), MICROPHONE, recording.span_s)
            signals.append(
                np.pad(signal[: MAX_DURATION_S * RATE_HZ], ((0, PADDING_LENGTH), (0, 0)))
            )
            labels.append(label)
    words, classes = _embed_loudest_words(signals), torch.tensor(labels)
    templates = [adaptive_avg_pool1d(word, TEMPLATE_STEP_COUNT).flatten() for word in words]
    speech_cosines = _compute_cosines(torch.stack(templates))
    norms = torch.stack([word.norm(dim=0).mean() for word in words])
    similarities = speech_cosines.where(classes[:, None] == classes, -1).amax(1)
    speech_norm, similarity = (
        float(np.median([values[classes == label].median() for label in set(labels)]))
        for values in (norms, similarities)
    )
    speech_accuracy, sound_accuracy = (
        (classes[cosines.argmax(1)] == classes).double().mean().item()
        for cosines in (speech_cosines, _compute_cosines(_embed_loudest_sounds(signals)))
    )
    return BackboneEvidence(speech_norm, similarity, speech_accuracy, sound_accuracy, label + 1)
