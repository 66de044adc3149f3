"""Assigns each group of recordings to train, validation or test."""

from pipeline.common.paths import TaskPaths
from pipeline.datasets.splits.group_assignment import assign_splits
from pipeline.datasets.splits.summary import summarize_data
from pipeline.params.task import ProjectParams
from pipeline.schemas.manifest import GroupAssignment, Manifest
from pipeline.schemas.provenance import index_digests
from pipeline.stages import run_stage


def main(params: ProjectParams, name: str) -> None:
    task, paths = params.get_task(name), TaskPaths.from_task(name)
    previous = GroupAssignment.load(paths.groups) if paths.groups.exists() else None
    manifest = Manifest.load(paths.manifest)
    assigned, groups = assign_splits(manifest, task.split, previous, task.data.optional_classes)
    assigned.save(paths.split)
    groups.digests = index_digests(
        recording for recording in assigned.recordings if recording.is_usable_in_split(task.data)
    )
    groups.save(paths.groups)
    summary = summarize_data(assigned, task.data, params.sources)
    summary.save(paths.data_summary)
    for label, reason in summary.not_held_out.items():
        print(f"class '{label}' is not held out: {reason}")


if __name__ == "__main__":
    run_stage(main)
