"""The index of a packed split."""

from pipeline.params.sensors import Sensor
from pipeline.params.task import Objective, WindowMode
from pipeline.schemas.base import Record


class CorpusEntry(Record):
    """One recording in a packed split. Offsets and lengths are in samples."""

    name: str
    source: str
    group: str
    label: int  # an index into the classes
    kind: str = ""  # the label in the source
    start: int  # the offset in the packed file
    length: int
    windows: WindowMode
    centres: list[int]  # of the labeled windows, relative to `start`
    sound_end: int | None = None  # relative to `start`; set only if `windows` is "whole"
    scored: bool  # whether the windows count toward accuracy
    values: list[float] | None = None  # of a regression, evenly spaced from first sample to last


class CorpusIndex(Record):
    """The sensor, classes and recordings of a packed split."""

    sensor: Sensor
    objective: Objective = "classification"
    classes: list[str]
    targets: int  # the number of leading classes that can give an event
    window_s: float
    entries: list[CorpusEntry]
