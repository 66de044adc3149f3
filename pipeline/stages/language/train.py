"""Trains a task's network in float, or reads its checkpoint."""

import shutil

import torch

from pipeline.common.files import write_csv
from pipeline.common.paths import RAW_DIRECTORY
from pipeline.language.networks import create_network
from pipeline.language.paths import LanguageTaskPaths
from pipeline.language.training import fit_language_model
from pipeline.language.weights import read_llama2_checkpoint
from pipeline.params.language import CheckpointDataParams, LanguageProjectParams
from pipeline.schemas.language import Passages, Vocabulary
from pipeline.stages.language import run_language_stage
from pipeline.training.checkpoint import Checkpoint
from pipeline.training.curves import LearningCurves
from pipeline.training.loop import EpochMetrics


def main(params: LanguageProjectParams, name: str) -> None:
    task, paths = params.get_task(name), LanguageTaskPaths.from_task(name)
    if isinstance(task.data, CheckpointDataParams):
        read_llama2_checkpoint(RAW_DIRECTORY / params.languages[name] / task.data.checkpoint).save(
            paths.weights
        )
        write_csv(paths.curves, EpochMetrics._fields, [])
    elif task.model and task.train:
        torch.manual_seed(task.train.seed)
        network = create_network(
            task.model, Vocabulary.load(paths.vocabulary).size, task.train.dropout
        )
        data_paths = [paths.get_passages_path(split) for split in ("train", "validation")]
        train, validation = map(Passages.load, data_paths)
        checkpoint = Checkpoint.from_inputs(
            paths.checkpoint_directory,
            fit_language_model.__module__,
            [task.model, task.train],
            [paths.vocabulary, *data_paths],
        )
        curves = LearningCurves(paths.curves, paths.dvclive_directory, task.train.epochs)
        for epoch in fit_language_model(network, train, validation, task.train, checkpoint):
            curves.add_epoch(epoch)
        network.get_weights().save(paths.weights)
        shutil.rmtree(paths.checkpoint_directory)


if __name__ == "__main__":
    run_language_stage(main)
