"""Scores an exported detector on a dataset, separately on the recordings that it has seen."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from os import PathLike
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any, Unpack

from pipeline.common.errors import PipelineError
from pipeline.common.files import write_csv
from pipeline.datasets.corpus import Corpus
from pipeline.evaluation.streaming_inference import build_stream
from pipeline.params.task import Objective
from pipeline.project.audit.layout_detection import open_dataset
from pipeline.project.evaluation.dataset import (
    LabeledDataset,
    label_dataset,
    list_directory,
    list_project_source,
    pack_dataset,
)
from pipeline.project.evaluation.label_mapping import LabelMapper
from pipeline.project.evaluation.results import (
    SUBSET_NAMES,
    AnomalyEvaluation,
    AnyEvaluation,
    Evaluation,
    RecordingResult,
    RegressionEvaluation,
    SubsetName,
)
from pipeline.project.evaluation.sensor_scoring import score_anomalies, score_values
from pipeline.project.evaluation.subset_scoring import score_subset
from pipeline.project.evaluation.task import ExportedTask
from pipeline.project.layout_options import LayoutOptions, build_layout_overrides
from pipeline.schemas.corpus import CorpusEntry
from pipeline.schemas.manifest import Recording

SEEN_SPLITS = "train", "validation"
TOO_SHORT_REASON = "too short: it ends before the model's first output"
# By objective: the function that scores a subset, and the type of the result.
SCORERS: dict[Objective, tuple[Callable[[ExportedTask, Corpus], Any], type[AnyEvaluation]]] = {
    "classification": (score_subset, Evaluation),
    "anomaly": (score_anomalies, AnomalyEvaluation),
    "regression": (score_values, RegressionEvaluation),
}


def _classify_recording(task: ExportedTask, dataset: LabeledDataset, name: str) -> SubsetName:
    origin, group_split = dataset.provenance[name]
    if origin and origin.split in SEEN_SPLITS:
        return "seen"
    if group_split in SEEN_SPLITS or (origin and task.not_held_out):
        return "same_group"
    return "held_out" if task.assignment.digests and not task.stale_reason else "unverified"


def _has_model_output(task: ExportedTask, corpus: Corpus, entry: CorpusEntry) -> bool:
    if task.objective != "classification":
        return entry.length >= task.bundle.get_step_end_sample(task.bundle.decision.rule.settle)
    if entry.length >= task.bundle.get_step_end_sample(0):
        return True
    return len(task.runtime.trace_signal(build_stream(corpus, entry)[0]).logits) > 0


def _score_subsets(
    task: ExportedTask, dataset: LabeledDataset
) -> tuple[dict[SubsetName, Any], dict[str, dict[str, Any]]]:
    """Return each subset's metrics, and fields of each labeled recording's RecordingResult."""
    metrics, fields, entries_by_subset = {}, dict[str, dict[str, Any]](), defaultdict(list)
    score_corpus = SCORERS[task.objective][0]
    with TemporaryDirectory() as directory:
        corpus = pack_dataset(task, dataset, Path(directory))
        for entry in corpus.index.entries:
            if _has_model_output(task, corpus, entry):
                entries_by_subset[_classify_recording(task, dataset, entry.name)].append(entry)
            else:
                fields[entry.name] = {"problem": TOO_SHORT_REASON}
        for subset in SUBSET_NAMES:
            if entries := entries_by_subset[subset]:
                metrics[subset], results = score_corpus(task, corpus.select(entries))
                fields |= {name: result | {"subset": subset} for name, result in results.items()}
    if not metrics:
        raise PipelineError(f"every recording is {TOO_SHORT_REASON}")
    return metrics, fields


def _build_results(
    dataset: LabeledDataset, scored_fields: dict[str, dict[str, Any]]
) -> list[RecordingResult]:
    """Return a result for each recording, and for each file or row that could not be used."""
    problems = defaultdict(list)
    for problem in dataset.audit.problems:
        problems[problem.file].append(problem.reason)

    def build_result(recording: Recording) -> RecordingResult:
        origin, group_split = dataset.provenance[recording.name]
        fields = dict(scored_fields.get(recording.name, {"problem": "its label is no class"}))
        reasons = [
            *filter(None, [fields.pop("problem", "")]),
            *problems.pop(recording.name, []),
            *problems.pop(recording.relative_path, []),
        ]
        return RecordingResult(
            file=recording.file if dataset.listing.is_project_source else recording.relative_path,
            start_s=recording.span_s and round(recording.span_s[0], 3),
            seconds=round(recording.seconds, 3),
            label=recording.kind,
            expected=fields.pop("expected", recording.label),
            group=recording.group,
            content_in=origin and origin.split,
            group_in=group_split,
            problem="; ".join(reasons),
            **fields,
        )

    results = [*map(build_result, dataset.recordings)]
    return results + [
        RecordingResult(file=str(PurePosixPath(file)), problem="; ".join(reasons))
        for file, reasons in problems.items()
    ]


def _generate_warnings(
    task: ExportedTask, dataset: LabeledDataset, results: list[RecordingResult]
) -> Iterator[str]:
    if not task.assignment.digests:
        yield (
            f"models/{task.bundle.name}/groups.json has no digests of the training recordings, so "
            "they are recognized only by the groups that it names. `dvc repro` adds the digests."
        )
    if task.stale_reason:
        yield (
            f"groups.json may describe other data than the model's, because {task.stale_reason}. "
            "Run `dvc repro`."
        )
    if any(result.content_in == "test" for result in results):
        for label, reason in task.not_held_out.items():
            yield f"The project's test split is not held out: for {label}, {reason}."
    if labels := dataset.assumed_negatives:
        role = "faults" if task.objective == "anomaly" else "negatives"
        yield (
            f"Unknown labels are scored as {role}: {', '.join(map(repr, labels))}. "
            "--label-map LABEL=CLASS gives one another class."
        )
    for reason, count in dataset.audit.left_out.items():
        yield f"Skipped: {count} ({reason})."
    unscored = [result for result in results if result.problem and not result.subset]
    for kind, count in Counter(item.problem.partition(":")[0] for item in unscored).items():
        example = next(result for result in unscored if result.problem.startswith(kind))
        yield f"Not scored: {count} ({kind}), such as {example.file}."
    flawed = [result for result in results if result.problem and result.subset]
    for kind, count in Counter(item.problem.partition(":")[0] for item in flawed).items():
        yield f"Scored despite a problem: {count} ({kind})."


def _write_table(path: Path, results: list[RecordingResult]) -> None:
    rows = (["" if value is None else value for _, value in result] for result in results)
    write_csv(path, list(RecordingResult.model_fields), rows)


def evaluate_detector(
    task: str,
    path: str | PathLike[str],
    project_directory: str | PathLike[str] = ".",
    *,
    output_path: str | PathLike[str] | None = None,
    label_map: Mapping[str, str] | None = None,
    **options: Unpack[LayoutOptions],
) -> AnyEvaluation:
    """Score a task's exported detector on labeled recordings, as `tinyml evaluate` does.

    Args:
        task: The task's name in params.yaml.
        path: A directory or zip file that `tinyml check` reads.
        project_directory: The project's root. Only its committed files are required.
        output_path: A CSV file to write the predictions to. By default none is written.
        label_map: A class or "negative", by label. The label "*" matches every unknown label.
        options: The options of `tinyml check`: `rate_hz`, `columns`, `units`, `label_column`,
            `group_column`, `label_pattern`, `group` and `exclude`.

    Returns:
        The metrics of the recordings that are held out. If there are none, `subset` says which
        recordings the metrics describe instead. `recordings` has each recording's predictions.
        Anomaly detection and regression have the metrics of their metrics.json.

    Raises:
        PipelineError: The task is not exported, no recording is usable, the labels match no class,
            or `output_path` is inside the dataset.
    """
    path, overrides = Path(path), build_layout_overrides(**options)
    if output_path and Path(output_path).resolve().is_relative_to(path.resolve()):
        raise PipelineError(f"{output_path} is inside {path}: choose another path with --output")
    exported = ExportedTask.load(task, Path(project_directory))
    mapper = LabelMapper(exported, label_map or {})
    with open_dataset(path) as directory:
        name = path.stem if path.is_file() else path.absolute().name
        listing = list_project_source(exported, path, overrides)
        listing = listing or list_directory(exported, directory, name, overrides, mapper)
        dataset = label_dataset(exported, listing, mapper)
        metrics, scored_fields = _score_subsets(exported, dataset)
    results, classes_by_label = _build_results(dataset, scored_fields), defaultdict(set)
    for recording in dataset.recordings if exported.objective != "regression" else ():
        classes_by_label[recording.kind].add(recording.label)
    if output_path:
        _write_table(Path(output_path), results)
    subset, warnings = next(iter(metrics)), list(_generate_warnings(exported, dataset, results))
    if subset in ("same_group", "seen"):
        warnings.insert(0, "No recording is held out, so these metrics are optimistic.")
    return SCORERS[exported.objective][1](
        **dict(metrics.pop(subset)),
        task=task,
        subset=subset,
        other_subsets=metrics,
        classes_by_label={
            label: sorted(classes - {""}) for label, classes in sorted(classes_by_label.items())
        },
        seen_files={
            item.file: item.content_in for item in results if item.content_in in SEEN_SPLITS
        },
        layout=listing.notes,
        warnings=warnings,
        recordings=results,
    )
