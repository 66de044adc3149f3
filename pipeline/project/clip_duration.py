"""Decides whether audio files are clips of one sound each, and chooses the window for them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pipeline.datasets.formats.readers import read_signal
from pipeline.datasets.packing import measure_sound_duration_s
from pipeline.params.sensors import Microphone
from pipeline.schemas.manifest import Recording

MAX_CLIP_DURATION_S = 2.2  # up to this median, each file is one example
# So is a longer file that is silent around one short sound, up to these durations.
MAX_PADDED_DURATION_S, MAX_SOUND_DURATION_S = 6, 1.5
FILE_MARGIN_S, SOUND_MARGIN_S = 0.2, 0.8  # that a window has beyond a file, or a median sound
WINDOW_RANGE_S = 1.2, 2.4
MAX_MEASURED_COUNT = 20  # per class


def _measure_median_sound_s(
    recordings: Sequence[Recording], root_directory: Path, sensor: Microphone
) -> float:
    """A labeled span, or a file that is too long to be a padded clip, counts as all sound."""

    def measure_sound_s(recording: Recording) -> float:
        if recording.span_s or recording.seconds > MAX_PADDED_DURATION_S:
            return recording.seconds
        signal = read_signal(recording.get_path(root_directory), sensor)
        return measure_sound_duration_s(signal, sensor.rate_hz)

    sample = recordings[:: 1 + (len(recordings) - 1) // MAX_MEASURED_COUNT]
    return float(np.median([*map(measure_sound_s, sample)]))


def choose_clip_window_s(
    recordings: Sequence[Recording], root_directory: Path, sensor: Microphone
) -> float | None:
    """Return a window that covers most of the sounds, or None if `recordings` are not clips."""
    durations_s, candidates_s = [recording.seconds for recording in recordings], list[float]()
    if np.median(durations_s) <= MAX_CLIP_DURATION_S:
        candidates_s.append(float(np.quantile(durations_s, 0.9)) + FILE_MARGIN_S)
    sound_s = max(
        _measure_median_sound_s([r for r in recordings if r.label == label], root_directory, sensor)
        for label in {recording.label for recording in recordings}
    )
    if sound_s <= MAX_SOUND_DURATION_S:
        candidates_s.append(sound_s + SOUND_MARGIN_S)
    return round(float(np.clip(min(candidates_s), *WINDOW_RANGE_S)), 1) if candidates_s else None
