"""Layers: each is one kernel and its constants. The runtime's kernels.h documents the fields."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.compiler.affine_requantization import fit_table
from pipeline.compiler.buffers import RowView
from pipeline.compiler.channels import OutputChannels
from pipeline.compiler.fixed_point import LANE_COUNT, IntArray, round_up
from pipeline.compiler.requantization import Requantization

MAX_BATCH_VECTOR_COUNT = 40  # vectors that are accumulated before any is requantized
# The largest sum of absolute weights that fits a lane of QACC, with the remainder of a spill.
MAX_WEIGHT_SUM = (2**19 - 4096) // 128
MIN_AFFINE_OUTPUT_COUNT = 4  # per step of a stream; with fewer, affine terms waste flash


def pad_weights(weights: IntArray) -> NDArray[np.int8]:
    """Return the flattened weights, followed by the two vectors that kernels load but never use."""
    return np.append(weights, np.zeros(2 * LANE_COUNT)).astype(np.int8)


def iterate_arrays(fields: dict[str, Any]) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield the name and value of each array among a layer's fields, including nested ones."""
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from iterate_arrays(value)
        elif isinstance(value, np.ndarray):
            yield name, value


@dataclass(eq=False, kw_only=True)
class Layer:
    """A kernel that computes one output row per call."""

    struct_name: ClassVar[str]  # without the prefix tinyml_
    name: str
    inputs: list[RowView]
    output: RowView
    row_count: int  # computed per window
    mac_count: int = 0  # per window, excluding any zero weights that the compiler adds
    scratch_offset: int = 0

    @property
    def kernel_function(self) -> str:
        """The C expression for the function to call."""
        return f"kernels->{self.struct_name}"

    @property
    def position_count(self) -> int:
        return self.output.buffer.position_count

    @property
    def vector_count(self) -> int:
        """The number of SIMD vectors in an output row."""
        return round_up(self.position_count * self.output.buffer.position_bytes) // LANE_COUNT

    @property
    def scratch_bytes(self) -> int:
        return 0

    @cached_property
    def read_array_sizes(self) -> list[int]:
        """The bytes of each constant array that its SIMD kernel reads."""
        arrays = dict(iterate_arrays(self.build_fields()))
        is_affine = "affine_terms" in arrays and "portable" not in self.kernel_function
        unread = ("bias", "multiplier", "shift") if is_affine else ()
        return [array.nbytes for name, array in arrays.items() if name not in unread]

    def build_fields(self) -> dict[str, Any]:
        """Return the members of the C struct by name, with a dict for each nested struct.

        Call it only after all layers exist, because later readers change a buffer's padding.
        """
        names = ("input", "second_input")
        inputs = {name: view.build_fields() for name, view in zip(names, self.inputs, strict=False)}
        return inputs | {"output": self.output.build_fields()}


class CopyPattern(NamedTuple):
    """The contiguous runs of bytes that a copy moves from each input row."""

    run_count: int
    run_bytes: int
    source_stride_bytes: int
    destination_stride_bytes: int
    tap_stride_bytes: int = 0

    def merge_runs(self) -> CopyPattern:
        """Return the same copy as a single run, if there are no gaps between the runs."""
        if self.source_stride_bytes == self.destination_stride_bytes == self.run_bytes:
            return self._replace(run_count=1, run_bytes=self.run_count * self.run_bytes)
        return self


@dataclass(eq=False, kw_only=True)
class Copy(Layer):
    struct_name = "copy"
    pattern: CopyPattern

    @property
    def is_aligned(self) -> bool:
        """Whether it moves only whole vectors within the arena."""
        return not any(size % LANE_COUNT for size in self.pattern.merge_runs()[1:]) and all(
            view.buffer.location == "arena"
            and view.start_offset % LANE_COUNT == view.buffer.row_bytes % LANE_COUNT == 0
            for view in (*self.inputs, self.output)
        )

    @property
    def kernel_function(self) -> str:
        return "kernels->copy" if self.is_aligned else "tinyml_run_copy"

    def build_fields(self) -> dict[str, Any]:
        """Add the key `source`, which is no struct member, if the input is a constant."""
        buffer = self.inputs[0].buffer
        source = {"source": buffer.data} if buffer.location == "flash" else {}
        return super().build_fields() | self.pattern.merge_runs()._asdict() | source


@dataclass(eq=False, kw_only=True)
class Lookup(Layer):
    """An elementwise table lookup, or a softmax over each position."""

    struct_name = "lookup"
    table: IntArray
    is_softmax: bool = False

    @cached_property
    def affine_fields(self) -> dict[str, Any]:
        return {} if self.is_softmax else fit_table(self.table)

    @property
    def kernel_function(self) -> str:
        if self.affine_fields:
            return "kernels->lookup"
        return "tinyml_run_softmax" if self.is_softmax else "tinyml_run_lookup"

    @property
    def row_layout(self) -> dict[str, int]:
        """A table treats positions that have no gaps as one."""
        buffer, count = self.output.buffer, self.position_count
        sizes = count, buffer.channel_count, buffer.position_bytes
        if buffer.channel_count == buffer.position_bytes and not self.is_softmax:
            sizes = 1, count * buffer.channel_count, count * buffer.channel_count
        return dict(zip(("position_count", "channel_count", "position_bytes"), sizes, strict=True))

    def build_fields(self) -> dict[str, Any]:
        tables = {"exponentials": self.table.astype(np.int32)}
        if not self.is_softmax:
            tables = {"table": np.roll(self.table, 128).astype(np.int8), **self.affine_fields}
        return super().build_fields() | self.row_layout | tables


@dataclass(eq=False, kw_only=True)
class Extremum(Layer):
    struct_name = "extremum"
    is_minimum: bool

    def build_fields(self) -> dict[str, Any]:
        row_bytes = self.vector_count * LANE_COUNT
        return super().build_fields() | {"row_bytes": row_bytes, "is_minimum": self.is_minimum}


@dataclass(eq=False, kw_only=True)
class Add(Layer):
    struct_name = "add"
    constants: dict[str, Any] = field(repr=False)

    @property
    def has_affine_fit(self) -> bool:
        return "affine_terms" in self.constants

    @property
    def kernel_function(self) -> str:
        return "kernels->add" if self.has_affine_fit else "tinyml_portable.add"

    def build_fields(self) -> dict[str, Any]:
        row_bytes = self.vector_count * LANE_COUNT
        return super().build_fields() | {"row_bytes": row_bytes} | self.constants


@dataclass(eq=False, kw_only=True)
class Pool(Layer):
    """Max pooling if `left_padding` is None, and otherwise average pooling."""

    struct_name = "pool"
    kernel_width: int
    stride: int
    left_padding: int | None = None  # in positions

    @property
    def kernel_function(self) -> str:
        return "kernels->max_pool" if self.left_padding is None else "tinyml_run_average_pool"

    @property
    def scratch_bytes(self) -> int:
        return round_up(4 * self.inputs[0].tap_count)

    def build_fields(self) -> dict[str, Any]:
        return super().build_fields() | {
            "position_count": self.position_count,
            "position_bytes": self.output.buffer.position_bytes,
            "kernel_width": self.kernel_width,
            "stride": self.stride,
            "scratch_offset": self.scratch_offset,
            "left_padding": self.left_padding or 0,
            "input_width": self.inputs[0].buffer.position_count,
        }


@dataclass(eq=False, kw_only=True)
class Filter(Layer):
    """The base of layers that accumulate products and requantize the sums."""

    channels: OutputChannels
    stride: int = 1  # in positions

    @cached_property
    def padded_channels(self) -> OutputChannels:
        return self.channels.pad_to_groups()

    @property
    def group_count(self) -> int:
        return self.padded_channels.count // LANE_COUNT

    @property
    def vectors_per_group(self) -> int:
        """The positions in an output row as the kernel counts them: one per vector."""
        return self.vector_count // self.group_count

    @property
    def batch_count(self) -> int:
        """The fewest batches that hold the positions of an output row."""
        return -(-self.vectors_per_group // max(MAX_BATCH_VECTOR_COUNT // self.group_count, 1))

    @property
    def batch_size(self) -> int:
        """The positions per batch, when they are divided evenly."""
        return -(-self.vectors_per_group // self.batch_count)

    @property
    def is_wide(self) -> bool:
        """Whether the accumulators may exceed 20 bits."""
        return False

    @cached_property
    def requantization(self) -> Requantization:
        is_streaming = self.output.buffer.is_streaming
        try_affine = not is_streaming or self.vectors_per_group >= MIN_AFFINE_OUTPUT_COUNT
        return Requantization.from_channels(
            self.padded_channels, is_wide=self.is_wide, try_affine=try_affine
        )

    @property
    def input_stride_bytes(self) -> int:
        return self.stride * self.inputs[0].buffer.position_bytes

    @property
    def input_scratch_bytes(self) -> int:
        """The scratch memory that precedes the accumulators: by default, an offset per tap."""
        return round_up(4 * self.inputs[0].tap_count)

    @property
    def scratch_bytes(self) -> int:
        record_bytes = 96 if self.is_wide else 64
        return self.input_scratch_bytes + self.batch_size * self.group_count * record_bytes

    def build_fields(self) -> dict[str, Any]:
        filter_fields = {
            "input": self.inputs[0].build_fields(),
            "output": self.output.build_fields(),
            "position_count": self.vectors_per_group,
            "channel_count": self.channels.count,
            "group_count": self.group_count,
            "input_stride_bytes": self.input_stride_bytes,
            "scratch_offset": self.scratch_offset,
            "accumulator_offset": self.scratch_offset + self.input_scratch_bytes,
            "batch_size": self.batch_size,
            "requantization": self.requantization.build_fields(),
        }
        return {"filter": filter_fields}


@dataclass(eq=False, kw_only=True)
class Depthwise(Filter):
    """A depthwise convolution, with weights [channel, tap, position]."""

    struct_name = "depthwise"
    dilation: int = 1
    is_uniform: bool = False  # whether all weights are equal

    @property
    def kernel_width(self) -> int:
        return int(self.channels.weights.shape[2])

    @property
    def kernel_function(self) -> str:
        fits_accumulator = np.abs(self.padded_channels.weights).sum((1, 2)).max() <= MAX_WEIGHT_SUM
        return "kernels->depthwise" if fits_accumulator else "tinyml_portable.depthwise"

    @cached_property
    def padded_channels(self) -> OutputChannels:
        if self.is_uniform:
            return self.channels.select_channels(np.zeros(round_up(self.channels.count), int))
        return self.channels.pad_to_groups()

    def build_fields(self) -> dict[str, Any]:
        groups = self.padded_channels.weights.reshape(self.group_count, LANE_COUNT, -1)
        weights = groups.swapaxes(1, 2)
        return super().build_fields() | {
            "weights": pad_weights(weights[0, 0] if self.is_uniform else weights),
            "weight_stride_bytes": 0 if self.is_uniform else LANE_COUNT,
            "kernel_width": self.kernel_width,
            "dilation_bytes": self.dilation * self.inputs[0].buffer.position_bytes,
        }


@dataclass(eq=False, kw_only=True)
class Mul(Filter):
    struct_name = "mul"
    zero_points: list[int]

    @property
    def padded_channels(self) -> OutputChannels:
        return self.channels

    @property
    def input_stride_bytes(self) -> int:
        return LANE_COUNT

    def build_fields(self) -> dict[str, Any]:
        return super().build_fields() | {
            "second_input": self.inputs[1].build_fields(),
            "zero_points": self.zero_points,
        }
