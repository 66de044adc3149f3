"""Appends the layer of a generated function."""

import math
from dataclasses import replace
from typing import Any

from pipeline.compiler.buffers import Buffer, RowView
from pipeline.compiler.graph import Operator
from pipeline.compiler.layer_builder import LayerBuilder
from pipeline.compiler.scalar.kernel import Kernel
from pipeline.compiler.scalar.layer import Scalar


def _append_layer(
    builder: LayerBuilder,
    operator: Operator,
    kernel: Kernel,
    views: dict[int, RowView],
    target: Buffer,
) -> None:
    layer = Scalar(
        name=operator.output.name,
        inputs=[*views.values()],
        output=RowView(target),
        row_count=target.row_count,
        mac_count=operator.mac_count,
        kernel=kernel,
        tensor=operator.output,
        viewed_indices=[*views],
        variables=[*map(builder.get_variable, kernel.variables)],
    )
    builder.layers.append(layer)


def lower_elementwise(
    builder: LayerBuilder, operator: Operator, kernel: Kernel, views: list[RowView], target: Buffer
) -> None:
    """Compute one row per call. Each of `views` has the shape of `target`, in values."""
    buffers, tensors = [*(view.buffer for view in views), target], [*kernel.inputs, operator.output]
    pairs = zip(buffers, tensors, strict=True)
    row_values: dict[str, Any] = {
        "shape": (target.position_count, target.channel_count // operator.output.item_bytes),
        "strides": [(buffer.position_bytes // tensor.item_bytes, 1) for buffer, tensor in pairs],
    }
    if all(strides == (row_values["shape"][1], 1) for strides in row_values["strides"]):
        row_values = {"shape": (math.prod(row_values["shape"]),), "strides": [(1,)] * len(buffers)}
    kernel = replace(kernel, values=kernel.values | row_values)
    _append_layer(builder, operator, kernel, dict(enumerate(views)), target)


def lower_whole_tensor(
    builder: LayerBuilder, operator: Operator, kernel: Kernel, target: Buffer
) -> None:
    """Compute all of the output in one call, from inputs that are each contiguous."""
    views = {
        index: RowView(builder.flatten_tensor(tensor))
        for index, tensor in enumerate(kernel.inputs)
        if tensor.data is None
    }
    _append_layer(builder, operator, kernel, views, target)
