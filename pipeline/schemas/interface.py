"""interface.json: a model's sensor, classes and front end, with the front end's integer tables."""

from typing import Annotated, Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, field_serializer, field_validator

from pipeline.params.architecture import ChannelFrontendParams, FrontendParams, WindowedParams
from pipeline.params.sensors import Sensor
from pipeline.params.sources import Credit
from pipeline.params.task import Objective
from pipeline.schemas.base import Record

FEATURE_SCALE = 1 / 16  # octaves per int8 step
LOG_ONE = 1 << 12  # one octave in the C runtime's fixed point: see TINYML_LOG_BITS
# A regression learns to predict from part of a window, and starts after this fraction of one.
MIN_WINDOW_FRACTION = 1 / 8
# The key in interface.json of each front-end parameter that has another in params.yaml.
STORED_FRONTEND_KEYS = {
    "time_constant_s": "memory_s",
    "mfcc_count": "cepstra",
    "analysis_window_s": "span_s",
    "include_orientation": "posture",
}


class FilterbankTables(Record):
    """The FFT and mel filterbank that the audio front ends share."""

    window: list[int]  # a Hann window, Q30
    sine: list[int]  # three quarters of a period, Q31
    first_bin: list[int]  # [band]
    bin_count: list[int]  # [band]
    weights: list[int]  # the nonzero weights of all bands, concatenated, Q15
    floor: int  # added to each band's power before the logarithm


class MelTables(FilterbankTables):
    """The constants of a tinyml_mel_config."""

    kind: Literal["mel"] = "mel"
    peak_fall: int  # decay per frame, in 1 / LOG_ONE octaves; 0 selects band-mean normalization
    memory: int  # the time constant, in frames


class GravityTables(Record):
    """The constants of a tinyml_gravity_config."""

    kind: Literal["gravity"] = "gravity"
    acc_knee: int  # mg
    gyro_knee: int  # 0.1 degree/s
    memory: int  # the time constant, in samples
    posture: int = 0  # 1 with include_orientation


class SpectrogramTables(FilterbankTables):
    """The constants of a tinyml_spectrogram_config."""

    kind: Literal["spectrogram"] = "spectrogram"
    cosines: list[int]  # the DCT matrix [MFCC, band], Q15; empty without MFCCs
    samples: int  # per window
    range: int  # the dynamic range, in 1 / LOG_ONE octaves
    frames: int  # per window
    hop: int  # samples between frames
    width: int  # features per frame
    overhang: int  # samples of reflection padding at each end of a window


class SpectralTables(Record):
    """The constants of a tinyml_spectral_config."""

    kind: Literal["spectral"] = "spectral"
    sine: list[int]  # three quarters of a period, Q31
    samples: int  # per window
    fft: int


class ChannelTables(Record):
    """The constants of a tinyml_levels_config."""

    knees: list[int]  # in Q4 samples
    channel_count: int
    sample_stride: int
    frame_length: int


class LevelsTables(ChannelTables):
    kind: Literal["levels"] = "levels"


class VibrationTables(ChannelTables):
    """The constants of a tinyml_vibration_config."""

    kind: Literal["vibration"] = "vibration"
    filterbank: FilterbankTables
    envelope: FilterbankTables


FrontendTables = (
    MelTables | GravityTables | SpectrogramTables | SpectralTables | LevelsTables | VibrationTables
)


class ValueScale(Record):
    """A regression's value is `mean + deviation * output`."""

    mean: float
    deviation: float


class Interface(Record):
    """Everything between the sensor and a model's input. It is committed beside the model."""

    format: Literal[1] = 1
    sensor: Sensor
    objective: Objective = Field("classification", exclude_if="classification".__eq__)
    classes: list[str]  # none for anomaly detection, and the target's name for a regression
    targets: int  # the number of leading classes that can give an event
    frontend: FrontendParams
    frame: int  # samples per column of features
    hop: int  # samples between columns
    # Leading columns of the model's window that are only context. The rest is the labeled window.
    context_frame_count: int = Field(default=0, ge=0, exclude_if=lambda count: count == 0)
    tables: Annotated[FrontendTables, Field(discriminator="kind")]
    backbone_credits: list[Credit] | None = None  # of a pretrained backbone's data and teacher
    value_scale: ValueScale | None = None

    @field_validator("frontend", mode="before")
    @classmethod
    def _rename_stored_keys(cls, frontend: Any) -> Any:
        if not isinstance(frontend, dict):
            return frontend
        params_keys = {stored_key: key for key, stored_key in STORED_FRONTEND_KEYS.items()}
        return {params_keys.get(key, key): value for key, value in frontend.items()}

    @field_serializer("frontend", mode="wrap")
    def _use_stored_keys(self, frontend: Any, serialize: SerializerFunctionWrapHandler) -> Any:
        values = serialize(frontend)
        return {STORED_FRONTEND_KEYS.get(key, key): value for key, value in values.items()}

    @property
    def is_windowed(self) -> bool:
        return isinstance(self.frontend, WindowedParams)

    @property
    def is_exhaustive(self) -> bool:
        """Whether every class is a target, as for activities but not for keywords."""
        return self.targets == len(self.classes)

    @property
    def is_continuous(self) -> bool:
        """Whether no column stands for silence, so that a signal cannot be padded."""
        return self.is_exhaustive or isinstance(self.frontend, ChannelFrontendParams)

    @property
    def level_count(self) -> int:
        """The number of leading features that are levels."""
        return len(self.frontend.knees) if isinstance(self.frontend, ChannelFrontendParams) else 0
