"""Teaches a network the embedding that a large audio model gives for each training window."""

import math
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from tqdm import tqdm

from pipeline.datasets.corpus import Corpus
from pipeline.networks.layers import Conv, Network
from pipeline.networks.tflite_teacher import TfliteTeacher
from pipeline.schemas.corpus import CorpusEntry
from pipeline.training.batches import Batch
from pipeline.training.teachers.embeddings import reduce_embeddings

LOSS_WEIGHT, COMPONENT_COUNT = 2, 128


def embed_windows(teacher: TfliteTeacher, corpus: Corpus) -> Tensor:
    """Return the embedding [example, value] of each labeled window, in the sampler's order."""
    rate_hz, entries = corpus.index.sensor.rate_hz, corpus.index.entries
    half_length = round(corpus.index.window_s * rate_hz / 2)

    def embed_entry(entry: CorpusEntry) -> NDArray[np.float32]:
        signal = corpus.read_signal(entry)[:, 0]
        windows = (signal[max(c - half_length, 0) : c + half_length] for c in entry.centres)
        return np.stack([teacher.embed_audio(window, rate_hz) for window in windows])

    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        parts = tqdm(pool.map(embed_entry, entries), "teacher", len(entries), disable=None)
        return torch.from_numpy(np.concatenate([*parts]))


class WindowEmbeddingLoss(nn.Module):
    """The error of a probe that predicts `embeddings` from the input of the student's last layer.

    The probe is trained with the student, and then discarded.
    """

    def __init__(self, student: Network, embeddings: Tensor) -> None:
        super().__init__()
        self._targets = reduce_embeddings(embeddings, COMPONENT_COUNT)
        *_, last_layer = (module for module in student.modules() if isinstance(module, Conv))
        input_size = last_layer.conv.in_channels * math.prod(last_layer.kernel_size)
        self.probe = nn.Linear(input_size, COMPONENT_COUNT)
        nn.init.zeros_(self.probe.weight)
        last_layer.register_forward_pre_hook(self._keep_activations)

    def _keep_activations(self, _layer: nn.Module, inputs: tuple[Tensor]) -> None:
        self._activations = inputs[0].flatten(1)

    def forward(self, batch: Batch, _logits: Tensor) -> Tensor:
        """Return the loss of the student's most recent pass, which must have been on `batch`."""
        predicted: Tensor = self.probe(self._activations)
        errors = (predicted - self._targets[batch.examples].to(predicted)).square().mean(1)
        is_unchanged = ~batch.positions.isnan().any(1)  # neither cropped nor synthetic
        return LOSS_WEIGHT * (errors * is_unchanged.to(errors)).mean()
