"""The C decision rule and anomaly distance, their calibration, and the 95% intervals."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import poisson

from pipeline.common.accuracy import compute_balanced_accuracy
from pipeline.datasets.corpus import Corpus
from pipeline.evaluation.anomalies.models import fit_k_means
from pipeline.evaluation.calibration import fit_temperature, fit_threshold
from pipeline.evaluation.intervals import compute_bootstrap_interval, compute_poisson_interval
from pipeline.evaluation.streaming_inference import DetectedEvents, StreamingOutputs
from pipeline.params.task import CalibrateParams
from pipeline.runtime.bindings import Runtime
from pipeline.schemas.corpus import CorpusEntry, CorpusIndex
from pipeline.schemas.decision import SCORE_ONE, AnomalyModel, Decision, DecisionRule
from support.bundles import MICROPHONE, create_mel_params, create_untrained_bundle

RULE = DecisionRule(thresholds=[50000, 50000], classes=3, targets=2, sharpness=6554, hold_off=3)
# A step is one character. "!" has the logits of "a", and a large anomaly distance.
LOGITS = {"a": [90, 0, 0], "b": [0, 90, 0], ".": [0, 0, 90], "!": [90, 0, 0]}
ANOMALY_FIELDS = {"anomaly_threshold": 500, "anomaly_patience": 3}


@cache
def load_runtime():
    bundle = create_untrained_bundle(create_mel_params())
    return Runtime(bundle.name, bundle.generate_sources())


@pytest.mark.parametrize(
    ("steps", "rule_fields", "expected"),
    [
        ("......", {}, []),
        ("..aaa....", {}, [(0, 2, 4)]),
        ("aa..aa", {}, [(0, 0, 5)]),  # the gap is shorter than the hangover
        ("aa...aa", {}, [(0, 0, 1), (0, 5, 6)]),
        ("aabb", {}, [(0, 0, 1), (1, 2, 3)]),
        ("....a....", {"smoothing": 4}, []),
        ("a..a..a", {"votes": 2, "voters": 3}, []),
        ("a.a.ab.b", {"votes": 2, "voters": 3}, [(0, 2, 4), (1, 7, 7)]),
        ("aabbb", {"settle": 2}, [(1, 2, 4)]),
        ("aabb", {"thresholds": [SCORE_ONE + 1, 50000]}, [(1, 2, 3)]),
        ("aa!!aa", ANOMALY_FIELDS, [(0, 0, 5)]),
        ("a!!!!a", ANOMALY_FIELDS, [(0, 0, 2), (3, 3, 4), (0, 5, 5)]),
        ("!", ANOMALY_FIELDS, [(3, 0, 0)]),
    ],
)
def test_decision_rule_emits_expected_events(steps, rule_fields, expected):
    logits = np.array([LOGITS[step] for step in steps], np.int8)
    distances = np.array([1000 * (step == "!") for step in steps], np.uint32)
    rule = RULE.model_copy(update=rule_fields)
    spans, _ = load_runtime().replay_rule(rule, logits, distances, [len(steps)])
    assert spans[["label", "first_step", "last_step"]].tolist() == expected


@given(st.lists(st.integers(-128, 127), min_size=3, max_size=3), st.floats(0.01, 1))
def test_event_score_matches_softmax(logits, scale):
    inverse_temperature = round(scale / np.log(2) * 2**16)
    rule = DecisionRule(thresholds=[0] * 3, classes=3, targets=3, sharpness=inverse_temperature)
    spans, _ = load_runtime().replay_rule(rule, np.int8([logits]), np.zeros(1, np.uint32), [1])
    expected = softmax(np.array(logits) * scale).max()
    assert spans["score"][0] / SCORE_ONE == pytest.approx(expected, abs=1e-3)


def test_gaussian_anomaly_distance_is_mahalanobis_to_nearest_class():
    rng = np.random.default_rng(0)
    centroids = rng.integers(0, 2000, (3, 8))
    matrices = np.tril(rng.integers(-1000, 1000, (3, 8, 8)))
    features = rng.integers(0, 4000, (50, 8)).astype(np.int16)
    model = AnomalyModel(centres=centroids.tolist(), whiteners=matrices.tolist())
    whitened = np.einsum("cij,ncj->nci", matrices / 2**14, features[:, None] - centroids)
    distances = load_runtime().compute_anomaly_distances(model, features) / 256
    np.testing.assert_allclose(distances, np.linalg.norm(whitened, axis=2).min(axis=1), atol=0.02)


def test_k_means_anomaly_distance_is_to_nearest_standardized_centroid():
    rng = np.random.default_rng(0)
    features = (rng.choice([-5, 5], (2000, 2)) + rng.normal(size=(2000, 2))) * [30, 300]
    model = fit_k_means(np.int16(features), cluster_count=4)
    queries = np.int16([[150, 1500], [0, 1500], [150, 0]])
    distances = load_runtime().compute_anomaly_distances(model, queries) / 256
    np.testing.assert_allclose(distances, [0, 5 / 26**0.5, 5 / 26**0.5], atol=0.04)


def simulate_outputs(seed, recording_count=3000, clip_count=0):
    """Return recordings of 6 s with one peak each, so that 1,000 negatives last 100 minutes."""
    rng, indices = np.random.default_rng(seed), np.arange(recording_count)
    labels = indices % 3
    logits = np.tile(np.int8([0, 0, 60]), (recording_count, 9, 1))
    logits[:, 4] = (rng.normal(size=(recording_count, 3)) + 2 * np.eye(3)[labels]) * 20
    fields = {"source": "s", "start": 0, "length": 96000, "windows": "every", "scored": True}
    entries = [
        CorpusEntry(name=str(index), group=str(index), label=label, centres=[0], **fields)
        for index, label in enumerate(labels)
    ]
    for entry in entries[:clip_count]:
        entry.windows = "whole"
    index = CorpusIndex(sensor=MICROPHONE, classes=[*"abc"], targets=2, window_s=1, entries=entries)
    return StreamingOutputs(
        Corpus(index, None),
        logits.reshape(-1, 3),
        anomaly_features=None,
        step_counts=[9] * recording_count,
        window_steps=9 * indices + 4,
        window_entries=indices,
        half_window_step_count=2,
    )


def test_fit_temperature_recovers_known_value():
    """Unit noise about a mean of 2 has log odds of twice the value, which is stored times 20."""
    assert fit_temperature(simulate_outputs(0), logit_scale=0.2) == pytest.approx(2, rel=0.1)


def measure_false_alarm_rates(decision, outputs):
    """Return false alarms per hour of continuous negatives, and per negative clip."""
    events = DetectedEvents.from_outputs(outputs, decision, load_runtime())
    is_hourly = outputs.is_hourly[events.entry_indices[events.is_false_alarm]]
    clip_count = (outputs.is_negative & ~outputs.is_hourly).sum()
    return is_hourly.sum() / outputs.hours[outputs.is_hourly].sum(), (~is_hourly).sum() / clip_count


@pytest.mark.parametrize(
    ("target_rates", "binding_index"), [((6, 0.5), 0), ((30, 0.5), 0), ((900, 0.02), 1)]
)
def test_fitted_threshold_meets_target_rates_on_new_data(target_rates, binding_index):
    params = CalibrateParams(
        false_alarms_per_hour=target_rates[0],
        clip_false_positive_rate=target_rates[1],
        max_smoothing_ms=0,
        hangover_ms=[1],
    )
    rates = []
    for seed in range(16):
        validation = simulate_outputs(seed, clip_count=1500)
        test = simulate_outputs(100 + seed, clip_count=1500)
        decision = Decision(rule=fit_threshold(validation, RULE, params, load_runtime()))
        assert np.less_equal(measure_false_alarm_rates(decision, validation), target_rates).all()
        rates.append(measure_false_alarm_rates(decision, test)[binding_index])
    assert np.mean(rates) == pytest.approx(target_rates[binding_index], rel=0.3)


def test_threshold_is_extrapolated_to_a_target_below_one_false_alarm():
    params = CalibrateParams(false_alarms_per_hour=0.3, max_smoothing_ms=0, hangover_ms=[1])
    rule, test = RULE.model_copy(update={"sharpness": 3000}), simulate_outputs(99, 60_000)
    rates = []
    for seed in range(16):
        validation = simulate_outputs(seed, 1800)  # an hour of negatives, so counting gives 1
        decision = Decision(rule=fit_threshold(validation, rule, params, load_runtime()))
        events = DetectedEvents.from_outputs(test, decision, load_runtime())
        rates.append(events.is_false_alarm.sum() / test.hours[test.is_hourly].sum())
    assert 0.1 < np.mean(rates) < 0.45


def test_balanced_accuracy_weights_classes_equally():
    assert compute_balanced_accuracy(np.array([0] * 99 + [1]), np.zeros(100, int)) == 0.5


@pytest.mark.parametrize("event_count", [0, 1, 7, 200])
def test_poisson_interval_is_exact(event_count):
    interval = compute_poisson_interval(event_count, hours=0.01)
    assert poisson.cdf(event_count, interval.high / 100) == pytest.approx(0.025, abs=1e-3)
    assert poisson.sf(event_count - 1, interval.low / 100) == pytest.approx(
        0.025 if event_count else 1, abs=1e-3
    )


def test_bootstrap_interval_covers_true_rate_with_correlated_groups():
    groups, covered_count = np.repeat(np.arange(40), 50), 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        is_correct = rng.random(len(groups)) < rng.beta(2, 0.5, 40)[groups]
        interval = compute_bootstrap_interval(is_correct, groups % 2, groups)
        covered_count += interval.low <= 0.8 <= interval.high
    assert covered_count >= 90


def test_bootstrap_interval_stays_wide_for_few_error_free_groups():
    groups = np.repeat(np.arange(8), 100)
    assert compute_bootstrap_interval(np.ones(800, bool), groups % 4, groups).low < 0.85
