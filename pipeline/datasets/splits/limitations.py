"""Explains what the test split of a task cannot show."""

from collections import Counter
from collections.abc import Iterable, Mapping

from pipeline.datasets.splits.group_assignment import MIN_CLUSTERED_CLASS_SIZE
from pipeline.params.sensors import Microphone
from pipeline.params.sources import SourceParams
from pipeline.params.task import DataParams
from pipeline.schemas.manifest import Manifest

MIN_TEST_RECORDING_COUNT = 5  # of a class; with fewer, not even 100% is significant
MAX_LISTED_LABEL_COUNT = 6
FILE_GROUPS_REASON = (
    "its recordings are grouped by file, so the same people or sessions can be in training and test"
)
BLOCKS_REASON = "its recordings are cut into blocks, so the same sessions are in training and test"


def explain_not_held_out(manifest: Manifest, sources: Mapping[str, SourceParams]) -> dict[str, str]:
    """Return, by class, why its test recordings are not from groups that training never saw."""
    tested = [recording for recording in manifest.primary_recordings if recording.split == "test"]
    tested_names = {recording.name for recording in tested}
    # Similar clips that the split divides: those of a small class, or files added later.
    class_sizes = Counter(recording.label for recording in manifest.primary_recordings)
    small_names = {
        recording.name
        for recording in tested
        if class_sizes[recording.label] < MIN_CLUSTERED_CLASS_SIZE
    }
    clusters = manifest.sessions + [c for c in manifest.alike if not small_names.isdisjoint(c)]
    seen_names = {
        name for names in clusters if not tested_names.issuperset(names) for name in names
    }
    test_counts = Counter(recording.label for recording in tested)
    seen_counts = Counter(recording.label for recording in tested if recording.name in seen_names)
    return (
        {
            recording.label: FILE_GROUPS_REASON
            for recording in tested
            if sources[recording.source].layout.group_by_file
        }
        | {
            recording.label: BLOCKS_REASON
            for recording in tested
            if sources[recording.source].layout.block_s and len(recording.allowed) > 1
        }
        | {
            label: f"{count} of its {test_counts[label]} test recordings seem to be from a session "
            "that is also in training or validation"
            for label, count in seen_counts.items()
        }
    )


def _format_labels(labels: Iterable[str]) -> str:
    names = [f"“{label}”" for label in labels]
    return ", ".join(names) if len(names) <= MAX_LISTED_LABEL_COUNT else f"{len(names)} targets"


def list_unmeasured(
    manifest: Manifest, data: DataParams, sources: Mapping[str, SourceParams]
) -> list[str]:
    """Return a sentence for each property of an audio detector that its test does not measure."""
    if not (isinstance(data.sensor, Microphone) and data.targets):
        return []
    tested = [recording for recording in manifest.primary_recordings if recording.split == "test"]
    counts, sentences = Counter(recording.label for recording in tested), []
    not_held_out = explain_not_held_out(manifest, sources)
    if labels := [label for label in data.targets if label in not_held_out]:
        sentences.append(
            f"Recall on other speakers, microphones and rooms: {_format_labels(labels)} can be "
            "from the same ones in training and test."
        )
    unnamed = {r.label for r in tested if not r.has_explicit_group and len(r.allowed) > 1}
    if labels := [label for label in data.targets if label in unnamed - not_held_out.keys()]:
        sentences.append(
            f"Recall on other speakers, unless each recording of {_format_labels(labels)} is from "
            "a different one: the files name no speaker or source recording."
        )
    if labels := [label for label in data.targets if counts[label] < MIN_TEST_RECORDING_COUNT]:
        count = max(counts[label] for label in labels)
        amount = "only 1 recording" if count == 1 else f"at most {count} recordings"
        sentences.append(
            f"Recall, beyond a spot check: the test has {amount} of "
            f"{'each of ' * (len(labels) > 1)}{_format_labels(labels)}."
        )
    real = [r for r in tested if not sources[r.source].credit.synthetic]
    if not any(recording.label not in data.targets for recording in real):
        if any(usage.auxiliary for usage in data.sources.values()):
            sentences.append(
                "False alarms on your own microphone, room and other words: the test has none of "
                "your negatives. Record three sessions of them into a class named background."
            )
        elif real and data.classes != data.targets:
            sentences.append("False alarms on real sounds: every negative is synthetic.")
    return sentences
