"""Trains a network to predict the next token, by truncated backpropagation through time."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from pipeline.language.networks import LanguageNetwork, LayerState, evaluate_network
from pipeline.params.language import LanguageTrainParams
from pipeline.schemas.language import START_TOKEN, Passages, TokenArray
from pipeline.training.checkpoint import Checkpoint
from pipeline.training.loop import EpochMetrics, run_epochs, select_device
from pipeline.training.optimizer import MuonAdamW

STEPS_PER_SEQUENCE = 8  # the state is carried over these; then each row moves to a new offset
MAX_VALIDATION_TOKEN_COUNT = 16_000  # for the learning curve


def build_token_stream(passages: Passages) -> TokenArray:
    """Return the tokens of every passage, followed by the repeats of the oversampled speeches."""
    speeches = [
        (passage.tokens[start:end], repeat_count)
        for passage in passages.each
        for start, end, repeat_count in passage.favoured
    ]
    repeats = [
        tokens
        for repeat_index in range(1, max((count for _, count in speeches), default=1))
        for tokens, repeat_count in speeches
        if repeat_index < repeat_count
    ]
    return np.concatenate([[START_TOKEN], passages.concatenate_tokens(), *repeats])


def iterate_batches(
    stream: TokenArray, batch_size: int, length: int, seed: int
) -> Iterator[TokenArray]:
    """Yield batches [batch_size, length] without end.

    A row starts at the start of a line if one is near, as prompts do. Offsets are sampled without
    replacement, so that all parts of the stream occur equally often.
    """
    rng, pending_offsets = np.random.default_rng(seed), list[int]()
    line_starts = np.flatnonzero(stream == START_TOKEN)
    while True:
        while len(pending_offsets) < batch_size:
            grid = (rng.integers(len(stream)) + np.arange(0, len(stream), length)) % len(stream)
            line_offsets = line_starts[np.searchsorted(line_starts, grid, side="right") - 1]
            is_near = grid - line_offsets < length / 4
            pending_offsets += rng.permutation(np.where(is_near, line_offsets, grid)).tolist()
        offsets, pending_offsets = pending_offsets[:batch_size], pending_offsets[batch_size:]
        yield stream.take(np.add.outer(offsets, np.arange(length)), mode="wrap")


class _SequenceLoss:
    """Computes the loss on consecutive chunks of each batch, and carries the state between them."""

    def __init__(
        self, network: LanguageNetwork, stream: TokenArray, params: LanguageTrainParams
    ) -> None:
        self.network, self.device, self.step_count = network, network.embedding.weight.device, 0
        self.states: list[LayerState] | None = None
        sequence_length = STEPS_PER_SEQUENCE * params.length
        self.chunks = (
            batch[:, start : start + params.length + 1]
            for batch in iterate_batches(stream, params.batch, sequence_length + 1, params.seed)
            for start in range(0, sequence_length, params.length)
        )

    def compute_next_loss(self) -> Tensor:
        chunk = torch.from_numpy(next(self.chunks)).to(self.device)
        states = self.states if self.step_count % STEPS_PER_SEQUENCE else None
        logits, self.states = self.network(chunk[:, :-1], states)
        self.step_count += 1
        return cross_entropy(logits.flatten(0, 1), chunk[:, 1:].flatten())

    def state_dict(self) -> dict[str, Any]:
        return {"step_count": self.step_count, "states": self.states}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.step_count = state["step_count"]
        self.states = [tuple(part.to(self.device) for part in layer) for layer in state["states"]]
        for _ in range(self.step_count):
            next(self.chunks)


def fit_language_model(
    network: LanguageNetwork,
    train: Passages,
    validation: Passages,
    params: LanguageTrainParams,
    checkpoint: Checkpoint | None = None,
) -> Iterator[EpochMetrics]:
    """Train `network` in place as the result is iterated, yielding each epoch's metrics.

    Args:
        checkpoint: If given, training resumes from it and saves it after every epoch.
    """
    loss = _SequenceLoss(network.to(select_device()), build_token_stream(train), params)

    def compute_validation_metrics() -> tuple[float, float]:
        passages = validation.limit_tokens(MAX_VALIDATION_TOKEN_COUNT)
        losses, accuracy = evaluate_network(network, passages)
        return float(losses.mean()), accuracy

    optimizer = MuonAdamW(network, params)
    return run_epochs(
        network, optimizer, loss.compute_next_loss, compute_validation_metrics, loss, checkpoint
    )
