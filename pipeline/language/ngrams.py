"""Hashed n-grams: of letters, to find shared text, and of tokens, for the Kneser-Ney baseline."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.schemas.language import START_TOKEN, TokenArray

type HashArray = NDArray[np.uint64]
type Float64Array = NDArray[np.float64]
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def _hash_ngrams(values: NDArray[np.integer], length: int) -> HashArray:
    wide_values = values.astype(np.uint64)
    hashes = np.zeros(max(len(values) - length + 1, 0), np.uint64)
    for offset in range(length):
        hashes += wide_values[offset : offset + len(hashes)]
        hashes *= HASH_MULTIPLIER
        hashes ^= hashes >> np.uint64(29)
    return hashes


def _extract_letters(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(re.sub(r"[\W_]+", "", text.casefold()).encode("utf-32-le"), np.uint32)


def hash_letter_ngrams(text: str, length: int) -> HashArray:
    """Return a hash of every `length` consecutive letters, ignoring case, space and punctuation."""
    return _hash_ngrams(_extract_letters(text), length)


class LetterNgramIndex:
    """The set of all n-grams of `length` letters in some texts."""

    def __init__(self, texts: list[str], length: int) -> None:
        self.length = length
        hashes = (hash_letter_ngrams(text, length) for text in texts)
        self.hashes = np.concatenate([np.zeros(1, np.uint64), *hashes])
        self.hashes.sort()

    def mark_overlap(self, parts: list[str]) -> list[NDArray[np.bool_]]:
        """Return a mask for each consecutive part of one text: its letters in indexed n-grams."""
        letters = [_extract_letters(part) for part in parts]
        hashes = _hash_ngrams(np.concatenate(letters), self.length)
        nearest = self.hashes[np.searchsorted(self.hashes, hashes, side="right") - 1]
        match_starts = np.flatnonzero(nearest == hashes)
        part_ends = np.cumsum([*map(len, letters)])
        count_changes = np.bincount(match_starts, minlength=part_ends[-1] + 1)
        count_changes -= np.bincount(match_starts + self.length, minlength=part_ends[-1] + 1)
        return np.split(count_changes.cumsum()[:-1] > 0, part_ends[:-1])

    def compute_overlap_fraction(self, texts: list[str]) -> float:
        """Return the fraction of the letters of `texts` that are in indexed n-grams."""
        mask = np.concatenate([self.mark_overlap([text])[0] for text in texts])
        return float(mask.sum() / max(len(mask), 1))


class _TokenNgrams(NamedTuple):
    hashes: HashArray  # of the n-gram that ends at each token
    context_hashes: HashArray  # of the same n-gram without that token


def _hash_token_ngrams(tokens: TokenArray, order: int) -> _TokenNgrams:
    padded = np.pad(tokens + 1, (order - 1, 0), constant_values=START_TOKEN + 1)
    return _TokenNgrams(_hash_ngrams(padded, order), _hash_ngrams(padded, order - 1)[: len(tokens)])


def _compute_discounts(counts: NDArray[np.int64]) -> Float64Array:
    """Return Chen and Goodman's discount for each count. Counts above 3 have the discount of 3."""
    n = np.bincount(counts, minlength=5)[1:5] + 1  # how many n-grams have the counts 1 to 4
    k = np.arange(1, 4)
    discounts = (k - (k + 1) * n[0] / (n[0] + 2 * n[1]) * n[1:] / n[:-1]).clip(0.1, k)
    return np.asarray(discounts[counts.clip(max=3) - 1])


def _sum_by_key(keys: HashArray, values: Float64Array, queries: HashArray) -> Float64Array:
    """Return for each query the sum of the values that have it as their key."""
    unique_keys, inverse = np.unique(keys, return_inverse=True)
    indices = np.searchsorted(unique_keys, queries, side="right") - 1
    return np.where(unique_keys[indices] == queries, np.bincount(inverse, values)[indices], 0)


def _interpolate_order(
    lower_order: Float64Array, train: _TokenNgrams, held_out: _TokenNgrams
) -> Float64Array:
    """Return each held-out token's probability, given its probability at the order below."""
    hashes, first_indices, counts = np.unique(train.hashes, return_index=True, return_counts=True)
    contexts, discounts = train.context_hashes[first_indices], _compute_discounts(counts)
    totals = _sum_by_key(contexts, counts.astype(float), held_out.context_hashes)
    discounted_counts = _sum_by_key(hashes, counts - discounts, held_out.hashes)
    backoff_mass = _sum_by_key(contexts, discounts, held_out.context_hashes)
    probabilities = (discounted_counts + backoff_mass * lower_order) / totals.clip(min=1)
    return np.where(totals > 0, probabilities, lower_order)


def iterate_kneser_ney_losses(
    train_tokens: TokenArray, held_out_tokens: TokenArray, vocabulary_size: int
) -> Iterator[Float64Array]:
    """Yield each held-out token's loss in nats, for orders 1, 2, 3 and so on without end.

    The smoothing is interpolated, modified Kneser-Ney.
    """
    lower_order, order = np.full(len(held_out_tokens), 1 / vocabulary_size), 1
    train = _hash_token_ngrams(train_tokens, order)
    while True:
        held_out = _hash_token_ngrams(held_out_tokens, order)
        yield -np.log(_interpolate_order(lower_order, train, held_out))
        # Below the top order, an n-gram counts once for each distinct token that precedes it.
        longer = _hash_token_ngrams(train_tokens, order := order + 1)
        distinct = np.unique(longer.hashes, return_index=True)[1]
        continuations = _TokenNgrams(train.hashes[distinct], train.context_hashes[distinct])
        lower_order, train = _interpolate_order(lower_order, continuations, held_out), longer
