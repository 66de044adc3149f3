"""The report: one HTML page that opens offline."""

from pipeline.common.paths import TaskPaths
from pipeline.common.text import render_document
from pipeline.params.task import ProjectParams, TaskParams
from pipeline.report.charts import (
    build_learning_charts,
    build_reliability_chart,
    build_slider_states,
    build_threshold_chart,
    format_threshold,
)
from pipeline.report.results import TaskResults, load_results
from pipeline.report.sensor_chapters import build_anomaly_chapter, build_regression_chapter
from pipeline.report.sensor_results import AnomalyResults, RegressionResults
from pipeline.report.summary import build_summary_cards, format_duration
from pipeline.schemas.error_analysis import ErrorAnalysis, LayerCost
from pipeline.schemas.quantization import QuantizationMetrics

MAX_CONFUSION_COUNT = 6
CLASSIFIER_SECTIONS = (
    "data embedding training confusion threshold calibration quantization cost robustness errors "
    "labels"
)


def _list_top_confusions(confusion: list[list[int]]) -> list[tuple[float, int, int, int]]:
    """Return the largest errors as (fraction of the class, window count, actual, predicted)."""
    cells = [
        (count / sum(row), count, actual, predicted)
        for actual, row in enumerate(confusion)
        for predicted, count in enumerate(row)
        if count and actual != predicted
    ]
    return sorted(cells, reverse=True)[:MAX_CONFUSION_COUNT]


def _list_costs(results: TaskResults, layers: list[LayerCost]) -> list[LayerCost]:
    """Prepend the cost outside the network, so that the rows sum to the device cost."""
    device = results.metrics.device
    network_instructions = sum(layer.instructions_per_second for layer in layers)
    remainder = LayerCost(
        name="front end and anomaly score" if results.decision.anomaly else "front end",
        macs_per_second=0,
        instructions_per_second=device.instructions_per_second - network_instructions,
        flash_bytes=device.flash_bytes - sum(layer.flash_bytes for layer in layers),
    )
    return [remainder, *layers]


def _build_chapter(name: str, task: TaskParams) -> dict[str, object]:
    """Return the values that the templates show for one task."""
    paths, results = TaskPaths.from_task(name), load_results(name)
    if isinstance(results, AnomalyResults):
        return build_anomaly_chapter(results, task.board)
    if isinstance(results, RegressionResults):
        return build_regression_chapter(results, task.board)
    analysis = ErrorAnalysis.load(paths.error_analysis)
    alarm_title = "Misclassified events" if results.interface.is_exhaustive else "False alarms"
    threshold_chart = build_threshold_chart(analysis.sweep, results.metrics.test, alarm_title)
    return {
        "results": results,
        "sections": {name: name.capitalize() for name in CLASSIFIER_SECTIONS.split()},
        "analysis": analysis,
        "quantization": QuantizationMetrics.load(paths.quantization),
        "summary_cards": build_summary_cards(results, task.board),
        "alarm_title": alarm_title,
        "threshold_chart": threshold_chart,
        "slider_states": build_slider_states(analysis.sweep, threshold_chart),
        "learning_charts": build_learning_charts(paths.curves),
        "reliability_chart": build_reliability_chart(analysis.reliability),
        "top_confusions": _list_top_confusions(results.details.confusion),
        "costs": _list_costs(results, analysis.layers),
    }


def render_report(params: ProjectParams) -> str:
    """Return the HTML of the report, with one chapter per task."""
    return render_document(
        "pipeline.report",
        "page/page.html",
        chapters=[_build_chapter(name, params.get_task(name)) for name in params.tasks],
        format_threshold=format_threshold,
        format_duration=format_duration,
    )
