"""The report's line charts, and the states of its threshold slider."""

from pathlib import Path
from typing import TypedDict

import numpy as np

from pipeline.report.axes import Axis, Chart, Line
from pipeline.schemas.decision import SCORE_ONE
from pipeline.schemas.error_analysis import ReliabilityBin, ThresholdSweep
from pipeline.schemas.metrics import SplitMetrics

MIN_BIN_WINDOW_COUNT = 10  # the reliability line skips smaller bins


class SliderState(TypedDict):
    """What the page shows at one position of the slider. Its script computes nothing."""

    x: float
    y: float
    metrics: dict[str, str]  # by the data-metric attribute of the element that shows the text


def _build_epoch_chart(title: str, lines: dict[str, Line], *, is_percent: bool) -> Chart:
    lines = {name: [(x, y) for x, y in line if np.isfinite(y)] for name, line in lines.items()}
    epochs, values = zip(*(point for line in lines.values() for point in line), strict=True)
    x_axis = Axis.from_values("Epoch", [0, *epochs], is_integer=True)
    return Chart(x_axis, Axis.from_values(title, values, is_percent=is_percent), lines)


def build_learning_charts(
    curves_path: Path, title: str = "Balanced accuracy"
) -> tuple[Chart, Chart]:
    """Return the charts of loss and of accuracy by epoch, from curves.csv."""
    table = np.genfromtxt(curves_path, delimiter=",", names=True, ndmin=1)
    train_loss, validation_loss, accuracy = (
        table[["epoch", column]].tolist()
        for column in ("train_loss", "validation_loss", "validation_accuracy")
    )
    losses = {"validation": validation_loss, "train, augmented": train_loss}
    return (
        _build_epoch_chart("Loss", losses, is_percent=False),
        _build_epoch_chart(title, {"validation": accuracy}, is_percent=True),
    )


def build_threshold_chart(sweep: ThresholdSweep, test: SplitMetrics, alarm_title: str) -> Chart:
    """Return recall against false alarms per hour, with axes that also include the test result."""
    line = [(point.false_alarms / sweep.hours, point.recall) for point in sweep.stops]
    max_rate = max(test.false_alarms_per_hour or 0, *(rate for rate, _ in line))
    x_axis = Axis.from_max_rate(f"{alarm_title} per hour", max_rate)
    return Chart(x_axis, Axis.from_values("Recall", [0, 1], is_percent=True), {"validation": line})


def build_reliability_chart(bins_by_split: dict[str, list[ReliabilityBin]]) -> Chart:
    """Return accuracy against confidence, with one line per split."""
    x_axis = Axis.from_values("Confidence", [0, 1], is_percent=True)
    y_axis = Axis.from_values("Accuracy", [0, 1], is_percent=True)
    lines = {
        split: [(b.confidence, b.accuracy) for b in bins if b.windows >= MIN_BIN_WINDOW_COUNT]
        for split, bins in bins_by_split.items()
    }
    return Chart(x_axis, y_axis, lines)


def format_threshold(threshold: int) -> str:
    """Format a fixed-point threshold as a probability."""
    return "never triggers" if threshold > SCORE_ONE else f"{threshold / SCORE_ONE:.4f}"


def build_slider_states(sweep: ThresholdSweep, chart: Chart) -> list[SliderState]:
    """Return one state per operating point. `chart` is the threshold chart of `sweep`."""
    return [
        SliderState(
            x=chart.project_x(rate),
            y=chart.project_y(recall),
            metrics={
                "threshold": format_threshold(point.threshold),
                "recall": f"{recall:.1%}",
                "false_alarms_per_hour": f"{rate:,.1f}",
                "false_alarm_count": f"{point.false_alarms:,}",
                "false_positive_rate": f"{point.others_firing or 0:.1%}",
                **{f"recall_{label}": f"{value:.1%}" for label, value in enumerate(point.found)},
            },
        )
        for point, (rate, recall) in zip(sweep.stops, chart.lines["validation"], strict=True)
    ]
