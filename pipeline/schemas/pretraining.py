"""The index of a pretraining corpus."""

from typing import Literal

from pipeline.schemas.base import Record

type ClipKind = Literal["sentence", "word", "synthetic", "noise"]


class Clip(Record):
    """One recording. Its position is in steps, which are the frames of an embedding."""

    kind: ClipKind
    group: str
    start_step: int
    step_count: int
    phonemes: list[str]

    @property
    def steps(self) -> slice:
        return slice(self.start_step, self.start_step + self.step_count)


class ClipIndex(Record):
    clips: list[Clip]
