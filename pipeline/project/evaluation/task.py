"""Loads an exported task, with what its project's committed files say about its data."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pipeline.common.dvc_lock import LOCK_PATH, DvcLock
from pipeline.common.errors import PipelineError
from pipeline.common.fingerprints import normalize_c
from pipeline.common.paths import PARAMS_PATH, TaskPaths
from pipeline.params.task import Objective, ProjectParams, TaskParams, load_params
from pipeline.runtime.bindings import Runtime
from pipeline.runtime.bundle import Bundle
from pipeline.runtime.detector import load_detector
from pipeline.schemas.base import Record
from pipeline.schemas.decision import Decision
from pipeline.schemas.interface import Interface
from pipeline.schemas.manifest import DataSummary, GroupAssignment, Manifest
from pipeline.schemas.metrics import MetricDetails
from pipeline.schemas.provenance import index_digests

MODEL_SOURCE_NAMES = "model_data.h", "model_meta.h", "task.c"  # the weights and the decision rule


def _load_record[Schema: Record](schema: type[Schema], path: Path) -> Schema:
    try:
        return schema.load(path)
    except ValueError as error:
        raise PipelineError(
            f"{path} is corrupt: restore it with git, or run `dvc repro`"
        ) from error


def _load_optional[Schema: Record](schema: type[Schema], path: Path) -> Schema | None:
    return _load_record(schema, path) if path.exists() else None


def _load_exported_bundle(name: str, paths: TaskPaths) -> Bundle:
    """After a missed gate, models/ holds a newer model than the firmware does."""
    records = _load_record(Interface, paths.interface), _load_record(Decision, paths.decision)
    bundle = Bundle(name, paths.tflite.read_bytes(), *records)
    sources = bundle.generate_sources()
    for file_name in MODEL_SOURCE_NAMES:
        exported = (paths.export_directory / file_name).read_text("utf-8")
        if normalize_c(exported) != normalize_c(sources[file_name]):
            raise PipelineError(
                f"{paths.export_directory} is not the export of {paths.tflite.parent}: "
                "run `tinyml headers`, or restore the last model that passed its gates"
            )
    return bundle


def _get_stale_reason(bundle: Bundle, project_directory: Path) -> str | None:
    try:
        lock = DvcLock.parse((project_directory / LOCK_PATH).read_bytes())
    except FileNotFoundError, ValueError:
        return None
    path = TaskPaths.from_task(bundle.name).tflite
    is_recorded = lock.has_output(path, bundle.tflite)
    return lock.get_stale_reason(path, bundle.tflite, None) if is_recorded else None


@dataclass(frozen=True)
class ExportedTask:
    """A task whose exported C is that of its committed model."""

    project_directory: Path
    project_params: ProjectParams
    bundle: Bundle
    runtime: Runtime
    assignment: GroupAssignment
    stale_reason: str | None  # why `assignment` may describe other data than the model's
    not_held_out: dict[str, str]  # as in DataSummary
    negative_kinds: list[str]  # the negatives of the test split, as "source/label"

    @classmethod
    def load(cls, name: str, project_directory: Path) -> Self:
        """Load task `name`. Only committed files are required.

        Raises:
            PipelineError: The task is not exported, or its export differs from its model.
        """
        runtime = load_detector(name, project_directory).runtime
        paths = TaskPaths.from_task(name, project_directory)
        params = load_params(project_directory / PARAMS_PATH)
        bundle, split_params = _load_exported_bundle(name, paths), params.get_task(name).split
        assignment = _load_optional(GroupAssignment, paths.groups)
        assignment = assignment or GroupAssignment(params=split_params, splits={})
        if not assignment.digests and (manifest := _load_optional(Manifest, paths.split)):
            assignment.digests = index_digests(manifest.recordings)
        summary = _load_optional(DataSummary, paths.data_summary)
        is_classifier = bundle.interface.objective == "classification"
        details = _load_optional(MetricDetails, paths.details) if is_classifier else None
        return cls(
            project_directory,
            params,
            bundle,
            runtime,
            assignment,
            _get_stale_reason(bundle, project_directory),
            summary.not_held_out if summary else {},
            list(details.others) if details else [],
        )

    @property
    def params(self) -> TaskParams:
        return self.project_params.get_task(self.bundle.name)

    @property
    def objective(self) -> Objective:
        return self.bundle.interface.objective

    @property
    def classes(self) -> list[str]:
        return self.bundle.interface.classes

    @property
    def targets(self) -> list[str]:
        return self.classes[: self.bundle.interface.targets]
