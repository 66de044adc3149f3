"""Lists every reason why a graph cannot be compiled."""

import math
from collections import defaultdict
from collections.abc import Container, Iterator

import numpy as np

from pipeline.common.errors import PipelineError
from pipeline.compiler.fixed_point import ACTIVATION_RANGES
from pipeline.compiler.graph import (
    ABSENT,
    FILTER_KINDS,
    MALFORMED_ERRORS,
    MAX_TENSOR_SIZE,
    POOL_KINDS,
    RECURRENT_KINDS,
    RESHAPE_KINDS,
    Graph,
    Operator,
    Tensor,
)
from pipeline.compiler.lookup_tables import LOOKUP_KINDS, build_lookup_table, build_softmax_table
from pipeline.compiler.scalar.elementwise import BINARY_FLOAT_FUNCTIONS
from pipeline.compiler.scalar.movement import MOVABLE_TYPES
from pipeline.compiler.scalar.operators import KERNEL_BUILDERS
from pipeline.compiler.shapes import infer_output_shape

MAX_OPERATOR_COUNT, MAX_AXIS_COUNT = 1000, 8
MAX_EXAMPLE_COUNT = 3  # of the operators that have the same obstacle
MAX_STRIDE = 1 << 12  # also limits dilations, and kernel sizes with SAME padding
SCALE_PRESERVING_KINDS = (*POOL_KINDS, "REDUCE_MAX", "CONCATENATION")
# The kinds whose output shape must match the inferred one even in its axes of size 1.
EXACT_SHAPE_KINDS = (
    *("CONV_2D", "DEPTHWISE_CONV_2D", *POOL_KINDS),
    *("ADD", "MUL", "PAD", "PADV2", "CONCATENATION", "SOFTMAX"),
)
# Their shapes are checked here, and in int8 they have a SIMD kernel or a table.
INPUT_COUNTS: dict[str, Container[int]] = {
    **dict.fromkeys((*POOL_KINDS, *LOOKUP_KINDS, "SOFTMAX"), (1,)),
    **dict.fromkeys((*FILTER_KINDS, "PADV2"), (2, 3)),
    **dict.fromkeys(RESHAPE_KINDS, (1, 2)),
    **dict.fromkeys(("ADD", "MUL", "MEAN", "REDUCE_MAX", "PAD"), (2,)),
    **{"SLICE": (3,), "STRIDED_SLICE": (4,), "CONCATENATION": range(1, MAX_OPERATOR_COUNT)},
}
VARIABLE_KINDS = ("READ_VARIABLE", "ASSIGN_VARIABLE")
UNSUPPORTED_OPTIONS = ("ellipsisMask", "newAxisMask", "offset", "weightsFormat")


def get_data_inputs(operator: Operator) -> tuple[Tensor, ...]:
    """Return the inputs that are operands, without weights, biases, axes and slice bounds."""
    has_several = operator.kind in (
        *BINARY_FLOAT_FUNCTIONS,
        "BATCH_MATMUL",
        "CONCATENATION",
        "WHILE",
    )
    return operator.inputs[: None if has_several else 1]


def is_image(tensor: Tensor) -> bool:
    """Return whether only the last three sizes exceed 1, as layers of rows need."""
    return tensor.size == math.prod(tensor.hwc_shape)


def has_simd_kernel(operator: Operator) -> bool:
    """Return whether the runtime's kernels compute `operator`, rather than a generated function."""
    tensors = *get_data_inputs(operator), operator.output
    return operator.kind in INPUT_COUNTS and all(t.dtype == "int8" and is_image(t) for t in tensors)


def _are_scales_positive(tensor: Tensor) -> bool:
    return bool(np.all((tensor.scales > 0) & np.isfinite(tensor.scales)))


def _find_tensor_error(tensor: Tensor) -> str | None:
    if tensor.dtype not in MOVABLE_TYPES:
        return f"is {tensor.dtype}, expected one of {', '.join(MOVABLE_TYPES)}"
    if tensor.dtype != "float32":
        if not (len(tensor.scales) == 1 and _are_scales_positive(tensor)):
            return f"is {tensor.dtype} and must have one positive scale"
        low, high = np.iinfo(tensor.dtype).min, np.iinfo(tensor.dtype).max
        if not low <= tensor.zero_point <= high:
            return f"has the zero point {tensor.zero_point}, expected {low} to {high}"
    if min(tensor.shape, default=1) < 1 or len(tensor.shape) > MAX_AXIS_COUNT:
        return f"has the shape {list(tensor.shape)}, expected up to {MAX_AXIS_COUNT} positive sizes"
    if tensor.size > MAX_TENSOR_SIZE:
        return f"has the shape {list(tensor.shape)}, expected at most {MAX_TENSOR_SIZE:,} values"
    return None


def _find_filter_error(operator: Operator) -> str | None:
    source, weights, *bias = operator.inputs
    channel_count = operator.output.shape[-1]
    if weights.dtype != (expected := "float32" if source.dtype == "float32" else "int8"):
        return (
            f"its weights are {weights.dtype}, expected {expected} for an input of {source.dtype}"
        )
    if weights.zero_point:
        return f"its weights have the zero point {weights.zero_point}, expected 0"
    has_scales = len(weights.scales) in (1, channel_count) and _are_scales_positive(weights)
    if weights.dtype == "int8" and not has_scales:
        return f"its weights must have 1 or {channel_count} scales, all positive"
    if operator.kind == "CONV_2D":
        group_count, remainder = divmod(source.shape[-1], weights.shape[-1])
        if remainder or channel_count % group_count:
            return (
                f"its {source.shape[-1]} input channels and {channel_count} filters "
                f"do not divide into groups of depth {weights.shape[-1]}"
            )
    if (
        has_simd_kernel(operator)
        and bias
        and (bias[0].size, bias[0].dtype) != (channel_count, "int32")
    ):
        return f"its bias must be {channel_count} int32 values, one per channel"
    return None


def _has_consistent_shapes(operator: Operator) -> bool:
    try:
        expected, actual = infer_output_shape(operator), operator.output.shape
    except MALFORMED_ERRORS:
        return False
    if operator.kind in EXACT_SHAPE_KINDS:
        return expected == actual
    return [size for size in expected if size != 1] == [size for size in actual if size != 1]


def _find_scale_error(operator: Operator) -> str | None:
    kind, output = operator.kind, operator.output
    if output.dtype != "int8" or operator.inputs[0].dtype != "int8":
        return None
    actual = f"its output has scale {output.scale:g} and zero point {output.zero_point}"
    for tensor in get_data_inputs(operator) if kind in SCALE_PRESERVING_KINDS else ():
        if abs(tensor.scale - output.scale) > 1e-6 or tensor.zero_point != output.zero_point:
            return f"{actual}, expected its input's {tensor.scale:g} and {tensor.zero_point}"
    if kind == "RELU" and (ratio := operator.inputs[0].scale / output.scale) > 2**31:
        return f"the ratio of its input and output scales is {ratio:g}, expected at most 2^31"
    if kind in ("SOFTMAX", "LOGISTIC") and (output.scale, output.zero_point) != (1 / 256, -128):
        return f"{actual}, expected 1/256 and -128"
    return None


def _find_input_error(operator: Operator, computed: set[Tensor]) -> str | None:
    data_inputs, output = get_data_inputs(operator), operator.output
    if not data_inputs or len(operator.inputs) not in INPUT_COUNTS.get(operator.kind, range(1, 25)):
        return f"corrupt operator: {len(operator.inputs)} is not a valid number of inputs"
    if operator.kind != "ASSIGN_VARIABLE" and (output in computed or output.data is not None):
        return "corrupt operator: its output is a constant or is already computed"
    states = [tensor for tensor in operator.inputs if tensor.is_variable]
    for tensor in (*data_inputs, *states, output):
        if error := _find_tensor_error(tensor):
            return f"its {'output' if tensor is output else 'input'} {error}"
    for tensor in data_inputs if operator.kind != "READ_VARIABLE" else ():
        if tensor.data is None and tensor not in computed:
            return f"corrupt operator: no earlier operator computes its input {tensor.name!r}"
    for tensor in operator.inputs[len(data_inputs) :]:
        is_state = operator.kind in RECURRENT_KINDS and (tensor.is_variable or tensor is ABSENT)
        if tensor.data is None and not is_state:
            return (
                f"its weights and indices must be constants, but one is computed or {tensor.dtype}"
            )
    if not all(
        np.isfinite(tensor.data).all() for tensor in operator.inputs if tensor.data is not None
    ):
        return "one of its constants is infinite or NaN"
    return None


def _find_option_error(operator: Operator) -> str | None:
    if options := [option for option in UNSUPPORTED_OPTIONS if operator.options.get(option)]:
        return f"the option {options[0]} is not supported"
    if operator.activation not in ACTIVATION_RANGES and not operator.kind.endswith("LSTM"):
        expected = ", ".join(ACTIVATION_RANGES)
        return f"it has the fused activation {operator.activation}, expected one of {expected}"
    strides, dilations, kernel_size = operator.strides, operator.dilations, operator.kernel_size
    limited = (*strides, *dilations, *(kernel_size if operator.same_padding else ()))
    if min(*limited, *kernel_size) < 1 or max(limited) > MAX_STRIDE:
        return (
            f"it has strides {strides}, dilations {dilations} and kernel size {kernel_size}, "
            f"expected 1 to {MAX_STRIDE}"
        )
    return None


def _find_kernel_error(operator: Operator) -> str | None:
    """Return what is wrong with the shapes and constants, by building what the layer needs."""
    kind, source, output = operator.kind, operator.inputs[0], operator.output
    shapes = f"input {list(source.shape)}, output {list(output.shape)}"
    corrupt = f"corrupt operator: inconsistent shapes ({shapes})"
    if kind in (*RESHAPE_KINDS, *VARIABLE_KINDS):
        return None if (source.size, source.dtype) == (output.size, output.dtype) else corrupt
    if kind in INPUT_COUNTS:
        if not _has_consistent_shapes(operator):
            return corrupt
        if error := (_find_filter_error if kind in FILTER_KINDS else _find_scale_error)(operator):
            return error
    try:
        if not has_simd_kernel(operator):
            KERNEL_BUILDERS[kind](operator)
        elif kind in (*LOOKUP_KINDS, "SOFTMAX"):
            (build_softmax_table if kind == "SOFTMAX" else build_lookup_table)(operator)
    except PipelineError as cause:
        return str(cause)
    except MALFORMED_ERRORS:
        return corrupt
    return None


def _list_obstacles(graph: Graph) -> Iterator[str]:
    if not 0 < (count := len(graph.operators)) <= MAX_OPERATOR_COUNT:
        yield f"the model has {count} operators, expected 1 to {MAX_OPERATOR_COUNT}"
    supported_kinds = {*INPUT_COUNTS, *KERNEL_BUILDERS, *VARIABLE_KINDS}
    if kinds := sorted({operator.kind for operator in graph.operators} - supported_kinds):
        yield f"unsupported operator{'s' * (len(kinds) > 1)}: {', '.join(kinds)}"
    for role, tensors in (("input", graph.inputs), ("output", graph.outputs)):
        for tensor in tensors:
            if error := _find_tensor_error(tensor):
                yield f"the {role} {tensor.name!r} {error}"
    computed, names_by_error = set(graph.inputs), defaultdict(list)
    for operator in graph.operators[:MAX_OPERATOR_COUNT]:
        if operator.kind in supported_kinds and (
            error := _find_input_error(operator, computed)
            or _find_option_error(operator)
            or _find_kernel_error(operator)
        ):
            names_by_error[operator.kind, error].append(repr(operator.output.name[-60:]))
        computed.add(operator.output)
    for (kind, error), names in names_by_error.items():
        others = f" and {len(names) - MAX_EXAMPLE_COUNT} more" * (len(names) > MAX_EXAMPLE_COUNT)
        yield f"{kind} {', '.join(names[:MAX_EXAMPLE_COUNT])}{others}: {error}"
    used = {tensor for operator in graph.operators for tensor in operator.inputs}
    is_missing = count <= MAX_OPERATOR_COUNT and any(
        t.data is None and t not in computed for t in graph.outputs
    )
    if (
        is_missing
        or not graph.outputs
        or used.isdisjoint(graph.inputs)
        or any(t.data is not None for t in graph.inputs)
    ):
        yield "the model's output does not depend on its input"


def validate_graph(graph: Graph) -> None:
    """Raise a PipelineError of one line with every reason why `graph` cannot be compiled."""
    if obstacles := list(_list_obstacles(graph)):
        raise PipelineError("; ".join(obstacles))
