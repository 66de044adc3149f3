"""Operators without a SIMD kernel, other types, several outputs and state, against TFLite Micro."""

import contextlib
from dataclasses import replace

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.common.errors import PipelineError
from pipeline.compiler.graph import ABSENT, Graph, Operator, Tensor
from pipeline.compiler.plan import Plan
from pipeline.compiler.shapes import infer_output_shape
from pipeline.compiler.standalone import generate_standalone_sources
from pipeline.compiler.tflite import write_tflite
from pipeline.compiler.tflite_reader import read_tflite
from support.graphs import create_index_tensor as indices
from support.graphs import create_tensor
from support.paths import ROOT

ZOO_PATHS = sorted(ROOT.glob("data/raw/zoo/*.tflite"))


class ParallelGraph:
    """A model whose outputs are those of all its operators."""

    def __init__(self, dtype, seed):
        self.dtype, self.rng, self.inputs, self.operators = (
            dtype,
            np.random.default_rng(seed),
            [],
            [],
        )

    def create_activation(self, shape, dtype=None, scale=None, zero_point=None):
        dtype = dtype or self.dtype
        scale = scale or self.rng.uniform(0.02, 0.06) / (256 if dtype in ("int16", "int32") else 1)
        if zero_point is None:
            zero_point = {"int8": self.rng.integers(-40, 40), "uint8": 100}.get(dtype, 0)
        tensor = create_tensor("tensor", shape, [] if dtype == "float32" else scale, zero_point)
        return replace(tensor, declared_type=dtype)

    def add_input(self, shape, dtype=None):
        self.inputs.append(self.create_activation(shape, dtype))
        return self.inputs[-1]

    def create_weights(self, shape, scale_count=1, dtype="int8"):
        data, scales = (
            self.rng.integers(-127, 128, shape),
            self.rng.uniform(1, 3, scale_count) / 500,
        )
        if self.dtype == "float32":
            return Tensor.from_array("weights", np.float32(data / 300))
        return create_tensor("weights", shape, scales, 0, data.astype(dtype))

    def create_bias(self, source, weights, count, dtype="int32"):
        bias = self.create_weights((count,), dtype=dtype)
        return replace(bias, scales=weights.scales * source.scales[:1].prod())

    def add(self, kind, *inputs, shape=None, output=None, keeps_scale=False, **fields):
        shape = shape or (output and output.shape)
        shape = shape or infer_output_shape(Operator(kind, inputs, inputs[0], **fields))
        output = output or (inputs[0] if keeps_scale else self.create_activation(shape))
        output = replace(output, name=f"{kind}_{len(self.operators)}", shape=tuple(shape))
        self.operators.append(Operator(kind, inputs, output, **fields))
        return output

    def write(self):
        return write_tflite(
            Graph(self.inputs, self.operators, [op.output for op in self.operators])
        )


def build_elementwise_model(dtype, seed):
    model = ParallelGraph(dtype, seed)
    x, y, row = (
        model.add_input((1, 6, 5, 19)),
        model.add_input((1, 6, 5, 19)),
        model.add_input((19,)),
    )
    for kind in ("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM"):
        model.add(kind, x, y, activation="RELU6" if seed % 2 else "NONE")
        model.add(kind, row, x, shape=x.shape)
    model.add("RELU", x)
    scale, zero_point = (2**-15, 0) if dtype == "int16" else (2**-8, -128)
    output = model.create_activation(x.shape, dtype, scale, zero_point)
    model.add("SOFTMAX", x, output=output, options={"beta": 0.7})
    if dtype != "int16":
        model.add("PRELU", x, model.create_weights((1, 1, 19)))
        model.add("LOGISTIC", x, output=output)
        model.add("TANH", x, output=model.create_activation(x.shape, dtype, 2**-7, 0))
        for kind in ("ELU", "HARD_SWISH", "LEAKY_RELU", "RELU6"):
            model.add(kind, x, options={"alpha": 0.2})
    if dtype == "float32":
        positive = model.add("EXP", x)
        for kind in ("ABS", "COS", "LOG", "NEG", "RSQRT", "SIN", "SQRT", "SQUARE"):
            model.add(kind, positive)
        model.add("DIV", y, positive)
        model.add("SQUARED_DIFFERENCE", x, row)
    return model.write()


def build_window_model(dtype, seed):
    model = ParallelGraph(dtype, seed)
    x, bias_type = model.add_input((2, 7, 6, 4)), "int64" if dtype == "int16" else "int32"
    window = {"kernel_size": (3, 2), "strides": (1 + seed % 2, 2), "same_padding": seed % 3 != 1}
    for kind, shape in (("CONV_2D", (5, 3, 2, 4)), ("DEPTHWISE_CONV_2D", (1, 3, 2, 8))):
        weights = model.create_weights(shape, count := max(shape[0], shape[3]))
        bias = model.create_bias(x, weights, count, bias_type)
        model.add(kind, x, weights, bias, **window, activation="RELU", dilations=(2, 1))
        model.add(kind, x, weights, *[bias] * (kind != "CONV_2D"), **window)
    weights = model.create_weights((3, 168))
    model.add(
        "FULLY_CONNECTED", x, weights, model.create_bias(x, weights, 3, bias_type), shape=(2, 3)
    )
    model.add("FULLY_CONNECTED", x, weights, ABSENT, shape=(2, 3))
    for kind in ("MAX_POOL_2D", "AVERAGE_POOL_2D"):
        model.add(kind, x, keeps_scale=True, **window)
    for kind in ("MEAN", "SUM", *["REDUCE_MAX"] * (dtype != "int16")):
        model.add(kind, x, indices([1, 3]), shape=(2, 6), keeps_scale=kind == "REDUCE_MAX")
    return model.write()


def build_movement_model(dtype, seed):
    model = ParallelGraph(dtype, seed)
    x, widths = model.add_input((1, 4, 6, 8)), indices([[0, 0], [1, 2], [3, 0], [0, 0]])

    def add(kind, *inputs, shape=None, **options):
        return model.add(kind, *inputs, shape=shape, keeps_scale=True, options=options)

    order = model.rng.permutation(4)
    add("TRANSPOSE", x, indices(order), shape=[x.shape[axis] for axis in order])
    add("TRANSPOSE", x, indices([1, 0, 2, 3]), shape=(4, 1, 6, 8))
    add("CONCATENATION", add("PAD", x, widths), add("PAD", x, widths), axis=0)
    add("STRIDED_SLICE", x, *map(indices, ([0, 3, 0, 1], [1, 0, 6, 8], [1, -1, 2, 3])))
    for corners, centers in ((True, False), (False, True), (False, False)):
        options = {"alignCorners": corners, "halfPixelCenters": centers}
        add("RESIZE_NEAREST_NEIGHBOR", x, indices([8, 7]), shape=(1, 8, 7, 8), **options)
    add("PACK", x, x, shape=(1, 4, 2, 6, 8), axis=2, valuesCount=2)
    add("REVERSE_V2", x, indices([2]))
    add("BROADCAST_TO", x, indices([3, 4, 6, 8]), shape=(3, 4, 6, 8))
    if dtype != "int16":
        add("MIRROR_PAD", x, widths, shape=(1, 7, 9, 8), mode=seed % 2)
        add("GATHER", x, indices([5, 0, 0]), shape=(1, 4, 3, 8), axis=2)
        add("DEPTH_TO_SPACE", x, shape=(1, 8, 12, 2), blockSize=2)
        add("SPACE_TO_DEPTH", x, shape=(1, 2, 3, 32), blockSize=2)
    return model.write()


def build_recurrent_model(dtype, seed):
    model, is_float = ParallelGraph(dtype, seed), dtype == "float32"

    def create_state(shape, state_type, *quantization):
        state = model.create_activation(shape, dtype if is_float else state_type, *quantization)
        return replace(state, is_variable=True)

    x = model.add_input((2, 2, 5))
    hidden = create_state((2, 6), "int8", 2**-7, 3)
    cell = create_state((2, 6), "int16", 2.0 ** (seed % 4 - 13))
    weights = [model.create_weights((6, depth)) for depth in (5, 6) for _ in range(4)]
    biases = [model.create_bias(x, tensor, 6) for tensor in weights[:4]]
    inputs = x, *weights, *[ABSENT] * 3, *biases, ABSENT, ABSENT, hidden, cell, *[ABSENT] * 4
    model.add(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        *inputs,
        shape=(2, 2, 6),
        output=replace(hidden, is_variable=False),
        activation="TANH",
        options={"cellClip": 0.5 * (seed % 3), "timeMajor": seed % 2},
    )
    x, state_type = model.add_input((2, 5)), "int16" if seed % 2 else "int8"
    state = create_state((2, 24), state_type, None, 0)
    features, times = model.create_weights((6, 5)), model.create_weights((6, 4), dtype=state_type)
    bias = model.create_bias(state, times, 3)
    model.add(
        "SVDF",
        x,
        features,
        times,
        bias,
        state,
        shape=(2, 3),
        activation="RELU",
        options={"rank": 2},
    )
    return model.write()


def build_conversion_model(_, seed):
    model, shape = ParallelGraph("int8", seed), (1, 9, 4, 3)
    for dtype in ("float32", "uint8", "int16"):
        quantized = model.add("QUANTIZE", model.add_input(shape, dtype))
        model.add("MAX_POOL_2D", quantized, keeps_scale=True, kernel_size=(3, 2), same_padding=True)
    for dtype in ("uint8", "int16", "int32", "float32"):
        kind = "DEQUANTIZE" if dtype == "float32" else "QUANTIZE"
        model.add(kind, quantized, output=model.create_activation(shape, dtype))
    output = model.create_activation(shape, "int16", 2**-16, -32768)
    model.add("SOFTMAX", quantized, output=output, options={"beta": 1})
    return model.write()


def build_vision_model(dtype, seed):
    model = ParallelGraph(dtype, seed)
    x, y = model.add_input((2, 4, 5, 3)), model.add_input((1, 4, 5, 3))
    for corners, centers in ((True, False), (False, True), (False, False)):
        options = {"alignCorners": corners, "halfPixelCenters": centers}
        for size in ((8, 10), (3 + seed, 13)):
            shape = 2, *size, 3
            model.add(
                "RESIZE_BILINEAR", x, indices(size), shape=shape, keeps_scale=True, options=options
            )
    for source, kernel_size, strides, is_same, shape in (
        (y, (3, 3), (2, 2), True, (1, 8, 10, 6)),
        (y, (4, 5), (2, 3), True, (1, 7, 14, 6)),
        (y, (1, 2), (2, 3), True, (1, 8, 15, 6)),
        (y, (3, 2), (1, 1), False, (1, 6, 6, 6)),
        (x, (3, 2), (2, 2), False, (2, 10, 10, 6)),
    ):
        weights = model.create_weights((6, *kernel_size, 3), 6)
        biases = [model.create_bias(source, weights, 6)] * is_same
        fields = {
            "strides": strides,
            "same_padding": is_same,
            "activation": ("NONE", "RELU")[seed % 2],
        }
        model.add("TRANSPOSE_CONV", indices(shape), weights, source, *biases, shape=shape, **fields)
    model.inputs.append(
        x := model.create_activation(x.shape, zero_point=0)
    )  # TFLite Micro pads with 0
    parameters = indices([2, 3]), indices([[1, 1], [0, 1]])
    batch = model.add("SPACE_TO_BATCH_ND", x, *parameters, shape=(12, 3, 2, 3), keeps_scale=True)
    parameters = indices([3, 2]), indices([[2, 0], [1, 1]])
    model.add("BATCH_TO_SPACE_ND", batch, *parameters, shape=(2, 7, 2, 3), keeps_scale=True)
    return model.write()


def build_attention_model(dtype, seed):
    model = ParallelGraph(dtype, seed)
    x, y = model.add_input((2, 1, 4, 7)), model.add_input((3, 4, 7))
    output = model.create_activation((2, 3, 4, 4), scale=0.3)
    model.add("BATCH_MATMUL", x, y, output=output, options={"adjY": True})
    model.add("BATCH_MATMUL", x, y, shape=(2, 3, 7, 7), output=output, options={"adjX": True})
    model.add("BATCH_MATMUL", y, model.create_weights((7, 5)), shape=(3, 4, 5))
    model.add("L2_NORMALIZATION", x, output=model.create_activation(x.shape, dtype, 2**-7, 0))
    model.add("SQUARED_DIFFERENCE", x, y, shape=(2, 3, 4, 7))
    for source in (x, y):  # with and without a batch
        model.add("RSQRT", model.add("ABS", source), output=model.create_activation(source.shape))
    output, options = (
        model.create_activation((1,), "int32", 1),
        {"outputType": schema.TensorType.INT32},
    )
    model.add("ARG_MAX", y, indices([-1]), shape=(3, 4), output=output, options=options)
    model.add("ARG_MIN", y, indices([1]), shape=(3, 7), output=output, options=options)
    if dtype == "float32":
        model.add("ADD_N", y, model.add("NEG", model.add("ABS", y)), y)
    return model.write()


CASES = [
    *((build_elementwise_model, dtype) for dtype in ("int8", "int16", "float32")),
    *((build_window_model, dtype) for dtype in ("int8", "int16", "float32")),
    *((build_movement_model, dtype) for dtype in ("int8", "int16", "float32")),
    *((build_recurrent_model, dtype) for dtype in ("int8", "float32")),
    (build_conversion_model, "int8"),
    *((build_vision_model, dtype) for dtype in ("int8", "float32")),
    *((build_attention_model, dtype) for dtype in ("int8", "float32")),
]


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.exhaustive) for n in (1, 2))]
)
@pytest.mark.parametrize(("build_model", "dtype"), CASES)
def test_operators_equal_tflite_micro(check_compiled_model, build_model, dtype, seed):
    outputs = check_compiled_model.check_sequence(build_model(dtype, seed))
    assert all(len(np.unique(values)) > 2 for values in outputs)


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_activations_that_tflite_micro_lacks_equal_litert(check_compiled_model, dtype):
    model = ParallelGraph(dtype, 0)
    x = model.add_input((1, 16, 16, 8))
    for kind in ("GELU", "RELU_0_TO_1", "RELU_N1_TO_1"):
        model.add(kind, x)
    model.add("GELU", x, options={"approximate": True})
    positive = model.add("EXP", x)
    for kind in ("LOG", "SQRT"):
        model.add(kind, positive)
    outputs = check_compiled_model.check_sequence(model.write(), use_litert=True)
    assert all(len(np.unique(values)) > 10 for values in outputs)


def test_int8_inverse_root_equals_tflite_micro_on_every_input(check_compiled_model):
    model = ParallelGraph("int8", 0)
    model.inputs.append(source := model.create_activation((1, 256), "int8", 0.013, -128))
    model.add("RSQRT", source, output=model.create_activation(source.shape, "int8", 0.02, -128))
    outputs = check_compiled_model(model.write(), np.arange(-128, 128, dtype=np.int8)[None])
    assert len(np.unique(outputs)) > 50


@pytest.mark.parametrize("zero_point", [0, 37, -50])
def test_svdf_of_rank_one_runs_on_simd_kernels(check_compiled_model, zero_point):
    model = ParallelGraph("int8", 0)
    x, state = model.add_input((1, 9)), model.create_activation((1, 100), None, 0.03, zero_point)
    features, times = model.create_weights((20, 9)), model.create_weights((20, 5))
    inputs = x, features, times, model.create_bias(state, times, 20)
    state = replace(state, is_variable=True)
    model.add("SVDF", *inputs, state, shape=(1, 20), activation="RELU", options={"rank": 1})
    (outputs,) = check_compiled_model.check_sequence(model.write(), 20)
    assert len(np.unique(outputs)) > 50
    assert not check_compiled_model.plan.scalar_layers


def build_delay_line(splits_first=False):
    """Return a model that drops its oldest row, as a streaming wake word model does.

    It splits either the state before it appends the input, or the concatenation of the two.
    """
    quantization = schema.QuantizationParametersT(scale=[0.1], zeroPoint=[-5])
    kinds = "CALL_ONCE VAR_HANDLE READ_VARIABLE CONCATENATION SPLIT_V ASSIGN_VARIABLE".split()  # noqa: SIM905
    constants = np.arange(9, dtype=np.int8), np.int32([1, 3]), np.int32([1])
    buffers = [schema.BufferT(), *(schema.BufferT(item.view(np.uint8)) for item in constants)]
    handle = schema.TensorT([], schema.TensorType.RESOURCE)

    def create_rows(count, buffer=0):
        return schema.TensorT([1, count, 3], schema.TensorType.INT8, buffer, "rows", quantization)

    def create_node(kind, inputs, outputs, table="", **values):
        options = table and getattr(schema, f"{table}OptionsT")(**values)
        code = getattr(schema.BuiltinOptions, f"{table}Options", 0)
        return schema.OperatorT(kinds.index(kind), inputs, outputs, code, options or None)

    open_handle = create_node("VAR_HANDLE", [], [0], "VarHandle", container="", sharedName="past")
    bounds = [schema.TensorT([n], schema.TensorType.INT32, i) for n, i in ((2, 2), (1, 3))]
    nodes = [
        create_node("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=1),
        open_handle,
        create_node("READ_VARIABLE", [0], [2]),
        create_node("CONCATENATION", [2, 1], [3], "Concatenation", axis=1),
        create_node("SPLIT_V", [3, 6, 7], [4, 5], "SplitV", numSplits=2),
        create_node("ASSIGN_VARIABLE", [0, 5], []),
    ]
    row_counts, output = (1, 3, 4, 1, 3), 4
    if splits_first:
        row_counts, output, buffers[2].data = (1, 3, 3, 1, 2), 3, np.int32([1, 2]).view(np.uint8)
        nodes[3:] = [
            create_node("SPLIT_V", [2, 6, 7], [4, 5], "SplitV", numSplits=2),
            create_node("CONCATENATION", [5, 1], [3], "Concatenation", axis=1),
            create_node("ASSIGN_VARIABLE", [0, 3], []),
        ]
    main = schema.SubGraphT([handle, *map(create_rows, row_counts), *bounds], [1], [output], nodes)
    nodes = [open_handle, create_node("ASSIGN_VARIABLE", [0, 1], [])]
    initializer = schema.SubGraphT([handle, create_rows(3, 1)], [], [], nodes)
    codes = [getattr(schema.BuiltinOperator, kind) for kind in kinds]
    opcodes = [schema.OperatorCodeT(min(code, 127), builtinCode=code) for code in codes]
    builder = flatbuffers.Builder()
    builder.Finish(
        schema.ModelT(3, opcodes, [main, initializer], "", buffers).Pack(builder), b"TFL3"
    )
    return bytes(builder.Output())


def test_resource_variable_starts_at_its_initial_value_and_persists(check_compiled_model):
    (outputs,) = check_compiled_model.check_sequence(build_delay_line(), 20)
    assert outputs[:3].ravel().tolist() == list(range(9))
    with pytest.raises(PipelineError, match="without --stream"):
        Plan.from_graph(read_tflite(build_delay_line()), stream=True)


@pytest.mark.parametrize("splits_first", [False, True])
def test_window_of_latest_inputs_is_shifted_in_place(check_compiled_model, splits_first):
    check_compiled_model.check_sequence(build_delay_line(splits_first), 20)
    (buffer,) = check_compiled_model.plan.state_buffers
    assert buffer.is_persistent


def test_shape_arithmetic_is_folded():
    model = ParallelGraph("int8", 0)
    x, vector = (
        model.add_input((1, 4, 6, 2)),
        replace(indices([0, 0]), data=None, declared_type="int32"),
    )
    shape = model.add("SHAPE", x, shape=(4,), output=vector)
    size = model.add("STRIDED_SLICE", shape, *map(indices, ([1], [3], [1])), output=vector)
    size = model.add("MUL", size, indices(2), output=vector)
    output = model.add("RESIZE_NEAREST_NEIGHBOR", x, size, shape=(1, 8, 12, 2), keeps_scale=True)
    (operator,) = read_tflite(write_tflite(Graph([x], model.operators, [output]))).operators
    assert operator.inputs[1].values.tolist() == [8, 12]


FUZZ_MODELS = [build_delay_line(), *(build(dtype, 0) for build, dtype in CASES[3:])]


@settings(max_examples=150)
@given(st.integers(0, len(FUZZ_MODELS) - 1), st.randoms(use_true_random=True))
def test_corrupt_model_compiles_or_is_rejected(index, random):
    content, sources = bytearray(FUZZ_MODELS[index]), None
    for _ in range(random.randint(1, 3)):
        content[random.randrange(8, len(content))] = random.choice([0, 1, 2, 127, 255])
    with contextlib.suppress(PipelineError):
        plan = Plan.from_graph(read_tflite(bytes(content)), stream=False)
        sources = generate_standalone_sources(plan, "m")
    assert sources is None or len(sources) == 4


@pytest.mark.exhaustive
@pytest.mark.parametrize("path", ZOO_PATHS, ids=lambda path: path.stem)
def test_third_party_model_equals_tflite_micro(check_compiled_model, path):
    content = path.read_bytes()
    call_count = int(np.clip(5e7 // read_tflite(content).mac_count, 1, 2000))
    assert check_compiled_model.check_sequence(content, call_count)
