"""The parameters of a project that pretrains backbones. Its preset explains each key."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from pipeline.common.paths import PARAMS_PATH
from pipeline.params.architecture import MelParams, SoundBackboneParams, SpeechBackboneParams
from pipeline.params.base import Identifier, ParamsBlock, read_params
from pipeline.params.sources import Credit, SourceParams
from pipeline.params.task import AugmentParams, ScheduleParams, Seed, require_known_names
from pipeline.params.teachers import TfliteTeacherParams


class PretrainingSourceUsage(ParamsBlock):
    max_clips_per_group: PositiveInt | None = None


class SpeechDataParams(ParamsBlock):
    seed: Seed
    sources: Annotated[dict[str, PretrainingSourceUsage], Field(min_length=1)]
    skip_words: list[str] = Field(default_factory=list)
    synthetic_phrase_count: NonNegativeInt = 0


class WhisperParams(ParamsBlock):
    model: str
    revision: str = "main"
    credit: Credit
    layers: Annotated[list[PositiveInt], Field(min_length=1)]


class DistillationParams(ScheduleParams):
    sampling_weights: dict[Literal["sentence", "word", "synthetic"], NonNegativeFloat]
    augment: AugmentParams


class SpeechRecipeParams(ParamsBlock):
    kind: Literal["speech"]
    data: SpeechDataParams
    teacher: WhisperParams
    frontend: MelParams
    model: SpeechBackboneParams
    train: DistillationParams

    @property
    def teacher_credits(self) -> list[Credit]:
        return [self.teacher.credit]

    @model_validator(mode="after")
    def _require_teacher_frame_rate(self) -> Self:
        if self.frontend.hop_ms != 20:
            raise ValueError(f"frontend.hop_ms is {self.frontend.hop_ms}, expected 20")
        return self


class SoundSourceUsage(PretrainingSourceUsage):
    weight: PositiveFloat
    speed_range: tuple[Annotated[float, Field(ge=0.1, le=1)], Annotated[float, Field(ge=1, le=4)]]


class SoundDataParams(ParamsBlock):
    seed: Seed
    scene_count: Annotated[int, Field(ge=200)]
    sources: Annotated[dict[str, SoundSourceUsage], Field(min_length=1)]
    synthetic_call_weight: NonNegativeFloat = 0


class SceneAugmentParams(ParamsBlock):
    """The keys of a task's `augment` that leave the teachers' features valid."""

    gain_db: tuple[float, float]
    eq_db: NonNegativeFloat
    warp_bands: NonNegativeFloat
    mask: Annotated[float, Field(ge=0, le=0.5)]


class SoundTrainParams(ScheduleParams):
    augment: SceneAugmentParams


class SoundRecipeParams(ParamsBlock):
    kind: Literal["sound"]
    data: SoundDataParams
    teacher: dict[Identifier, TfliteTeacherParams]
    frontend: MelParams
    model: SoundBackboneParams
    train: SoundTrainParams

    @property
    def teacher_credits(self) -> list[Credit]:
        return [teacher.credit for teacher in self.teacher.values()]

    @model_validator(mode="after")
    def _require_size_per_teacher(self) -> Self:
        if (names := self.model.embedding_size.keys()) != self.teacher.keys():
            raise ValueError(
                f"model.embedding_size has {[*names]}, expected the teachers {[*self.teacher]}"
            )
        return self


RecipeParams = Annotated[SpeechRecipeParams | SoundRecipeParams, Field(discriminator="kind")]


class PretrainingProjectParams(ParamsBlock):
    backbones: list[Identifier]
    sources: dict[Identifier, SourceParams]
    blocks: dict[str, RecipeParams]  # the file's other top-level keys

    @model_validator(mode="after")
    def _require_known_names(self) -> Self:
        used_sources = {name: block.data.sources for name, block in self.blocks.items()}
        require_known_names("backbones", self.backbones, used_sources, self.sources)
        return self


def load_pretraining_params(path: Path = PARAMS_PATH) -> PretrainingProjectParams:
    """Read and validate the params.yaml of a project that pretrains backbones."""
    return read_params(PretrainingProjectParams, path)
