"""Teaches a network the mean logits of other networks that were trained on the same task."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import kl_div, pad

from pipeline.networks.classifier import Classifier
from pipeline.training.batches import Batch

TEMPERATURE = 2  # above 1, the loss also depends on the ranking of the unlikely classes
LOSS_WEIGHT = 2 * TEMPERATURE**2  # the gradient falls with the square of the temperature


class EnsembleLoss(nn.Module):
    """The divergence from the members, which receive the same augmented windows as the student."""

    def __init__(self, student: Classifier, members: Sequence[Classifier]) -> None:
        super().__init__()
        # The strides of another architecture can give it a window that differs by a few frames.
        self._padding = members[0].window_frame_count - student.window_frame_count
        self._members = members  # they are not submodules, so they are neither trained nor stored

    def forward(self, batch: Batch, logits: Tensor) -> Tensor:
        windows = pad(batch.features, (0, 0, self._padding, 0))
        outputs = [member.predict_logits(windows) for member in self._members]
        expected = (torch.stack(outputs).mean(0).to(logits) / TEMPERATURE).softmax(1)
        predicted = (logits / TEMPERATURE).log_softmax(1)
        return LOSS_WEIGHT * kl_div(predicted, expected, reduction="batchmean")
