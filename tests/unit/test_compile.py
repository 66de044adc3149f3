"""`tinyml compile` and `compile_model`: their output files, costs and errors."""

import json
import subprocess
import sys
from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.common.errors import PipelineError
from pipeline.compiler.plan import Plan
from pipeline.compiler.standalone import compile_model, generate_standalone_sources
from pipeline.compiler.tflite import write_tflite
from pipeline.compiler.tflite_reader import read_tflite
from support.compiled_models import (
    DRIVER_PATH,
    STRICT_CC,
    THIRD_PARTY_DIRECTORY,
    compute_expected_outputs,
    requires_third_party_models,
)
from support.graphs import GraphBuilder, create_index_tensor, create_random_graph, generate_inputs

MODEL_PATH = Path("models/birds/model.tflite")
SMALL_MODEL = write_tflite(create_random_graph(5))
FUZZ_MODELS = [write_tflite(create_random_graph(seed, shape=(1, 5, 4, 3))) for seed in range(12)]
TIME_PADDING = create_index_tensor([[0, 0], [1, 0], [0, 0], [0, 0]])


def run_compile_command(*arguments):
    command = [sys.executable, "-m", "pipeline.cli", "compile", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def edit_model(edit, content=SMALL_MODEL):
    model = schema.ModelT.InitFromPackedBuf(content)
    edit(model)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def edit_table(get_table, content=SMALL_MODEL, **fields):
    return edit_model(lambda model: vars(get_table(model)).update(fields), content)


def get_input(model):
    return model.subgraphs[0].tensors[model.subgraphs[0].inputs[0]]


def get_first_opcode(model):
    return model.operatorCodes[0]


@pytest.mark.parametrize("options", [[], ["--stream"]])
@pytest.mark.parametrize("flags", [["-O0"], ["-O2", "-DTINYML_VECTOR"]])
def test_output_builds_standalone_and_links_with_another_model(tmp_path, options, flags):
    directory = tmp_path / "a new directory"
    result = run_compile_command(
        MODEL_PATH, "-o", directory, "--name", "sample", "--json", *options
    )
    cost = json.loads(result.stdout)
    result = run_compile_command("models/motion/model.tflite", "-o", directory, "--name", "other")
    assert result.returncode == 0
    assert list(cost)[:4] == ["ram_bytes", "flash_bytes", "macs", "s3_instructions"]
    stall_milliseconds = cost["flash_read_bytes"] / 32_000
    expected_milliseconds = cost["s3_instructions"] / 240_000 + stall_milliseconds
    assert cost["s3_milliseconds"] == pytest.approx(expected_milliseconds, abs=0.001)
    assert cost["macs"] == (1_482_176 if options else 21_069_632)
    assertion = f"typedef char size_check[sizeof(sample_state) == {cost['ram_bytes']} ? 1 : -1];"
    (directory / "size.c").write_text(f'#include "sample.h"\n{assertion}\n')
    command = [*STRICT_CC, *flags, "-I.", DRIVER_PATH, *directory.glob("*.c")]
    subprocess.run(command, cwd=directory, check=True)

    tflite = MODEL_PATH.read_bytes()
    plan = Plan.from_graph(read_tflite(tflite), stream=bool(options))
    inputs = generate_inputs(plan.graph.input, 4)
    output = subprocess.check_output([directory / "a.out", "3"], input=inputs.tobytes())
    assert output == compute_expected_outputs(tflite, plan, inputs).tobytes()


def test_compile_model_accepts_str_and_path(tmp_path):
    cost = compile_model(str(MODEL_PATH), str(tmp_path / "str"), "kws")
    assert cost == compile_model(MODEL_PATH, tmp_path / "path", "kws", stream=False)
    assert (tmp_path / "str/kws.c").read_text() == (tmp_path / "path/kws.c").read_text()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (edit_table(get_input, type=schema.TensorType.FLOAT32), "float32"),
        (edit_table(get_input, type=schema.TensorType.UINT8), "uint8"),
        (edit_table(get_input, shape=[1, 3000, 3000, 3]), "at most 4,194,304 values"),
        (edit_table(get_input, shape=[2, 3, 3, 3]), "inconsistent shapes"),
        (edit_table(get_input, shape=[1, 99, 98, 97]), "inconsistent shapes"),
        (edit_table(get_first_opcode, builtinCode=schema.BuiltinOperator.SIGN), "operator: SIGN"),
        (edit_table(get_first_opcode, builtinCode=32, customCode="Custom"), "operator: 'Custom'"),
        (edit_table(get_input, type=schema.TensorType.STRING), "'input' is string"),
        (SMALL_MODEL[: len(SMALL_MODEL) // 2], "corrupt or truncated"),
        (b"", "empty"),
        (b"<!DOCTYPE html>", "not a .tflite"),
        (SMALL_MODEL + bytes(16 << 20), "limit of 16 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unsupported_model_gives_one_line_error(tmp_path, content, message):
    (tmp_path / "m.tflite").write_bytes(content)
    result = run_compile_command(tmp_path / "m.tflite", "-o", tmp_path / "out", "--name", "m")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert message in result.stderr
    assert "m.tflite" in result.stderr
    assert not (tmp_path / "out").exists()


@settings(max_examples=300)
@given(st.integers(0, 11), st.randoms(use_true_random=True), st.booleans())
def test_corrupt_model_compiles_or_is_rejected(seed, random, stream):
    content = bytearray(FUZZ_MODELS[seed])
    for _ in range(random.randint(1, 3)):
        content[random.randrange(8, min(len(content), 1500))] = random.choice([0, 1, 2, 127, 255])
    try:
        plan = Plan.from_graph(read_tflite(bytes(content)), stream=stream)
        assert len(generate_standalone_sources(plan, "m")) == 4
    except PipelineError as error:
        assert "\n" not in str(error)


@pytest.mark.parametrize("name", ["", "1st", "a-b", "a b", "../up", "é", "tinyml", "x" * 49])
def test_invalid_name_is_rejected(tmp_path, name):
    with pytest.raises(PipelineError, match="invalid name"):
        compile_model(tmp_path / "unread.tflite", tmp_path, name)


def test_only_generated_files_are_overwritten(tmp_path):
    (tmp_path / "m.tflite").write_bytes(SMALL_MODEL)
    (tmp_path / "main.c").write_text("int user_code;")
    for _ in range(2):
        compile_model(tmp_path / "m.tflite", tmp_path, "m")
    with pytest.raises(PipelineError, match=r"main\.c is not a generated file"):
        compile_model(tmp_path / "m.tflite", tmp_path, "main")
    assert (tmp_path / "main.c").read_text() == "int user_code;"
    assert not (tmp_path / "main.h").exists()


def test_tensor_names_cannot_inject_code(check_compiled_model):
    def rename_tensors(model):
        for tensor in model.subgraphs[0].tensors:
            tensor.name = '*/ #error "\n/* ??/ é\\'

    inputs = generate_inputs(read_tflite(SMALL_MODEL).input, 3)
    assert check_compiled_model(edit_model(rename_tensors), inputs).size


def test_refusal_lists_every_obstacle():
    builder = GraphBuilder(0, (1, 4, 4, 2))
    builder.add_operator("SIGN", [builder.input])
    builder.add_operator("SOFTMAX", [builder.output], options={"beta": 1})
    builder.add_operator("ADD", [builder.output, builder.input], activation="SIGN_BIT")
    builder.add_operator("CEIL", [builder.output])
    with pytest.raises(PipelineError, match=r"CEIL, SIGN; SOFTMAX .* 1/256 .*; ADD .* SIGN_BIT"):
        Plan.from_graph(read_tflite(write_tflite(builder.graph)), stream=False)


def test_profile_adds_up_to_the_totals(tmp_path):
    arguments = "models/motion/model.tflite", "-o", tmp_path, "--name", "m", "--profile"
    cost = json.loads(run_compile_command(*arguments, "--json").stdout)
    for key in ("macs", "flash_bytes", "s3_instructions"):
        assert sum(layer[key] for layer in cost["layers"]) == pytest.approx(cost[key], rel=0.002)
    lines = run_compile_command(*arguments).stdout.splitlines()
    assert lines[0].split() == ["layer", "kernel", "MACs", "RAM", "flash", "instructions"]
    assert lines.index("") == 1 + len(cost["layers"])


def test_shape_computation_is_dropped():
    builder = GraphBuilder(0, (1, 4, 4, 2))
    shape = builder.add_operator("LOGISTIC", [builder.input], (4,))
    builder.add_operator("RESHAPE", [builder.input, shape], (1, 32))
    content = edit_table(
        get_first_opcode, write_tflite(builder.graph), builtinCode=schema.BuiltinOperator.SHAPE
    )
    assert [operator.kind for operator in read_tflite(content).operators] == ["RESHAPE"]


@pytest.mark.parametrize(
    ("add_layers", "reason"),
    [
        (
            lambda builder, x: builder.add_operator(
                "MAX_POOL_2D", [x], kernel_size=(3, 1), same_padding=True
            ),
            "padded in time",
        ),
        (
            lambda builder, x: builder.add_operator("CONCATENATION", [x, x], options={"axis": 1}),
            "in time",
        ),
        (
            lambda builder, x: builder.add_operator("ADD", [x, builder.add_reduction([1])]),
            "whole window",
        ),
        (
            lambda builder, x: builder.add_operator("ADD", [x, builder.create_constant(x.shape)]),
            "varies in time",
        ),
        (
            lambda builder, _: (builder.add_reshape((1, 3, 8, 4)), builder.add_reduction([2])),
            "mixes time",
        ),
        (lambda builder, x: builder.add_operator("PAD", [x, TIME_PADDING]), "in time"),
    ],
)
def test_unstreamable_layer_is_rejected_with_reason(add_layers, reason):
    builder = GraphBuilder(0, (1, 8, 3, 4))
    add_layers(builder, builder.input)
    with pytest.raises(PipelineError, match=f"cannot stream: .*{reason}"):
        Plan.from_graph(builder.graph, stream=True)


@requires_third_party_models
@pytest.mark.parametrize(
    ("name", "emulated_instruction_count", "tflite_micro_arena_bytes"),
    [
        ("kws_ref_model", 500_019, 30_828),
        ("str_ww_ref_model", 124_154, 21_020),
        ("pretrainedResnet_quant", 1_431_089, 96_748),
        ("micro_speech_quantized", 85_331, 12_060),
    ],
)
def test_estimated_cost_matches_emulator(
    tmp_path, name, emulated_instruction_count, tflite_micro_arena_bytes
):
    cost = compile_model(THIRD_PARTY_DIRECTORY / f"{name}.tflite", tmp_path, "m")
    assert np.isclose(cost.s3_instructions, emulated_instruction_count, rtol=0.05)
    assert cost.ram_bytes < 0.65 * tflite_micro_arena_bytes


def test_reader_accepts_external_buffers_and_empty_scales():
    original, data_offset, external_data = MODEL_PATH.read_bytes(), 1 << 19, bytearray()

    def externalize_buffers(model):
        for buffer in model.buffers[1:]:
            buffer.offset, buffer.size = data_offset + len(external_data), len(buffer.data)
            external_data.extend(buffer.data.tobytes())
            buffer.data = None
        for tensor in model.subgraphs[0].tensors:
            empty = schema.QuantizationParametersT(scale=[], zeroPoint=[])
            tensor.quantization = tensor.quantization or empty

    edited = edit_model(externalize_buffers, original).ljust(data_offset, b"\0") + external_data
    assert write_tflite(read_tflite(edited)) == write_tflite(read_tflite(original))


def test_int64_bias_is_rejected():
    def widen_bias(model):
        subgraph = model.subgraphs[0]
        bias = subgraph.tensors[subgraph.operators[0].inputs[2]]
        bias.type, buffer = schema.TensorType.INT64, model.buffers[bias.buffer]
        buffer.data = buffer.data.view("<i4").astype("<i8").view("u1")

    with pytest.raises(PipelineError, match=r"bias must be \d+ int32 values"):
        Plan.from_graph(read_tflite(edit_model(widen_bias, MODEL_PATH.read_bytes())), stream=False)
