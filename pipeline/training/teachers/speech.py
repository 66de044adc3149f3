"""Teaches a small streaming network a backbone's embedding, beside its labels.

The labels say only what is not a keyword, whereas the embedding says which sounds all that speech
has. The backbone runs once, on the clean recordings, so a training step costs little more.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss
from tqdm import tqdm

from pipeline.datasets.corpus import Corpus
from pipeline.features.extraction import create_front_end
from pipeline.networks.layers import Conv
from pipeline.networks.speech_backbone import STRIDE, SpeechBackbone
from pipeline.networks.streaming import ResidualBlock, StreamingNetwork
from pipeline.params.sensors import Microphone
from pipeline.training.batches import Batch
from pipeline.training.word_extents import embed_frames

LOSS_WEIGHT, PROBE_CHANNELS = 4, 128


class SpeechEmbeddingLoss(nn.Module):
    """The error of a probe that predicts the teacher's embedding from the student's middle block.

    The probe is trained with the student, and then discarded.

    Args:
        hop_s: The time between the student's frames.
    """

    def __init__(
        self, student: StreamingNetwork, teacher: SpeechBackbone, corpus: Corpus, hop_s: float
    ) -> None:
        super().__init__()
        description = teacher.description
        microphone = Microphone(kind="microphone", rate_hz=description.rate_hz)
        front_end = create_front_end(description.frontend, microphone)
        signals = map(corpus.read_signal, tqdm(corpus.index.entries, "teacher", disable=None))
        frames = (front_end.compute_frames(torch.from_numpy(signal).float()) for signal in signals)
        embeddings = [embed_frames(teacher, front_end, part).T.half() for part in frames]
        self._embeddings = torch.cat(embeddings)  # [step, value]
        self._step_counts = torch.tensor([*map(len, embeddings)])  # [recording]
        self._first_steps = self._step_counts.cumsum(0) - self._step_counts
        self._steps_per_frame = 1000 * hop_s / description.frontend.hop_ms / STRIDE
        self._stride = student.stride
        blocks = [block for block in student if isinstance(block, ResidualBlock)]
        self.probe = nn.Sequential(
            Conv(blocks[0].body.mix.conv.out_channels, PROBE_CHANNELS, relu=True),
            Conv(PROBE_CHANNELS, teacher.embedding_size, batch_norm=False),
        )
        blocks[max(len(blocks) // 2 - 1, 0)].register_forward_hook(self._keep_activations)

    def _keep_activations(self, _block: nn.Module, _inputs: object, output: Tensor) -> None:
        self._activations = output

    def forward(self, batch: Batch, _logits: Tensor) -> Tensor:
        """Return the loss of the student's most recent pass, which must have been on `batch`."""
        predicted = self.probe(self._activations)[..., 0].mT
        # No layer is padded and each is centered, so the steps are symmetric about the middle.
        span = self._stride * (predicted.shape[1] - 1)
        first = (batch.positions.shape[1] - 1 - span) // 2
        steps = batch.positions[:, first : first + span + 1 : self._stride] * self._steps_per_frame
        is_valid = (steps >= 0) & (steps < self._step_counts[batch.recordings, None])
        indices = (self._first_steps[batch.recordings, None] + steps.nan_to_num().long())[is_valid]
        expected = self._embeddings[indices].to(predicted)
        error = mse_loss(predicted[is_valid], expected, reduction="sum")
        return error * (LOSS_WEIGHT / math.prod(predicted.shape))
