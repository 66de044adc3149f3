"""A loop over float32 vectors, which holds its weights and its code once for all steps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.common.errors import PipelineError
from pipeline.compiler.graph import MAX_TENSOR_SIZE, RESHAPE_KINDS, Operator, Tensor
from pipeline.compiler.scalar import elementwise
from pipeline.compiler.scalar.kernel import Kernel, format_output, require_constant
from pipeline.compiler.scalar.movement import OFFSET_FUNCTIONS

MAC_INSTRUCTION_COUNT, VALUE_INSTRUCTION_COUNT = 6, 5


class Statement(NamedTuple):
    """`target[i] = expression` for each `i` below `size`. Addresses are C expressions."""

    target: str
    size: int
    expression: str  # of the operands `a` and `b`, or of the dot product `total`
    operands: Sequence[str] = ()
    product: tuple[str, str, int] | None = None  # the vectors, the weights and their depth


def _format_row_address(address: str, sequence: Tensor, rows: NDArray[Any]) -> str:
    differences, row_size = np.unique(np.diff(rows)), sequence.size // sequence.shape[0]
    if len(differences) > 1 or rows.min() < 0 or rows.max() >= sequence.shape[0]:
        raise PipelineError(f"its indices into {sequence.name!r} are uneven or out of range")
    return f"({address} + {rows[0] * row_size} + step * {differences.sum() * row_size})"


@dataclass
class LoopProgram:
    """The loop's states and intermediate values are all in its output, which is its workspace."""

    step_count: int
    size: int = 0  # of the workspace
    mac_count: int = 0
    instruction_count: int = 0  # per step, roughly
    inputs: list[Tensor] = field(default_factory=list)
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    addresses: dict[Tensor, str] = field(default_factory=dict)
    state_offsets: dict[Tensor, int] = field(default_factory=dict)
    initialization: list[Statement] = field(default_factory=list)
    statements: list[Statement] = field(default_factory=list)

    def _allocate(self, tensor: Tensor) -> str:
        if tensor.dtype != "float32" or min(tensor.shape, default=1) < 1:
            raise PipelineError(
                f"{tensor.name!r} is {tensor.dtype} {list(tensor.shape)}, expected float32"
            )
        self.size += tensor.size
        return f"(output + {self.size - tensor.size})"

    def _get_address(self, tensor: Tensor) -> str:
        if tensor not in self.addresses:
            data = require_constant(tensor, tensor.shape, "float32")
            if not np.isfinite(data).all():
                raise PipelineError("one of its constants is infinite or NaN")
            self.addresses[tensor] = f"constant{len(self.arrays)}"
            self.arrays[self.addresses[tensor]] = data
        return self.addresses[tensor]

    def _format_operand(self, tensor: Tensor, size: int) -> str:
        """An operand that is smaller than `size` repeats."""
        index = "i" if tensor.size == size else f"i % {tensor.size}"
        return f"{self._get_address(tensor)}[{index}]"

    def _append_statement(self, statement: Statement, instruction_count: int = 0) -> None:
        self.statements.append(statement)
        self.instruction_count += statement.size * (VALUE_INSTRUCTION_COUNT + instruction_count)

    def _append_copy(self, target: str, source: str, size: int) -> None:
        self._append_statement(Statement(target, size, f"{source}[i]"))

    def add_parameter(self, parameter: Tensor, initial: Tensor, *, is_state: bool) -> None:
        """Bind an input of the body to `initial`. A state is copied, so that it can change."""
        if initial.dtype == "bool":
            raise PipelineError("it has a mask, which is not supported")
        if (initial.dtype, initial.size) != ("float32", parameter.size):
            raise PipelineError(
                f"{initial.name!r} is {initial.dtype} {list(initial.shape)}, "
                f"expected float32 {list(parameter.shape)}"
            )
        if initial.data is None and initial not in self.inputs:
            self.addresses[initial] = f"input{len(self.inputs)}"
            self.inputs.append(initial)
        if not is_state:
            self.addresses[parameter] = self._get_address(initial)
            return
        is_zero = initial.data is not None and not initial.data.any()
        value = "0" if is_zero else self._format_operand(initial, initial.size)
        self.state_offsets[parameter] = self.size
        self.addresses[parameter] = self._allocate(parameter)
        self.initialization.append(Statement(self.addresses[parameter], parameter.size, value))

    def read_row(self, gather: Operator, rows: NDArray[Any]) -> None:
        """Bind the output of `gather` to the row `rows[step]` of its input."""
        sequence, row = gather.inputs[0], gather.output
        if gather.options["axis"] or row.size * sequence.shape[0] != sequence.size:
            raise PipelineError("its GATHER must select one index of the first axis")
        self.addresses[row] = _format_row_address(self._get_address(sequence), sequence, rows)

    def write_row(self, sequence: Tensor, rows: NDArray[Any], value: Tensor) -> None:
        """Store `value` as the row `rows[step]` of the state `sequence`."""
        if value.size * sequence.shape[0] != sequence.size:
            raise ValueError(value.shape)
        target = _format_row_address(self.addresses[sequence], sequence, rows)
        self._append_copy(target, self._get_address(value), value.size)

    def assign_states(self, assignments: Sequence[tuple[Tensor, Tensor]]) -> None:
        """End the step. One state's new value can be another's old value, so all are read first."""
        copies = [self._allocate(state) for state, _ in assignments]
        for copy, (state, value) in zip(copies, assignments, strict=True):
            if state.size != value.size:
                raise PipelineError(f"the size of {state.name!r} changes from step to step")
            self._append_copy(copy, self._get_address(value), value.size)
        for copy, (state, _) in zip(copies, assignments, strict=True):
            self._append_copy(self.addresses[state], copy, state.size)

    def _append_dense(self, operator: Operator) -> str:
        (source, weights, *bias), output = operator.inputs, operator.output
        unit_count, depth = weights.shape
        if source.size % depth or source.size // depth * unit_count != output.size:
            raise ValueError(weights.shape)
        vectors = self._get_address(source)
        filters = f"{self._get_address(weights)} + i % {unit_count} * {depth}"
        product = f"{vectors} + i / {unit_count} * {depth}", filters, depth
        total = " + ".join(["total", *(self._format_operand(item, output.size) for item in bias)])
        expression = format_output(total, output, operator.activation)
        statement = Statement(self._allocate(output), output.size, expression, product=product)
        self._append_statement(statement, MAC_INSTRUCTION_COUNT * depth)
        self.mac_count += self.step_count * operator.mac_count
        return statement.target

    def _append_elementwise(self, operator: Operator) -> str:
        output, target = operator.output, self._allocate(operator.output)
        kernel = elementwise.FUNCTION_BUILDERS[operator.kind](operator)
        for tensor in operator.inputs:
            sizes = np.trim_zeros(np.array(tensor.shape, int) - 1, "f") + 1
            if tensor.size != math.prod(output.shape[len(output.shape) - len(sizes) :]):
                raise PipelineError(f"its {operator.kind} can broadcast only over leading axes")
        operands = [self._format_operand(tensor, output.size) for tensor in operator.inputs]
        statement = Statement(target, output.size, kernel.values["expression"], operands)
        self._append_statement(statement, kernel.instruction_count)
        return target

    def _append_selection(self, operator: Operator) -> str:
        """A contiguous selection is read in place."""
        if any(tensor.data is None for tensor in operator.inputs[1:]):
            raise PipelineError(f"the indices of its {operator.kind} must be constants")
        source, output = self._get_address(operator.inputs[0]), operator.output
        offsets = np.ravel(sum(np.ix_(*map(np.asarray, OFFSET_FUNCTIONS[operator.kind](operator)))))
        if len(offsets) != output.size or offsets.min() < 0:
            raise PipelineError(f"its {operator.kind} pads, or has an output of the wrong size")
        if np.all(np.diff(offsets) == 1):
            return f"({source} + {offsets[0]})"
        self.arrays[name := f"offsets{len(self.arrays)}"] = offsets.astype(np.int32)
        statement = Statement(self._allocate(output), output.size, f"{source}[{name}[i]]")
        self._append_statement(statement)
        return statement.target

    def append_operator(self, operator: Operator) -> None:
        """Append an operator of the body, or raise PipelineError if it is not supported there."""
        if max(t.size for t in (*operator.inputs, operator.output)) > MAX_TENSOR_SIZE:
            raise PipelineError(f"its tensors must have at most {MAX_TENSOR_SIZE:,} values")
        if operator.kind in RESHAPE_KINDS and operator.inputs[0].size == operator.output.size:
            address = self._get_address(operator.inputs[0])
        elif operator.kind == "FULLY_CONNECTED":
            address = self._append_dense(operator)
        elif operator.kind in elementwise.FUNCTION_BUILDERS:
            address = self._append_elementwise(operator)
        elif operator.kind in OFFSET_FUNCTIONS:
            address = self._append_selection(operator)
        else:
            raise PipelineError(f"{operator.kind} is not supported in a loop")
        self.addresses[operator.output] = address


def build_loop(operator: Operator) -> Kernel:
    if not (program := operator.options.get("program")):
        raise PipelineError("it is not in the model's main graph")
    count = -(-program.instruction_count * program.step_count // program.size)
    return Kernel("loop", program.inputs, {"program": program}, count, program.arrays)
