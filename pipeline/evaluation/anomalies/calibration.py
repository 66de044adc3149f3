"""Fits a task that detects only anomalies to normal recordings."""

import math
from bisect import bisect_left

import numpy as np
from numpy.typing import NDArray

from pipeline.common.errors import PipelineError
from pipeline.datasets.corpus import Corpus
from pipeline.evaluation.anomalies import models
from pipeline.evaluation.anomalies.alarms import find_alarms
from pipeline.evaluation.steps import Steps
from pipeline.params.task import CalibrateParams
from pipeline.runtime.bindings import Runtime
from pipeline.runtime.bundle import Bundle
from pipeline.schemas.decision import AnomalyModel, Decision, DecisionRule


def _fit_model(
    steps: Steps, mask: NDArray[np.bool_], bundle: Bundle, params: CalibrateParams
) -> AnomalyModel:
    """Several normal labels are the regimes, unless they are too many or a count is given."""
    features, overlap = steps.features[mask], bundle.window_step_count
    labels, indices = np.unique([entry.kind for entry in steps.entries], return_inverse=True)
    max_count = models.count_affordable_regimes(features.shape[1])
    if 1 < len(labels) <= max_count and not params.anomaly_clusters:
        regimes = indices[steps.entry_indices[mask]]
    else:
        regimes = models.find_regimes(features, overlap, params.anomaly_clusters)
    return models.fit_regimes(features, regimes, overlap, bundle.interface.level_count)


def _compute_held_out_distances(
    steps: Steps, bundle: Bundle, params: CalibrateParams, runtime: Runtime
) -> NDArray[np.uint32]:
    """Return each step's distance from a model that was fitted without its group."""
    folds = steps.groups[steps.entry_indices] % models.FOLD_COUNT
    if not folds.any():
        raise PipelineError(
            "only one group of normal recordings is as long as the window, expected two: "
            "add recordings, or lower prepare.window_s"
        )
    distances = np.zeros(len(folds), np.uint32)
    for is_held_out in (folds == fold for fold in np.unique(folds)):
        model = _fit_model(steps, ~is_held_out, bundle, params)
        features = steps.features[is_held_out]
        distances[is_held_out] = runtime.compute_anomaly_distances(model, features)
    return distances


def calibrate_anomaly_task(
    normal: Corpus, bundle: Bundle, params: CalibrateParams, runtime: Runtime
) -> Decision:
    """Fit regimes to all of `normal`, and a threshold to its cross-validated distances.

    That is the lowest threshold that meets `false_alarms_per_hour`, and any `anomaly_rate`.
    """
    steps = Steps.from_corpus(normal, bundle, runtime, bundle.warmup_step_count)
    distances = _compute_held_out_distances(steps, bundle, params, runtime)
    hours = float(steps.hours.sum())

    def create_rule(threshold: int) -> DecisionRule:
        changes = {
            "settle": bundle.warmup_step_count,
            "hold_off": max(round(max(params.hangover_ms) / 1000 / bundle.step_s), 1),
            "anomaly_threshold": threshold,
            # A change between regimes fits neither for less than a window.
            "anomaly_patience": bundle.window_step_count,
        }
        return bundle.decision.rule.model_copy(update=changes)

    def meets_target(threshold: int) -> bool:
        count = find_alarms(steps, distances, create_rule(threshold), runtime).counts.sum()
        return bool(count <= max(math.floor(params.false_alarms_per_hour * hours) - 1, 0))

    # Far below the median, alarms merge and their count falls again.
    lowest = int(np.quantile(distances, 1 - (params.anomaly_rate or 0.5))) + 1
    lowest = max(lowest, models.MIN_THRESHOLD)
    candidates = range(max(int(distances.max()) + 1, lowest))
    return Decision(
        false_alarms_per_hour=params.false_alarms_per_hour,
        least_false_alarms_per_hour=round(1 / hours, 2),
        rule=create_rule(bisect_left(candidates, True, lowest, key=meets_target)),
        anomaly=_fit_model(steps, np.ones(len(distances), bool), bundle, params),
    )
