"""The Optuna study that all workers of a search share."""

import warnings
from pathlib import Path

import optuna
from optuna import Study
from optuna.storages import RDBStorage, RetryHeartbeatStaleTrialCallback
from sqlalchemy.exc import SQLAlchemyError

from pipeline.common.errors import PipelineError
from pipeline.common.files import hash_bytes, hash_file
from pipeline.common.fingerprints import compute_network_fingerprint
from pipeline.common.paths import TaskPaths
from pipeline.datasets.corpus import INDEX_FILE_NAME, SAMPLES_FILE_NAME
from pipeline.experiments.search_space import encode_point
from pipeline.params.task import BoardParams, TaskParams

LOCAL_STORAGE_PATH = Path("data/tune.sqlite")
HEARTBEAT_INTERVAL_S = 5  # a trial that misses four heartbeats has failed, and is retried
RANDOM_TRIAL_COUNT = 10


def list_data_directories(task_name: str) -> list[Path]:
    """Return the prepared training and validation splits. A search never reads the test split."""
    directory = TaskPaths.from_task(task_name).prepared_directory
    return [directory / "train", directory / "validation"]


def open_storage(url: str | None) -> RDBStorage:
    """Open a database, by default the project's SQLite file. Raises PipelineError on failure."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    try:
        return RDBStorage(
            url or f"sqlite:///{LOCAL_STORAGE_PATH}",
            {"pool_pre_ping": True},
            heartbeat_interval=HEARTBEAT_INTERVAL_S,
            grace_period=4 * HEARTBEAT_INTERVAL_S,
            heartbeat_stale_trial_callback=RetryHeartbeatStaleTrialCallback(max_retry=1),
        )
    except (SQLAlchemyError, ImportError, ValueError) as error:  # its text may contain a password
        raise PipelineError(
            f"cannot open the storage ({type(error).__name__}): check its server and its driver, "
            "as in postgresql+psycopg://user@host/database"
        ) from None


def _compute_study_prefix(task_name: str, task: TaskParams) -> str:
    """Trials are comparable only with the same data, initial parameters and network code."""
    content = task.model_dump_json(include={"frontend", "model", "train"}).encode()
    if task.network_paths:
        content += compute_network_fingerprint(task.network_paths).encode()
    for directory in list_data_directories(task_name):
        for file_name in (INDEX_FILE_NAME, SAMPLES_FILE_NAME):
            content += bytes.fromhex(hash_file(directory / file_name))
    return f"{task_name}-{hash_bytes(content)[:8]}"


def load_study(storage: RDBStorage, study_name: str) -> Study:
    """Load an existing study, with the search's sampler and pruner."""
    return optuna.load_study(
        study_name=study_name,
        storage=storage,
        sampler=optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIAL_COUNT, multivariate=True),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=3),
    )


def start_study(storage: RDBStorage, task_name: str, task: TaskParams) -> Study:
    """Create or resume the study of this data, task and budget. Its first trial is `task`."""
    budget_digest = hash_bytes(task.board.model_dump_json().encode())[:4]
    study = optuna.create_study(
        storage=storage,
        study_name=f"{_compute_study_prefix(task_name, task)}-{budget_digest}",
        direction="maximize",
        load_if_exists=True,
    )
    study.set_user_attr("board", task.board.model_dump())
    if not study.trials:
        study.enqueue_trial(encode_point(task))
    return study


def join_study(storage: RDBStorage, task_name: str, task: TaskParams) -> tuple[Study, BoardParams]:
    """Return the newest study of this data and task, and its budget.

    Raises:
        PipelineError: There is none.
    """
    prefix = _compute_study_prefix(task_name, task)
    study_names = [name for name in optuna.get_all_study_names(storage) if name.startswith(prefix)]
    if not study_names:
        raise PipelineError(
            f"the storage has no search of {task_name} with this data and these parameters: "
            "start it without --worker, and check out the same commit here"
        )
    study = load_study(storage, study_names[-1])
    return study, BoardParams(**study.user_attrs["board"])
