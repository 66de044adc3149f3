"""Gives the rows of a sensor table a time axis. Channels may be anything."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import batched, chain, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats.bulk_rows import read_bulk_rows
from pipeline.datasets.formats.cells import ClockParser, is_clock_time, parse_number
from pipeline.datasets.formats.columns import (
    TIME_PATTERNS,
    Column,
    format_headings,
    get_stated_unit,
    has_motion_axes,
)
from pipeline.datasets.formats.sensor_tables import SensorTable
from pipeline.datasets.formats.table_rows import (
    ARRIVAL_COLUMN,
    FIRST_FIELD,
    LINE,
    SAMPLE,
    TAKE,
    Field,
    Row,
    RowLog,
    WarningHandler,
    read_rows,
)
from pipeline.datasets.formats.units import parse_unit_option
from pipeline.params.sources import LayoutParams

MAX_GAP_MS = 500  # a shorter gap is interpolated, and a longer one ends a segment
MAX_GAP_ROW_COUNT = 5  # for slow sensors, the gap may instead be this many rows long
MIN_STEP_MS = 0.001
MAX_ELAPSED_MS = 1e15  # since the first row, so that a float still resolves single samples
BLOCK_ROW_COUNT = 4096
MAX_ROUNDED_STEP_MS = 4  # timestamps of faster rows are often too coarse for their median step
TIME_UNITS_MS = (1e3, 1.0, 1e-3, 1e-6)
EPOCH_RANGE_MS = 1e12, 2.5e12  # the years 2001 to 2049
# The rows of a motion sensor are 0.2 to 500 ms apart, so their step implies its unit, except where
# two common rates collide. These are units in ms, by the step's upper bound.
TIME_UNIT_BY_MAX_STEP = {0.2: 1e3, 1.1: None, 500: 1.0, 1100: None, 2e5: 1e-3, np.inf: 1e-6}
TIME = FIRST_FIELD

Floats = NDArray[np.float64]


class Series(NamedTuple):
    """Channels at their recorded times. A segment ends at a long gap, a take's end or a restart."""

    rate_hz: float
    blocks: Iterator[Floats]  # [row, (segment index, ms since the first row, *channels)]
    origin_ms: float = 0  # the first row's time on the file's clock

    @classmethod
    def from_array(cls, values: NDArray[Any], rate_hz: float) -> Series:
        """Return evenly spaced `values` [time, channel] as one segment."""
        times_ms = np.arange(len(values)) * 1000 / rate_hz
        return cls(rate_hz, iter([np.column_stack([np.zeros(len(values)), times_ms, values])]))

    def peek_block(self) -> tuple[Floats, Series]:
        """Return the first block, and a series that still starts with it."""
        first_block = next(self.blocks)
        return first_block, self._replace(blocks=chain([first_block], self.blocks))


def _find_time_field(table: SensorTable) -> Field | None:
    """Return the first time column that increases in most rows, or else the first of any."""
    fields: list[Field] = [
        (
            column,
            ClockParser() if any(map(is_clock_time, table.get_sample_cells(column))) else float,
        )
        for pattern in TIME_PATTERNS
        for column in table.columns
        if column.role == "time" and re.fullmatch(pattern, column.name)
    ]
    for column, parser in fields:
        times, parse_cell = [], parse_number if parser is float else ClockParser()
        for cell in table.get_sample_cells(column):
            with suppress(ValueError, OverflowError):
                times.append(parse_cell(cell))
        if 2 * sum(a < b for a, b in pairwise(times)) > len(times):
            return column, parser
    return fields[0] if fields else None


def _infer_time_unit(column: Column, rows: Floats, step: float, is_motion: bool) -> float:
    max_step_ms = 1500 if is_motion else 3.6e6
    for unit in TIME_UNITS_MS:
        is_epoch = EPOCH_RANGE_MS[0] < np.median(rows[:, TIME]) * unit < EPOCH_RANGE_MS[1]
        if is_epoch and 0.05 <= step * unit <= max_step_ms:
            return unit
    inferred = next(unit for limit, unit in TIME_UNIT_BY_MAX_STEP.items() if step < limit)
    # `timestamp` is in ms in the documented header, which is also Edge Impulse's.
    if column.name == "timestamp" and (0.2 <= step < 500 if is_motion else step >= 2):
        return 1.0
    if inferred and (is_motion or inferred == 1e3):
        return inferred
    raise PipelineError(
        f"missing unit: {column.heading} increases by {step:g} in each row; add --units s, ms, us "
        "or ns" + ", or --rate-hz N if it counts rows" * (step == 1)
    )


def _estimate_arrival_step_ms(rows: Floats) -> float:
    """A serial port delivers rows in bursts, so only their mean interval is the sensor's."""
    times, samples = rows[:, TIME], rows[:, SAMPLE]
    burst_ends = np.flatnonzero(np.diff(times, append=np.inf))
    steps_ms, counts = np.diff(times[burst_ends]), np.diff(samples[burst_ends])
    if len(steps_ms):
        is_contiguous = (steps_ms > 0) & (steps_ms <= max(MAX_GAP_MS, 2 * np.median(steps_ms)))
        is_contiguous &= np.diff(rows[burst_ends, TAKE]) < np.maximum(counts, 1)
        if is_contiguous.any():
            return float(steps_ms[is_contiguous].sum() / counts[is_contiguous].sum())
    raise PipelineError("no time column: the rows arrived together; add --rate-hz N")


def _count_time(
    rows: Iterator[Row],
    step_ms: float,
    max_gap_ms: float,
    *,
    has_takes: bool,
    has_arrival_times: bool,
) -> Iterator[Row]:
    """Time rows by their index. A take's end or a pause in their arrival starts a segment."""
    first = previous = next(rows)
    segment_index, offset_ms = 0, 0.0
    for row in chain([first], rows):
        time_ms = (row[SAMPLE] - first[SAMPLE]) * step_ms
        if is_paused := has_arrival_times and row[TIME] - previous[TIME] > max_gap_ms:
            offset_ms = max(offset_ms, row[TIME] - first[TIME] - time_ms)
        has_lost_rows = (row[SAMPLE] - previous[SAMPLE]) * step_ms > max_gap_ms
        if is_paused or has_lost_rows or (has_takes and row[TAKE] != previous[TAKE]):
            segment_index += 1
        previous = row
        yield [segment_index, time_ms + offset_ms, *row[TIME + 1 :]]


def _skip_stray_times(
    rows: Iterator[Row], step: float, max_gap: float, log: RowLog
) -> Iterator[Row]:
    """Skip each row whose time does not fit its neighbors'. All times are in the file's unit."""
    previous, row = None, next(rows)
    for next_row in chain(rows, [None]):
        time = row[TIME]
        if previous is None:
            is_stray = next_row is not None and not 0 <= next_row[TIME] - time <= max_gap
        elif next_row is None:
            is_stray = not 0 <= time - previous <= max_gap
        elif time < previous:  # unless the clock restarts, and continues in the same unit
            is_stray = (
                previous - time <= max_gap or not step / 99 < next_row[TIME] - time <= max_gap
            )
        else:
            is_stray = time - next_row[TIME] > next_row[TIME] - previous >= 0
        if is_stray:
            log.add(row[LINE], f"the time {time:.15g} is out of sequence")
        else:
            previous = time
            yield row
        row = next_row or row


def _convert_time(
    rows: Iterator[Row], origin: float, unit: float, step_ms: float, max_gap_ms: float, log: RowLog
) -> Iterator[Row]:
    """Convert times to ms since `origin`. After a clock restart, time continues from its end."""
    segment_index, offset_ms, previous_ms = 0, 0.0, 0.0
    for row in rows:
        time_ms = (row[TIME] - origin) * unit + offset_ms
        if time_ms < previous_ms:
            log.add(row[LINE], "the time decreases, so a new recording starts", "clock restart")
            origin, offset_ms = row[TIME], previous_ms + step_ms
            segment_index, time_ms = segment_index + 1, offset_ms
        elif time_ms - previous_ms > max_gap_ms:
            segment_index += 1
            if time_ms > MAX_ELAPSED_MS:
                raise PipelineError(
                    f"bad timestamps: line {row[LINE]} is {time_ms:.3g} ms after the first, "
                    f"expected at most {MAX_ELAPSED_MS:g} ms"
                )
        previous_ms = time_ms
        yield [segment_index, time_ms, *row[TIME + 1 :]]


def _collect_blocks(
    chunks: Iterator[Floats | None],
    time_chunk: Callable[[Floats, int], Floats],
    max_gap_ms: float,
    rows: Iterator[Row],
    log: RowLog,
    on_warning: WarningHandler | None,
) -> Iterator[Floats]:
    """Yield the bulk `chunks` while their times are regular, and then the remaining `rows`.

    Args:
        time_chunk: Returns the times in ms of a chunk [row, (time, *channels)] at a row index.
    """
    row_count, pending = 0, None  # a row's validity depends on the next, so a chunk is held back
    for chunk in chunks:
        if chunk is None:
            break
        times_ms = time_chunk(chunk, row_count + (0 if pending is None else len(pending)))
        steps_ms = np.diff(times_ms, prepend=0 if pending is None else pending[-1, 1])
        if not ((steps_ms >= 0) & (steps_ms < 0.999 * max_gap_ms)).all():
            break
        if pending is not None:
            row_count += len(pending)
            yield pending
        pending = np.column_stack([np.zeros(len(chunk)), times_ms, chunk[:, 1:]])
    else:
        if pending is not None:
            yield pending
            return
    for block in batched(islice(rows, row_count, None), BLOCK_ROW_COUNT, strict=False):
        row_count += len(block)
        yield np.array(block, np.float64)
    log.require_enough_rows(row_count)
    if on_warning:
        for warning in log.format_warnings():
            on_warning(warning)


def read_series(
    table: SensorTable,
    fields: Sequence[Field],
    layout: LayoutParams,
    on_warning: WarningHandler | None = None,
) -> Series:
    """Read `fields` lazily, in constant memory. Warnings are reported after the last block.

    Raises:
        PipelineError: The times are missing or ambiguous, or most rows are damaged.
    """
    if not (time_field := _find_time_field(table)):
        if not (table.has_arrival_times or layout.rate_hz):
            raise PipelineError(
                f"no time column: the columns are {format_headings(table.columns)}; "
                "add --rate-hz N, or name the time column with --columns"
            )
        time_field = ARRIVAL_COLUMN, ClockParser() if table.has_arrival_times else len
    (column, parser), log = time_field, RowLog()
    rows = read_rows(table, [time_field, *fields], log)
    is_numeric = parser in (float, len) and all(parse_cell is float for _, parse_cell in fields)
    positions = [item.position for item, _ in (time_field, *fields)]
    first_rows = list(islice(rows, BLOCK_ROW_COUNT))
    is_large = len(first_rows) == BLOCK_ROW_COUNT
    chunks = read_bulk_rows(table, positions) if is_numeric and is_large else iter([None])
    log.require_enough_rows(len(first_rows))
    sample, rows = np.array(first_rows), chain(first_rows, rows)
    steps = np.diff(sample[:, TIME])
    step, is_motion = float(np.median(steps)), has_motion_axes(table.columns)
    unit = get_stated_unit([column], "time") if parser is float else 1.0
    is_counter = step == 1 and not unit
    unit = unit or parse_unit_option(layout.units).get("time")

    if column is ARRIVAL_COLUMN or (layout.rate_hz and (step == 0 or (is_counter and not unit))):
        step_ms = 1000 / layout.rate_hz if layout.rate_hz else _estimate_arrival_step_ms(sample)
        max_gap_ms = _get_max_gap_ms(step_ms, is_motion)
        rows = _count_time(
            rows,
            step_ms,
            max_gap_ms,
            has_takes=bool(np.median(np.diff(sample[:, TAKE])) == 0),  # not if double-spaced
            has_arrival_times=column is ARRIVAL_COLUMN,
        )
        blocks = _collect_blocks(
            chunks,
            lambda chunk, start: np.arange(start, start + len(chunk), dtype=np.float64) * step_ms,
            max_gap_ms,
            rows,
            log,
            on_warning,
        )
        return Series(_compute_rate_hz(step_ms), blocks)

    if step <= 0:
        line_number = sample[np.argmax(steps <= 0) + 1, LINE]
        remedy = "sort the rows by time" if step else "if the rate is constant, add --rate-hz N"
        raise PipelineError(
            f"bad timestamps: {column.heading} does not increase at line {line_number:.0f}, "
            f"nor in most other rows; {remedy}"
        )
    unit = unit or _infer_time_unit(column, sample, step, is_motion)
    if step * unit < MAX_ROUNDED_STEP_MS:
        step = float(steps[(steps >= 0) & (steps <= 3 * step)].mean())
    step_ms = step * unit
    rate_hz, max_gap_ms = _compute_rate_hz(step_ms), _get_max_gap_ms(step_ms, is_motion)
    rows = _skip_stray_times(rows, step, max_gap_ms / unit, log)
    first_row = next(rows)
    origin = first_row[TIME]
    rows = _convert_time(chain([first_row], rows), origin, unit, step_ms, max_gap_ms, log)
    blocks = _collect_blocks(
        chunks, lambda chunk, _: (chunk[:, 0] - origin) * unit, max_gap_ms, rows, log, on_warning
    )
    return Series(rate_hz, blocks, origin * unit)


def _get_max_gap_ms(step_ms: float, is_motion: bool) -> float:
    is_imu = is_motion and step_ms <= MAX_GAP_MS
    return MAX_GAP_MS if is_imu else max(MAX_GAP_MS, MAX_GAP_ROW_COUNT * step_ms)


def _compute_rate_hz(step_ms: float) -> float:
    if not MIN_STEP_MS <= step_ms <= MAX_ELAPSED_MS:
        raise PipelineError(
            f"bad timestamps: rows are {step_ms:g} ms apart, expected {MIN_STEP_MS:g} to "
            f"{MAX_ELAPSED_MS:g} ms"
        )
    return float(f"{1000 / step_ms:.4g}")
