"""The description of a generated function, and the pieces of C that several operators share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.common.errors import PipelineError
from pipeline.common.text import format_c_float
from pipeline.compiler.fixed_point import (
    ACTIVATION_RANGES,
    OutputRange,
    quantize_multiplier,
    round_up,
)
from pipeline.compiler.graph import Operator, Tensor
from pipeline.compiler.layers import pad_weights


@dataclass(frozen=True)
class Kernel:
    """A function of `input0`, `input1` and so on, `output`, and `variable0` and so on."""

    template: str  # in templates/scalar/
    inputs: Sequence[Tensor]
    values: dict[str, Any]  # of the template
    instruction_count: int  # per output value, roughly
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)  # constants, by their C names
    variables: Sequence[Tensor] = ()  # which it updates in place
    scratch_bytes: int = 0  # with any, the function also gets `kernels` and an aligned `scratch`
    is_elementwise: bool = False  # so that it can run on one row at a time


def require_types(operator: Operator, *signatures: str) -> None:
    """Raise PipelineError unless the first input's and the output's types have a signature.

    Args:
        signatures: Each is "input>output", or one type for both.
    """
    types = operator.inputs[0].dtype, operator.output.dtype
    if ">".join(dict.fromkeys(types)) not in signatures:
        expected = ", ".join(signatures).replace(">", " to ")
        raise PipelineError(f"it is {' to '.join(dict.fromkeys(types))}, expected {expected}")


def require_constant(tensor: Tensor, shape: Sequence[int], *dtypes: str) -> NDArray[Any]:
    """Return the data of weights, or raise PipelineError unless they have this shape and a type."""
    if tensor.data is None or tensor.shape != tuple(shape) or tensor.dtype not in dtypes:
        raise PipelineError(
            f"{tensor.name!r} is {tensor.dtype} {list(tensor.shape)}, expected a constant that is "
            f"{' or '.join(dtypes)} {list(shape)}"
        )
    return tensor.data


def require_output_shape(operator: Operator, shape: Sequence[int]) -> None:
    """Raise ValueError unless the output has `shape`, apart from axes of size 1."""
    if [size for size in shape if size != 1] != [n for n in operator.output.shape if n != 1]:
        raise ValueError(shape)


def compute_strides(shape: Sequence[int]) -> list[int]:
    """Return the row-major stride of each axis, in values."""
    return [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]


def pad_rows(matrix: NDArray[Any]) -> NDArray[Any]:
    """Return weights [row, value] as a tinyml_matrix_function reads them."""
    length = matrix.shape[1]
    return pad_weights(np.pad(matrix, [(0, 0), (0, round_up(length) - length)]))


def format_scaling(expression: str, scale: float) -> str:
    """Return C that multiplies an int32 by `scale`, as TFLite does."""
    return "SCALE({}, {}, {})".format(expression, *quantize_multiplier(scale))


def format_output(expression: str, output: Tensor, activation: str = "NONE") -> str:
    """Return C that adds an integer output's zero point, and applies the activation's limits."""
    if output.dtype == "float32":
        if activation == "NONE":
            return expression
        low, high = np.clip(ACTIVATION_RANGES[activation], None, np.finfo(np.float32).max)
        return f"clamp_float({expression}, {format_c_float(low)}, {format_c_float(high)})"
    zero_point, low, high = OutputRange.from_tensor(output, activation)
    return f"clamp_int32({expression}{f' + {zero_point}' * bool(zero_point)}, {low}, {high})"


def format_centered(expression: str, tensor: Tensor) -> str:
    """Return C for a value of `tensor` less its zero point."""
    return f"({expression} - {tensor.zero_point})" if tensor.zero_point else expression
