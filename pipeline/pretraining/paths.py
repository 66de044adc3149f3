"""The paths of a backbone's files in a project."""

from pathlib import Path

from pipeline.common.paths import BACKBONE_FILE_NAME, TaskPaths


class BackbonePaths(TaskPaths):
    """The files of one backbone. The project's dvc.yaml names the same ones."""

    @property
    def corpus_directory(self) -> Path:
        return self.manifest.with_name("corpus")

    @property
    def teacher_directory(self) -> Path:
        return self.manifest.with_name("teacher")

    @property
    def targets(self) -> Path:
        return self.manifest.with_name("targets.npy")

    @property
    def backbone(self) -> Path:
        return self.weights.with_name(BACKBONE_FILE_NAME)

    @property
    def card(self) -> Path:
        return self.weights.with_name("MODEL_CARD.md")
