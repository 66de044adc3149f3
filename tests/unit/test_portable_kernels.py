"""Drives the portable kernels to their limits: on the host under sanitizers, and on each chip."""

from itertools import product

import numpy as np
import pytest

from pipeline.compiler.fixed_point import INT8_VALUES
from pipeline.compiler.reference_interpreter import ReferenceInterpreter
from pipeline.compiler.tflite import write_tflite
from support.chips import CHIPS, measure_instructions
from support.graphs import GraphBuilder, create_tensor, generate_inputs


@pytest.fixture(params=["host", *CHIPS])
def check_graph(request, tmp_path):
    """A function that asserts that a graph's outputs match the reference, and returns them."""

    def check(graph, inputs):
        tflite, inputs = write_tflite(graph), inputs.reshape(len(inputs), -1).astype(np.int8)
        if request.param == "host":
            return request.getfixturevalue("check_compiled_model")(tflite, inputs)
        measure_instructions(request.param, tflite, tmp_path, inputs=inputs)
        return ReferenceInterpreter(tflite).run_batch(inputs)

    return check


def create_builder(shape):
    builder = GraphBuilder(0, shape)
    builder.input = builder.output = create_tensor("input", shape, 1)
    return builder


def create_filter(kind, input_shape, weights, scales, bias=0, zero_point=0, **fields):
    """Return a graph of one filter, whose accumulators are multiplied by `scales` [channel]."""
    builder, channel_count = (
        create_builder(input_shape),
        weights.shape[0 if kind == "CONV_2D" else 3],
    )
    bias = np.broadcast_to(bias, channel_count).astype(np.int32)
    inputs = [
        builder.input,
        create_tensor("weights", weights.shape, scales / 64, data=weights.astype(np.int8)),
        create_tensor("bias", bias.shape, scales / 64, data=bias),
    ]
    builder.add_operator(
        kind, inputs, None, 1 / 64, zero_point, kernel_size=weights.shape[1:3], **fields
    )
    return builder.graph


@pytest.mark.parametrize(
    ("position_count", "channel_count", "depth"),
    [
        (1, 3, 1000),
        (2, 17, 260),
        (3, 250, 68),
        (5, 21, 301),
        (6, 130, 7),
        (47, 9, 530),
        (4, 9, 16500),
    ],
)
def test_convolution_is_exact_for_extreme_products(
    check_graph, position_count, channel_count, depth
):
    """Adjacent positions share a word, so they take every combination of -128 and 127."""
    rng = np.random.default_rng(depth)
    weights = rng.choice([-128, 127], (channel_count, 1, 1, depth))
    weights[0], weights[-1] = -128, 127
    graph = create_filter("CONV_2D", (1, 1, position_count, depth), weights, 1 / (140 * depth))
    patterns = [np.resize(values, position_count) for values in product([-128, 127], repeat=4)]
    constant_patches = np.array(patterns)[:, :, None].repeat(depth, axis=2)
    random_patches = rng.choice([-128, 127], (4, position_count, depth))
    outputs = check_graph(graph, np.concatenate([constant_patches, random_patches]))
    assert (outputs.min(), outputs.max()) == (-116, 117)


@pytest.mark.parametrize("kind", ["CONV_2D", "DEPTHWISE_CONV_2D"])
@pytest.mark.parametrize(
    ("zero_point", "activation", "mantissa"),
    [
        (-128, "RELU", 1.9),
        (127, "NONE", 1.9),
        (3, "NONE", 1),
        (-20, "RELU", 1.3),
        (9, "RELU_N1_TO_1", 1.5),
    ],
)
def test_requantization_is_exact_for_every_shift(
    check_graph, kind, zero_point, activation, mantissa
):
    """Each bias is at a rounding tie, up to the limits of int32, and the sums are around it."""
    rng, channel_count = np.random.default_rng(0), 112
    scales = mantissa * 2.0 ** (np.arange(channel_count) // 4 - 25)
    levels = rng.integers(-128, 127, channel_count) - zero_point + 0.5
    levels[:24:2] = np.resize([0.5, -0.5], 12)  # small biases with the largest right shifts
    max_levels = np.floor((2**31 - 2**10) * scales) - 0.5
    bias = np.round(levels.clip(-max_levels, max_levels) / scales)
    is_depthwise = kind == "DEPTHWISE_CONV_2D"
    weights = np.zeros((1, 3, 3, channel_count) if is_depthwise else (channel_count, 3, 3, 1))
    weights[:, 1, 1] = 1
    shape = 1, 3, 10 if is_depthwise else 7, weights.shape[3]
    graph = create_filter(kind, shape, weights, scales, bias, zero_point, activation=activation)
    inputs = np.broadcast_to(rng.integers(-3, 4, (40, *shape[1:3], 1)), (40, *shape[1:]))
    outputs = check_graph(graph, inputs).reshape(-1, channel_count)
    assert np.mean(np.ptp(outputs.astype(int), axis=0) > 0) > 0.3


@pytest.mark.parametrize(
    ("width", "channel_count", "stride", "dilation"),
    [(1, 5, 1, 1), (7, 19, 1, 1), (8, 33, 2, 1), (9, 16, 1, 2), (9, 3, 2, 2), (10, 8, 3, 1)],
)
def test_depthwise_3x3_is_exact(check_graph, width, channel_count, stride, dilation):
    weights = np.random.default_rng(width).choice([-128, 127, -3, 50], (1, 3, 3, channel_count))
    weights[..., 0] = -128
    window = {"strides": (stride,) * 2, "dilations": (dilation,) * 2, "same_padding": True}
    shape = 1, 5, width, channel_count
    graph = create_filter("DEPTHWISE_CONV_2D", shape, weights, 1 / 1200, **window)
    assert len(np.unique(check_graph(graph, generate_inputs(graph.input, 12)))) > 20


@pytest.mark.parametrize(
    ("other_scale", "output_scale", "activation"),
    [
        (1, 2, "NONE"),
        (0.5, 4, "NONE"),
        (0.7, 1.1, "RELU"),
        (37, 30, "NONE"),
        (1e-7, 1, "NONE"),
        (1, 30, "NONE"),
    ],
)
def test_addition_is_exact_for_every_pair(check_graph, other_scale, output_scale, activation):
    builder = create_builder(shape := (1, 4, 4, 16))
    other = create_tensor(
        "other", shape, other_scale, 127, INT8_VALUES.astype(np.int8).reshape(shape)
    )
    builder.add_operator(
        "ADD", [builder.input, other], None, output_scale, 11, activation=activation
    )
    assert len(np.unique(check_graph(builder.graph, INT8_VALUES[:, None].repeat(256, axis=1)))) > 10


def test_max_pool_is_exact(check_graph):
    builder = create_builder((1, 5, 7, 35))
    builder.add_operator(
        "MAX_POOL_2D", [builder.input], kernel_size=(2, 3), strides=(1, 2), same_padding=True
    )
    outputs = check_graph(builder.graph, generate_inputs(builder.input, 8))
    assert (outputs.min(), outputs.max()) == (-128, 127)
