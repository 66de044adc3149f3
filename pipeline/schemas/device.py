"""The results that `tinyml board` prints with --json."""

from pipeline.schemas.base import Record
from pipeline.schemas.metrics import Interval


class RecallMetrics(Record):
    """How many cues of a trial were followed by the correct event."""

    cues: int
    hits: int
    misses: int
    recall: float
    recall_ci95: Interval


class TrialMetrics(RecallMetrics):
    """The metrics of a cued trial: overall, and per target class."""

    false_alarms: int
    false_alarms_per_hour: float
    false_alarms_per_hour_ci95: Interval
    classes: dict[str, RecallMetrics]


class PullSummary(Record):
    """The numbers of new or extended files copied from an SD card, and notes for the user."""

    recordings: int
    clips: int
    logs: int
    notes: list[str]


class RecordingSummary(Record):
    """The files that a board sent over the serial port and that were kept, and any problems."""

    recordings: int
    paths: list[str]
    warnings: list[str]
    notes: list[str]
