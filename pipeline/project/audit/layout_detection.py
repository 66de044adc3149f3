"""Detects a dataset's layout, and lists its recordings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from glob import escape
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from pipeline.common.errors import PipelineError
from pipeline.datasets.catalog import (
    NON_CLASS_NAME,
    SPLITS_BY_DIRECTORY_NAME,
    Catalog,
    extract_match,
    list_source,
)
from pipeline.datasets.download.archives import extract_archive
from pipeline.datasets.formats.annotations import SEVERAL_LABELS_REASON
from pipeline.datasets.formats.edge_impulse_labels import EDGE_IMPULSE_LABEL_FILE
from pipeline.datasets.formats.file_discovery import SensorKind, detect_sensor_kind, list_files
from pipeline.datasets.formats.labels import BACKGROUND_LABEL, is_background_label, normalize_label
from pipeline.datasets.formats.source_contents import UNUSED_TABLE_REASON, is_excluded
from pipeline.params.sources import LayoutParams
from pipeline.params.task import NORMAL_LABEL, DataParams, Objective
from pipeline.project.audit.goals import (
    NORMAL_WORDS,
    Goal,
    choose_normal_labels,
    infer_condition_rule,
)
from pipeline.project.audit.group_rules import Evidence, LabeledFile, infer_group_rules, join_rules
from pipeline.project.audit.label_rules import infer_label_rule
from pipeline.project.audit.path_words import PathRule
from pipeline.project.audit.table_detection import DatasetTables, detect_tables
from pipeline.schemas.manifest import Problem, Recording

NO_LABELS_MESSAGE = "cannot infer the files' labels"
NO_LABELS_REMEDY = (
    "give each class a directory, name files like label.1.wav, add a CSV file with the columns "
    "file and label, or add --label-pattern or --label-column; anomaly detection with "
    "`tinyml new --sensor` needs none"
)
MISSING_KIND_REMEDIES = {
    "microphone": ("audio files", "--motion"),
    "imu": ("sensor tables", "--audio"),
}
Files = Sequence[PurePosixPath]


@dataclass(frozen=True)
class DatasetListing:
    """A dataset's layout and its recordings, which have not been decoded."""

    label_directory: Path  # the dataset's root, without directories that only wrap it
    source: str  # that directory, relative to the root
    layout: dict[str, Any]  # a source's `layout` block, for params.yaml
    layout_notes: list[str]  # sentences that explain the layout
    catalog: Catalog
    kind: SensorKind
    objective_keys: dict[str, Any]  # of a task's `data` block; none for classification

    @property
    def objective(self) -> Objective:
        return DataParams.model_construct(**self.objective_keys).objective


def require_used_tables(listing: DatasetListing) -> None:
    """Raise PipelineError if the dataset has a table or annotation file that was not used."""
    prefix = f"{UNUSED_TABLE_REASON}: "
    if unused := [item for item in listing.catalog.problems if item.reason.startswith(prefix)]:
        others = f" (and {len(unused) - 1} more, which `tinyml check` lists)" * (len(unused) > 1)
        raise PipelineError(
            f"cannot use {unused[0].file}{others}: {unused[0].reason.removeprefix(prefix)}. "
            f"To continue without it, add --exclude '{escape(unused[0].file)}'"
        )


@contextmanager
def open_dataset(path: Path) -> Iterator[Path]:
    """Yield `path` if it is a directory, or else a temporary directory with the archive's files.

    Raises:
        PipelineError: `path` does not exist, or is not a valid archive.
    """
    if path.is_dir():
        yield path
    elif path.is_file():
        with TemporaryDirectory() as temporary_directory:
            extract_archive(path, "", directory := Path(temporary_directory, "unpacked"))
            yield directory
    else:
        raise PipelineError(f"no directory or zip file at {path}")


def _find_wrapper(
    files: Files, metadata_files: Files, classes: Sequence[str], has_stated_labels: bool
) -> PurePosixPath:
    """Return the leading directories that contain every file, and are not a class or a split."""
    wrapper, class_names = PurePosixPath(), set(map(normalize_label, classes))
    while True:
        names = {file.parts[0] for file in [*files, *metadata_files]}
        if len(names) != 1 or len(files[0].parts) < 2:
            return wrapper
        (name,) = names
        is_class = is_background_label(name) or normalize_label(name) in class_names
        if is_class or name.casefold() in SPLITS_BY_DIRECTORY_NAME:
            return wrapper
        files = [file.relative_to(name) for file in files]
        metadata_files = [file.relative_to(name) for file in metadata_files]
        is_nested = all(len(file.parts) > 1 for file in files)
        if not (has_stated_labels or is_nested or infer_label_rule(files, classes)):
            return wrapper
        wrapper /= name


def _select_wrapper(tables: DatasetTables, classes: Sequence[str]) -> PurePosixPath:
    pattern = tables.options.label_pattern
    metadata_files = [table.file for table in tables.manifests + tables.event_tables]
    has_stated_labels = bool(tables.label_origin or tables.export_files or pattern)
    wrapper = _find_wrapper(
        tables.files, metadata_files + tables.export_files, classes, has_stated_labels
    )
    if pattern and not any(extract_match(pattern, f.relative_to(wrapper)) for f in tables.files):
        return PurePosixPath()  # the user wrote the pattern for the paths from the root
    return wrapper


def _list_unused_tables(tables: DatasetTables) -> list[Problem]:
    return [
        Problem(file=str(file), reason=f"{UNUSED_TABLE_REASON}: {cause}", kept=False)
        for file, cause in tables.unused.items()
    ]


def _build_no_labels_error(problems: Sequence[Problem]) -> PipelineError:
    cause = f"{problems[0].file}: {problems[0].reason}" if problems else NO_LABELS_REMEDY
    return PipelineError(f"{NO_LABELS_MESSAGE}: {cause}")


def _build_table_keys(tables: DatasetTables, wrapper: PurePosixPath) -> dict[str, Any]:
    """Return the layout's keys that name tables, their columns, and the files to skip."""
    manifests = [str(table.file.relative_to(wrapper)) for table in tables.manifests]
    # Otherwise the check stage would take an unused CSV file for a sensor table.
    unused = [escape(str(file)) for file in tables.unused if tables.kind == "imu"]
    keys = {
        "manifest": manifests[0] if len(manifests) == 1 else manifests,
        "label_files": bool(tables.event_tables),
        "exclude": [name.removeprefix(f"{wrapper}/") for name in tables.options.exclude + unused],
    }
    return {key: value for key, value in keys.items() if value} | tables.layout


def _infer_labeling(
    tables: DatasetTables, wrapper: PurePosixPath, classes: Sequence[str]
) -> tuple[PathRule | None, str]:
    """Return any rule that infers labels from paths, and where the labels are, or ""."""
    if tables.label_origin:
        column = tables.layout.get("label") or tables.layout.get("label_column")
        return None, "from " + f"the column {column} of " * bool(column) + tables.label_origin
    if tables.export_files:
        return None, f"from Edge Impulse's {EDGE_IMPULSE_LABEL_FILE}"
    if tables.options.label_pattern:
        return None, "from --label-pattern"
    files = [file.relative_to(wrapper) for file in tables.files] if wrapper.parts else tables.files
    if tables.goal.is_monitoring:
        rule = infer_condition_rule(files, classes)
    elif not (rule := infer_label_rule(files, classes)):
        raise _build_no_labels_error(_list_unused_tables(tables))
    return rule, rule.description if rule else ""


def _require_classes(catalog: Catalog, are_labels_guessed: bool) -> None:
    """Raise PipelineError if the labels that were found cannot be what the user means."""
    conflicts = [item for item in catalog.problems if item.reason.startswith(SEVERAL_LABELS_REASON)]
    if len(conflicts) > len(catalog.recordings):
        raise PipelineError(
            f"{len(conflicts)} files, such as {conflicts[0].file}, have {conflicts[0].reason}. "
            "A model gives one class: name a column with one label per file with --label-column"
        )
    labels = {recording.label for recording in catalog.recordings}
    targets = [label for label in labels if not is_background_label(label)]
    if not labels or (
        are_labels_guessed and targets and all(map(NON_CLASS_NAME.fullmatch, targets))
    ):
        raise _build_no_labels_error(catalog.problems)


def _infer_group_rules(
    recordings: Sequence[Recording], tables: DatasetTables, is_anomaly: bool
) -> list[PathRule]:
    """A word in the name of a machine's recording is often its regime, which must be trained on."""
    labels_by_file, test_files = defaultdict(set), set()
    for recording in recordings:
        labels_by_file[recording.file].add(recording.label)
        if recording.allowed == ("test",):
            test_files.add(recording.file)
    items = [
        LabeledFile(
            PurePosixPath(file),
            frozenset(labels - {BACKGROUND_LABEL} or labels),
            file in test_files,
        )
        for file, labels in labels_by_file.items()
    ]
    evidence = [Evidence.DATE] if is_anomaly else list(Evidence)
    return infer_group_rules(items, tables.has_row_labels, evidence, tables.goal.is_monitoring)


def _describe_groups(
    recordings: Sequence[Recording], layout: dict[str, Any], rules: Sequence[PathRule]
) -> Iterator[str]:
    if layout.get("group_by_file"):
        yield "Groups: each file, because of --group file."
        return
    grouped = {item.file: item.group for item in recordings if item.has_explicit_group}
    if grouped and rules:
        file, group = next(iter(grouped.items()))
        descriptions = ", or ".join(rule.description for rule in rules)
        yield f"Groups: {descriptions}. For example, {file} is in the group {group}."
    elif grouped:
        column = layout.get("group_column")
        yield f"Groups: as stated{f' under {column}' * bool(column)}, for {len(grouped)} files."
    if file_count := len({recording.file for recording in recordings}) - len(grouped):
        yield (
            f"Groups: {file_count} files name no speaker or source recording. Each is a separate "
            "group, except that overlapping, consecutive or similar files are merged."
        )


def _unify_spellings(recordings: Sequence[Recording]) -> None:
    """The first spelling of each label replaces the others."""
    spellings: dict[str, str] = {}
    for recording in recordings:
        label = spellings.setdefault(normalize_label(recording.label), recording.label)
        recording.label = recording.kind = label


def _choose_objective(catalog: Catalog, tables: DatasetTables) -> dict[str, Any]:
    if target_column := tables.goal.target_column:
        return {"target_column": tables.layout.get("label", target_column)}
    label_column, is_audio = tables.layout.get("label_column"), tables.kind == "microphone"
    labels = choose_normal_labels(catalog.recordings, tables.goal, label_column, is_audio=is_audio)
    return {"normal": labels} if labels else {}


def list_dataset(
    root_directory: Path,
    sensor_kind: SensorKind | None = None,
    layout_overrides: dict[str, Any] | None = None,
    expected_classes: Sequence[str] = (),
    goal: Goal | None = None,
) -> DatasetListing:
    """Infer the layout of a directory of recordings, and list them. It is only read.

    Args:
        sensor_kind: The kind of recordings to read. The default is the more frequent kind.
        layout_overrides: Keys of the layout that replace the inferred ones.
        expected_classes: A directory or a word with such a name is a label, even if it is the only
            one. If there are any, the caller checks the labels that are found.
        goal: Without one, the objective is classification.

    Raises:
        PipelineError: There are no recordings, or their labels or groups are missing or ambiguous.
    """
    options = LayoutParams(**(layout_overrides or {}))
    kinds = {
        file: detect_sensor_kind(root_directory / file, options)
        for file in list_files(root_directory)
        if not is_excluded(str(file), options.exclude)
    }
    tables = detect_tables(root_directory, kinds, sensor_kind, options, goal or Goal())
    if not tables.files:
        missing, option = MISSING_KIND_REMEDIES[tables.kind]
        has_option = not expected_classes and bool(set(kinds.values()) - {None, tables.kind})
        raise PipelineError(f"found no {missing} in the dataset" + f"; try {option}" * has_option)
    hints = [*expected_classes, *tables.goal.normal_patterns]
    wrapper = _select_wrapper(tables, hints + NORMAL_WORDS * tables.goal.is_monitoring)
    source = str(wrapper) if wrapper.parts else ""
    label_rule, description = _infer_labeling(tables, wrapper, hints)
    layout = (layout_overrides or {}) | _build_table_keys(tables, wrapper)
    if label_rule and label_rule.pattern:
        layout["label_pattern"] = join_rules([label_rule])
    if not description or tables.has_fault_flags:
        layout["label"] = NORMAL_LABEL

    def list_with_layout() -> Catalog:
        layout_params = LayoutParams(**layout)
        catalog = list_source(root_directory, source, layout_params, tables.kind, expected_classes)
        unused = _list_unused_tables(tables)
        unused_files = {problem.file for problem in unused}
        catalog.problems = unused + [p for p in catalog.problems if p.file not in unused_files]
        return catalog

    catalog, group_rules = list_with_layout(), []
    _require_classes(
        catalog, bool(label_rule) and not (expected_classes or tables.goal.is_monitoring)
    )
    _unify_spellings(catalog.recordings)
    objective_keys = _choose_objective(catalog, tables) if goal else {}
    if not ("group_pattern" in layout or any(r.has_explicit_group for r in catalog.recordings)):
        group_rules = _infer_group_rules(catalog.recordings, tables, "normal" in objective_keys)
    if group_rules:
        layout["group_pattern"] = join_rules(group_rules)
        catalog = list_with_layout()
        _unify_spellings(catalog.recordings)
    layout["group_by_similarity"] = True
    notes = [
        f"Labels: {description or 'none, so the recordings are taken as normal'}.",
        *_describe_groups(catalog.recordings, layout, group_rules),
    ]
    if layout.get("ignore_times"):
        notes.append("Times: not used, because they refer to the clips' source recordings.")
    return DatasetListing(
        root_directory / wrapper, source, layout, notes, catalog, tables.kind, objective_keys
    )
