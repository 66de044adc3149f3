"""With split.folds, trains a model for each fold. `evaluate` scores them, and none is shipped."""

from pipeline.common.files import write_file
from pipeline.common.paths import FoldPaths, TaskPaths
from pipeline.datasets.splits.group_assignment import assign_folds
from pipeline.params.task import ProjectParams
from pipeline.schemas.manifest import FoldAssignment, Manifest
from pipeline.stages import run_stage


def main(params: ProjectParams, name: str) -> None:
    task, paths = params.get_task(name), TaskPaths.from_task(name)
    write_file(
        paths.folds_directory / "count.txt", str(task.split.folds or 0)
    )  # DVC needs an output
    if not task.split.folds:
        return
    from pipeline.training.cross_validation import train_folds

    for index, fold in enumerate(assign_folds(Manifest.load(paths.split), task.split)):
        splits = {
            recording.name: recording.split
            for recording in fold.recordings
            if recording.split and recording.is_usable_in_split(task.data)
        }
        fold_paths = FoldPaths.from_directory(paths.folds_directory / str(index))
        FoldAssignment(splits=splits).save(fold_paths.assignment)
    train_folds(
        task, paths.prepared_directory, paths.checkpoint_directory / "folds", paths.list_folds()
    )


if __name__ == "__main__":
    run_stage(main)
