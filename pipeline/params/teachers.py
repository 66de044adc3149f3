"""The models from which a network can learn. docs/distillation.md explains each key."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from pipeline.params.architecture import (
    BackboneReference,
    SoundTransferModelParams,
    StreamingModelParams,
    WindowedModelParams,
)
from pipeline.params.base import ParamsBlock, Sha256
from pipeline.params.sources import Credit


class TfliteTeacherParams(ParamsBlock):
    """A .tflite model that converts a waveform of a fixed length to a vector."""

    url: str | None = None
    path: Path | None = None
    sha256: Sha256
    rate_hz: Annotated[int, Field(ge=8000, le=384_000)]
    tensor: str | None = None  # the name of its embedding; None is its first output
    credit: Credit

    @model_validator(mode="after")
    def _require_one_location(self) -> Self:
        if (self.url is None) == (self.path is None):
            raise ValueError("expected either url or path")
        return self


MemberParams = Annotated[
    StreamingModelParams | SoundTransferModelParams | WindowedModelParams,
    Field(discriminator="kind"),
]


class EnsembleTeacherParams(ParamsBlock):
    """Networks that are first trained on the task itself, each with another seed."""

    member_count: Annotated[int, Field(ge=1, le=32)]
    model: MemberParams | None = None  # None is the task's own


def _get_teacher_kind(value: Any) -> str:
    """Select one schema by the keys, so that an error describes only that schema."""
    keys = dict(value).keys() if isinstance(value, dict | ParamsBlock) else set()
    if keys & {"member_count", "model"}:
        return "ensemble"
    if keys & {"url", "path", "rate_hz"}:
        return "tflite"
    return "backbone" if keys else "name"


TeacherParams = Annotated[
    Annotated[Literal["speech"], Tag("name")]
    | Annotated[BackboneReference, Tag("backbone")]
    | Annotated[TfliteTeacherParams, Tag("tflite")]
    | Annotated[EnsembleTeacherParams, Tag("ensemble")],
    Discriminator(_get_teacher_kind),
]
