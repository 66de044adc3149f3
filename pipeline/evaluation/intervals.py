"""95% intervals."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, gammaincinv

from pipeline.common.accuracy import round_significant
from pipeline.schemas.metrics import Interval

BOOTSTRAP_DRAW_COUNT = 2000


def compute_bootstrap_interval(
    is_success: NDArray[np.bool_], labels: NDArray[np.int64], groups: NDArray[np.int64]
) -> Interval:
    """Return the interval of the mean per-class success rate, by a Bayesian bootstrap of groups.

    The windows of one speaker are correlated, so groups are reweighted instead of windows. The
    prior adds half a group of successes and half a group of failures, divided among the classes,
    so that a few groups with no error do not give an interval of zero width.

    Args:
        is_success: [window], as are `labels` and `groups`.
    """
    rng = np.random.default_rng(0)
    groups = np.unique(groups, return_inverse=True)[1]
    weights = rng.exponential(size=(BOOTSTRAP_DRAW_COUNT, groups.max() + 1))
    classes, sampled_rates, observed_rates = np.unique(labels), [], []
    for label in classes:
        in_class = labels == label
        trials = np.bincount(groups[in_class], minlength=weights.shape[1])
        successes = np.bincount(groups[in_class], is_success[in_class], minlength=weights.shape[1])
        prior_successes, prior_failures = rng.gamma(
            0.5 / len(classes), trials[trials > 0].mean(), (2, BOOTSTRAP_DRAW_COUNT)
        )
        totals = weights @ trials + prior_successes + prior_failures
        sampled_rates.append((weights @ successes + prior_successes) / totals)
        observed_rates.append(is_success[in_class].mean())
    low, high = np.quantile(np.mean(sampled_rates, axis=0), [0.025, 0.975])
    estimate = np.mean(observed_rates)
    return Interval(low=round(min(low, estimate), 4), high=round(max(high, estimate), 4))


def compute_binomial_interval(success_count: int, trial_count: int) -> Interval:
    """Return the exact (Clopper-Pearson) interval of the success rate of independent trials."""
    failure_count = trial_count - success_count
    low = betaincinv(success_count, failure_count + 1, 0.025) if success_count else 0
    high = betaincinv(success_count + 1, failure_count, 0.975) if failure_count > 0 else 1
    return Interval(low=round(low, 4), high=round(high, 4))


def compute_poisson_interval(event_count: int, hours: float) -> Interval:
    """Return the exact interval of a Poisson rate, in events per hour."""
    low = gammaincinv(event_count, 0.025) if event_count else 0
    high = gammaincinv(event_count + 1, 0.975)
    return Interval(low=round(low / hours, 2), high=round(high / hours, 2))


def estimate_rate(
    mask: NDArray[np.bool_], groups: NDArray[Any], trial_count: int
) -> tuple[float, Interval]:
    """Return the mean of `mask`, and an interval that covers two sources of variation.

    A bootstrap of few groups ignores the sampling error within them, so it is widened to the
    binomial interval of `trial_count` independent trials.
    """
    by_group = compute_bootstrap_interval(mask, np.zeros(len(mask), int), groups)
    by_trial = compute_binomial_interval(round(mask.mean() * trial_count), trial_count)
    low, high = min(by_group.low, by_trial.low), max(by_group.high, by_trial.high)
    return round(float(mask.mean()), 4), Interval(low=low, high=high)


def compute_weighted_interval(
    compute_statistics: Callable[[NDArray[np.float64]], NDArray[np.float64]],
    groups: NDArray[np.int64],
) -> Interval:
    """Return the interval of any statistic of recordings, by a Bayesian bootstrap of groups.

    Args:
        compute_statistics: Maps weights [draw, recording] to the statistic [draw].
        groups: [recording].
    """
    weights = np.random.default_rng(0).exponential(size=(BOOTSTRAP_DRAW_COUNT, groups.max() + 1))
    low, high = np.quantile(compute_statistics(weights[:, groups]), [0.025, 0.975])
    return Interval(low=round_significant(low), high=round_significant(high))
