"""Lists and decodes a dataset for a task's sensor, and gives each recording one of its classes."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pipeline.common.errors import PipelineError
from pipeline.common.paths import RAW_DIRECTORY
from pipeline.datasets.audit.checks import audit_recordings
from pipeline.datasets.blocks import compute_signal_digest, split_into_blocks
from pipeline.datasets.catalog import Catalog, list_recordings
from pipeline.datasets.corpus import Corpus
from pipeline.datasets.formats.readers import read_signal
from pipeline.datasets.objectives import label_objective
from pipeline.datasets.packing import pack_corpus
from pipeline.evaluation.class_mapping import ANY_NEGATIVE
from pipeline.evaluation.provenance import Provenance, find_provenance, index_origins
from pipeline.params.sources import LayoutParams
from pipeline.params.task import SourceUsage
from pipeline.project.audit.goals import Goal
from pipeline.project.audit.layout_detection import (
    NO_LABELS_MESSAGE,
    NO_LABELS_REMEDY,
    list_dataset,
    require_used_tables,
)
from pipeline.project.audit.sensor_detection import detect_sensor
from pipeline.project.evaluation.label_mapping import LabelMapper
from pipeline.project.evaluation.task import ExportedTask
from pipeline.schemas.manifest import SPLITS, Audit, Recording
from pipeline.schemas.provenance import DIGEST_LENGTH

CONSTANT_LABEL_PATTERN = r"\."  # every recording's path has a suffix


@dataclass(frozen=True)
class Listing:
    """Recordings whose `kind` is their label in the dataset, and whose source is a subdirectory."""

    root_directory: Path
    layout: LayoutParams
    notes: list[str]
    catalog: Catalog
    is_project_source: bool = False


@dataclass(frozen=True)
class LabeledDataset:
    """The usable recordings. Each `label` is a class, or empty if the recording is skipped."""

    listing: Listing
    recordings: list[Recording]
    provenance: dict[str, Provenance]  # by recording name
    audit: Audit
    assumed_negatives: list[str] = field(default_factory=list)  # labels that no rule matches

    def get_project_source(self, recording: Recording) -> str | None:
        """Return the task's source that has `recording`, if there is one."""
        if self.listing.is_project_source:
            return recording.source
        origin = self.provenance[recording.name].origin
        return origin and origin.source


def list_project_source(
    task: ExportedTask, path: Path, overrides: dict[str, Any]
) -> Listing | None:
    """List `path` with its layout in params.yaml. Return None if it is no source of the task."""
    raw_directory, data = task.project_directory / RAW_DIRECTORY, task.params.data
    for source, usage in data.sources.items():
        if path.is_dir() and (raw_directory / source).resolve() == path.resolve():
            layout = task.project_params.sources[source].layout
            table = layout.table and task.project_directory / layout.table
            layout = LayoutParams.model_validate(dict(layout) | {"table": table} | overrides)
            source_data = data.model_copy(update={"sources": {source: usage}})
            catalog = list_recordings(raw_directory, source_data, {source: layout})
            notes = [f"Labels and groups: from sources.{source} in params.yaml."]
            return Listing(raw_directory, layout, notes, catalog, is_project_source=True)
    return None


def _has_class_labels(listing: Listing, mapper: LabelMapper) -> bool:
    """A word of a file's name can be a class by chance, so such labels must all be classes."""
    layout, recordings = listing.layout, listing.catalog.recordings
    is_stated = layout.manifest or layout.label_files or layout.label_column
    is_from_names = not is_stated and all("/" not in item.file for item in recordings)
    return (all if is_from_names else any)(mapper.names_class(item.kind) for item in recordings)


def list_directory(
    task: ExportedTask, directory: Path, name: str, overrides: dict[str, Any], mapper: LabelMapper
) -> Listing:
    """Infer the layout of `directory` as `tinyml check` does.

    Args:
        name: The dataset's name. If it is a class and no label inside is, it is every file's label.
    """

    def infer_listing(layout_overrides: dict[str, Any]) -> Listing:
        sensor = task.bundle.interface.sensor
        data, classes = task.params.data, task.classes
        is_monitoring = sensor.kind == "channels" or not data.targets
        goal = Goal(is_any_sensor=True, target_column=data.target_column) if is_monitoring else None
        listing = list_dataset(
            directory, sensor.file_kind, overrides | layout_overrides, classes + data.normal, goal
        )
        require_used_tables(listing)
        layout = LayoutParams(**listing.layout)
        if data.target_column:
            listing.catalog.recordings = label_objective(listing.catalog.recordings, data, layout)
        elif layout.label and not layout.label_column:
            raise PipelineError(f"{NO_LABELS_MESSAGE}: {NO_LABELS_REMEDY}")
        if sensor.kind == "imu":
            profile = detect_sensor(directory, listing.catalog.recordings, sensor.kind, layout)
            if profile.may_be_radians and sensor.gyro_range_dps:
                raise PipelineError(
                    "rotation rates are too low for degrees/s: pass --units rad/s or --units deg/s"
                )
            layout = layout.model_copy(update={"units": profile.units})
        return Listing(directory, layout, listing.layout_notes, listing.catalog)

    try:
        listing = infer_listing({})
        if (
            task.params.data.target_column
            or not mapper.names_class(name)
            or _has_class_labels(listing, mapper)
        ):
            return listing
    except PipelineError as error:
        if task.params.data.target_column or not (mapper.names_class(name) or mapper.has_wildcard):
            if str(error).startswith(NO_LABELS_MESSAGE):
                raise PipelineError(f"{error}; or pass --label-map '*=CLASS'") from error
            raise
    listing = infer_listing({"label_pattern": CONSTANT_LABEL_PATTERN})
    for recording in listing.catalog.recordings:
        recording.label = recording.kind = name
    listing.notes[0] = "Labels: the directory's own name."
    return listing


def _find_block_provenance(
    task: ExportedTask, listing: Listing, recordings: list[Recording]
) -> dict[str, Provenance]:
    """Return the provenance of the recordings that the task's data has as blocks, by name."""
    sensor, provenance = task.bundle.interface.sensor, {}
    layouts = [task.project_params.sources[name].layout for name in task.params.data.sources]
    origins = index_origins(task.assignment)
    for block_s in filter(None, {layout.block_s for layout in layouts}):
        for item in recordings:
            path = item.get_path(listing.root_directory)
            signal = read_signal(path, sensor, item.span_s, listing.layout)
            blocks = split_into_blocks([(0, signal)], block_s * sensor.rate_hz)
            digests = {compute_signal_digest(block)[:DIGEST_LENGTH] for _, block in blocks}
            if matches := [origins[digest] for digest in sorted(digests & origins.keys())]:
                origin = min(matches, key=lambda match: SPLITS.index(match.split))
                provenance[item.name] = Provenance(origin, origin.split)
    return provenance


def label_dataset(task: ExportedTask, listing: Listing, mapper: LabelMapper) -> LabeledDataset:
    """Decode the recordings, find their provenance, and map their labels to classes.

    Raises:
        PipelineError: No recording is usable, or the labels look like a mistake.
    """
    layout = listing.layout.model_copy(update={"on_leakage": "stop"})  # which drops no recording
    layouts = {recording.source: layout for recording in listing.catalog.recordings}
    sensor = task.bundle.interface.sensor
    manifest, audit = audit_recordings(listing.catalog, listing.root_directory, sensor, layouts)
    audit.problems = [item for item in audit.problems if not item.reason.startswith("leak")]
    if not manifest.recordings:
        causes = [f": {item.file}: {item.reason}" for item in audit.problems if not item.kept]
        raise PipelineError(f"no recording is usable{''.join(causes[:1])}")
    provenance = find_provenance(manifest, task.assignment, match_paths=listing.is_project_source)
    if not listing.is_project_source:
        provenance |= _find_block_provenance(task, listing, manifest.recordings)
    dataset = LabeledDataset(listing, manifest.recordings, provenance, audit)
    for recording in dataset.recordings:
        source = dataset.get_project_source(recording)
        recording.label = mapper.find_class(recording.kind, source) or ""
        if origin := provenance[recording.name].origin:
            recording.group = origin.group
    unmatched = [recording for recording in dataset.recordings if not recording.label]
    classes = {recording.label for recording in dataset.recordings} - {""}
    labels = sorted({recording.kind for recording in unmatched})
    default_class = mapper.resolve_unmatched(labels, classes)
    for recording in unmatched:
        recording.label = default_class or ""
    return replace(dataset, assumed_negatives=labels) if default_class else dataset


def _select_usage(task: ExportedTask, source: str | None) -> SourceUsage:
    """A new recording's windows follow its duration, unless the targets are continuous."""
    sources = task.params.data.sources
    if source in sources:
        return sources[source]
    is_continuous = next(iter(sources.values())).windows == "every"
    return SourceUsage(windows="every" if is_continuous else "auto")


def pack_dataset(task: ExportedTask, dataset: LabeledDataset, output_directory: Path) -> Corpus:
    """Pack the labeled recordings, with the windows that the `prepare` stage would select."""
    recordings_by_usage = defaultdict(list)
    for recording in dataset.recordings:
        if recording.label:
            usage = _select_usage(task, dataset.get_project_source(recording))
            recordings_by_usage[usage.windows, usage.include_in_accuracy].append(recording)
    negatives = {name: name for name in [*task.classes[len(task.targets) :], ANY_NEGATIVE]}
    directories = list[Path]()
    for (windows, is_scored), recordings in recordings_by_usage.items():
        usage = SourceUsage(windows=windows, label_map=negatives, include_in_accuracy=is_scored)
        source, root_directory = recordings[0].source, dataset.listing.root_directory
        changes = {"sensor": task.bundle.interface.sensor, "targets": task.targets}
        data = task.params.data.model_copy(update=changes | {"sources": {source: usage}})
        directories.append(directory := output_directory / str(len(directories)))
        layouts = {source: dataset.listing.layout}
        pack_corpus(recordings, root_directory, data, task.params.prepare, directory, layouts)
    return Corpus.open(*directories)
