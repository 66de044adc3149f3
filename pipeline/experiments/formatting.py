"""Formats a comparison for the terminal, and as an offline HTML page without scripts."""

import json
import math
import shutil
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from pipeline.common.terminal import escape_unprintable
from pipeline.common.text import format_table, render_document
from pipeline.experiments.comparison import (
    FALSE_ALARM_METRICS,
    Comparison,
    RunRow,
    TaskComparison,
    find_excess_false_alarms,
)
from pipeline.experiments.significance_tests import SIGNIFICANCE_LEVEL
from pipeline.report.axes import Axis
from pipeline.schemas.metrics import MetricName


class Column(NamedTuple):
    heading: str
    scale: float  # from the stored unit to the heading's
    decimal_count: int


COLUMNS = {
    "accuracy": Column("balanced accuracy %", 100, 1),
    "recall": Column("recall %", 100, 1),
    "false_alarms_per_hour": Column("false alarms/h", 1, 1),
    "flash_bytes": Column("flash KiB", 1 / 1024, 1),
    "ram_bytes": Column("RAM KiB", 1 / 1024, 1),
    "instructions_per_second": Column("M instr/s", 1e-6, 3),
}
COST_NAMES = ["flash_bytes", "ram_bytes", "instructions_per_second"]
TEST_DESCRIPTION = f"paired by group, at a level of {SIGNIFICANCE_LEVEL:.0%} over all runs"
FINDING_DESCRIPTIONS = {
    "better": f"a significant gain: {TEST_DESCRIPTION}",
    "worse": f"a significant loss: {TEST_DESCRIPTION}",
    "noise": "not significantly different from the baseline on these groups",
    "same": "every group scores as in the baseline",
    "too few groups": "even a gain in every group would not be significant, with this many runs",
}
PARETO_DESCRIPTION = "Pareto-optimal in the ranking metric, false alarms and cost"
MAX_LISTED_REVISION_COUNT = 3
LABELED_RANK_COUNT = 8
MIN_LABEL_DISTANCE = 0.09  # as a fraction of the plot's width and height
DETAIL_INDENT = " " * 6


def _format_value(row: RunRow, name: str) -> str:
    value, column = row.get_value(name), COLUMNS[name]
    return "-" if value is None else f"{value * column.scale:.{column.decimal_count}f}"


def _format_finding(finding: str) -> str:
    """The question mark shows that an insignificant result does not rule out a difference."""
    return "noise?" if finding == "noise" else finding


def _format_test(row: RunRow, name: MetricName) -> str:
    if not (test := row.tests.get(name)):
        return ""
    if test.finding == "same":
        return test.finding
    return f"{test.difference * COLUMNS[name].scale:+.1f} {_format_finding(test.finding)}"


def _format_param(row: RunRow, key: str) -> str:
    if key not in row.params:
        return "unset"
    return json.dumps(row.params[key], ensure_ascii=False, separators=(",", ":"), default=str)


def _format_notes(row: RunRow) -> str:
    notes = [*row.notes, *["missed a gate, so not exported"] * bool(row.missed_gates)]
    if row.more_false_alarms_than:
        notes.append(f"far more false alarms than {row.more_false_alarms_than}")
    if names := ", ".join(row.same_as[:MAX_LISTED_REVISION_COUNT]):
        omitted_count = len(row.same_as) - MAX_LISTED_REVISION_COUNT
        notes.append(f"the same in {names}" + f" and {omitted_count} more" * (omitted_count > 0))
    return "; ".join(notes)


def _summarize_ranking(task: TaskComparison) -> str:
    best, baseline, metric = task.runs[0], task.baseline, task.ranked_on
    if not best.rank:
        return "No run has metrics for its parameters: run `dvc repro`."
    if sum(bool(row.rank) for row in task.runs) == 1:
        return f"Only {best.name} can be ranked."
    title = f"validation {COLUMNS[metric].heading.removesuffix(' %')}"
    if best.get_value(metric) == baseline.get_value(metric):
        return f"No comparable run has higher {title} than the baseline, {baseline.name}."
    summary = (
        f"{best.name} has the highest {title}, with {_format_value(best, metric)}% against "
        f"{_format_value(baseline, metric)}% for {baseline.name}."
    )
    if not (test := best.tests.get(metric)):
        return f"{summary} The difference cannot be tested."
    if test.finding == "too few groups":
        return f"{summary} There are too few validation groups ({test.groups}) for a test."
    result = "significant" if test.finding == "better" else "not significant"
    evidence = f"adjusted p = {test.p_adjusted:.2g}, over {test.groups} groups"
    return f"{summary} The difference is {result} ({evidence})."


def _summarize_task(task: TaskComparison) -> str:
    if task.unranked_reason:
        return (
            "Nothing is ranked. The runs were validated on different data, so the metrics below "
            f"are not comparable, and they cannot be scored on the same: {task.unranked_reason}."
        )
    best, sentences = task.runs[0], [_summarize_ranking(task)]
    for other in task.runs:
        if best.rank and (name := find_excess_false_alarms(best, other)):
            sentences.append(
                f"However, {best.name} has far more false alarms than {other.name}: "
                f"{best.get_value(name):g} against {other.get_value(name):g} "
                f"{FALSE_ALARM_METRICS[name]}."
            )
            break
    if data := task.common_data:
        sentences.append(
            "The runs' own data may differ, so every model was scored on the same "
            f"{data.recording_count} current recordings, from {data.group_count} groups outside "
            "the test split that none of them was trained on."
        )
        if data.omitted_targets:
            sentences.append(f"These targets are not scored: {', '.join(data.omitted_targets)}.")
    if task.false_alarms_omitted:
        sentences.append(
            "Those groups have no negatives, so the ranks ignore false alarms, and no run is "
            "marked Pareto-optimal."
        )
    return " ".join(sentences)


def _build_legend(comparison: Comparison) -> dict[str, str]:
    """Describe only the findings that occur."""
    rows = [row for task in comparison.tasks.values() for row in task.runs]
    findings = {test.finding for row in rows for test in row.tests.values()}
    return {
        _format_finding(finding): description
        for finding, description in FINDING_DESCRIPTIONS.items()
        if finding in findings
    }


def _list_footnotes(comparison: Comparison) -> list[str]:
    lines = [f"{note}." for note in comparison.notes]
    if comparison.unchanged:
        lines.append(f"No difference in {', '.join(comparison.unchanged)}: --all shows every task.")
    return lines


def _wrap_text(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(
        escape_unprintable(text),
        shutil.get_terminal_size((100, 0)).columns,
        initial_indent=indent,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _format_task_table(task: TaskComparison) -> list[str]:
    """Return the headings, and then one line per run."""
    rows = task.runs
    columns = [
        ["", *(f"{row.rank or '-':>2}{'*' * row.efficient:1}" for row in rows)],
        ["run", *(escape_unprintable(row.name) + " (baseline)" * row.baseline for row in rows)],
    ]
    for name in task.metric_names:
        width = max(len(_format_value(row, name)) for row in rows)
        cells = (f"{_format_value(row, name):>{width}} {_format_test(row, name)}" for row in rows)
        columns.append([COLUMNS[name].heading, *map(str.rstrip, cells)])
    for cost in COST_NAMES:
        columns.append([COLUMNS[cost].heading, *(_format_value(row, cost) for row in rows)])
    alignments = "><" + "<" * len(task.metric_names) + ">" * len(COST_NAMES)
    return format_table([*zip(*columns, strict=True)], alignments)


def format_comparison(comparison: Comparison) -> Iterator[str]:
    """Yield lines for the terminal: each run's metrics, with its parameters and notes below."""
    for name, task in comparison.tasks.items():
        headings, *lines = _format_task_table(task)
        yield from (*_wrap_text(f"{name}: {_summarize_task(task)}"), "", headings)
        for row, line in zip(task.runs, lines, strict=True):
            keys = task.params if row.baseline else row.changed
            params = "  ".join(f"{key}={_format_param(row, key)}" for key in keys)
            yield from (line, *_wrap_text(params, DETAIL_INDENT))
            yield from _wrap_text(_format_notes(row), DETAIL_INDENT)
        yield ""
    if any(row.efficient for task in comparison.tasks.values() for row in task.runs):
        yield f"Metrics are on validation, in int8. * {PARETO_DESCRIPTION}"
    legend = (f"{finding}: {text}" for finding, text in _build_legend(comparison).items())
    for line in (*legend, *_list_footnotes(comparison)):
        yield from _wrap_text(line)


class ScatterPoint(NamedTuple):
    row: RunRow
    x: float  # from 0 to 1
    y: float
    is_labeled: bool


def _build_scatter_plot(
    task: TaskComparison, cost_name: str
) -> tuple[Axis, Axis, list[ScatterPoint]]:
    """Plot the ranking metric against a cost. The most important points come first.

    The baseline, the Pareto-optimal runs and the top ranks get labels, unless those would overlap.
    """
    ranked = [row for row in task.runs if row.rank]
    rows = sorted(ranked, key=lambda row: (not row.baseline, not row.efficient))
    axes, coordinates = [], []
    for name in (cost_name, task.ranked_on):
        values = [row.get_value(name) * COLUMNS[name].scale for row in rows]
        # Equal values end their axis, so that an axis of percentages does not pass 100.
        bounds = values if len(set(values)) > 1 else [0.9 * values[0], values[0]]
        axes.append(axis := Axis.from_values(COLUMNS[name].heading, bounds))
        coordinates.append([*map(axis.normalize, values)])
    points: list[ScatterPoint] = []
    for row, x, y in zip(rows, coordinates[0], coordinates[1], strict=True):
        labels = [(point.x, point.y) for point in points if point.is_labeled]
        has_clearance = all(math.dist((x, y), label) > MIN_LABEL_DISTANCE for label in labels)
        is_notable = row.baseline or row.efficient or row in ranked[:LABELED_RANK_COUNT]
        points.append(ScatterPoint(row, x, y, has_clearance and is_notable))
    return axes[0], axes[1], points


def render_comparison_page(comparison: Comparison) -> str:
    """Return the HTML of the tables, with plots of the ranking metric against each cost."""
    return render_document(
        "pipeline.experiments",
        "page.html",
        comparison=comparison,
        legend=_build_legend(comparison),
        footnotes=_list_footnotes(comparison),
        columns=COLUMNS,
        cost_names=COST_NAMES,
        pareto_description=PARETO_DESCRIPTION,
        build_scatter_plot=_build_scatter_plot,
        format_notes=_format_notes,
        format_param=_format_param,
        format_test=_format_test,
        format_value=_format_value,
        summarize_task=_summarize_task,
    )
