"""Compares the portable and SIMD kernels with TFLite Micro, under sanitizers."""

from functools import partial
from itertools import product

import numpy as np
import pytest

from pipeline.compiler.reference_interpreter import ReferenceInterpreter
from pipeline.compiler.tflite import OPERATOR_FORMATS, write_tflite
from pipeline.compiler.tflite_reader import read_tflite
from support.compiled_models import THIRD_PARTY_DIRECTORY, requires_third_party_models
from support.graphs import (
    GraphBuilder,
    create_filter_graph,
    create_index_tensor,
    create_random_graph,
    create_tensor,
    generate_inputs,
)

INT8_VALUES = np.arange(-128, 128).astype(np.int8)
MODELS = ["kws_ref_model", "str_ww_ref_model", "pretrainedResnet_quant", "micro_speech_quantized"]


def count_unique_values(outputs):
    return len(np.unique(outputs))


@pytest.mark.parametrize("seed", range(100))
def test_random_graph_matches_reference(check_compiled_model, seed):
    graph = create_random_graph(seed)
    check_compiled_model(graph, generate_inputs(graph.input, 6))


@pytest.mark.parametrize("seed", range(100, 150))
def test_random_streaming_graph_matches_reference(check_compiled_model, seed):
    graph = create_random_graph(seed, stream=True)
    check_compiled_model(graph, generate_inputs(graph.input, 5), stream=True)


def test_random_graphs_give_varied_outputs_for_every_operator():
    """Otherwise the tests of random graphs would compare mostly constant outputs."""
    varied_graphs = []
    for graph in map(create_random_graph, range(100)):
        interpreter = ReferenceInterpreter(write_tflite(graph))
        if count_unique_values(interpreter.run_batch(generate_inputs(graph.input, 6))) > 20:
            varied_graphs.append(graph)
    assert len(varied_graphs) > 50
    covered_kinds = {operator.kind for graph in varied_graphs for operator in graph.operators}
    assert OPERATOR_FORMATS.keys() - covered_kinds == {"SQUEEZE", "EXPAND_DIMS"}


@requires_third_party_models
@pytest.mark.parametrize(
    ("name", "stream"), [*product(MODELS, [False]), ("str_ww_ref_model", True)]
)
def test_third_party_model_matches_reference(check_compiled_model, name, stream):
    tflite = (THIRD_PARTY_DIRECTORY / f"{name}.tflite").read_bytes()
    inputs = generate_inputs(read_tflite(tflite).input, 8)
    assert count_unique_values(check_compiled_model(tflite, inputs, stream)) > 3


@pytest.mark.parametrize(("height", "width"), [(1, 1), (1, 9), (8, 1), (7, 6), (6, 43)])
@pytest.mark.parametrize("depth", [1, 3, 8, 16, 20, 48])
@pytest.mark.parametrize("stride", [1, 2])
def test_shape_sweep_matches_reference(check_compiled_model, height, width, depth, stride):
    """Odd and even sizes give asymmetric padding, and partly filled batches and vectors."""
    builder = GraphBuilder(height * width + depth + stride, (1, height, width, depth))
    window = {"kernel_size": (3, 3), "strides": (stride, stride), "same_padding": True}
    branches = []
    for add_layer in (partial(builder.add_convolution, depth), builder.add_depthwise):
        builder.output = builder.input
        add_layer(**window, dilations=(1, 1), activation=builder.choose_item(["NONE", "RELU"]))
        output = builder.output
        branches += [builder.add_operator("QUANTIZE", [output], scale=output.scale, zero_point=0)]
    for kind in ("MAX_POOL_2D", "AVERAGE_POOL_2D"):
        branches += [builder.add_operator(kind, [builder.input], **window)]
    # A reshape gives every branch the same scale and zero point without changing its values.
    inputs = [
        builder.add_operator("RESHAPE", [x, create_index_tensor(x.shape)], x.shape, 1, 0)
        for x in branches
    ]
    builder.add_operator("CONCATENATION", inputs, options={"axis": 3})
    outputs = check_compiled_model(builder.graph, generate_inputs(builder.input, 8))
    assert count_unique_values(outputs) > 8


@pytest.mark.parametrize("kind", ["CONV_2D", "DEPTHWISE_CONV_2D"])
@pytest.mark.parametrize("tap_count", [1, 2, 31, 32, 33, 64])
@pytest.mark.parametrize("position_count", [1, 4])
def test_accumulators_do_not_overflow(check_compiled_model, kind, tap_count, position_count):
    """32 full-scale products fill a lane of QACC.

    Each input drives one channel's accumulator to an extreme: either for the whole sum, or for its
    first 60%, after which the products change sign.
    """
    rng, depth, is_dense = np.random.default_rng(tap_count), 16, kind == "CONV_2D"
    weights = rng.choice([127, -127, -128], (20 if is_dense else 1, tap_count, 1, depth))
    scale = 1 / (140 * tap_count * (depth if is_dense else 1))
    graph = create_filter_graph(kind, weights, scale, position_count)
    signs = np.sign(weights).reshape(len(weights), -1)
    reversing = np.where(np.arange(signs.shape[1]) < 0.6 * signs.shape[1], signs, -signs)
    patches = (200 * np.concatenate([signs, -signs, reversing, -reversing])).clip(-128, 127)
    inputs = patches.reshape(-1, tap_count, 1, depth).repeat(position_count, axis=2)
    outputs = check_compiled_model(graph, inputs.astype(np.int8))
    assert 100 < np.abs(outputs.astype(int)).max() < 127


@pytest.mark.parametrize("zero_point", [-128, 0, 77])
@pytest.mark.parametrize("decades", [0.5, 2, 5])
def test_requantization_is_exact_for_every_sum(check_compiled_model, zero_point, decades):
    """Two inputs give every sum from -16,384 to 16,383 around each bias."""
    rng = np.random.default_rng(0)
    scales = 0.04 * 10 ** -rng.uniform(0, decades, 32)
    bias = rng.uniform(-128 - zero_point, 127 - zero_point, 32) / scales
    weights = np.tile([-128, 1], (32, 1, 1, 1))
    graph = create_filter_graph("CONV_2D", weights, scales, 256, bias, zero_point)
    pairs = np.array(list(product(INT8_VALUES, INT8_VALUES[:128])))
    check_compiled_model(graph, pairs.reshape(128, -1))
    assert decades > 2 or check_compiled_model.plan.layers[1].requantization.affine_passes


@pytest.mark.parametrize("scale", [2, 1, 0.75, 0.5, 0.375, 0.25, 1 / 64, 1 / 3, 1e-12])
@pytest.mark.parametrize("position_count", [1, 4])
def test_rounding_ties_match_reference(check_compiled_model, scale, position_count):
    weights = np.arange(-8, 9).reshape(-1, 1, 1, 1)
    graph = create_filter_graph("CONV_2D", weights, scale, position_count)
    assert check_compiled_model(graph, INT8_VALUES.reshape(-1, position_count)).size == 256 * 17


@pytest.mark.parametrize("kind", ["ADD", "MUL"])
@pytest.mark.parametrize(
    "scales",
    [
        (1, 1, 2),
        (1, 1, 1),
        (1, 0.5, 4),
        (1, 0.01, 0.5),
        (1, 3, 0.02),
        (0.3, 0.7, 1.1),
        *np.random.default_rng(0).uniform(0.5, 2, (6, 3)),
    ],
)
def test_binary_operator_is_exact_for_every_pair(check_compiled_model, kind, scales):
    builder, shape = GraphBuilder(int(100 * scales[2])), (1, 32, 32)
    builder.input = create_tensor("input", shape, scales[0], builder.input.zero_point)
    values = np.tile(INT8_VALUES, 4).reshape(shape)
    constant = create_tensor("other", shape, scales[1], builder.choose_item([-128, 0, 9]), values)
    scale = scales[2] * (64 if kind == "MUL" else 1)
    builder.add_operator(kind, [builder.input, constant], scale=scale, zero_point=-3)
    inputs = INT8_VALUES[:, None].repeat(1024, axis=1)
    assert count_unique_values(check_compiled_model(builder.graph, inputs)) > 1


@pytest.mark.parametrize("kind", ["LOGISTIC", "SOFTMAX"])
@pytest.mark.parametrize("scale", [0.002, 0.03, 0.11, 1, 40])
def test_lookup_table_is_exact_for_every_value(check_compiled_model, kind, scale):
    builder = GraphBuilder(0, (128, 2))
    builder.input = source = create_tensor("input", (128, 2), scale, -9)
    builder.add_operator(kind, [source], scale=1 / 256, zero_point=-128, options={"beta": 1.0})
    inputs = np.concatenate([INT8_VALUES[None], generate_inputs(source, 30)])
    assert count_unique_values(check_compiled_model(builder.graph, inputs)) > 1


@pytest.mark.parametrize("shape", [(49, 10, 6), (2, 2, 16), (1, 3, 5), (40, 40, 3), (70, 70, 1)])
@pytest.mark.parametrize("kind", ["AVERAGE_POOL_2D", "MEAN"])
def test_average_preserves_extreme_values(check_compiled_model, shape, kind):
    builder = GraphBuilder(0, (1, *shape))
    if kind == "MEAN":
        builder.add_operator(kind, [builder.input, create_index_tensor([1, 2])], (1, shape[2]))
    else:
        builder.add_operator(kind, [builder.input], kernel_size=shape[:2])
    outputs = check_compiled_model(builder.graph, generate_inputs(builder.input, 40))
    assert outputs[:2, 0].tolist() == [-128, 127]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("dilation", [1, 4])
def test_keras_conv1d_matches_reference(check_compiled_model, stream, dilation):
    """Keras converts a Conv1D to a 2-D convolution between reshapes, with time along the width."""
    builder = GraphBuilder(dilation, (1, 60, 13))
    window = {"kernel_size": (1, 3), "strides": (1, 1), "dilations": (1, dilation)}
    for channel_count in (8, 24):
        inputs = [builder.output, create_index_tensor(-3)]
        builder.add_operator("EXPAND_DIMS", inputs, (1, 1, *builder.output.shape[1:]))
        builder.add_convolution(channel_count, **window, same_padding=False, activation="RELU")
        builder.add_operator("MAX_POOL_2D", [builder.output], kernel_size=(1, 2), strides=(1, 2))
        shape = 1, *builder.output.shape[2:]
        builder.add_operator("SQUEEZE", [builder.output], shape, options={"squeezeDims": [1]})
    builder.add_reshape((1, builder.output.size))
    builder.add_filter("FULLY_CONNECTED", (5, builder.output.size), 5, (1, 5))
    outputs = check_compiled_model(builder.graph, generate_inputs(builder.input, 12), stream)
    assert count_unique_values(outputs) > 20
    plan = check_compiled_model.plan
    assert (plan.window_length, plan.stride) == ((60, 4) if stream else (1, 1))
