"""Estimates the probability that each recording's label is wrong.

The network memorizes its training labels, and so do its embeddings. The main evidence is therefore
a linear probe on features that are computed without any label, and that predicts each recording
from all the others.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import softmax

type Floats = NDArray[np.floating]

SEGMENT_COUNT = 28  # per window
COMPONENT_COUNT = 16  # per segment
WHITENING_EXPONENT = 0.25  # 0.5 would give every component the same variance
PATCH_LENGTHS = (5, 11)  # in segments
TEMPLATE_COUNT = 400  # per patch length
NORM_OFFSET = 0.3  # of the mean squared norm, so that a quiet patch matches no template
BATCH_SIZE = 256  # windows
STATISTICS_WEIGHT = 0.35  # of the means and deviations over time, relative to the similarities
RIDGE_PENALTY = 0.3  # relative to the mean squared norm of a recording's features
MAX_INVERSE_TEMPERATURE = 15  # a probe with no errors would drive it to infinity
PRIOR_ERROR_RATE = 0.05
NETWORK_WEIGHT = 0.5  # of its logits, which are correlated with the probe's
PASS_COUNT = 2  # a later pass fits the probe to the corrected labels


def _standardize(features: Floats) -> Floats:
    """Return [row, feature] with zero mean, equal variances, and a mean squared row norm of 1."""
    centered = features - features.mean(axis=0)
    return np.asarray(centered / (centered.std(axis=0) + 1e-3) / features.shape[1] ** 0.5)


def _match_templates(segments: Floats, patch_length: int) -> Floats:
    """Return [window, template]: the best similarity, at any time, to patches drawn at random."""
    patches = sliding_window_view(segments, min(patch_length, segments.shape[1]), axis=1)
    offset = NORM_OFFSET * np.square(segments).mean() * patches[0, 0].size + 1e-6

    def normalize_patches(selected: Floats) -> Floats:
        vectors = selected.reshape(*selected.shape[:-2], -1)
        return np.asarray(vectors / np.sqrt(np.square(vectors).sum(-1, keepdims=True) + offset))

    indices = np.random.default_rng(0).integers(patches.shape[:2], size=(TEMPLATE_COUNT, 2))
    templates = normalize_patches(patches[*indices.T]).T
    batches = np.split(patches, range(BATCH_SIZE, len(patches), BATCH_SIZE))
    return np.vstack([np.tensordot(normalize_patches(b), templates, 1).max(1) for b in batches])


def compute_probe_features(windows: NDArray[np.int8]) -> Floats:
    """Return [window, feature] for the front end's outputs [window, frame, feature]."""
    parts = np.array_split(windows, min(SEGMENT_COUNT, windows.shape[1]), axis=1)
    segments = np.stack(
        [np.hstack([part.mean(1, np.float32), part.std(1, np.float32)]) for part in parts], axis=1
    )
    statistics = np.hstack([segments.mean(axis=1), segments.std(axis=1)])
    segments -= segments.mean(axis=(0, 1))
    variances, components = np.linalg.eigh(np.cov(np.concatenate(segments).T))
    projection = (components / (variances + 1) ** WHITENING_EXPONENT)[:, -COMPONENT_COUNT:]
    segments = segments @ projection.astype(np.float32)
    similarities = np.hstack([_match_templates(segments, length) for length in PATCH_LENGTHS])
    return np.hstack([_standardize(similarities), STATISTICS_WEIGHT * _standardize(statistics)])


class LinearProbe:
    """A ridge regression on fixed features [row, feature], with an intercept."""

    def __init__(self, features: Floats) -> None:
        self._design = design = np.column_stack([features, np.ones(len(features))])
        gram = design.T @ design + RIDGE_PENALTY * np.eye(design.shape[1])
        self._solution = np.linalg.solve(gram, design.T)
        self._leverages = np.einsum("ij,ji->i", design, self._solution)[:, None]

    def predict_leave_one_out(self, targets: Floats) -> Floats:
        """Return [row, output]: each row's prediction by a fit to the other rows' `targets`."""
        residuals = targets - self._design @ (self._solution @ targets)
        return np.asarray(targets - residuals / (1 - self._leverages))


def estimate_true_classes(
    features: Floats,
    labels: NDArray[np.int64],
    network_logits: Floats,
    is_training: NDArray[np.bool_],
) -> Floats:
    """Return the posterior [recording, class] of the true class, given a label that may be wrong.

    Args:
        features: [recording, feature], the mean of `compute_probe_features` over its windows.
        network_logits: [recording, class], at the fitted temperature.
        is_training: [recording]: whether the network was trained on it.
    """
    is_label = labels[:, None] == np.arange(network_logits.shape[1])
    is_present = is_label.any(axis=0)
    error_likelihood = PRIOR_ERROR_RATE / max(is_present.sum() - 1, 1)
    likelihoods = np.where(is_label, 1 - PRIOR_ERROR_RATE, error_likelihood)
    # Agreement with a training label may be memorized, so only disagreement is evidence.
    runner_up = np.where(is_label, -np.inf, network_logits).max(axis=1, keepdims=True)
    evidence = np.where(is_training[:, None], np.minimum(network_logits, runner_up), network_logits)

    def compute_joint(logits: Floats) -> Floats:
        return np.asarray(softmax(np.where(is_present, logits, -np.inf), axis=1) * likelihoods)

    def compute_loss(inverse_temperature: float, scores: Floats) -> float:
        return -float(np.log(compute_joint(inverse_temperature * scores).sum(axis=1)).sum())

    probe, posterior = LinearProbe(features), is_label.astype(float)
    for _ in range(PASS_COUNT):
        scores = probe.predict_leave_one_out(posterior)
        fit = minimize_scalar(compute_loss, bounds=(0, MAX_INVERSE_TEMPERATURE), args=(scores,))
        joint = compute_joint(fit.x * scores + NETWORK_WEIGHT * evidence)
        posterior = joint / joint.sum(axis=1, keepdims=True)
    return np.asarray(posterior)
