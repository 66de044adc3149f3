"""Adjusts the groups and the predefined splits of recordings, so that they can be split."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import pairwise

from pipeline.schemas.manifest import SPLITS, Recording


def allow_test_split_for_untested_classes(recordings: Sequence[Recording]) -> list[Recording]:
    """Allow all three splits for each class that no predefined split tests."""
    tested_labels = {recording.label for recording in recordings if "test" in recording.allowed}
    return [
        recording.model_copy(update={"allowed": SPLITS})
        if recording.label not in tested_labels and len(recording.allowed) > 1
        else recording
        for recording in recordings
    ]


def group_by_file(recordings: Sequence[Recording], sources: Collection[str]) -> list[Recording]:
    """Make each file of `sources` a group, whatever group it states."""
    return [
        recording.model_copy(update={"group": recording.relative_path})
        if recording.source in sources
        else recording
        for recording in recordings
    ]


def group_by_span(recordings: Sequence[Recording], sources: Collection[str]) -> list[Recording]:
    """Make each span in `sources` a group, if its class has fewer files than there are splits."""
    paths_by_label = defaultdict[str, set[str]](set)
    for recording in recordings:
        paths_by_label[recording.label].add(recording.relative_path)
    return [
        recording.model_copy(update={"group": recording.name})
        if recording.source in sources and len(paths_by_label[recording.label]) < len(SPLITS)
        else recording
        for recording in recordings
    ]


def find_divisible_paths(recordings: Sequence[Recording]) -> list[str]:
    """Return the files that have several groups, and whose recordings are disjoint spans."""
    recordings_by_path = defaultdict[str, list[Recording]](list)
    for recording in recordings:
        recordings_by_path[recording.relative_path].append(recording)

    def is_divisible(members: list[Recording]) -> bool:
        spans_s = sorted(member.span_s or (0, float("inf")) for member in members)
        are_disjoint = all(end <= start for (_, end), (start, _) in pairwise(spans_s))
        return are_disjoint and len({member.group for member in members}) > 1

    return [path for path, members in recordings_by_path.items() if is_divisible(members)]
