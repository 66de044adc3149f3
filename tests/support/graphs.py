"""Seeded random int8 graphs, which use every supported operator.

Output scales are calibrated on TFLite Micro's outputs, so that no layer saturates or collapses.
"""

import numpy as np

from pipeline.compiler.graph import Graph, Operator, Tensor
from pipeline.compiler.reference_interpreter import ReferenceInterpreter
from pipeline.compiler.shapes import infer_output_shape
from pipeline.compiler.tflite import write_tflite

CHANNEL_COUNTS = [1, 2, 3, 4, 7, 8, 12, 16, 17, 24, 32, 40, 64]
ACTIVATIONS = ["NONE", "NONE", "RELU", "RELU", "RELU6", "RELU_N1_TO_1"]


def create_tensor(name, shape, scales, zero_point=0, data=None):
    scales = np.atleast_1d(scales).astype(np.float32)
    return Tensor(name, tuple(map(int, shape)), scales, int(zero_point), data)


def create_index_tensor(values):
    data = np.array(values, np.int32)
    return Tensor("indices", data.shape, np.zeros(0, np.float32), data=data)


def generate_inputs(tensor, count, seed=0):
    """Return [count, tensor.size]: all -128, all 127, and then noise of several amplitudes."""
    rng = np.random.default_rng(seed)
    noise = rng.uniform(-1, 1, (count, tensor.size)) * rng.choice([30, 127, 400], (count, 1))
    noise[:2] = [[-128], [127]]
    return noise.clip(-128, 127).astype(np.int8)


class GraphBuilder:
    """Appends operators after `output`, the latest tensor.

    With `stream`, nothing is padded in time, which is the first axis after the batch.
    """

    def __init__(self, seed, shape=None, stream=False):
        self.rng, self.stream, self.operators = np.random.default_rng(seed), stream, []
        height, width = self.rng.integers(1, 14, 2) * (1, self.rng.random() > 0.25)
        width = max(width, 1) * (4 if seed % 4 == 3 else 1)  # wider than one batch
        shape = shape or (1, height + 24 * stream, width, self.choose_item(CHANNEL_COUNTS))
        zero_point = self.choose_item([-128, -7, 0, 127])
        self.output = self.input = create_tensor("input", shape, 0.05, zero_point)

    def choose_item(self, choices):
        return choices[self.rng.integers(len(choices))]

    @property
    def graph(self):
        return Graph.from_operators(self.input, list(self.operators))

    def create_constant(self, shape):
        data = self.rng.integers(-128, 128, shape).astype(np.int8)
        zero_point = self.rng.integers(-128, 128)
        return create_tensor("constant", shape, self.output.scale, zero_point, data)

    def add_operator(self, kind, inputs, shape=None, scale=None, zero_point=None, **fields):
        """Append an operator. Without `scale`, its output is quantized as its first input is."""
        shape = shape or infer_output_shape(Operator(kind, tuple(inputs), inputs[0], **fields))
        if scale is None:
            scale, zero_point = inputs[0].scale, inputs[0].zero_point
        self.output = create_tensor(f"{kind}_{len(self.operators)}", shape, scale, zero_point)
        self.operators.append(Operator(kind, tuple(inputs), self.output, **fields))
        return self.output

    def add_calibrated_operator(self, kind, inputs, initial_scale, shape=None, **fields):
        """Append an operator with a scale at which its output spans most of int8."""
        probe_scale = 8 * initial_scale
        self.add_operator(kind, inputs, shape, probe_scale, 0, **fields | {"activation": "NONE"})
        interpreter = ReferenceInterpreter(write_tflite(self.graph))
        outputs = interpreter.run_batch(generate_inputs(self.input, 6)[2:]).astype(float)
        self.operators.pop()
        scale = probe_scale * max(np.sqrt(np.mean(outputs**2)), 0.5) / self.rng.uniform(25, 70)
        zero_point = self.choose_item([-128, -128, 0, self.rng.integers(-100, 100)])
        if fields.get("activation") in ("RELU6", "RELU_N1_TO_1"):
            scale = min(scale, 0.04)
        return self.add_operator(kind, inputs, shape, scale, zero_point, **fields)

    def sample_window(self, allow_dilation):
        sizes = self.output.shape[1:3]
        kernel_size = [min(self.choose_item([1, 1, 2, 3, 3, 3, 4, 5, 10]), size) for size in sizes]
        if self.rng.random() < 0.3 and min(sizes) > 2:
            kernel_size = [3, 3]
        dilations = []
        for size, kernel in zip(sizes, kernel_size, strict=True):
            dilation = self.choose_item([1, 1, 1, 1, 2, 3]) if allow_dilation else 1
            dilations.append(max(min(dilation, (size - 1) // max(kernel - 1, 1)), 1))
        return {
            "kernel_size": tuple(kernel_size),
            "strides": tuple(self.choose_item([1, 1, 1, 2, 2, 3]) for _ in sizes),
            "dilations": tuple(dilations),
            "same_padding": self.rng.random() < 0.5 and not (self.stream and kernel_size[0] > 1),
            "activation": self.choose_item(ACTIVATIONS),
        }

    def add_filter(self, kind, weight_shape, channel_count, output_shape=None, **fields):
        source = self.output
        weights = self.rng.normal(0, self.choose_item([20, 50, 200]), weight_shape).clip(-127, 127)
        decades = self.choose_item([0, 0.3, 0.3, 1, 3]) * (channel_count > 1)  # among the scales
        scales = 0.01 * 10 ** -self.rng.uniform(0, decades, channel_count if decades else 1)
        fan_in = weights.size / channel_count
        axes = (0, 1, 2) if kind.startswith("DEPTHWISE") else tuple(range(1, len(weight_shape)))
        bias = self.rng.normal(0, 2000 * fan_in**0.5, channel_count)
        bias += source.zero_point * weights.sum(axes)
        inputs = [
            source,
            create_tensor("weights", weight_shape, scales, data=weights.astype(np.int8)),
        ]
        if kind != "FULLY_CONNECTED" or self.rng.random() < 0.8:
            bias_scales = source.scale * scales.astype(np.float32)
            inputs.append(
                create_tensor("bias", bias.shape, bias_scales, data=bias.astype(np.int32))
            )
        initial_scale = source.scale * 0.01 * 30 * fan_in**0.5
        return self.add_calibrated_operator(kind, inputs, initial_scale, output_shape, **fields)

    def add_convolution(self, channel_count=None, **window):
        window, depth = self.sample_window(allow_dilation=True) | window, self.output.shape[3]
        channel_count = channel_count or self.choose_item(CHANNEL_COUNTS)
        group_count = 2 if depth % 2 == channel_count % 2 == 0 and self.rng.random() < 0.1 else 1
        weight_shape = channel_count, *window["kernel_size"], depth // group_count
        self.add_filter("CONV_2D", weight_shape, channel_count, **window)

    def add_depthwise(self, **window):
        window, depth = self.sample_window(allow_dilation=True) | window, self.output.shape[3]
        channel_count = depth * (self.choose_item([1, 1, 1, 2, 3, 8]) if depth < 20 else 1)
        weight_shape = 1, *window["kernel_size"], channel_count
        self.add_filter("DEPTHWISE_CONV_2D", weight_shape, channel_count, **window)

    def add_dense(self):
        unit_count, flatten = self.choose_item(CHANNEL_COUNTS), self.rng.random() < 0.5
        *shape, depth = (1, 1, 1, self.output.size) if flatten else self.output.shape
        output_shape, activation = (np.prod(shape), unit_count), self.choose_item(ACTIVATIONS)
        self.add_filter(
            "FULLY_CONNECTED", (unit_count, depth), unit_count, output_shape, activation=activation
        )
        self.add_reshape((*shape, unit_count))

    def add_pooling(self):
        window = self.sample_window(allow_dilation=False)
        window["activation"] = self.choose_item(["NONE"] * 4 + ACTIVATIONS)
        kind = self.choose_item(["MAX_POOL_2D", "AVERAGE_POOL_2D"])
        self.add_operator(kind, [self.output], **window)

    def add_reduction(self, axes, kind="MEAN"):
        source = self.output
        shape = tuple(1 if axis in np.mod(axes, 4) else source.shape[axis] for axis in range(4))
        new_scale = source.scale * self.rng.uniform(0.4, 1.2)
        scale = new_scale if kind == "MEAN" and self.rng.random() < 0.7 else None
        inputs, options = [source, create_index_tensor(axes)], {"keepDims": True}
        return self.add_operator(kind, inputs, shape, scale, source.zero_point, options=options)

    def add_random_reduction(self):
        axes = self.choose_item([[1, 2], [1, 2], [2, 1], [1], [2], [-1], [2, 3], [1, 3]])
        self.add_reduction(axes, self.choose_item(["MEAN", "REDUCE_MAX"]))

    def add_binary_operator(self):
        """Append an ADD or MUL with a constant, a broadcast reduction or a convolution branch."""
        left, variant = self.output, self.rng.integers(4)
        if variant == 0:
            width, depth = left.shape[2:]
            shapes = [(), (depth,), (1, 1, width, 1), (width, depth), left.shape]
            right = self.create_constant(self.choose_item(shapes[: 5 - self.stream]))
        elif variant == 1:
            axis_choices = [[2], [3], [1, 2], [1]][: 4 - 2 * self.stream]
            right = self.add_reduction(self.choose_item(axis_choices))
        else:
            height = min(3, left.shape[1]) if self.stream else 1
            window = {"strides": (1, 1), "dilations": (1, 1), "same_padding": not self.stream}
            window |= {"kernel_size": (height, 1)} if self.stream else {}
            self.add_convolution(left.shape[3], **window)
            right, begin = self.output, self.rng.integers(height)
            if self.stream:
                bounds = map(create_index_tensor, ([0, begin, 0, 0], right.shape))
                left = self.add_operator("SLICE", [left, *bounds])
        kind = self.choose_item(["ADD", "ADD", "MUL"])
        inputs = self.choose_item([[left, right], [right, left]])
        scale = max(left.scale, right.scale) if kind == "ADD" else 60 * left.scale * right.scale
        if kind == "ADD" and self.rng.random() < 0.2:  # this scale causes many rounding ties
            self.add_operator(kind, inputs, scale=2 * scale, zero_point=0)
        else:
            activation = self.choose_item(ACTIVATIONS)
            self.add_calibrated_operator(kind, inputs, scale, activation=activation)

    def add_unary_operator(self):
        kind = self.choose_item(["SOFTMAX", "LOGISTIC", "QUANTIZE", "RELU", "RELU6"])
        if kind in ("SOFTMAX", "LOGISTIC"):
            options = {"beta": self.choose_item([1.0, 0.4])}
            self.add_operator(kind, [self.output], scale=1 / 256, zero_point=-128, options=options)
        elif kind == "RELU6":  # TFLite Micro requires 6 to be representable
            self.add_operator("QUANTIZE", [self.output], scale=0.04, zero_point=-100)
            self.add_operator(kind, [self.output])
        else:
            scale = self.output.scale * self.choose_item([0.5, 1, 2, self.rng.uniform(0.5, 2)])
            zero_point = self.rng.integers(-128, 60)
            self.add_operator(kind, [self.output], scale=scale, zero_point=zero_point)

    def add_padding(self):
        source, padding = self.output, self.rng.integers(0, 3, (4, 2))
        padding *= [[0], [not self.stream], [1], [self.choose_item([0, 0, 1])]]
        value = create_tensor("value", (), source.scale, source.zero_point, np.array(5, np.int8))
        kind = self.choose_item(["PAD", "PAD", "PADV2"])
        inputs = [source, create_index_tensor(padding)]
        self.add_operator(kind, [*inputs, value] if kind == "PADV2" else inputs)

    def add_slice(self):
        shape = np.array(self.output.shape)
        begin = self.rng.integers(0, shape // 3 + 1)
        end = shape - self.rng.integers(0, shape // 3 + 1)
        if self.rng.random() < 0.4:
            bounds = map(create_index_tensor, (begin, [-1, *(end - begin)[1:]]))
            self.add_operator("SLICE", [self.output, *bounds])
            return
        stride_choices = [1, 1, 1, 2, 3, -1][: 6 - self.stream]
        strides = np.array([1, *(self.choose_item(stride_choices) for _ in range(3))])
        begin, end = np.where(strides < 0, (end - 1, begin - shape - 1), (begin, end))
        masks = {"beginMask": int(self.rng.integers(16)), "endMask": int(self.rng.integers(16))}
        bounds = map(create_index_tensor, (begin, end, strides))
        self.add_operator("STRIDED_SLICE", [self.output, *bounds], options=masks)

    def add_concatenation(self):
        source, axis = self.output, self.choose_item([3, -1, 2, 1][: 4 - self.stream])
        window = {"kernel_size": (1 if self.stream else 2, 2), "same_padding": True}
        pooled = self.add_operator("MAX_POOL_2D", [source], **window)
        inputs = [source, pooled, source][: self.choose_item([2, 3])]
        self.add_operator("CONCATENATION", inputs, options={"axis": axis})

    def add_reshape(self, shape):
        self.add_operator("RESHAPE", [self.output, create_index_tensor(shape)], tuple(shape))

    def add_random_reshape(self):
        _, height, width, depth = self.output.shape
        shapes = [(height, 1, width * depth), (height, depth, width), (1, 1, self.output.size)]
        if not self.stream:
            area = height * width
            shapes += [(1, area, depth), (depth, width, height), (area, 1, depth)]
        shape = self.choose_item(shapes)
        if shape[2] <= 600:
            self.add_reshape((1, *shape))


def create_random_graph(seed, stream=False, shape=None):
    builder = GraphBuilder(seed, shape, stream)
    generators = [
        *[builder.add_convolution] * 3,
        *[builder.add_depthwise, builder.add_binary_operator] * 2,
        builder.add_dense,
        *[builder.add_pooling] * 2,
        builder.add_random_reduction,
        builder.add_unary_operator,
        builder.add_padding,
        builder.add_slice,
        builder.add_concatenation,
        builder.add_random_reshape,
    ]
    while len(builder.operators) < 2 + seed % 6:
        builder.choose_item(generators)()
    return builder.graph


def create_filter_graph(kind, weights, scales, position_count=1, bias=0, zero_point=0):
    channel_count = weights.shape[0 if kind == "CONV_2D" else 3]
    _, height, width, depth = weights.shape
    bias_data = np.broadcast_to(bias, channel_count).astype(np.int32)
    inputs = (
        create_tensor("input", (1, height, width * position_count, depth), 1),
        create_tensor("weights", weights.shape, scales, data=weights.astype(np.int8)),
        create_tensor("bias", (channel_count,), scales, data=bias_data),
    )
    output = create_tensor("layer", (1, 1, position_count, channel_count), 1, zero_point)
    return Graph.from_operators(
        inputs[0], [Operator(kind, inputs, output, (height, width), (1, width))]
    )
