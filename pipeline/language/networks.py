"""The networks in PyTorch, and float inference with them.

Each network registers its parameters in the order in which the C runtime reads them. Their
attribute names are the keys of weights.npz.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from itertools import batched
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout, scaled_dot_product_attention, silu
from torch.nn.utils.rnn import pad_sequence

from pipeline.language.weights import (
    EMBEDDING_KEY,
    HEAD_KEY,
    Float32Array,
    Weights,
    compute_rotary_frequencies,
)
from pipeline.params.language import LanguageModelParams, RecurrentParams, TransformerParams
from pipeline.schemas.language import START_TOKEN, Passage, Passages

type LayerState = tuple[Tensor, ...]  # a recurrent state, or the cached keys and values
INFERENCE_BATCH_SIZE, CHUNK_LENGTH = 16, 128
PADDING_TOKEN = -100  # the index that cross_entropy ignores


class LanguageNetwork(nn.Module, ABC):
    """Maps tokens [batch, time] to next-token logits [batch, time, vocabulary], with its state."""

    head: nn.Linear
    layers: nn.ModuleList

    def __init__(self, params: LanguageModelParams, vocabulary_size: int) -> None:
        super().__init__()
        self.params = params
        self.embedding = nn.Embedding(vocabulary_size, params.embedding)
        nn.init.normal_(self.embedding.weight, std=0.05 if params.tie_embeddings else 0.3)

    def _add_head(self, input_size: int, *, bias: bool) -> None:
        self.head = nn.Linear(input_size, self.embedding.num_embeddings, bias)
        if self.params.tie_embeddings:
            self.head.weight = self.embedding.weight

    @abstractmethod
    def _run_layers(self, x: Tensor, states: list[Any]) -> tuple[Tensor, list[LayerState]]: ...

    def forward(
        self, tokens: Tensor, states: list[LayerState] | None = None
    ) -> tuple[Tensor, list[LayerState]]:
        x, states = self._run_layers(self.embedding(tokens), states or [None] * len(self.layers))
        return self.head(x), [tuple(part.detach() for part in state) for state in states]

    def get_weights(self) -> Weights:
        arrays = {name: tensor.detach().cpu().numpy() for name, tensor in self.named_parameters()}
        return Weights(self.params, arrays)


class RecurrentNetwork(LanguageNetwork):
    """A stack of LSTM or GRU layers. With tied embeddings, `narrow` projects to their size."""

    def __init__(self, params: RecurrentParams, vocabulary_size: int, dropout_rate: float) -> None:
        super().__init__(params, vocabulary_size)
        self.dropout_rate, is_tied = dropout_rate, params.tie_embeddings
        layer_class = nn.LSTM if params.kind == "lstm" else nn.GRU
        input_sizes = [params.embedding, *[params.units] * (params.layers - 1)]
        self.layers = nn.ModuleList(
            layer_class(size, params.units, batch_first=True) for size in input_sizes
        )
        # PyTorch's initial input weights are so small that training converges slowly.
        nn.init.normal_(next(self.layers.parameters()), std=3 / params.embedding**0.5)
        self.narrow = nn.Linear(params.units, params.embedding) if is_tied else nn.Identity()
        self._add_head(params.embedding if is_tied else params.units, bias=True)

    def _apply_variational_dropout(self, x: Tensor, rate: float) -> Tensor:
        """Use one mask for all time steps, so that the recurrence cannot recover the features."""
        return x * dropout(torch.ones_like(x[:, :1]), rate, self.training)

    def _run_layers(self, x: Tensor, states: list[Any]) -> tuple[Tensor, list[LayerState]]:
        x, next_states = self._apply_variational_dropout(x, self.dropout_rate / 2), []
        for layer, state in zip(self.layers, states, strict=True):
            x, state = layer(x, state[0] if state and self.params.kind == "gru" else state)
            x = self._apply_variational_dropout(x, self.dropout_rate)
            next_states.append(state if isinstance(state, tuple) else (state,))
        return self.narrow(x), next_states


def _apply_rotary_embedding(x: Tensor, angles: Tensor) -> Tensor:
    """`x` is [batch, heads, time, head_size], and `angles` is [time, head_size / 2]."""
    pairs = torch.view_as_complex(torch.unflatten(x, -1, (-1, 2)).contiguous())
    return torch.view_as_real(pairs * torch.polar(torch.ones_like(angles), angles)).flatten(-2)


class TransformerBlock(nn.Module):
    """Grouped-query attention, whose output projection is `gather`, and a SwiGLU layer."""

    def __init__(self, params: TransformerParams, dropout_rate: float) -> None:
        super().__init__()
        self.params, self.dropout, width = params, nn.Dropout(dropout_rate), params.embedding
        self.attention_norm = nn.RMSNorm(width, 1e-5)
        self.qkv = nn.Linear(width, width + 2 * params.kv_head_count * params.head_size, bias=False)
        self.gather = nn.Linear(width, width, bias=False)
        self.feed_norm = nn.RMSNorm(width, 1e-5)
        self.up = nn.Linear(width, 2 * params.units, bias=False)
        self.down = nn.Linear(params.units, width, bias=False)
        nn.init.zeros_(self.gather.weight)
        nn.init.zeros_(self.down.weight)

    def _compute_attention(self, x: Tensor, cache: LayerState | None) -> tuple[Tensor, LayerState]:
        """Each position attends to the last `context` positions, exactly as on the device."""
        params, query_count = self.params, x.shape[1]
        heads = self.qkv(x).unflatten(-1, (-1, params.head_size)).transpose(1, 2)
        q, k, v = heads.split([params.heads, params.kv_head_count, params.kv_head_count], dim=1)
        if cache:
            k, v = torch.cat([cache[0], k], dim=2), torch.cat([cache[1], v], dim=2)
        positions = torch.arange(k.shape[2], device=x.device)
        frequencies = torch.from_numpy(compute_rotary_frequencies(params.head_size)).to(x)
        angles = positions[:, None] * frequencies
        distances = positions[-query_count:, None] - positions
        mask = (distances >= 0) & (distances < params.context)
        queries = _apply_rotary_embedding(q, angles[-query_count:])
        keys = _apply_rotary_embedding(k, angles)
        output = scaled_dot_product_attention(queries, keys, v, mask, enable_gqa=True)
        window = slice(1 - params.context, None)
        return self.gather(output.transpose(1, 2).flatten(2)), (k[:, :, window], v[:, :, window])

    def forward(self, x: Tensor, cache: LayerState | None) -> tuple[Tensor, LayerState]:
        attention, cache = self._compute_attention(self.attention_norm(x), cache)
        x = x + self.dropout(attention)
        gate, up = self.up(self.feed_norm(x)).chunk(2, dim=-1)
        return x + self.dropout(self.down(silu(gate) * up)), cache


class TransformerNetwork(LanguageNetwork):
    """The architecture of Llama 2, with a sliding attention window."""

    def __init__(
        self, params: TransformerParams, vocabulary_size: int, dropout_rate: float
    ) -> None:
        super().__init__(params, vocabulary_size)
        blocks = (TransformerBlock(params, dropout_rate) for _ in range(params.layers))
        self.layers = nn.ModuleList(blocks)
        self.norm = nn.RMSNorm(params.embedding, 1e-5)
        self._add_head(params.embedding, bias=False)

    def _run_layers(self, x: Tensor, states: list[Any]) -> tuple[Tensor, list[LayerState]]:
        next_states = []
        for layer, cache in zip(self.layers, states, strict=True):
            x, cache = layer(x, cache)
            next_states.append(cache)
        return self.norm(x), next_states


def create_network(
    params: LanguageModelParams, vocabulary_size: int, dropout_rate: float = 0
) -> LanguageNetwork:
    """Return an untrained network, initialized from PyTorch's global generator."""
    if isinstance(params, TransformerParams):
        return TransformerNetwork(params, vocabulary_size, dropout_rate)
    return RecurrentNetwork(params, vocabulary_size, dropout_rate)


def load_network(weights: Weights) -> LanguageNetwork:
    """Return a network with these weights, in evaluation mode."""
    network = create_network(weights.params, len(weights.arrays[EMBEDDING_KEY]))
    arrays = {HEAD_KEY: weights.arrays[EMBEDDING_KEY]} | weights.arrays
    network.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
    return network.eval()


def _iterate_logits(
    network: LanguageNetwork, token_sequences: list[list[int]]
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield logits [sequence, time, vocabulary] and targets [sequence, time], in chunks of time."""
    rows = [torch.tensor([START_TOKEN, *sequence]) for sequence in token_sequences]
    tokens = pad_sequence(rows, True, PADDING_TOKEN).to(network.embedding.weight.device)
    states = None
    for start in range(0, tokens.shape[1] - 1, CHUNK_LENGTH):
        chunk = tokens[:, start : start + CHUNK_LENGTH + 1]
        logits, states = network(chunk[:, :-1].clamp(min=0), states)
        yield logits, chunk[:, 1:]


@torch.no_grad()
def evaluate_network(
    network: LanguageNetwork, passages: Passages
) -> tuple[NDArray[np.float64], float]:
    """Return the loss of each concatenated token in nats, and the top-1 accuracy."""
    network.eval()
    sequences = passages.token_sequences
    order = sorted(range(len(sequences)), key=lambda index: len(sequences[index]))
    losses_by_index, correct_count = {}, 0
    for indices in batched(order, INFERENCE_BATCH_SIZE, strict=False):
        chunk_losses = []
        for logits, targets in _iterate_logits(network, [sequences[index] for index in indices]):
            loss = cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="none")
            chunk_losses.append(loss.view_as(targets))
            correct_count += int((logits.argmax(2) == targets).sum())
        for index, row in zip(indices, torch.cat(chunk_losses, 1).cpu(), strict=True):
            losses_by_index[index] = row[: len(sequences[index])].numpy()
    losses = np.concatenate([losses_by_index[index] for index in sorted(order)], dtype=np.float64)
    return losses, correct_count / len(losses)


@torch.no_grad()
def compute_gram_matrices(
    network: LanguageNetwork, token_sequences: list[list[int]]
) -> dict[str, Float32Array]:
    """Return for each weight matrix the sum of the outer products of its inputs."""
    gram_matrices: dict[str, Any] = defaultdict(float)
    names = {module: name for name, module in network.named_modules()}

    def accumulate_inputs(module: nn.Module, arguments: tuple[Tensor, ...], result: Any) -> None:
        inputs = {"weight": arguments[0]}
        if isinstance(module, nn.RNNBase):
            inputs = {"weight_ih_l0": arguments[0], "weight_hh_l0": result[0]}
        for name, x in inputs.items():
            gram = x.flatten(0, 1).T @ x.flatten(0, 1)
            gram_matrices[f"{names[module]}.{name}"] += gram.numpy()

    modules = [module for module in names if isinstance(module, nn.Linear | nn.RNNBase)]
    hooks = [module.register_forward_hook(accumulate_inputs) for module in modules]
    for _ in _iterate_logits(network.eval(), token_sequences):
        pass
    for hook in hooks:
        hook.remove()
    return gram_matrices


@torch.no_grad()
def sample_passages(
    network: LanguageNetwork, passage_count: int, max_token_count: int, seed: int
) -> Passages:
    """Sample passages at temperature 1. Each ends with its first start token, if it has one."""
    generator, states = torch.Generator().manual_seed(seed), None
    columns = [torch.full((passage_count, 1), START_TOKEN)]
    for _ in range(max_token_count):
        logits, states = network(columns[-1], states)
        columns.append(torch.multinomial(logits[:, 0].softmax(1), 1, generator=generator))
    rows = [[*row, START_TOKEN] for row in torch.cat(columns[1:], 1).tolist()]
    sequences = [row[: min(row.index(START_TOKEN) + 1, max_token_count)] for row in rows]
    return Passages(each=[Passage(text="", tokens=tokens, favoured=[]) for tokens in sequences])
