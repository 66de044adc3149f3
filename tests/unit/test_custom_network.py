"""A user's torch.nn.Module: its translation, its errors and its fingerprint."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from pydantic import ValidationError

from pipeline.common.errors import PipelineError
from pipeline.common.fingerprints import compute_network_fingerprint
from pipeline.compiler.reference_interpreter import ReferenceInterpreter
from pipeline.compiler.tflite import write_tflite
from pipeline.experiments.search_space import (
    apply_changes,
    build_search_space,
    decode_point,
    encode_point,
)
from pipeline.networks.custom import build_custom_network
from pipeline.params.architecture import CustomModelParams
from pipeline.quantization.conversion import convert_to_int8
from pipeline.training.classifier import create_checkpoint
from pipeline.training.optimizer import MuonAdamW
from support.bundles import load_scratch_task
from support.custom_networks import read_documented_example

PATH = Path("networks/net.py")
PARAMS = CustomModelParams(kind="custom", path=str(PATH), class_name="Net")
FEATURE_COUNT, FRAME_COUNT, CLASS_COUNT = 12, 61, 5
TEMPLATE = """import torch
import torch.nn.functional as F
from torch import nn
class Net(nn.Module):
    def __init__(self, feature_count, frame_count, class_count):
        super().__init__()
        self.layers = nn.ModuleList([{layers}])
        self.head = nn.LazyLinear(class_count)
    def forward(self, x):
        layers = self.layers
        {body}
        return {result}
"""
CONV = "nn.Conv1d(12, 12, 1)"


@pytest.fixture(autouse=True)
def project_directory(repository_as_working_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PATH.parent.mkdir()


@pytest.fixture
def task():
    return load_scratch_task().model_copy(update={"model": PARAMS})


def write_network(
    layers="", body="for layer in layers: x = layer(x)", result="self.head(x.flatten(1))"
):
    PATH.write_text(TEMPLATE.format(layers=layers, body=body, result=result))


def build_network(stream=False, params=PARAMS):
    torch.manual_seed(0)
    return build_custom_network(params, FEATURE_COUNT, FRAME_COUNT, CLASS_COUNT, stream=stream)


def get_error(**options):
    with pytest.raises(PipelineError) as error:
        build_network(**options)
    assert "\n" not in str(error.value)
    return str(error.value)


def write_random_network(seed, stream):
    """Write three random blocks and a random head, in one or two dimensions."""
    rng, rank = np.random.default_rng(seed), 1 + seed // 2 % 2
    layers, statements = [], ["x = x.unsqueeze(1)"] * (rank - 1)
    channel_count = FEATURE_COUNT if rank == 1 else 1

    def choose(*choices):
        return choices[rng.integers(len(choices))]

    def add_layer(name, arguments, source="x"):
        layers.append(f"nn.{name}{rank}d({arguments})")
        return f"layers[{len(layers) - 1}]({source})"

    for index in range(3):
        kind = choose("dense", "depthwise", "residual", "pool") if index else "dense"
        sizes = (choose(1, 2, 3), choose(2, 3, 4))[-rank:]
        strides = (1 if index else choose(1, 2), choose(1, 2))[-rank:]
        padding = (choose(0, 1) if sizes[0] > 1 else 0, 0 if stream else choose(0, 1))[-rank:]
        geometry = f"{sizes}, {strides}, {padding}"
        if kind == "pool":
            statements.append(f"x = {add_layer('MaxPool', geometry)}")
            continue
        output_count = choose(3, 16, 17) if kind == "dense" else channel_count
        if kind == "residual":
            geometry = f"{sizes}"
        elif not stream and choose(True, False, False):
            geometry = f"{sizes}, padding='same'"
        options = (
            f"groups={channel_count if kind == 'depthwise' else 1}, bias={choose(True, False)}"
        )
        output = add_layer("Conv", f"{channel_count}, {output_count}, {geometry}, {options}")
        if choose(True, False):
            output = add_layer("BatchNorm", f"{output_count}, eps=0.01, momentum=0.5", output)
        if kind == "residual":
            starts = [rng.integers(size) for size in sizes]
            slices = [
                f"{start}:{start + 1 - size or ''}"
                for start, size in zip(starts, sizes, strict=True)
            ]
            output = f"({output} + x[:, :, {', '.join(slices)}])"
        statements.append(
            "x = " + choose("F.relu({})", "torch.relu({})", "{}.relu_()").format(output)
        )
        channel_count = output_count
    heads = [
        "x.mean(-1)",
        "x.amax(2)",
        "x.view(x.size(0), -1)",
        "x.flatten(2).mean(2)",
        "x[..., -1]",
    ]
    heads += [f"F.adaptive_{kind}_pool{rank}d(x, 1).squeeze(-1)" for kind in ("avg", "max")]
    statements.append(f"x = {choose(*heads)}")
    write_network(", ".join(layers), "; ".join(statements))


def assert_equal_to_module(network):
    """Compare with a separately loaded module, before and after a step of training."""
    frame_count, module_class = network.window_frame_count, runpy.run_path(str(PATH))["Net"]
    # The pipeline draws its comparison input before a lazy layer draws its weights.
    torch.manual_seed(0)
    module = module_class(FEATURE_COUNT, frame_count, CLASS_COUNT)
    features = torch.randn(8, FEATURE_COUNT, frame_count)
    module.eval()(features)
    for is_training in (True, False):
        expected = module.train(is_training)(features)
        actual = network.train(is_training)(network.arrange_input(features.mT)).flatten(1)
        torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-4)
        for model, logits in (module, expected), (network, actual):
            logits.square().mean().backward()
            torch.optim.SGD(model.parameters(), lr=0.01).step()


def assert_compiled_parity(network, stream, check_compiled_model):
    """The C must equal TFLite Micro exactly, and both must be close to the float network."""
    frame_count = network.window_frame_count
    amplitudes = np.linspace(20, 127, 6 * frame_count)[:, None]
    noise = np.random.default_rng(0).uniform(-1, 1, (len(amplitudes), FEATURE_COUNT))
    columns = (noise * amplitudes).astype(np.int8)
    windows = columns.reshape(6, frame_count, FEATURE_COUNT)
    inputs = network.arrange_input((torch.from_numpy(windows).float() + 20) / 16)
    graph = convert_to_int8(network, inputs, 1 / 16, -20)
    check_compiled_model(graph, columns if stream else windows.reshape(6, -1), stream=stream)
    logits = ReferenceInterpreter(write_tflite(graph)).run_batch(windows)
    actual = (logits.astype(float) - graph.output.zero_point) * graph.output.scale
    expected = network(inputs).flatten(1).detach().numpy()
    assert np.linalg.norm(actual - expected) < 0.06 * np.linalg.norm(expected)


@pytest.mark.parametrize(
    "seed",
    [*range(12), *(pytest.param(seed, marks=pytest.mark.exhaustive) for seed in range(12, 120))],
)
def test_random_network_matches_its_module_and_its_c(seed, check_compiled_model):
    write_random_network(seed, stream := bool(seed % 2))
    network = build_network(stream)
    assert_equal_to_module(network)
    assert_compiled_parity(network, stream, check_compiled_model)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("layers", "body"),
    [
        ("", "pass"),
        (CONV, "x = F.relu(F.max_pool1d(layers[0](x), 2))"),
        (CONV, "y = layers[0](x); y += x; x = y.max(dim=2).values"),
        (f"{CONV}, nn.ReLU(inplace=True)", "x = layers[0](x); layers[1](x); x = x.max(2)[0]"),
        ("nn.Conv1d(12, 12, 4)", "y = layers[0](x); x = torch.add(y, x[..., -y.shape[2] :])"),
        (CONV, "x = layers[0](x); x = F.avg_pool1d(x, x.size(2))"),
        (f"{CONV}, nn.Conv1d(12, 3, 1)", "layers[1](x).tanh(); x = layers[0](x)"),
        ("nn.Linear(12, 7)", "x = layers[0](x.permute(0, 2, 1)).relu().mean(1)"),
        (
            "nn.Conv2d(1, 4, (5, 3), (2, 1))",
            "x = layers[0](x.transpose(1, 2)[:, None]).mean((2, 3))",
        ),
        (
            "nn.Conv2d(1, 4, 3), nn.Conv1d(40, 6, 3, 2)",
            "x = layers[0](x.unsqueeze(1)); b, c, f, t = x.shape; "
            "x = layers[1](x.reshape(b, c * f, t))",
        ),
        (
            "nn.Flatten(), nn.Linear(12 * frame_count, 9), "
            "nn.BatchNorm1d(9, affine=False), nn.Identity()",
            "for layer in layers: x = layer(x)",
        ),
    ],
)
def test_common_idiom_matches_its_module_and_its_c(layers, body, stream, check_compiled_model):
    write_network(layers, body)
    network = build_network(stream)
    assert_equal_to_module(network)
    assert_compiled_parity(network, stream, check_compiled_model)


def test_documented_example_streams_over_a_window_without_remainder(check_compiled_model):
    source, model = read_documented_example()
    Path(model["path"]).write_text(source)
    network = build_network(True, CustomModelParams(**model))
    assert network.window_frame_count == 58  # 4 + 2 * 27: an even count of steps for the pooling
    assert_compiled_parity(network, True, check_compiled_model)
    assert check_compiled_model.plan.stride == 4


@pytest.mark.parametrize(
    "dropout", ["layers[1](x)", "layers[2](x)", "F.dropout(x, 0.5, self.training)"]
)
def test_dropout_applies_only_in_training(dropout):
    write_network(
        f"{CONV}, nn.Dropout(), nn.Dropout1d()", f"x = layers[0](x); x = {dropout}.relu()"
    )
    network = build_network()
    inputs = network.arrange_input(torch.randn(2, FRAME_COUNT, FEATURE_COUNT))
    assert not torch.equal(network(inputs), network(inputs))
    assert len(convert_to_int8(network, inputs, 1, 0).operators) == 2
    assert torch.equal(network(inputs), network(inputs))


@pytest.mark.parametrize("layers", ["", "nn.Conv1d(12, 12, 3, groups=12, bias=False), " + CONV])
def test_optimizer_updates_every_parameter(layers, task):
    write_network(layers)
    network = build_network()
    initial_values = [parameter.clone() for parameter in network.parameters()]
    optimizer = MuonAdamW(network, task.train)
    network(network.arrange_input(torch.randn(4, FRAME_COUNT, FEATURE_COUNT))).sum().backward()
    optimizer.step()
    assert not any(map(torch.equal, initial_values, network.parameters(), strict=True))


def test_error_names_all_unsupported_layers_and_no_others():
    write_network(
        f"{CONV}, nn.GELU(), nn.Conv1d(12, 12, 3, padding=1), nn.GRU(12, 8), "
        "nn.Conv1d(8, 8, 3, dilation=2)",
        "x = layers[2](layers[1](layers[0](x))).transpose(1, 2); "
        "x = torch.tanh(layers[4](layers[3](x)[0].transpose(1, 2)).relu())",
    )
    message = get_error(stream=True)
    assert message.startswith(
        "networks/net.py: unsupported layers: layers.1 (GELU), layers.3 (GRU), "
        "layers.4 (Conv1d: dilation is (2,), expected 1), tanh (tanh); supported: Conv1d, "
    )
    assert "streaming front end: layers.2 (Conv1d);" in message


@pytest.mark.parametrize(
    ("layers", "body", "expected"),
    [
        (
            "nn.BatchNorm1d(12)",
            "x = layers[0](x)",
            "layers.0 (BatchNorm1d: it must directly follow",
        ),
        (
            f"{CONV}, nn.BatchNorm1d(12)",
            "x = layers[1](layers[0](x).relu())",
            "must directly follow",
        ),
        (CONV, "y = layers[0](x); x = y.relu() + y", "as its only reader"),
        (CONV, "x = layers[0](layers[0](x))", "used twice"),
        (f"{CONV}.requires_grad_(False)", "x = layers[0](x)", "frozen"),
        (CONV, "with torch.no_grad(): x = layers[0](x)", "frozen by no_grad"),
        ("nn.Conv1d(12, 12, 1, groups=2)", "x = layers[0](x)", "groups is 2"),
        ("nn.Conv1d(12, 4, 3, padding=1, padding_mode='reflect')", "x = layers[0](x)", "'reflect'"),
        ("nn.Linear(61, 4)", "x = layers[0](x)", "must hold the channels"),
        ("", "x = x + 1", "two activations"),
        ("", "x = x.mean(1)", "not channels"),
        ("", "x = x[:, :, ::2]", "step 1"),
        ("", "x = x.view(-1, 3, 4, 61)", "splits an axis"),
        ("", "x = F.avg_pool1d(x, 2)", "must be global"),
        ("", "x = F.adaptive_avg_pool1d(x, 2)", "output size is [2]"),
        ("", "x = F.max_pool1d(x, 3, padding=1)", "need a ReLU"),
        ("", "x = x.max(2)[1].float()", "indices of a maximum"),
        ("", "x = x * torch.ones(61)", "mul (mul)"),
        ("", "x = (x", "net.py:11: SyntaxError"),
        ("", "import missing_module", "ModuleNotFoundError: No module named 'missing_module'"),
        ("", "x = x if x.sum() > 0 else -x", "net.py:11: torch.fx cannot trace forward"),
        ("nn.Conv1d(12, 4, 99)", "x = layers[0](x)", "failed on [batch, 12 features, 61 frames]"),
        ("nn.Missing()", "pass", "net.py:7: Net(feature_count=12, frame_count=61, class_count=5)"),
        ("", "return x", "returned [3, 12, 61], expected logits [batch, class] = [3, 5]"),
        ("", "return x, x", "returned tuple"),
        ("", "x = x if self.training else 2 * x", "logits differ"),
        ("", "x = F.dropout(x)", "logits differ"),
        (CONV, "y = z = layers[0](x); y += x; x = y + z", "logits differ"),
        # The two modes are equal until the BatchNorm is trained.
        (
            f"{CONV}, nn.BatchNorm1d(12)",
            "x = layers[0](x); x = layers[1](x) if self.training else x",
            "logits differ",
        ),
    ],
)
def test_invalid_network_gives_one_line_with_file_and_cause(layers, body, expected):
    write_network(layers, body)
    message = get_error()
    assert message.startswith(str(PATH))
    assert expected in message


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"path": "missing.py"}, "missing.py: model.path names this file, which does not exist"),
        ({"class_name": "Other"}, "model.class_name is 'Other'"),
        ({"arguments": {"width": 3}}, "unexpected keyword argument 'width'"),
    ],
)
def test_invalid_params_give_the_cause(changes, expected):
    write_network()
    assert expected in get_error(params=PARAMS.model_copy(update=changes))


@pytest.mark.parametrize("path", ["/net.py", "../net.py", "networks.net"])
def test_path_must_be_a_python_file_in_the_project(path):
    with pytest.raises(ValidationError, match="inside the project"):
        CustomModelParams(kind="custom", path=path, class_name="Net")


@pytest.mark.parametrize(
    "statement", ["import sizes", "from . import sizes", "from networks import sizes"]
)
def test_imported_code_changes_network_fingerprint_and_checkpoint(statement, task):
    def compute_keys():
        return compute_network_fingerprint([PATH]), create_checkpoint(task, Path(), []).path

    write_network("nn.Conv1d(12, sizes.WIDTH, 1)")
    PATH.write_text(f"{statement}\n{PATH.read_text()}")
    Path("networks/sizes.py").write_text("from width import WIDTH")
    Path("networks/width.py").write_text("WIDTH = 3")
    original_keys, original_search_path = compute_keys(), sys.path[:]
    assert build_network()[0].conv.out_channels == 3

    Path("networks/unused.py").write_text("WIDTH = 5")
    PATH.write_text(f'"""A docstring."""\n# A comment.\n{PATH.read_text()}')
    assert compute_keys() == original_keys

    Path("networks/width.py").write_text("WIDTH = 4")
    assert set(compute_keys()).isdisjoint(original_keys)
    assert build_network()[0].conv.out_channels == 4
    assert sys.path == original_search_path


def test_search_changes_only_front_end_and_training(task):
    assert {key.partition(".")[0] for key in build_search_space(task)} == {"frontend", "train"}
    assert apply_changes(task, decode_point(encode_point(task))) == task
