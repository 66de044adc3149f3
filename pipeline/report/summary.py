"""The top of a task's chapter in the report: four summary cards."""

from typing import Literal, NamedTuple

from pipeline.evaluation.targets import list_target_results
from pipeline.params.task import BoardParams
from pipeline.report.base_results import AnyResults
from pipeline.report.results import TaskResults
from pipeline.schemas.metrics import Metrics, SplitMetrics
from pipeline.schemas.sensor_metrics import AnomalyMetrics

MAX_TARGET_LIST_LENGTH = 60  # in characters


class SummaryCard(NamedTuple):
    """One headline result, with a few sentences of detail."""

    title: str
    headline: str
    detail: str
    status: Literal["neutral", "passed", "warning", "missed"] = "neutral"


def format_duration(hours: float) -> str:
    """Format a duration in the largest unit of which it has at least two."""
    seconds = 3600 * hours
    units = (("days", 86400), ("hours", 3600), ("minutes", 60))
    unit_name, unit_s = next((unit for unit in units if seconds >= 2 * unit[1]), ("seconds", 1))
    count = seconds / unit_s
    return f"{round(count, 1 if count < 10 else 0):g} {unit_name}"


def _summarize_recall(results: TaskResults) -> SummaryCard:
    test, details = results.metrics.test, results.details
    names = [f"“{name}”" for name in details.found]
    targets = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    if len(names) > 1 and len(targets) > MAX_TARGET_LIST_LENGTH:
        targets = f"{len(names)} targets"
    if test.recall is not None and (interval := test.recall_ci95):
        title, value, recalls = "Recall", test.recall, details.found
        detail = f"The model detects {targets}."
    else:
        rows = enumerate(zip(details.classes, details.confusion, strict=True))
        recalls = {name: row[label] / sum(row) for label, (name, row) in rows if sum(row)}
        title, value, interval = "Balanced accuracy", test.accuracy, test.accuracy_ci95
        detail = f"The model classifies {targets}."
    detail += f" The 95% interval is {interval.low:.0%} to {interval.high:.0%}."
    if len(set(recalls.values())) > 1:
        worst_class = min(recalls, key=recalls.__getitem__)
        detail += f" “{worst_class}” has the lowest recall, at {recalls[worst_class]:.0%}."
    return SummaryCard(title, f"{value:.0%}", detail)


def _add_targets(headline: str, detail: str, metrics: Metrics | AnomalyMetrics) -> SummaryCard:
    test, target_results = metrics.test, list_target_results(metrics)
    for result in target_results:
        if result.metric_name.endswith("per_hour"):
            detail += (
                f" The rate is {result.value:.1f} per hour, and the target is {result.target:g}."
            )
    if isinstance(test, SplitMetrics) and test.others_firing:
        detail += f" The false positive rate on negative windows is {test.others_firing:.1%}."
    if test.anomaly_rate is not None:
        detail += f" {test.anomaly_rate:.1%} of normal windows exceed the anomaly threshold."
    is_above_target = any(result.value > result.target for result in target_results)
    return SummaryCard(
        "False alarms", headline, detail, "warning" if is_above_target else "neutral"
    )


def summarize_alarm_rate(metrics: Metrics | AnomalyMetrics) -> SummaryCard:
    """Return the card of a test that has negatives."""
    test, interval = metrics.test, metrics.test.false_alarms_per_hour_ci95
    assert interval
    count, rate = test.false_alarms, test.false_alarms_per_hour
    headline = f"One in {format_duration(1 / rate)}" if rate else "None in the test"
    detail = (
        f"The test had {count} false alarm{'' if count == 1 else 's'} in "
        f"{format_duration(test.negative_hours or 0)} of negatives. "
        f"The 95% interval is {interval.low:.1f} to {interval.high:.1f} per hour."
    )
    return _add_targets(headline, detail, metrics)


def _summarize_false_alarms(results: TaskResults) -> SummaryCard:
    if results.metrics.test.false_alarms_per_hour_ci95:
        return summarize_alarm_rate(results.metrics)
    sources = results.details.false_alarms.values()
    count, hours = sum(s.count for s in sources), sum(s.hours for s in sources)
    headline = f"{count or 'No'} misclassified event{'' if count == 1 else 's'}"
    detail = (
        f"The test lasted {format_duration(hours)}. Every class is a target, "
        "so false alarms on other input were not measured."
    )
    return _add_targets(headline, detail, results.metrics)


def _summarize_budget(results: AnyResults, board: BoardParams) -> SummaryCard:
    device = results.metrics.device
    detail = (
        f"The detector uses {device.ram_bytes / 1000:,.1f} kB of RAM "
        f"({device.ram_bytes / board.ram_bytes:.0%} of the budget), "
        f"{device.flash_bytes / 1000:,.1f} kB of flash "
        f"({device.flash_bytes / board.flash_bytes:.0%}) and about "
        f"{device.instructions_per_second / 1e6:.2f} million instructions per second."
    )
    if not any(g.failure for g in results.verification.gates if g.key.startswith("board.")):
        return SummaryCard("Board budget", "Within budget", detail, "passed")
    return SummaryCard("Board budget", "Over budget", detail, "missed")


def _summarize_gates(results: AnyResults) -> SummaryCard:
    verification, parity = results.verification, results.verification.model
    gates = [gate for gate in verification.gates if gate.is_enabled]
    if verification.parity_errors or verification.missed_gates:
        sentences = [
            *(f"Parity error: {error}" for error in verification.parity_errors),
            *(f"{g.title}: {g.value}, but must be {g.limit}" for g in gates if g.failure),
            "The firmware keeps the last model that passed.",
        ]
        return SummaryCard("Gates", "Not exported", ". ".join(sentences), "missed")
    detail = f"The generated C matches {parity.oracle} on {parity.windows:,} test windows."
    if not any(gate.key.startswith("verify.") for gate in gates):
        detail += " No gate on balanced accuracy, recall or false alarms applies."
    warnings = results.quality_warnings
    if results.leakage_warning:
        warnings.append("The test recordings are not held out.")
    if warnings:
        return SummaryCard(
            "Gates", "Exported with warnings", " ".join([*warnings, detail]), "warning"
        )
    return SummaryCard("Gates", f"Passed all {len(gates)}", detail, "passed")


def complete_cards(
    test_cards: list[SummaryCard], results: AnyResults, board: BoardParams
) -> list[SummaryCard]:
    """Return all cards in order. The last one says whether the model was exported."""
    if results.leakage_warning:
        test_cards = [
            card._replace(title=f"{card.title}, not held out", status="warning")
            for card in test_cards
        ]
    return [*test_cards, _summarize_budget(results, board), _summarize_gates(results)]


def build_summary_cards(results: TaskResults, board: BoardParams) -> list[SummaryCard]:
    """Return a classifier's cards."""
    test_cards = [_summarize_recall(results), _summarize_false_alarms(results)]
    return complete_cards(test_cards, results, board)
