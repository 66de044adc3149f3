"""The values that the report shows for anomaly detection and for regression."""

from itertools import chain
from typing import NamedTuple

from pipeline.common.paths import TaskPaths
from pipeline.params.architecture import VibrationParams
from pipeline.params.task import BoardParams
from pipeline.report.axes import Axis, Chart
from pipeline.report.charts import build_learning_charts
from pipeline.report.sensor_results import AnomalyResults, RegressionResults
from pipeline.report.summary import SummaryCard, complete_cards, summarize_alarm_rate
from pipeline.schemas.interface import Interface
from pipeline.schemas.sensor_metrics import Timeline

MAX_DRIVER_COUNT, MIN_DRIVER_SHARE = 5, 0.02


class Feature(NamedTuple):
    channel: str
    description: str


class Driver(NamedTuple):
    """A channel or a feature, and its share of an anomaly score."""

    share: float
    name: str


def list_features(interface: Interface) -> list[Feature]:
    """Return what each of the front end's features measures."""
    names, frontend = [item.name for item in interface.sensor.channels], interface.frontend
    features = [Feature(name, "level") for name in names[: interface.level_count]]
    if not isinstance(frontend, VibrationParams):
        return features
    edges = frontend.list_band_edges_hz(interface.sensor.rate_hz)
    bands = [
        f"{prefix}{low:.4g} to {high:.4g} Hz"
        for prefix, edges_hz in zip(("", "envelope at "), edges, strict=True)
        for low, high in zip(edges_hz, edges_hz[2:], strict=False)
    ]
    return features + [Feature(name, text) for name in names for text in [*bands, "crest factor"]]


def _rank_drivers(shares: list[float], features: list[Feature]) -> tuple[list[Driver], ...]:
    """Return the channels, and the features, with the largest shares."""
    by_channel, by_feature = dict.fromkeys((item.channel for item in features), 0.0), {}
    for share, (channel, description) in zip(shares, features, strict=True):
        by_channel[channel] += abs(share)
        by_feature[f"{channel}: {description}, {'high' if share > 0 else 'low'}"] = abs(share)
    return tuple(
        sorted(
            (Driver(share, name) for name, share in totals.items() if share >= MIN_DRIVER_SHARE),
            reverse=True,
        )[:MAX_DRIVER_COUNT]
        for totals in (by_channel, by_feature)
    )


def _build_time_chart(timeline: Timeline, y_axis: Axis) -> Chart:
    times_s = timeline.times_s
    lines = {name: [*zip(times_s, row, strict=True)] for name, row in timeline.series.items()}
    return Chart(Axis.from_values("Time, s", [0, *times_s]), y_axis, lines)


def _summarize_faults(results: AnomalyResults) -> SummaryCard:
    test = results.metrics.test
    if test.recall is None:
        detail = "The test has no faults. Add recordings of some to a directory named anomaly."
        return SummaryCard("Faults detected", "Not measured", detail)
    detail = f"Of {test.fault_count} faults, which were used only for this test."
    detail += f" The AUROC of recordings is {test.auroc:.3f}."
    return SummaryCard("Faults detected", f"{test.recall:.0%}", detail)


def build_anomaly_chapter(results: AnomalyResults, board: BoardParams) -> dict[str, object]:
    """Return the values that the templates show."""
    features, rows = list_features(results.interface), []
    for timeline in results.details.timelines:
        y_axis = Axis.from_max_rate("Distance over threshold", max(1, *timeline.series["score"]))
        drivers = _rank_drivers(timeline.shares or [], features)
        rows.append((timeline, _build_time_chart(timeline, y_axis), *drivers))
    cards = [_summarize_faults(results), summarize_alarm_rate(results.metrics)]
    return {
        "results": results,
        "summary_cards": complete_cards(cards, results, board),
        "sections": {"scores": "Scores", "data": "Data"},
        "timelines": rows,
    }


def build_regression_chapter(results: RegressionResults, board: BoardParams) -> dict[str, object]:
    """Return the values that the templates show."""
    test, details, (name,) = results.metrics.test, results.details, results.interface.classes
    cards = [
        SummaryCard("RMSE", f"{test.rmse:.4g}", f"95% of errors are below {test.error_p95:.4g}."),
        SummaryCard("R squared", f"{test.r_squared:.3f}", f"The model predicts “{name}”."),
    ]
    values = [*chain(*details.points)]
    axes = (Axis.from_values(title, values) for title in ("Actual", "Predicted"))
    time_axes = (Axis.from_values(name, [*chain(*t.series.values())]) for t in details.timelines)
    curves_path = TaskPaths.from_task(results.name).curves
    return {
        "results": results,
        "summary_cards": complete_cards(cards, results, board),
        "sections": {"predictions": "Predictions", "data": "Data", "training": "Training"},
        "scatter_chart": Chart(next(axes), next(axes), {}),
        "time_charts": [*map(_build_time_chart, details.timelines, time_axes, strict=False)],
        "learning_charts": build_learning_charts(curves_path, "R squared"),
    }
