"""Schedules each row of each layer, which determines how many rows each buffer must hold.

Layers in the same loop are interleaved row by row, so only a few rows of a tensor exist at once.
A streaming model is a single infinite loop, which advances one tick per input column.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from pipeline.common.errors import PipelineError
from pipeline.compiler.buffers import Buffer, RowView
from pipeline.compiler.fixed_point import IntArray
from pipeline.compiler.layers import Layer

# Every ring buffer's slot count must divide this. It has 240 divisors, including 1 to 16.
SLOT_COUNT_LCM = 720720
MAX_STREAM_STRIDE = 2048  # in columns


@dataclass(frozen=True)
class ScheduledLayer:
    """A layer that computes row r at tick delay + r * period. With period 0 it has one row."""

    layer: Layer
    delay: int
    period: int

    @property
    def row_ticks(self) -> IntArray:
        return self.delay + self.period * np.arange(self.layer.row_count)


@dataclass(frozen=True)
class Loop:
    """Layers that are interleaved, in their order of execution within a tick."""

    scheduled_layers: list[ScheduledLayer]
    slot_counts: dict[Buffer, int]  # that each written buffer needs for readers within the loop

    @property
    def layers(self) -> list[Layer]:
        return [scheduled.layer for scheduled in self.scheduled_layers]

    @property
    def tick_count(self) -> int:
        return max(int(scheduled.row_ticks[-1]) for scheduled in self.scheduled_layers) + 1


def _writes_all_rows(layer: Layer) -> bool:
    return layer.row_count == layer.output.buffer.row_count


def _compute_row_bounds(view: RowView, row_count: int) -> tuple[IntArray, IntArray]:
    """Return the first and last input row of each output row, excluding padding."""
    if view.buffer.base:
        return np.zeros(row_count, np.int64), np.zeros(row_count, np.int64)
    offsets, max_row = view.stride * np.arange(row_count), view.buffer.row_count - 1
    return (view.first_row + offsets).clip(0, max_row), (view.last_row + offsets).clip(0, max_row)


def schedule_finite_loop(layers: list[Layer]) -> Loop:
    """Interleave `layers`, each with the smallest delay at which its input rows are ready."""
    writers: dict[Buffer, list[ScheduledLayer]] = defaultdict(list)
    slot_counts: dict[Buffer, int] = {}
    scheduled_layers = []
    for layer in layers:
        inputs = [
            (view, writer) for view in layer.inputs for writer in writers[view.buffer.storage]
        ]
        periods = [view.stride * w.period for view, w in inputs if w.layer.row_count > 1]
        period, delay = max([1, *periods]), 0
        for view, writer in inputs:
            _, last_rows = _compute_row_bounds(view, layer.row_count)
            ready_ticks = writer.row_ticks[last_rows if _writes_all_rows(writer.layer) else -1]
            delay = max(delay, int((ready_ticks - period * np.arange(layer.row_count)).max()))
        scheduled, output = ScheduledLayer(layer, delay, period), layer.output.buffer
        for view, writer in inputs:
            first_rows, _ = _compute_row_bounds(view, layer.row_count)
            written_counts = np.searchsorted(writer.row_ticks, scheduled.row_ticks, "right")
            storage, live_count = view.buffer.storage, int((written_counts - first_rows).max())
            slot_counts[storage] = max(slot_counts[storage], live_count)
        slot_counts.setdefault(output, 1)
        if not _writes_all_rows(layer):
            slot_counts[output] = output.row_count
        writers[output].append(scheduled)
        scheduled_layers.append(scheduled)
    return Loop(scheduled_layers, slot_counts)


def _require_streamable(layer: Layer, condition: bool, reason: str) -> None:
    if not condition:
        raise PipelineError(f"{layer.name!r} cannot stream: {reason}")


def _require_streamable_input(layer: Layer, view: RowView) -> None:
    buffer, last_row = view.buffer, view.last_row + view.stride * (layer.row_count - 1)
    _require_streamable(layer, not buffer.base, "a reshape mixes time with other axes")
    is_unpadded = view.first_row >= 0 and last_row < buffer.row_count
    _require_streamable(layer, is_unpadded, "it is padded in time")
    if buffer.is_streaming:
        _require_streamable(layer, view.stride > 0, "it needs its whole window at each step")
    else:
        _require_streamable(layer, buffer.row_count == 1, "a constant input varies in time")


def schedule_streaming_loop(layers: list[Layer], window_length: int) -> Loop:
    """Schedule an infinite loop whose last layer first runs at the window's last column.

    Raises:
        PipelineError: A layer cannot be computed incrementally.
    """
    writers: dict[Buffer, list[ScheduledLayer]] = defaultdict(list)
    slot_counts: dict[Buffer, int] = {}
    scheduled_layers = []
    for layer in layers:
        output, inputs = layer.output.buffer, []
        _require_streamable(layer, _writes_all_rows(layer), "it is padded or concatenated in time")
        for view in layer.inputs:
            _require_streamable_input(layer, view)
            if view.buffer.is_streaming:
                # The model's input has no writer, and receives one row per tick.
                input_writers = writers[view.buffer] or [ScheduledLayer(layer, 0, 1)]
                inputs += [(view, writer) for writer in input_writers]
        periods = {view.stride * writer.period for view, writer in inputs} or {0}
        periods |= {writer.period for writer in writers[output]}
        reason = f"its inputs have the periods {sorted(periods)}, expected one period"
        _require_streamable(layer, len(periods) == 1, reason)
        delay = max([0, *(writer.delay + writer.period * view.last_row for view, writer in inputs)])
        if layer is layers[-1]:
            delay = window_length - 1
        scheduled = ScheduledLayer(layer, delay, periods.pop())
        for view, writer in inputs:
            live_count = (delay - writer.delay) // writer.period + 1 - view.first_row
            slot_counts[view.buffer] = max(slot_counts.get(view.buffer, 1), live_count)
        slot_counts[output], output.is_streaming = 1, scheduled.period > 0
        writers[output].append(scheduled)
        scheduled_layers.append(scheduled)
    stride = scheduled_layers[-1].period
    _require_streamable(
        layers[-1],
        window_length <= SLOT_COUNT_LCM and stride <= MAX_STREAM_STRIDE,
        f"its window is {window_length} columns and its stride {stride}, "
        f"expected at most {SLOT_COUNT_LCM} and {MAX_STREAM_STRIDE}",
    )
    divisors = (np.flatnonzero(SLOT_COUNT_LCM % np.arange(1, SLOT_COUNT_LCM + 1) == 0) + 1).tolist()
    for buffer, live_count in slot_counts.items():
        slot_counts[buffer] = next(divisor for divisor in divisors if divisor >= live_count)
    return Loop(scheduled_layers, slot_counts)
