"""The paired tests of `tinyml compare`, and the per-group counts that they use."""

import numpy as np
import pytest
from scipy.stats import binomtest, permutation_test
from sklearn.metrics import balanced_accuracy_score

from pipeline.evaluation.group_counts import (
    compute_group_contributions,
    count_by_group,
)
from pipeline.evaluation.predictions import Predictions
from pipeline.experiments.significance_tests import (
    apply_holm_correction,
    compute_sign_flip_p_value,
    run_paired_tests,
)


@pytest.mark.parametrize("seed", range(5))
def test_p_value_matches_exhaustive_permutation_test(seed):
    differences = np.random.default_rng(seed).normal(0.5, 1, 12)
    expected = permutation_test([differences], np.sum, permutation_type="samples").pvalue
    assert compute_sign_flip_p_value(differences) == pytest.approx(expected, abs=2**-10)


@pytest.mark.parametrize(("gain_count", "loss_count"), [(1, 0), (6, 0), (3, 3), (2, 9), (180, 120)])
def test_p_value_of_equal_magnitudes_matches_sign_test(gain_count, loss_count):
    differences = np.repeat([1 / 3, -1 / 3, 0], [gain_count, loss_count, 7])
    expected = binomtest(gain_count, gain_count + loss_count).pvalue
    assert compute_sign_flip_p_value(differences) == pytest.approx(expected)


def test_holm_correction_matches_worked_example():
    adjusted = apply_holm_correction(np.array([0.04, 0.01, 0.03, 0.6]))
    assert adjusted == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_family_wise_error_rate_is_controlled_over_fifty_runs():
    rng, adjusted_errors, unadjusted_errors = np.random.default_rng(0), [], []
    for _ in range(60):
        scores = rng.binomial(10, rng.uniform(0.5, 1, 30), (51, 30)) / 300
        tests = run_paired_tests(scores[1:] - scores[0], higher_is_better=True)
        adjusted_errors.append(any(test.finding != "noise" for test in tests))
        unadjusted_errors.append(any(test.p <= 0.05 for test in tests))
    assert np.mean(adjusted_errors) <= 0.05 < 0.3 < np.mean(unadjusted_errors)


@pytest.mark.parametrize(
    ("differences", "finding"),
    [
        ([[1] * 6], "better"),
        ([[-1] * 6], "worse"),
        ([[1] * 5], "too few groups"),
        ([[1] * 6, [2] * 6], "too few groups"),
        ([[1] * 6, [1] * 6, [0] * 6], "better"),
        ([[1] * 5 + [0] * 50], "noise"),
        ([[0] * 6], "same"),
    ],
)
def test_paired_test_gives_expected_finding(differences, finding):
    tests = run_paired_tests(np.array(differences, float), higher_is_better=True)
    assert tests[0].finding == finding


def test_group_contributions_sum_to_the_metrics(monkeypatch):
    monkeypatch.setattr("pipeline.evaluation.group_counts.compute_corpus_digest", lambda _: "")
    rng, groups = np.random.default_rng(0), [*"abcdefg"]
    labels, is_detected = rng.choice(3, 200, p=[0.1, 0.3, 0.6]), rng.random(200) < 0.7
    predicted = np.where(rng.random(200) < 0.8, labels, 1)
    windows = np.rec.fromarrays(
        [rng.choice(groups[:5], 200), labels, predicted, is_detected],
        names="group,label,predicted,is_detected",
    )
    recordings = np.rec.fromarrays(
        [groups, [False] * 4 + [True] * 3, [0.5] * 7, [9, 9, 9, 9, 1, 0, 2]],
        names="group,is_hourly,hours,false_alarm_count",
    )
    predictions = Predictions([*"xyz"], 2, windows, recordings, np.zeros(0, bool))
    counts = count_by_group(predictions, None, None)
    accuracy, recall, false_alarms = (
        compute_group_contributions(counts, name)
        for name in ("accuracy", "recall", "false_alarms_per_hour")
    )
    expected_recall = np.mean([is_detected[labels == label].mean() for label in (0, 1)])
    assert accuracy.sum() == pytest.approx(balanced_accuracy_score(labels, predicted))
    assert recall.sum() == pytest.approx(expected_recall)
    assert false_alarms == pytest.approx([2 / 3, 0, 4 / 3])
