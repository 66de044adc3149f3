"""The operators that keep state between calls in a variable tensor: LSTM and SVDF."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.common.errors import PipelineError
from pipeline.common.text import format_c_float
from pipeline.compiler.fixed_point import quantize_multiplier, round_up
from pipeline.compiler.graph import ABSENT, Operator, Tensor
from pipeline.compiler.scalar.kernel import (
    Kernel,
    compute_strides,
    format_output,
    format_scaling,
    pad_rows,
    require_constant,
    require_output_shape,
    require_types,
)
from pipeline.compiler.scalar.windows import MAC_INSTRUCTION_COUNT

GATE_INPUT_SCALE, GATE_OUTPUT_SCALE = 2.0**-12, 2.0**-15
GATE_COUNT = 4  # in TFLite's order: input, forget, cell and output


def _require_variable(tensor: Tensor, size: int, *dtypes: str) -> None:
    if not tensor.is_variable or tensor.size != size or tensor.dtype not in dtypes:
        raise PipelineError(
            f"its state {tensor.name!r} is not a variable of {size} {' or '.join(dtypes)} values"
        )


def _build_sigmoid_table() -> NDArray[np.uint16]:
    """Return sigmoid(index / 24) in Q16, moved by half the error of interpolating around it."""
    before, values, after = (
        65536 / (1 + np.exp(-(np.arange(256) + offset) / 24)) for offset in (-0.5, 0, 0.5)
    )
    table = np.rint(values + (values - (before + after) / 2) / 2)
    return np.append(table[:-1], 65535).astype(np.uint16)


def _quantize_lstm(
    operator: Operator, values: dict[str, Any], arrays: dict[str, NDArray[Any]]
) -> None:
    """Add the constants of the integer arithmetic. The biases absorb the zero points."""
    source, (hidden, cell) = operator.inputs[0], operator.inputs[18:20]
    if any(len(weights.scales) != 1 for weights in operator.inputs[1:9]):
        raise PipelineError("each of its weight tensors must have one scale")
    scales = [
        [quantize_multiplier(tensor.scale * weights.scale / GATE_INPUT_SCALE) for weights in gates]
        for tensor, gates in ((source, operator.inputs[1:5]), (hidden, operator.inputs[5:9]))
    ]
    input_sums, hidden_sums = (arrays[f"{name}_weights"].sum(2) for name in ("input", "hidden"))
    arrays |= {
        "bias": (arrays["bias"] - source.zero_point * input_sums).astype(np.int32),
        "hidden_bias": (-hidden.zero_point * hidden_sums).astype(np.int32),
        **{
            name: pad_rows(np.concatenate(arrays[name]))
            for name in ("input_weights", "hidden_weights")
        },
        "sigmoids": _build_sigmoid_table(),
    }
    if not -15 <= (exponent := round(math.log2(cell.scale))) <= 0:
        raise PipelineError(f"its cell's scale is {cell.scale:g}, expected 2^-15 to 1")
    values |= {
        "scales": scales,
        "cell_limit": int(min(operator.options["cellClip"] / cell.scale, 32767)),
        "kept": format_scaling("gates[1] * *cell", GATE_OUTPUT_SCALE),
        "added": format_scaling("gates[0] * gates[2]", GATE_OUTPUT_SCALE**2 / cell.scale),
        "cell_shift": 12 + exponent,
        "hidden": format_output(
            format_scaling("activation * gates[3]", GATE_OUTPUT_SCALE**2 / hidden.scale), hidden
        ),
    }


def build_lstm(operator: Operator) -> Kernel:
    require_types(operator, "float32", "int8")
    inputs, options = operator.inputs, operator.options
    source, (hidden, cell) = inputs[0], inputs[18:20]
    if inputs[1] is ABSENT or {*inputs[9:12], *inputs[16:18], *inputs[20:]} != {ABSENT}:
        raise PipelineError(
            "coupled gates, peepholes, projection and layer normalization are not supported"
        )
    if operator.activation != "TANH":
        raise PipelineError(f"its activation is {operator.activation}, expected TANH")
    (*sizes, depth), unit_count = source.shape, inputs[1].shape[0]
    require_output_shape(operator, (*sizes, unit_count))
    axes = [*zip(sizes, compute_strides(sizes), strict=True)]
    batch_axis, time_axis = axes[:: -1 if options["timeMajor"] else 1]
    is_float = source.dtype == "float32"
    _require_variable(hidden, batch_axis[0] * unit_count, source.dtype)
    _require_variable(cell, batch_axis[0] * unit_count, "float32" if is_float else "int16")
    parts = {
        "input_weights": (inputs[1:5], (unit_count, depth), source.dtype),
        "hidden_weights": (inputs[5:9], (unit_count, unit_count), source.dtype),
        "bias": (inputs[12:16], (unit_count,), "float32" if is_float else "int32"),
    }
    arrays = {
        name: np.stack([require_constant(tensor, shape, dtype) for tensor in tensors], 1)
        for name, (tensors, shape, dtype) in parts.items()
    }
    values = {
        "batch_axis": batch_axis,
        "time_axis": time_axis,
        "depth": depth,
        "unit_count": unit_count,
        "is_float": is_float,
        "has_limit": options["cellClip"] > 0,
        "cell_limit": format_c_float(options["cellClip"]),
    }
    if is_float:
        count = 600 + MAC_INSTRUCTION_COUNT * GATE_COUNT * (depth + unit_count)
        return Kernel("lstm", [source], values, count, arrays, (hidden, cell))
    _quantize_lstm(operator, values, arrays)
    values["lengths"] = lengths = round_up(depth), round_up(unit_count)
    count = 480 + GATE_COUNT * sum(lengths) * 5 // 32
    return Kernel("lstm", [source], values, count, arrays, (hidden, cell), sum(lengths))


def build_svdf(operator: Operator) -> Kernel:
    require_types(operator, "float32", "int8")
    (source, features, times, bias, state), output = operator.inputs, operator.output
    (batch_size, depth), (filter_count, length) = source.shape, times.shape
    rank, is_float = operator.options["rank"], source.dtype == "float32"
    if filter_count % rank:
        raise ValueError(rank)
    require_output_shape(operator, (batch_size, filter_count // rank))
    state_types = ["float32"] if is_float else ["int8", "int16"]
    _require_variable(state, batch_size * filter_count * length, *state_types)
    arrays = {
        "feature_weights": require_constant(features, (filter_count, depth), source.dtype),
        "time_weights": require_constant(times, times.shape, state.dtype),
        "bias": np.zeros(filter_count // rank, bias_type := "float32" if is_float else "int32"),
    }
    if bias is not ABSENT:
        arrays["bias"] = require_constant(bias, arrays["bias"].shape, bias_type)
    feature, result = "feature", format_output("total", output, operator.activation)
    if not is_float:  # TFLite Micro then has no activation, and lets a new state wrap
        limits = np.iinfo(state.dtype)
        feature = format_scaling(feature, source.scale * features.scale / state.scale)
        feature = f"clamp_int32({feature}, {limits.min}, {limits.max}) + {state.zero_point}"
        scale = state.scale * times.scale / output.scale
        result = format_output(format_scaling("total", scale), output)
    values = {
        "shape": (batch_size, filter_count // rank, rank, length, depth),
        "accumulator": "float" if is_float else "int32_t",
        "zero_points": (source.zero_point, state.zero_point),
        "feature": feature,
        "result": result,
    }
    count = 30 + MAC_INSTRUCTION_COUNT * rank * (depth + length + 5)
    return Kernel("svdf", [source], values, count, arrays, [state])
