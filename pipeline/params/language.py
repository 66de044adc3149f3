"""The parameters of a project of language models."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, PositiveFloat, PositiveInt, Tag, model_validator

from pipeline.common.errors import PipelineError
from pipeline.common.paths import PARAMS_PATH
from pipeline.params.base import Identifier, ParamsBlock, read_params
from pipeline.params.sources import ArchiveDownload, Credit, TableDownload
from pipeline.params.task import ScheduleParams, SplitParams

MAX_VOCABULARY_SIZE = 65_535
Dimension = Annotated[int, Field(ge=2, le=4096)]  # so that a matrix row's sum fits 32 bits
LayerCount = Annotated[int, Field(ge=1, le=32)]
RepeatCount = Annotated[int, Field(ge=1, le=100)]


class TextSourceParams(ParamsBlock):
    download: ArchiveDownload | TableDownload | None = None  # None if the user fills the directory
    credit: Credit


class TextDataParams(ParamsBlock):
    tokens: Literal["characters", "words"]
    vocabulary: Annotated[int, Field(ge=8, le=MAX_VOCABULARY_SIZE)]  # an upper bound
    split: SplitParams
    speaker_oversampling: dict[str, RepeatCount] = Field(default_factory=dict)


class CheckpointDataParams(ParamsBlock):
    """Files of llama2.c, relative to the source's directory."""

    checkpoint: Path
    tokenizer: Path


class RecurrentParams(ParamsBlock):
    kind: Literal["lstm", "gru"]
    embedding: Dimension
    units: Dimension
    layers: LayerCount = 1
    tie_embeddings: bool = False


class TransformerParams(ParamsBlock):
    kind: Literal["transformer"]
    embedding: Dimension
    units: Dimension
    layers: LayerCount
    heads: PositiveInt
    kv_head_count: PositiveInt
    context: Dimension
    tie_embeddings: bool = True

    @property
    def head_size(self) -> int:
        return self.embedding // self.heads

    @model_validator(mode="after")
    def _require_divisible_sizes(self) -> Self:
        if self.embedding % (2 * self.heads) or self.heads % self.kv_head_count:
            raise ValueError(
                f"embedding ({self.embedding}) must be a multiple of twice heads ({self.heads}), "
                f"and heads a multiple of kv_head_count ({self.kv_head_count})"
            )
        return self


LanguageModelParams = Annotated[RecurrentParams | TransformerParams, Field(discriminator="kind")]


class LanguageTrainParams(ScheduleParams):
    length: Annotated[int, Field(ge=2, le=1024)]
    dropout: Annotated[float, Field(ge=0, lt=1)]


class LanguageQuantizeParams(ParamsBlock):
    bits: Literal[4, 8] = 8
    max_perplexity_rise: PositiveFloat = 0.02


class SamplingParams(ParamsBlock):
    temperature: Annotated[float, Field(ge=0, le=10)] = 0.9
    top_p: Annotated[float, Field(gt=0, le=1)] = 0.9


class LanguageBoardParams(ParamsBlock):
    flash_bytes: Annotated[int, Field(gt=0, le=16 << 20)]
    psram_bytes: PositiveInt


def _get_data_kind(values: Any) -> str:
    return "llama2.c" if isinstance(values, dict) and "checkpoint" in values else "text"


class LanguageTaskParams(ParamsBlock):
    data: Annotated[
        Annotated[TextDataParams, Tag("text")] | Annotated[CheckpointDataParams, Tag("llama2.c")],
        Discriminator(_get_data_kind),
    ]
    model: LanguageModelParams | None
    train: LanguageTrainParams | None
    quantize: LanguageQuantizeParams
    sampling: SamplingParams
    board: LanguageBoardParams

    @model_validator(mode="after")
    def _require_training_or_checkpoint(self) -> Self:
        if {self.model is None, self.train is None} != {
            isinstance(self.data, CheckpointDataParams)
        }:
            raise ValueError("model and train must be null if and only if data has a checkpoint")
        return self


class LanguageProjectParams(ParamsBlock):
    languages: dict[Identifier, str]  # each task's source
    sources: dict[Identifier, TextSourceParams]
    blocks: dict[str, LanguageTaskParams]  # the file's other top-level keys

    @model_validator(mode="after")
    def _require_known_names(self) -> Self:
        for name, source in self.languages.items():
            if name not in self.blocks:
                raise ValueError(f"languages names '{name}', which has no block")
            if source not in self.sources:
                raise ValueError(f"languages.{name} is '{source}', which `sources` lacks")
        return self

    def get_task(self, name: str) -> LanguageTaskParams:
        if name not in self.languages:
            names = ", ".join(self.languages)
            raise PipelineError(f"no task '{name}' in {PARAMS_PATH}; it has {names}")
        return self.blocks[name]


def load_language_params(path: Path = PARAMS_PATH) -> LanguageProjectParams:
    """Read and validate the params.yaml of a project of language models."""
    return read_params(LanguageProjectParams, path)
