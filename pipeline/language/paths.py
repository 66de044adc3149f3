"""The paths of a language task's files in a project."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pipeline.common.paths import FIRMWARE_DIRECTORY, TaskPaths

LANGUAGE_EXPORT_DIRECTORY = FIRMWARE_DIRECTORY / "language/model"
MODEL_FILE_NAME = "model.bin"


@dataclass(frozen=True)
class LanguageTaskPaths(TaskPaths):
    """The files of one language task. The project's dvc.yaml names the same ones."""

    @classmethod
    def from_task(cls, task: str, project_directory: Path = Path()) -> Self:
        export_directory = project_directory / LANGUAGE_EXPORT_DIRECTORY / task
        paths = vars(TaskPaths.from_task(task, project_directory))
        return cls(**paths | {"export_directory": export_directory})

    @property
    def model(self) -> Path:
        return self.weights.with_name(MODEL_FILE_NAME)

    @property
    def vocabulary(self) -> Path:
        return self.prepared_directory / "vocabulary.json"

    def get_passages_path(self, split: str) -> Path:
        return self.prepared_directory / f"{split}.json"
