"""Decodes and measures recordings in parallel, and describes their defects."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from loky import ProcessPoolExecutor
from numpy.typing import NDArray
from tqdm import tqdm

from pipeline.common.errors import PipelineError
from pipeline.common.processes import exit_with_parent
from pipeline.datasets.audit.duplicates import Anchors, compute_anchors
from pipeline.datasets.audit.fingerprints import Fingerprint, compute_fingerprint
from pipeline.datasets.audit.session_clustering import (
    BoundaryFeatures,
    compute_audio_boundaries,
    compute_motion_boundaries,
)
from pipeline.datasets.blocks import compute_signal_digest, split_into_blocks
from pipeline.datasets.formats import audio, readers
from pipeline.datasets.formats.labels import BACKGROUND_LABEL, MIN_BACKGROUND_S
from pipeline.datasets.formats.readers import Signal
from pipeline.datasets.formats.resampling import MAX_POLLED_RATE_HZ
from pipeline.datasets.result_cache import (
    compute_code_key,
    compute_samples_key,
    load_result,
    store_result,
)
from pipeline.params.sensors import Imu, Microphone, Sensor
from pipeline.params.sources import LayoutParams
from pipeline.schemas.manifest import Recording

MIN_DURATION_S = 0.15  # the longest frame at the lowest rate fits in this
MAX_CLIPPED_FRACTION = 0.01
MAX_EXAMPLE_S = 3  # a longer sound is not a single example, so it cannot be cut off
LEVEL_FRAME_S = 0.02
LOUD_FRACTION, QUIET_FRACTION = 0.5, 0.03  # of the loudest frame's amplitude
MAX_OVERLAP_SEARCH_S = 120  # longer recordings are not searched for overlaps
# Other sensors are fingerprinted at a nominal rate, and only at the start, which bounds the cost.
NOMINAL_RATE_HZ, NOMINAL_SAMPLE_COUNT = 50, 1500
FILES_PER_JOB = 16
MEASURED_FIELDS = ("seconds", "level_db", "digest")  # of a Recording; `_inspect_signal` sets them


@dataclass(frozen=True, slots=True)
class Inspection:
    """The measurements of one recording."""

    recording: Recording
    problem: str | None = None
    fingerprint: Fingerprint | None = None  # None if the recording is unusable
    boundaries: BoundaryFeatures | None = None
    anchors: Anchors | None = None
    warnings: tuple[str, ...] = ()  # what was skipped in the file; only on its first inspection


def _detect_signal_problem(signal: Signal, sensor: Sensor, is_whole_file: bool) -> str | None:
    """Describe a defect that leaves the recording usable."""
    clipped_fraction = np.mean((signal >= 32767) | (signal <= -32767))
    if clipped_fraction > MAX_CLIPPED_FRACTION:
        return f"clipped: {clipped_fraction:.0%} of samples"
    if (
        sensor.kind != "microphone"
        or not is_whole_file
        or len(signal) > MAX_EXAMPLE_S * sensor.rate_hz
    ):
        return None
    frame_length = round(LEVEL_FRAME_S * sensor.rate_hz)
    frames = signal[: len(signal) // frame_length * frame_length].reshape(-1, frame_length)
    levels = frames.std(1, dtype=np.float32)
    edge_levels = {"start": levels[0], "end": levels[-1]}
    loud_edges = [edge for edge in edge_levels if edge_levels[edge] > LOUD_FRACTION * levels.max()]
    if loud_edges and levels.min() < QUIET_FRACTION * levels.max():
        return f"cut off: its sound is still loud at its {' and '.join(loud_edges)}"
    return None


def get_anchor_kind(sensor: Sensor) -> str:
    """Return the key of ANCHOR_BLOCK_ROWS. Vibration has as many samples as audio."""
    return "microphone" if sensor.rate_hz > MAX_POLLED_RATE_HZ else "imu"


def _read_anchors(path: Path, signal: Signal, sensor: Sensor, layout: LayoutParams) -> Anchors:
    """Resampling would make an excerpt's samples differ, so most files are read again."""
    samples: NDArray[Any] = signal
    if isinstance(sensor, Microphone):
        samples = np.concatenate([*audio.stream_audio(path)])[:, None]
    elif sensor.rate_hz <= MAX_POLLED_RATE_HZ:
        samples = np.concatenate([*readers.read_table_series(path, sensor, layout).blocks])[:, 2:]
    return compute_anchors(samples, get_anchor_kind(sensor))


def _fingerprint_channels(signal: Signal) -> Fingerprint:
    start = signal[:NOMINAL_SAMPLE_COUNT]
    standardized = (start - start.mean(0)) / (start.std(0) + 1e-30)
    return compute_fingerprint(readers.to_int16(1000 * standardized), NOMINAL_RATE_HZ)


def _inspect_signal(
    recording: Recording,
    signal: Signal,
    path: Path,
    sensor: Sensor,
    layout: LayoutParams,
) -> Inspection:
    duration_s, is_whole_file = len(signal) / sensor.rate_hz, recording.span_s is None
    if duration_s < MIN_DURATION_S:
        return Inspection(
            recording, f"too short: {duration_s:.3f} s, expected at least {MIN_DURATION_S} s"
        )
    if (signal == signal[0]).all():
        return Inspection(recording, "silent: every sample is the same")
    variances = np.array([channel.var(dtype=np.float32) for channel in signal.T])
    level = max(np.sqrt(variances.mean()) / 32768, 1e-30)
    measurements = {
        "seconds": duration_s,
        "level_db": round(float(20 * np.log10(level)), 1),
        "digest": compute_signal_digest(signal),
    }
    recording = recording.model_copy(update=measurements)
    is_generic = not isinstance(sensor, Microphone) and (
        sensor.kind == "channels" or sensor.rate_hz > MAX_POLLED_RATE_HZ
    )
    is_searchable = is_generic or duration_s <= MAX_OVERLAP_SEARCH_S
    may_be_excerpt, boundaries = (
        layout.group_by_similarity and is_whole_file and is_searchable,
        None,
    )
    if may_be_excerpt and not (recording.has_explicit_group or is_generic):
        if isinstance(sensor, Imu):
            boundaries = compute_motion_boundaries(signal)
        else:
            boundaries = compute_audio_boundaries(signal, sensor.rate_hz)
    return Inspection(
        recording,
        _detect_signal_problem(signal, sensor, is_whole_file),
        _fingerprint_channels(signal)
        if is_generic
        else compute_fingerprint(signal, sensor.rate_hz),
        boundaries,
        _read_anchors(path, signal, sensor, layout) if may_be_excerpt else None,
    )


def _inspect_spans(
    recordings: list[Recording],
    path: Path,
    sensor: Sensor,
    layout: LayoutParams,
    warnings: list[str],
    samples_key: str | None,
) -> Iterator[Inspection]:
    """Takes and long gaps divide a sensor table into several recordings, with the same group."""
    rate_hz = sensor.rate_hz
    try:
        file_segments = readers.read_segments(path, sensor, layout, warnings.append)
        store_result(samples_key, file_segments)  # for `pack_corpus`
    except (PipelineError, OSError) as error:
        problem = getattr(error, "strerror", None) or str(error)
        yield from (Inspection(recording, problem) for recording in recordings)
        return
    for recording in recordings:
        segments = readers.crop_segments(file_segments, recording.span_s, rate_hz)
        if recording.span_s:  # rounding can extend a span by one sample into the adjacent take
            segments = [segment for segment in segments if len(segment[1]) > 1] or segments
        if not segments and recording.label != BACKGROUND_LABEL:
            yield Inspection(recording, "the labeled span starts after the end of the file")
        start_s, end_s = recording.span_s or (0, 0)
        if recording.label == BACKGROUND_LABEL and start_s > 0 and end_s == inf:
            # The remainder after a file's last event is an example only if it is long enough.
            segments = [item for item in segments if len(item[1]) >= MIN_BACKGROUND_S * rate_hz]
        block_s = layout.block_s if len(recording.allowed) > 1 else None
        if block_s:
            segments = split_into_blocks(segments, block_s * rate_hz)
        for start, signal in segments:
            segment = recording
            if recording.span_s or len(segments) > 1:
                span_s = start / rate_hz, (start + len(signal)) / rate_hz
                segment = recording.model_copy(update={"span_s": span_s})
            if block_s:
                segment = segment.model_copy(update={"group": segment.name})
            yield _inspect_signal(segment, signal, path, sensor, layout)


class _FileJob(NamedTuple):
    recordings: list[Recording]  # of one file
    samples_key: str | None  # in the result cache
    inspection_key: str | None  # likewise; only for a file that is one recording


def _create_job(
    recordings: list[Recording], raw_directory: Path, sensor: Sensor, layout: LayoutParams
) -> _FileJob:
    first, inspection_key = recordings[0], None
    samples_key = compute_samples_key(first, raw_directory, sensor)
    if samples_key and len(recordings) == 1 and first.span_s is None and not layout.block_s:
        settings = layout.group_by_similarity, first.has_explicit_group
        inspection_key = f"{samples_key} {settings} {compute_code_key(__name__)}"
    return _FileJob(recordings, samples_key, inspection_key)


def _load_inspections(job: _FileJob) -> list[Inspection]:
    """Return the job's result from the cache, or an empty list."""
    if not (cached := load_result(job.inspection_key)):
        return []
    measurements = {name: getattr(cached.recording, name) for name in MEASURED_FIELDS}
    return [replace(cached, recording=job.recordings[0].model_copy(update=measurements))]


def _inspect_file(
    raw_directory: Path, sensor: Sensor, layouts: Mapping[str, LayoutParams], job: _FileJob
) -> list[Inspection]:
    recordings = job.recordings
    path, layout = recordings[0].get_path(raw_directory), layouts[recordings[0].source]
    warnings: list[str] = []
    inspections = list(_inspect_spans(recordings, path, sensor, layout, warnings, job.samples_key))
    inspections[:1] = [replace(item, warnings=tuple(warnings)) for item in inspections[:1]]
    if job.inspection_key and inspections[0].fingerprint:
        store_result(job.inspection_key, inspections[0])
    return inspections


def inspect_recordings(
    recordings: list[Recording],
    raw_directory: Path,
    sensor: Sensor,
    layouts: Mapping[str, LayoutParams],
) -> list[Inspection]:
    """Return an inspection of each contiguous segment of `recordings`, in order.

    Args:
        layouts: The layout of each source, by name.
    """
    jobs = [
        _create_job(members, raw_directory, sensor, layouts[members[0].source])
        for members in readers.group_by_file(recordings)
    ]
    cached_results = list(map(_load_inspections, jobs))
    jobs = [job for job, cached in zip(jobs, cached_results, strict=True) if not cached]
    inspect_file = partial(_inspect_file, raw_directory, sensor, layouts)
    # loky's workers do not import the main module, so a script needs no `__main__` guard.
    with ProcessPoolExecutor(initializer=exit_with_parent, initargs=(os.getpid(),)) as pool:
        results = pool.map(inspect_file, jobs, chunksize=FILES_PER_JOB)
        computed = iter(list(tqdm(results, "check", len(jobs), unit="file", disable=None)))
    return list(chain.from_iterable(cached or next(computed) for cached in cached_results))
