"""What the user asks of a dataset, and whether its labels call for anomaly detection."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import NamedTuple

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats.label_columns import FAULT_COLUMNS
from pipeline.datasets.formats.labels import (
    ANOMALY_LABELS,
    FAULT_LABELS,
    NORMAL_LABELS,
    normalize_label,
)
from pipeline.datasets.formats.tables import normalize_column_name
from pipeline.params.task import NORMAL_LABEL
from pipeline.project.audit.label_rules import WHOLE_NAME_RULE, infer_label_rule
from pipeline.project.audit.path_words import PathRule, extract_values
from pipeline.schemas.manifest import Recording

NORMAL_WORDS = sorted(filter(str.isalpha, NORMAL_LABELS))


class Goal(NamedTuple):
    """The options of `tinyml new` that select a task's objective."""

    is_any_sensor: bool = False  # tables are plain channels, even if they are an IMU's
    target_column: str | None = None
    normal_patterns: Sequence[str] = ()  # glob patterns of labels

    @property
    def is_monitoring(self) -> bool:
        """Whether the recordings are of machines or processes, and so need no labels."""
        return any(self)


def infer_condition_rule(
    files: Sequence[PurePosixPath], expected_classes: Sequence[str]
) -> PathRule | None:
    """As `infer_label_rule`, but names such as M01_Aug_2019_7.csv have no label.

    A name has one only if it starts with plain words, or if the label is a usual one.
    """
    rule = infer_label_rule(files, [*expected_classes, *NORMAL_WORDS])
    is_from_directory = rule and (rule.pattern.endswith("/") or not rule.pattern)
    if not rule or rule == WHOLE_NAME_RULE or is_from_directory:
        return rule
    labels = extract_values(rule.pattern, files)
    has_usual_label = {*map(normalize_label, expected_classes), *NORMAL_WORDS}.intersection(labels)
    are_leading_words = all(
        label.isalpha() and normalize_label(file.name).startswith(label)
        for file, label in zip(files, labels, strict=True)
        if label
    )
    return rule if has_usual_label or are_leading_words else None


def _match_labels(labels: Sequence[str], pattern: str) -> list[str]:
    """A wildcard matches no usual name of a fault."""
    pattern = normalize_label(pattern)
    matches = [
        label
        for label in labels
        if (name := normalize_label(label)) == pattern
        or (fnmatchcase(name, pattern) and name not in FAULT_LABELS)
    ]
    if not matches:
        raise PipelineError(f"--normal {pattern!r} matches none of the labels: {', '.join(labels)}")
    return matches


def choose_normal_labels(
    recordings: Sequence[Recording], goal: Goal, label_column: str | None, *, is_audio: bool
) -> list[str]:
    """Return the labels of normal operation, or none if the task is not anomaly detection.

    Raises:
        PipelineError: One of the goal's patterns matches no label.
    """
    labels = sorted({recording.label for recording in recordings})
    if goal.target_column:
        return []
    if goal.normal_patterns:
        return sorted({label for p in goal.normal_patterns for label in _match_labels(labels, p)})
    others = [label for label in labels if normalize_label(label) not in NORMAL_LABELS]
    is_flag = normalize_column_name(label_column or "") in FAULT_COLUMNS
    if is_flag and {*map(normalize_label, others)} <= {"1", "1.0", "true", *ANOMALY_LABELS}:
        return [label for label in labels if label not in others]
    trainable = {
        item.label
        for item in recordings
        if "train" in item.allowed and normalize_label(item.label) not in ANOMALY_LABELS
    }
    is_keyword = is_audio and not goal.is_any_sensor
    if len(trainable) != 1 or (is_keyword and normalize_label(min(trainable)) != NORMAL_LABEL):
        return []
    return sorted(trainable | {label for label in labels if normalize_label(label) in NORMAL_WORDS})
