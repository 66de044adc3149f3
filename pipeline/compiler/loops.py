"""Turns the WHILE of a Keras recurrent layer into an operator with a fixed number of steps.

The loop's counters are evaluated during compilation. Each use of one must read or write one row of
a sequence, and the row's index must change by a constant from step to step.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.common.errors import PipelineError
from pipeline.compiler.graph import Graph, Operator, Tensor
from pipeline.compiler.rewrites import create_index_tensor, fold_constants
from pipeline.compiler.scalar.loop import LoopProgram

MAX_STEP_COUNT = 16_384
type Constants = dict[Tensor, Tensor]  # the value of each tensor that depends only on the counters


def _evaluate_constants(graph: Graph, counters: dict[int, Tensor]) -> Constants:
    constants = {graph.inputs[index]: value for index, value in counters.items()}
    for operator in graph.operators:
        inputs = tuple(constants.get(tensor, tensor) for tensor in operator.inputs)
        is_known = operator.output.dtype != "float32" and all(t.data is not None for t in inputs)
        if is_known and (value := fold_constants(replace(operator, inputs=inputs))):
            constants[operator.output] = value
    return constants


def _trace_counters(condition: Graph, body: Graph, counters: dict[int, Tensor]) -> list[Constants]:
    """Return the constants of the body at each step."""
    steps = list[Constants]()
    while len(steps) <= MAX_STEP_COUNT:
        continues = _evaluate_constants(condition, counters).get(condition.output, condition.output)
        if continues.data is None:
            raise PipelineError("its number of steps is not a constant")
        if steps and not continues.data.all():
            return steps
        if not continues.data.all():
            break
        steps.append(constants := _evaluate_constants(body, counters))
        counters = {i: constants.get(body.outputs[i], body.outputs[i]) for i in counters}
    raise PipelineError(f"it must have 1 to {MAX_STEP_COUNT:,} steps")


def _trace_values(tensor: Tensor, steps: Sequence[Constants]) -> np.ndarray:
    """Return the values [step, value] of a tensor of indices."""
    if tensor.data is None and tensor not in steps[0]:
        raise PipelineError(f"the index {tensor.name!r} depends on the model's input")
    return np.array([constants.get(tensor, tensor).values.ravel() for constants in steps])


def _find_row_update(
    result: Tensor, sequence: Tensor, body: Graph, steps: Sequence[Constants]
) -> tuple[list[Operator], np.ndarray] | None:
    """Match `result` with concatenate(sequence[:row], value, sequence[row + 1:]).

    Returns:
        The two slices and the concatenation, and the row at each step.
    """
    slices = [operator for operator in body.operators if sequence in operator.inputs]
    update = next((operator for operator in body.operators if operator.output is result), None)
    if not update or [op.kind for op in (*slices, update)] != ["SLICE", "SLICE", "CONCATENATION"]:
        return None
    slices.sort(key=lambda operator: operator.output is not update.inputs[0])
    if update.options["axis"] or update.inputs[::2] != tuple(op.output for op in slices):
        return None
    bounds = np.array([_trace_values(t, steps) for op in slices for t in op.inputs[1:]])
    rows, expected = bounds[1, :, 0], np.zeros_like(bounds)
    expected[1::2] = -1  # the sizes
    expected[1, :, 0], expected[2, :, 0] = rows, rows + 1
    return ([*slices, update], rows) if np.array_equal(bounds, expected) else None


def _build_program(
    inputs: Sequence[Tensor], body: Graph, steps: Sequence[Constants]
) -> LoopProgram:
    program, skipped = LoopProgram(len(steps)), set(steps[0])
    row_writes, assignments = [], []
    for initial, parameter, result in zip(inputs, body.inputs, body.outputs, strict=True):
        if parameter in steps[0] or parameter.data is not None:
            continue
        program.add_parameter(parameter, initial, is_state=result is not parameter)
        if match := _find_row_update(result, parameter, body, steps):
            skipped.update(operator.output for operator in match[0])
            row_writes.append((parameter, match[1], match[0][-1].inputs[1]))
        elif result is not parameter:
            assignments.append((parameter, result))
    for operator in body.operators:
        if operator.kind == "GATHER" and operator.inputs[1] in steps[0]:
            program.read_row(operator, _trace_values(operator.inputs[1], steps).ravel())
        elif operator.output not in skipped:
            program.append_operator(operator)
    for sequence, rows, value in row_writes:
        program.write_row(sequence, rows, value)
    program.assign_states(assignments)
    return program


def expand_loop(
    inputs: Sequence[Tensor], outputs: Sequence[Tensor], condition: Graph, body: Graph
) -> list[Operator]:
    """Return a WHILE whose one output is its workspace, and the slices of it that are `outputs`.

    Raises:
        PipelineError: The loop is not of the supported form.
    """
    counters = {i: t for i, t in enumerate(inputs) if t.dtype == "int32" and t.data is not None}
    try:
        program = _build_program(inputs, body, _trace_counters(condition, body, counters))
    except PipelineError as error:
        raise PipelineError(f"WHILE {outputs[0].name[-60:]!r}: {error}") from error
    workspace = Tensor(outputs[0].name, (program.size,), np.zeros(0, np.float32))
    workspace = replace(workspace, declared_type="float32")
    options = {"program": program, "macCount": program.mac_count}
    operators = [Operator("WHILE", tuple(program.inputs), workspace, options=options)]
    for source, parameter, output in zip(inputs, body.inputs, outputs, strict=True):
        if parameter in program.state_offsets:
            source = replace(output, shape=(parameter.size,))
            bounds = map(create_index_tensor, ([program.state_offsets[parameter]], source.shape))
            operators.append(Operator("SLICE", (workspace, *bounds), source))
        if source.dtype == "float32":
            operators.append(Operator("RESHAPE", (source,), output))
    return operators
