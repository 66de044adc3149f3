"""The result of an evaluation. Its field names are the keys of `tinyml evaluate --json`."""

from typing import Literal, get_args

from pydantic import Field

from pipeline.schemas.base import Record
from pipeline.schemas.manifest import SplitName
from pipeline.schemas.metrics import Interval, SplitMetrics
from pipeline.schemas.sensor_metrics import AnomalySplitMetrics, RegressionSplitMetrics

# How a recording relates to the model's data, from the most to the least independent.
SubsetName = Literal["held_out", "unverified", "same_group", "seen"]
SUBSET_NAMES: tuple[SubsetName, ...] = get_args(SubsetName)


class RecordingResult(Record):
    """One row of the table of predictions: a file, or a labeled span of one."""

    file: str  # relative to the dataset
    start_s: float | None = None  # None for a whole file
    seconds: float | None = None
    label: str = ""
    expected: str = ""  # the label's class
    predicted: str = ""  # the class with the most events; empty if there is no event
    events: str = ""  # the number of events of each class, as in "yes: 2; no: 1"
    window_count: int | None = None
    correct_window_count: int | None = None  # whose most probable class is `expected`
    detected_window_count: int | None = None  # that an event of the class `expected` overlaps
    false_alarm_count: int | None = None
    group: str = ""
    subset: SubsetName | None = None  # None if it is not scored
    content_in: SplitName | None = None  # the model's split that has the same samples
    group_in: SplitName | None = None  # the model's earliest split that has the same group
    problem: str = ""
    score: float | None = None  # of anomaly detection: the mean distance, over the threshold
    rmse: float | None = None  # of a regression


class ConfusionMatrix(Record):
    """Counts of windows, as [actual][predicted]."""

    actual: list[str]  # the classes that occur
    predicted: list[str]
    counts: list[list[int]]
    fractions_ci95: list[list[Interval]]  # of each count, relative to its row


class ClassRecall(Record):
    recall: float
    recall_ci95: Interval


class SubsetMetrics(SplitMetrics):
    """The metrics of the recordings in one subset."""

    recording_count: int
    group_count: int
    recall_by_class: dict[str, ClassRecall]
    confusion: ConfusionMatrix


class EvaluationSummary(Record):
    """What every result has besides metrics."""

    task: str
    subset: SubsetName  # the most independent that has recordings, which the metrics describe
    classes_by_label: dict[str, list[str]]  # empty for a label that is skipped
    seen_files: dict[str, SplitName]  # the files that the model was trained or calibrated on
    layout: list[str]  # sentences that explain where the labels and groups were found
    warnings: list[str]
    recordings: list[RecordingResult] = Field(exclude=True, repr=False)


class Evaluation(EvaluationSummary, SubsetMetrics):
    """The result of a classifier."""

    other_subsets: dict[SubsetName, SubsetMetrics]


class AnomalyEvaluation(EvaluationSummary, AnomalySplitMetrics):
    other_subsets: dict[SubsetName, AnomalySplitMetrics]


class RegressionEvaluation(EvaluationSummary, RegressionSplitMetrics):
    other_subsets: dict[SubsetName, RegressionSplitMetrics]


type AnyEvaluation = Evaluation | AnomalyEvaluation | RegressionEvaluation
