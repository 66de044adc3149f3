"""Audits a catalog: reports unusable, flawed and leaking recordings, and links related ones."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pipeline.common.errors import PipelineError
from pipeline.datasets.audit import regrouping
from pipeline.datasets.audit.duplicates import find_matches, find_overlaps
from pipeline.datasets.audit.inspection import Inspection, get_anchor_kind, inspect_recordings
from pipeline.datasets.audit.session_clustering import MAX_RUN_FRACTION, cluster_sessions
from pipeline.datasets.catalog import Catalog
from pipeline.datasets.splits.leakage import find_leaks, link_groups
from pipeline.params.sensors import Sensor
from pipeline.params.sources import LayoutParams
from pipeline.params.task import CheckParams
from pipeline.schemas.manifest import Audit, Manifest, Problem

MISSING_FILE_REASON = "listed, but missing"
LINKED_REASON = "its group is also in another source"


class _Sessions(NamedTuple):
    alike: list[list[str]]  # as in `Manifest`
    sessions: list[list[str]]  # likewise
    single_session_labels: set[str]


def _find_sessions(inspections: Sequence[Inspection]) -> _Sessions:
    """Cluster the clips of each class that seem to be from one session."""
    clips_by_class = defaultdict(list)
    for inspection in inspections:
        if inspection.boundaries:
            recording = inspection.recording
            key = recording.kind or recording.label, recording.source, recording.allowed
            clips_by_class[key].append((recording.name, inspection.boundaries))
    result = _Sessions([], [], set())
    for (label, _, _), clips in clips_by_class.items():
        names, boundaries = zip(*clips, strict=True)
        clusters, is_single_session = cluster_sessions(names, boundaries)
        alike = [[names[index] for index in cluster] for cluster in clusters if len(cluster) > 1]
        result.alike.extend(alike)
        if is_single_session:
            result.sessions.append(list(names))
            result.single_session_labels.add(label)
        else:  # a smaller cluster can be only a run of consecutive names
            min_size = MAX_RUN_FRACTION * len(names)
            result.sessions.extend(cluster for cluster in alike if len(cluster) > min_size)
    return result


def _find_overlapping_names(inspections: Sequence[Inspection], sensor: Sensor) -> list[list[str]]:
    names = [inspection.recording.name for inspection in inspections if inspection.anchors]
    anchors = [inspection.anchors for inspection in inspections if inspection.anchors]
    pairs = find_overlaps(anchors, get_anchor_kind(sensor)) if names else ()
    return [[names[a], names[b]] for a, b in pairs]


def _list_problems(catalog: Catalog, inspections: Sequence[Inspection]) -> list[Problem]:
    problems = [
        Problem(file=file, reason=MISSING_FILE_REASON, kept=False) for file in catalog.missing_files
    ]
    problems += catalog.problems
    for item in inspections:
        recording, is_kept = item.recording, item.fingerprint is not None
        problems += [
            Problem(file=recording.relative_path, reason=warning, kept=True)
            for warning in item.warnings
        ]
        if reason := item.problem:
            problems.append(
                Problem(file=recording.name, reason=reason, kept=is_kept, label=recording.label)
            )
    return problems


def _remove_linked_auxiliaries(manifest: Manifest) -> Manifest:
    """Remove each auxiliary group that has its name or content in common with a primary one.

    Otherwise a copy of a target could be a negative, or tie two of the user's groups together.
    """
    if not manifest.auxiliary_sources:
        return manifest
    linked_groups = link_groups(manifest)
    primary_roots = {linked_groups[item.group] for item in manifest.primary_recordings}
    return manifest.select(
        [
            item
            for item in manifest.recordings
            if item.source not in manifest.auxiliary_sources
            or linked_groups[item.group] not in primary_roots
        ]
    )


def audit_recordings(
    catalog: Catalog,
    raw_directory: Path,
    sensor: Sensor,
    layouts: Mapping[str, LayoutParams],
) -> tuple[Manifest, Audit]:
    """Decode every recording, and return a manifest of the usable ones and a report on all.

    Args:
        layouts: The layout of each source in `catalog`, by name.
    """
    file_grouped_sources = {name for name, layout in layouts.items() if layout.group_by_file}
    listed = regrouping.allow_test_split_for_untested_classes(catalog.recordings)
    listed = regrouping.group_by_file(listed, file_grouped_sources)
    inspections = inspect_recordings(listed, raw_directory, sensor, layouts)
    usable = [inspection for inspection in inspections if inspection.fingerprint]
    names = [inspection.recording.name for inspection in usable]
    sources = [inspection.recording.source for inspection in usable]
    matches = find_matches(
        [item.fingerprint for item in usable if item.fingerprint],
        {index for index, source in enumerate(sources) if source in catalog.auxiliary_sources},
    )
    shared_backgrounds = [[names[a], names[b]] for a, b in matches.shared_backgrounds]
    alike, sessions, single_session_labels = _find_sessions(usable)
    recordings = regrouping.group_by_span([item.recording for item in usable], file_grouped_sources)
    # The spans of an audio file have a microphone and a background in common, even across groups.
    divisible = [
        item
        for item in recordings
        if sensor.kind != "microphone"
        or item.source in file_grouped_sources
        or layouts[item.source].block_s
    ]
    manifest = Manifest(
        recordings=recordings,
        duplicates=[[names[index] for index in indices] for indices in matches.duplicates],
        overlapping=_find_overlapping_names(usable, sensor) + shared_backgrounds,
        alike=alike,
        sessions=sessions,
        divisible_paths=regrouping.find_divisible_paths(divisible),
        auxiliary_sources=catalog.auxiliary_sources,
        unusable=len(inspections) - len(usable),
    )
    manifest = _remove_linked_auxiliaries(manifest)
    linked_counts = Counter(item.source for item in recordings)
    linked_counts -= Counter(item.source for item in manifest.recordings)
    problems = _list_problems(catalog, inspections)
    leaks, dropped_names = find_leaks(manifest), set()
    for recording, linked in leaks:
        reason = f"leak: it has the same group or content as {linked.name}, in {linked.allowed[0]}"
        is_kept = layouts[recording.source].on_leakage == "stop"  # the split stage then fails
        problems.append(Problem(file=recording.name, reason=reason, kept=is_kept))
        if not is_kept:
            dropped_names.add(recording.name)
    kept = [recording for recording in manifest.recordings if recording.name not in dropped_names]
    return manifest.select(kept), Audit(
        files=len({recording.relative_path for recording in catalog.recordings}),
        classes=Counter(sorted(recording.label for recording in kept)),
        left_out=dict(catalog.skipped_counts)
        | {f"{source}: {LINKED_REASON}": count for source, count in linked_counts.items()},
        problems=problems,
        duplicates=manifest.duplicates,
        unusable=manifest.unusable,
        leaking=len(leaks),
        one_sitting=sorted(single_session_labels),
    )


def describe_unusable_recordings(audit: Audit, label: str | None = None) -> str:
    """Return the number of unusable recordings and the first one's reason, or "" for none.

    Args:
        label: The class to describe. The default is all classes.
    """
    problems = [
        problem
        for problem in audit.problems
        if problem.is_unusable_recording and label in (None, problem.label)
    ]
    if not problems:
        return ""
    usable_count = sum(count for name, count in audit.classes.items() if label in (None, name))
    return (
        f"{len(problems)} of {len(problems) + usable_count} recordings"
        f"{f' of {label!r}' if label else ''} are unusable, "
        f"such as {problems[0].file}: {problems[0].reason}"
    )


def require_usable_recordings(audit: Audit, params: CheckParams, classes: Sequence[str]) -> None:
    """Raise PipelineError if too many recordings are unusable, or one of `classes` is empty."""
    if audit.unusable > params.max_unreadable * (audit.unusable + sum(audit.classes.values())):
        raise PipelineError(
            f"check.max_unreadable ({params.max_unreadable:g}) is exceeded: "
            f"{describe_unusable_recordings(audit)}"
        )
    if empty_classes := [label for label in classes if label not in audit.classes]:
        reason = describe_unusable_recordings(audit, empty_classes[0])
        raise PipelineError(
            f"no usable recording of {', '.join(empty_classes)}" + f": {reason}" * bool(reason)
        )


def select_primary_audit(audit: Audit, manifest: Manifest) -> Audit:
    """Return `audit` without auxiliary sources, whose many files would hide unusable ones."""
    prefixes = tuple(f"{source}/" for source in manifest.auxiliary_sources)
    problems = [problem for problem in audit.problems if not problem.file.startswith(prefixes)]
    changes = {
        "problems": problems,
        "unusable": sum(problem.is_unusable_recording for problem in problems),
        "classes": Counter(recording.label for recording in manifest.primary_recordings),
    }
    return audit.model_copy(update=changes)
