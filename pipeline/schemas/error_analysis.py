"""The output of the explore stage, so that the report needs neither the data nor a compiler."""

from pydantic import Field

from pipeline.schemas.base import Record


class OperatingPoint(Record):
    """The decision rule's validation metrics at one threshold."""

    threshold: int
    recall: float
    found: list[float]  # recall, by target
    false_alarms: int
    others_firing: float | None = None  # false positive rate: negative windows with an event


class ThresholdSweep(Record):
    """Operating points in ascending order of threshold."""

    stops: list[OperatingPoint]
    chosen: int  # the index of the calibrated threshold
    hours: float  # in which false alarms were counted


class ReliabilityBin(Record):
    """The windows in one bin of confidence."""

    confidence: float
    accuracy: float
    windows: int


class EmbeddingPoint(Record):
    """A window's embedding, projected to two coordinates from 0 to 1."""

    x: float
    y: float
    label: int
    predicted: int
    recording: str


class LayerCost(Record):
    """One layer's part of the device cost."""

    name: str
    macs_per_second: int
    instructions_per_second: int
    flash_bytes: int


class ErrorExample(Record):
    """An excerpt of a recording around an error, with the media that the report shows."""

    recording: str
    split: str
    start_s: float
    end_s: float
    label: int
    kind: str  # the label in the source dataset
    guess: int  # the predicted class, the event's class, or the most likely other label
    confidence: float  # the probability of that class
    spectrogram: str | None = None  # a data URL
    sound: str | None = None  # a data URL
    traces: dict[str, list[int]] | None = None  # samples, by channel

    @property
    def has_media(self) -> bool:
        return bool(self.spectrogram or self.traces)


class ErrorAnalysis(Record):
    """Everything in the report that requires running the model."""

    heard: dict[str, float]  # the fraction of each split's duration that was analyzed
    sweep: ThresholdSweep
    reliability: dict[str, list[ReliabilityBin]]  # by split
    points: list[EmbeddingPoint]
    layers: list[LayerCost]
    false_alarms: list[ErrorExample]
    misses: list[ErrorExample]
    misclassified: list[ErrorExample] = Field(default_factory=list)  # windows, before any threshold
    suspects: list[
        ErrorExample
    ]  # likely label errors, most likely first; only the first have media
    suspect_count: int
    judged_count: int  # of the recordings that were searched for them
