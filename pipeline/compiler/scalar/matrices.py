"""The product of two tensors that may both be computed, as in attention."""

import numpy as np

from pipeline.common.errors import PipelineError
from pipeline.compiler.graph import Operator
from pipeline.compiler.scalar.kernel import (
    Kernel,
    compute_strides,
    format_centered,
    format_output,
    format_scaling,
    require_output_shape,
    require_types,
)

MAX_INT8_DEPTH = 2**31 // 255**2  # a longer dot product can overflow
MAC_INSTRUCTION_COUNT, OUTPUT_INSTRUCTION_COUNT = 7, 20


def build_matrix_product(operator: Operator) -> Kernel:
    require_types(operator, "float32", "int8")
    (left, right), output = operator.inputs, operator.output
    if left.dtype != right.dtype or len(right.scales) > 1:
        raise PipelineError(f"its inputs are {left.dtype} and {right.dtype}, expected one type")
    batch_shape = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    operands = []  # the (size, stride) of each batch axis, of the free axis, and of the summed axis
    for tensor, is_swapped in (
        (left, operator.options["adjX"]),
        (right, not operator.options["adjY"]),
    ):
        shape = (1,) * (len(batch_shape) + 2 - len(tensor.shape)) + tensor.shape
        axes = [(n, step * (n > 1)) for n, step in zip(shape, compute_strides(shape), strict=True)]
        operands.append([*axes[:-2], *axes[-2:][:: -1 if is_swapped else 1]])
    (*left_axes, rows, left_sum), (*right_axes, columns, right_sum) = operands
    shape, depth = (*batch_shape, rows[0], columns[0]), left_sum[0]
    require_output_shape(operator, shape)
    if depth != right_sum[0]:
        raise ValueError(depth)
    result = "total"
    if left.dtype == "int8":
        if depth > MAX_INT8_DEPTH:
            raise PipelineError(f"it sums {depth:,} products, which can overflow 32 bits")
        result = format_scaling(result, left.scale * right.scale / output.scale)
    values = {
        "shape": shape,
        "depth": depth,
        "strides": [
            [stride for _, stride in axes]
            for axes in (
                [*left_axes, rows, (1, 0), left_sum],
                [*right_axes, (1, 0), columns, right_sum],
            )
        ],
        "product": f"{format_centered('a', left)} * {format_centered('b', right)}",
        "result": format_output(result, output),
    }
    count = OUTPUT_INSTRUCTION_COUNT + MAC_INSTRUCTION_COUNT * depth
    return Kernel("matrix_product", operator.inputs, values, count)
