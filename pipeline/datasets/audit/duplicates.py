"""Finds recordings that are full or partial copies of one another, without comparing all pairs.

`find_matches` tolerates gain, resampling and codecs: keys that two fingerprints have in common at
one offset select a candidate pair, and their sketches verify it. `find_overlaps` finds clips with
identical samples in common, such as overlapping windows of one recording.
"""

from collections.abc import Iterator, Sequence, Set
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.cluster.hierarchy import DisjointSet

from pipeline.datasets.audit.fingerprints import HOPS_PER_FRAME, Fingerprint, Floats, Integers

Sketch = NDArray[np.uint8]
Spectra = NDArray[np.complex64]

NEIGHBOR_COUNT = 4  # a key is paired with this many later occurrences, which keeps the cost linear
MIN_VOTE_COUNT = 2
# A short excerpt can have just one key in common with its source. Most such pairs are chance
# matches, so only this many are verified for each recording, which keeps the cost linear.
MAX_WEAK_CANDIDATE_COUNT = 4
BASE_LENGTH_HOPS = 80  # chance matches grow with length, so each doubling requires one more vote
OFFSETS_PER_PAIR = 3  # a repetitive sound has many candidate offsets
MAX_COMPARED_FRAME_COUNT = 96  # per candidate, spread over the overlap
SUFFICIENT_OVERLAP_FRACTION = 0.75  # of the shorter recording, if that is below `min_overlap_s`
AUDIBLE_LEVEL = 1.0  # in int16 steps; a quieter frame is mostly rounding error
LOUD_FRACTION = 0.1  # of the highest level in the overlap
MAX_SIDELOBE_RATIO = 0.6  # a tone or a buzz correlates at many delays, and a copy at only one
# The fraction of frames that may differ. It is low because synthetic voices reuse consonants.
MAX_MISMATCH_FRACTION = 0.05
FOREGROUND_FRACTION = 0.5  # of the highest level; a frame above it has a recording's main sound
# In a copy, each of those frames correlates almost as well as the best frame does.
MIN_FOREGROUND_RATIO = 0.6
CONTAINED_FRACTION = 0.9  # of the shorter recording; with this much overlap, it is an excerpt

ANCHOR_VALUE_COUNT = 24  # the number of values that are hashed, starting at a block's largest
ANCHOR_BLOCK_ROWS = {"microphone": 512, "imu": 8}
HASH_MULTIPLIERS = (
    np.random.default_rng(0).integers(1 << 62, size=ANCHOR_VALUE_COUNT).astype(np.uint64)
)


class Matches(NamedTuple):
    """The recordings that have content in common, as indices."""

    duplicates: list[list[int]]  # sorted sets of two or more that are connected by being copies
    shared_backgrounds: list[tuple[int, int]]  # different sounds over the same background


class _Relation(Enum):
    UNRELATED = auto()
    SHARED_BACKGROUND = auto()
    COPY = auto()


def find_matches(
    fingerprints: Sequence[Fingerprint], curated_indices: Set[int] = frozenset()
) -> Matches:
    """Return the duplicates, and the other pairs that must also stay in one split.

    Args:
        curated_indices: Two of these recordings match only if they are identical, which saves most
            of the comparisons in a large public dataset.
    """
    sets = DisjointSet(range(len(fingerprints)))
    index_by_digest: dict[bytes, int] = {}
    for index, fingerprint in enumerate(fingerprints):
        if fingerprint.digest is not None:
            sets.merge(index_by_digest.setdefault(fingerprint.digest, index), index)
    uncurated_digests = {
        item.digest for index, item in enumerate(fingerprints) if index not in curated_indices
    }

    indices, shared_backgrounds = list(index_by_digest.values()), set()
    distinct = [fingerprints[index] for index in indices]
    for a, b, offset in _find_candidates(distinct):
        pair = indices[a], indices[b]
        is_curated = uncurated_digests.isdisjoint((distinct[a].digest, distinct[b].digest))
        if is_curated or sets.connected(*pair):
            continue
        relation = _compare_fingerprints(distinct[a], distinct[b], offset)
        if relation is _Relation.COPY:
            sets.merge(*pair)
        elif relation is _Relation.SHARED_BACKGROUND:
            shared_backgrounds.add(pair)
    return Matches(
        sorted(sorted(members) for members in sets.subsets() if len(members) > 1),
        sorted(pair for pair in shared_backgrounds if not sets.connected(*pair)),
    )


def _find_candidates(fingerprints: Sequence[Fingerprint]) -> Iterator[tuple[int, int, int]]:
    """Yield (a, b, offset) where hop `h` of fingerprint `a` may be hop `h + offset` of `b`."""
    if len(fingerprints) < 2:
        return
    lengths = np.array([fingerprint.hop_count for fingerprint in fingerprints])
    max_length = int(lengths.max())
    shape = len(fingerprints), len(fingerprints), 2 * max_length + 1
    matches = np.concatenate(
        [
            np.ravel_multi_index((a, b, offsets + max_length), shape)
            for a, b, offsets in _match_keys(fingerprints)
        ]
    )
    matches.sort()
    # A true offset lies between two whole hops, so the votes of both are counted.
    votes = np.searchsorted(matches, matches + 2) - np.arange(len(matches))
    is_candidate = np.diff(matches, prepend=-1) > 0
    matches, votes = matches[is_candidate], votes[is_candidate]

    pairs = matches // shape[2]
    order = np.lexsort((-votes, pairs))
    ranks = np.arange(len(pairs)) - np.searchsorted(pairs, pairs)  # 0 for a pair's best offset
    best = order[ranks < OFFSETS_PER_PAIR]
    a, b, offsets = np.unravel_index(matches[best], shape)
    extra_votes = np.log2(np.minimum(lengths[a], lengths[b]) / BASE_LENGTH_HOPS)
    is_selected = votes[best] >= MIN_VOTE_COUNT + np.maximum(extra_votes, 0)
    weak = np.flatnonzero(~is_selected & (extra_votes <= 0))
    weak_ranks = np.arange(len(weak)) - np.searchsorted(a[weak], a[weak])
    is_selected[weak[weak_ranks < MAX_WEAK_CANDIDATE_COUNT]] = True
    yield from np.column_stack([a, b, offsets - max_length])[is_selected].tolist()


def _match_keys(
    fingerprints: Sequence[Fingerprint],
) -> Iterator[tuple[Integers, Integers, Integers]]:
    """Yield batches of (a, b, offset), with a < b, for the keys that occur in two fingerprints."""
    keys = np.concatenate([fingerprint.keys for fingerprint in fingerprints])
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    hops = np.concatenate([fingerprint.key_hops for fingerprint in fingerprints])
    ends = np.cumsum([len(fingerprint.keys) for fingerprint in fingerprints])
    for step in range(1, NEIGHBOR_COUNT + 1):
        repeats = np.flatnonzero(keys[:-step] == keys[step:])
        left, right = order[repeats], order[repeats + step]
        a, b = np.searchsorted(ends, (left, right), side="right")
        yield a[a != b], b[a != b], (hops[right] - hops[left])[a != b]


def _compare_fingerprints(a: Fingerprint, b: Fingerprint, offset: int) -> _Relation:
    """Compare the overlap of `a` and `b` near `offset` hops, frame by frame."""
    config = a.config
    if config != b.config or len(a.levels) != len(b.levels):
        return _Relation.UNRELATED
    start, stop = max(0, -offset), min(a.hop_count, b.hop_count - offset)
    min_overlap_hops = min(
        config.min_overlap_s * config.rate_hz / config.hop_length,
        SUFFICIENT_OVERLAP_FRACTION * min(a.hop_count, b.hop_count),
    )
    if stop - start < max(min_overlap_hops, HOPS_PER_FRAME):
        return _Relation.UNRELATED

    centers = np.arange(start + HOPS_PER_FRAME // 2, stop - 1, HOPS_PER_FRAME)
    levels = np.stack([a.levels[:, centers], b.levels[:, centers + offset]])
    is_audible = levels > AUDIBLE_LEVEL
    is_loud = is_audible & (levels > LOUD_FRACTION * levels.max(axis=2, keepdims=True))
    # A quieter copy loses its faint frames to rounding, but never its loud ones.
    channels, frames = np.nonzero(is_audible.all(axis=0) | is_loud.any(axis=0))
    if len(frames) < config.min_frame_count:
        return _Relation.UNRELATED
    stride = -(-len(frames) // MAX_COMPARED_FRAME_COUNT)
    channels, frames = channels[::stride], frames[::stride]

    def compute_cross_spectra(a_signs: Sketch, b_signs: Sketch) -> Spectra:
        templates = _extract_sketch(a_signs, channels, centers[frames], HOPS_PER_FRAME)
        windows = _extract_sketch(b_signs, channels, centers[frames] + offset, 2 * HOPS_PER_FRAME)
        spectra: Spectra = fft.rfft(windows) * fft.rfft(templates, windows.shape[1]).conj()
        spectra[:, 0] = 0  # silence is a run of equal signs, which carries no information
        return spectra / config.frame_length**2

    cross_spectra = compute_cross_spectra(a.signs, b.signs)
    if (alignment := _find_alignment(cross_spectra)) is None:
        return _Relation.UNRELATED
    if (
        np.quantile((cross_spectra @ alignment).real, MAX_MISMATCH_FRACTION)
        < config.min_correlation
    ):
        return _Relation.UNRELATED

    peaks = levels.max(axis=(1, 2))
    has_main_sounds = (
        peaks >= FOREGROUND_FRACTION * np.array([a.levels.max(), b.levels.max()])
    ).all()
    is_excerpt = stop - start >= CONTAINED_FRACTION * min(a.hop_count, b.hop_count)
    correlations = np.abs(compute_cross_spectra(a.foreground_signs, b.foreground_signs) @ alignment)
    loudness = (levels[:, channels, frames] / peaks[:, None]).max(axis=0)
    foreground = correlations[loudness >= FOREGROUND_FRACTION * loudness.max()]
    is_same_sound = foreground.min() >= MIN_FOREGROUND_RATIO * correlations.max()
    is_copy = is_same_sound and (has_main_sounds or is_excerpt)
    return _Relation.COPY if is_copy else _Relation.SHARED_BACKGROUND


def _extract_sketch(
    sketch: Sketch, channels: Integers, centers: Integers, hop_count: int
) -> Floats:
    """Return excerpts [frame, hop_count * hop_length] of +1 and -1, with 0 beyond the ends."""
    hops = centers[:, None] + np.arange(hop_count) - hop_count // 2
    is_inside = (hops >= 0) & (hops < sketch.shape[1])
    bits = np.unpackbits(sketch[channels[:, None], hops * is_inside], axis=-1)
    signs: Floats = (2 * bits.astype(np.float32) - 1) * is_inside[..., None]
    return signs.reshape(len(hops), -1)


def _find_alignment(cross_spectra: Spectra) -> Spectra | None:
    """Return the weights [bin] that sum a cross spectrum to its correlation at the best delay.

    That delay is the best for all rows together. Returns None if it is not distinct.
    """
    frame_length = cross_spectra.shape[1] - 1
    # Without negative frequencies the correlation is analytic: its magnitude hardly depends on a
    # fraction of a sample, on polarity, or on a codec's phase shift.
    total = fft.ifft(cross_spectra.sum(axis=0), 2 * frame_length)[: frame_length + 1]
    magnitudes = np.abs(total)
    delay = magnitudes.argmax()
    is_sidelobe = np.abs(np.arange(len(magnitudes)) - delay) > frame_length // 8
    if magnitudes[is_sidelobe].max() >= MAX_SIDELOBE_RATIO * magnitudes[delay]:
        return None
    phases = np.pi * delay * np.arange(frame_length + 1) / frame_length - np.angle(total[delay])
    return np.asarray(np.exp(1j * phases), np.complex64)


class Anchors(NamedTuple):
    """Hashes of short runs of a clip's exact samples."""

    keys: NDArray[np.uint64]
    rows: NDArray[np.int32]  # the row index of each key
    row_count: int  # of the clip


def compute_anchors(samples: NDArray[Any], sensor_kind: str) -> Anchors:
    """Hash the run that starts at each block's largest value.

    Wherever a copy starts, most of its blocks have the same largest value as the original's.

    Args:
        samples: [row, channel], at the file's native rate.
    """
    values, channel_count = samples.astype(np.float32).ravel(), samples.shape[1]
    block_size = ANCHOR_BLOCK_ROWS[sensor_kind] * channel_count
    block_count = max(len(values) - ANCHOR_VALUE_COUNT, 0) // block_size
    blocks = np.abs(values[: block_count * block_size]).reshape(block_count, block_size)
    starts = blocks.argmax(1) + block_size * np.arange(block_count)
    runs = values[starts[:, None] + np.arange(ANCHOR_VALUE_COUNT)]
    is_varied = (np.diff(np.sort(runs), axis=1) > 0).sum(1) >= 5
    keys = ((runs[is_varied] + 0).view(np.uint32) * HASH_MULTIPLIERS).sum(1, np.uint64)
    return Anchors(keys, (starts[is_varied] // channel_count).astype(np.int32), len(samples))


def find_overlaps(clips: Sequence[Anchors], sensor_kind: str) -> Integers:
    """Return index pairs [pair, 2] whose anchors match in an eighth of the overlap's blocks."""
    clip_indices = np.repeat(np.arange(len(clips)), [len(clip.keys) for clip in clips])
    keys = np.concatenate([clip.keys for clip in clips])
    rows = np.concatenate([clip.rows for clip in clips])
    order = np.argsort(keys, kind="stable")
    repeats = np.flatnonzero(np.diff(keys[order]) == 0)
    left, right = order[repeats], order[repeats + 1]
    matches = np.column_stack([clip_indices[left], clip_indices[right], rows[right] - rows[left]])
    candidates, match_counts = np.unique(matches, axis=0, return_counts=True)
    a, b, shift = candidates.T
    lengths = np.array([clip.row_count for clip in clips])
    overlap_rows = np.minimum(lengths[a], lengths[b] - shift) - np.maximum(0, -shift)
    is_overlap = (a != b) & (match_counts * 8 * ANCHOR_BLOCK_ROWS[sensor_kind] >= overlap_rows)
    return np.asarray(candidates[is_overlap, :2])
