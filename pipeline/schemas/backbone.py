"""The description in a backbone.npz, beside its weights."""

from typing import Literal

from pipeline.params.architecture import MelParams, SoundBackboneParams, SpeechBackboneParams
from pipeline.params.sources import Credit
from pipeline.schemas.base import Record


class BackboneDescription(Record):
    format: Literal[1] = 1
    rate_hz: int
    frontend: MelParams
    model: SpeechBackboneParams | SoundBackboneParams
    credits: list[Credit]  # of its data and its teacher
