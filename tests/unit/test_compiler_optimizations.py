"""Each optimization of the compiler applies where it should, and keeps TFLite Micro's outputs."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.compiler.affine_requantization import fit_table
from pipeline.compiler.convolution import Conv
from pipeline.compiler.fixed_point import INT8_VALUES
from pipeline.compiler.graph import Graph, Operator
from pipeline.compiler.layers import Copy, Lookup
from pipeline.compiler.tflite import write_tflite
from support.graphs import GraphBuilder, create_filter_graph, create_tensor, generate_inputs

POINTWISE = {"kernel_size": (1, 1), "strides": (1, 1), "dilations": (1, 1), "same_padding": False}


def add_filter(builder, kind, weight_shape, **window):
    """Append a filter whose outputs have about the spread of its inputs. Return its weights."""
    source, count = builder.output, weight_shape[0 if kind == "CONV_2D" else 3]
    data = builder.rng.integers(-127, 128, weight_shape).astype(np.int8)
    weights = create_tensor("weights", weight_shape, (count / data.size) ** 0.5 / 80, data=data)
    bias = create_tensor(
        "bias", (count,), source.scale * weights.scale, data=np.int32([90] * count)
    )
    fields = {"kernel_size": weight_shape[1:3], "scale": source.scale, "zero_point": -9}
    builder.add_operator(kind, [source, weights, bias], **fields, **window)
    return data


def list_layers(checker, layer_type):
    return [layer for layer in checker.plan.layers if isinstance(layer, layer_type)]


@pytest.mark.parametrize(
    ("length", "depth", "same_padding", "time_axis"),
    [(9600, 1, False, 1), (9600, 1, True, 2), (9601, 3, False, 2), (7680, 2, True, 1)],
)
def test_long_signal_is_tiled(check_compiled_model, length, depth, same_padding, time_axis):
    def orient(size):
        return (size, 1) if time_axis == 1 else (1, size)

    builder = GraphBuilder(length + depth, (1, *orient(length), depth))
    fields = {"dilations": (1, 1), "same_padding": same_padding, "activation": "NONE"}
    builder.add_convolution(6, kernel_size=orient(9), strides=orient(2), **fields)
    builder.add_operator("MAX_POOL_2D", [builder.output], kernel_size=orient(4), strides=orient(4))
    builder.add_filter(
        "DEPTHWISE_CONV_2D", (1, *orient(4), 6), 6, kernel_size=orient(4), strides=(1, 1), **fields
    )
    builder.add_operator("LOGISTIC", [builder.output], scale=1 / 256, zero_point=-128)
    builder.add_convolution(20, kernel_size=orient(2), strides=orient(3), **fields)
    outputs = check_compiled_model(builder.graph, generate_inputs(builder.input, 4))
    assert len(np.unique(outputs)) > 50
    layer = list_layers(check_compiled_model, Conv)[0]
    assert min(layer.row_count, layer.position_count) > 20


@pytest.mark.parametrize(("depth", "channel_count"), [(1, 1), (1, 2), (3, 4), (4, 6), (8, 8)])
@pytest.mark.parametrize("width", [17, 40])
def test_narrow_layers_fill_their_vectors(check_compiled_model, depth, channel_count, width):
    builder = GraphBuilder(width - depth, (1, 6, width, depth))
    for same_padding in (False, True, False):
        shape = channel_count, 2, 3, builder.output.shape[3]
        add_filter(builder, "CONV_2D", shape, same_padding=same_padding)
    outputs = check_compiled_model(builder.graph, generate_inputs(builder.input, 6))
    assert len(np.unique(outputs)) > 20
    for layer in list_layers(check_compiled_model, Conv):
        assert layer.vector_count <= -(-layer.position_count // 2)


@pytest.mark.parametrize(("shape", "channel_count"), [((3, 4, 200), 170), ((1, 1, 24), 333)])
def test_large_layer_is_sliced_by_channel(check_compiled_model, shape, channel_count):
    builder = GraphBuilder(0, (1, *shape))
    builder.add_convolution(channel_count, **POINTWISE, activation="NONE")
    check_compiled_model(builder.graph, generate_inputs(builder.input, 4))
    layers = list_layers(check_compiled_model, Conv)
    assert len(layers) > 1
    assert sum(layer.mac_count for layer in layers) == builder.graph.mac_count


@pytest.mark.parametrize(("depth", "is_wide"), [(40, False), (60, False), (64, True)])
def test_accumulator_saturates_only_if_output_does(check_compiled_model, depth, is_wide):
    """The products have one sign up to each possible index, and the other sign after it."""
    weights = np.tile([[127], [-127]], (8, depth)).reshape(16, 1, 1, depth)
    graph = create_filter_graph("CONV_2D", weights, 1 / 400, 2)
    patches = np.where(np.tri(depth + 1, depth, -1), 127, -128)
    outputs = check_compiled_model(graph, np.hstack([patches, ~patches]).astype(np.int8))
    assert len(np.unique(outputs)) > 4
    assert list_layers(check_compiled_model, Conv)[0].is_wide == is_wide


@pytest.mark.parametrize("kind", ["MUL", "ADD", "MAXIMUM", "MINIMUM"])
def test_functions_of_one_tensor_become_one_table(check_compiled_model, kind):
    builder = GraphBuilder(0, (1, 4, 4, 16))
    source = builder.input
    gate = builder.add_operator("LOGISTIC", [source], scale=1 / 256, zero_point=-128)
    builder.add_operator(kind, [source, gate], source.shape, 0.04, -20)
    builder.add_operator("MUL", [builder.output, builder.create_constant(())], None, 0.2, 3)
    outputs = check_compiled_model(builder.graph, INT8_VALUES[None].astype(np.int8))
    assert len(np.unique(outputs)) > 8
    assert [type(layer) for layer in check_compiled_model.plan.layers] == [Copy, Lookup, Copy]


@pytest.mark.parametrize("ratio", [0.51, 0.83, 1, 1.37, 9.1])
def test_requantization_table_runs_as_affine_function(check_compiled_model, ratio):
    builder = GraphBuilder(0, (1, 2, 8, 16))
    scale = builder.input.scale / ratio
    builder.add_operator("QUANTIZE", [builder.input], scale=scale, zero_point=11)
    check_compiled_model(builder.graph, INT8_VALUES[None].astype(np.int8))
    assert list_layers(check_compiled_model, Lookup)[0].affine_fields


@given(st.floats(0.01, 200), st.floats(-300, 300), st.integers(-128, 0), st.floats(0, 0.01))
def test_fitted_table_is_exact(gain, offset, minimum, curvature):
    values = gain * INT8_VALUES + offset + curvature * INT8_VALUES.clip(0) ** 2
    table = np.floor(values).clip(minimum, 127).astype(int)
    if fields := fit_table(table):
        slope, offset = 128 ** np.arange(3) @ fields["affine_terms"][::16].reshape(3, 2)
        actual = slope * INT8_VALUES - 128 * offset >> 14 + fields["affine_shift"]
        assert actual.clip(table[0], table[-1]).tolist() == table.tolist()


@pytest.mark.parametrize(("scale", "zero_point"), [(0.1, -128), (1 / 255, 0), (3.7e-4, 127)])
def test_float_input_is_quantized_exactly_around_ties(check_compiled_model, scale, zero_point):
    ties = np.float32((np.arange(-300, 300) + 0.5) * np.float32(scale))
    steps = np.array([-3000, -40, -9, -3, -2, -1, 0, 1, 2, 3, 9, 40, 3000], np.int32)
    values = (ties.view(np.int32)[:, None] + steps).view(np.float32).ravel()
    output = create_tensor("output", (1, len(values)), scale, zero_point)
    source = replace(create_tensor("input", output.shape, []), declared_type="float32")
    tflite = write_tflite(Graph.from_operators(source, [Operator("QUANTIZE", (source,), output)]))
    (outputs,) = check_compiled_model.check_sequence(tflite, 1, lambda *_: values[None])
    assert len(np.unique(outputs)) == 256


@pytest.mark.parametrize("same_padding", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_constant_and_unused_channels_are_pruned(check_compiled_model, seed, same_padding):
    builder = GraphBuilder(seed, (1, 7, 7, 5))
    add_filter(builder, "CONV_2D", (24, 1, 1, 5), activation="RELU")[:6] = 0
    add_filter(builder, "DEPTHWISE_CONV_2D", (1, 3, 3, 24), same_padding=same_padding)[
        ..., 6:10
    ] = 0
    builder.add_operator("MAX_POOL_2D", [builder.output], kernel_size=(2, 2))
    add_filter(builder, "CONV_2D", (9, 3, 3, 24), same_padding=same_padding)[..., 20:] = 0
    outputs = check_compiled_model(builder.graph, generate_inputs(builder.input, 12))
    assert len(np.unique(outputs)) > 10
    channel_count = list_layers(check_compiled_model, Conv)[0].channels.count
    assert channel_count <= (20 if same_padding else 10)
