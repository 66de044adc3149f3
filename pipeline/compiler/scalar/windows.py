"""Convolutions, dense layers, pooling and reductions, in float32 and int16."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.common.errors import PipelineError
from pipeline.compiler.fixed_point import quantize_multiplier, round_up
from pipeline.compiler.graph import Operator, Tensor
from pipeline.compiler.scalar.kernel import (
    Kernel,
    compute_strides,
    format_centered,
    format_output,
    pad_rows,
    require_constant,
    require_output_shape,
    require_types,
)
from pipeline.compiler.shapes import compute_padding, normalize_axes

MAC_INSTRUCTION_COUNT, OUTPUT_INSTRUCTION_COUNT = 6, 42
MAX_BLOCK_SIZE = 32  # of the sums on the stack
WIDE_TOTAL = "apply_wide_scale(total, scales + 3 * c)"


def _describe_window(operator: Operator, depth: int) -> dict[str, Any]:
    """`depth` is the number of input channels that one output channel reads."""
    source, output = operator.inputs[0], operator.output
    shapes: tuple[tuple[int, ...], ...] = source.shape, output.shape
    padding = [before for before, _ in compute_padding(operator)]
    if operator.kind == "FULLY_CONNECTED":
        count, padding = source.size // depth, [0, 0]
        shapes = (count, 1, 1, depth), (count, 1, 1, output.shape[-1])
    return {
        "operator": operator,
        "input_shape": shapes[0],
        "output_shape": shapes[1],
        "padding": padding,
        "depth": depth,
        "group_size": shapes[1][3] * depth // shapes[0][3],
    }


def _fold_wide_scales(pairs: NDArray[Any], bias: Any) -> NDArray[np.int64]:
    """Return each channel's multiplier, offset and shift for WIDE_TOTAL.

    For 64-bit sums, TFLite rounds the multiplier to 16 bits, and then rounds only once.
    """
    multipliers, shifts = np.minimum(pairs[:, 0] + 2**15 >> 16, 2**15 - 1), 15 - pairs[:, 1]
    if shifts.min() < 8:
        raise PipelineError("its requantization scale is 128 or more")
    return np.stack([multipliers, bias * multipliers + (1 << shifts - 1), shifts], 1)


def build_filter(operator: Operator) -> Kernel:
    require_types(operator, "float32", "int8", "int16")
    (source, weights, *bias), output = operator.inputs, operator.output
    is_float, channel_count = source.dtype == "float32", output.shape[-1]
    data = require_constant(weights, weights.shape, "float32" if is_float else "int8")
    data = data.swapaxes(0, 3) if operator.kind == "DEPTHWISE_CONV_2D" else data
    arrays, total, accumulator = {"weights": data}, "total", "float"
    if bias:
        types = ["float32"] if is_float else ["int32", *["int64"] * (source.dtype == "int16")]
        arrays["bias"], total = (
            require_constant(bias[0], [channel_count], *types),
            "total + bias[c]",
        )
    if not is_float:
        scales = [source.scale * float(scale) / output.scale for scale in weights.scales]
        pairs = np.broadcast_to([*map(quantize_multiplier, scales)], (channel_count, 2))
        arrays["scales"] = pairs.astype(np.int32)
        total = f"SCALE({total}, scales[2 * c], scales[2 * c + 1])"
        if source.dtype == "int16" and (not bias or bias[0].dtype == "int64"):
            arrays["scales"], total = _fold_wide_scales(pairs, arrays.pop("bias", 0)), WIDE_TOTAL
        max_sum = np.abs(data.astype(int)).reshape(channel_count, -1).sum(1).max() << 15
        accumulator = "int32_t" if max_sum < 2**31 else "int64_t"
    values = _describe_window(operator, data.shape[-1])
    patch_size = round_up(math.prod(operator.kernel_size) * values["input_shape"][3])
    is_matrix = accumulator == "int32_t" and values["group_size"] == channel_count
    if is_matrix:
        arrays["weights"] = pad_rows(data.reshape(channel_count, -1))
    values |= {
        "accumulator": accumulator,
        "patch_type": "float" if is_float else "int16_t",
        "centered": format_centered("value", source),
        "matrix_length": patch_size * is_matrix,
        "block_size": min(channel_count, MAX_BLOCK_SIZE),
        "result": format_output(total, output, operator.activation),
    }
    mac_cost = 3 * patch_size // 8 if is_matrix else MAC_INSTRUCTION_COUNT * data[0].size
    scratch_bytes = patch_size * (4 if is_float else 2)
    count = OUTPUT_INSTRUCTION_COUNT + mac_cost
    return Kernel("filter", [source], values, count, arrays, scratch_bytes=scratch_bytes)


def _describe_maximum(tensor: Tensor) -> dict[str, Any]:
    is_float = tensor.dtype == "float32"
    return {
        "accumulator": "float" if is_float else "int32_t",
        "initial": "-FLT_MAX" if is_float else "INT32_MIN",
        "step": "total = value > total ? value : total",
    }


def build_pool(operator: Operator) -> Kernel:
    require_types(operator, "float32", "int8", "int16")
    source, output, result = operator.inputs[0], operator.output, "total"
    values = _describe_window(operator, 1) | _describe_maximum(source)
    if operator.kind == "AVERAGE_POOL_2D":
        values |= {"initial": 0, "step": "total += value, count++"}
        is_float = source.dtype == "float32"
        result = (
            "total / (float)count"
            if is_float
            else "(total + (total > 0 ? count : -count) / 2) / count"
        )
    values["result"] = format_output(format_centered(result, output), output, operator.activation)
    count = OUTPUT_INSTRUCTION_COUNT + 2 * MAC_INSTRUCTION_COUNT * math.prod(operator.kernel_size)
    return Kernel("pool", [source], values, count)


def _format_integer_sum(operator: Operator, count: int) -> str:
    """A mean's division is folded into its multiplier, as in TFLite Micro."""
    source, output = operator.inputs[0], operator.output
    multiplier, shift = quantize_multiplier(source.scale / output.scale)
    if operator.kind == "MEAN":
        bit_count = min(count.bit_length() - 1, 31 + shift)
        multiplier, shift = (multiplier << bit_count) // count, shift - bit_count
    if count << 8 * source.item_bytes > 2**31:
        raise PipelineError(f"it sums {count:,} values, which can overflow 32 bits")
    total = f"SCALE(total - {count * source.zero_point}, {multiplier}, {shift})"
    return format_output(total, output)


def build_reduction(operator: Operator) -> Kernel:
    require_types(operator, "float32", "int8", "int16")
    source, reduced_axes = operator.inputs[0], normalize_axes(operator)
    axes = [
        *enumerate(
            zip(source.shape, compute_strides(source.shape), strict=True), -len(source.shape)
        )
    ]
    kept = [pair for axis, pair in axes if axis not in reduced_axes]
    require_output_shape(operator, [size for size, _ in kept])
    count = source.size // operator.output.size
    values = _describe_maximum(source) | {"result": "total", "kept": kept}
    values["reduced"] = [pair for axis, pair in axes if axis in reduced_axes]
    if operator.kind != "REDUCE_MAX":
        values |= {"initial": 0, "step": "total += value"}
        if source.dtype != "float32":
            values["result"] = _format_integer_sum(operator, count)
        elif operator.kind == "MEAN":
            values["result"] = f"total / {count}.0f"
    return Kernel("reduce", [source], values, OUTPUT_INSTRUCTION_COUNT + 4 * count)
