"""The default gates, and the warnings that accompany a model that passes them."""

from dataclasses import replace

import numpy as np
import pytest

from pipeline.evaluation.gates import check_gates, compute_required_accuracy
from pipeline.evaluation.predictions import Predictions, create_table
from pipeline.evaluation.scoring import compute_metric_details, compute_split_metrics
from pipeline.evaluation.targets import get_calibration_targets
from pipeline.params.task import CalibrateParams, QuantizeParams, VerifyParams, load_params
from pipeline.report.results import TaskResults, render_model_card
from pipeline.report.summary import build_summary_cards
from pipeline.schemas.quantization import QuantizationMetrics
from support.gates import NO_GATES

CALIBRATE = CalibrateParams(
    false_alarms_per_hour=17, anomaly_rate=0.01, max_smoothing_ms=0, hangover_ms=[1]
)


def create_predictions(correct_counts, recording_count=100, target_count=None):
    """Return one window and group per recording. An error predicts another class of its kind."""
    class_count = len(correct_counts)
    target_count = target_count or class_count
    labels = np.repeat(np.arange(class_count), recording_count)
    is_correct = np.concatenate([np.arange(recording_count) < count for count in correct_counts])
    zeros, names = np.zeros(len(labels), int), ["s"] * len(labels)
    columns = {"source": names, "kind": names, "group": np.arange(len(labels)), "label": labels}
    is_negative = (labels >= target_count) | (target_count == class_count)
    windows = create_table(
        **columns,
        predicted=np.where(is_correct, labels, (labels + 1) % target_count),
        confidence=zeros + 0.9,
        is_detected=is_correct,
        is_false_positive=zeros > 0,
    )
    recordings = create_table(
        **columns,
        hours=zeros + 1 / recording_count,
        is_negative=is_negative,
        is_hourly=is_negative,
        false_alarm_count=zeros,
        latency_s=zeros + np.nan,
        detection_count=zeros,
    )
    classes = list("abcdefgh"[:class_count])
    return Predictions(classes, target_count, windows, recordings, np.zeros(0, bool))


def create_false_alarms(count):
    """Return a perfect classifier's predictions, with `count` false alarms in one hour."""
    predictions = create_predictions([100, 100], target_count=1)
    predictions.recordings["false_alarm_count"][100 : 100 + count] = 1
    return predictions


def create_false_positive_clips(count):
    """Return a perfect classifier's predictions, in which `count` of 99 clips give an event."""
    predictions = create_false_alarms(count)
    predictions.recordings["is_hourly"][:-1] = False
    return predictions


def create_anomalies(count):
    """Return a perfect classifier's predictions, in which `count` of 200 windows are anomalous."""
    indices = np.arange(200)
    return replace(
        create_predictions([100, 100]), is_anomalous=indices < count, anomaly_groups=indices
    )


def create_silent_predictions(target_count):
    predictions = create_predictions([100, 100], target_count=target_count)
    predictions.windows["is_detected"] = False
    return predictions


def create_results(predictions, calibrate=CALIBRATE, **verify):
    """Return the committed results of kws, with the metrics and gates of `predictions`."""
    results = TaskResults.load("kws")
    task = load_params().get_task("kws")
    task = task.model_copy(update={"verify": VerifyParams(**verify), "quantize": QuantizeParams()})
    results.metrics.test = compute_split_metrics(predictions)
    results.metrics.targets = get_calibration_targets(calibrate)
    details = compute_metric_details(predictions)
    quantization = QuantizationMetrics(float_accuracy=1, int8_accuracy=1)
    counts = np.bincount(predictions.recordings["label"])
    gates = check_gates(task, results.metrics, details, quantization, counts)
    results.verification.gates = gates
    results.verification.missed_gates = [gate.failure for gate in gates if gate.status == "missed"]
    return replace(results, details=details)


def get_gate_card(results):
    return build_summary_cards(results, load_params().get_task("kws").board)[-1]


@pytest.mark.parametrize("class_count", [2, 3, 4, 8])
@pytest.mark.parametrize("recording_count", [1, 3, 100])
def test_perfect_model_passes_on_any_test_split(class_count, recording_count):
    predictions = create_predictions([recording_count] * class_count, recording_count)
    assert get_gate_card(create_results(predictions)).status == "passed"


@pytest.mark.parametrize("recording_count", [1, 2, 5, 20, 10_000])
def test_four_classes_at_35_percent_fail_on_any_test_split(recording_count):
    assert 0.35 < compute_required_accuracy(np.full(4, recording_count)) < 0.75


@pytest.mark.parametrize("class_count", [3, 4, 8])
@pytest.mark.parametrize("recording_count", [1, 2, 5, 20])
def test_random_guesses_rarely_reach_the_required_accuracy(class_count, recording_count):
    trial_count = class_count * recording_count
    accuracies = np.random.default_rng(0).binomial(trial_count, 1 / class_count, 5000) / trial_count
    limit = compute_required_accuracy(np.full(class_count, recording_count))
    assert np.mean(accuracies >= limit) < 0.11


@pytest.mark.parametrize(
    ("predictions", "switch", "message"),
    [
        (create_predictions([25] * 4), "require_above_chance", "25.0% is not clearly better"),
        (create_predictions([35] * 4), "require_above_chance", "expected at least 43.8%"),
        (create_predictions([50, 50, 100], 100, 2), "require_above_chance", "among targets: 50.0%"),
        (create_silent_predictions(1), "require_detections", "0.0% is below 10%"),
        (create_silent_predictions(2), "require_detections", "0.0% is below 10%"),
        (create_false_alarms(52), "require_false_alarm_target", "17 in calibrate.false_alarms_per"),
        (create_false_positive_clips(9), "require_clip_target", "1% in calibrate.clip_false_pos"),
        (create_anomalies(20), "require_anomaly_target", "1% in calibrate.anomaly_rate"),
    ],
)
def test_default_gate_names_the_key_that_disables_it(predictions, switch, message):
    results = create_results(predictions)
    (failure,) = results.verification.missed_gates
    assert message in failure
    assert f"verify.{switch}: false" in failure
    assert get_gate_card(results).status == "missed"
    assert get_gate_card(create_results(predictions, **{switch: False})).status == "warning"
    assert not create_results(predictions, **NO_GATES).verification.missed_gates


@pytest.mark.parametrize(
    ("predictions", "expected"),
    [
        (create_false_alarms(24), "24.0 (15.4 to 35.7) is above the target of 17, but within"),
        (create_false_positive_clips(2), "is above the target of 1%, but within"),
        (create_anomalies(3), "is above the target of 1%, but within"),
        (create_predictions([100, 100, 100, 0]), "Never detected in the test: “d”."),
    ],
)
def test_poor_result_that_passes_the_gates_is_a_warning(predictions, expected, monkeypatch):
    results = create_results(predictions)
    card = get_gate_card(results)
    assert (card.status, expected in card.detail) == ("warning", True)
    monkeypatch.setattr(TaskResults, "load", lambda _: results)
    assert expected in render_model_card("kws")


def test_one_test_group_does_not_narrow_the_interval_of_a_rate():
    clips, anomalies = create_false_positive_clips(3), create_anomalies(5)
    clips.recordings["group"] = anomalies.anomaly_groups[:] = 0
    for predictions in (clips, anomalies):
        assert get_gate_card(create_results(predictions)).status == "warning"


def test_misclassified_events_above_the_target_are_a_warning():
    predictions = create_predictions([100, 100])
    predictions.recordings["false_alarm_count"] = 1
    results = create_results(predictions)
    assert "is above the target of 17, beyond" in get_gate_card(results).detail
    assert not results.verification.missed_gates


def test_each_target_is_shown_beside_its_result():
    rows = create_results(create_false_positive_clips(0)).formatted_metrics
    assert rows["False alarms per hour"].endswith("; the target is 17")
    assert rows["Clip false positive rate"].endswith("; the target is 1%")
    rows = create_results(create_anomalies(0)).formatted_metrics
    assert rows["Anomaly false positive rate"].endswith("; the target is 1%")


def test_fixed_threshold_has_no_false_alarm_target():
    calibrate = CALIBRATE.model_copy(update={"threshold": 0.8})
    assert get_gate_card(create_results(create_false_alarms(52), calibrate)).status == "passed"


def test_configured_limit_is_named_in_its_failure():
    results = create_results(create_predictions([90, 90]), min_accuracy=0.95)
    assert results.verification.missed_gates == [
        "balanced accuracy: 0.9 is below the limit of 0.95 in verify.min_accuracy"
    ]


@pytest.mark.parametrize(("validation_result", "missed_count"), [(1, 0), (0, 2)])
def test_miss_of_the_only_test_clip_fails_only_if_validation_agrees(
    validation_result, missed_count, monkeypatch
):
    results = TaskResults.load("kws")
    results.metrics.validation.accuracy = results.metrics.validation.recall = validation_result
    results.data.not_measured = ["Recall on other speakers."]
    monkeypatch.setattr(TaskResults, "load", lambda _: results)
    predictions = create_predictions([0, 1], 1, target_count=1)
    predictions.windows["predicted"] = 1
    results = create_results(predictions)
    assert len(results.verification.missed_gates) == missed_count
    assert get_gate_card(results).status == ("missed" if missed_count else "warning")
    assert "## Not measured\n\n- Recall on other speakers" in render_model_card("kws")
