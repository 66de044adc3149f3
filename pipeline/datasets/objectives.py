"""Gives recordings the classes of a task that detects only anomalies, or of a regression."""

from collections.abc import Sequence
from math import isfinite

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats.cells import is_number, parse_number
from pipeline.datasets.formats.labels import NORMAL_LABELS, normalize_label
from pipeline.params.sources import LayoutParams
from pipeline.params.task import ANOMALY_LABEL, NORMAL_LABEL, DataParams
from pipeline.schemas.manifest import Recording


def _label_faults(recordings: Sequence[Recording], normal_labels: Sequence[str]) -> list[Recording]:
    """Return the recordings as normal or as anomalies, with their own label as their `kind`.

    Nothing is fitted to faults, so all are in the test split, whatever else their group has.
    """
    normal_names = set(map(normalize_label, normal_labels))

    def label_recording(recording: Recording) -> Recording:
        changes: dict[str, object] = {"kind": recording.label, "label": NORMAL_LABEL}
        if normalize_label(recording.label) not in normal_names:
            group = f"{recording.group} (faults)"
            changes |= {"label": ANOMALY_LABEL, "group": group, "allowed": ("test",)}
        elif normalize_label(recording.label) in NORMAL_LABELS:  # synonyms are not regimes
            changes["kind"] = NORMAL_LABEL
        return recording.model_copy(update=changes)

    return list(map(label_recording, recordings))


def _label_values(
    recordings: Sequence[Recording], target_column: str, *, are_labels_values: bool
) -> list[Recording]:
    """Return the recordings in one class. A value per file becomes the recording's `kind`.

    Raises:
        PipelineError: Such a value is not a number.
    """
    for item in recordings if are_labels_values else ():
        if not (is_number(item.label) and isfinite(parse_number(item.label))):
            raise PipelineError(
                f"{item.name} has the {target_column} {item.label!r}, expected a number"
            )
    return [
        item.model_copy(update={"label": target_column, "kind": item.label * are_labels_values})
        for item in recordings
    ]


def label_objective(
    recordings: Sequence[Recording], data: DataParams, layout: LayoutParams
) -> list[Recording]:
    """Return the recordings with the classes of `data`, which has no `targets`."""
    if data.target_column:
        return _label_values(recordings, data.target_column, are_labels_values=not layout.label)
    return _label_faults(recordings, data.normal)
