"""Scores a corpus for anomaly detection or a regression, and lists each recording's result."""

from typing import Any

from pipeline.common.accuracy import round_significant
from pipeline.datasets.corpus import Corpus
from pipeline.evaluation.anomalies.scoring import AnomalyPredictions
from pipeline.evaluation.regression import RegressionPredictions
from pipeline.params.task import ANOMALY_LABEL
from pipeline.project.evaluation.task import ExportedTask
from pipeline.schemas.sensor_metrics import AnomalySplitMetrics, RegressionSplitMetrics

type ResultFields = dict[str, dict[str, Any]]  # of RecordingResult, by recording name


def score_anomalies(task: ExportedTask, corpus: Corpus) -> tuple[AnomalySplitMetrics, ResultFields]:
    predictions = AnomalyPredictions.from_corpus(corpus, task.bundle, task.runtime)
    columns = predictions.alarms.counts.tolist(), predictions.is_fault, predictions.mean_ratios
    return predictions.compute_metrics(), {
        entry.name: {
            "predicted": ANOMALY_LABEL if count else "",
            "events": f"{ANOMALY_LABEL}: {count}" if count else "",
            "false_alarm_count": None if is_fault else count,
            "score": round_significant(ratio),
        }
        for entry, count, is_fault, ratio in zip(predictions.steps.entries, *columns, strict=True)
    }


def score_values(task: ExportedTask, corpus: Corpus) -> tuple[RegressionSplitMetrics, ResultFields]:
    """A recording's `expected` and `predicted` are the values at its last step."""
    predictions = RegressionPredictions.from_corpus(corpus, task.bundle, task.runtime)
    columns = predictions.steps.entries, predictions.final_steps, predictions.recording_rmses
    return predictions.compute_metrics(), {
        entry.name: {
            "expected": f"{predictions.actual[step]:.6g}",
            "predicted": f"{predictions.predicted[step]:.6g}",
            "rmse": round_significant(rmse),
        }
        for entry, step, rmse in zip(*columns, strict=True)
    }
