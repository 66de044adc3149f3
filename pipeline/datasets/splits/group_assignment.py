"""Assigns groups to train, validation and test, or to cross-validation folds.

Groups with content in common are merged into one unit. Each unit goes to the split in which its
classes are furthest below their target fraction. The assignment is stored, so that adding files
never moves a test speaker into training.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.common.errors import PipelineError
from pipeline.datasets.splits.leakage import link_groups
from pipeline.datasets.splits.stratified_assignment import assign_units
from pipeline.params.task import SplitParams
from pipeline.schemas.manifest import SPLITS, GroupAssignment, Manifest, Recording, SplitName

# A smaller class needs its recordings for training, so similarity alone merges none of them.
MIN_CLUSTERED_CLASS_SIZE = 10


class CoverageError(PipelineError):
    """A class has no recordings in one of the splits."""

    def __init__(self, members: list[Recording], unit_count: int) -> None:
        """`members` are the class's recordings, whose groups are merged into `unit_count` units."""
        self.label, self.has_too_few_groups = members[0].label, unit_count < len(SPLITS)
        names = " or ".join(sorted(set(SPLITS).difference(member.split for member in members)))
        self.summary = f"class '{self.label}' has no recordings for {names}"
        groups = f"{unit_count} group(s)"
        if unit_count < len({member.group for member in members}):
            groups += " after merging those with content in common"
        super().__init__(
            f"{self.summary}, because it has only {groups}. "
            "Add recordings from other people or sessions"
            if self.has_too_few_groups
            else f"{self.summary}, because its {groups} are needed in other splits, or predefined "
            f"to be in them. Add recordings of it from other groups to {names}"
        )


@dataclass(frozen=True)
class _Unit:
    """Recordings that must be in the same split."""

    recordings: list[Recording]
    allowed_splits: list[int]  # indices into SPLITS, or fold indices


def _intersect_allowed_splits(
    recordings: list[Recording], stored_splits: dict[str, SplitName]
) -> list[int]:
    """Return the indices of the splits that all of a unit's recordings allow."""
    common, restricting_recording = set(SPLITS), recordings[0]
    for recording in recordings:
        allowed = set(recording.allowed)
        if len(allowed) > 1 and stored_splits.get(recording.group) in allowed:
            allowed = {stored_splits[recording.group]}
        if not common & allowed:
            raise PipelineError(
                f"leak: {restricting_recording.name} belongs to {' or '.join(sorted(common))} and "
                f"{recording.name} to {' or '.join(sorted(allowed))}, but they have the same group "
                "or content. Remove one, or list it under its source's layout.exclude"
            )
        if not common <= allowed:
            common, restricting_recording = common & allowed, recording
    return [index for index, split in enumerate(SPLITS) if split in common]


def _build_units(
    manifest: Manifest, stored_splits: dict[str, SplitName], max_similar_fraction: float = 1
) -> list[_Unit]:
    """`max_similar_fraction` limits the part of a class that similarity alone may merge."""
    recording_by_name = {recording.name: recording for recording in manifest.recordings}
    linked_groups, members = link_groups(manifest), defaultdict(list)
    # Duplicates come first, so that a leak's error names the files that cause it.
    duplicates = {name for names in manifest.duplicates + manifest.overlapping for name in names}
    for recording in sorted(manifest.recordings, key=lambda item: item.name not in duplicates):
        members[linked_groups[recording.group]].append(recording)
    units = {
        root: _Unit(recordings, _intersect_allowed_splits(recordings, stored_splits))
        for root, recordings in members.items()
    }

    # Similarity is only a heuristic, so an existing assignment takes precedence over it.
    class_sizes = Counter(recording.label for recording in manifest.primary_recordings)
    for first_name, *similar_names in manifest.alike:
        first = recording_by_name[first_name]
        if class_sizes[first.label] < MIN_CLUSTERED_CLASS_SIZE:
            continue
        max_size = (
            max_similar_fraction * class_sizes[first.label] if max_similar_fraction < 1 else np.inf
        )
        for name in similar_names:
            a, b = linked_groups[first.group], linked_groups[recording_by_name[name].group]
            if a == b or len(units[a].recordings) + len(units[b].recordings) > max_size:
                continue
            if common := sorted(set(units[a].allowed_splits) & set(units[b].allowed_splits)):
                linked_groups.merge(a, b)
                recordings = units.pop(a).recordings + units.pop(b).recordings
                units[linked_groups[a]] = _Unit(recordings, common)
    return list(units.values())


def _assign_groups(units: list[_Unit], fractions: Sequence[float], seed: int) -> dict[str, int]:
    """Return each group's index into `fractions`, stratified by source and label."""
    strata = sorted({(item.source, item.label) for unit in units for item in unit.recordings})
    counts = np.zeros((len(units), len(strata)))
    for row, unit in zip(counts, units, strict=True):
        for recording in unit.recordings:
            row[strata.index((recording.source, recording.label))] += 1
    indices = assign_units(counts, [unit.allowed_splits for unit in units], fractions, seed)
    return {
        recording.group: index
        for unit, index in zip(units, indices, strict=True)
        for recording in unit.recordings
    }


def _get_coverage_error(
    units: list[_Unit], recordings: list[Recording], optional_labels: Collection[str]
) -> CoverageError | None:
    """Return the error for the first class that is missing from a split."""
    for label in sorted({recording.label for recording in recordings}.difference(optional_labels)):
        members = [recording for recording in recordings if recording.label == label]
        if len({member.split for member in members}) < len(SPLITS):
            unit_count = sum(any(item.label == label for item in unit.recordings) for unit in units)
            return CoverageError(members, unit_count)
    return None


def assign_splits(
    manifest: Manifest,
    params: SplitParams,
    previous: GroupAssignment | None,
    optional_labels: Collection[str] = (),
) -> tuple[Manifest, GroupAssignment]:
    """Return the manifest with each recording's split, and the assignment to store.

    Groups keep their split in `previous`, unless `params` differ or a class would lack a split.

    Args:
        optional_labels: Classes that may lack a split.

    Raises:
        PipelineError: Linked recordings are fixed to different splits.
        CoverageError: A class has too few groups that may be assigned to one of the splits.
    """
    params = params.model_copy(update={"folds": None})  # folds do not affect this assignment
    fractions = 1 - params.validation - params.test, params.validation, params.test
    stored_splits = previous.splits if previous and previous.params == params else {}
    for max_similar_fraction in (1, 1 / 3) if manifest.alike else (1,):
        units = _build_units(manifest, stored_splits, max_similar_fraction)
        # Auxiliary sources are assigned separately, so that they move none of the user's groups.
        units_by_role = defaultdict(list)
        for unit in units:
            units_by_role[unit.recordings[0].source in manifest.auxiliary_sources].append(unit)
        indices: dict[str, int] = {}
        for role_units in units_by_role.values():
            indices |= _assign_groups(role_units, fractions, params.seed)
        recordings = [
            recording.model_copy(update={"split": SPLITS[indices[recording.group]]})
            for recording in manifest.recordings
        ]
        if not (error := _get_coverage_error(units, recordings, optional_labels)):
            break
    if error:
        if not stored_splits:
            raise error
        print(f"reassigning all groups: with the stored split, {error.summary}")
        return assign_splits(manifest, params, None, optional_labels)
    splits = stored_splits | {
        recording.group: SPLITS[indices[recording.group]]
        for recording in recordings
        if len(recording.allowed) > 1
    }
    return (
        manifest.model_copy(update={"recordings": recordings}),
        GroupAssignment(params=params, splits=dict(sorted(splits.items()))),
    )


def _set_allowed_splits(
    manifest: Manifest, get_splits: Callable[[Recording], Sequence[SplitName]]
) -> Manifest:
    recordings = [
        recording.model_copy(update={"allowed": get_splits(recording)})
        for recording in manifest.recordings
    ]
    return manifest.model_copy(update={"recordings": recordings})


def assign_folds(manifest: Manifest, params: SplitParams) -> list[Manifest]:
    """Return a split manifest per fold. Each group is tested once, whatever its predefined split.

    Raises:
        PipelineError: A class has too few groups for `params.folds`.
    """
    fold_count = params.folds or 0
    units = [
        _Unit(unit.recordings, list(range(fold_count)))
        for unit in _build_units(_set_allowed_splits(manifest, lambda _: SPLITS), {})
    ]
    fold_by_group = _assign_groups(units, [1 / fold_count] * fold_count, params.seed)
    fold_params = params.model_copy(update={"test": 1 / fold_count})

    def split_fold(fold: int) -> Manifest:
        restricted = _set_allowed_splits(
            manifest, lambda item: SPLITS[2:] if fold_by_group[item.group] == fold else SPLITS[:2]
        )
        try:
            return assign_splits(restricted, fold_params, None)[0]
        except CoverageError as error:
            raise PipelineError(
                f"fold {fold + 1} of {fold_count}: {error.summary}. "
                "Add recordings from other people or sessions, or lower split.folds"
            ) from error

    return [split_fold(fold) for fold in range(fold_count)]
