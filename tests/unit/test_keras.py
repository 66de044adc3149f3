"""Keras models and SavedModels: their conversion, quantization and compilation."""

import json
import random
import re
import subprocess
import sys
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pytest
from loky import ProcessPoolExecutor

from pipeline.cli.models import compile_to_c
from pipeline.common.errors import PipelineError
from pipeline.compiler.conversion import converter
from pipeline.compiler.conversion.measurement import compare_outputs, compute_real_outputs
from pipeline.compiler.plan import Plan
from pipeline.compiler.standalone import compile_model, generate_standalone_sources
from pipeline.compiler.tflite import write_tflite
from pipeline.compiler.tflite_reader import read_tflite

# TFLite Micro has no TILE or GELU, and is wrong on a loop that returns sequences.
LITERT_MODELS = "autoencoder_1d bidirectional detector gelu stacked_lstm upsampling"
MICRO_MODELS = """
    attention autoencoder_2d conv1d conv2d dense dilated_conv1d dilated_conv2d embedding_head gru
    long_lstm lstm mobilenet_block simple_rnn stateful_lstm transformer two_inputs unrolled_lstm"""
QUICK_MODELS = "autoencoder_2d", "bidirectional", "gru", "transformer", "two_inputs"
MODELS = [
    pytest.param(name, marks=() if name in QUICK_MODELS else pytest.mark.exhaustive)
    for name in (MICRO_MODELS + " " + LITERT_MODELS).split()
]


@pytest.fixture(scope="module")
def run_with_tensorflow():
    """Return a function that calls one of support.keras_models, always in the same subprocess."""
    assert find_spec("tensorflow"), "the extra `dev` includes TensorFlow"

    def call_function(name, *arguments):
        return getattr(import_module("support.keras_models"), name)(*arguments)

    with ProcessPoolExecutor(1, env=converter.WORKER_ENVIRONMENT) as executor:
        yield lambda *arguments: executor.submit(call_function, *arguments).result()


def load_samples(directory):
    with np.load(directory / "data.npz") as arrays:
        return [array[:, None] for array in arrays.values()]


def run_compile_command(directory, *arguments):
    command = [sys.executable, "-m", "pipeline.cli", "compile", "-o", directory, "--name", "m"]
    return subprocess.run([*command, *arguments], capture_output=True, text=True)


@pytest.mark.parametrize("name", MODELS)
def test_quantized_model_is_close_to_keras_and_compiles_exactly(
    run_with_tensorflow, check_compiled_model, tmp_path, name
):
    expected = run_with_tensorflow("save_model", name, tmp_path)
    content, report = run_with_tensorflow(
        "convert_in_this_process", tmp_path / "model.keras", tmp_path / "data.npz"
    )
    actual = compute_real_outputs(content, load_samples(tmp_path))
    for keras_values, values, error in zip(expected, actual, report.outputs, strict=True):
        rms_error = np.sqrt(np.mean((values[:, 0] - keras_values) ** 2))
        assert rms_error == pytest.approx(error.rms_error, rel=0.01)
        assert 0 < rms_error < 0.05 * error.float_rms
    check_compiled_model.check_sequence(content, use_litert=name in LITERT_MODELS.split())
    graph = check_compiled_model.plan.graph
    assert {tensor.dtype for tensor in (*graph.inputs, *graph.outputs)} == {"int8"}
    has_loop = any(operator.kind == "WHILE" for operator in graph.operators)
    assert ("WHILE" in report.float_operators) == has_loop


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("attention", "float32"),
        ("dense", "float16"),
        ("dilated_conv1d", "int8"),
        ("dilated_conv2d", "int8"),
        ("lstm_autoencoder", "float32"),
    ],
)
def test_model_that_a_user_converted_equals_litert(
    run_with_tensorflow, check_compiled_model, name, dtype
):
    content = run_with_tensorflow("convert_by_tutorial", name, dtype)
    check_compiled_model.check_sequence(content, use_litert=True)
    if dtype == "int8":  # dilation through the batch is fused, so no layer is scalar
        assert not check_compiled_model.plan.scalar_layers
        check_compiled_model.check_sequence(write_tflite(read_tflite(content)))


@pytest.mark.parametrize(
    ("name", "file_name"), [("two_inputs", "model.h5"), ("lstm", "saved_model")]
)
def test_other_formats_equal_keras(run_with_tensorflow, tmp_path, name, file_name):
    expected = run_with_tensorflow("save_model", name, tmp_path)
    content = run_with_tensorflow("convert_saved_copy", name, tmp_path / file_name)
    actual = compute_real_outputs(content, load_samples(tmp_path))
    for keras_values, values in zip(expected, actual, strict=True):
        np.testing.assert_allclose(values[:, 0], keras_values, atol=1e-5)
    weight_bytes = Plan.from_graph(read_tflite(content), stream=False).flash_bytes
    assert weight_bytes < 2000  # a loop holds its weights once


@pytest.mark.parametrize(
    ("case", "suffix", "message"),
    [
        ("lambda", ".keras", "Lambda layer, which is never run"),
        ("lambda", ".h5", "Lambda layer, which is never run"),
        ("custom", ".keras", "needs 'Doubling'.*model.export"),
        ("custom", ".h5", "needs 'Doubling'.*model.export"),
        ("variable_length", ".keras", r"\[None, None, 3\], expected float32 with a fixed size"),
    ],
)
def test_unsupported_model_is_rejected(run_with_tensorflow, tmp_path, case, suffix, message):
    with pytest.raises(PipelineError, match=message):
        run_with_tensorflow("convert_unsupported_model", case, tmp_path / f"model{suffix}")
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize("file_name", ["model.keras", "model.h5", "saved_model.pb"])
def test_corrupt_model_is_rejected(run_with_tensorflow, tmp_path, file_name):
    (path := tmp_path / file_name).write_text("<!DOCTYPE html>")
    with pytest.raises(PipelineError, match="cannot load it"):
        run_with_tensorflow(
            "convert_in_this_process", tmp_path if path.suffix == ".pb" else path, None
        )


def test_corrupt_loop_compiles_or_is_rejected(run_with_tensorflow):
    content = run_with_tensorflow("convert_by_tutorial", "bidirectional", "float32")
    rng, rejected_count = random.Random(0), 0
    for _ in range(100):
        corrupt = bytearray(content)
        for _ in range(3):
            corrupt[rng.randrange(8, len(corrupt))] = rng.choice([0, 1, 2, 127, 255])
        try:
            plan = Plan.from_graph(read_tflite(bytes(corrupt)), stream=False)
            assert len(generate_standalone_sources(plan, "m")) == 4
        except PipelineError:
            rejected_count += 1
    assert 0 < rejected_count < 100


def test_command_converts_and_then_quantizes_its_float_model(run_with_tensorflow, tmp_path):
    run_with_tensorflow("save_model", "dense", tmp_path)
    result = run_compile_command(tmp_path / "float", tmp_path / "model.keras")
    assert (result.returncode, result.stderr) == (0, "")
    assert "add --calibration" in result.stdout
    assert "const float *input" in (tmp_path / "float/m.h").read_text()

    arguments = tmp_path / "float/m.tflite", "--calibration", tmp_path / "data.npz"
    result = run_compile_command(tmp_path / "float", *arguments)
    assert "m.tflite is the input model, so it is not overwritten" in result.stderr
    result = run_compile_command(tmp_path / "int8", *arguments, "--json")
    summary = json.loads(result.stdout)
    assert summary["tflite_path"] == str(tmp_path / "int8/m.tflite")
    assert summary["quantization"]["sample_count"] == 32
    assert summary["quantization"]["outputs"][0]["top1_agreement"] > 0.9
    assert "const int8_t *input" in (tmp_path / "int8/m.h").read_text()

    compile_model(summary["tflite_path"], tmp_path / "again", "m")
    assert (tmp_path / "again/m.c").read_text() == (tmp_path / "int8/m.c").read_text()


def test_report_is_printed_and_the_converted_model_is_replaced(
    run_with_tensorflow, tmp_path, monkeypatch, capsys
):
    run_with_tensorflow("save_model", "simple_rnn", tmp_path)
    convert_model = partial(run_with_tensorflow, "convert_in_this_process")  # saves a start
    monkeypatch.setattr("pipeline.compiler.standalone.convert_model", convert_model)
    for _ in range(2):
        compile_to_c(tmp_path / "model.keras", tmp_path, "m", tmp_path / "data.npz")
    pattern = r"on 32 samples:.*top-1 agreement [\d.]+%, RMS error 0.00.*still in float32: WHILE"
    assert re.search(pattern, capsys.readouterr().out, re.DOTALL)


def test_error_metrics():
    expected, actual = np.array([[[3, 4]], [[4, 3]]]), np.array([[[3, 4]], [[2, 3]]])
    error = compare_outputs("scores", expected, actual)
    assert (error.top1_agreement, error.rms_error, error.max_error) == (0.5, 1, 2)
    assert error.float_rms == pytest.approx(12.5**0.5)
    assert compare_outputs("image", np.ones((2, 3, 3)), np.ones((2, 3, 3))).top1_agreement is None


def test_errors_that_need_no_tensorflow(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)  # as if it were not installed
    for name in ("model.keras", "data.npy", "own.tflite"):
        (tmp_path / name).write_text("the user's")
    for model_path, name, message in (
        (tmp_path / "model.keras", "m", r"needs TensorFlow.*\[keras\]"),
        (tmp_path / "model.keras", "own", "own.tflite is not a generated file"),
        ("models/kws/model.tflite", "m", "already quantized"),
        (tmp_path, "m", "no saved_model.pb"),
    ):
        with pytest.raises(PipelineError, match=message):
            compile_model(model_path, tmp_path, name, calibration_path=tmp_path / "data.npy")
    assert [path.read_text() for path in tmp_path.iterdir()] == 3 * ["the user's"]
