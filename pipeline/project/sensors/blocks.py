"""Decides whether a machine's recordings have so few sessions that they are cut into blocks."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pipeline.features.channels import VibrationFrontEnd
from pipeline.params.architecture import VibrationParams
from pipeline.params.task import ANOMALY_LABEL
from pipeline.project.audit.dataset_inspection import DatasetInspection
from pipeline.project.audit.report import MIN_GROUP_COUNT
from pipeline.project.sensors.designs import Design
from pipeline.project.sensors.signals import read_sample
from pipeline.schemas.manifest import Recording

MIN_SESSION_COUNT = 5  # without classes
MAX_REGIME_CHECK_GROUP_COUNT = 20  # among more groups, a rare regime barely moves the threshold
MAX_REGIME_DISTANCE = 0.5  # the RMS difference of two mean spectra, in octaves of amplitude
MIN_BLOCK_WINDOW_COUNT, BLOCKS_PER_CLASS, BLOCKS_PER_RECORDING = 4, 20, 6


def _has_rare_regime(
    inspection: DatasetInspection,
    root_directory: Path,
    recordings: Sequence[Recording],
    design: Design,
) -> bool:
    """Return whether a group's spectrum resembles fewer than two others, too few to hold out."""
    params = VibrationParams(kind="vibration", **design.build_frontend_keys([]))
    front_end, spectra = VibrationFrontEnd(params, inspection.sensor), defaultdict(list)
    corpus = read_sample(inspection, root_directory, recordings, design.window_s)
    for entry in corpus.index.entries:
        if entry.length >= front_end.frame_length:
            spectra[entry.group].append(front_end(corpus.read_signal(entry)).mean(0).numpy())
    means = np.array([np.mean(group_spectra, 0) for group_spectra in spectra.values()])
    distances = np.sqrt(np.square(means[:, None] - means).mean(2))
    return bool(((distances <= MAX_REGIME_DISTANCE).sum(1) < MIN_GROUP_COUNT).any())


def choose_block_s(
    inspection: DatasetInspection, root_directory: Path, design: Design
) -> float | None:
    """Return the duration of a block, or None if the groups suffice to hold some out."""
    keys, all_recordings = inspection.objective_keys, inspection.manifest.recordings
    recordings = [r for r in all_recordings if len(r.allowed) > 1 and r.label != ANOMALY_LABEL]
    recordings_by_label = defaultdict(list)
    for recording in recordings:  # each normal label is a regime
        label = recording.kind if "normal" in keys else recording.label
        recordings_by_label[label].append(recording)
    group_count = len({recording.group for recording in recordings})
    needs_blocks = any(
        len({item.group for item in members}) < MIN_GROUP_COUNT - ("test" not in members[0].allowed)
        for members in recordings_by_label.values()
    ) or (bool(keys) and 0 < group_count < MIN_SESSION_COUNT)
    if not needs_blocks and "normal" in keys and design.kind == "vibration":
        needs_blocks = 0 < group_count < MAX_REGIME_CHECK_GROUP_COUNT and _has_rare_regime(
            inspection, root_directory, recordings, design
        )
    if not needs_blocks:
        return None
    total_s = min(sum(item.seconds for item in members) for members in recordings_by_label.values())
    median_s = float(np.median([recording.seconds for recording in recordings]))
    block_s = min(total_s / BLOCKS_PER_CLASS, median_s / BLOCKS_PER_RECORDING)
    block_s = min(
        max(block_s, MIN_BLOCK_WINDOW_COUNT * design.window_s), total_s / MIN_SESSION_COUNT
    )
    return float(f"{0.99 * block_s:.3g}")  # rounding up would lose a block
