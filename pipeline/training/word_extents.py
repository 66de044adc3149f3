"""Finds where a word starts and ends in its recording, from a backbone's embedding.

The embedding of silence and of noise is zero, so its norm detects speech where the level would
also detect a click or a fan.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from pipeline.features.base import FrontEnd
from pipeline.networks.speech_backbone import STRIDE, SpeechBackbone

ACTIVE_FRACTION = 0.45  # of the largest norm
LEVEL_RANGE_DB = 40  # below the loudest speech, since the norm decays slowly after a word
MAX_PAUSE_STEP_COUNT = 7  # inside a phrase
SEARCH_FRAME_COUNT = 100  # on each side of an example's center


class Word(NamedTuple):
    extent: tuple[int, int]  # its first frame, and the frame after its last
    embedding: Tensor  # [value, step]


@torch.no_grad()
def embed_frames(backbone: SpeechBackbone, front_end: FrontEnd, frames: Tensor) -> Tensor:
    """Return the embedding [value, step] of each STRIDE of `frames` [frame, band]."""
    before = backbone.first_frame - 1
    padding = 0, 0, before, backbone.receptive_field - before - 1
    inputs = backbone.arrange_input(pad(front_end.compute_features(frames[None]), padding))
    embedding: Tensor = backbone(inputs.to(next(backbone.parameters()).device))
    return embedding[0, :, :, 0].cpu()


def find_word(backbone: SpeechBackbone, front_end: FrontEnd, frames: Tensor, center: float) -> Word:
    """Return the run of speech in `frames` that is long, loud and near the frame `center`."""
    offset = max(round(center) - SEARCH_FRAME_COUNT, 0)
    frames = frames[offset : round(center) + SEARCH_FRAME_COUNT]
    embedding = embed_frames(backbone, front_end, frames)
    norms = embedding.norm(dim=0).numpy()
    levels, is_speech = frames[::STRIDE].sum(1).numpy(), norms >= ACTIVE_FRACTION * norms.max()
    is_audible = levels >= levels[is_speech].max() * 10 ** (-LEVEL_RANGE_DB / 10)
    active = np.flatnonzero(is_speech & is_audible)
    runs = np.split(active, np.flatnonzero(np.diff(active) > MAX_PAUSE_STEP_COUNT + 1) + 1)
    distances = np.arange(len(norms)) * STRIDE + offset - center
    weights = norms * levels**0.25 / (1 + (distances / 25) ** 2)
    run = max(runs, key=lambda steps: weights[steps].sum())
    first, end = int(run[0]), int(run[-1]) + 1
    return Word((offset + STRIDE * first, offset + STRIDE * end), embedding[:, first:end])
