"""The parameters that a search may change, by dotted key. Each range includes the task's value."""

import json
from collections.abc import Iterable
from functools import reduce
from operator import getitem
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from pydantic import ValidationError

from pipeline.common.errors import PipelineError
from pipeline.params.architecture import (
    CustomModelParams,
    FilterbankParams,
    GravityParams,
    MelParams,
    StreamingModelParams,
)
from pipeline.params.task import TaskParams

type ParamChanges = dict[str, Any]  # by dotted key, such as "model.channels"
SearchSpace = dict[str, BaseDistribution]
CHANNEL_COUNTS = (8, 16, 24, 32, 48, 64, 80, 96, 128)  # the SIMD unit processes 16 at once
CONV2D_STEMS: tuple[object, ...] = ([], [[16, 2]], [[16, 2], [24, 2]], [[16, 2], [24, 2], [32, 4]])


def _make_categorical(current: object, alternatives: Iterable[object]) -> BaseDistribution:
    """The choices are JSON strings, since a study cannot store lists."""
    return CategoricalDistribution(sorted(set(map(json.dumps, (current, *alternatives)))))


def _make_int_range(current: int, low: int, high: int, step: int = 1) -> BaseDistribution:
    if current % step:
        return _make_categorical(current, range(low, high + 1, step))
    return IntDistribution(min(current, low), max(current, high), step=step)


def _make_log_range(current: float, factor: float) -> BaseDistribution:
    if not current:
        return _make_categorical(current, ())
    return FloatDistribution(current / factor, current * factor, log=True)


def _build_frontend_space(task: TaskParams) -> SearchSpace:
    frontend, space = task.frontend, SearchSpace()
    if task.model.kind in ("transfer", "sound_transfer"):  # a backbone fixes the front end
        return space
    if isinstance(frontend, FilterbankParams):
        space["bands"] = _make_int_range(frontend.bands, 16, 64, step=8)
    if isinstance(frontend, MelParams):
        frame_ms = 1000 * frontend.fft / task.data.sensor.rate_hz
        hops_ms = (hop_ms for hop_ms in (10, 20, 30) if hop_ms <= frame_ms)
        space["hop_ms"] = _make_categorical(frontend.hop_ms, hops_ms)
    if isinstance(frontend, GravityParams):
        space["acc_knee_mg"] = _make_categorical(frontend.acc_knee_mg, (30, 100, 300))
        space["gyro_knee_dps"] = _make_categorical(frontend.gyro_knee_dps, (5, 15, 50))
    return space


def _build_model_space(task: TaskParams) -> SearchSpace:
    model, is_mel = task.model, isinstance(task.frontend, MelParams)
    if isinstance(model, CustomModelParams):  # the valid ranges of its arguments are unknown
        return {}
    if model.kind in ("sound_transfer", "pooling"):  # neither has a size to choose
        return {}
    if model.kind == "transfer":
        return {
            "channels": _make_int_range(model.channels, 16, CHANNEL_COUNTS[-1], step=16),
            "state_count": _make_int_range(model.state_count, 4, 10),
        }
    if model.kind == "temporal":
        return {"channels": _make_categorical(model.channels, CHANNEL_COUNTS[:5])}
    if not isinstance(model, StreamingModelParams):
        scaled_channels = (
            [max(count * factor // 2, 1) for count in model.channels] for factor in (1, 4, 8)
        )
        return {
            "channels": _make_categorical(model.channels, scaled_channels),
            "units": _make_categorical(model.units, ([], [32], [64, 32])),
            "dropout": FloatDistribution(0, max(model.dropout, 0.4)),
        }
    max_layer_count = 2 if is_mel else 3
    return {
        "channels": _make_int_range(model.channels, CHANNEL_COUNTS[0], CHANNEL_COUNTS[-1], step=8),
        "blocks": _make_int_range(model.blocks, 1, 8),
        "kernel_size": _make_int_range(model.kernel_size, 3, 7),
        "downsample_layer_count": _make_int_range(model.downsample_layer_count, 1, max_layer_count),
        "conv2d_stem": _make_categorical(model.conv2d_stem, CONV2D_STEMS if is_mel else ()),
    }


def build_search_space(task: TaskParams) -> SearchSpace:
    """Return the distribution of each searched key."""
    blocks = {
        "frontend": _build_frontend_space(task),
        "model": _build_model_space(task),
        "train": {
            "learning_rate": _make_log_range(task.train.learning_rate, 3),
            "weight_decay": _make_log_range(task.train.weight_decay, 3),
        },
    }
    return {f"{name}.{key}": block[key] for name, block in blocks.items() for key in block}


def encode_point(task: TaskParams) -> dict[str, Any]:
    """Return the task's values of the searched keys, in the form that a study stores."""
    tree, point = task.model_dump(), {}
    for key, distribution in build_search_space(task).items():
        value = reduce(getitem, key.split("."), tree)
        is_categorical = isinstance(distribution, CategoricalDistribution)
        point[key] = json.dumps(value) if is_categorical else value
    return point


def decode_point(point: dict[str, Any]) -> ParamChanges:
    """Return the parameter values of a study's point, with floats at two significant digits."""
    changes = {}
    for key, encoded in point.items():
        value = json.loads(encoded) if isinstance(encoded, str) else encoded
        changes[key] = float(f"{value:.2g}") if isinstance(value, float) else value
    return changes


def apply_changes(task: TaskParams, changes: ParamChanges) -> TaskParams:
    """Return a changed copy of `task`. Raises PipelineError if the combination is invalid."""
    tree = task.model_dump()
    for key, value in changes.items():
        block, name = key.split(".")
        tree[block][name] = value
    try:
        return TaskParams.model_validate(tree)
    except ValidationError as error:
        raise PipelineError(error.errors()[0]["msg"]) from error
