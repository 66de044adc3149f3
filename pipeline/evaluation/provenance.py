"""Determines from groups.json which recordings a model was trained, calibrated or tested on."""

from typing import NamedTuple

from pipeline.datasets.splits.leakage import link_groups
from pipeline.schemas.manifest import SPLITS, GroupAssignment, Manifest, SplitName
from pipeline.schemas.provenance import DIGEST_LENGTH


class Origin(NamedTuple):
    """Where a recording is in a model's data."""

    source: str
    split: SplitName
    group: str


class Provenance(NamedTuple):
    """What a model's data has in common with a recording."""

    origin: Origin | None  # of the recording with the same samples
    group_split: SplitName | None  # the earliest split that has a recording of its group


def index_origins(assignment: GroupAssignment) -> dict[str, Origin]:
    """Return each digest's origin. Of several, the one in the earliest split is kept."""
    return {
        digest: Origin(source, split, group)
        for split in reversed(SPLITS)
        for source, splits in (assignment.digests or {}).items()
        for group, digests in splits.get(split, {}).items()
        for digest in digests.split()
    }


def find_provenance(
    manifest: Manifest, assignment: GroupAssignment, *, match_paths: bool
) -> dict[str, Provenance]:
    """Return the provenance of each recording in `manifest`, by its name.

    A group is in a split if its name is, or if any recording that is linked to it is.

    Args:
        match_paths: Whether a group that is only a file's path is matched by name, which is valid
            for paths in the project's data/raw/.
    """
    origins, linked_groups = index_origins(assignment), link_groups(manifest)
    split_by_group = assignment.splits
    if assignment.digests:  # unlike `splits`, it has predefined groups, and no deleted ones
        split_by_group = {origin.group: origin.split for origin in origins.values()}
    splits_by_root = {root: set[SplitName | None]() for root in linked_groups}
    for recording in manifest.recordings:
        splits = splits_by_root[linked_groups[recording.group]]
        if origin := origins.get(recording.digest[:DIGEST_LENGTH]):
            splits.add(origin.split)
        if match_paths or recording.has_explicit_group:
            splits.add(split_by_group.get(recording.group))
    return {
        recording.name: Provenance(
            origins.get(recording.digest[:DIGEST_LENGTH]),
            next((s for s in SPLITS if s in splits_by_root[linked_groups[recording.group]]), None),
        )
        for recording in manifest.recordings
    }
