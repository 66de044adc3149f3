"""Calibrates and evaluates a classifier's anomaly score, for input that fits no class."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pipeline.common.errors import PipelineError
from pipeline.datasets.corpus import Corpus
from pipeline.evaluation.anomalies.models import (
    FOLD_COUNT,
    MIN_THRESHOLD,
    fit_gaussians,
    fit_k_means,
    fit_regimes,
)
from pipeline.evaluation.streaming_inference import StreamingOutputs
from pipeline.params.architecture import ChannelFrontendParams
from pipeline.params.task import CalibrateParams
from pipeline.runtime.bindings import Runtime
from pipeline.runtime.bundle import Bundle
from pipeline.schemas.decision import AnomalyModel, Decision
from pipeline.schemas.metrics import AnomalyAuroc

SESSION_MARGIN = 3  # over the number of groups, the fraction that is added to the threshold


@dataclass(frozen=True)
class AnomalyWindows:
    """The anomaly features of every complete window of a split."""

    features: NDArray[np.int16]  # [window, feature]
    labels: NDArray[np.int64]
    groups: NDArray[np.int64]

    @classmethod
    def from_corpus(cls, corpus: Corpus, bundle: Bundle, runtime: Runtime) -> Self:
        outputs = StreamingOutputs.from_corpus(corpus, bundle, runtime)
        labels, groups = np.repeat([outputs.labels, outputs.groups], outputs.step_counts, axis=1)
        is_complete = outputs.find_warmed_up_steps(bundle.warmup_step_count)
        return cls(outputs.anomaly_features, labels, groups)[is_complete]

    def __getitem__(self, mask: NDArray[np.bool_]) -> Self:
        return type(self)(self.features[mask], self.labels[mask], self.groups[mask])


def fit_anomaly_model(
    windows: AnomalyWindows, bundle: Bundle, cluster_count: int | None
) -> AnomalyModel:
    """Fit k-means with `cluster_count` clusters, or one Gaussian per class if it is None."""
    features, interface = windows.features, bundle.interface
    if cluster_count:
        return fit_k_means(features, cluster_count)
    if isinstance(interface.frontend, ChannelFrontendParams):
        overlap = bundle.window_step_count
        return fit_regimes(features, windows.labels, overlap, interface.level_count)
    return fit_gaussians(features, windows.labels)


def calibrate_anomaly_detection(
    decision: Decision,
    train: Corpus,
    validation: Corpus,
    bundle: Bundle,
    params: CalibrateParams,
    runtime: Runtime,
) -> Decision:
    """Return `decision` with an anomaly model and threshold, if `params.anomaly_rate` is set.

    The threshold is the distance that this fraction of normal windows exceeds. Each window is
    scored by a model that was fitted without its group. Validation has too few groups to estimate
    a high quantile, so the distances from cross-validation on `train` are added.

    Raises:
        PipelineError: A split has no recording as long as the model's window.
    """
    if not params.anomaly_rate:
        return decision
    train_windows = AnomalyWindows.from_corpus(train, bundle, runtime)
    validation_windows = AnomalyWindows.from_corpus(validation, bundle, runtime)
    for split, windows in (("train", train_windows), ("validation", validation_windows)):
        if not len(windows.labels):
            window_s = (
                bundle.get_step_end_sample(bundle.warmup_step_count) / train.index.sensor.rate_hz
            )
            raise PipelineError(
                f"calibrate.anomaly_rate needs recordings longer than the model's window of "
                f"{window_s:.2f} s, but the {split} split has none"
            )
    model = fit_anomaly_model(train_windows, bundle, params.anomaly_clusters)
    distances = [runtime.compute_anomaly_distances(model, validation_windows.features)]
    for fold in range(FOLD_COUNT):
        is_held_out = train_windows.groups % FOLD_COUNT == fold
        if set(train_windows.labels[~is_held_out]) == set(train_windows.labels):
            fold_model = fit_anomaly_model(
                train_windows[~is_held_out], bundle, params.anomaly_clusters
            )
            features = train_windows.features[is_held_out]
            distances.append(runtime.compute_anomaly_distances(fold_model, features))
    threshold = int(np.quantile(np.concatenate(distances), 1 - params.anomaly_rate)) + 1
    if isinstance(bundle.interface.frontend, ChannelFrontendParams):
        # A few sessions of a machine understate how much another load or day differs.
        group_count = len({entry.group for entry in train.index.entries + validation.index.entries})
        threshold += round(threshold * SESSION_MARGIN / group_count)
    rule_fields = {
        "settle": bundle.warmup_step_count,
        "anomaly_threshold": max(threshold, MIN_THRESHOLD),
        "anomaly_patience": bundle.window_step_count + 1,
    }
    return decision.model_copy(
        update={"anomaly": model, "rule": decision.rule.model_copy(update=rule_fields)}
    )


def compute_anomaly_auroc(
    train: Corpus, test: Corpus, bundle: Bundle, params: CalibrateParams, runtime: Runtime
) -> AnomalyAuroc | None:
    """Evaluate the anomaly score without recorded anomalies, by leaving out one class at a time.

    The score depends on the features and not on the network, so this needs no training.

    Returns:
        None if the task has no anomaly model, or `test` has fewer than two classes.
    """
    from sklearn.metrics import roc_auc_score

    if not bundle.decision.anomaly:
        return None
    train_windows = AnomalyWindows.from_corpus(train, bundle, runtime)
    test_windows = AnomalyWindows.from_corpus(test, bundle, runtime)
    if len(labels := np.unique(test_windows.labels)) < 2:
        return None
    aurocs = {}
    for label in labels:
        normal_windows = train_windows[train_windows.labels != label]
        model = fit_anomaly_model(normal_windows, bundle, params.anomaly_clusters)
        distances = runtime.compute_anomaly_distances(model, test_windows.features)
        auroc = roc_auc_score(test_windows.labels == label, distances)
        aurocs[train.index.classes[label]] = round(auroc, 4)
    return AnomalyAuroc(mean=round(np.mean([*aurocs.values()]), 4), left_out=aurocs)
