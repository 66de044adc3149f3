"""The pipeline's networks, from float to int8 and through the generated C."""

import numpy as np
import pytest
import torch
from ai_edge_litert.interpreter import Interpreter
from torch import nn

from pipeline.common.errors import PipelineError
from pipeline.compiler import reference_interpreter
from pipeline.compiler.reference_interpreter import ReferenceInterpreter
from pipeline.compiler.tflite import write_tflite
from pipeline.networks.layers import Conv
from pipeline.networks.streaming import StreamingNetwork
from pipeline.networks.windowed import WindowedNetwork
from pipeline.params.architecture import StreamingModelParams, WindowedModelParams
from pipeline.quantization.conversion import convert_to_int8
from pipeline.quantization.cross_layer_equalization import equalize_channels


def create_random_network(seed):
    """Return a streaming network, its calibration inputs, its int8 graph and int8 columns."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    params = StreamingModelParams(
        kind="streaming",
        channels=rng.choice([3, 15, 16, 17, 40]),
        downsample_layer_count=rng.integers(1, 4),
        blocks=rng.integers(0, 4),
        kernel_size=rng.integers(1, 8),
        conv2d_stem=[
            (rng.choice([5, 16, 24]), rng.integers(1, 3)) for _ in range(max(seed - 15, 0) // 2)
        ],
    )
    feature_count = int(rng.choice([31, 32, 48] if params.conv2d_stem else [1, 4, 16, 33]))
    network = StreamingNetwork(params, feature_count, int(rng.integers(2, 19)), 190 + seed)
    for norm in (layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)):
        norm.weight.data = 10 ** torch.empty_like(norm.weight).uniform_(-1, 1)  # a range of 100
    amplitudes = np.linspace(10, 127, 800)[:, None]
    columns = (rng.uniform(-1, 1, (800, feature_count)) * amplitudes).astype(np.int8)
    windows = torch.from_numpy(columns).float().unfold(0, network.window_frame_count, 20).mT
    zero_point = int(rng.choice([-128, -64, 0, 127]))
    inputs = network.arrange_input((windows - zero_point) / 16)
    return network, inputs, convert_to_int8(network, inputs, 1 / 16, zero_point), columns


def assert_close_to_float(int8_logits, graph, float_logits):
    actual = (int8_logits.astype(float) - graph.output.zero_point) * graph.output.scale
    expected = float_logits.flatten(1).detach().numpy()
    assert np.linalg.norm(actual - expected) < 0.05 * np.linalg.norm(expected)


@pytest.mark.parametrize("seed", range(23))
def test_compiled_streaming_network_matches_interpreter(check_compiled_model, seed):
    _, _, graph, columns = create_random_network(seed)
    assert len(np.unique(check_compiled_model(graph, columns, stream=True))) > 8


@pytest.mark.parametrize("seed", range(12))
def test_compiled_windowed_network_matches_interpreter_and_float(check_compiled_model, seed):
    """Sizes are odd and even, so that pooling leaves remainders and padding is asymmetric."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    params = WindowedModelParams(
        kind=["conv1d", "conv2d"][seed % 2],
        channels=rng.choice([3, 16, 17], seed // 2 % 4).tolist(),
        units=rng.choice([5, 20], seed % 3).tolist(),
        dropout=0.2,
    )
    shape = rng.integers(4, 24, 2).tolist()
    network = WindowedNetwork(params, *shape, 5)
    values = (rng.uniform(-1, 1, (40, *shape)) + rng.uniform(-1, 1, (40, 1, 1))) * 63
    windows, zero_point = values.astype(np.int8), int(rng.choice([-128, 0, 50]))
    inputs = network.arrange_input((torch.from_numpy(windows).float() - zero_point) / 16)
    graph = convert_to_int8(network, inputs, 1 / 16, zero_point)
    logits = check_compiled_model(graph, windows.reshape(40, -1))
    assert_close_to_float(logits, graph, network(inputs))


@pytest.mark.parametrize("value", [-128, 127])
def test_global_average_of_extreme_values_matches_interpreter(check_compiled_model, value):
    network = WindowedNetwork(WindowedModelParams(kind="conv2d"), 49, 60, 2)
    inputs = network.arrange_input(torch.full((1, 49, 60), value / 16))
    graph = convert_to_int8(network, inputs, 1 / 16, 0)
    assert check_compiled_model(graph, np.full((1, 49 * 60), value, np.int8)).any()


@pytest.mark.parametrize(
    ("params", "shape", "class_count", "mac_count"),
    [
        ({"kind": "conv1d", "units": [20, 10]}, (1, 78), 6, 1820),
        ({"kind": "conv1d", "channels": [8, 16]}, (50, 13), 4, 26_032),
        ({"kind": "conv2d", "channels": [16, 32, 64, 64], "units": [32]}, (188, 40), 7, 22_650_592),
    ],
)
def test_reference_networks_have_published_mac_counts(params, shape, class_count, mac_count):
    network = WindowedNetwork(WindowedModelParams(**params), *shape, class_count)
    graph = convert_to_int8(network, network.arrange_input(torch.rand(1, *shape)), 1, 0)
    assert graph.mac_count == mac_count


@pytest.mark.parametrize("seed", range(4))
def test_int8_logits_match_float_in_both_interpreters(seed, monkeypatch):
    network, inputs, graph, _ = create_random_network(seed)
    windows = (inputs[..., 0].mT * 16 + graph.input.zero_point).round().char().numpy()
    logits = ReferenceInterpreter(write_tflite(graph)).run_batch(windows)
    assert_close_to_float(logits, graph, network(inputs))

    monkeypatch.setattr(reference_interpreter, "find_spec", lambda name: None)
    fallback_logits = ReferenceInterpreter(write_tflite(graph)).run_batch(windows)
    np.testing.assert_array_equal(fallback_logits, logits)


def test_equalization_preserves_outputs_and_narrows_channel_ranges():
    def compute_peak_ratio(network):
        peaks = network[1].time(network.stem(inputs)).abs().amax((0, 2, 3))
        return peaks.max() / peaks.min()

    original, inputs, _, _ = create_random_network(0)
    equalized = equalize_channels(original, inputs)
    torch.testing.assert_close(equalized(inputs), original(inputs), rtol=1e-3, atol=1e-3)
    assert compute_peak_ratio(equalized) < compute_peak_ratio(original) / 2


@pytest.mark.parametrize("task", ["motion", "kws", "birds"])
def test_committed_models_are_fully_int8(task):
    interpreter = Interpreter(f"models/{task}/model.tflite")
    assert {tensor["dtype"] for tensor in interpreter.get_tensor_details()} == {np.int8, np.int32}
    assert {operator["op_name"] for operator in interpreter._get_ops_details()} == {
        "CONV_2D",
        "DEPTHWISE_CONV_2D",
        "STRIDED_SLICE",
        "ADD",
        "MAX_POOL_2D",
    }


def test_conversion_names_unsupported_layer():
    with pytest.raises(PipelineError, match="Tanh"):
        convert_to_int8(nn.Sequential(Conv(2, 2), nn.Tanh()), torch.rand(1, 2, 1, 1), 1, 0)
