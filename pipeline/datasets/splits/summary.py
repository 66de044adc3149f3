"""Summarizes a split: each class's size, whether it is held out, and each source's credit."""

from collections import Counter

from pipeline.datasets.splits.limitations import explain_not_held_out, list_unmeasured
from pipeline.params.sources import SourceParams
from pipeline.params.task import DataParams
from pipeline.schemas.manifest import (
    SPLITS,
    ClassSize,
    DataSummary,
    Manifest,
    SourceSummary,
    SplitName,
)


def summarize_data(
    manifest: Manifest, data: DataParams, sources: dict[str, SourceParams]
) -> DataSummary:
    """Return the size of each class in each split, and the attribution of each source."""
    recordings = manifest.recordings

    def measure_class(label: str, split: SplitName) -> ClassSize:
        members = [item for item in recordings if (item.label, item.split) == (label, split)]
        return ClassSize(
            recordings=len(members),
            groups=len({member.group for member in members}),
            minutes=round(sum(member.seconds for member in members) / 60, 1),
        )

    def summarize_source(name: str) -> SourceSummary:
        members = [recording for recording in recordings if recording.source == name]
        return SourceSummary(
            credit=sources[name].credit,
            recordings=len(members),
            recordists=sorted({member.recordist for member in members if member.recordist}),
            licences=Counter(
                member.licence or "not stated" for member in members if member.licence is not None
            ),
        )

    source_names = sorted({recording.source for recording in recordings})
    return DataSummary(
        unusable=manifest.unusable,
        duplicates=len(manifest.duplicates),
        classes={
            label: {split: measure_class(label, split) for split in SPLITS}
            for label in data.classes
        },
        sources={name: summarize_source(name) for name in source_names},
        not_held_out=explain_not_held_out(manifest, sources),
        not_measured=list_unmeasured(manifest, data, sources),
    )
