"""The parameters of a project of classifiers. params.yaml explains each key."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from pipeline.common.errors import PipelineError
from pipeline.common.paths import BACKBONE_FILE_NAME, BUNDLED_BACKBONE_DIRECTORY, PARAMS_PATH
from pipeline.params.architecture import (
    BackboneReference,
    ChannelFrontendParams,
    CustomModelParams,
    FilterbankParams,
    FrontendParams,
    MelParams,
    ModelParams,
    WindowedModelParams,
    WindowedParams,
)
from pipeline.params.base import Fraction, Identifier, ParamsBlock, read_params
from pipeline.params.sensors import ChannelSensor, Microphone, Sensor
from pipeline.params.sources import SourceParams
from pipeline.params.teachers import EnsembleTeacherParams, TeacherParams, TfliteTeacherParams

ANOMALY_LABEL = "anomaly"  # of an event that fits no class
NORMAL_LABEL = "normal"  # the other class of a task that detects only anomalies
DEFAULT_MODEL_VERSION = "1.0.0"
MAX_CLASS_COUNT = 64  # TINYML_MAX_CLASSES in the C runtime
MAX_WINDOW_S = 10  # except after the front ends for any sensor
TRANSFER_KEYS = ("fine_tune_epochs", "augment.embedding_noise")
FROM_SCRATCH_KEYS = (
    "label_smoothing",
    "weak_label_skip_fraction",
    "augment.shift_s",
    "augment.end_offset_range_s",
)
Objective = Literal["classification", "anomaly", "regression"]
WindowMode = Literal["whole", "loudest", "every"]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


def _require_version(value: object) -> object:
    if not re.fullmatch(r"\.".join(["(0|[1-9][0-9]{0,8})"] * 3), str(value)):
        raise ValueError(f"{value!r} is not a version: expected three numbers, as in 1.2.0")
    return value


class SourceUsage(ParamsBlock):
    """How a task uses one source."""

    windows: WindowMode | Literal["auto"]
    negative_class: str | None = None  # of the labels that are not targets; None skips them
    label_map: dict[str, str] = Field(default_factory=dict)  # a negative class, by label
    include_in_accuracy: bool = True
    skip_words: list[str] = Field(default_factory=list)
    test_only_labels: list[str] = Field(default_factory=list)
    # What a public source of negatives holds. Such a source gives no targets: a recording is
    # skipped if it contains one, or has a group or content in common with another kind of source.
    auxiliary: Literal["speech", "sounds"] | None = None

    @model_validator(mode="after")
    def _require_auxiliary_class(self) -> Self:
        if self.auxiliary and not self.negative_class:
            raise ValueError("a source with `auxiliary` needs a negative_class")
        return self


class DataParams(ParamsBlock):
    sensor: Sensor
    # One of the next three is set, which gives the objective.
    targets: list[str] = Field(default_factory=list)
    normal: list[str] = Field(default_factory=list)  # any other label is a fault, to test on
    target_column: str | None = None
    sources: dict[str, SourceUsage]

    @property
    def objective(self) -> Objective:
        if self.target_column:
            return "regression"
        return "anomaly" if self.normal else "classification"

    @property
    def optional_classes(self) -> list[str]:
        """The classes that need no recordings."""
        return [ANOMALY_LABEL] if self.normal else []

    @property
    def classes(self) -> list[str]:
        """The targets, then the negative classes, which never give an event."""
        if self.objective != "classification":
            return [self.target_column] if self.target_column else [NORMAL_LABEL, ANOMALY_LABEL]
        negatives = [
            name
            for usage in self.sources.values()
            for name in (usage.negative_class, *usage.label_map.values())
        ]
        return list(dict.fromkeys([*self.targets, *filter(None, negatives)]))

    @model_validator(mode="after")
    def _require_valid_objective(self) -> Self:
        if sum(map(bool, (self.targets, self.normal, self.target_column))) != 1:
            raise ValueError("expected exactly one of targets, normal and target_column")
        if isinstance(self.sensor, ChannelSensor) and (error := self.sensor.get_limit_error()):
            raise ValueError(f"sensor has {error}")
        for name, usage in self.sources.items() if not self.targets else ():
            if usage != SourceUsage(windows="every"):
                raise ValueError(f"sources.{name} must be {{windows: every}} without targets")
        return self

    @model_validator(mode="after")
    def _require_valid_classes(self) -> Self:
        if not self.targets:
            return self
        counts = Counter[str]()
        for name in [*self.targets, *(name for name in self.classes if name not in self.targets)]:
            counts[name.casefold()] += 1
            if counts[name.casefold()] > 1:
                raise ValueError(f"class names must be unique, ignoring case; duplicate: {name!r}")
            # `dvc exp run -S` would expand `${`, and control characters would break lines of logs.
            if match := re.search(r"\$\{|[\x00-\x1f\x7f-\x9f]", name):
                raise ValueError(f"rename the class {name!r}: a class cannot contain {match[0]!r}")
        if ANOMALY_LABEL in counts:
            raise ValueError(
                f"the class '{ANOMALY_LABEL}' is reserved for events that fit no class"
            )
        for name, usage in self.sources.items():
            if targets := [label for label in usage.test_only_labels if label in self.targets]:
                raise ValueError(
                    f"sources.{name}.test_only_labels has {targets}, which are targets"
                )
        if not any(usage.include_in_accuracy for usage in self.sources.values()):
            raise ValueError("sources needs at least one source with include_in_accuracy: true")
        if not 2 <= len(counts) <= MAX_CLASS_COUNT:
            raise ValueError(
                f"has {len(counts)}, expected 2 to {MAX_CLASS_COUNT} classes, including negatives"
            )
        return self


class CheckParams(ParamsBlock):
    max_unreadable: Fraction


class SplitParams(ParamsBlock):
    validation: Annotated[float, Field(gt=0, lt=0.5)]
    test: Annotated[float, Field(gt=0, lt=0.5)]
    seed: Seed
    folds: Annotated[int, Field(ge=3, le=20)] | None = None


class PrepareParams(ParamsBlock):
    window_s: Annotated[float, Field(gt=0, le=1e6)]
    max_clip_s: NonNegativeFloat = 0  # with `windows: auto`, a target this short is one example
    rotate: bool = True  # give each IMU recording a random orientation


class BoardParams(ParamsBlock):
    ram_bytes: PositiveInt
    flash_bytes: PositiveInt
    instructions_per_second: PositiveInt | None = None


class AugmentParams(ParamsBlock):
    shift_s: NonNegativeFloat = 0
    end_offset_range_s: tuple[NonNegativeFloat, NonNegativeFloat] | None = None
    stretch: Annotated[float, Field(ge=0, le=0.5)] = 0
    gain_db: tuple[float, float] = (0, 0)
    snr_db: tuple[float, float] = (10, 40)
    noise_probability: Fraction = 0
    eq_db: NonNegativeFloat = 0
    warp_bands: NonNegativeFloat = 0
    reverb: Fraction = 0
    negative_crop_probability: Fraction = 0
    synthetic_negative_probability: Annotated[float, Field(ge=0, le=0.5)] = 0
    mask: Annotated[float, Field(ge=0, le=0.5)] = 0
    tilt_deg: Annotated[float, Field(ge=0, le=180)] = 0
    feature_noise: NonNegativeFloat = 0  # the deviation of noise added to a sensor's features
    embedding_noise: Fraction = 0  # relative to the norm of a backbone's output


class ScheduleParams(ParamsBlock):
    """The keys of `train` that classifiers and language models share."""

    seed: Seed
    epochs: PositiveInt
    steps_per_epoch: PositiveInt
    batch: Annotated[int, Field(ge=8, le=4096)]
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat


class TrainParams(ScheduleParams):
    # A task that detects only anomalies trains nothing, and leaves these at their defaults.
    seed: Seed = 0
    epochs: PositiveInt = 10
    steps_per_epoch: PositiveInt = 100
    batch: Annotated[int, Field(ge=8, le=4096)] = 64
    learning_rate: PositiveFloat = 0.006
    weight_decay: NonNegativeFloat = 0.2
    label_smoothing: Annotated[float, Field(ge=0, lt=1)] = 0
    negative_sampling_weights: dict[str, PositiveFloat] = Field(default_factory=dict)
    hard_negative_boost: NonNegativeFloat = 0
    weak_label_skip_fraction: Annotated[float, Field(ge=0, le=0.8)] = 0
    teacher: TeacherParams | None = None
    fine_tune_epochs: Annotated[int, Field(ge=0)] = 0  # of a backbone, after `epochs` of its head
    augment: AugmentParams = AugmentParams()


class QuantizeParams(ParamsBlock):
    max_accuracy_drop: Fraction | None = None


class CalibrateParams(ParamsBlock):
    false_alarms_per_hour: PositiveFloat = 20
    clip_false_positive_rate: Annotated[float, Field(gt=0, lt=1)] = 0.01
    max_smoothing_ms: Annotated[int, Field(ge=0)] = 1000
    hangover_ms: list[Annotated[int, Field(gt=0, le=60_000)]] = Field([1000], min_length=1)
    threshold: Annotated[float, Field(ge=0.5, lt=1)] | None = None  # replaces the fitted one
    votes: tuple[PositiveInt, Annotated[int, Field(ge=1, le=8)]] = (1, 1)  # the C runtime's limit
    anomaly_rate: Annotated[float, Field(gt=0, lt=1)] | None = None
    anomaly_clusters: Annotated[int, Field(ge=1, le=256)] | None = None  # k-means, or regimes

    @model_validator(mode="after")
    def _require_attainable_votes(self) -> Self:
        if self.votes[0] > self.votes[1]:
            raise ValueError(
                f"votes is {list(self.votes)}, expected [m, n] for m of n steps, m <= n"
            )
        return self


class VerifyParams(ParamsBlock):
    parity_windows: PositiveInt | Literal["all"] = 500  # test windows compared with TFLite Micro
    require_above_chance: bool = True
    require_detections: bool = True
    require_false_alarm_target: bool = True
    require_clip_target: bool = True
    require_anomaly_target: bool = True
    min_accuracy: Fraction | None = None
    min_recall: Fraction | None = None
    max_false_alarms_per_hour: NonNegativeFloat | None = None
    min_auroc: Fraction | None = None  # of anomaly detection
    max_rmse: NonNegativeFloat | None = None  # of a regression


class TaskParams(ParamsBlock):
    version: Annotated[str, BeforeValidator(_require_version)] = DEFAULT_MODEL_VERSION
    data: DataParams
    check: CheckParams
    split: SplitParams
    prepare: PrepareParams
    frontend: FrontendParams
    model: ModelParams
    board: BoardParams
    train: TrainParams
    quantize: QuantizeParams = QuantizeParams()
    calibrate: CalibrateParams
    verify: VerifyParams = VerifyParams()

    @property
    def network_paths(self) -> list[Path]:
        """The files of a custom network and of bundled backbones, which no parameter pins."""
        teacher = self.train.teacher
        models = self.model, teacher.model if isinstance(teacher, EnsembleTeacherParams) else None
        backbones = [teacher, *(getattr(model, "backbone", None) for model in models)]
        return [
            *([Path(self.model.path)] if isinstance(self.model, CustomModelParams) else []),
            *(
                BUNDLED_BACKBONE_DIRECTORY / name / BACKBONE_FILE_NAME
                for name in backbones
                if isinstance(name, str)
            ),
        ]

    def list_ensemble_tasks(self) -> list[TaskParams]:
        """Return the task of each member of `train.teacher`, or none if it is no ensemble."""
        if not isinstance(teacher := self.train.teacher, EnsembleTeacherParams):
            return []
        seeds = range(self.train.seed + 1, self.train.seed + 1 + teacher.member_count)
        schedules = (self.train.model_copy(update={"seed": s, "teacher": None}) for s in seeds)
        model = teacher.model or self.model
        return [self.model_copy(update={"model": model, "train": train}) for train in schedules]

    @model_validator(mode="after")
    def _require_consistent_blocks(self) -> Self:
        data, frontend, rate_hz = self.data, self.frontend, self.data.sensor.rate_hz
        if isinstance(frontend, ChannelFrontendParams):
            frontend.require_sensor(data.sensor)
        elif data.sensor.kind != (
            "microphone" if isinstance(frontend, FilterbankParams) else "imu"
        ):
            raise ValueError(f"frontend.kind {frontend.kind} cannot read {data.sensor.describe()}")
        elif not 0.1 <= (window_s := self.prepare.window_s) <= MAX_WINDOW_S:
            raise ValueError(f"prepare.window_s is {window_s:g}, expected 0.1 to {MAX_WINDOW_S}")
        is_windowed = isinstance(frontend, WindowedParams)
        for model in [self.model, *(task.model for task in self.list_ensemble_tasks())]:
            if model.kind != "custom" and isinstance(model, WindowedModelParams) != is_windowed:
                raise ValueError(f"a {model.kind} model cannot follow a {frontend.kind} front end")
        if isinstance(frontend, FilterbankParams):
            if not frontend.low_hz < frontend.high_hz <= rate_hz / 2:
                raise ValueError(
                    f"frontend has low_hz {frontend.low_hz:g} and high_hz {frontend.high_hz:g}, "
                    f"expected low_hz < high_hz <= {rate_hz // 2}"
                )
            if isinstance(frontend, MelParams) and frontend.hop_ms * rate_hz > 1000 * frontend.fft:
                raise ValueError(
                    f"frontend.hop_ms is {frontend.hop_ms}, expected at most the FFT's length "
                    f"({1000 * frontend.fft / rate_hz:g} ms)"
                )
            if self.calibrate.anomaly_rate is not None:
                raise ValueError(
                    f"calibrate.anomaly_rate cannot follow a {frontend.kind} front end"
                )
        elif modes := {usage.windows for usage in data.sources.values()} - {"every"}:
            raise ValueError(
                f"data.sources has windows: {min(modes)}, but a {frontend.kind} front end needs "
                "`every`"
            )
        for key in ("weak_label_skip_fraction", "augment.synthetic_negative_probability"):
            if attrgetter(key)(self.train) and data.classes == data.targets:
                raise ValueError(f"train.{key} needs a source with a negative_class")
        if unknown := self.train.negative_sampling_weights.keys() - data.sources.keys():
            raise ValueError(
                f"train.negative_sampling_weights names {sorted(unknown)}, which data.sources lacks"
            )
        return self

    @model_validator(mode="after")
    def _require_blocks_for_objective(self) -> Self:
        objective, verify = self.data.objective, self.verify
        if (objective == "anomaly") != (self.model.kind == "pooling"):
            raise ValueError("model.kind must be pooling if, and only if, data.normal is set")
        if objective != "classification" and not isinstance(self.frontend, ChannelFrontendParams):
            raise ValueError("without data.targets, frontend.kind must be levels or vibration")
        if objective == "regression" and self.model.kind != "temporal":
            raise ValueError("with data.target_column, model.kind must be temporal")
        applicable_objectives = {
            "verify.min_accuracy": (verify.min_accuracy, ["classification"]),
            "verify.min_auroc": (verify.min_auroc, ["anomaly"]),
            "verify.max_rmse": (verify.max_rmse, ["regression"]),
            "verify.min_recall": (verify.min_recall, ["classification", "anomaly"]),
            "calibrate.anomaly_rate": (self.calibrate.anomaly_rate, ["classification", "anomaly"]),
            "calibrate.threshold": (self.calibrate.threshold, ["classification"]),
            "split.folds": (self.split.folds, ["classification"]),
            "train.teacher": (self.train.teacher, ["classification"]),
        }
        for key, (value, objectives) in applicable_objectives.items():
            if value is not None and objective not in objectives:
                raise ValueError(f"{key} does not apply to this task's objective, {objective}")
        return self

    @model_validator(mode="after")
    def _require_suitable_teacher(self) -> Self:
        teacher, model = self.train.teacher, self.model
        if teacher and model.kind == "transfer":
            raise ValueError("train.teacher does not apply to a transfer model; set it to null")
        is_speech = isinstance(teacher, str | BackboneReference)
        if is_speech and not (model.kind == "streaming" and model.blocks):
            raise ValueError("train.teacher needs a streaming model with blocks; set it to null")
        if isinstance(teacher, TfliteTeacherParams) and not isinstance(
            self.data.sensor, Microphone
        ):
            raise ValueError("train.teacher is a model of audio, which needs a microphone")
        return self

    @model_validator(mode="after")
    def _require_keys_for_backbone(self) -> Self:
        is_transfer = self.model.kind == "transfer"
        if is_transfer and self.data.classes == self.data.targets:
            raise ValueError("the speech backbone needs a source with a negative_class")
        for key in FROM_SCRATCH_KEYS if is_transfer else TRANSFER_KEYS:
            if attrgetter(key)(self.train):
                raise ValueError(f"train.{key} does not apply to a {self.model.kind} model")
        return self


def require_known_names(
    key: str, names: list[str], used_sources: Mapping[str, Iterable[str]], sources: Iterable[str]
) -> None:
    """Raise ValueError unless each of `names` is unique, and has a block whose sources exist.

    Args:
        key: The key of params.yaml that lists `names`.
        used_sources: By the name of each block.
    """
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"{key} must be unique; duplicate: '{name}'")
        if name not in used_sources:
            raise ValueError(f"{key} names '{name}', which has no block")
        if unknown := set(used_sources[name]).difference(sources):
            raise ValueError(f"{name}.data.sources has {sorted(unknown)}, which `sources` lacks")


class ProjectParams(ParamsBlock):
    tasks: list[Identifier]
    sources: dict[Identifier, SourceParams]
    blocks: dict[str, TaskParams]  # the file's other top-level keys

    @model_validator(mode="after")
    def _require_known_names(self) -> Self:
        used_sources = {name: block.data.sources for name, block in self.blocks.items()}
        require_known_names("tasks", self.tasks, used_sources, self.sources)
        return self

    def get_task(self, name: str) -> TaskParams:
        if name not in self.tasks:
            raise PipelineError(
                f"no task '{name}' in {PARAMS_PATH}; it has {', '.join(self.tasks)}"
            )
        return self.blocks[name]


def load_params(path: Path = PARAMS_PATH) -> ProjectParams:
    """Read and validate the params.yaml of a project of classifiers."""
    return read_params(ProjectParams, path)
