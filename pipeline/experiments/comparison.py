"""Ranks each task's runs on validation, and tests them against the baseline.

The field names of the classes here are the keys of `tinyml compare --json`.
"""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, Field

from pipeline.common.errors import PipelineError
from pipeline.common.paths import PARAMS_PATH
from pipeline.evaluation.group_counts import compute_group_contributions
from pipeline.experiments.revisions import resolve_revisions
from pipeline.experiments.runs import CommonData, Run, load_runs
from pipeline.experiments.significance_tests import PairedTest, run_paired_tests
from pipeline.schemas.metrics import METRIC_NAMES, DeviceCost, MetricName, SplitMetrics

DataMatch = Literal["same", "different training", "different validation", "unknown"]
DATA_NOTES = {
    "different training": "trained on different data from the baseline's",
    "different validation": "calibrated on different data from the baseline's",
}
FALSE_ALARM_METRICS = {  # with their units
    "false_alarms_per_hour": "per hour",
    "clip_false_positive_rate": "per negative clip",
    "misclassified_events_per_hour": "per hour",
}
FALSE_ALARM_RATIO = 2  # times another run's rate, above which a run has far more false alarms
MIN_RECALL_RATIO = 0.5  # of a run's recall, below which another run's false alarms do not count


class RunRow(BaseModel):
    name: str
    commit: str | None
    same_as: list[str]  # other revisions with these parameters and results
    baseline: bool
    params: dict[str, Any]  # its values of the keys that differ between the runs
    changed: list[str]  # the keys in which it differs from the baseline
    validation: SplitMetrics | None
    device: DeviceCost | None
    missed_gates: list[str] | None
    data: DataMatch
    notes: list[str]
    rank: int | None = None
    efficient: bool = False  # Pareto-optimal in the ranking metric, false alarms and the costs
    more_false_alarms_than: str | None = None  # the best run that has far fewer
    tests: dict[MetricName, PairedTest] = Field(default_factory=dict)

    def get_value(self, name: str) -> Any:
        """Return a validation metric or a device cost, or None if the run lacks it."""
        record = self.device if name in DeviceCost.model_fields else self.validation
        return getattr(record, name, None)


class TaskComparison(BaseModel):
    ranked_on: MetricName
    params: list[str]  # the keys that differ between the runs
    runs: list[RunRow]  # best first
    common_data: CommonData | None = None  # set if the runs' metrics are on it
    unranked_reason: str | None = None  # why runs with different data cannot be scored on the same
    false_alarms_omitted: bool = False  # the runs have negatives, but the common data has none

    @property
    def baseline(self) -> RunRow:
        return next(row for row in self.runs if row.baseline)

    @property
    def metric_names(self) -> list[MetricName]:
        """The metrics that at least one run has."""
        return [
            name
            for name in METRIC_NAMES
            if any(row.get_value(name) is not None for row in self.runs)
        ]


class Comparison(BaseModel):
    revisions: list[str]
    tasks: dict[str, TaskComparison]
    unchanged: list[str]  # tasks that are not shown
    notes: list[str]


def _list_differing_keys(runs: list[Run]) -> list[str]:
    all_params = [run.params for run in runs if run.params]
    keys = dict.fromkeys(key for params in all_params for key in params)
    # Null differs from an unset key, which has its default.
    return [
        key
        for key in keys
        if any(params.get(key, ...) != all_params[0].get(key, ...) for params in all_params)
    ]


def _compare_data(run: Run, baseline: Run) -> DataMatch:
    if not run.counts or not baseline.counts:
        return "unknown"
    if not run.counts.is_comparable_to(baseline.counts):
        return "different validation"
    is_same = run.counts.train_digest == baseline.counts.train_digest
    return "same" if is_same else "different training"


def _build_row(run: Run, baseline: Run, keys: list[str], data_match: DataMatch) -> RunRow:
    name, commit = run.revisions[0]
    return RunRow(
        name=name,
        commit=commit,
        same_as=[revision.name for revision in run.revisions[1:]],
        baseline=run is baseline,
        params={key: run.params[key] for key in keys if key in run.params},
        changed=_list_differing_keys([baseline, run]),
        validation=run.metrics.validation if run.metrics else None,
        device=run.metrics.device if run.metrics else None,
        missed_gates=run.missed_gates,
        data=data_match,
        notes=run.notes + ([DATA_NOTES[data_match]] if data_match in DATA_NOTES else []),
    )


def _add_paired_tests(rows: list[RunRow], runs: list[Run], baseline: Run) -> None:
    if not baseline.counts or not baseline.metrics:
        return
    comparable = [
        (row, run.counts)
        for row, run in zip(rows, runs, strict=True)
        if run.counts and not row.baseline
    ]
    for name in METRIC_NAMES:
        if getattr(baseline.metrics.validation, name) is None:
            continue
        reference = compute_group_contributions(baseline.counts, name)
        differences = [
            compute_group_contributions(counts, name) - reference for _, counts in comparable
        ]
        tests = run_paired_tests(differences, higher_is_better=name != "false_alarms_per_hour")
        for (row, _), test in zip(comparable, tests, strict=True):
            row.tests[name] = test


def _get_costs(row: RunRow) -> list[int]:
    return [row.get_value(name) for name in ("instructions_per_second", "flash_bytes", "ram_bytes")]


def find_excess_false_alarms(row: RunRow, other: RunRow) -> str | None:
    """Return a metric of false alarms in which `row` is far above `other`, if there is one.

    The rate must be a multiple of the other's, and above the other's 95% interval.
    """
    for name in FALSE_ALARM_METRICS:
        rate, other_rate = row.get_value(name), other.get_value(name)
        if rate is not None and other_rate is not None and rate > FALSE_ALARM_RATIO * other_rate:
            interval = other.get_value(f"{name}_ci95")
            if not interval or rate > interval.high:
                return name
    return None


def _rank_rows(rows: list[RunRow], metric: MetricName) -> list[RunRow]:
    """Set ranks and return the ranked rows. The other metrics break ties, and then the costs."""
    ranked = [row for row in rows if row.get_value(metric) is not None]
    ranked.sort(
        key=lambda row: (
            *(-(row.get_value(name) or 0) for name in (metric, "accuracy", "recall")),
            row.get_value("false_alarms_per_hour") or 0,
            *_get_costs(row),
        )
    )
    for rank, row in enumerate(ranked, 1):
        row.rank = rank
        row.more_false_alarms_than = next(
            (other.name for other in ranked if find_excess_false_alarms(row, other)), None
        )
    return ranked


def _mark_efficient_rows(ranked: list[RunRow], metric: MetricName) -> None:
    """No gain outweighs far more false alarms than a run that also detects the targets."""
    points = [
        (-row.get_value(metric), row.get_value("false_alarms_per_hour") or 0, *_get_costs(row))
        for row in ranked
    ]
    for row, point in zip(ranked, points, strict=True):
        min_recall = MIN_RECALL_RATIO * (row.get_value("recall") or 0)
        row.efficient = not any(
            (other_point != point and all(a <= b for a, b in zip(other_point, point, strict=True)))
            or (
                find_excess_false_alarms(row, other)
                and (other.get_value("recall") or 0) >= min_recall
            )
            for other, other_point in zip(ranked, points, strict=True)
        )


def _get_baseline(runs: list[Run]) -> Run:
    return next((run for run in runs if run.metrics), runs[0])


def _has_false_alarm_rate(runs: list[Run]) -> bool:
    rates = (run.metrics.validation.false_alarms_per_hour for run in runs if run.metrics)
    return any(rate is not None for rate in rates)


def _compare_runs(task: str, stored_runs: list[Run], metric: MetricName) -> TaskComparison:
    """Runs that may have been validated on different data are first scored on common data."""
    result = TaskComparison(ranked_on=metric, params=_list_differing_keys(stored_runs), runs=[])
    runs, counts = stored_runs, [run.counts for run in stored_runs if run.metrics]
    known_counts = [item for item in counts if item]
    is_different = any(not item.is_comparable_to(known_counts[0]) for item in known_counts[1:])
    if is_different or (len(counts) > 1 and None in counts):
        from pipeline.experiments.rescoring import rescore_runs

        try:
            runs, result.common_data = rescore_runs(task, stored_runs)
        except PipelineError as error:
            result.unranked_reason = str(error) if is_different else None

    baseline, stored_baseline = _get_baseline(runs), _get_baseline(stored_runs)
    result.runs = rows = [
        _build_row(run, baseline, result.params, _compare_data(stored_run, stored_baseline))
        for run, stored_run in zip(runs, stored_runs, strict=True)
    ]
    if result.baseline.get_value(metric) is None:
        result.ranked_on = "accuracy"
    if result.unranked_reason:
        return result
    _add_paired_tests(rows, runs, baseline)
    ranked = _rank_rows(rows, result.ranked_on)
    result.runs = ranked + [row for row in rows if not row.rank]
    if result.common_data and _has_false_alarm_rate(stored_runs) > _has_false_alarm_rate(runs):
        result.false_alarms_omitted = True
    else:
        _mark_efficient_rows(ranked, result.ranked_on)
    return result


def compare_revisions(
    revision_names: Sequence[str] = (),
    task_names: Sequence[str] = (),
    include_unchanged: bool = False,
    ranking_metric: MetricName = "accuracy",
) -> Comparison:
    """Compare revisions of the project in the working directory.

    Args:
        revision_names: As for `resolve_revisions`.
        task_names: The tasks to show. By default those that differ, or all if `include_unchanged`.
        ranking_metric: A task whose baseline lacks it is ranked on balanced accuracy.

    Raises:
        PipelineError: There is no project, or a revision or task is unknown.
    """
    if not PARAMS_PATH.exists():
        raise PipelineError(f"there is no {PARAMS_PATH} here: run this in a project's root")
    revisions = resolve_revisions(revision_names)
    runs, notes = load_runs(revisions)
    if unknown := [task for task in task_names if task not in runs]:
        raise PipelineError(f"no task {unknown[0]!r} in these revisions, only {', '.join(runs)}")
    shown_tasks = task_names or [task for task in runs if include_unchanged or len(runs[task]) > 1]
    return Comparison(
        revisions=[revision.name for revision in revisions],
        tasks={task: _compare_runs(task, runs[task], ranking_metric) for task in shown_tasks},
        unchanged=[task for task in runs if task not in shown_tasks and len(runs[task]) == 1],
        notes=notes,
    )
