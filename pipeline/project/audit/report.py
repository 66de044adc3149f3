"""The report of `tinyml check`: statistics for each class, problems, and what to record next."""

import re
from collections import defaultdict
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from pipeline.common.errors import PipelineError
from pipeline.common.text import format_table
from pipeline.datasets.audit.checks import describe_unusable_recordings
from pipeline.datasets.formats.columns import replace_unprintable
from pipeline.datasets.formats.labels import is_background_label
from pipeline.datasets.splits.leakage import link_groups
from pipeline.params.task import ANOMALY_LABEL
from pipeline.project.audit.dataset_inspection import (
    DatasetInspection,
    inspect_dataset,
)
from pipeline.project.audit.single_class import open_labeled_dataset
from pipeline.project.layout_options import TABLE_KEYS, LayoutOptions, build_layout_overrides
from pipeline.schemas.base import Record
from pipeline.schemas.manifest import SPLITS, Audit, Problem, Recording

MIN_GROUP_COUNT, RECOMMENDED_GROUP_COUNT = 3, 10
RECOMMENDED_CLIP_COUNT, RECOMMENDED_MINUTES = 100, 2
MAX_LEVEL_DIFFERENCE_DB, MAX_RATE_RATIO = 20, 1.2  # between classes
MAX_SECTION_LINE_COUNT, MAX_EXAMPLE_COUNT = 10, 3


class ClassStatistics(Record):
    recordings: int
    groups: int
    minutes: float
    median_s: float
    level_db: tuple[float, float, float]  # the 10th, 50th and 90th percentiles


def compute_class_statistics(inspection: DatasetInspection) -> dict[str, ClassStatistics]:
    """Return statistics by label. Groups with duplicate or similar recordings count as one."""
    manifest, recordings_by_label = inspection.manifest, defaultdict[str, list[Recording]](list)
    linked_groups = link_groups(manifest)
    groups = {recording.name: recording.group for recording in manifest.recordings}
    for first_name, *other_names in manifest.alike:
        for name in other_names:
            linked_groups.merge(groups[first_name], groups[name])
    for recording in manifest.recordings:
        recordings_by_label[recording.label].append(recording)
    statistics = {}
    for label, recordings in sorted(recordings_by_label.items()):
        durations_s = [recording.seconds for recording in recordings]
        levels_db = [recording.level_db for recording in recordings]
        statistics[label] = ClassStatistics(
            recordings=len(recordings),
            groups=len({linked_groups[recording.group] for recording in recordings}),
            minutes=round(sum(durations_s) / 60, 1),
            median_s=round(float(np.median(durations_s)), 2),
            level_db=np.quantile(levels_db, [0.1, 0.5, 0.9]).round(1).tolist(),
        )
    return statistics


def list_predefined_test_labels(inspection: DatasetInspection) -> list[str]:
    """Return the label of each recording that the dataset itself assigns to test."""
    labels = [item.label for item in inspection.manifest.recordings if item.allowed == ("test",)]
    has_only_faults = inspection.objective == "anomaly" and set(labels) == {ANOMALY_LABEL}
    return [] if has_only_faults else labels


def _format_list(items: list[str]) -> str:
    return ", ".join(items[:6]) + f" and {len(items) - 6} more" * (len(items) > 6)


def generate_recommendations(inspection: DatasetInspection) -> Iterator[str]:
    """Yield a message for each weakness of the dataset, with its remedy."""
    audit, profile = inspection.audit, inspection.sensor_profile
    classes = compute_class_statistics(inspection)
    is_audio = profile.sensor.kind == "microphone" and not inspection.objective_keys
    if inspection.objective_keys:  # nothing is fitted to faults
        classes.pop(ANOMALY_LABEL, None)
    if audit.leaking:
        yield (
            f"{audit.leaking} recordings have a group or content in common with a later split, "
            "which inflates its metrics."
        )
    if labels := [label for label in classes if classes[label].groups < RECOMMENDED_GROUP_COUNT]:
        yield (
            f"Record more people, locations or sessions for {_format_list(labels)}. A class needs "
            f"{MIN_GROUP_COUNT} groups, and {RECOMMENDED_GROUP_COUNT} for reliable metrics."
        )
    tested_labels = set(list_predefined_test_labels(inspection))
    if labels := [label for label in audit.one_sitting if label not in tested_labels]:
        yield (
            f"The clips of {_format_list(labels)} seem to be from one session, and will be split "
            "regardless, so their metrics will not be held out. Record another day or location "
            "into a directory named test."
        )
    if labels := [label for label in audit.one_sitting if label in tested_labels]:
        yield (
            f"Within a predefined split, the clips of {_format_list(labels)} seem to be from one "
            "session. Record more days or locations."
        )
    if labels := [
        label
        for label, size in classes.items()
        if size.recordings < RECOMMENDED_CLIP_COUNT and size.minutes < RECOMMENDED_MINUTES
    ]:
        yield (
            f"Record more of {_format_list(labels)}: {RECOMMENDED_CLIP_COUNT} clips or "
            f"{RECOMMENDED_MINUTES} minutes per class."
        )
    if is_audio and not any(map(is_background_label, classes)):
        yield (
            "Record the environment, with speech and other sounds that must be ignored, into a "
            "class named background. Without it, unknown sounds can cause false alarms."
        )
    levels_db = {
        label: classes[label].level_db[1] for label in classes if not is_background_label(label)
    }
    if is_audio and levels_db:
        quietest, loudest = (select(levels_db, key=levels_db.__getitem__) for select in (min, max))
        if (difference_db := levels_db[loudest] - levels_db[quietest]) > MAX_LEVEL_DIFFERENCE_DB:
            yield (
                f"{quietest} is {difference_db:.0f} dB quieter than {loudest}. Record both at "
                "several distances, or the model can learn to classify by level."
            )
    rates_hz = profile.median_rates_hz.values()
    if rates_hz and max(rates_hz) > MAX_RATE_RATIO * min(rates_hz):
        yield (
            f"The classes differ in sample rate, from {min(rates_hz):g} to {max(rates_hz):g} Hz. "
            "Record them all with one device, or the model can learn to classify by device."
        )
    if profile.has_mixed_axes:
        yield "Only some files have gyroscope columns, so no gyroscope data is used."
    if profile.may_be_radians:
        yield (
            "The angular velocity is too low for this motion if it is in degrees/s. "
            "Add --units rad/s or --units deg/s."
        )


def _get_problem_kind(problem: Problem) -> str:
    """Return the reason's text before its first colon, without the values that vary by file."""
    category = re.sub(r"^line \d+: ", "", problem.reason).partition(":")[0]
    return re.sub(r"'[^']*'|(?<!\w)-?\d(?:[\d.,]*\d)?(?:e[-+]?\d+)?", "...", category)


def _group_problems(problems: list[Problem]) -> dict[str, list[Problem]]:
    """Return the problems by kind. The kinds that exclude the most data come first."""
    problems_by_kind = defaultdict[str, list[Problem]](list)
    for problem in sorted(problems, key=lambda problem: problem.kept):
        problems_by_kind[_get_problem_kind(problem)].append(problem)
    return dict(sorted(problems_by_kind.items(), key=lambda item: (item[1][0].kept, -len(item[1]))))


def _truncate_lines(lines: list[str], max_count: int) -> list[str]:
    """Return the first lines, and a line that counts the others."""
    omitted_count = len(lines) - max_count
    suffix = [f"and {omitted_count} more, which `tinyml check --json` lists"] * (omitted_count > 0)
    return [*map(replace_unprintable, lines[:max_count]), *suffix]


def _format_problems(problems: list[Problem]) -> Iterator[str]:
    for kind, members in _group_problems(problems).items():
        skipped_count = sum(not problem.kept for problem in members)
        outcome = f"{skipped_count} skipped"
        outcome = {0: "kept", len(members): "skipped"}.get(skipped_count, outcome)
        yield f"{replace_unprintable(kind)} ({len(members)}, {outcome}):"
        examples = [f"{problem.file}: {problem.reason}" for problem in members]
        yield from (f"  {line}" for line in _truncate_lines(examples, MAX_EXAMPLE_COUNT))


def _describe_predefined_split(inspection: DatasetInspection) -> Iterator[str]:
    if tested_labels := list_predefined_test_labels(inspection):
        yield f"Split: predefined, with {len(tested_labels)} test recordings."
        untested = [item for item in inspection.manifest.recordings if item.allowed == SPLITS]
        if labels := sorted({recording.label for recording in untested} - set(tested_labels)):
            yield (
                f"The predefined test split has no {_format_list(labels)}, so some groups of each "
                "such class are assigned to test."
            )


def build_report(inspection: DatasetInspection) -> dict[str, Any]:
    """Return the report as JSON values. `audit_dataset` lists its keys."""
    statistics = compute_class_statistics(inspection)
    problems_by_kind = _group_problems(inspection.audit.problems)
    return inspection.audit.model_dump(mode="json") | {
        "problem_counts": {kind: len(members) for kind, members in problems_by_kind.items()},
        "amounts": {label: statistics[label].model_dump(mode="json") for label in statistics},
        "channels": inspection.sensor_profile.describe(),
        "layout": inspection.layout_notes,
        "advice": list(generate_recommendations(inspection)),
    }


def format_report(inspection: DatasetInspection) -> Iterator[str]:
    """Yield the report as lines for a terminal, with long sections truncated."""
    audit, classes = inspection.audit, compute_class_statistics(inspection)
    yield f"{audit.files} files in {len(classes)} classes."
    yield from inspection.layout_notes
    yield inspection.sensor_profile.describe()
    yield from _describe_predefined_split(inspection)
    level_heading = "level in dB: 10%, median, 90%"
    rows = [["class", "recordings", "groups", "minutes", "median s", level_heading]]
    for label, size in classes.items():
        values = map(str, (size.recordings, size.groups, size.minutes, size.median_s))
        rows.append([label, *values, ", ".join(map(str, size.level_db))])
    if classes:
        yield from ("", *format_table(rows, "<>>>><"))
    for reason, count in audit.left_out.items():
        yield f"Skipped: {count} ({replace_unprintable(reason)})"
    duplicates = [" = ".join(names) for names in audit.duplicates]
    sections = {
        f"Problems ({len(audit.problems)})": list(_format_problems(audit.problems)),
        f"Duplicates ({len(duplicates)})": _truncate_lines(duplicates, MAX_SECTION_LINE_COUNT),
        "Next": list(generate_recommendations(inspection)),
    }
    for title, lines in sections.items():
        if lines:
            yield f"\n{title}:"
        yield from (f"  {line}" for line in lines)


def require_any_usable_recording(audit: Audit) -> None:
    """Raise PipelineError, with the reason, if no recording is usable."""
    if not audit.classes:
        reason = describe_unusable_recordings(audit) or "every labelled span is empty"
        raise PipelineError(f"no usable recording: {reason}")


def inspect_path(path: Path, **layout_options: Unpack[LayoutOptions]) -> DatasetInspection:
    """Inspect a directory or a zip file. The arguments and errors are those of `audit_dataset`."""
    overrides = build_layout_overrides(**layout_options)
    with open_labeled_dataset(path, "label_pattern" in overrides) as directory:
        return inspect_dataset(
            directory, "imu" if TABLE_KEYS & overrides.keys() else None, overrides
        )


def audit_dataset(
    path: str | PathLike[str], **layout_options: Unpack[LayoutOptions]
) -> dict[str, Any]:
    """Audit labeled recordings, and return what `tinyml check --json` prints.

    The layout and the sensor are inferred. No project is needed, and no file is changed.

    Args:
        path: A directory or a zip file, of audio files or sensor tables.
        layout_options: What the files do not state:

            - `rate_hz`: The rate of tables with no time column.
            - `columns`: What each column of a table holds, as a list. "-" skips one.
            - `units`: The units that a table does not state, as a list.
            - `label_column`, `group_column`: The names of the columns with the label and group.
            - `label_pattern`: A regular expression that finds a file's label in its path.
            - `group`: Likewise for its group, or "file".
            - `exclude`: Glob patterns of files to skip, as a list.

    Returns:
        A dictionary of JSON values, with these keys:

        - `files`: The number of labeled files.
        - `classes`: The number of usable recordings, by label.
        - `left_out`: The number of skipped files, by reason.
        - `problems`: For each problem, its `file`, its `reason`, whether the file is `kept`, and
          the recording's `label` if the defect is in its content.
        - `problem_counts`: The number of problems, by kind.
        - `duplicates`: Lists of recordings with the same content.
        - `unusable`: The number of unreadable or silent recordings.
        - `leaking`: The number of recordings that leak into a later predefined split.
        - `one_sitting`: The classes whose clips all seem to be from one session.
        - `amounts`: By label, the `recordings`, `groups`, `minutes`, median duration `median_s`,
          and `level_db`, the 10th, 50th and 90th percentiles of RMS relative to full scale.
        - `channels`: A sentence that names the channels and their recorded rate.
        - `layout`: Sentences that explain where the labels and groups were found.
        - `advice`: Sentences that recommend what to record or change.

    Raises:
        PipelineError: An option is invalid; or `path` does not exist, has no recordings, or its
            labels are missing or ambiguous. An unreadable recording is only listed in `problems`.
    """
    return build_report(inspect_path(Path(path), **layout_options))
