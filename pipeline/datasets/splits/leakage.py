"""Links the groups that must stay in one split, and finds those that a predefined split divides."""

from scipy.cluster.hierarchy import DisjointSet

from pipeline.schemas.manifest import SPLITS, Manifest, Recording


def link_groups(manifest: Manifest) -> DisjointSet:
    """Return the group names, merged wherever two groups have a file or samples in common."""
    group_by_name = {recording.name: recording.group for recording in manifest.recordings}
    linked_groups, group_by_path = DisjointSet(group_by_name.values()), dict[str, str]()
    for original, *copies in manifest.duplicates + manifest.overlapping:
        for copy in copies:
            linked_groups.merge(group_by_name[original], group_by_name[copy])
    divisible_paths = set(manifest.divisible_paths)
    for recording in manifest.recordings:
        if (path := recording.relative_path) not in divisible_paths:
            linked_groups.merge(group_by_path.setdefault(path, recording.group), recording.group)
    return linked_groups


def find_leaks(manifest: Manifest) -> list[tuple[Recording, Recording]]:
    """Return pairs of a recording and a linked one that is predefined to be in a later split."""
    linked_groups, recordings = link_groups(manifest), manifest.recordings
    in_split_order = sorted(recordings, key=lambda recording: SPLITS.index(recording.allowed[0]))
    latest_by_root = {linked_groups[recording.group]: recording for recording in in_split_order}
    return [
        (recording, latest)
        for recording in recordings
        if set(recording.allowed).isdisjoint(
            (latest := latest_by_root[linked_groups[recording.group]]).allowed
        )
    ]
