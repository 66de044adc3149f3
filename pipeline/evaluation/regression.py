"""Calibrates and scores a regression."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pipeline.common.accuracy import compute_r_squared, round_significant
from pipeline.datasets.corpus import Corpus, interpolate_values
from pipeline.evaluation.intervals import compute_weighted_interval
from pipeline.evaluation.steps import Steps, build_timeline, select_extremes
from pipeline.runtime.bindings import Runtime
from pipeline.runtime.bundle import Bundle
from pipeline.schemas.decision import Decision
from pipeline.schemas.interface import MIN_WINDOW_FRACTION
from pipeline.schemas.metrics import Interval
from pipeline.schemas.sensor_metrics import RegressionDetails, RegressionSplitMetrics

TIMELINE_COUNT, MAX_POINT_COUNT, CONFUSION_BIN_COUNT = 6, 1000, 5


def calibrate_regression(bundle: Bundle) -> Decision:
    """Return a rule that gives no event, and ignores the steps that have too little signal."""
    warmup_step_count = int(MIN_WINDOW_FRACTION * bundle.plan.window_length / bundle.plan.stride)
    return Decision(rule=bundle.decision.rule.model_copy(update={"settle": warmup_step_count}))


@dataclass(frozen=True)
class RegressionPredictions:
    """The int8 model's results on a split."""

    steps: Steps
    actual: NDArray[np.float64]  # [step]: the target at the end of its window
    predicted: NDArray[np.float64]

    @classmethod
    def from_corpus(cls, corpus: Corpus, bundle: Bundle, runtime: Runtime) -> Self:
        steps = Steps.from_corpus(corpus, bundle, runtime, calibrate_regression(bundle).rule.settle)
        pairs = zip(steps.entries, steps.split_by_recording(steps.ends), strict=True)
        actual = np.concatenate([interpolate_values(entry, ends - 1) for entry, ends in pairs])
        return cls(steps, actual, runtime.compute_values(steps.outputs))

    @property
    def errors(self) -> NDArray[np.float64]:
        return self.predicted - self.actual

    @property
    def final_steps(self) -> NDArray[np.int64]:
        """[recording]: its last step."""
        return np.cumsum(self.steps.counts) - 1

    @property
    def recording_rmses(self) -> NDArray[np.float64]:
        return np.sqrt(np.bincount(self.steps.entry_indices, self.errors**2) / self.steps.counts)

    def _estimate_error(
        self, indices: NDArray[np.int64], exponent: int
    ) -> tuple[float, Interval | None]:
        """Return the power mean of the absolute errors at some steps, and its interval."""
        entry_indices, groups = self.steps.entry_indices[indices], self.steps.groups
        sums = np.bincount(entry_indices, np.abs(self.errors[indices]) ** exponent)
        counts = np.bincount(entry_indices)

        def compute_means(weights: NDArray[np.float64]) -> NDArray[np.float64]:
            return np.asarray((weights @ sums / (weights @ counts)) ** (1 / exponent))

        interval = compute_weighted_interval(compute_means, groups) if groups.any() else None
        return round_significant(compute_means(np.ones((1, len(sums))))[0]), interval

    def compute_metrics(self) -> RegressionSplitMetrics:
        all_steps = np.arange(len(self.actual))
        rmse, rmse_interval = self._estimate_error(all_steps, 2)
        mae, mae_interval = self._estimate_error(all_steps, 1)
        final_rmse, final_interval = self._estimate_error(self.final_steps, 2)
        return RegressionSplitMetrics(
            recording_count=len(self.steps.entries),
            rmse=rmse,
            rmse_ci95=rmse_interval,
            mae=mae,
            mae_ci95=mae_interval,
            final_rmse=final_rmse,
            final_rmse_ci95=final_interval,
            error_p95=round_significant(float(np.quantile(np.abs(self.errors), 0.95))),
            r_squared=round(compute_r_squared(self.actual, self.predicted), 4),
        )

    def _sample_points(self) -> NDArray[np.float64]:
        """Return [point, (actual, predicted)]."""
        indices = np.random.default_rng(0).permutation(len(self.actual))[:MAX_POINT_COUNT]
        return np.column_stack([self.actual, self.predicted])[np.sort(indices)]

    def list_confusion_rows(self) -> list[tuple[str, str]]:
        """Return a sample of the actual and predicted values, each as the center of its bin."""
        edges = np.histogram_bin_edges(self.actual, CONFUSION_BIN_COUNT)
        centers = (edges[:-1] + edges[1:]) / 2
        bins = np.digitize(self._sample_points(), edges[1:-1])
        return [(f"{centers[a]:.4g}", f"{centers[p]:.4g}") for a, p in bins]

    def build_details(self) -> RegressionDetails:
        """Return a sample of points, and the timelines of the worst and the best recordings."""
        steps, rmses, timelines = self.steps, self.recording_rmses, []
        for index in select_extremes(rmses, np.ones(len(rmses), bool), TIMELINE_COUNT):
            is_own = steps.entry_indices == index
            series = {"predicted": self.predicted[is_own], "actual": self.actual[is_own]}
            timelines.append(build_timeline(steps, index, series, np.mean))
        points = [(round_significant(a), round_significant(p)) for a, p in self._sample_points()]
        return RegressionDetails(points=points, timelines=timelines)
