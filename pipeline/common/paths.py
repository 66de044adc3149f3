"""The paths of the installed package, and of the files in a project."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from platformdirs import user_cache_path

PACKAGE_DIRECTORY = Path(__file__).parents[1]
# The files from which a project is created: packed into a wheel, or else the checkout itself.
_PACKED_TEMPLATE = PACKAGE_DIRECTORY / "template"
TEMPLATE_DIRECTORY = _PACKED_TEMPLATE if _PACKED_TEMPLATE.is_dir() else PACKAGE_DIRECTORY.parent
USER_CACHE_DIRECTORY = user_cache_path("tinyml-pipeline")
BACKBONE_FILE_NAME, BUNDLED_BACKBONE_DIRECTORY = (
    "backbone.npz",
    PACKAGE_DIRECTORY / "networks/backbones",
)

# The other paths are relative to a project's root.
PARAMS_PATH = Path("params.yaml")
RAW_DIRECTORY = Path("data/raw")
SOURCE_TABLE_DIRECTORY = Path("data/sources")
FIRMWARE_DIRECTORY = Path("firmware")
RUNTIME_DIRECTORY = FIRMWARE_DIRECTORY / "components/tinyml"
EXPORT_DIRECTORY = FIRMWARE_DIRECTORY / "main/model"
REPORT_PATH = Path("reports/index.html")
COMPARISON_PATH = Path("build/compare.html")


@dataclass(frozen=True)
class FoldPaths:
    """The files of one cross-validation fold."""

    assignment: Path
    tflite: Path
    interface: Path
    quantization: Path

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        names = "assignment.json", "model.tflite", "interface.json", "quantization.json"
        return cls(*(directory / name for name in names))


@dataclass(frozen=True)
class TaskPaths:
    """The files of one task. dvc.yaml names the same ones."""

    source_digests: Path
    network_fingerprint: Path
    version: Path
    manifest: Path
    split: Path  # the manifest, with each recording's split
    prepared_directory: Path  # has a subdirectory for each split
    budget: Path
    folds_directory: Path  # has a subdirectory for each fold
    dvclive_directory: Path
    checkpoint_directory: Path  # exists only while a training is unfinished
    groups: Path
    weights: Path
    tflite: Path
    interface: Path
    decision: Path
    audit: Path
    data_summary: Path
    curves: Path
    quantization: Path
    metrics: Path
    summary: Path
    counts: Path
    details: Path
    confusion: Path
    verification: Path
    error_analysis: Path
    export_directory: Path
    package_directory: Path

    @classmethod
    def from_task(cls, task: str, project_directory: Path = Path()) -> Self:
        data, models, reports = (
            project_directory / name / task for name in ("data", "models", "reports")
        )
        return cls(
            source_digests=data / "sources.json",
            network_fingerprint=data / "network.txt",
            version=data / "version.txt",
            manifest=data / "manifest.json",
            split=data / "split.json",
            prepared_directory=data / "prepared",
            budget=data / "budget.txt",
            folds_directory=data / "folds",
            dvclive_directory=data / "live",
            checkpoint_directory=data / "checkpoints",
            groups=models / "groups.json",
            weights=models / "weights.npz",
            tflite=models / "model.tflite",
            interface=models / "interface.json",
            decision=models / "decision.json",
            audit=reports / "check.json",
            data_summary=reports / "data.json",
            curves=reports / "curves.csv",
            quantization=reports / "quantization.json",
            metrics=reports / "metrics.json",
            summary=reports / "summary.json",
            counts=reports / "counts.json",
            details=reports / "details.json",
            confusion=reports / "confusion.csv",
            verification=reports / "verify.json",
            error_analysis=project_directory / f"data/for-report/{task}.json",
            export_directory=project_directory / EXPORT_DIRECTORY / task,
            package_directory=project_directory / "dist" / task,
        )

    def list_folds(self) -> list[FoldPaths]:
        return [FoldPaths.from_directory(path) for path in sorted(self.folds_directory.glob("*/"))]
