"""Selects the channels of a sensor's tables, and a scale for each that fits its values in int16."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats import label_columns
from pipeline.datasets.formats.channel_series import read_channel_series
from pipeline.datasets.formats.channels import open_channels
from pipeline.datasets.formats.columns import parse_heading
from pipeline.datasets.formats.row_labels import list_extra_columns
from pipeline.datasets.formats.tables import normalize_column_name
from pipeline.datasets.formats.time_series import Floats
from pipeline.params.sensors import MAX_SAMPLE, Channel
from pipeline.params.sources import LayoutParams

# A channel's range has room for faults, and its step is a small part of its deviation.
RANGE_PER_PEAK, RANGE_PER_DEVIATION = 4, 64
MIN_COUNTER_ROW_COUNT, MIN_COUNTER_FRACTION = 20, 0.9
ANNOTATION_COLUMNS = {
    *label_columns.SENSOR_LABEL_COLUMNS,
    *label_columns.FAULT_COLUMNS,
    *label_columns.GROUP_COLUMNS,
    *label_columns.MACHINE_COLUMNS,
    "id",
    "changepoint",
}


class ChannelProfile(NamedTuple):
    channels: list[Channel]
    skipped: dict[str, str]  # the reason, by heading
    rates_hz: dict[Path, float]  # of each readable file


class _Moments(NamedTuple):
    """Of a block of rows; each array is [channel]."""

    row_count: int
    means: Floats
    variances: Floats
    minimums: Floats
    maximums: Floats
    increment_counts: Floats  # of rows that exceed the previous one by exactly 1


def _measure_block(values: Floats) -> _Moments:
    columns = np.ascontiguousarray(values.T)
    increments = (np.diff(columns) == 1).sum(1, dtype=float)
    extremes = columns.min(1), columns.max(1)
    return _Moments(len(values), columns.mean(1), columns.var(1), *extremes, increments)


def _find_usual_headings(
    paths: Sequence[Path], layout: LayoutParams
) -> tuple[Sequence[str], Sequence[str]]:
    """Return the headings that most files have: those of numbers, and the others."""
    paths_by_header = defaultdict[tuple[str, ...], list[Path]](list)
    for path in paths:
        with suppress(PipelineError, OSError):  # the audit reports the files that are unreadable
            if header := tuple(column.heading for column in open_channels(path, layout).columns):
                paths_by_header[header].append(path)
    if not paths_by_header:
        return (), ()
    header, members = max(paths_by_header.items(), key=lambda item: len(item[1]))
    return header, [name for name in list_extra_columns(members[0], layout) if name not in header]


def _select_candidates(
    paths: Sequence[Path], layout: LayoutParams
) -> tuple[list[Channel], dict[str, str]]:
    """Return channels that have no scale yet, and the reason for each skipped heading."""
    numeric_headings, other_headings = _find_usual_headings(paths, layout)
    # `layout.label` may be a regression's target.
    roles = layout.label, layout.label_column, layout.group_column
    used_names = {parse_heading(heading).name for heading in roles if heading}
    candidates, skipped = [], {}
    for heading in (*numeric_headings, *other_headings):
        if (column := parse_heading(heading)).name in used_names:
            continue
        if normalize_column_name(heading) in ANNOTATION_COLUMNS:
            skipped[heading] = "an annotation"
        elif heading in other_headings:
            skipped[heading] = "not plain numbers"
        else:
            candidates.append(Channel(name=heading, unit=column.unit, step=1))
    return candidates, skipped


def _scale_channel(channel: Channel, mean: float, peak: float, deviation: float) -> Channel:
    """The step has one digit, and float32 resolves it at the channel's offset."""
    limit = max(RANGE_PER_PEAK * peak, RANGE_PER_DEVIATION * deviation) or abs(mean) or 1
    min_step = max(limit / MAX_SAMPLE, abs(mean) * 2**-23, 1e-29)
    exponent = math.floor(math.log10(min_step))
    step = float(f"{math.ceil(min_step / 10.0**exponent)}e{exponent}")
    return channel.model_copy(update={"offset": float(round(mean, -exponent)), "step": step})


def detect_channels(
    paths: Sequence[Path], layout: LayoutParams, *, keeps_constants: bool
) -> ChannelProfile:
    """Return the channels of `paths`, without the columns that annotate or count rows."""
    candidates, skipped = _select_candidates(paths, layout)
    blocks, rates_hz = list[_Moments](), {}
    for path in paths:
        with suppress(PipelineError, OSError):
            series = read_channel_series(path, candidates, layout)
            blocks += [_measure_block(rows[:, 2:]) for rows in series.blocks]
            rates_hz[path] = series.rate_hz
    if not blocks:
        return ChannelProfile(candidates, skipped, rates_hz)
    counts, means, variances, minimums, maximums, increments = map(
        np.array, zip(*blocks, strict=True)
    )
    mean = np.average(means, 0, counts)
    deviations = np.sqrt(np.average(variances + (means - mean) ** 2, 0, counts))
    peaks = np.maximum(maximums.max(0) - mean, mean - minimums.min(0))
    is_constant = maximums.max(0) == minimums.min(0)
    min_increment_count = max(MIN_COUNTER_FRACTION * (counts - 1).sum(), MIN_COUNTER_ROW_COUNT)
    is_counter, channels = increments.sum(0) >= min_increment_count, []
    for index, channel in enumerate(candidates):
        if is_counter[index] and not is_counter.all():
            skipped[channel.name] = "a counter"
        elif is_constant[index] and not (keeps_constants or (is_constant | is_counter).all()):
            skipped[channel.name] = "constant"
        else:
            spread = (0, 0) if is_constant[index] else (peaks[index], deviations[index])
            channels.append(_scale_channel(channel, mean[index], *spread))
    return ChannelProfile(channels, skipped, rates_hz)
