"""Builds a graph's generated C with sanitizers, and compares its output with TFLite Micro's."""

import subprocess

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from pipeline.common.native_build import detect_simd_flags
from pipeline.compiler.plan import Plan
from pipeline.compiler.reference_interpreter import ReferenceInterpreter
from pipeline.compiler.standalone import (
    INCLUDE_DIRECTORY,
    PORTABLE_SOURCE_PATHS,
    SIMD_SOURCE_PATHS,
    STREAM_SOURCE_PATH,
    generate_standalone_sources,
)
from pipeline.compiler.tflite import write_tflite
from pipeline.compiler.tflite_reader import read_tflite
from support.paths import SHARED, SUPPORT

DRIVER_PATH = SUPPORT / "compiled_main.c"
HOST_KERNELS_PATH = INCLUDE_DIRECTORY.parent / "host/kernels_host.c"
THIRD_PARTY_DIRECTORY = SHARED / "data/tflite"
STRICT_CC = [
    "cc",
    "-std=c99",
    "-Wall",
    "-Wextra",
    "-Wpedantic",
    "-Wconversion",
    "-Wshadow",
    "-Werror",
]
SANITIZER_FLAGS = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
SHARED_KERNELS_HEADER = """
#include <stdlib.h>
#include <string.h>
#include "requantization.h"
#include "tinyml/stream.h"
extern const tinyml_kernels tinyml_host, tinyml_generic_host;
#define TINYML_KERNELS (*(getenv("SIMD") ? &tinyml_vector : getenv("HOST") ? &tinyml_host : \\
                          getenv("GENERIC_HOST") ? &tinyml_generic_host : &tinyml_portable))
"""
requires_third_party_models = pytest.mark.skipif(
    not THIRD_PARTY_DIRECTORY.exists(), reason="the third-party models are not available"
)


def compute_expected_outputs(tflite, plan, inputs):
    """Return the reference outputs. `inputs` are whole inputs, or columns if `plan` streams."""
    interpreter = ReferenceInterpreter(tflite)
    if not plan.is_streaming:
        return interpreter.run_batch(inputs)
    length, zero_point = plan.window_length, plan.graph.input.zero_point
    initial_window = np.full((length, plan.feature_count), zero_point, np.int8)
    columns = np.concatenate([initial_window, inputs.reshape(-1, plan.feature_count)])
    starts = range(plan.stride, len(columns) - length + 1, plan.stride)
    return interpreter.run_batch(columns[start : start + length] for start in starts)


def generate_values(rng, tensor):
    """Return noise of a random amplitude, in the tensor's type."""
    noise = rng.normal(size=tensor.shape) * rng.choice([0.1, 0.4, 2])
    if tensor.dtype == "float32":
        return np.float32(2 * noise)
    low, high = np.iinfo(tensor.dtype).min, np.iinfo(tensor.dtype).max
    return (tensor.zero_point + noise * (high - low) / 4).clip(low, high).astype(tensor.dtype)


def generate_driver(plan, call_count):
    """Return C that runs `sample` on standard input, and resets it after `call_count` calls."""
    inputs, tensors = plan.graph.inputs, dict(enumerate(plan.graph.inputs + plan.graph.outputs))
    transfers = [f"(a{index}, sizeof a{index}, 1, " for index in tensors]
    return "\n".join(
        [
            '#include <stdio.h>\n#include "sample.h"\nstatic sample_state state;',
            *(f"static {item.c_type} a{index}[{item.size}];" for index, item in tensors.items()),
            "int main(void) { for (int call = 0;; call++) {",
            *(f"if (!fread{item}stdin)) return 0;" for item in transfers[: len(inputs)]),
            f"if (call == {call_count}) sample_reset(&state);" * plan.has_state,
            f"sample_invoke(&state, {', '.join(f'a{index}' for index in tensors)});",
            *(f"fwrite{item}stdout);" for item in transfers[len(inputs) :]),
            "}}\n",
        ]
    )


class LiteRtInterpreter:
    """LiteRT's reference kernels with TFLite Micro's interface, for models that it cannot run."""

    def __init__(self, tflite):
        resolver = OpResolverType.BUILTIN_REF
        self.interpreter = Interpreter(model_content=tflite, experimental_op_resolver_type=resolver)
        self.interpreter.allocate_tensors()
        self.invoke = self.interpreter.invoke

    def set_input(self, values, index):
        self.interpreter.set_tensor(self.interpreter.get_input_details()[index]["index"], values)

    def get_output(self, index):
        return self.interpreter.get_tensor(self.interpreter.get_output_details()[index]["index"])


class CompiledModelChecker:
    """Checks models against kernels that are built once, instead of each model's private copy."""

    def __init__(self, directory):
        self.directory, self.run_count = directory, 0
        self.command = [*STRICT_CC, *SANITIZER_FLAGS, f"-I{INCLUDE_DIRECTORY}", "-I."]
        self.command.append(f"-I{PORTABLE_SOURCE_PATHS[0].parent}")
        source_paths = [*PORTABLE_SOURCE_PATHS, *SIMD_SOURCE_PATHS, STREAM_SOURCE_PATH]
        for arguments in (
            source_paths,
            [HOST_KERNELS_PATH, *detect_simd_flags()],
            [HOST_KERNELS_PATH, "-Dtinyml_host=tinyml_generic_host", "-ogeneric_host.o"],
        ):
            subprocess.run([*self.command, "-c", *arguments], cwd=directory, check=True)

    def _build_program(self, driver_path):
        sources = generate_standalone_sources(self.plan, "sample")
        for name, text in (sources | {"sample_kernels.h": SHARED_KERNELS_HEADER}).items():
            (self.directory / name).write_text(text)
        input_paths = [driver_path, "sample.c", *self.directory.glob("*.o"), "-lm"]
        subprocess.run([*self.command, *input_paths], cwd=self.directory, check=True)

    def check_sequence(
        self, tflite, call_count=6, generate_input=generate_values, *, use_litert=False
    ):
        """Compare a model with any inputs and outputs over consecutive calls, and after a reset.

        Returns:
            Each output's values [call, value].
        """
        runtime = pytest.importorskip("tflite_micro").runtime
        self.plan = Plan.from_graph(graph := read_tflite(tflite), stream=False)
        (self.directory / "driver.c").write_text(generate_driver(self.plan, call_count))
        self._build_program("driver.c")
        if use_litert:
            interpreter = LiteRtInterpreter(tflite)
        else:
            interpreter = runtime.Interpreter.from_bytes(tflite, arena_size=1 << 25)
        rng, content, expected = np.random.default_rng(0), b"", [[] for _ in graph.outputs]
        for _ in range(call_count):
            for index, tensor in enumerate(graph.inputs):
                interpreter.set_input(values := generate_input(rng, tensor), index)
                content += values.tobytes()
            interpreter.invoke()
            for index, rows in enumerate(expected):
                rows.append(interpreter.get_output(index).flatten())
        row_type = [
            (str(i), tensor.dtype, (tensor.size,)) for i, tensor in enumerate(graph.outputs)
        ]
        for kernels in ("PORTABLE", "SIMD"):
            output = subprocess.check_output(
                self.directory / "a.out", input=2 * content, env={kernels: "1"}
            )
            for index, (tensor, rows) in enumerate(zip(graph.outputs, expected, strict=True)):
                actual = np.frombuffer(output, row_type)[str(index)]
                tolerance = 1e-5 * self.plan.has_float_layers
                np.testing.assert_allclose(
                    actual, 2 * rows, tolerance, tolerance, err_msg=tensor.name
                )
        return [*map(np.array, expected)]

    def __call__(self, model, inputs, stream=False):
        """Assert that all kernel sets are exact on a Graph or .tflite, and return the outputs."""
        tflite = model if isinstance(model, bytes) else write_tflite(model)
        self.plan = Plan.from_graph(read_tflite(tflite), stream=stream)
        self._build_program(DRIVER_PATH)
        expected = compute_expected_outputs(tflite, self.plan, inputs)
        for kernels in ("PORTABLE", "SIMD", "SIMD", "HOST", "GENERIC_HOST"):
            self.run_count += 1
            command = [self.directory / "a.out", str(self.run_count)]
            output = subprocess.check_output(command, input=inputs.tobytes(), env={kernels: "1"})
            np.testing.assert_array_equal(np.frombuffer(output, np.int8), expected.ravel(), kernels)
        return expected
