"""Removes channels that are constant or unused, as many are in a network trained with weight decay.

The outputs stay exact: each channel's range is bounded over all inputs.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from pipeline.compiler.channels import OutputChannels
from pipeline.compiler.fixed_point import BoolArray, IntArray, requantize
from pipeline.compiler.graph import FILTER_KINDS, POOL_KINDS, RESHAPE_KINDS, Graph, Operator, Tensor
from pipeline.compiler.shapes import compute_padding
from pipeline.compiler.validation import has_simd_kernel


def _is_dense(operator: Operator) -> bool:
    """Return whether it is an int8 filter in which each output channel reads every input one."""
    if operator.kind not in ("CONV_2D", "FULLY_CONNECTED") or not has_simd_kernel(operator):
        return False
    source, weights, *bias = operator.inputs
    has_channels_last = all(t.shape[-1:] == weights.shape[:1] for t in (*bias, operator.output))
    return has_channels_last and source.shape[-1:] == weights.shape[-1:]


def _is_channelwise(operator: Operator) -> bool:
    has_kind = operator.kind in ("DEPTHWISE_CONV_2D", *POOL_KINDS, *RESHAPE_KINDS)
    keeps_depth = operator.inputs[0].shape[-1:] == operator.output.shape[-1:]
    return has_kind and has_simd_kernel(operator) and keeps_depth and bool(operator.output.shape)


def _include_padding(operator: Operator, bounds: IntArray) -> IntArray:
    if operator.kind == "FULLY_CONNECTED" or not np.any(compute_padding(operator)):
        return bounds
    zero_point = operator.inputs[0].zero_point
    return np.stack([bounds[0].clip(max=zero_point), bounds[1].clip(min=zero_point)])


def _bound_filter(operator: Operator, bounds: IntArray) -> IntArray:
    """Return the minimum and maximum of each output channel, given those of the input's."""
    weights, bounds = operator.inputs[1].values, _include_padding(operator, bounds)
    products = np.sort([weights * bounds[0], weights * bounds[1]], 0)
    if operator.kind == "DEPTHWISE_CONV_2D":
        weights, products = weights.swapaxes(0, 3), products.swapaxes(1, 4)
    channels = OutputChannels.from_operator(operator, weights)
    sums = products.reshape(2, channels.count, -1).sum(2) + channels.bias
    outputs = requantize(sums, channels.multiplier, channels.shift)
    wraps = np.abs(sums).max(0) << channels.shift.clip(min=0) >= 2**31
    return np.where(wraps, [[-128], [127]], channels.output_range.offset_and_clamp(outputs))


def _select_channels(tensor: Tensor, is_kept: BoolArray, axis: int = -1) -> Tensor:
    """Return `tensor` with the kept indices of `axis`. Its scales must be per tensor or there."""
    shape = list(tensor.shape)
    shape[axis] = int(is_kept.sum())
    data = None if tensor.data is None else tensor.data.compress(is_kept, axis)
    scales = tensor.scales[is_kept] if len(tensor.scales) == len(is_kept) else tensor.scales
    return replace(tensor, shape=tuple(shape), data=data, scales=scales)


def _prune_chain(chain: list[Operator], bounds: IntArray) -> list[Operator]:
    """Prune the channels between two dense filters. `bounds` are those of the last one's input."""
    *producers, consumer = chain
    source, weights, *bias = consumer.inputs
    low, high = _include_padding(consumer, bounds)
    columns = weights.values.reshape(weights.shape[0], -1, source.shape[-1])
    is_kept = (low < high) & columns.any((0, 1))
    is_kept[is_kept.argmax()] = True
    offsets = columns.sum(1) @ ((low - source.zero_point) * ~is_kept)
    offsets += bias[0].values.ravel() if bias else 0
    if is_kept.all() or np.abs(offsets).max() >= 2**31:
        return chain
    pruned, source = [], chain[0].inputs[0]
    for operator in producers:
        constants = operator.inputs[1:] if operator.kind in FILTER_KINDS else ()
        axes = 0 if operator is chain[0] else -1, -1
        inputs = [
            _select_channels(item, is_kept, axis)
            for item, axis in zip(constants, axes, strict=False)
        ]
        output = _select_channels(operator.output, is_kept)
        pruned.append(replace(operator, inputs=(source, *inputs), output=output))
        source = output
    weights = replace(_select_channels(weights, is_kept), scales=weights.scales)
    inputs = [source, weights, Tensor.from_array("bias", offsets.astype(np.int32))]
    return [*pruned, replace(consumer, inputs=tuple(inputs))]


def prune_channels(graph: Graph) -> Graph:
    """Prune each chain of a dense filter, channelwise operators and another dense filter."""
    reader_counts = Counter(graph.outputs + [item for op in graph.operators for item in op.inputs])
    bounds: dict[Tensor, IntArray] = {}
    chains: dict[Tensor, list[int]] = {}  # the indices of the operators that lead to a tensor
    complete_chains = []
    for index, operator in enumerate(graph.operators):
        if not (_is_dense(operator) or _is_channelwise(operator)):
            continue
        source, output = operator.inputs[0], operator.output
        known = bounds.get(source, np.tile([[-128], [127]], source.shape[-1]))
        chain = chains.get(source) if reader_counts[source] == 1 else None
        if operator.kind in FILTER_KINDS:
            bounds[output] = _bound_filter(operator, known)
        elif operator.activation == "NONE":
            bounds[output] = known
        if _is_dense(operator):
            complete_chains += [([*chain, index], known)] if chain else []
            chains[output] = [index]
        elif chain:
            chains[output] = [*chain, index]
    operators = list(graph.operators)
    # From the last to the first, because removing a filter's outputs can leave its inputs unused.
    for indices, known in reversed(complete_chains):
        pruned = _prune_chain([operators[index] for index in indices], known)
        for index, operator in zip(indices, pruned, strict=True):
            operators[index] = operator
    return replace(graph, operators=operators)
