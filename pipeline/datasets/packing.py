"""Decodes and resamples a split once, selects its labeled windows, and packs it into a corpus.

Windows are selected from the signal alone, never by a model.
"""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation
from tqdm import tqdm

from pipeline.common.errors import PipelineError
from pipeline.datasets.corpus import INDEX_FILE_NAME, SAMPLES_FILE_NAME
from pipeline.datasets.formats.cells import parse_number
from pipeline.datasets.formats.channel_series import read_target_values
from pipeline.datasets.formats.readers import (
    Signal,
    crop_segments,
    group_by_file,
    read_segments,
    to_int16,
)
from pipeline.datasets.result_cache import compute_samples_key, load_result, store_result
from pipeline.params.sensors import Imu
from pipeline.params.sources import DEFAULT_LAYOUT, LayoutParams
from pipeline.params.task import DataParams, PrepareParams, WindowMode
from pipeline.schemas.corpus import CorpusEntry, CorpusIndex
from pipeline.schemas.manifest import Recording

FRAME_LENGTH = 256
HIGH_PASS_HZ = 300  # wind and handling noise are below this
MAX_LOUDEST_WINDOW_COUNT = 12  # so that one long recording cannot dominate its class
LOUD_FRACTION = 0.35  # of the loudest window's amplitude
AUDIBLE_FRACTION = 10 ** (-30 / 20)  # the s of "yes" is often over 20 dB below its vowel
MIN_PAUSE_S = 0.15  # longer than the silence before a t or a p
VALUES_PER_WINDOW = 256  # of a regression's target, which bounds the size of the index


def _compute_foreground_amplitude(signal: Signal, rate_hz: int) -> NDArray[np.float32]:
    """Return each frame's amplitude above the stationary background of each frequency."""
    frames = sliding_window_view(signal[:, 0], FRAME_LENGTH)[::FRAME_LENGTH]
    spectra = np.fft.rfft(frames * np.hanning(FRAME_LENGTH).astype(np.float32))
    power = np.abs(spectra[:, 1 + HIGH_PASS_HZ * FRAME_LENGTH // rate_hz :]) ** 2
    excess = np.maximum(power - 4 * np.median(power, axis=0), 0)
    return np.asarray(np.sqrt(excess.sum(axis=1)) + 1e-6)


def _find_loudest_frames(amplitude: NDArray[np.float32], window_frames: int) -> list[int]:
    """Return the center frames of the loudest windows that do not overlap."""
    taper = np.hanning(window_frames + 2)[1:-1]
    loudness = np.convolve(amplitude, taper)[window_frames // 2 :][: len(amplitude)]
    threshold = LOUD_FRACTION * loudness.max()
    centers: list[int] = []
    while len(centers) < MAX_LOUDEST_WINDOW_COUNT and loudness.max() >= threshold:
        centers.append(center := int(loudness.argmax()))
        loudness[max(center - window_frames + 1, 0) : center + window_frames] = 0
    return sorted(centers)


def locate_sound(signal: Signal, rate_hz: int) -> tuple[int, int]:
    """Return the sample indices of a clip's centroid, and of the pause after its loudest frame."""
    amplitude = _compute_foreground_amplitude(signal, rate_hz)
    centroid = round(np.average(np.arange(len(amplitude)) + 0.5, weights=amplitude) * FRAME_LENGTH)
    audible = np.flatnonzero(amplitude >= amplitude.max() * AUDIBLE_FRACTION)
    precedes_pause = np.diff(audible, append=np.inf) * FRAME_LENGTH > MIN_PAUSE_S * rate_hz
    last_frame = audible[precedes_pause & (audible >= amplitude.argmax())][0]
    return centroid, int(last_frame + 1) * FRAME_LENGTH


def measure_sound_duration_s(signal: Signal, rate_hz: int) -> float:
    """Return the time between the first and the last 0.5% of the energy above the background.

    If that interval has less than half of all the energy, the background is the sound.
    """
    energy = np.cumsum(_compute_foreground_amplitude(signal, rate_hz).astype(float) ** 2)
    first, last = np.searchsorted(energy / energy[-1], [0.005, 0.995])
    sound = signal[first * FRAME_LENGTH : (last + 1) * FRAME_LENGTH]
    is_dominant = 2 * len(sound) * sound.var() >= len(signal) * signal.var()
    return len(sound if is_dominant else signal) / rate_hz


def _choose_window_mode(duration_s: float, params: PrepareParams, *, is_target: bool) -> WindowMode:
    """A clip is one example. In a longer recording, targets are intermittent and negatives last."""
    if duration_s < 2 * params.window_s or (is_target and duration_s <= params.max_clip_s):
        return "whole"
    return "loudest" if is_target else "every"


def find_window_centers(
    signal: Signal, rate_hz: int, window_s: float, mode: WindowMode
) -> list[int]:
    """Return the sample indices of the centers of the windows to which the label applies.

    Windows are shifted to lie inside the recording, unless `mode` is "whole".
    """
    length, window_length = len(signal), round(window_s * rate_hz)
    if mode == "whole":
        return [locate_sound(signal, rate_hz)[0]]
    if length <= window_length:
        return [length // 2]
    if mode == "every":
        window_count = length // window_length
        return [round((index + 0.5) * length / window_count) for index in range(window_count)]
    amplitude = _compute_foreground_amplitude(signal, rate_hz)
    frames = np.array(_find_loudest_frames(amplitude, window_length // FRAME_LENGTH))
    margin = window_length // 2
    centers = np.clip(frames * FRAME_LENGTH + FRAME_LENGTH // 2, margin, length - margin)
    return [int(center) for center in centers]


def rotate_randomly(signal: Signal, seed: int) -> Signal:
    """Rotate IMU samples [time, 6] at random, so that the mounting does not predict the class."""
    rotation = Rotation.from_quat(np.random.default_rng(seed).normal(size=4))
    return to_int16(rotation.apply(signal.reshape(-1, 3).astype(float)).reshape(signal.shape))


def list_target_values(
    recordings: list[Recording], path: Path, data: DataParams, layout: LayoutParams, window_s: float
) -> list[list[float]]:
    """Return `CorpusEntry.values` for audited recordings of one file.

    Raises:
        PipelineError: The file lacks the target, or a recording's start or end has no value.
    """
    if not (layout.label and data.target_column):
        return [[parse_number(recording.kind)] for recording in recordings]
    try:
        times_s, values = read_target_values(path, data.target_column, layout)
    except PipelineError as error:
        raise PipelineError(f"{path}: {error}") from error
    results, sample_s = [], 1 / data.sensor.rate_hz
    for recording in recordings:
        start_s = recording.span_s[0] if recording.span_s else 0
        end_s = start_s + recording.seconds - sample_s
        if max(times_s[0] - start_s, end_s - times_s[-1]) > window_s:
            raise PipelineError(
                f"{path}: {data.target_column} has values from {times_s[0]:g} to {times_s[-1]:g} "
                f"s, expected them from {start_s:g} to {end_s:g} s; give a value per file in a "
                "table"
            )
        count = round(recording.seconds / max(sample_s, window_s / VALUES_PER_WINDOW))
        results.append(np.interp(np.linspace(start_s, end_s, count or 1), times_s, values).tolist())
    return results


def pack_corpus(
    recordings: list[Recording],
    raw_directory: Path,
    data: DataParams,
    params: PrepareParams,
    output_directory: Path,
    layouts: Mapping[str, LayoutParams] | None = None,
) -> None:
    """Write the samples and the index of audited `recordings`, for `Corpus.open` to read.

    Args:
        layouts: The layout with which each source was audited, by name.
    """
    rate_hz, window_s = data.sensor.rate_hz, params.window_s

    def decode_file(file_recordings: list[Recording]) -> list[tuple[Signal, CorpusEntry]]:
        layout = (layouts or {}).get(file_recordings[0].source, DEFAULT_LAYOUT)
        key = compute_samples_key(file_recordings[0], raw_directory, data.sensor)
        path = file_recordings[0].get_path(raw_directory)
        if not (segments := load_result(key)):
            store_result(key, segments := read_segments(path, data.sensor, layout))
        pairs = [
            build_entry(recording, crop_segments(segments, recording.span_s, rate_hz)[0][1])
            for recording in file_recordings
        ]
        if data.target_column:
            targets = list_target_values(file_recordings, path, data, layout, window_s)
            for (_, entry), values in zip(pairs, targets, strict=True):
                entry.values = values
        return pairs

    def build_entry(recording: Recording, signal: Signal) -> tuple[Signal, CorpusEntry]:
        if isinstance(data.sensor, Imu) and params.rotate:
            signal = rotate_randomly(signal, int(recording.digest, 16))
        usage, label = data.sources[recording.source], data.classes.index(recording.label)
        mode = usage.windows
        if mode == "auto":
            mode = _choose_window_mode(
                recording.seconds, params, is_target=label < len(data.targets)
            )
        center, sound_end = locate_sound(signal, rate_hz) if mode == "whole" else (0, None)
        return signal, CorpusEntry(
            name=recording.name,
            source=recording.source,
            group=recording.group,
            label=label,
            kind=recording.kind,
            start=0,
            length=len(signal),
            windows=mode,
            centres=[center] if sound_end else find_window_centers(signal, rate_hz, window_s, mode),
            sound_end=sound_end,
            scored=usage.include_in_accuracy,
        )

    output_directory.mkdir(parents=True, exist_ok=True)
    samples_path, entries, start = output_directory / SAMPLES_FILE_NAME, [], 0
    with ThreadPoolExecutor(4) as pool, samples_path.open("wb") as file:
        decoded = chain.from_iterable(pool.map(decode_file, group_by_file(recordings)))
        progress = tqdm(decoded, output_directory.name, len(recordings), unit="file", disable=None)
        for signal, entry in progress:
            file.write(np.ascontiguousarray(signal, "<i2").data)
            entries.append(entry.model_copy(update={"start": start}))
            start += len(signal)
    CorpusIndex(
        sensor=data.sensor,
        objective=data.objective,
        classes=data.classes,
        targets=len(data.targets),
        window_s=window_s,
        entries=entries,
    ).save(output_directory / INDEX_FILE_NAME)
