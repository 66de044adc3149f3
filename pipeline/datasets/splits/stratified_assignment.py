"""Assigns indivisible units to splits, so that each split gets its fraction of every stratum."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

ATTEMPT_COUNT = 24
SINGLE_ATTEMPT_UNIT_COUNT = 5000  # with this many units, any attempt is balanced
EMPTY_PENALTY = 10.0  # a stratum that is missing from a split outweighs any imbalance


def _compute_imbalance(
    actual: NDArray[np.float64], target: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return the distance of each split's fractions [split, stratum] from `target`."""
    return np.asarray(((actual - target) ** 2 / target + EMPTY_PENALTY * (actual == 0)).sum(axis=1))


def assign_units(
    sizes: NDArray[np.float64],
    allowed_splits: list[list[int]],
    split_fractions: Sequence[float],
    seed: int,
) -> list[int]:
    """Return each unit's split index, from the best of several greedy assignments.

    Each attempt assigns the units with only one allowed split first, and then the others in
    approximate order of decreasing size.

    Args:
        sizes: [unit, stratum], the amount of each stratum in each unit.
        allowed_splits: For each unit, the indices of the splits to which it may be assigned.
        split_fractions: The target fraction of each split.
    """
    fractions = sizes / sizes.sum(axis=0)
    target = np.array(split_fractions)[:, None]
    has_choice = np.array([len(splits) > 1 for splits in allowed_splits])
    rng = np.random.default_rng(seed)

    def assign_greedily() -> tuple[float, list[int]]:
        actual, assignment = np.zeros((len(target), fractions.shape[1])), [0] * len(fractions)
        priorities = fractions.sum(axis=1) * rng.lognormal(0, 1, len(fractions))
        for unit in np.lexsort((-priorities, has_choice)):
            imbalance = _compute_imbalance(actual, target)
            costs = _compute_imbalance(actual + fractions[unit], target) - imbalance
            assignment[unit] = min(allowed_splits[unit], key=costs.__getitem__)
            actual[assignment[unit]] += fractions[unit]
        return float(_compute_imbalance(actual, target).sum()), assignment

    attempt_count = ATTEMPT_COUNT if len(fractions) < SINGLE_ATTEMPT_UNIT_COUNT else 1
    return min(assign_greedily() for _ in range(attempt_count))[1]
