"""Scores the models of several revisions on the same recordings of the workspace.

It imports the runtime and the decoders, so it is imported only when the revisions' data differ.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from pipeline.common.errors import PipelineError
from pipeline.common.files import compute_cache_key, hash_bytes
from pipeline.common.fingerprints import compute_fingerprint
from pipeline.common.paths import RAW_DIRECTORY, TaskPaths
from pipeline.datasets.corpus import Corpus
from pipeline.datasets.formats.labels import normalize_label
from pipeline.datasets.packing import pack_corpus
from pipeline.evaluation.class_mapping import (
    ANY_NEGATIVE,
    detect_corpus_events,
    prepare_for_scoring,
)
from pipeline.evaluation.group_counts import compute_corpus_digest, count_by_group
from pipeline.evaluation.predictions import Predictions
from pipeline.evaluation.provenance import find_provenance
from pipeline.evaluation.scoring import compute_split_metrics
from pipeline.experiments.revisions import FileContents, read_revision_files
from pipeline.experiments.runs import UNTESTED_SUFFIX, CommonData, Run
from pipeline.params.task import load_params
from pipeline.runtime.bindings import Runtime
from pipeline.runtime.bundle import Bundle
from pipeline.schemas.base import Record
from pipeline.schemas.decision import Decision
from pipeline.schemas.interface import Interface
from pipeline.schemas.manifest import GroupAssignment, Manifest
from pipeline.schemas.metrics import GroupCounts, SplitMetrics

CACHE_DIRECTORY = Path("build/compare")


class _Scores(Record):
    metrics: SplitMetrics
    counts: GroupCounts


@dataclass(frozen=True)
class _Model:
    bundle: Bundle
    assignment: GroupAssignment

    @staticmethod
    def list_paths(task: str) -> list[Path]:
        paths = TaskPaths.from_task(task)
        return [paths.tflite, paths.interface, paths.decision, paths.groups]

    @classmethod
    def from_files(cls, task: str, files: FileContents) -> Self:
        if missing_paths := [path for path in cls.list_paths(task) if path not in files]:
            raise PipelineError(f"it has no {missing_paths[0]}")
        tflite, interface, decision, groups = (files[path] for path in cls.list_paths(task))
        try:
            records = (
                Interface.model_validate_json(interface),
                Decision.model_validate_json(decision),
            )
            return cls(Bundle(task, tflite, *records), GroupAssignment.model_validate_json(groups))
        except ValueError as error:
            raise PipelineError(f"a JSON file in its models/{task} cannot be read") from error

    @property
    def targets(self) -> list[str]:
        return self.bundle.interface.classes[: self.bundle.interface.targets]

    def find_trained_groups(self, manifest: Manifest) -> set[str]:
        """Return the groups of `manifest` that the model was, or may have been, trained on."""
        provenance = find_provenance(manifest, self.assignment, match_paths=True)
        trained_splits: set[str | None] = {"train"}
        recordings = manifest.recordings
        if self.assignment.digests:
            return {r.group for r in recordings if provenance[r.name].group_split == "train"}
        # Without digests, a group that is not listed is either new, predefined or renamed.
        listed_groups = {name for name, split in self.assignment.splits.items() if split == "train"}
        if not listed_groups <= {recording.group for recording in recordings}:
            trained_splits.add(None)
        return {
            recording.group
            for recording in recordings
            if (split := provenance[recording.name].group_split) in trained_splits
            or (split is None and recording.split == "train")
        }


def _open_current_data(task: str) -> tuple[Manifest, Corpus]:
    """The corpus has the training and validation splits."""
    paths = TaskPaths.from_task(task)
    try:
        directories = (paths.prepared_directory / split for split in ("train", "validation"))
        return Manifest.load(paths.split), Corpus.open(*directories)
    except (FileNotFoundError, ValueError) as error:
        raise PipelineError(
            f"the workspace has no prepared data (run `dvc repro prepare@{task}`)"
        ) from error


def _select_common_data(manifest: Manifest, corpus: Corpus, models: Sequence[_Model]) -> Corpus:
    """Return the recordings that no model trained on, and whose class means the same to all."""
    index = corpus.index
    trained_groups = {group for model in models for group in model.find_trained_groups(manifest)}
    names = {r.name for r in manifest.recordings if r.split != "test"}
    entries = [e for e in index.entries if e.name in names and e.group not in trained_groups]
    if not entries:
        raise PipelineError("every group outside the test split was trained on by one of them")

    target_sets = [{*model.targets} for model in models]
    common_targets = set(index.classes[: index.targets]).intersection(*target_sets)
    all_targets = {normalize_label(name) for targets in target_sets for name in targets}
    entries = [
        entry
        for entry in entries
        if index.classes[entry.label] in common_targets
        or (
            entry.label >= index.targets
            and all_targets.isdisjoint(
                map(normalize_label, (entry.kind, index.classes[entry.label]))
            )
        )
    ]
    if not any(entry.label < index.targets and entry.scored for entry in entries):
        raise PipelineError("no group that none of them trained on has a target that all have")
    return corpus.select(entries)


def _merge_negative_classes(corpus: Corpus) -> Corpus:
    index = corpus.index
    classes = index.classes[: index.targets] + [ANY_NEGATIVE] * len(index.classes[index.targets :])
    return replace(corpus, index=index.model_copy(update={"classes": classes}))


def _pack_for_sensor(corpus: Corpus, manifest: Manifest, bundle: Bundle, directory: Path) -> Corpus:
    """Decode the raw files again, since prepared samples lack what another rate or range keeps."""
    params, names = load_params(), {entry.name for entry in corpus.index.entries}
    task = params.get_task(bundle.name)
    recordings = [recording for recording in manifest.recordings if recording.name in names]
    if task.data.classes != corpus.index.classes:
        raise PipelineError(f"the prepared data is stale (run `dvc repro prepare@{bundle.name}`)")
    data = task.data.model_copy(update={"sensor": bundle.interface.sensor})
    layouts = {source: params.sources[source].layout for source in data.sources}
    pack_corpus(recordings, RAW_DIRECTORY, data, task.prepare, directory, layouts)
    return Corpus.open(directory)


def _score_model(
    bundle: Bundle, corpus: Corpus, manifest: Manifest, merge_negatives: bool
) -> _Scores:
    is_exhaustive = corpus.index.targets == len(corpus.index.classes)
    runtime = Runtime(bundle.name, bundle.generate_sources())
    with TemporaryDirectory() as directory:
        if bundle.interface.sensor != corpus.index.sensor:
            corpus = _pack_for_sensor(corpus, manifest, bundle, Path(directory))
        if merge_negatives:
            corpus = _merge_negative_classes(corpus)
        events = detect_corpus_events(corpus, bundle, runtime)
    predictions = Predictions.from_events(events, bundle, runtime)
    predictions = prepare_for_scoring(predictions, is_exhaustive=is_exhaustive)
    empty = corpus.select([])  # the digests in the counts are not used
    return _Scores(
        metrics=compute_split_metrics(predictions), counts=count_by_group(predictions, empty, empty)
    )


def _get_cache_path(bundle: Bundle, settings: object) -> Path:
    records = [record.model_dump_json() for record in (bundle.interface, bundle.decision)]
    key = compute_cache_key((hash_bytes(bundle.tflite), records, settings))
    return CACHE_DIRECTORY / f"{bundle.name}-{key}.json"


def _load_models(task: str, runs: Sequence[Run], sensor_kind: str) -> dict[int, _Model | str]:
    """Return, by the index of each run that has metrics, its model or why it is unusable."""
    revisions = {index: run.revisions[0] for index, run in enumerate(runs) if run.metrics}
    files = read_revision_files([*revisions.values()], _Model.list_paths(task))
    models: dict[int, _Model | str] = {}
    for index, revision in revisions.items():
        try:
            model = _Model.from_files(task, files[revision])
        except PipelineError as error:
            models[index] = str(error)
            continue
        kind = model.bundle.interface.sensor.kind
        models[index] = model if kind == sensor_kind else f"its sensor is {kind}, not {sensor_kind}"
    return models


def rescore_runs(task: str, runs: Sequence[Run]) -> tuple[list[Run], CommonData]:
    """Return `runs` with their validation results replaced by results on common data.

    A run whose model cannot be scored loses its metrics, and gets a note with the reason.

    Raises:
        PipelineError: There is no common data, or fewer than two models can be scored.
    """
    manifest, corpus = _open_current_data(task)
    loaded = _load_models(task, runs, corpus.index.sensor.kind)
    models = {index: model for index, model in loaded.items() if isinstance(model, _Model)}
    errors = {index: reason for index, reason in loaded.items() if isinstance(reason, str)}
    scores: dict[int, _Scores] = {}
    if len(models) > 1:
        corpus = _select_common_data(manifest, corpus, [*models.values()])
        merge_negatives = any(
            model.bundle.interface.classes != corpus.index.classes for model in models.values()
        )
        settings = compute_corpus_digest(corpus), merge_negatives, compute_fingerprint(__name__)
        for index, model in models.items():
            cache_path = _get_cache_path(model.bundle, (*settings, corpus.index.window_s))
            with suppress(FileNotFoundError, ValueError):
                scores[index] = _Scores.load(cache_path)
                continue
            try:
                scores[index] = _score_model(model.bundle, corpus, manifest, merge_negatives)
                scores[index].save(cache_path)
            except (PipelineError, FileNotFoundError) as error:
                errors[index] = str(error)
    if len(scores) < 2:
        index, reason = next(iter(errors.items()))
        raise PipelineError(f"{runs[index].revisions[0].name} cannot be scored: {reason}")

    rescored = list(runs)
    for index, run in enumerate(runs):
        if index in errors:
            notes = [*run.notes, f"it cannot be scored on the common data: {errors[index]}"]
            rescored[index] = replace(run, metrics=None, counts=None, notes=notes)
        elif run.metrics:
            metrics = run.metrics.model_copy(update={"validation": scores[index].metrics})
            notes = [note for note in run.notes if not note.endswith(UNTESTED_SUFFIX)]
            rescored[index] = replace(
                run, metrics=metrics, counts=scores[index].counts, notes=notes
            )
    entries, targets = corpus.index.entries, corpus.index.classes[: corpus.index.targets]
    scored_targets = {corpus.index.classes[entry.label] for entry in entries}
    all_targets = {name for model in models.values() for name in model.targets}
    return rescored, CommonData(
        group_count=len({entry.group for entry in entries}),
        recording_count=len(entries),
        omitted_targets=sorted(all_targets.union(targets) - scored_targets),
    )
