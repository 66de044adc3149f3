"""Selects the windows that most likely hold what their recording's label says."""

import torch
from torch import Tensor


def select_windows(logits: Tensor, labels: Tensor, is_weak: Tensor, skip_fraction: float) -> Tensor:
    """Return a mask [example] without the weakly labeled windows that least resemble their class.

    Each class loses the same fraction, so that a difficult class is not skipped as a whole.

    Args:
        is_weak: [example]: whether the window's label is only that of its recording.
    """
    scores = logits.detach().cpu().log_softmax(1).gather(1, labels[:, None])[:, 0]
    is_peer = (labels[:, None] == labels) & is_weak
    ranks = (is_peer & (scores < scores[:, None])).sum(1)
    # Rounding is random, since a batch has only a few windows of each class.
    skip_counts = skip_fraction * is_peer.sum(1) + torch.rand(logits.shape[1])[labels]
    return ~is_weak | (ranks >= skip_counts.floor())
