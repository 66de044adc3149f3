"""Loads the metrics.json of a task of any objective."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Discriminator, Tag, TypeAdapter, ValidationError

from pipeline.common.errors import PipelineError
from pipeline.common.paths import TaskPaths
from pipeline.schemas.metrics import Metrics
from pipeline.schemas.sensor_metrics import AnomalyMetrics, RegressionMetrics


def _get_objective(values: Any) -> Any:
    return values.get("objective", "classification") if isinstance(values, dict) else None


type AnyMetrics = Annotated[
    Annotated[Metrics, Tag("classification")]
    | Annotated[AnomalyMetrics, Tag("anomaly")]
    | Annotated[RegressionMetrics, Tag("regression")],
    Discriminator(_get_objective),
]
METRICS_ADAPTER = TypeAdapter[AnyMetrics](AnyMetrics)


def load_metrics(task: str, project_directory: str | Path = ".") -> AnyMetrics:
    """Load the metrics of a task that has been built.

    Args:
        task: A name from `tasks` in the project's params.yaml.
        project_directory: The directory that contains params.yaml.

    Raises:
        PipelineError: The task has not been built, or its file is not a detector's metrics.
    """
    path = TaskPaths.from_task(task, Path(project_directory)).metrics
    remedy = f"run `dvc repro` in {Path(project_directory).resolve()}"
    if not path.is_file():
        built_tasks = sorted(file.parent.name for file in path.parents[1].glob(f"*/{path.name}"))
        raise PipelineError(
            f"task {task!r} is not built: {path} does not exist "
            f"(built tasks: {', '.join(built_tasks) or 'none'}); {remedy}"
        )
    try:
        return METRICS_ADAPTER.validate_json(path.read_bytes())
    except ValidationError as error:
        first_error = error.errors()[0]
        cause = ": ".join(map(str, [*first_error["loc"][1:], first_error["msg"]]))
        raise PipelineError(
            f"{path} does not hold a detector's metrics ({cause}); if it is corrupt, {remedy}"
        ) from error
