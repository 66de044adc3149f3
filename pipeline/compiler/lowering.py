"""Lowers a graph's operators to layers, each of which computes one row per kernel call."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from pipeline.compiler.affine_requantization import build_addition_fields
from pipeline.compiler.buffers import Buffer, RowView
from pipeline.compiler.channels import OutputChannels
from pipeline.compiler.fixed_point import LANE_COUNT, OutputRange, quantize_multiplier, round_up
from pipeline.compiler.graph import POOL_KINDS, RESHAPE_KINDS, Graph, HwcShape, Operator, Tensor
from pipeline.compiler.layer_builder import LayerBuilder, round_up_position, transpose_shape
from pipeline.compiler.layers import Add, Extremum, Layer, Mul
from pipeline.compiler.lookup_tables import build_softmax_table
from pipeline.compiler.pruning import prune_channels
from pipeline.compiler.scalar.lowering import lower_elementwise, lower_whole_tensor
from pipeline.compiler.scalar.operators import KERNEL_BUILDERS
from pipeline.compiler.shapes import compute_padding, compute_slice_ranges, normalize_axes
from pipeline.compiler.shift_registers import SHIFT_KIND, introduce_shift_registers
from pipeline.compiler.table_fusion import TableFusion
from pipeline.compiler.tiling import HALO_KIND, MAX_ROW_SIZE, tile_sequence
from pipeline.compiler.validation import get_data_inputs, has_simd_kernel, is_image
from pipeline.compiler.window_lowering import (
    Window,
    lower_average_pool,
    lower_convolution,
    lower_dense,
    lower_depthwise,
    lower_max_pool,
    lower_mean,
)

EXTREMUM_KINDS = ("MAXIMUM", "MINIMUM")
MUL_EQUIVALENT_WEIGHT = 390  # a filter with this weight has the accumulator range of a MUL


def _is_convolution(operator: Operator) -> bool:
    has_one_channel = operator.kind == "DEPTHWISE_CONV_2D" and operator.inputs[0].hwc_shape[2] == 1
    return (has_one_channel or operator.kind == "CONV_2D") and has_simd_kernel(operator)


def _get_pad_value(pad: Operator) -> int:
    return int(pad.inputs[2].values.flat[0]) if pad.inputs[2:] else pad.output.zero_point


class _GraphLowering:
    def __init__(self, graph: Graph, stream: bool) -> None:
        self.graph, self.stream, self.builder = graph, stream, LayerBuilder(is_streaming=stream)
        self.fused_pads: dict[Tensor, Operator] = {}  # pads that the next convolutions implement
        self.slice_views: dict[Tensor, RowView] = {}  # slices that can be read in place
        self.tables = TableFusion()
        self.readers: dict[Tensor, list[Operator]] = defaultdict(list)
        for operator in graph.operators:
            for tensor in get_data_inputs(operator):
                self.readers[tensor].append(operator)

    def find_consumers(self, tensor: Tensor) -> list[Operator]:
        """Return the readers of `tensor`, with each reshape or halo replaced by its consumers."""
        consumers = []
        for reader in self.readers[tensor]:
            is_reshape = reader.kind in (*RESHAPE_KINDS, HALO_KIND)
            consumers += self.find_consumers(reader.output) if is_reshape else [reader]
        return consumers

    def is_fusable_pad(self, operator: Operator) -> bool:
        """Return whether `operator` is a pad that its readers' own padding can replace."""
        readers = self.readers[operator.output]
        return (
            operator.kind.startswith("PAD")
            and all(map(has_simd_kernel, [operator, *readers]))
            and operator.output not in self.graph.outputs
            and not any(compute_padding(operator)[2])
            and bool(readers)
            and all("CONV" in reader.kind for reader in readers)
            and _get_pad_value(operator) == operator.output.zero_point
        )

    def choose_input_shape(self, tensor: Tensor) -> HwcShape:
        """Return the input buffer's shape. When streaming, rows are time: the first axis over 1."""
        views = [tensor]
        while (readers := self.readers[views[-1]]) and readers[0].kind in (
            *RESHAPE_KINDS,
            "QUANTIZE",
        ):
            views.append(readers[0].output)
        shapes = [replace(tensor, shape=view.shape).byte_shape for view in views]
        shapes = [transpose_shape(shape, shape[0] == 1) for shape in shapes]
        if self.stream:
            return next((shape for shape in shapes if shape[0] > 1), shapes[0])
        fits_one_row = all(
            operator.output.size <= MAX_ROW_SIZE and operator.dilations == (1, 1)
            for operator in self.graph.operators
        )
        return transpose_shape(shapes[-1], fits_one_row and shapes[-1][1] == 1)

    def choose_position_bytes(self, tensor: Tensor, byte_count: int) -> int:
        """Return `byte_count`, padded to whole vectors unless no consumer needs that."""
        consumers = [
            consumer
            for op in self.find_consumers(tensor)
            for consumer in (self.find_consumers(op.output) if self.is_fusable_pad(op) else [op])
        ]
        can_pack = all(_is_convolution(op) or op.kind == "FULLY_CONNECTED" for op in consumers)
        return byte_count if can_pack or tensor.dtype != "int8" else round_up(byte_count)

    def copy_input(self, index: int) -> None:
        """SIMD kernels read only the arena. An input of another type is read in place."""
        tensor = self.graph.inputs[index]
        shape = self.choose_input_shape(tensor)
        buffer = Buffer("input", shape, shape[2], "input", index=index)
        if tensor.dtype == "int8":
            buffer = self.builder.copy_buffer(buffer, self.choose_position_bytes(tensor, shape[2]))
        self.builder.buffers[tensor] = buffer

    def create_target(self, tensor: Tensor, shape: HwcShape, *, is_flat: bool = False) -> Buffer:
        """Return the buffer for a generated function's output, whose `shape` is in values."""
        shape = (*shape[:2], shape[2] * tensor.item_bytes)
        if tensor in self.graph.outputs and not (self.readers[tensor] or self.stream):
            index = self.graph.outputs.index(tensor)
            target = Buffer(tensor.name, shape, shape[2], "output", index=index)
        else:
            target = Buffer(tensor.name, shape, self.choose_position_bytes(tensor, shape[2]))
        self.builder.buffers[tensor] = target
        if is_flat and target.location == "arena" and tensor.byte_shape != shape:
            view_shape = tensor.byte_shape
            self.builder.buffers[tensor] = Buffer(
                tensor.name, view_shape, view_shape[2], base=target
            )
        return target

    def copy_output(self, index: int) -> None:
        buffer = self.builder.get_buffer(self.graph.outputs[index])
        shape = (1, 1, self.graph.output.size) if self.stream else buffer.shape
        if (buffer.location, buffer.index) != ("output", index):
            self.builder.pack_rows(buffer, Buffer("output", shape, shape[2], "output", index=index))

    def lower_window_operator(self, operator: Operator) -> None:
        builder = self.builder
        window = Window.from_operator(operator, builder, self.fused_pads.get(operator.inputs[0]))
        if operator.kind in POOL_KINDS:
            # A pooling over all rows can produce an output at every step of a stream.
            if window.output_shape[0] == 1:
                window = replace(window, strides=(1, window.strides[1]))
            (lower_max_pool if "MAX" in operator.kind else lower_average_pool)(builder, window)
        elif _is_convolution(operator):
            lower_convolution(builder, window)
        else:
            lower_depthwise(builder, window)

    def broadcast_operand(self, tensor: Tensor, shape: HwcShape, target: HwcShape) -> RowView:
        """Return a view of `tensor`, broadcast from `shape` to `target`. Rows use a stride of 0."""
        builder = self.builder
        if (view := self.slice_views.get(tensor)) and builder.get_buffer(tensor).shape == target:
            return view
        buffer = builder.reshape_tensor(tensor, shape)
        if shape[2] < target[2]:
            buffer = builder.repeat_channels(buffer, target[2])
        if shape[1] < target[1]:
            widened = Buffer(tensor.name, (shape[0], *target[1:]), round_up(target[2]))
            builder.copy_block(RowView(buffer), RowView(widened), widened.shape, step=0)
            buffer = widened
        repeats_row = shape[0] < target[0] or (shape[0] == 1 and tensor.data is not None)
        return RowView(builder.align_buffer(buffer), stride=0 if repeats_row else 1)

    def broadcast_operands(self, operator: Operator) -> tuple[list[RowView], HwcShape]:
        """Return a view of each int8 operand of a binary operator, and their common shape."""
        builder, (left, right), output = self.builder, operator.inputs, operator.output
        # The largest computed operand determines the layout.
        primary = max(left, right, key=lambda tensor: (tensor.data is None, tensor.size))
        if left.size == right.size == output.size:
            left_shape = right_shape = shape = builder.get_buffer(primary).shape
        else:
            is_transposed = builder.is_transposed(primary, output.hwc_shape)
            left_shape, right_shape, shape = (
                transpose_shape(tensor.hwc_shape, is_transposed) for tensor in (left, right, output)
            )
        views = [
            self.broadcast_operand(left, left_shape, shape),
            self.broadcast_operand(right, right_shape, shape),
        ]
        return views, shape

    def lower_binary_operator(self, operator: Operator) -> None:
        builder, (left, right), output = self.builder, operator.inputs, operator.output
        views, shape = self.broadcast_operands(operator)
        if operator.kind in EXTREMUM_KINDS:
            builder.add_layer(Extremum, views, output, shape, is_minimum=operator.kind == "MINIMUM")
            return
        if operator.kind == "ADD":
            builder.add_layer(Add, views, output, shape, constants=build_addition_fields(operator))
            return
        channels = OutputChannels.create_uniform(
            np.full((LANE_COUNT, 1), MUL_EQUIVALENT_WEIGHT),
            left.zero_point * right.zero_point,
            quantize_multiplier(left.scale * right.scale / output.scale),
            OutputRange.from_tensor(output, operator.activation),
        )
        zero_points = [left.zero_point, right.zero_point]
        builder.add_layer(Mul, views, output, shape, channels=channels, zero_points=zero_points)

    def lower_softmax(self, operator: Operator) -> None:
        builder, source = self.builder, operator.inputs[0]
        shape = builder.get_buffer(source).shape
        if shape[2] != source.hwc_shape[2]:
            shape = transpose_shape(source.hwc_shape, builder.is_transposed(source))
        buffer = builder.align_tensor(source, shape)
        builder.add_lookup(buffer, operator.output, build_softmax_table(operator), is_softmax=True)

    def lower_slice(self, operator: Operator) -> None:
        builder, source = self.builder, operator.inputs[0]
        rows, positions, channels = [*[range(1)] * 3, *compute_slice_ranges(operator)][-3:]
        if is_transposed := builder.is_transposed(source):
            rows, positions = positions, rows
        buffer = builder.reshape_tensor(source, transpose_shape(source.hwc_shape, is_transposed))
        target = builder.create_buffer(operator.output, (len(rows), len(positions), len(channels)))
        stride = rows.step if len(rows) > 1 else 1
        view = RowView(buffer, rows.start, stride, first_position=positions.start)
        if (positions.step, channels) == (1, range(buffer.channel_count)) and buffer.is_aligned:
            self.slice_views[operator.output] = view
        runs = [channels] if channels.step == 1 else [range(index, index + 1) for index in channels]
        for run in runs:
            builder.copy_block(
                replace(view, first_channel=run.start),
                RowView(target, first_channel=channels.index(run.start)),
                (*target.shape[:2], len(run)),
                positions.step,
            )

    def copy_inputs_to_offsets(self, operator: Operator, offsets: list[tuple[int, ...]]) -> Buffer:
        """Copy each input to its (row, position, channel) offset in a new output buffer."""
        builder, inputs = self.builder, get_data_inputs(operator)
        output_shape = operator.output.hwc_shape
        is_transposed = any(builder.is_transposed(tensor, output_shape) for tensor in inputs)
        buffers = [
            builder.reshape_tensor(tensor, transpose_shape(tensor.hwc_shape, is_transposed))
            for tensor in inputs
        ]
        output_shape = transpose_shape(output_shape, is_transposed)
        target = builder.create_buffer(operator.output, output_shape)
        for buffer, (row, position, channel) in zip(buffers, offsets, strict=True):
            row, position, _ = transpose_shape((row, position, channel), is_transposed)
            view = RowView(target, row, first_position=position, first_channel=channel)
            builder.copy_block(RowView(buffer), view, buffer.shape)
        return target

    def lower_concatenation(self, operator: Operator) -> None:
        axis_mask = np.array([axis in normalize_axes(operator) for axis in range(-3, 0)])
        extents = [axis_mask * tensor.hwc_shape for tensor in operator.inputs[:-1]]
        self.copy_inputs_to_offsets(operator, np.cumsum([(0, 0, 0), *extents], axis=0).tolist())
        self.builder.apply_activation(operator)

    def lower_scalar_operator(self, operator: Operator) -> None:
        builder, kernel, output = (
            self.builder,
            KERNEL_BUILDERS[operator.kind](operator),
            operator.output,
        )
        if kernel.is_elementwise and len(operator.inputs) == 1 and operator.inputs[0].data is None:
            source = builder.get_buffer(operator.inputs[0])
            shape = (*source.shape[:2], source.channel_count // operator.inputs[0].item_bytes)
            lower_elementwise(
                builder, operator, kernel, [RowView(source)], self.create_target(output, shape)
            )
        elif (
            kernel.is_elementwise
            and len(operator.inputs) == 2
            and output.dtype == "int8"
            and is_image(output)
        ):
            views, shape = self.broadcast_operands(operator)
            lower_elementwise(builder, operator, kernel, views, self.create_target(output, shape))
        else:
            lower_whole_tensor(
                builder,
                operator,
                kernel,
                self.create_target(output, (1, 1, output.size), is_flat=True),
            )

    def lower_variable_access(self, operator: Operator) -> None:
        """Each access copies one row, so no schedule can put an assignment before the read."""
        builder, (source,), output = self.builder, operator.inputs, operator.output
        if operator.kind == "ASSIGN_VARIABLE":
            builder.pack_rows(builder.get_buffer(source), builder.get_variable(output))
            return
        copy, shape = (
            builder.copy_buffer(builder.get_variable(source), output.size_bytes),
            output.byte_shape,
        )
        builder.buffers[output] = Buffer(output.name, shape, shape[2], base=copy)

    def lower_operator(self, operator: Operator) -> None:
        builder, source, output = self.builder, operator.inputs[0], operator.output
        if fused := self.tables.fuse_operator(operator):
            buffer = builder.align_buffer(builder.get_buffer(fused.source))
            builder.add_lookup(buffer, output, fused.values)
            return
        match operator.kind:
            case kind if kind == SHIFT_KIND:
                builder.add_shift_register(operator)
            case kind if kind == HALO_KIND:
                buffer = builder.reshape_tensor(source, source.hwc_shape)
                buffer = builder.repack_buffer(buffer, buffer.position_bytes)
                position_bytes = self.choose_position_bytes(output, buffer.position_bytes)
                position_bytes = min(position_bytes, round_up_position(buffer.channel_count))
                builder.add_halo(buffer, output, operator.options["left"], position_bytes)
            case kind if kind in EXTREMUM_KINDS and output.dtype == "int8" and is_image(output):
                self.lower_binary_operator(operator)
            case "RESHAPE" | "SQUEEZE" | "EXPAND_DIMS":
                builder.buffers[operator.output] = builder.get_buffer(source)
            case "READ_VARIABLE" | "ASSIGN_VARIABLE":
                self.lower_variable_access(operator)
            case _ if not has_simd_kernel(operator):
                self.lower_scalar_operator(operator)
            case "CONV_2D" | "DEPTHWISE_CONV_2D" | "MAX_POOL_2D" | "AVERAGE_POOL_2D":
                self.lower_window_operator(operator)
            case "FULLY_CONNECTED":
                lower_dense(builder, operator)
            case "MEAN":
                lower_mean(builder, Window.from_reduction(operator, builder))
            case "REDUCE_MAX":
                lower_max_pool(builder, Window.from_reduction(operator, builder))
            case "ADD" | "MUL":
                self.lower_binary_operator(operator)
            case "SOFTMAX":
                self.lower_softmax(operator)
            case "SLICE" | "STRIDED_SLICE":
                self.lower_slice(operator)
            case "CONCATENATION":
                self.lower_concatenation(operator)
            case "PAD" | "PADV2" if self.is_fusable_pad(operator):
                self.fused_pads[operator.output] = operator
            case "PAD" | "PADV2":
                offset = tuple(before for before, _ in compute_padding(operator))
                buffer = self.copy_inputs_to_offsets(operator, [offset])
                buffer.fill_value = _get_pad_value(operator)


def lower_graph(graph: Graph, *, stream: bool) -> list[Layer]:
    """Return the layers of a validated graph, without any whose output is unused.

    With one input and one output in int8, the first and the last layer copy them.
    """
    graph = graph if stream else tile_sequence(introduce_shift_registers(prune_channels(graph)))
    lowering = _GraphLowering(graph, stream)
    for index in range(len(graph.inputs)):
        lowering.copy_input(index)
    for operator in graph.operators:
        lowering.lower_operator(operator)
    for index in range(len(graph.outputs)):
        lowering.copy_output(index)
    live_buffers, live_layers = set[Buffer](), []
    for layer in reversed(lowering.builder.layers):
        if layer.output.buffer in live_buffers or layer.output.buffer.location != "arena":
            live_buffers.update(view.buffer.storage for view in layer.inputs)
            live_layers.append(layer)
    return live_layers[::-1]
