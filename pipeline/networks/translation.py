"""Translates a torch.fx graph of ordinary PyTorch operations to the layers in layers.py.

The translated activations are always [batch, channel, time, frequency]. Reshapes and transposes
create no layer: they only change the record of which axes each of the user's dimensions holds.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, fx, nn

from pipeline.common.errors import PipelineError
from pipeline.networks.layers import Add, Conv, Crop, GlobalAveragePool, MaxPool, Network, Pad
from pipeline.networks.tracing import Operation, find_tensor, list_operations

CHANNEL, TIME, FREQUENCY = 1, 2, 3
type Axes = tuple[int, ...]
SUPPORTED_SUMMARY = (
    "Conv1d, Conv2d, Linear, BatchNorm after those, ReLU after those or an addition, max pooling, "
    "global average and max pooling, Dropout, Identity, reshapes, slices and residual addition"
)


class TranslatedNetwork(Network):
    """Layers in execution order, each of which reads the input or earlier layers' outputs."""

    window_frame_count: int
    receptive_field: int  # in frames; less than the window if a stride leaves a remainder

    def __init__(self) -> None:
        super().__init__()
        self.input_indices: list[list[int]] = []  # 0 is the input, and n the nth layer's output

    def forward(self, input: Tensor) -> Tensor:
        outputs = [input]
        for layer, indices in zip(self, self.input_indices, strict=True):
            outputs.append(layer(*(outputs[index] for index in indices)))
        return outputs[-1]


class _UnsupportedError(Exception):
    """Its message is the reason why one operation cannot be translated."""


def _require_supported(condition: object, reason: str) -> None:
    if not condition:
        raise _UnsupportedError(reason)


@dataclass
class _Activation:
    """A tensor of the user's module, as a view of an output of the translated network."""

    output_index: int
    shape: Sequence[int]  # of that output
    dimensions: list[Axes]  # the axes flattened into each dimension after the batch
    receptive_field: int = 1  # in frames
    stride: int = 1  # frames between time steps
    is_nonnegative: bool = False
    relu_target: Conv | Add | None = None  # the layer that can absorb a following ReLU
    norm_target: Conv | None = None  # the layer that can absorb a following BatchNorm

    def __post_init__(self) -> None:
        # Axes of size 1 are omitted, since reshapes add and remove them freely.
        self.dimensions = [
            tuple(axis for axis in axes if self.shape[axis] > 1) for axes in self.dimensions
        ]

    def get_size(self, axes: Axes) -> int:
        return math.prod(self.shape[axis] for axis in axes)

    def find_window_axes(self, dimension_count: int) -> list[int]:
        """Return the axis along which a window slides in each dimension after the channels."""
        _require_supported(
            len(self.dimensions) == dimension_count + 1,
            f"its input has {len(self.dimensions) + 1} dimensions, expected {dimension_count + 2}",
        )
        unused_axes = [axis for axis in (FREQUENCY, TIME) if self.shape[axis] == 1]
        window_axes: list[int] = []
        for axes in self.dimensions[1:]:
            axes = (unused_axes.pop(),) if unused_axes and not axes else axes
            _require_supported(
                axes in ((TIME,), (FREQUENCY,)), "its window must slide over time or frequency"
            )
            window_axes += axes
        return window_axes


def _expand_option(value: int | Sequence[int], count: int) -> list[int]:
    values = [value] if isinstance(value, int) else list(value)
    return values * count if len(values) == 1 else values


def _order_by_axis[Value](
    axes: Sequence[int], values: Sequence[Value], default: Value
) -> tuple[Value, Value]:
    """Return the values for time and frequency."""
    by_axis = dict(zip(axes, values, strict=True))
    return by_axis.get(TIME, default), by_axis.get(FREQUENCY, default)


def _arrange_weight(weight: Tensor, axes: Sequence[int], sizes: Sequence[int]) -> Tensor:
    """Convert [output, ...], with `axes` of `sizes`, to [output, channel, time, frequency]."""
    missing_axes = [axis for axis in (CHANNEL, TIME, FREQUENCY) if axis not in axes]
    weight = weight.reshape(len(weight), *sizes, *[1] * len(missing_axes))
    return weight.movedim((1, 2, 3), (*axes, *missing_axes))


class _Translator:
    def __init__(self, stream: bool) -> None:
        self.stream, self.network = stream, TranslatedNetwork()
        self.parameter_ids: set[int] = set()
        self.padded_operations: list[Operation] = []  # that prevent streaming

    def require_valid_options(self, operation: Operation) -> None:
        """Check what does not depend on the input, which is unknown after an unsupported layer."""
        _require_supported(operation.kind, "")
        options = operation.options
        for key, expected in ("padding_mode", "zeros"), ("track_running_stats", True), ("alpha", 1):
            actual = options.get(key, expected)
            _require_supported(actual == expected, f"{key} is {actual!r}, expected {expected!r}")
        dilation = options.get("dilation", 1)
        _require_supported(
            max(_expand_option(dilation, 1)) == 1, f"dilation is {dilation}, expected 1"
        )
        if (group_count := options.get("groups", 1)) > 1:
            _require_supported(
                group_count == options["in_channels"] == options["out_channels"],
                f"groups is {group_count}, expected 1 or equal to in_channels and out_channels",
            )
        for parameter in () if operation.module is None else operation.module.parameters():
            _require_supported(parameter.requires_grad, "its parameters are frozen")
            _require_supported(
                id(parameter) not in self.parameter_ids, "its parameters are used twice"
            )
            self.parameter_ids.add(id(parameter))

    def add_layer(
        self,
        operation: Operation,
        layer: nn.Module,
        sources: list[_Activation],
        dimensions: list[Axes] | None = None,
    ) -> _Activation:
        """Append `layer`, and return its output, by default with the dimensions of its input."""
        network, source = self.network, sources[0]
        network.add_module(f"{len(network)}_{operation.name.replace('.', '_')}", layer)
        network.input_indices.append([activation.output_index for activation in sources])
        shape = layer.eval()(*(torch.zeros(activation.shape) for activation in sources)).shape
        if isinstance(layer, Conv | MaxPool):
            step_count, stride = layer.kernel_size[0] - 1, layer.strides[0]
        else:
            step_count, stride = source.shape[TIME] - shape[TIME], 1
        receptive_field = max(activation.receptive_field for activation in sources)
        return _Activation(
            len(network),
            shape,
            source.dimensions if dimensions is None else dimensions,
            receptive_field + step_count * source.stride,
            source.stride * stride,
            source.is_nonnegative and not isinstance(layer, Conv | Add),
            layer if isinstance(layer, Conv | Add) else None,
            layer if isinstance(layer, Conv) else None,
        )

    def check_time_padding(self, operation: Operation, margins: tuple[int, int]) -> None:
        if self.stream and any(margins):
            self.padded_operations.append(operation)

    def create_conv(self, operation: Operation, weight: Tensor, **options: Any) -> Conv:
        """Return a layer with `weight`, and with the bias of the operation's module, if any."""
        in_channels = len(weight) if options.get("depthwise") else weight.shape[CHANNEL]
        kernel_size = weight.shape[TIME], weight.shape[FREQUENCY]
        layer = Conv(in_channels, len(weight), kernel_size, batch_norm=False, **options)
        layer.conv.weight.copy_(weight)
        layer.conv.bias = operation.module.bias
        return layer

    def translate_convolution(self, operation: Operation, source: _Activation) -> _Activation:
        """Frequency that was flattened into the channels becomes a kernel that covers it."""
        conv, input_axes = operation.module, source.dimensions[0]
        axes, is_depthwise = source.find_window_axes(len(conv.kernel_size)), conv.groups > 1
        _require_supported(
            not is_depthwise or input_axes == (CHANNEL,), "it is depthwise over flattened axes"
        )
        sizes = [1] if is_depthwise else [source.shape[axis] for axis in input_axes]
        weight = _arrange_weight(conv.weight, [*input_axes, *axes], [*sizes, *conv.kernel_size])
        same_margins = tuple(((size - 1) // 2, size // 2) for size in weight.shape[TIME:])
        if conv.padding == "same":
            pairs = [same_margins[axis - TIME] for axis in axes]
        else:
            padding = _expand_option(0 if conv.padding == "valid" else conv.padding, len(axes))
            pairs = [(size, size) for size in padding]
        margins, strides = _order_by_axis(axes, pairs, (0, 0)), _order_by_axis(axes, conv.stride, 1)
        self.check_time_padding(operation, margins[0])
        # With a stride, TFLite's SAME padding is not symmetric as PyTorch's is.
        is_padded = any(map(any, margins))
        is_same = is_padded and margins == same_margins and strides == (1, 1)
        if is_padded and not is_same:
            source = self.add_layer(operation, Pad(margins), [source])
        layer = self.create_conv(
            operation, weight, strides=strides, same_padding=is_same, depthwise=is_depthwise
        )
        return self.add_layer(operation, layer, [source], [(CHANNEL,), *((axis,) for axis in axes)])

    def translate_linear(self, operation: Operation, source: _Activation) -> _Activation:
        """A Linear is a convolution whose kernel covers the axes in the last dimension."""
        *leading_dimensions, axes = source.dimensions
        _require_supported(
            source.get_size((CHANNEL,)) == 1 or CHANNEL in axes,
            "its input's last dimension must hold the channels",
        )
        weight = _arrange_weight(
            operation.module.weight, axes, [source.shape[axis] for axis in axes]
        )
        layer = self.create_conv(operation, weight)
        return self.add_layer(operation, layer, [source], [*leading_dimensions, (CHANNEL,)])

    def translate_batch_norm(self, operation: Operation, source: _Activation) -> _Activation:
        layer, norm = source.norm_target, operation.module
        if layer is None:
            raise _UnsupportedError(
                "it must directly follow a convolution or Linear, as its only reader"
            )
        _require_supported(
            set(source.dimensions[0]) <= {CHANNEL} and norm.num_features == source.shape[CHANNEL],
            "its input's dimension 1 must be the channels",
        )
        layer.norm = nn.BatchNorm2d(norm.num_features, norm.eps, norm.momentum)
        layer.norm.weight, layer.norm.bias = norm.weight, norm.bias
        layer.norm.load_state_dict(norm.state_dict())
        return replace(source, norm_target=None)

    def translate_relu(self, _: Operation, source: _Activation) -> _Activation:
        if source.relu_target:
            source.relu_target.relu = True
        _require_supported(
            source.relu_target or source.is_nonnegative,
            "it must follow a convolution, Linear or addition, as its only reader",
        )
        return replace(source, is_nonnegative=True, norm_target=None)

    def translate_addition(self, operation: Operation, *sources: _Activation) -> _Activation:
        _require_supported(
            len(sources) == 2
            and sources[0].shape == sources[1].shape
            and sources[0].dimensions == sources[1].dimensions,
            "it must add two activations with the same shape and order of axes",
        )
        return self.add_layer(operation, Add(relu=False), list(sources))

    def translate_max_pool(self, operation: Operation, source: _Activation) -> _Activation:
        options, count = operation.options, 2 if "2d" in operation.type_name else 1
        axes = source.find_window_axes(count)
        sizes = _expand_option(options["kernel_size"], count)
        strides = _expand_option(options.get("stride") or sizes, count)
        paddings = _expand_option(options.get("padding", 0), count)
        output = find_tensor(operation.output)
        assert output is not None
        # The trailing margin is what the last window covers, which includes that of ceil_mode.
        pairs = [
            (padding, max((length - 1) * stride + size - padding - source.shape[axis], 0))
            for axis, size, stride, padding, length in zip(
                axes, sizes, strides, paddings, output.shape[2:], strict=True
            )
        ]
        margins = _order_by_axis(axes, pairs, (0, 0))
        self.check_time_padding(operation, margins[0])
        dimensions = [source.dimensions[0], *((axis,) for axis in axes)]
        if any(map(any, margins)):
            # Zeros change no maximum of values that are not negative.
            _require_supported(source.is_nonnegative, "padding and ceil_mode need a ReLU before it")
            source = self.add_layer(operation, Pad(margins), [source])
        layer = MaxPool(_order_by_axis(axes, sizes, 1), _order_by_axis(axes, strides, 1))
        pooled = self.add_layer(operation, layer, [source], dimensions)
        return replace(pooled, relu_target=source.relu_target)  # ReLU commutes with a maximum

    def reduce_dimensions(
        self, operation: Operation, source: _Activation, indices: Sequence[int]
    ) -> _Activation:
        """Average, or take the maximum of, `source.dimensions` at `indices`, and keep them."""
        axes = tuple(sorted(axis for index in indices for axis in source.dimensions[index]))
        _require_supported(CHANNEL not in axes, "it must reduce time or frequency, not channels")
        if not axes:
            return source
        if "max" not in operation.type_name.lower():
            return self.add_layer(operation, GlobalAveragePool(axes), [source])
        layer = MaxPool(_order_by_axis(axes, [source.shape[axis] for axis in axes], 1), (1, 1))
        return replace(self.add_layer(operation, layer, [source]), relu_target=source.relu_target)

    def translate_global_pool(self, operation: Operation, source: _Activation) -> _Activation:
        output = find_tensor(operation.output)
        assert output is not None
        sizes = output.shape[1:]
        indices = [
            index
            for index, size in enumerate(sizes)
            if size != source.get_size(source.dimensions[index])
        ]
        _require_supported(
            all(sizes[index] == 1 for index in indices),
            f"its output size is {list(sizes[1:])}, expected 1",
        )
        return self.reduce_dimensions(operation, source, indices)

    def translate_average_pool(self, operation: Operation, source: _Activation) -> _Activation:
        count = 2 if "2d" in operation.type_name else 1
        sizes = _expand_option(operation.options["kernel_size"], count)
        _require_supported(
            not any(_expand_option(operation.options.get("padding", 0), count))
            and sizes == [*map(source.get_size, source.dimensions[-count:])],
            "average pooling must be global",
        )
        return self.translate_global_pool(operation, source)

    def translate_reduction(self, operation: Operation, source: _Activation) -> _Activation:
        options, rank = operation.options, len(source.dimensions) + 1
        dim: Any = options.get("dim", options.get("axis"))
        _require_supported(isinstance(dim, int | tuple | list), "it needs the argument dim")
        indices = [index % rank - 1 for index in _expand_option(dim, 1)]
        _require_supported(-1 not in indices, "it reduces the batch")
        reduced = self.reduce_dimensions(operation, source, indices)
        if options.get("keepdim") or options.get("keepdims"):
            return reduced
        dimensions = [axes for index, axes in enumerate(reduced.dimensions) if index not in indices]
        return replace(reduced, dimensions=dimensions)

    def translate_dropout(self, operation: Operation, source: _Activation) -> _Activation:
        if operation.module is None and not operation.options.get("training", True):
            return source
        drops_channels = operation.type_name.endswith(("1d", "2d"))
        _require_supported(
            not drops_channels
            or (source.dimensions[0] == (CHANNEL,) and len(source.dimensions) > 1),
            "its input must be [batch, channel, ...]",
        )
        layer = (nn.Dropout2d if drops_channels else nn.Dropout)(operation.options.get("p", 0.5))
        return replace(self.add_layer(operation, layer, [source]), relu_target=source.relu_target)

    def translate_reshape(self, operation: Operation, source: _Activation) -> _Activation:
        pending_axes, dimensions = [axis for axes in source.dimensions for axis in axes], []
        for size in operation.output.shape[1:]:
            axes: Axes = ()
            while pending_axes and source.get_size(axes) < size:
                axes += (pending_axes.pop(0),)
            _require_supported(source.get_size(axes) == size, "it splits an axis")
            dimensions.append(axes)
        _require_supported(not pending_axes, "it changes the batch dimension")
        return replace(source, dimensions=dimensions)

    def translate_transpose(self, operation: Operation, source: _Activation) -> _Activation:
        options, order = operation.options, list(range(len(source.dimensions) + 1))
        if operation.type_name == "transpose":
            first, second = options["dim0"], options["dim1"]
            order[first], order[second] = order[second], order[first]
        else:
            dims = options.get("dims", operation.arguments)
            order = [order[index] for index in (dims if isinstance(dims[0], int) else dims[0])]
        _require_supported(order[0] == 0, "it moves the batch dimension")
        return replace(source, dimensions=[source.dimensions[index - 1] for index in order[1:]])

    def translate_index(self, operation: Operation, source: _Activation) -> _Activation:
        index = operation.options["index"]
        items = list(index) if isinstance(index, tuple) else [index]
        _require_supported(
            all(item is None or item is ... or isinstance(item, int | slice) for item in items),
            f"its index is {index!r:.40}, expected integers and slices",
        )
        items += [] if ... in items else [...]
        omitted_count = len(source.dimensions) + 2 - sum(item is not None for item in items)
        ellipsis_index = items.index(...)
        items[ellipsis_index : ellipsis_index + 1] = [slice(None)] * omitted_count
        _require_supported(items[0] == slice(None), "it indexes the batch")
        pending_dimensions, dimensions, margins = source.dimensions[:], [], {}
        for item in items[1:]:
            axes = () if item is None else pending_dimensions.pop(0)
            dimensions += [] if isinstance(item, int) else [axes]
            size = source.get_size(axes)
            bounds = slice(item, item + 1 or None) if isinstance(item, int) else item or slice(None)
            if len(selected := range(size)[bounds]) < size:
                _require_supported(
                    axes in ((TIME,), (FREQUENCY,)) and selected.step == 1 and selected,
                    "it must select a range of time or frequency, with step 1",
                )
                margins[axes[0]] = selected.start, size - selected.stop
        if not margins:
            return replace(source, dimensions=dimensions)
        layer = Crop(_order_by_axis(list(margins), list(margins.values()), (0, 0)))
        return replace(
            self.add_layer(operation, layer, [source], dimensions), relu_target=source.relu_target
        )


def _raise_on_errors(
    errors: list[tuple[Operation, str]], padded_operations: list[Operation]
) -> None:
    messages = []
    if errors:
        descriptions = dict.fromkeys(
            f"{operation.name} ({operation.type_name}{reason and ': '}{reason})"
            for operation, reason in errors
        )
        messages.append(
            f"unsupported layers: {', '.join(descriptions)}; supported: {SUPPORTED_SUMMARY}"
        )
    if padded_operations:
        names = ", ".join(
            f"{operation.name} ({operation.type_name})" for operation in padded_operations
        )
        messages.append(
            f"layers padded in time cannot follow a streaming front end: {names}; "
            "set their padding in time to 0, or use frontend.kind spectrogram or spectral"
        )
    if messages:
        raise PipelineError("; ".join(messages))


@torch.no_grad()
def translate_graph(
    root: nn.Module, graph: fx.Graph, example: Tensor, *, stream: bool
) -> TranslatedNetwork:
    """Return a network that computes what `graph` does. It takes over some of `root`'s parameters.

    Args:
        example: Features [batch, feature, frame], with a batch of at least 2.
        stream: Whether padding in time is an error.

    Raises:
        PipelineError: Operations are unsupported or padded in time. It names all of them.
    """
    operations, translator = list_operations(root, graph, example), _Translator(stream)
    network, (_, feature_count, frame_count) = translator.network, example.shape
    convs = [
        operation.module for operation in operations.values() if operation.kind == "convolution"
    ]
    network.has_frequency_axis = (
        bool(convs) and isinstance(convs[0], nn.Conv2d) and convs[0].in_channels == 1
    )
    if network.has_frequency_axis:
        features = _Activation(0, (1, 1, frame_count, feature_count), [(FREQUENCY,), (TIME,)])
    else:
        features = _Activation(0, (1, feature_count, frame_count, 1), [(CHANNEL,), (TIME,)])
    read_counts = Counter(
        node for operation in operations.values() for node in operation.input_nodes
    )
    activations: dict[fx.Node, _Activation | None] = {}  # None if unknown, after an error
    errors: list[tuple[Operation, str]] = []
    output: _Activation | None = None
    for node, operation in operations.items():
        sources, output = [activations[source] for source in operation.input_nodes], None
        inputs = [operations[source].output for source in operation.input_nodes]
        try:
            if node.op == "placeholder":
                output = features
            elif operation.kind == "index" and inputs and not isinstance(inputs[0], Tensor):
                # This selects from a tuple, such as the values and indices of a maximum.
                output = sources[0]
                is_first = operation.output is inputs[0][0]
                _require_supported(is_first or not output, "it selects the indices of a maximum")
            else:
                translator.require_valid_options(operation)
                _require_supported(not node.meta["is_frozen"], "it is frozen by no_grad or eval")
                if sources and all(sources):
                    output = getattr(translator, f"translate_{operation.kind}")(operation, *sources)
        except _UnsupportedError as error:
            errors.append((operation, str(error)))
            # Assuming that an unchanged shape means an unchanged layout finds later errors too.
            if inputs and getattr(inputs[0], "shape", 0) == getattr(operation.output, "shape", 1):
                output = sources[0] and replace(sources[0], relu_target=Add(relu=False))
        if output and read_counts[node] > 1:  # fusing a layer would change the other readers' input
            output = replace(output, relu_target=None, norm_target=None)
        activations[node] = output
    _raise_on_errors(errors, translator.padded_operations)
    if not (output and output.dimensions == [(CHANNEL,)] and list(network.parameters())):
        raise PipelineError("the logits must be the output channels of a Linear or a convolution")
    network.window_frame_count, network.receptive_field = frame_count, output.receptive_field
    return network
