"""Loads each task's parameters from each revision, with the results that are up to date."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pipeline.common.dvc_lock import LOCK_PATH, DvcLock, select_sources
from pipeline.common.errors import PipelineError
from pipeline.common.paths import PARAMS_PATH, TaskPaths
from pipeline.common.yaml_io import parse_yaml_mapping
from pipeline.experiments.revisions import FileContents, Revision, read_revision_files
from pipeline.params.base import FORMAT_VERSION
from pipeline.params.migrations import migrate_params
from pipeline.schemas.base import Record
from pipeline.schemas.metrics import GroupCounts, Metrics
from pipeline.schemas.verification import Verification

UNTESTED_SUFFIX = ", so it cannot be tested, nor its data checked"


@dataclass
class Run:
    """One task's parameters and results. Runs that differ only in their revisions are equal."""

    revisions: list[Revision] = field(compare=False)
    params: dict[str, Any]  # by dotted key
    metrics: Metrics | None = None
    counts: GroupCounts | None = None
    missed_gates: list[str] | None = None  # None unless `verify` has checked these metrics
    notes: list[str] = field(default_factory=list)


class CommonData(Record):
    """The recordings on which runs with different data were scored again."""

    group_count: int
    recording_count: int
    omitted_targets: list[str]  # which not every model has, or which none of the groups has


def _flatten_keys(tree: Any, prefix: str = "") -> dict[str, Any]:
    if not isinstance(tree, dict):
        return {prefix.removesuffix("."): tree}
    parts = (_flatten_keys(subtree, f"{prefix}{key}.") for key, subtree in tree.items())
    return {key: value for part in parts for key, value in part.items()}


def _parse_params(revision: Revision, files: FileContents) -> dict[str, Any]:
    if PARAMS_PATH not in files:
        raise PipelineError(f"{revision.name} has no {PARAMS_PATH}")
    try:
        params = parse_yaml_mapping(files[PARAMS_PATH])
    except ValueError as error:
        raise PipelineError(f"{PARAMS_PATH} of {revision.name} is {error}") from error
    tasks = params.get("tasks")
    if not isinstance(tasks, list | dict) or not all(  # format 1 has a mapping
        isinstance(task, str) and re.fullmatch(r"\w+", task) for task in tasks
    ):
        raise PipelineError(f"{PARAMS_PATH} of {revision.name} does not list its tasks")
    return params


@dataclass(frozen=True)
class _Snapshot:
    revision: Revision
    stored_params: dict[str, Any]  # in the revision's format, which its dvc.lock also has
    migrated_params: dict[str, Any]  # in the current format, so that a migration is not a change
    lock: DvcLock | None

    @classmethod
    def from_files(cls, revision: Revision, files: FileContents) -> Self:
        stored_params = migrated_params = _parse_params(revision, files)
        if stored_params.get("format_version") != FORMAT_VERSION:
            migrated_params = parse_yaml_mapping(migrate_params(files[PARAMS_PATH]).encode())
        try:
            lock = DvcLock.parse(files.get(LOCK_PATH, b""))
        except ValueError:
            lock = None
        return cls(revision, stored_params, migrated_params, lock)

    def _load_record[Schema: Record](
        self, schema: type[Schema], path: Path, files: FileContents
    ) -> Schema | str:
        """Return the record, or the reason why it is unusable."""
        if path not in files:
            return f"not built: there is no {path.name}"
        try:
            record = schema.model_validate_json(files[path])
        except ValueError:
            return f"{path.name} cannot be read"
        reason = self.lock and self.lock.get_stale_reason(path, files[path], self.stored_params)
        return f"stale: {reason}" if reason else record

    def load_run(self, task: str, files: FileContents) -> Run:
        if task not in self.stored_params["tasks"]:
            return Run([self.revision], {}, notes=["it has no such task"])
        params = _flatten_keys(self.migrated_params.get(task, {}))
        params |= _flatten_keys(select_sources(self.migrated_params, task), "sources.")
        paths, run = TaskPaths.from_task(task), Run([self.revision], params)
        if params.get("data.normal") or params.get("data.target_column"):
            run.notes.append("it is not a classifier: `dvc exp show` compares its runs")
            return run
        if isinstance(metrics := self._load_record(Metrics, paths.metrics, files), str):
            run.notes.append(metrics)
            return run
        run.metrics = metrics
        if not self.lock:
            run.notes.append(f"without a readable {LOCK_PATH}, its metrics may be stale")
        verification = self._load_record(Verification, paths.verification, files)
        if isinstance(verification, Verification):
            run.missed_gates = verification.missed_gates
        if isinstance(counts := self._load_record(GroupCounts, paths.counts, files), GroupCounts):
            run.counts = counts
        else:
            missing = f"it has no {paths.counts.name}, as in earlier releases"
            reason = counts if paths.counts in files else missing
            run.notes.append(reason + UNTESTED_SUFFIX)
        return run


def load_runs(revisions: Sequence[Revision]) -> tuple[dict[str, list[Run]], list[str]]:
    """Return each task's distinct runs, and a note for each revision that was skipped.

    Raises:
        PipelineError: The first revision, which is the baseline, has no valid params.yaml.
    """
    snapshots, notes = {}, []
    for revision, files in read_revision_files(revisions, [PARAMS_PATH, LOCK_PATH]).items():
        try:
            snapshots[revision] = _Snapshot.from_files(revision, files)
        except PipelineError as error:
            if revision == revisions[0]:
                raise
            notes.append(f"{error}, so it is skipped")
    runs: dict[str, list[Run]] = {
        task: [] for snapshot in snapshots.values() for task in snapshot.stored_params["tasks"]
    }
    result_paths = [
        path
        for paths in map(TaskPaths.from_task, runs)
        for path in (paths.metrics, paths.counts, paths.verification)
    ]
    for revision, files in read_revision_files([*snapshots], result_paths).items():
        for task, distinct_runs in runs.items():
            if (run := snapshots[revision].load_run(task, files)) in distinct_runs:
                distinct_runs[distinct_runs.index(run)].revisions.append(revision)
            else:
                distinct_runs.append(run)
    return runs, notes
