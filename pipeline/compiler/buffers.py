"""The memory layout of tensors, and the views through which layers read and write their rows."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from pipeline.compiler.fixed_point import round_up
from pipeline.compiler.graph import HwcShape

STREAMING_ROW_COUNT = 2**31 - 1  # a streaming buffer has no last row


@dataclass(eq=False)
class Buffer:
    """The storage of a tensor: a ring of slots, each of which holds one row and its padding."""

    name: str
    shape: HwcShape
    position_bytes: int  # the channel count, plus any padding channels
    location: Literal["arena", "input", "output", "flash", "variables"] = "arena"
    data: NDArray[np.int8] | None = None  # the content of a constant, or the first of state
    base: Buffer | None = None  # a buffer of one row, of which this is a reshaped view
    index: int = 0  # among the inputs, or the outputs

    # Lowering sets these for the layers that read the buffer.
    fill_value: int | None = None  # of every byte that no layer writes
    left_padding: int = 0  # in positions
    right_padding: int = 0
    has_padding_row: bool = False
    allows_margins: bool = True  # false if its writer stores whole vectors across positions

    # The schedule and the memory planner set these.
    slot_count: int = 0
    offset: int = 0  # in the arena
    is_streaming: bool = False

    @property
    def row_count(self) -> int:
        return self.shape[0]

    @property
    def position_count(self) -> int:
        return self.shape[1]

    @property
    def channel_count(self) -> int:
        return self.shape[2]

    @property
    def pointer(self) -> str:
        """The C name of the memory that holds it, unless that is flash."""
        return f"{self.location}_{self.index}" if self.index else self.location

    @property
    def storage(self) -> Buffer:
        """The buffer that owns the memory."""
        return self.base or self

    @property
    def is_persistent(self) -> bool:
        """Whether it is in the arena, and keeps its content from one call to the next."""
        return self.location == "arena" and self.data is not None

    @property
    def is_packed(self) -> bool:
        """Whether its rows are contiguous, with no padding for alignment."""
        return self.location != "arena" or self.base is not None

    @property
    def is_aligned(self) -> bool:
        """Whether each position is whole vectors in the arena. Only convolutions accept less."""
        return not self.is_packed and self.position_bytes == round_up(self.channel_count)

    @property
    def row_bytes(self) -> int:
        width = self.left_padding + self.position_count + self.right_padding
        used_bytes = width * self.position_bytes
        return used_bytes if self.is_packed else round_up(used_bytes)

    @property
    def size_bytes(self) -> int:
        return (self.slot_count + self.has_padding_row) * self.row_bytes


@dataclass(frozen=True)
class RowView:
    """A tinyml_row_view: output row r uses the rows first_row + r * stride + tap * dilation."""

    buffer: Buffer
    first_row: int = 0
    stride: int = 1
    tap_count: int = 1
    dilation: int = 1
    first_position: int = 0  # negative if it is in the left padding
    first_channel: int = 0

    @property
    def start_offset(self) -> int:
        """The offset of the view's first byte within a slot."""
        position = self.buffer.left_padding + self.first_position
        return position * self.buffer.position_bytes + self.first_channel

    @property
    def last_row(self) -> int:
        """The last row that output row 0 uses."""
        return self.first_row + (self.tap_count - 1) * self.dilation

    def build_fields(self) -> tuple[int, ...]:
        """Return the members of the C struct, in order."""
        buffer = self.buffer
        return (
            buffer.storage.offset + self.start_offset,
            buffer.row_bytes,
            buffer.slot_count or buffer.row_count,
            STREAMING_ROW_COUNT if buffer.is_streaming else buffer.row_count,
            self.first_row,
            self.stride,
            self.tap_count,
            self.dilation,
        )
