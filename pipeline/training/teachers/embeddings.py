"""Reduces a teacher's embeddings to targets for a small network."""

import torch
from torch import Tensor


def reduce_embeddings(embeddings: Tensor, size: int) -> Tensor:
    """Return the `size` principal components of `embeddings` [row, value], with a mean square of 1.

    They are whitened halfway: without that the first few would dominate the loss, and with full
    whitening the last, which are mostly noise. Components that the embeddings lack are zero.
    """
    centered = embeddings - embeddings.mean(0)
    variances, directions = torch.linalg.eigh((centered.T @ centered).double())
    scales = variances.clamp(min=1e-6 * variances.max().item() + 1e-12) ** -0.25
    components: Tensor = centered @ (directions * scales).flip(1)[:, :size].float()
    components = torch.nn.functional.pad(components, (0, size - components.shape[1]))
    return components * (components.square().mean() + 1e-12).rsqrt()
