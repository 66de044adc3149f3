"""Functions of all the values along one axis: the index of an extreme, and the unit vector."""

import math

from pipeline.common.errors import PipelineError
from pipeline.compiler.graph import Operator
from pipeline.compiler.scalar.kernel import (
    Kernel,
    format_centered,
    require_output_shape,
    require_types,
)
from pipeline.compiler.shapes import normalize_axes

EXTREME_COMPARISONS = {"ARG_MAX": ">", "ARG_MIN": "<"}
MAX_INT8_DEPTH = 2**29 // 255**2  # the inverse square root takes a sum of squares below 2^29


def build_extreme_index(operator: Operator) -> Kernel:
    """A tie gives the first index."""
    require_types(operator, "float32>int32", "int8>int32")
    source, (axis,) = operator.inputs[0], normalize_axes(operator)
    outer_shape, (depth, *inner_shape) = source.shape[:axis], source.shape[axis:]
    require_output_shape(operator, (*outer_shape, *inner_shape))
    values = {
        "outer_count": math.prod(outer_shape),
        "depth": depth,
        "inner_count": math.prod(inner_shape),
        "comparison": EXTREME_COMPARISONS[operator.kind],
    }
    return Kernel("extreme_index", [source], values, 5 + 6 * depth)


def build_l2_normalization(operator: Operator) -> Kernel:
    require_types(operator, "float32", "int8")
    (source,), depth = operator.inputs, operator.output.shape[-1]
    if source.shape != operator.output.shape:
        raise ValueError(source.shape)
    if source.dtype == "int8" and depth > MAX_INT8_DEPTH:
        raise PipelineError(f"it has {depth:,} channels, expected at most {MAX_INT8_DEPTH:,}")
    values = {
        "row_count": source.size // depth,
        "depth": depth,
        "value": format_centered("input0[i]", source),
    }
    return Kernel("l2_normalization", [source], values, 30 + 150 // depth)
