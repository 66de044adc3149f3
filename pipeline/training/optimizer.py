"""Muon for the weight matrices that mix channels, and AdamW for the other parameters.

Muon orthogonalizes each update, and converges further than AdamW in a few minutes on two cores.
torch.optim.Muon does not accept convolution weights, and computes in bfloat16, which most
processors emulate slowly.
"""

import math
from collections.abc import Mapping
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn

from pipeline.params.task import ScheduleParams

WARMUP_FRACTION = 0.05  # of all steps
MUON_RATE_MULTIPLIER = 3.3  # of the learning rate
MOMENTUM = 0.95
TRANSPOSE_ROW_THRESHOLD = 192  # a tall matrix with more rows is faster to process transposed


def _orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Bring every singular value near 1, by Keller Jordan's Newton-Schulz iteration."""
    if matrices.shape[1] > max(matrices.shape[2], TRANSPOSE_ROW_THRESHOLD):
        return _orthogonalize_matrices(matrices.mT).mT
    x: Tensor = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return x


class MuonAdamW:
    """Follows one cosine cycle of the learning rate, with a linear warm-up.

    AdamW updates the output layer, embeddings, filters with one input channel, biases and
    normalization gains. The last two have no weight decay.
    """

    def __init__(self, network: nn.Module, params: ScheduleParams) -> None:
        self.params, self.step_count = params, 0
        embeddings = [
            module.weight for module in network.modules() if isinstance(module, nn.Embedding)
        ]
        *filters, output_weight = (weight for weight in network.parameters() if weight.ndim > 1)
        filters = [weight for weight in filters if id(weight) not in map(id, embeddings)]
        embeddings = [weight for weight in embeddings if weight is not output_weight]
        # Muon processes the weights of each shape as one batch.
        muon_weights = sorted(
            (weight for weight in filters if weight.shape[1] > 1), key=Tensor.size
        )
        self.muon_groups = [list(group) for _, group in groupby(muon_weights, Tensor.size)]
        self.momenta = [
            torch.zeros_like(torch.stack([*group]).flatten(2)) for group in self.muon_groups
        ]
        depthwise_weights = [weight for weight in filters if weight.shape[1] == 1]
        vectors = [parameter for parameter in network.parameters() if parameter.ndim == 1]
        adam_groups: list[dict[str, Any]] = [
            {"params": [output_weight, *embeddings, *depthwise_weights]},
            {"params": vectors, "weight_decay": 0},
        ]
        self.adam = torch.optim.AdamW(adam_groups, weight_decay=params.weight_decay, fused=True)

    def state_dict(self) -> dict[str, Any]:
        return {"step": self.step_count, "momenta": self.momenta, "adam": self.adam.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.step_count = state["step"]
        self.adam.load_state_dict(state["adam"])
        for momentum, saved_momentum in zip(self.momenta, state["momenta"], strict=True):
            momentum.copy_(saved_momentum)

    def _compute_learning_rate(self) -> float:
        progress = (self.step_count + 0.5) / (self.params.epochs * self.params.steps_per_epoch)
        factor = min(progress / WARMUP_FRACTION, 1) * (1 + math.cos(math.pi * progress)) / 2
        return self.params.learning_rate * factor

    @torch.no_grad()
    def step(self) -> None:
        learning_rate = self._compute_learning_rate()
        for adam_group in self.adam.param_groups:
            adam_group["lr"] = learning_rate
        self.adam.step()
        for group, momentum in zip(self.muon_groups, self.momenta, strict=True):
            gradients = torch.stack(
                [weight.grad.flatten(1) for weight in group if weight.grad is not None]
            )
            momentum.lerp_(gradients, 1 - MOMENTUM)
            updates = _orthogonalize_matrices(gradients.lerp(momentum, MOMENTUM))
            step_size = MUON_RATE_MULTIPLIER * learning_rate
            for weight, update in zip(group, updates, strict=True):
                weight.mul_(1 - learning_rate * self.params.weight_decay)
                weight.sub_(update.reshape(weight.shape), alpha=step_size)
        self.step_count += 1
