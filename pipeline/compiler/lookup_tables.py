"""Tabulates functions of one int8 value, with the same arithmetic as TFLite Micro."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pipeline.common.errors import PipelineError
from pipeline.compiler.fixed_point import (
    INT8_VALUES,
    IntArray,
    OutputRange,
    multiply_q31,
    quantize_multiplier,
    requantize,
    round_away_from_zero,
    shift_right_rounded,
)
from pipeline.compiler.graph import Operator, Tensor

# TFLite evaluates these in float32. TFLite Micro has only ELU in int8, so LiteRT defines the rest.
REAL_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "ELU": lambda x: np.where(x < 0, np.exp(x).astype(np.float32) - 1, x),
    "EXP": np.exp,
    "GELU": lambda x: x / 2 * np.vectorize(math.erfc)(-x / math.sqrt(2)),
    "LOG": lambda x: np.log(x.clip(0)),
    "SQRT": lambda x: np.sqrt(x.clip(0)),
}
LOOKUP_KINDS = (
    *REAL_FUNCTIONS,
    *("ABS", "HARD_SWISH", "LEAKY_RELU", "LOGISTIC", "QUANTIZE", "RSQRT", "TANH"),
    *("RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1"),
)
Q31_ONE = 2**31 - 1  # the Q31 value nearest to 1
MAX_SOFTMAX_CLASS_COUNT = 4095  # with more classes, the sum of exponentials overflows


def _convert_to_q31(value: float) -> int:
    return round(value * 2**31)


def _compute_exponential(values: IntArray, integer_bit_count: int) -> IntArray:
    """Return exp(values) in Q31, for values <= 0.

    A Taylor series covers the remainder modulo 1/4, and each higher bit contributes a factor.
    """
    quarter = 1 << (29 - integer_bit_count)
    remainder = values % quarter - quarter
    x = (remainder << integer_bit_count) + _convert_to_q31(1 / 8)
    square = multiply_q31(x, x)
    cube, fourth_power = multiply_q31(square, x), multiply_q31(square, square)
    higher_terms = multiply_q31(shift_right_rounded(fourth_power, 2) + cube, _convert_to_q31(1 / 3))
    series = x + shift_right_rounded(higher_terms + square, 1)
    center_value = _convert_to_q31(math.exp(-1 / 8))
    result = center_value + multiply_q31(center_value, series)
    for bit in range(integer_bit_count + 2):
        scaled = multiply_q31(result, _convert_to_q31(math.exp(-(2**bit) / 4)))
        result = np.where((remainder - values) & (quarter << bit), scaled, result)
    return np.where(values, result, Q31_ONE)


def _estimate_reciprocal(fractions: IntArray) -> IntArray:
    """Return 1 / (1 + fractions) in Q30, by Newton's method, as the runtime's softmax does."""
    half_denominator = (fractions + 2**31) >> 1
    estimate = _convert_to_q31(12 / 17) + multiply_q31(half_denominator, _convert_to_q31(-8 / 17))
    for _ in range(3):
        residual = 2**29 - multiply_q31(half_denominator, estimate)
        estimate = estimate + 4 * multiply_q31(estimate, residual)
    return estimate


def _compute_input_radius(integer_bit_count: int, shift: int) -> int:
    """Return the largest input that fits `integer_bit_count` integer bits after scaling."""
    max_value = ((1 << integer_bit_count) - 1) << (31 - integer_bit_count)
    return max_value >> shift if shift >= 0 else Q31_ONE


def build_softmax_table(operator: Operator) -> IntArray:
    """Return the Q31 exponential of each difference from the maximum input: 0, -1, ..., -255.

    Raises:
        PipelineError: The softmax has too many classes, or its beta is not positive.
    """
    source, differences = operator.inputs[0], -np.arange(256)
    beta, class_count = operator.options.get("beta", 0), source.hwc_shape[2]
    scale = min(beta * source.scale * 2**26, Q31_ONE)
    if not scale > 1 or class_count > MAX_SOFTMAX_CLASS_COUNT:
        raise PipelineError(
            f"it has beta {beta:g} and {class_count} classes, "
            f"expected beta * input scale > 2^-26 and at most {MAX_SOFTMAX_CLASS_COUNT} classes"
        )
    multiplier, shift = quantize_multiplier(scale / 2)
    exponentials = _compute_exponential(requantize(differences, multiplier, shift + 1), 5)
    return np.where(-differences <= _compute_input_radius(5, shift + 1), exponentials, 0)


def _compute_logistic(inputs: IntArray, scale: float) -> IntArray:
    if scale >= 8:  # the input radius then excludes every input, even 0
        return np.where(inputs > 0, 256, 0)
    multiplier, shift = quantize_multiplier(scale * 2**27)
    radius, scaled = _compute_input_radius(4, shift), requantize(inputs, multiplier, shift)
    upper_half = np.minimum(
        2 * _estimate_reciprocal(_compute_exponential(-np.abs(scaled), 4)), Q31_ONE
    )
    fractions = np.select([scaled > 0, scaled < 0], [upper_half, Q31_ONE - upper_half], 2**30)
    outputs = shift_right_rounded(fractions, 23)
    return np.select([inputs <= -radius, inputs >= radius], [0, 256], outputs)


def _compute_tanh(inputs: IntArray, scale: float) -> IntArray:
    """tanh(x) is (1 - e) / (1 + e), where e is exp(-2 x)."""
    multiplier, shift = quantize_multiplier(min(scale, 7.9) * 2**27)
    radius, scaled = _compute_input_radius(4, shift), requantize(inputs, multiplier, shift)
    estimate = _estimate_reciprocal(_compute_exponential(-np.abs(scaled), 5))
    outputs = shift_right_rounded(np.sign(scaled) * np.minimum(4 * (estimate - 2**29), Q31_ONE), 24)
    return np.select([inputs <= -radius, inputs >= radius], [-128, 127], outputs)


def _compute_hard_swish(inputs: IntArray, source: Tensor, output: Tensor) -> IntArray:
    """TFLite computes x * relu6(x + 3) / 6 in 16 bits."""

    def quantize_scale(scale: float) -> tuple[int, int]:
        multiplier, shift = quantize_multiplier(source.scale / 128 / scale)
        return min((multiplier + 2**15) >> 16, 2**15 - 1), shift

    def shift_left(values: IntArray, bit_count: int) -> IntArray:
        return (values << max(bit_count, 0)).clip(-(2**15), 2**15 - 1)

    multiplier, shift = quantize_scale(output.scale)
    gate_multiplier, gate_shift = quantize_scale(3 / 32768)
    if shift > 0:
        raise PipelineError("its input's scale is over 128 times its output's")
    gates = (shift_left(128 * inputs, gate_shift - 1) * gate_multiplier + 2**14) >> 15
    gates = shift_left(gates, 1) if gate_shift > 0 else shift_right_rounded(gates, -gate_shift)
    products = ((gates + 2**15) >> 1) * ((128 * inputs * multiplier + 2**14) >> 15)
    return shift_right_rounded(np.sign(products) * (np.abs(products) >> 15), -shift)


def _compute_inverse_root(inputs: IntArray, source: Tensor, output: Tensor) -> IntArray:
    """Five Newton iterations in Q28. An input of 0 or less gives the largest output."""
    values = inputs.clip(1, 255)
    pair_counts = (29 - np.frexp(values)[1].astype(np.int64)) // 2
    halves, estimate = (values << 2 * pair_counts) >> 2, np.full_like(values, 2**28)
    for _ in range(5):
        cubes = 64 * multiply_q31(multiply_q31(estimate, estimate), estimate)
        estimate = 8 * (multiply_q31(3 << 27, estimate) - multiply_q31(halves, cubes))
    shifts = pair_counts - 11
    multipliers = multiply_q31(estimate, _convert_to_q31(math.sqrt(0.5))) << shifts.clip(0)
    roots = requantize(np.ones_like(values), multipliers, 20 + shifts.clip(None, 0))  # in Q20
    multiplier, shift = quantize_multiplier(1 / (math.sqrt(source.scale) * output.scale))
    outputs = requantize(np.where(values > 1, roots, 2**20), multiplier, shift - 20)
    return np.where(inputs > 0, outputs, 256)


def _compute_real_function(inputs: IntArray, operator: Operator) -> IntArray:
    x = (operator.inputs[0].scales[0] * inputs.astype(np.float32)).astype(float)
    with np.errstate(over="ignore", divide="ignore"):
        if operator.options.get("approximate"):  # of GELU
            values = x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
        else:
            values = REAL_FUNCTIONS[operator.kind](x)
        scaled = values.astype(np.float32) * (1 / operator.output.scales[0])
    if operator.kind == "SQRT":  # which LiteRT truncates
        scaled = np.trunc(values.astype(np.float32) / operator.output.scales[0])
    return round_away_from_zero(scaled).clip(-256, 256).astype(np.int64)


def build_lookup_table(operator: Operator) -> IntArray:
    """Return the output of one of LOOKUP_KINDS for each input from -128 to 127."""
    source, output = operator.inputs[0], operator.output
    inputs, output_range = INT8_VALUES - source.zero_point, OutputRange.from_tensor(output)

    def rescale_inputs(factor: float) -> IntArray:
        return requantize(inputs, *quantize_multiplier(source.scale * factor / output.scale))

    match operator.kind:
        case kind if kind in REAL_FUNCTIONS:
            values = _compute_real_function(inputs, operator)
        case "ABS":
            values = requantize(abs(inputs), *quantize_multiplier(source.scale / output.scale))
        case "HARD_SWISH":
            values = _compute_hard_swish(inputs, source, output)
        case "LEAKY_RELU":
            values = np.where(
                inputs < 0, rescale_inputs(operator.options["alpha"]), rescale_inputs(1)
            )
        case "LOGISTIC":
            values = _compute_logistic(inputs, source.scale)
        case "RELU6":  # TFLite Micro does not requantize it
            values, output_range = inputs, OutputRange.from_tensor(source, "RELU6")
        case "RELU":
            values, output_range = rescale_inputs(1), OutputRange.from_tensor(output, "RELU")
        case "RELU_0_TO_1":
            ceiling = OutputRange.from_tensor(output, "RELU_N1_TO_1").max
            values = rescale_inputs(1).clip(0, ceiling - output.zero_point)
        case "RELU_N1_TO_1":
            values, output_range = rescale_inputs(1), OutputRange.from_tensor(output, operator.kind)
        case "RSQRT":
            values = _compute_inverse_root(inputs, source, output)
        case "TANH":  # TFLite Micro ignores its output's quantization
            values = _compute_tanh(inputs, source.scale) - output.zero_point
        case _:
            values = rescale_inputs(1)
    return output_range.offset_and_clamp(values)
