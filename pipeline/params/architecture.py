"""A task's `frontend` and `model` blocks. params.yaml and docs/models.md explain each key."""

from pathlib import Path, PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    JsonValue,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from pipeline.params.base import Identifier, ParamsBlock, Sha256
from pipeline.params.sensors import Sensor

MAX_WINDOW_VALUE_COUNT = 2**14  # exclusive; the C runtime's standardization overflows beyond it
MAX_CHANNEL_FEATURE_COUNT = 192  # so that a learned baseline holds enough exemplars
TimeConstant = Annotated[float, Field(ge=0.2, le=60)]
Width = Annotated[int, Field(ge=1, le=1024)]
Widths = Annotated[list[Width], Field(max_length=8)]
StemLayer = tuple[Width, Annotated[int, Field(ge=1, le=16)]]  # channels, and frequency stride


class FilterbankParams(ParamsBlock):
    """The keys that the audio front ends share."""

    fft: Literal[128, 256, 512, 1024]
    hop_ms: PositiveInt
    bands: Annotated[int, Field(ge=4, le=128)]
    low_hz: NonNegativeFloat
    high_hz: PositiveFloat


class WindowedParams(ParamsBlock):
    """A front end that normalizes over a whole window, so that nothing after it can stream."""

    analysis_window_s: Annotated[float, Field(ge=0.2, le=10)]
    step_ms: PositiveInt

    @model_validator(mode="after")
    def _require_overlap(self) -> Self:
        if self.step_ms > (window_ms := 1000 * self.analysis_window_s):
            raise ValueError(
                f"step_ms is {self.step_ms}, expected at most analysis_window_s ({window_ms:g} ms)"
            )
        return self


class MelParams(FilterbankParams):
    kind: Literal["mel"]
    normalise: Literal["peak", "band_mean"]
    time_constant_s: TimeConstant


class GravityParams(ParamsBlock):
    kind: Literal["gravity"]
    acc_knee_mg: Annotated[int, Field(ge=1, le=2000)]
    gyro_knee_dps: Annotated[int, Field(ge=1, le=200)]
    time_constant_s: TimeConstant
    include_orientation: bool = False


class SpectrogramParams(FilterbankParams, WindowedParams):
    kind: Literal["spectrogram"]
    range_db: Annotated[float, Field(ge=10, le=120)]
    centred: bool = False  # the window is reflected by half a frame at each end
    mfcc_count: Annotated[int, Field(ge=1, le=128)] | None = None

    @model_validator(mode="after")
    def _require_valid_size(self) -> Self:
        if (self.mfcc_count or 0) > self.bands:
            raise ValueError(
                f"mfcc_count is {self.mfcc_count}, expected at most {self.bands} bands"
            )
        value_count = (1000 * self.analysis_window_s / self.hop_ms + 1) * self.bands
        if value_count >= MAX_WINDOW_VALUE_COUNT:
            raise ValueError(
                f"a window has {value_count:.0f} values, expected fewer than "
                f"{MAX_WINDOW_VALUE_COUNT}: lower analysis_window_s or bands"
            )
        return self


class SpectralParams(WindowedParams):
    kind: Literal["spectral"]
    fft: Literal[8, 16, 32, 64]


class ChannelFrontendParams(ParamsBlock):
    """The keys of the front ends for any sensor."""

    knees: list[PositiveFloat]  # in each channel's unit

    def require_sensor(self, sensor: Sensor) -> None:
        """Raise ValueError if the parameters do not fit `sensor`."""
        if self.knees and len(self.knees) != len(sensor.channels):
            raise ValueError(
                f"frontend.knees has {len(self.knees)} values, "
                f"expected one for each of {len(sensor.channels)} channels"
            )


class LevelsParams(ChannelFrontendParams):
    kind: Literal["levels"]
    knees: Annotated[list[PositiveFloat], Field(min_length=1)]
    frame_length: Annotated[int, Field(ge=1, le=1024)] = 1  # in samples


class VibrationParams(ChannelFrontendParams):
    """Without knees, it has no levels."""

    kind: Literal["vibration"]
    fft: Literal[32, 64, 128, 256, 512, 1024]
    bands: Annotated[int, Field(ge=1, le=128)]
    envelope_bands: Annotated[int, Field(ge=1, le=128)]
    high_hz: PositiveFloat | None = None  # the default is half the sample rate
    spacing: Literal["linear", "quadratic"] = "linear"  # of the bands

    @property
    def frame_length(self) -> int:
        return self.fft

    def count_features(self, channel_count: int) -> int:
        return len(self.knees) + channel_count * (self.bands + self.envelope_bands + 1)

    def list_band_edges_hz(self, rate_hz: int) -> tuple[list[float], list[float]]:
        """Return the edges of the signal's bands, and of the envelope's. Band i spans i to i + 2.

        The envelope's bands are quadratic over the lower half, where the rates of impacts are.
        """
        high_hz = self.high_hz or rate_hz / 2

        def space_edges(band_count: int, max_hz: float, exponent: int) -> list[float]:
            return [max_hz * (i / (band_count + 1)) ** exponent for i in range(band_count + 2)]

        return (
            space_edges(self.bands, high_hz, 1 if self.spacing == "linear" else 2),
            space_edges(self.envelope_bands, high_hz / 2, 2),
        )

    def require_sensor(self, sensor: Sensor) -> None:
        super().require_sensor(sensor)
        if (self.high_hz or 0) > sensor.rate_hz / 2:
            raise ValueError(
                f"frontend.high_hz is {self.high_hz:g}, expected at most {sensor.rate_hz / 2:g}"
            )
        if (count := self.count_features(len(sensor.channels))) > MAX_CHANNEL_FEATURE_COUNT:
            raise ValueError(
                f"frontend gives {count} features, expected at most {MAX_CHANNEL_FEATURE_COUNT}: "
                "lower bands or envelope_bands"
            )


class SpeechBackboneParams(ParamsBlock):
    """A strided convolution, then inverted bottleneck blocks. Its preset explains each key."""

    channels: Width
    hidden_channels: Width
    blocks: Annotated[int, Field(ge=1, le=32)]
    kernel_size: Annotated[int, Field(ge=1, le=15)]
    lookahead_step_count: Annotated[int, Field(ge=0)]
    embedding_size: Width

    @model_validator(mode="after")
    def _require_attainable_lookahead(self) -> Self:
        if self.lookahead_step_count > (limit := self.blocks * (self.kernel_size // 2)):
            raise ValueError(
                f"lookahead_step_count is {self.lookahead_step_count}, expected at most {limit}"
            )
        return self


class ConvolutionParams(ParamsBlock):
    """The keys that a streaming model and the sound backbone share."""

    conv2d_stem: Annotated[list[StemLayer], Field(max_length=6)] = Field(default_factory=list)
    channels: Width
    downsample_layer_count: Annotated[int, Field(ge=1, le=5)]
    blocks: Annotated[int, Field(ge=0, le=16)]
    kernel_size: Annotated[int, Field(ge=1, le=63)]


class SoundBackboneParams(ConvolutionParams):
    """2-D convolutions, inverted bottleneck blocks and pooling. Its preset explains each key."""

    hidden_channels: Width
    pooled_channels: Width
    embedding_size: Annotated[dict[Identifier, Width], Field(min_length=1)]  # by teacher

    @model_validator(mode="after")
    def _require_downsampling_layers(self) -> Self:
        if len(self.conv2d_stem) < self.downsample_layer_count:
            raise ValueError("conv2d_stem has fewer layers than downsample_layer_count")
        return self


class BackboneReference(ParamsBlock):
    """A backbone.npz in a directory, or in a repository on Hugging Face."""

    directory: Path | None = None
    repository: str | None = None
    revision: str | None = None  # of the repository
    sha256: Sha256

    @model_validator(mode="after")
    def _require_one_location(self) -> Self:
        if (self.directory is None) == (self.repository is None):
            raise ValueError("expected either directory or repository")
        return self


class StreamingModelParams(ConvolutionParams):
    """Convolutions without padding in time, so that the device computes each column once."""

    kind: Literal["streaming"]


class TransferModelParams(ParamsBlock):
    """The speech backbone, and a head that matches a sequence of states."""

    kind: Literal["transfer"]
    backbone: Literal["speech"] | BackboneReference
    bandwidth_hz: PositiveFloat | None = None  # the backbone ignores the bands above it
    channels: Width
    state_count: Annotated[int, Field(ge=1, le=24)]


class SoundTransferModelParams(ParamsBlock):
    """The sound backbone, and a linear classifier of its embedding."""

    kind: Literal["sound_transfer"]
    backbone: Literal["sound"] | BackboneReference


class TemporalModelParams(ParamsBlock):
    """One learned filter over the whole window for each mixture of features, then dense layers."""

    kind: Literal["temporal"]
    channels: Width
    stride: Width = 1  # frames between outputs


class PoolingModelParams(ParamsBlock):
    """Each feature's mean over the window, for a task that detects only anomalies."""

    kind: Literal["pooling"]
    stride: Width = 1  # frames between outputs


class WindowedModelParams(ParamsBlock):
    """Convolutions over time, or time and frequency, each with pooling; then dense layers."""

    kind: Literal["conv1d", "conv2d"]
    channels: Widths = Field(default_factory=list)
    units: Widths = Field(default_factory=list)
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0


class CustomModelParams(ParamsBlock):
    """A torch.nn.Module in the project. docs/custom-networks.md describes its interface."""

    kind: Literal["custom"]
    path: str
    class_name: str
    arguments: dict[str, JsonValue] = Field(default_factory=dict)  # passed by keyword

    @field_validator("path")
    @classmethod
    def _require_project_file(cls, value: str) -> str:
        path = PurePosixPath(value)
        if path.is_absolute() or ".." in path.parts or path.suffix != ".py":
            raise ValueError("expected the relative path of a .py file inside the project")
        return value


FrontendParams = Annotated[
    MelParams | GravityParams | SpectrogramParams | SpectralParams | LevelsParams | VibrationParams,
    Field(discriminator="kind"),
]
ModelParams = Annotated[
    StreamingModelParams
    | TransferModelParams
    | SoundTransferModelParams
    | TemporalModelParams
    | PoolingModelParams
    | WindowedModelParams
    | CustomModelParams,
    Field(discriminator="kind"),
]
