"""`tinyml tune`. Its imports are lazy, so that the other commands start fast."""

import os
from typing import Annotated

from typer import Option

from pipeline.cli.options import JsonOption

DEFAULT_JOB_COUNT = min(os.process_cpu_count() or 1, 4)
LimitOption = Annotated[int | None, Option(min=1, help="Overrides this key of the task's `board`.")]


def tune_task(
    task: str,
    minutes: Annotated[float, Option(min=0, help="The time for trials. Run again to resume.")] = 30,
    max_trial_count: Annotated[
        int | None, Option("--trials", min=1, help="Stop earlier, after this many trials.")
    ] = None,
    ram_bytes: LimitOption = None,
    flash_bytes: LimitOption = None,
    instructions_per_second: LimitOption = None,
    experiment_count: Annotated[
        int, Option("--experiments", min=0, help="The number of best trials to train in full.")
    ] = 2,
    job_count: Annotated[
        int, Option("--jobs", min=1, help="The number of parallel trials.")
    ] = DEFAULT_JOB_COUNT,
    storage_url: Annotated[
        str | None,
        Option("--storage", envvar="TINYML_STORAGE", help="A database URL, to share the search."),
    ] = None,
    is_worker: Annotated[bool, Option("--worker", help="Join another machine's search.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Search for better front-end, network and training parameters within a budget."""
    from pipeline.experiments.search import SearchOptions, run_search
    from pipeline.params.base import require_classifier_project

    require_classifier_project()
    limits = {
        "ram_bytes": ram_bytes,
        "flash_bytes": flash_bytes,
        "instructions_per_second": instructions_per_second,
    }
    options = SearchOptions(
        task_name=task,
        minutes=minutes,
        max_trial_count=max_trial_count,
        budget={key: limit for key, limit in limits.items() if limit},
        job_count=job_count,
        storage_url=storage_url,
        is_worker=is_worker,
        experiment_count=experiment_count,
    )
    result = run_search(options)
    if as_json:
        print(result.model_dump_json())
        return
    print(f"{result.trained} trials trained, {result.pruned} pruned and {result.dropped} dropped.")
    for trial in result.best:
        print(
            f"{trial.experiment}: {trial.accuracy:.1%} balanced accuracy after short training; "
            f"{trial.cost.ram_bytes:,} bytes of RAM, {trial.cost.flash_bytes:,} of flash, "
            f"{trial.cost.instructions_per_second:,} instructions per second"
        )
        print(" ", ", ".join(f"{key} {value}" for key, value in trial.changes.items()))
    if result.best and experiment_count:
        print("Next: `tinyml compare`, then `dvc exp apply NAME` and `dvc repro`.")
