"""Renders every task's results in one page."""

from pipeline.common.files import write_file
from pipeline.common.paths import REPORT_PATH
from pipeline.params.task import ProjectParams
from pipeline.report.page import render_report
from pipeline.report.results import load_results
from pipeline.stages import run_stage


def main(params: ProjectParams) -> None:
    write_file(REPORT_PATH, render_report(params))
    for name in params.tasks:
        print(name)
        results = load_results(name)
        for metric, value in results.formatted_metrics.items():
            print(f"  {metric}: {value}")
        for metric, value in results.formatted_fold_metrics.items():
            print(f"  {metric}, over all folds: {value}")
        for warning in filter(None, [results.leakage_warning, *results.quality_warnings]):
            print(f"  Warning. {warning}")
        for sentence in results.data.not_measured:
            print(f"  Not measured. {sentence}")
    print(f"The report is {REPORT_PATH}")


if __name__ == "__main__":
    run_stage(main)
