"""Computes metrics from predictions."""

import numpy as np
from numpy.typing import ArrayLike

from pipeline.common.accuracy import compute_balanced_accuracy
from pipeline.evaluation.intervals import (
    compute_bootstrap_interval,
    compute_poisson_interval,
    estimate_rate,
)
from pipeline.evaluation.predictions import Predictions, Table
from pipeline.schemas.metrics import (
    DetectionLatency,
    FalseAlarmStatistics,
    MetricDetails,
    NegativeStatistics,
    SplitMetrics,
)

CONFIDENCE_BIN_COUNT = 10
LATENCY_TARGET_S = 0.4


def _compute_fraction(mask: ArrayLike) -> float:
    return round(float(np.mean(np.asarray(mask))), 4)


def compute_calibration_error(windows: Table) -> float:
    """Return the expected calibration error, with every class weighted equally."""
    weights = 1 / np.bincount(windows["label"])[windows["label"]]
    bins = np.ceil(windows["confidence"] * CONFIDENCE_BIN_COUNT).astype(int)
    residuals = windows["confidence"] - (windows["predicted"] == windows["label"])
    return round(float(np.abs(np.bincount(bins, residuals * weights)).sum() / weights.sum()), 4)


def _summarize_false_alarms(recordings: Table) -> FalseAlarmStatistics:
    count, hours = int(recordings["false_alarm_count"].sum()), float(recordings["hours"].sum())
    interval = compute_poisson_interval(count, hours)
    return FalseAlarmStatistics(count=count, hours=round(hours, 3), per_hour_ci95=interval)


def _summarize_latency(recordings: Table) -> DetectionLatency | None:
    detected = recordings[~np.isnan(recordings["latency_s"])]
    if not len(detected):
        return None
    median_ms, p95_ms = np.rint(1000 * np.quantile(detected["latency_s"], [0.5, 0.95]))
    return DetectionLatency(
        median_ms=median_ms,
        p95_ms=p95_ms,
        within_400_ms=_compute_fraction(detected["latency_s"] <= LATENCY_TARGET_S),
        one_event=_compute_fraction(detected["detection_count"] == 1),
    )


def compute_split_metrics(predictions: Predictions) -> SplitMetrics:
    """Return the metrics that apply to `predictions`; the others are None."""
    windows, recordings = predictions.windows, predictions.recordings
    labels, target_count = windows["label"], predictions.target_count
    is_correct, is_anomalous = windows["predicted"] == labels, predictions.is_anomalous
    metrics = SplitMetrics(
        accuracy=round(compute_balanced_accuracy(labels, windows["predicted"]), 4),
        accuracy_ci95=compute_bootstrap_interval(is_correct, labels, windows["group"]),
        calibration_error=compute_calibration_error(windows),
    )
    if len(is_anomalous):  # the steps overlap, but the labeled windows do not
        metrics.anomaly_rate, metrics.anomaly_rate_ci95 = estimate_rate(
            is_anomalous, predictions.anomaly_groups, len(windows)
        )
    if target_count == len(predictions.classes):
        alarms, hours = _summarize_false_alarms(recordings), recordings["hours"].sum()
        metrics.misclassified_events_per_hour = round(alarms.count / float(hours), 2)
        metrics.misclassified_events_per_hour_ci95 = alarms.per_hour_ci95
        return metrics
    positives, negatives = windows[labels < target_count], windows[labels >= target_count]
    if positives.size:
        detected_labels = np.where(positives["is_detected"], positives["label"], -1)
        metrics.recall = round(compute_balanced_accuracy(positives["label"], detected_labels), 4)
        metrics.recall_ci95 = compute_bootstrap_interval(
            positives["is_detected"], positives["label"], positives["group"]
        )
    metrics.timing = _summarize_latency(recordings[recordings["label"] < target_count])
    if (hourly_negatives := recordings[recordings["is_hourly"]]).size:
        alarms, hours = _summarize_false_alarms(hourly_negatives), hourly_negatives["hours"].sum()
        metrics.false_alarms_per_hour = round(alarms.count / float(hours), 2)
        metrics.false_alarms_per_hour_ci95 = alarms.per_hour_ci95
        metrics.false_alarms, metrics.negative_hours = alarms.count, alarms.hours
    if negatives.size:
        metrics.others_firing = _compute_fraction(negatives["is_false_positive"])
        metrics.others_firing_ci95 = compute_bootstrap_interval(
            negatives["is_false_positive"], np.zeros_like(negatives["label"]), negatives["group"]
        )
    if (clips := recordings[recordings["is_negative"] & ~recordings["is_hourly"]]).size:
        metrics.clip_false_positive_rate, metrics.clip_false_positive_rate_ci95 = estimate_rate(
            clips["false_alarm_count"] > 0, clips["group"], len(clips)
        )
    return metrics


def _summarize_negatives(predictions: Predictions) -> dict[str, NegativeStatistics]:
    """Group the non-target recordings by source and by their label in that source."""
    tables = [
        table[table["label"] >= predictions.target_count]
        for table in (predictions.windows, predictions.recordings)
    ]
    statistics = {}
    for source, kind in sorted(set(tables[0][["source", "kind"]].tolist())):
        windows, recordings = (
            table[(table["source"] == source) & (table["kind"] == kind)] for table in tables
        )
        statistics[f"{source}/{kind}"] = NegativeStatistics(
            windows=len(windows),
            misclassified=np.sum(windows["predicted"] != windows["label"]),
            windows_firing=windows["is_false_positive"].sum(),
            recordings=len(recordings),
            recordings_firing=np.sum(recordings["false_alarm_count"] > 0),
        )
    return statistics


def compute_metric_details(predictions: Predictions) -> MetricDetails:
    """Return the confusion matrix, and the results by target and by source."""
    windows, classes = predictions.windows, predictions.classes
    negatives = predictions.recordings[predictions.recordings["is_negative"]]
    confusion = np.zeros((len(classes), len(classes)), int)
    np.add.at(confusion, (windows["label"], windows["predicted"]), 1)
    return MetricDetails(
        classes=classes,
        confusion=confusion.tolist(),
        found={
            name: _compute_fraction(windows["is_detected"][windows["label"] == label])
            for label, name in enumerate(classes[: predictions.target_count])
            if label in windows["label"]
        },
        false_alarms={
            source: _summarize_false_alarms(negatives[negatives["source"] == source])
            for source in np.unique(negatives["source"]).tolist()
        },
        others=_summarize_negatives(predictions),
    )
