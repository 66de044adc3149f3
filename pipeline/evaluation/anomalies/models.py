"""Fits clusters of normal windows, on the features of anomaly.c."""

import numpy as np
from numpy.typing import NDArray

from pipeline.schemas.decision import DISTANCE_ONE, AnomalyModel

FOLD_COUNT = 5  # of the cross-validation that gives distances of held-out groups
MIN_DEVIATION = 16  # one int8 step of a feature, so that a noisier sensor is not an anomaly
MIN_THRESHOLD = 3 * DISTANCE_ONE
WHITENING_ONE = 1 << 14  # 1 in the fixed point of the whitening matrices and scales
MAX_REGIME_COUNT, MIN_REGIME_WINDOW_COUNT = 16, 4  # the windows do not overlap
MAX_MATRIX_VALUE_COUNT = 40_000  # of all regimes, which bounds flash and instructions
PRIOR_WINDOW_COUNT = 10  # the weight of the pooled covariance in each regime's
type Features = NDArray[np.int16]  # [window, feature]
type Floats = NDArray[np.float64]


def _round_to_int(values: Floats) -> NDArray[np.int64]:
    return np.rint(values).astype(int)


def _compute_whitening(covariance: Floats) -> Floats:
    """Return a lower triangular matrix, in the C runtime's fixed point."""
    floored = covariance + MIN_DEVIATION**2 * np.eye(len(covariance))
    return np.asarray(np.linalg.inv(np.linalg.cholesky(floored)) * WHITENING_ONE)


def _compute_covariance(features: Features) -> Floats:
    return np.atleast_2d(np.cov(features.T, bias=True))


def fit_gaussians(features: Features, labels: NDArray[np.int64]) -> AnomalyModel:
    """Fit one Gaussian to each label."""
    clusters = [features[labels == label] for label in np.unique(labels)]
    matrices = [_compute_whitening(_compute_covariance(cluster)) for cluster in clusters]
    return AnomalyModel(
        centres=[_round_to_int(cluster.mean(axis=0)).tolist() for cluster in clusters],
        whiteners=[_round_to_int(matrix).tolist() for matrix in matrices],
    )


def fit_k_means(features: Features, cluster_count: int) -> AnomalyModel:
    """Fit centroids that share one scale for each feature."""
    from sklearn.cluster import KMeans

    deviations = np.hypot(features.std(axis=0), MIN_DEVIATION)
    cluster_count = min(cluster_count, len(np.unique(features, axis=0)))
    k_means = KMeans(cluster_count, n_init=3, random_state=0).fit(features / deviations)
    return AnomalyModel(
        centres=_round_to_int(k_means.cluster_centers_ * deviations).tolist(),
        scales=_round_to_int(WHITENING_ONE / deviations).tolist(),
    )


def count_affordable_regimes(feature_count: int) -> int:
    """Return how many Gaussians fit in MAX_MATRIX_VALUE_COUNT."""
    return 2 * MAX_MATRIX_VALUE_COUNT // (feature_count * (feature_count + 1))


def find_regimes(features: Features, overlap: float, max_count: int | None) -> NDArray[np.int64]:
    """Return each window's operating regime, by k-means. Too many regimes do little harm.

    Args:
        overlap: The number of consecutive windows that cover one sample.
        max_count: The default is what the data and the device's budget support.
    """
    from sklearn.cluster import KMeans

    count = max_count or min(
        int(len(features) / overlap / MIN_REGIME_WINDOW_COUNT),
        count_affordable_regimes(features.shape[1]),
        MAX_REGIME_COUNT,
    )
    sample = features[:: int(overlap / 2) or 1].astype(np.float32)
    count = min(max(count, 1), len(np.unique(sample, axis=0)))
    k_means = KMeans(count, n_init=1, random_state=0).fit(sample)
    return np.asarray(k_means.predict(features.astype(np.float32)), np.int64)


def fit_regimes(
    features: Features, regimes: NDArray[np.int64], overlap: float, level_count: int
) -> AnomalyModel:
    """Fit a Gaussian to each regime, with covariances that stay valid on little data.

    Each is shrunk toward the pooled covariance, and that toward its diagonal. The leading
    `level_count` features and the others weigh equally, so that many bands do not hide few levels.
    """
    feature_count = features.shape[1]
    clusters = [features[regimes == regime] for regime in np.unique(regimes)]
    counts = np.array([len(cluster) / overlap for cluster in clusters])
    covariances = np.array([*map(_compute_covariance, clusters)])
    pooled = np.average(covariances, axis=0, weights=counts)
    pooled += (np.diag(pooled.diagonal()) - pooled) * feature_count / (feature_count + counts.sum())
    blocks = [block for block in np.split(np.arange(feature_count), [level_count]) if len(block)]
    matrices = np.zeros_like(covariances)
    for matrix, covariance, count in zip(matrices, covariances, counts, strict=True):
        shrunk = (count * covariance + PRIOR_WINDOW_COUNT * pooled) / (count + PRIOR_WINDOW_COUNT)
        for block in blocks:
            square, weight = np.ix_(block, block), feature_count / len(blocks) / len(block)
            matrix[square] = _compute_whitening(shrunk[square]) * np.sqrt(weight)
    return AnomalyModel(
        centres=[_round_to_int(cluster.mean(axis=0)).tolist() for cluster in clusters],
        whiteners=_round_to_int(matrices).tolist(),
    )
