"""Runs a parameter search: prepares data, runs trials, and records the best as DVC experiments."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from optuna import Study
from optuna.trial import TrialState
from pydantic import BaseModel

from pipeline.common.errors import PipelineError
from pipeline.common.fingerprints import parse_network_modules
from pipeline.common.paths import RAW_DIRECTORY, REPORT_PATH
from pipeline.common.processes import exit_with_parent, run_command
from pipeline.experiments.study import join_study, list_data_directories, open_storage, start_study
from pipeline.params.task import ProjectParams, TaskParams, load_params
from pipeline.schemas.metrics import DeviceCost


@dataclass(frozen=True)
class SearchOptions:
    task_name: str
    minutes: float  # for trials; 0 only records experiments
    max_trial_count: int | None
    budget: dict[str, int]  # overrides keys of the task's `board`
    job_count: int
    storage_url: str | None
    is_worker: bool  # only add trials to another machine's search
    experiment_count: int


class TrialResult(BaseModel):
    trial: int
    accuracy: float  # balanced, on validation, in float, after the short training
    cost: DeviceCost
    changes: dict[str, Any]
    experiment: str


class SearchResult(BaseModel):
    """Its field names, and those of TrialResult, are the keys of `tinyml tune --json`."""

    study: str
    trained: int
    pruned: int
    dropped: int  # invalid, or over the budget
    best: list[TrialResult]


def _capture_output(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True).stdout


def _start_worker(*arguments: Any) -> None:
    from pipeline.experiments.trials import run_worker  # only workers need PyTorch

    run_worker(*arguments)


def _run_trials(options: SearchOptions, study: Study, task: TaskParams) -> None:
    deadline_s, max_count = time.time() + 60 * options.minutes, options.max_trial_count
    arguments = options.storage_url, study.study_name, options.task_name, task, deadline_s
    job_count = min(options.job_count, max_count or options.job_count)
    trial_counts = [max_count and len(range(job, max_count, job_count)) for job in range(job_count)]
    with ProcessPoolExecutor(
        job_count, get_context("spawn"), exit_with_parent, (os.getpid(),)
    ) as pool:
        for future in [pool.submit(_start_worker, *arguments, count) for count in trial_counts]:
            future.result()


def _summarize_study(study: Study, best_count: int) -> SearchResult:
    completed = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
    best: list[TrialResult] = []
    for trial in sorted(completed, key=lambda trial: -trial.values[0]):
        attributes = {key: trial.user_attrs[key] for key in ("accuracy", "cost", "changes")}
        if len(best) < best_count and all(attributes["changes"] != other.changes for other in best):
            name = f"{study.study_name}-{trial.number}"
            best.append(TrialResult(trial=trial.number, experiment=name, **attributes))
    stopped = study.get_trials(deepcopy=False, states=[TrialState.PRUNED])
    dropped_count = sum("dropped" in trial.user_attrs for trial in stopped)
    return SearchResult(
        study=study.study_name,
        trained=len(completed),
        pruned=len(stopped) - dropped_count,
        dropped=dropped_count,
        best=best,
    )


def _record_experiment(options: SearchOptions, params: ProjectParams, trial: TrialResult) -> None:
    """Train a trial in full, in a copy of the workspace. `dvc repro` later verifies and exports."""
    if trial.experiment in _capture_output("dvc", "exp", "list", "--name-only").split():
        return
    name = options.task_name
    changes = trial.changes | {f"board.{key}": limit for key, limit in options.budget.items()}
    command = ["dvc", "exp", "run", "--quiet", "--temp", "--name", trial.experiment]
    sources = params.get_task(name).data.sources
    command += [f"--copy-paths={RAW_DIRECTORY / source}" for source in sources]
    command += [f"--set-param=++{name}.{key}={json.dumps(value)}" for key, value in changes.items()]
    if REPORT_PATH.exists() or len(params.tasks) > 1:  # else `exp apply` would miss later outputs
        command.append(f"evaluate@{name}")
    run_command(command)


def run_search(options: SearchOptions) -> SearchResult:
    """Start, resume or join a search in the project in the working directory.

    Raises:
        PipelineError: The options conflict, git, DVC or the storage fails, or no trial finishes.
    """
    name, task = options.task_name, load_params().get_task(options.task_name)
    if task.data.objective != "classification":
        raise PipelineError(f"{name} is not a classifier: use `dvc exp run` and `dvc exp show`")
    data_directories = [*map(str, list_data_directories(name))]
    os.environ |= {"OMP_NUM_THREADS": "1", "TQDM_DISABLE": "1"}  # each job inherits these
    if options.is_worker:
        if not options.storage_url or options.budget:
            raise PipelineError("--worker needs --storage, and takes its budget from the search")
        storage = open_storage(options.storage_url)
        run_command(["dvc", "pull", "--quiet", *data_directories])
        study, board = join_study(storage, name, task)
        _run_trials(options, study, task.model_copy(update={"board": board}))
        return _summarize_study(study, 0)

    if options.experiment_count and not _capture_output("git", "ls-tree", "HEAD", "dvc.yaml"):
        raise PipelineError("experiments need a commit to start from: git add -A && git commit")
    if options.experiment_count and task.model.kind == "custom":
        for path in parse_network_modules(Path(task.model.path)):
            if not _capture_output("git", "ls-files", "--", str(path)):
                raise PipelineError(
                    f"experiments copy only the files that git tracks: git add {path}"
                )
    task = task.model_copy(update={"board": task.board.model_copy(update=options.budget)})
    run_command(["dvc", "repro", "--quiet", f"prepare@{name}"])
    if options.storage_url and _capture_output("dvc", "remote", "list"):
        run_command(["dvc", "push", "--quiet", *data_directories])
    study = start_study(open_storage(options.storage_url), name, task)
    if options.minutes:
        _run_trials(options, study, task)
    result = _summarize_study(study, max(options.experiment_count, 1))
    if not result.trained:
        raise PipelineError(
            f"no trial finished, and {result.dropped} did not fit the budget: "
            f"raise --minutes ({options.minutes:g}) or the limits in `board`"
        )
    if options.experiment_count:
        print(f"Training the best {len(result.best)} in full, as experiments.", file=sys.stderr)
        params = load_params()
        with ThreadPoolExecutor(options.job_count) as pool:
            futures = [pool.submit(_record_experiment, options, params, t) for t in result.best]
            for future in futures:
                future.result()
    return result
