"""Finds state that is a window of the latest values, so that it can be shifted in place."""

from collections import Counter
from dataclasses import replace

import numpy as np

from pipeline.compiler.fixed_point import INT8_VALUES
from pipeline.compiler.graph import ABSENT, Graph, Operator, Tensor
from pipeline.compiler.shapes import compute_slice_ranges, normalize_axes
from pipeline.compiler.table_fusion import TABLE_KIND

# Its output persists between calls. Each call drops the oldest positions, and appends its input.
# The option `history` is the initial value of the positions that the first call keeps.
SHIFT_KIND = "SHIFT_REGISTER"


def _is_sequence(tensor: Tensor) -> bool:
    """Return whether it is int8, with only one axis over 1 before its channels."""
    return tensor.dtype == "int8" and sum(size > 1 for size in tensor.shape[:-1]) <= 1


def _is_suffix(operator: Operator | None) -> bool:
    """Return whether `operator` selects the last positions of a sequence."""
    if operator is None or not operator.kind.endswith("SLICE"):
        return False
    ranges, shape = compute_slice_ranges(operator), operator.inputs[0].shape
    ends = all((r.stop, r.step) == (size, 1) for r, size in zip(ranges, shape, strict=True))
    return ends and ranges[-1].start == 0


def _create_shift(source: Tensor, window: Tensor, variable: Tensor) -> Operator:
    values = np.full(variable.size, variable.zero_point) if variable.data is None else variable.data
    history = values.ravel()[variable.size + source.size - window.size :]
    return Operator(SHIFT_KIND, (source,), window, options={"history": history})


def _expand_svdf(operator: Operator) -> list[Operator]:
    """An int8 SVDF of rank 1 is a dense layer, a window of its outputs and a depthwise filter."""
    (source, features, times, bias, state), output = operator.inputs, operator.output
    counts = {operator.options["rank"], source.shape[0], len(features.scales), len(times.scales)}
    if state.dtype != "int8" or counts != {1}:
        return [operator]
    assert times.data is not None
    filter_count, length = times.shape
    column = Tensor(output.name, (1, filter_count), state.scales)
    stored = replace(column, zero_point=state.zero_point)
    table = (INT8_VALUES + state.zero_point).astype(np.int8)  # TFLite Micro lets it wrap
    window = replace(stored, shape=(1, 1, length, filter_count))
    weights = replace(times, shape=window.shape, data=times.data.T.reshape(window.shape))
    inputs = (window, weights) if bias is ABSENT else (window, weights, bias)
    return [
        Operator("FULLY_CONNECTED", (source, features), column),
        Operator(TABLE_KIND, (column,), stored, options={"table": table.astype(np.int64)}),
        _create_shift(stored, window, state),
        Operator("DEPTHWISE_CONV_2D", inputs, output, kernel_size=(1, length)),
    ]


def introduce_shift_registers(graph: Graph) -> Graph:
    """Replace each concatenation of old state and new values whose suffix is the next state.

    Converters slice the state either before the concatenation or after it. The replaced
    operators that remain have unused outputs.
    """
    writers = {operator.output: operator for operator in graph.operators}
    reader_counts = Counter(graph.outputs + [item for op in graph.operators for item in op.inputs])

    def skip_suffix(tensor: Tensor) -> list[Tensor]:
        """Return `tensor`, and then the tensor of which it is a suffix, if there is one."""
        return [tensor, writers[tensor].inputs[0]] if _is_suffix(writers.get(tensor)) else [tensor]

    replacements: dict[Tensor, list[Operator]] = {}
    for operator in graph.operators:
        if operator.kind == "SVDF":
            replacements[operator.output] = _expand_svdf(operator)
        if operator.kind != "ASSIGN_VARIABLE":
            continue
        variable, window = operator.output, skip_suffix(operator.inputs[0])[-1]
        join = writers.get(window)
        if not (join and join.kind == "CONCATENATION" and len(join.inputs) == 2):
            continue
        new, history = join.inputs[1], skip_suffix(join.inputs[0])
        read = writers.get(history[-1])
        if (
            read
            and (read.kind, read.inputs) == ("READ_VARIABLE", (variable,))
            and all(reader_counts[tensor] == 1 for tensor in history)
            and _is_sequence(window)
            and -1 not in normalize_axes(join)
            and join.activation == "NONE"
        ):
            replacements[window], replacements[variable] = (
                [_create_shift(new, window, variable)],
                [],
            )
            replacements |= {tensor: [] for tensor in history}
    operators = [part for op in graph.operators for part in replacements.get(op.output, [op])]
    return replace(graph, operators=operators)
