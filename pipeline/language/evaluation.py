"""Evaluates a model through the C runtime: perplexity, baseline, memorization and device cost."""

import math

import numpy as np
from scipy.special import logsumexp

from pipeline.evaluation.intervals import BOOTSTRAP_DRAW_COUNT
from pipeline.language.bindings import TextGenerator
from pipeline.language.networks import LanguageNetwork, evaluate_network
from pipeline.language.ngrams import Float64Array, LetterNgramIndex, iterate_kneser_ney_losses
from pipeline.language.weights import EMBEDDING_KEY, Weights
from pipeline.params.language import TransformerParams
from pipeline.schemas.language import (
    START_TOKEN,
    LanguageDeviceCost,
    MemorizationMetrics,
    NgramBaseline,
    Passages,
    PerplexityMetrics,
)
from pipeline.schemas.metrics import Interval

CHUNK_LENGTH = 256
NGRAM_ORDERS = range(1, 17)
SAMPLE_COUNT, SAMPLE_TOKEN_COUNT = 20, 500
MEMORIZED_LETTER_COUNT = 25  # about six words

# The cost model of the ESP32-S3.
CLOCK_HZ = 240e6  # at one instruction per cycle
EXTERNAL_BYTES_PER_S = 40e6  # from PSRAM or flash
MAX_INTERNAL_MODEL_BYTES = 290_000  # the storyteller keeps a model up to this size in internal RAM
TYPICAL_TOKEN_COUNT = 512  # the text length over which a Transformer's cost is averaged
# Instruction counts, fitted to measurements in emulation.
INSTRUCTIONS_PER_PRODUCT, INSTRUCTIONS_PER_ROW, INSTRUCTIONS_PER_COLUMN = 290, 43, 5
INSTRUCTIONS_PER_BLOCK = {4: 14, 8: 8}  # of 16 bytes, by bits per weight
INSTRUCTIONS_PER_UNIT = {"lstm": 330, "gru": 190, "transformer": 67}
INSTRUCTIONS_PER_POSITION, INSTRUCTIONS_PER_LOGIT = 27, 30  # in attention, and in sampling


def _compute_runtime_losses(generator: TextGenerator, passages: Passages) -> Float64Array:
    losses = []
    for sequence in passages.token_sequences:
        generator.start_text("", generator.get_default_sampling(0))
        tokens = [START_TOKEN, *sequence]
        for start in range(0, len(sequence), CHUNK_LENGTH):
            chunk = tokens[start : start + CHUNK_LENGTH + 1]
            logits = generator.compute_logits(chunk[:-1])
            losses.append(logsumexp(logits, axis=1) - logits[np.arange(len(logits)), chunk[1:]])
    return np.concatenate(losses, dtype=np.float64)


def _compute_perplexity(losses: Float64Array) -> float:
    return round(float(np.exp(losses.mean())), 3)


def _compute_perplexity_interval(losses: Float64Array, passages: Passages) -> Interval:
    """Use a Bayesian bootstrap over passages, since the losses within a passage are correlated."""
    lengths = np.array([*map(len, passages.token_sequences)])
    loss_sums = np.add.reduceat(losses, lengths.cumsum() - lengths)
    weights = np.random.default_rng(0).exponential(size=(BOOTSTRAP_DRAW_COUNT, len(lengths)))
    low, high = np.exp(np.quantile(weights @ loss_sums / (weights @ lengths), [0.025, 0.975]))
    return Interval(low=round(low, 3), high=round(high, 3))


def compute_perplexity_metrics(
    generator: TextGenerator, network: LanguageNetwork, passages: Passages
) -> PerplexityMetrics:
    """Measure the quantized model in `generator`, and compare it with its float `network`."""
    losses = _compute_runtime_losses(generator, passages)
    float_losses, _ = evaluate_network(network, passages)
    speaker_losses = losses[passages.build_oversampling_mask()]
    return PerplexityMetrics(
        tokens=len(losses),
        perplexity=_compute_perplexity(losses),
        perplexity_interval=_compute_perplexity_interval(losses, passages),
        float_perplexity=_compute_perplexity(float_losses),
        quantization_rise=round(float(np.expm1((losses - float_losses).mean())), 4),
        favoured_perplexity=_compute_perplexity(speaker_losses) if len(speaker_losses) else None,
    )


def evaluate_ngram_baseline(
    train: Passages, validation: Passages, test: Passages, vocabulary_size: int
) -> NgramBaseline:
    """Return the Kneser-Ney model whose order is best on validation.

    It is trained without oversampling, since repeats would distort the counts of rare n-grams.
    """
    validation_tokens = validation.concatenate_tokens()
    held_out_tokens = np.concatenate([validation_tokens, test.concatenate_tokens()])
    losses_by_order = iterate_kneser_ney_losses(
        train.concatenate_tokens(), held_out_tokens, vocabulary_size
    )
    candidates = (
        NgramBaseline(
            order=order,
            validation_perplexity=_compute_perplexity(losses[: len(validation_tokens)]),
            test_perplexity=_compute_perplexity(losses[len(validation_tokens) :]),
        )
        for order, losses in zip(NGRAM_ORDERS, losses_by_order, strict=False)
    )
    return min(candidates, key=lambda baseline: baseline.validation_perplexity)


def generate_samples(generator: TextGenerator) -> list[str]:
    """Return texts generated without a prompt, with fixed seeds and the model's sampling."""
    texts = []
    for seed in range(SAMPLE_COUNT):
        generator.start_text("", generator.get_default_sampling(seed))
        texts.append("".join(generator.generate_pieces(SAMPLE_TOKEN_COUNT)))
    return texts


def measure_memorization(
    samples: list[str], train: Passages, test: Passages
) -> MemorizationMetrics:
    """Return how much of `samples`, and of the test split, also occurs in the training text."""
    index = LetterNgramIndex(train.texts, MEMORIZED_LETTER_COUNT)
    return MemorizationMetrics(
        letters=MEMORIZED_LETTER_COUNT,
        written=round(index.compute_overlap_fraction(samples), 4),
        held_out=round(index.compute_overlap_fraction(test.texts), 4),
    )


def _estimate_product_instructions(row_count: float, column_count: float, bits: int) -> float:
    """Estimate one product of a matrix and a vector."""
    block_count = math.ceil(column_count * bits / 128)
    per_row = INSTRUCTIONS_PER_ROW + block_count * INSTRUCTIONS_PER_BLOCK[bits]
    return INSTRUCTIONS_PER_PRODUCT + INSTRUCTIONS_PER_COLUMN * column_count + row_count * per_row


def _estimate_attention_cost(params: TransformerParams, token_count: int) -> tuple[float, float]:
    """Return instructions and KV cache bytes per token. A group of heads reads its cache once."""
    mean_context = sum(min(n + 1, params.context) for n in range(token_count)) / token_count
    head_size = params.head_size
    instructions_per_head = (
        _estimate_product_instructions(mean_context, head_size, 8)
        + INSTRUCTIONS_PER_POSITION * mean_context
        + _estimate_product_instructions(head_size, mean_context, 8)
    )
    position_bytes = head_size + -head_size % 16 + head_size + 8
    cache_bytes = params.layers * params.kv_head_count * mean_context * position_bytes
    return params.layers * params.heads * instructions_per_head, cache_bytes


def estimate_device_cost(
    model: bytes, weights: Weights, bits: int, token_count: int = TYPICAL_TOKEN_COUNT
) -> LanguageDeviceCost:
    """Return a model's exact memory use and its modeled speed on the ESP32-S3.

    Args:
        model: The file that was built from `weights` at `bits` per weight.
        token_count: The text length over which the cost of attention is averaged.
    """
    params, memory = weights.params, TextGenerator(model).memory_requirements
    instructions, external_bytes = 0.0, 0.0
    for name, array in weights.arrays.items():
        if array.ndim != 2 or (name == EMBEDDING_KEY and not params.tie_embeddings):
            continue
        (row_count, column_count), matrix_bits = array.shape, 8 if name == EMBEDDING_KEY else bits
        instructions += _estimate_product_instructions(row_count, column_count, matrix_bits)
        if len(model) > MAX_INTERNAL_MODEL_BYTES:
            level_bytes = 16 * math.ceil(column_count * matrix_bits / 128)
            scale_and_bias_bytes = 4 if weights.get_bias(name) is None else 8
            external_bytes += row_count * (level_bytes + scale_and_bias_bytes)
    instructions += INSTRUCTIONS_PER_UNIT[params.kind] * params.layers * params.units
    instructions += INSTRUCTIONS_PER_LOGIT * len(weights.arrays[EMBEDDING_KEY])
    if isinstance(params, TransformerParams):
        attention_instructions, cache_bytes = _estimate_attention_cost(params, token_count)
        instructions += attention_instructions
        external_bytes += cache_bytes
    token_time_s = max(instructions / CLOCK_HZ, external_bytes / EXTERNAL_BYTES_PER_S)
    return LanguageDeviceCost(
        flash_bytes=len(model),
        ram_bytes=memory.state_bytes + memory.cache_bytes,
        instructions_per_token=round(instructions),
        external_bytes_per_token=round(external_bytes),
        tokens_per_second=round(1 / token_time_s, 1),
    )
