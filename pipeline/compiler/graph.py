"""The intermediate representation of a model: tensors, operators and graphs.

Activations have the shape [1, time, frequency, channel], or fewer axes. The compiler calls the
last three axes rows, positions and channels.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.common.text import format_c_type

MAX_TENSOR_SIZE = 1 << 22  # values in one activation
MALFORMED_ERRORS = (ValueError, LookupError, TypeError, ArithmeticError)  # of a corrupt operator
HwcShape = tuple[int, int, int]  # rows (height), positions (width) and channels
FILTER_KINDS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
POOL_KINDS = ("MAX_POOL_2D", "AVERAGE_POOL_2D")
RECURRENT_KINDS = ("UNIDIRECTIONAL_SEQUENCE_LSTM", "SVDF")
RESHAPE_KINDS = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS")


@dataclass(frozen=True, eq=False)
class Tensor:
    """A tensor. If it is quantized, its real values are scale * (stored - zero_point)."""

    name: str
    shape: tuple[int, ...]
    scales: NDArray[np.float32]  # one per tensor, one per output channel, or empty for indices
    zero_point: int = 0
    data: NDArray[Any] | None = None  # of a constant, or a variable's initial value
    declared_type: str = "int8"  # of a tensor without data
    is_variable: bool = False  # it keeps its value from one call to the next

    @classmethod
    def from_array(cls, name: str, data: NDArray[Any]) -> Tensor:
        """Return a constant that is not quantized."""
        return cls(name, data.shape, np.zeros(0, np.float32), data=data)

    @property
    def dtype(self) -> str:
        return self.declared_type if self.data is None else self.data.dtype.name

    @property
    def c_type(self) -> str:
        return format_c_type(self.dtype)

    @property
    def item_bytes(self) -> int:
        return np.dtype(self.dtype).itemsize

    @property
    def size_bytes(self) -> int:
        return self.size * self.item_bytes

    @property
    def scale(self) -> float:
        return float(self.scales[0])

    @property
    def values(self) -> NDArray[np.int64]:
        assert self.data is not None, f"{self.name} is not a constant"
        return self.data.astype(np.int64)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def hwc_shape(self) -> HwcShape:
        """The sizes of the last three axes, with 1 for any that is missing."""
        row_count, position_count, channel_count = (1, 1, 1, *self.shape)[-3:]
        return row_count, position_count, channel_count

    @property
    def byte_shape(self) -> HwcShape:
        """As `hwc_shape`, with any leading axes among the rows, and a channel for each byte."""
        _, position_count, channel_count = self.hwc_shape
        row_count = self.size // (position_count * channel_count)
        return row_count, position_count, channel_count * self.item_bytes


ABSENT = Tensor("absent", (), np.zeros(0, np.float32))  # an optional input that is left out


@dataclass(frozen=True)
class Operator:
    """A TFLite operator. `kind` is its builtin name, and `inputs` are in TFLite's order."""

    kind: str
    inputs: tuple[Tensor, ...]
    output: Tensor
    kernel_size: tuple[int, int] = (1, 1)
    strides: tuple[int, int] = (1, 1)
    same_padding: bool = False  # TensorFlow's SAME padding if true, and otherwise VALID
    activation: str = "NONE"
    dilations: tuple[int, int] = (1, 1)
    options: dict[str, Any] = field(default_factory=dict)  # other options, by their schema names

    @property
    def receptive_field(self) -> tuple[int, int]:
        """The height and width of the dilated kernel."""
        axes = zip(self.kernel_size, self.dilations, strict=True)
        height, width = ((size - 1) * dilation + 1 for size, dilation in axes)
        return height, width

    @property
    def mac_count(self) -> int:
        if self.kind in RECURRENT_KINDS:
            weights = self.inputs[1 : 3 if self.kind == "SVDF" else 9]
            return sum(item.size for item in weights) * self.output.size // self.output.shape[-1]
        if self.kind == "BATCH_MATMUL":
            return self.output.size * self.inputs[0].shape[-2 if self.options["adjX"] else -1]
        if self.kind not in FILTER_KINDS:
            return int(self.options.get("macCount", 0))  # which a loop has
        return self.inputs[1].size * self.output.size // self.output.shape[-1]


@dataclass(frozen=True)
class Graph:
    """A model, whose operators are in execution order. A task's has one input and one output."""

    inputs: list[Tensor]
    operators: list[Operator]
    outputs: list[Tensor]

    @classmethod
    def from_operators(cls, input_tensor: Tensor, operators: list[Operator]) -> Graph:
        """Return a model whose only output is that of the last operator."""
        return cls([input_tensor], operators, [operators[-1].output])

    @property
    def input(self) -> Tensor:
        return self.inputs[0]

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    @property
    def mac_count(self) -> int:
        """The number of multiply-accumulates for one whole input."""
        return sum(operator.mac_count for operator in self.operators)
