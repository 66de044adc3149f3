"""Trains a task's network in float."""

import shutil

from pipeline.common.files import write_csv
from pipeline.common.paths import TaskPaths
from pipeline.datasets.corpus import Corpus
from pipeline.networks.classifier import Classifier, limit_threads
from pipeline.params.task import ProjectParams
from pipeline.stages import run_stage
from pipeline.training.classifier import create_checkpoint, train_classifier
from pipeline.training.curves import LearningCurves
from pipeline.training.loop import EpochMetrics


def main(params: ProjectParams, name: str) -> None:
    limit_threads()
    task, paths = params.get_task(name), TaskPaths.from_task(name)
    directories = [paths.prepared_directory / split for split in ("train", "validation")]
    train, validation = map(Corpus.open, directories)
    if task.data.objective == "anomaly":  # `calibrate` fits all that such a task learns
        Classifier.from_params(task, train.index).save_weights(paths.weights)
        write_csv(paths.curves, EpochMetrics._fields, [])
        return
    checkpoint = create_checkpoint(task, paths.checkpoint_directory / "train", directories)
    epoch_count = task.train.epochs + task.train.fine_tune_epochs
    curves = LearningCurves(paths.curves, paths.dvclive_directory, epoch_count)
    model, epochs = train_classifier(task, train, validation, curves.add_epoch, checkpoint)
    model.save_weights(paths.weights)
    shutil.rmtree(checkpoint.path.parent)
    metric = "R squared" if task.data.target_column else "accuracy"
    print(f"validation {metric} in float: {epochs[-1].validation_accuracy:.1%}")


if __name__ == "__main__":
    run_stage(main)
