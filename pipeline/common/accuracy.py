"""Balanced accuracy, which a classifier's stored `accuracy` means, and a regression's R squared."""

import numpy as np
from numpy.typing import NDArray


def compute_balanced_accuracy(
    labels: NDArray[np.integer], predictions: NDArray[np.integer]
) -> float:
    """Return the mean recall of the classes that occur in `labels`. Both arrays are [example]."""
    recalls = [(predictions[labels == label] == label).mean() for label in np.unique(labels)]
    return float(np.mean(recalls))


def compute_r_squared(actual: NDArray[np.floating], predicted: NDArray[np.floating]) -> float:
    """Return the fraction of the variance of `actual` that is predicted; 0 if it has none."""
    variance = float(np.var(actual))
    return 1 - float(np.mean((predicted - actual) ** 2)) / variance if np.ptp(actual) else 0


def round_significant(value: float) -> float:
    """Round a value in any unit to six significant digits."""
    return float(f"{value:.6g}")
