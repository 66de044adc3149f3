"""Clusters the clips that seem to be cut from one session, where nothing names their group.

A clip probably follows another if its start resembles the other's end, or if both have the same
background. Clips are usually numbered in order, so neighbors by name are also linked into runs,
which are divided only where the neighbors differ most.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

Floats = NDArray[np.float32]

FRAME_LENGTH, BAND_COUNT, COEFFICIENT_COUNT = 512, 24, 10
EDGE_FRAME_COUNT = 3
AUDIO_THRESHOLD_DB = 5.0  # between two spectra, as the RMS over their bands
MOTION_THRESHOLD = 2.5  # between two IMU samples, in multiples of the mean second difference
NON_NEIGHBOR_FACTOR = 0.7  # scales the threshold for clips that are not neighbors by name
MAX_RUN_FRACTION = 0.08  # of a class; up to this size, dissimilar neighbors are linked too
MAX_CLUSTER_FRACTION = 0.6  # of a class; a larger cluster only indicates a common location


class BoundaryFeatures(NamedTuple):
    """Feature vectors of a clip's start, end and background."""

    start: Floats
    end: Floats
    background: Floats  # empty for motion
    threshold: float  # the distance below which two such vectors are similar


class SessionClusters(NamedTuple):
    clusters: list[list[int]]  # clip indices
    is_single_session: bool  # if so, the clusters are only runs of consecutive names


@cache
def _make_band_matrix(rate_hz: int) -> Floats:
    """Return [bin, band] weights up to 3.6 kHz, which every audio file reaches."""
    edges_hz = np.geomspace(200, 3800, BAND_COUNT + 1) - 200
    bands = np.digitize(fft.rfftfreq(FRAME_LENGTH, 1 / rate_hz)[1:], edges_hz) - 1
    return np.asarray(bands[:, None] == np.arange(BAND_COUNT), np.float32)


def compute_audio_boundaries(signal: NDArray[np.int16], rate_hz: int) -> BoundaryFeatures:
    """Return the cepstra of the first and last 64 ms and the quietest third of [time, 1] audio."""
    samples = signal[len(signal) % (FRAME_LENGTH // 2) :, 0].astype(np.float32)
    frames = sliding_window_view(samples, FRAME_LENGTH)[:: FRAME_LENGTH // 2]
    frames = (frames - frames.mean(1, keepdims=True)) * np.hanning(FRAME_LENGTH).astype(np.float32)
    power = np.abs(fft.rfft(frames)[:, 1:]) ** 2 @ _make_band_matrix(rate_hz)
    quiet_frames = np.argsort(np.log(power + 1).mean(1))[: len(power) // 3]
    selections = slice(EDGE_FRAME_COUNT), slice(-EDGE_FRAME_COUNT, None), quiet_frames
    spectra = np.array([power[selection].mean(0) for selection in selections])
    cepstra = fft.dct(10 * np.log10(spectra + 1), norm="ortho")
    start, end, background = cepstra[:, :COEFFICIENT_COUNT]
    is_silent = np.median(spectra[2]) < FRAME_LENGTH / 4  # silence identifies no session
    threshold = 1e-6 if is_silent else AUDIO_THRESHOLD_DB * BAND_COUNT**0.5
    return BoundaryFeatures(start, end, background, threshold)


def compute_motion_boundaries(signal: NDArray[Any]) -> BoundaryFeatures:
    """Return the first sample of `signal` [time, axis], and an extrapolation after its last."""
    rows = signal.astype(np.float32)
    curvature = float(np.linalg.norm(np.diff(rows[-12:], 2, axis=0), axis=1).mean())
    threshold = MOTION_THRESHOLD * curvature + 1
    return BoundaryFeatures(rows[0], 2 * rows[-1] - rows[-2], np.empty(0, np.float32), threshold)


def _get_natural_sort_key(name: str) -> list[int | str]:
    """Sort clip 9 before clip 10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]


def _find_links(
    names: Sequence[str], clips: Sequence[BoundaryFeatures]
) -> list[tuple[float, int, int]]:
    """Return sorted (distance, clip index, clip index), where a distance below 1 is similar."""
    start, end, background, threshold = (np.array(field) for field in zip(*clips, strict=True))
    order = np.array(sorted(range(len(names)), key=lambda i: _get_natural_sort_key(names[i])))
    a, b = order[:-1], order[1:]
    distances = np.linalg.norm(end[a] - start[b], axis=1)
    if background.size:
        distances = np.minimum(distances, np.linalg.norm(background[a] - background[b], axis=1))
    links = list(zip((distances / threshold[a]).tolist(), a.tolist(), b.tolist(), strict=True))
    tree = KDTree(np.hstack([start, background]))
    distances, nearest = tree.query(np.hstack([end, background]), 3, eps=0.5)
    distances /= NON_NEIGHBOR_FACTOR * threshold[:, None]
    links += [
        (distances[clip, rank], clip, nearest[clip, rank])
        for clip, rank in np.argwhere(distances < 1)
    ]
    return sorted(links)


def cluster_sessions(names: Sequence[str], clips: Sequence[BoundaryFeatures]) -> SessionClusters:
    """Cluster the clips of one class. `names` gives their paths, in the same order."""
    links, clip_count = _find_links(names, clips), len(names)

    def merge_links(max_similar_fraction: float) -> list[list[int]]:
        sets = DisjointSet(range(clip_count))
        for distance, a, b in links:
            max_size = (max_similar_fraction if distance < 1 else MAX_RUN_FRACTION) * clip_count
            if sets.subset_size(a) + sets.subset_size(b) <= max_size:
                sets.merge(a, b)
        return sorted(sorted(map(int, members)) for members in sets.subsets())

    clusters, max_cluster_size = merge_links(1), max(MAX_CLUSTER_FRACTION * clip_count, 1)
    if len(clusters) >= min(3, clip_count) and max(map(len, clusters)) <= max_cluster_size:
        return SessionClusters(clusters, False)
    return SessionClusters(merge_links(MAX_RUN_FRACTION), True)
