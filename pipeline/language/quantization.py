"""Quantizes weight matrices to 8 or 4 bits, with one scale per row."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.language.weights import EMBEDDING_KEY, Float32Array, Weights

GPTQ_DAMPING = 0.01
GPTQ_BLOCK_SIZE = 64  # columns whose errors are propagated together
CLIP_FRACTIONS = np.linspace(0.5, 1, 11, dtype=np.float32)


class QuantizedMatrix(NamedTuple):
    levels: NDArray[np.int8]  # [rows, columns]
    scales: Float32Array  # [rows]
    bits: int


def _round_to_levels(matrix: Float32Array, scales: Float32Array, bits: int) -> Float32Array:
    half_range = 1 << bits - 1
    return np.asarray(np.rint(matrix / scales).clip(-half_range, half_range - 1))


def _choose_scales(matrix: Float32Array, bits: int, column_weights: Float32Array) -> Float32Array:
    """Return scales [rows, 1].

    At 4 bits, the error is lower if a row's largest weights are clipped, and if the sign of its
    scale puts the extra negative level on the better side.
    """
    peaks = np.maximum(np.abs(matrix).max(axis=1, keepdims=True), 1e-12)
    if bits == 8:
        return np.asarray(peaks / 127)
    candidates = np.array(
        [peaks * (sign * fraction / 7.5) for sign in (1, -1) for fraction in CLIP_FRACTIONS]
    )
    errors = [
        (_round_to_levels(matrix, scales, bits) * scales - matrix) ** 2 @ column_weights
        for scales in candidates
    ]
    return np.asarray(candidates[np.argmin(errors, axis=0), np.arange(len(matrix))])


def _round_with_gptq(
    matrix: Float32Array, scales: Float32Array, bits: int, gram: Float32Array
) -> Float32Array:
    """GPTQ (Frantar et al., 2022): the later columns compensate for each column's error."""
    order = np.argsort(-gram.diagonal())
    hessian = gram[np.ix_(order, order)].astype(np.float64)
    hessian += np.eye(len(order)) * (GPTQ_DAMPING * gram.diagonal().mean() + 1e-12)
    factor = np.linalg.cholesky(np.linalg.inv(hessian), upper=True)
    factor = (factor / factor.diagonal()[:, None]).astype(np.float32)
    columns = (matrix / scales).T[order]
    for start in range(0, len(order), GPTQ_BLOCK_SIZE):
        end = start + GPTQ_BLOCK_SIZE
        block = columns[start:end]
        errors = np.empty_like(block)
        for i, column in enumerate(block):
            errors[i] = column - _round_to_levels(column, np.ones(1, np.float32), bits)
            block[i:] -= np.outer(factor[start + i, start + i : end], errors[i])
        columns[end:] -= factor[start:end, end:].T @ errors
    return np.asarray(np.rint(columns[np.argsort(order)].T))


def quantize_matrix(
    matrix: Float32Array, bits: int, gram: Float32Array | None = None
) -> QuantizedMatrix:
    """Quantize a matrix [rows, columns].

    Args:
        gram: The sum of the outer products of its inputs, [columns, columns], for GPTQ. Without
            it, each weight is rounded to the nearest level.
    """
    if gram is None:
        scales = _choose_scales(matrix, bits, np.ones(matrix.shape[1], np.float32))
        levels = _round_to_levels(matrix, scales, bits)
    else:
        scales = _choose_scales(matrix, bits, gram.diagonal())
        levels = _round_with_gptq(matrix, scales, bits, gram)
    return QuantizedMatrix(levels.astype(np.int8), scales[:, 0].astype(np.float32), bits)


def quantize_weights(
    weights: Weights, bits: int, gram_matrices: dict[str, Float32Array]
) -> dict[str, QuantizedMatrix]:
    """Quantize every matrix. The embedding keeps 8 bits, since nothing can compensate for it."""
    return {
        name: quantize_matrix(array, 8)
        if name == EMBEDDING_KEY
        else quantize_matrix(array, bits, gram_matrices.get(name))
        for name, array in weights.arrays.items()
        if array.ndim == 2
    }
