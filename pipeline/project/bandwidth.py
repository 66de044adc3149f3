"""Measures the bandwidth that recordings lose at the task's rate, and stops if it matters."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats import readers
from pipeline.params.sensors import FIFO_IMU_RATES_HZ, MAX_CHANNEL_RATE_HZ, POLLED_IMU_RATES_HZ
from pipeline.params.sources import LayoutParams
from pipeline.project.audit.dataset_inspection import DatasetInspection
from pipeline.project.audit.sensor_detection import RATE_TOLERANCE
from pipeline.schemas.manifest import Recording

# The firmware's rates. A microphone's hop must be a whole number of samples.
SENSOR_RATES_HZ: dict[str, tuple[Sequence[int], str]] = {
    "microphone": (range(8000, 48001, 1000), "8000 to 48000 in steps of 1000 for the microphone"),
    "imu": ([*POLLED_IMU_RATES_HZ, *FIFO_IMU_RATES_HZ], "10 to 200, 416, 833 or 1666 for the IMU"),
    "channels": (range(1, MAX_CHANNEL_RATE_HZ + 1), f"1 to {MAX_CHANNEL_RATE_HZ}"),
}
# Above this fraction, a class's energy is considered to lie above the cutoff.
MAX_EXCESS_FRACTION = 1 / 3
MAX_RECORDING_COUNT, MAX_DURATION_S = 12, 60  # per class, and per recording
FRAME_LENGTH = 512
MIN_BIN_INDEX = 2  # lower bins hold gravity, offsets and rumble


class BandwidthLoss(NamedTuple):
    """The fractions of a signal's energy that lie above a cutoff frequency."""

    fraction: float
    # Only what exceeds the median density below the cutoff. Broadband sound has almost none.
    excess_fraction: float


def require_valid_sensor_rate(rate_hz: int, kind: str) -> None:
    """Raise PipelineError unless the firmware can sample a sensor of this `kind` at `rate_hz`."""
    rates_hz, description = SENSOR_RATES_HZ[kind]
    if not isinstance(rate_hz, int) or rate_hz not in rates_hz:
        raise PipelineError(f"--sensor-rate-hz is {rate_hz!r}, expected {description}")


def measure_loss(signal: readers.Signal, rate_hz: int, cutoff_hz: float) -> BandwidthLoss:
    """Measure the first three channels of `signal` [time, channel], which have one unit."""
    # Welch's method. scipy.signal.welch is several times slower than decoding the recording.
    length = min(FRAME_LENGTH, len(signal))
    frames = sliding_window_view(signal[:, :3].astype(np.float32), length, axis=0)
    frames = frames[:: FRAME_LENGTH // 2]
    frames = (frames - frames.mean(2, keepdims=True)) * np.hanning(length).astype(np.float32)
    density = (np.abs(fft.rfft(frames)) ** 2).sum((0, 1))[MIN_BIN_INDEX:]
    is_lost = fft.rfftfreq(length, 1 / rate_hz)[MIN_BIN_INDEX:] > cutoff_hz
    floor = 0 if is_lost.all() else np.median(density[~is_lost])
    energy, lost = float(density.sum()) or 1, density[is_lost]
    return BandwidthLoss(float(lost.sum() / energy), float((lost - floor).clip(0).sum() / energy))


def _stream_blocks(
    inspection: DatasetInspection, path: Path, rate_hz: int, end_s: float
) -> Iterator[tuple[int, readers.Signal]]:
    """Yield each block up to `end_s` with its offset. `rate_hz` may exceed the firmware's limit."""
    sensor = inspection.sensor_profile.change_rate(rate_hz).sensor
    for offset, blocks in readers.stream_segments(path, sensor, LayoutParams(**inspection.layout)):
        for block in blocks:
            yield offset, block
            if (offset := offset + len(block)) >= end_s * rate_hz:
                return


def _read_excerpts(
    inspection: DatasetInspection,
    root_directory: Path,
    recordings: Sequence[Recording],
    rates_hz: dict[str, int],
) -> Iterator[tuple[str, readers.Signal]]:
    """Yield the label and the start of some recordings of each class in `rates_hz`, at its rate."""
    spans_by_file = defaultdict[tuple[Path, int], dict[readers.Span, str]](dict)
    for label, rate_hz in rates_hz.items():
        members = [recording for recording in recordings if recording.label == label]
        for recording in members[:: 1 + (len(members) - 1) // MAX_RECORDING_COUNT]:
            start_s = recording.span_s[0] if recording.span_s else 0
            span_s = start_s, start_s + min(recording.seconds, MAX_DURATION_S)
            spans_by_file[recording.get_path(root_directory), rate_hz][span_s] = label
    for (path, rate_hz), labels in spans_by_file.items():
        parts = defaultdict[readers.Span, list[readers.Signal]](list)
        for block in _stream_blocks(inspection, path, rate_hz, max(end_s for _, end_s in labels)):
            for span_s in labels:
                for _, part in readers.crop_segments([block], span_s, rate_hz):
                    parts[span_s].append(part)
        yield from ((labels[span_s], np.concatenate(parts[span_s])) for span_s in parts)


def check_bandwidth(
    inspection: DatasetInspection,
    root_directory: Path,
    recordings: Sequence[Recording],
    *,
    cutoff_hz: float,
    is_loss_accepted: bool,
) -> list[str]:
    """Return a note on what the target classes lose above `cutoff_hz`, if they lose anything.

    Args:
        recordings: Those of the target classes, without the test split.

    Raises:
        PipelineError: The loss is not accepted, and a class's energy lies above `cutoff_hz`.
    """
    profile = inspection.sensor_profile
    sensor = profile.require_board_sensor()
    min_lossy_rate_hz = RATE_TOLERANCE * min(sensor.rate_hz, profile.min_rate_hz)
    rates_hz = {
        label: rate_hz
        for label in sorted({recording.label for recording in recordings})
        if (rate_hz := round(profile.median_rates_hz.get(label, 0))) > min_lossy_rate_hz
    }
    measurements = defaultdict(list)
    for label, signal in _read_excerpts(inspection, root_directory, recordings, rates_hz):
        measurements[label].append(measure_loss(signal, rates_hz[label], cutoff_hz))
    losses = {label: BandwidthLoss(*np.median(measurements[label], 0)) for label in measurements}
    if not losses:
        return []
    affected = [label for label in losses if losses[label].excess_fraction > MAX_EXCESS_FRACTION]
    label = max(affected or losses, key=lambda label: losses[label].fraction)
    message = (
        f"the recordings of '{label}' are sampled at {rates_hz[label]} Hz, but the model gets only "
        f"frequencies up to {cutoff_hz:g} Hz, which loses {losses[label].fraction:.0%} of their "
        "energy"
    )
    max_rate_hz = SENSOR_RATES_HZ[sensor.kind][0][-1]
    if is_loss_accepted or not affected:
        return [f"Bandwidth: {message}."]
    message += f". To accept that, add --sensor-rate-hz {sensor.rate_hz}"
    if profile.min_rate_hz < min(rates_hz[label] / RATE_TOLERANCE, RATE_TOLERANCE * sensor.rate_hz):
        message += f"; to avoid it, replace the recordings at {profile.min_rate_hz:.0f} Hz"
    elif sensor.rate_hz < max_rate_hz:
        message += f"; to keep more, give a higher rate, up to {max_rate_hz}"
    else:
        message += ", which is the firmware's maximum"
    raise PipelineError(message)
