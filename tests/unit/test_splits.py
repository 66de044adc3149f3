"""Assignment of groups to splits and to cross-validation folds."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.common.errors import PipelineError
from pipeline.datasets.splits.group_assignment import assign_folds, assign_splits
from pipeline.params.task import SplitParams
from pipeline.schemas.manifest import Manifest, Recording

PARAMS = SplitParams(validation=0.2, test=0.2, seed=0)
BASE_ROWS = [(label, f"{label}{index}") for label in "abc" for index in range(10)]
EXTRA_ROWS = st.lists(
    st.tuples(st.sampled_from("abc"), st.sampled_from([f"g{index}" for index in range(12)]))
)


def create_manifest(rows, duplicate_pairs=()):
    """Each row is a label and a group, and each pair is two row indices."""
    recordings = [
        Recording(source="s", file=str(index), label=label, group=group)
        for index, (label, group) in enumerate(rows)
    ]
    duplicates = [[f"s/{index}" for index in pair] for pair in duplicate_pairs]
    return Manifest(recordings=recordings, duplicates=duplicates)


def get_splits(manifest):
    return [recording.split for recording in manifest.recordings]


def assert_groups_are_undivided(manifest):
    pairs = {(recording.group, recording.split) for recording in manifest.recordings}
    assert len(pairs) == len(dict(pairs))


@given(EXTRA_ROWS, st.lists(st.tuples(st.integers(0, 29), st.integers(0, 29)), max_size=6))
def test_no_group_or_duplicate_spans_two_splits(extra_rows, pairs):
    manifest, _ = assign_splits(create_manifest(BASE_ROWS + extra_rows, pairs), PARAMS, None)
    assert_groups_are_undivided(manifest)
    assert all(get_splits(manifest)[a] == get_splits(manifest)[b] for a, b in pairs)
    assert len({(recording.label, recording.split) for recording in manifest.recordings}) == 9


@given(EXTRA_ROWS, EXTRA_ROWS)
def test_added_files_keep_existing_splits(extra_rows, added_rows):
    rows = BASE_ROWS + extra_rows
    before, groups = assign_splits(create_manifest(rows), PARAMS, None)
    after, _ = assign_splits(create_manifest(rows + added_rows), PARAMS, groups)
    assert get_splits(after)[: len(rows)] == get_splits(before)


def test_classes_get_target_fractions_and_new_seed_reassigns():
    manifest, groups = assign_splits(create_manifest(BASE_ROWS), PARAMS, None)
    counts = Counter((recording.label, recording.split) for recording in manifest.recordings)
    assert all(count == (6 if split == "train" else 2) for (_, split), count in counts.items())
    new_params = PARAMS.model_copy(update={"seed": 1})
    reassigned, _ = assign_splits(create_manifest(BASE_ROWS), new_params, groups)
    assert get_splits(reassigned) != get_splits(manifest)


def test_duplicate_across_stored_splits_is_reported_as_leak():
    manifest, groups = assign_splits(create_manifest(BASE_ROWS), PARAMS, None)
    a, b = sorted(get_splits(manifest).index(split) for split in ("train", "test"))
    with pytest.raises(PipelineError, match=rf"leak: s/{a} belongs .* s/{b} to"):
        assign_splits(create_manifest(BASE_ROWS, [(a, b)]), PARAMS, groups)


def test_groups_are_reassigned_when_removals_empty_a_split():
    manifest, groups = assign_splits(create_manifest(BASE_ROWS), PARAMS, None)
    rows = [(item.label, item.group) for item in manifest.recordings if item.split != "test"]
    assert "test" in get_splits(assign_splits(create_manifest(rows), PARAMS, groups)[0])


@given(EXTRA_ROWS, st.integers(3, 5))
def test_folds_test_every_recording_once_and_divide_no_group_or_duplicate(extra_rows, fold_count):
    manifest = create_manifest(BASE_ROWS + extra_rows, [(0, 15)])
    manifest.recordings[3].allowed = ("test",)
    folds = assign_folds(manifest, PARAMS.model_copy(update={"folds": fold_count}))
    assert all(splits.count("test") == 1 for splits in zip(*map(get_splits, folds), strict=True))
    for fold in folds:
        assert_groups_are_undivided(fold)
        assert get_splits(fold)[0] == get_splits(fold)[15]


def test_fold_count_does_not_change_stored_split():
    manifest, groups = assign_splits(create_manifest(BASE_ROWS), PARAMS, None)
    fold_params = PARAMS.model_copy(update={"folds": 5})
    assert assign_splits(create_manifest(BASE_ROWS), fold_params, groups) == (manifest, groups)


def test_more_folds_than_groups_is_rejected():
    with pytest.raises(PipelineError, match=r"fold \d+ of 11: .* lower split.folds"):
        assign_folds(create_manifest(BASE_ROWS), PARAMS.model_copy(update={"folds": 11}))


def test_class_with_too_few_groups_is_rejected():
    with pytest.raises(PipelineError, match=r"'d' has no recordings for .* only 2 group"):
        assign_splits(create_manifest([*BASE_ROWS, ("d", "x"), ("d", "y")]), PARAMS, None)
