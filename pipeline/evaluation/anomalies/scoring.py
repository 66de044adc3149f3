"""Scores a task that detects only anomalies, and finds the features that raise its score."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import f1_score, roc_auc_score

from pipeline.datasets.corpus import Corpus
from pipeline.evaluation.anomalies.alarms import Alarms, find_alarms
from pipeline.evaluation.intervals import (
    compute_poisson_interval,
    compute_weighted_interval,
    estimate_rate,
)
from pipeline.evaluation.steps import Steps, build_timeline, select_extremes
from pipeline.params.task import ANOMALY_LABEL, NORMAL_LABEL
from pipeline.runtime.bindings import Runtime
from pipeline.runtime.bundle import Bundle
from pipeline.schemas.metrics import Interval
from pipeline.schemas.sensor_metrics import AnomalyDetails, AnomalySplitMetrics, Timeline

TIMELINE_COUNT = 6  # of normal recordings, and of faults


@dataclass(frozen=True)
class AnomalyPredictions:
    """The calibrated detector's results on a split."""

    bundle: Bundle
    steps: Steps
    ratios: NDArray[np.float64]  # [step]: the distance over the threshold
    alarms: Alarms
    is_fault: NDArray[np.bool_]  # [recording]

    @classmethod
    def from_corpus(cls, corpus: Corpus, bundle: Bundle, runtime: Runtime) -> Self:
        rule, model = bundle.decision.rule, bundle.decision.anomaly
        assert model
        steps = Steps.from_corpus(corpus, bundle, runtime, rule.settle)
        distances = runtime.compute_anomaly_distances(model, steps.features)
        labels = np.array([corpus.index.classes[entry.label] for entry in steps.entries])
        alarms = find_alarms(steps, distances, rule, runtime)
        return cls(
            bundle, steps, distances / rule.anomaly_threshold, alarms, labels != NORMAL_LABEL
        )

    @property
    def mean_ratios(self) -> NDArray[np.float64]:
        """[recording]: its score."""
        return np.bincount(self.steps.entry_indices, self.ratios) / self.steps.counts

    @property
    def is_fault_step(self) -> NDArray[np.bool_]:
        return self.is_fault[self.steps.entry_indices]

    def _add_false_alarms(self, metrics: AnomalySplitMetrics) -> None:
        """The interval covers both Poisson noise, and the differences between groups."""
        steps, is_normal = self.steps, ~self.is_fault
        counts, hours = self.alarms.counts[is_normal], steps.hours[is_normal]
        poisson = compute_poisson_interval(int(counts.sum()), float(hours.sum()))
        by_group = compute_weighted_interval(
            lambda weights: weights @ counts / (weights @ hours), steps.groups[is_normal]
        )
        metrics.false_alarms, metrics.negative_hours = int(counts.sum()), round(hours.sum(), 4)
        metrics.false_alarms_per_hour = round(counts.sum() / hours.sum(), 2)
        metrics.false_alarms_per_hour_ci95 = Interval(
            low=min(poisson.low, by_group.low), high=max(poisson.high, by_group.high)
        )
        mask = ~self.is_fault_step
        window_count = max(int(mask.sum()) // self.bundle.window_step_count, 1)
        metrics.anomaly_rate, metrics.anomaly_rate_ci95 = estimate_rate(
            self.ratios[mask] >= 1, steps.groups[steps.entry_indices[mask]], window_count
        )

    def _add_separation(self, metrics: AnomalySplitMetrics) -> None:
        scores, is_fault = self.mean_ratios, self.is_fault
        wins = (np.sign(scores[is_fault, None] - scores[~is_fault]) + 1) / 2

        def compute_aurocs(weights: NDArray[np.float64]) -> NDArray[np.float64]:
            faults, normals = weights[:, is_fault], weights[:, ~is_fault]
            return np.asarray((faults @ wins * normals).sum(1) / faults.sum(1) / normals.sum(1))

        metrics.auroc = round(float(wins.mean()), 4)
        if 0 < wins.mean() < 1:  # otherwise a bootstrap has no width
            metrics.auroc_ci95 = compute_weighted_interval(compute_aurocs, self.steps.groups)
        metrics.window_auroc = round(roc_auc_score(self.is_fault_step, self.ratios), 4)
        metrics.f1 = round(f1_score(self.is_fault_step, self.alarms.is_active), 4)

    def compute_metrics(self) -> AnomalySplitMetrics:
        """Return the metrics that apply to these recordings; the others are None."""
        is_fault = self.is_fault
        metrics = AnomalySplitMetrics(
            normal_count=int((~is_fault).sum()), fault_count=int(is_fault.sum())
        )
        if metrics.normal_count:
            self._add_false_alarms(metrics)
        if metrics.fault_count:
            metrics.recall, metrics.recall_ci95 = estimate_rate(
                self.alarms.counts[is_fault] > 0, self.steps.groups[is_fault], metrics.fault_count
            )
        if metrics.normal_count and metrics.fault_count:
            self._add_separation(metrics)
        return metrics

    def list_confusion_rows(self) -> list[tuple[str, str]]:
        """Return the actual and the predicted class of each recording."""
        pairs = zip(self.is_fault, self.alarms.counts > 0, strict=True)
        names = NORMAL_LABEL, ANOMALY_LABEL
        return [(names[int(actual)], names[int(predicted)]) for actual, predicted in pairs]

    def _attribute_distance(self, features: NDArray[np.int16]) -> list[float]:
        """Return each feature's share of the squared distance, signed as its deviation is.

        A term of d'Pd is negative if a feature merely follows those that it correlates with.
        """
        model = self.bundle.decision.anomaly
        assert model
        matrices = np.array(model.whiteners, float)
        deviations = features[None] - np.array(model.centres)[:, None]  # [regime, step, feature]
        terms = deviations * (deviations @ matrices.mT @ matrices)
        nearest = terms.sum(2).argmin(0), np.arange(len(features))
        shares = terms[nearest].mean(0).clip(0)
        signs = np.sign((deviations[nearest] * terms[nearest].clip(0)).sum(0))
        return list((signs * shares / (shares.sum() or 1)).round(3).tolist())

    def _build_timeline(self, index: int) -> Timeline:
        """The shares are those of the steps above the threshold, or else of the highest."""
        is_own = self.steps.entry_indices == index
        ratios = self.ratios[is_own]
        features = self.steps.features[is_own][ratios >= min(ratios.max(), 1)]
        timeline = build_timeline(self.steps, index, {"score": ratios}, np.max)
        timeline.shares = self._attribute_distance(features[:: 1 + len(features) // 1000])
        timeline.is_fault = bool(self.is_fault[index])
        timeline.event_count = int(self.alarms.counts[index])
        return timeline

    def build_details(self) -> AnomalyDetails:
        """Return the timelines of the highest and lowest scoring faults and normal recordings."""
        indices = [
            index
            for mask in (self.is_fault, ~self.is_fault)
            for index in select_extremes(self.mean_ratios, mask, TIMELINE_COUNT)
        ]
        return AnomalyDetails(timelines=[*map(self._build_timeline, indices)])
