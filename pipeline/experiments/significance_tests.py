"""Paired sign-flip tests of runs against a baseline. docs/experiments.md describes the method."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

SIGNIFICANCE_LEVEL = 0.05
GRID_SIZE = 2**14
type Vector = NDArray[np.float64]
Finding = Literal["better", "worse", "noise", "same", "too few groups"]


class PairedTest(BaseModel):
    """Its field names are keys of `tinyml compare --json`."""

    finding: Finding
    difference: float  # the run's metric minus the baseline's
    p: float
    p_adjusted: float  # for the number of runs
    groups: int
    groups_differing: int


def compute_sign_flip_p_value(differences: Vector) -> float:
    """Return the two-sided p-value of the sum, if each difference had a random sign.

    Magnitudes are rounded to a grid, on which all sign assignments can be counted. The rounding
    does not depend on the signs, so the test stays exact.
    """
    differences = differences[differences != 0]
    magnitudes = np.rint(abs(differences) * GRID_SIZE / abs(differences).sum()).clip(1).astype(int)
    smaller_sum = min(magnitudes[differences > 0].sum(), magnitudes[differences < 0].sum())
    probabilities = np.zeros(smaller_sum + 1)  # of each sum of the magnitudes with a negative sign
    probabilities[0] = 1
    for magnitude in magnitudes:
        probabilities[magnitude:] += probabilities[
            :-magnitude
        ]  # NumPy copies operands that overlap
        probabilities /= 2
    return min(1.0, 2 * float(probabilities.sum()))


def apply_holm_correction(p_values: Vector) -> Vector:
    """Return p-values adjusted to control the family-wise error rate, in the same order."""
    order = np.argsort(p_values)
    scaled = p_values[order] * np.arange(len(p_values), 0, -1)
    return np.maximum.accumulate(scaled).clip(max=1)[order.argsort()]


def run_paired_tests(run_differences: Sequence[Vector], higher_is_better: bool) -> list[PairedTest]:
    """Test each run against the baseline.

    Args:
        run_differences: For each run, each group's contribution to its difference in the metric.
            Runs with equal differences count once in the correction.
    """
    runs = [tuple(values.round(12)) for values in run_differences]  # gains and losses may cancel
    p_values = {run: compute_sign_flip_p_value(np.array(run)) for run in runs if any(run)}
    corrected = apply_holm_correction(np.array([*p_values.values()]))
    adjusted_p_values = dict(zip(p_values, corrected, strict=True))

    def classify_result(differences: tuple[float, ...]) -> Finding:
        if differences not in p_values:
            return "same"
        if adjusted_p_values[differences] <= SIGNIFICANCE_LEVEL:
            return "better" if (sum(differences) > 0) == higher_is_better else "worse"
        min_p_value = len(p_values) * 2 * 0.5 ** len(differences)  # of a gain in every group
        return "too few groups" if min_p_value > SIGNIFICANCE_LEVEL else "noise"

    return [
        PairedTest(
            finding=classify_result(differences),
            difference=round(sum(differences), 6),
            p=p_values.get(differences, 1),
            p_adjusted=adjusted_p_values.get(differences, 1),
            groups=len(differences),
            groups_differing=sum(map(bool, differences)),
        )
        for differences in runs
    ]
