"""Functions of one or two values, which are `a` and `b` in their C."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pipeline.common.errors import PipelineError
from pipeline.common.text import format_c_float
from pipeline.compiler.graph import Operator
from pipeline.compiler.lookup_tables import LOOKUP_KINDS, build_lookup_table
from pipeline.compiler.scalar.kernel import (
    Kernel,
    compute_strides,
    format_centered,
    format_output,
    format_scaling,
    require_output_shape,
    require_types,
)

# By kind: the expression, and roughly its instructions.
UNARY_FLOAT_FUNCTIONS = {
    "ABS": ("fabsf(a)", 1),
    "COS": ("cosf(a)", 100),
    "ELU": ("a < 0 ? expm1f(a) : a", 50),
    "EXP": ("expf(a)", 80),
    "GELU": ("a * 0.5f * erfcf(a * -0.70710678f)", 150),
    "HARD_SWISH": ("a * clamp_float(a + 3, 0, 6) / 6", 35),
    "LEAKY_RELU": ("a > 0 ? a : a * {alpha}", 4),
    "LOG": ("logf(a)", 80),
    "LOGISTIC": ("1 / (1 + expf(-a))", 110),
    "NEG": ("-a", 1),
    "RELU": ("a > 0 ? a : 0", 3),
    "RELU6": ("clamp_float(a, 0, 6)", 5),
    "RELU_0_TO_1": ("clamp_float(a, 0, 1)", 5),
    "RELU_N1_TO_1": ("clamp_float(a, -1, 1)", 5),
    "RSQRT": ("1 / sqrtf(a)", 60),
    "SIN": ("sinf(a)", 100),
    "SQRT": ("sqrtf(a)", 30),
    "SQUARE": ("a * a", 1),
    "TANH": ("tanhf(a)", 130),
}
APPROXIMATE_GELU = "a * 0.5f * (1 + tanhf(0.79788456f * (a + 0.044715f * a * a * a)))"
BINARY_FLOAT_FUNCTIONS = {
    "ADD": "a + b",
    "DIV": "a / b",
    "MAXIMUM": "a > b ? a : b",
    "MINIMUM": "a < b ? a : b",
    "MUL": "a * b",
    "PRELU": "a >= 0 ? a : a * b",
    "SQUARED_DIFFERENCE": "(a - b) * (a - b)",
    "SUB": "a - b",
}
REQUANTIZATIONS = (
    *("int8", "int8>uint8", "int8>int16", "int8>int32", "uint8>int8"),
    *("int16", "int16>int8", "int16>int32", "int32>int8", "int32>int16"),
)
LOOP_INSTRUCTION_COUNT, SCALING_INSTRUCTION_COUNT = 5, 12


def _create_kernel(operator: Operator, expression: str, instruction_count: int) -> Kernel:
    """Broadcast the inputs, by a stride of 0 on each axis that one lacks."""
    shape = np.broadcast_shapes(*(tensor.shape for tensor in operator.inputs))
    require_output_shape(operator, shape)
    strides = []
    for tensor in operator.inputs:
        sizes = (1,) * (len(shape) - len(tensor.shape)) + tensor.shape
        strides.append(
            [n * (size > 1) for n, size in zip(compute_strides(sizes), sizes, strict=True)]
        )
    values = {
        "expression": expression,
        "shape": shape,
        "strides": [*strides, compute_strides(shape)],
    }
    count = LOOP_INSTRUCTION_COUNT + instruction_count
    return Kernel("map", operator.inputs, values, count, is_elementwise=True)


def build_unary_function(operator: Operator) -> Kernel:
    (source,), kind = operator.inputs, operator.kind
    require_types(
        operator, "float32", *["int16"] * (kind == "RELU"), *["int8"] * (kind in LOOKUP_KINDS)
    )
    if source.dtype == "int8":
        table = build_lookup_table(operator).astype(np.int8)
        return replace(_create_kernel(operator, "table[a + 128]", 2), arrays={"table": table})
    if source.dtype == "int16":
        scaled = format_scaling(format_centered("a", source), source.scale / operator.output.scale)
        return _create_kernel(
            operator, format_output(scaled, operator.output, "RELU"), SCALING_INSTRUCTION_COUNT
        )
    expression, instruction_count = UNARY_FLOAT_FUNCTIONS[kind]
    if operator.options.get("approximate"):
        expression = APPROXIMATE_GELU
    alpha = format_c_float(operator.options.get("alpha", 0))
    return _create_kernel(operator, expression.format(alpha=alpha), instruction_count)


def build_quantization(operator: Operator) -> Kernel:
    (source,), output = operator.inputs, operator.output
    require_types(operator, "float32>int8", "float32>int16", *REQUANTIZATIONS)
    if (source.dtype, output.dtype) == ("float32", "int8") and output.scale > 1e-30:
        expression = f"quantize_int8(a, {format_c_float(output.scale)}, {output.zero_point})"
        return _create_kernel(operator, expression, 8)
    if source.dtype == "float32":
        expression = f"round_float(a / {format_c_float(output.scale)})"
        return _create_kernel(operator, format_output(expression, output), 40)
    centered = format_centered("a", source)
    if source.scale == output.scale:
        return _create_kernel(operator, format_output(centered, output), 2)
    expression = format_output(format_scaling(centered, source.scale / output.scale), output)
    return _create_kernel(operator, expression, SCALING_INSTRUCTION_COUNT)


def build_dequantization(operator: Operator) -> Kernel:
    (source,) = operator.inputs
    require_types(operator, "int8>float32", "uint8>float32", "int16>float32")
    expression = f"{format_c_float(source.scale)} * (float){format_centered('a', source)}"
    return _create_kernel(operator, expression, 3)


def _format_integer_function(operator: Operator) -> str:
    """Return the output before its zero point."""
    (left, right), output, kind = operator.inputs, operator.output, operator.kind
    a, b = format_centered("a", left), format_centered("b", right)
    product = format_scaling(f"{a} * {b}", left.scale * right.scale / output.scale)
    if kind == "MUL":
        return product
    if kind == "PRELU":
        return f"({a} >= 0 ? {format_scaling(a, left.scale / output.scale)} : {product})"
    common_scale = 2 * max(left.scale, right.scale)
    headroom = 1 << (7 if kind == "SQUARED_DIFFERENCE" else 15 if output.dtype == "int16" else 20)
    x = format_scaling(f"{a} * {headroom}", left.scale / common_scale)
    y = format_scaling(f"{b} * {headroom}", right.scale / common_scale)
    if kind == "SQUARED_DIFFERENCE":
        scale = common_scale**2 / (headroom**2 * output.scale)
        return format_scaling(f"({x} - {y}) * ({x} - {y})", scale)
    scale = common_scale / (headroom * output.scale)
    return format_scaling(f"{x} {'-' if kind == 'SUB' else '+'} {y}", scale)


def build_binary_function(operator: Operator) -> Kernel:
    (left, right), kind, output = operator.inputs, operator.kind, operator.output
    integer_types = {"DIV": (), "SQUARED_DIFFERENCE": ("int8",), "PRELU": ("int8",)}
    require_types(operator, "float32", *integer_types.get(kind, ("int8", "int16")))
    if left.dtype != right.dtype:
        raise PipelineError(f"its inputs are {left.dtype} and {right.dtype}, expected one type")
    if kind in ("MAXIMUM", "MINIMUM"):  # they compare the stored values
        return _create_kernel(operator, BINARY_FLOAT_FUNCTIONS[kind], 3)
    is_float = output.dtype == "float32"
    expression = BINARY_FLOAT_FUNCTIONS[kind] if is_float else _format_integer_function(operator)
    count = 3 + SCALING_INSTRUCTION_COUNT * expression.count("SCALE")
    return _create_kernel(operator, format_output(expression, output, operator.activation), count)


FUNCTION_BUILDERS: dict[str, Callable[[Operator], Kernel]] = {
    **dict.fromkeys(UNARY_FLOAT_FUNCTIONS, build_unary_function),
    **dict.fromkeys(BINARY_FLOAT_FUNCTIONS, build_binary_function),
}
