"""Trains and quantizes a model for each cross-validation fold, in parallel processes."""

import os
import shutil
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import torch

from pipeline.common.files import write_file
from pipeline.common.paths import FoldPaths
from pipeline.datasets.corpus import open_fold
from pipeline.params.task import TaskParams
from pipeline.quantization.tflite_export import evaluate_quantization, quantize_classifier
from pipeline.schemas.manifest import FoldAssignment
from pipeline.training.classifier import create_checkpoint, train_classifier

MAX_WORKER_COUNT = 4  # each worker holds its training frames in memory


def _train_fold(
    task: TaskParams, prepared_directory: Path, checkpoint_directory: Path, paths: FoldPaths
) -> None:
    torch.set_num_threads(1)
    train, validation, test = open_fold(FoldAssignment.load(paths.assignment), prepared_directory)
    data_paths = [paths.assignment, *sorted(prepared_directory.iterdir())]
    checkpoint = create_checkpoint(task, checkpoint_directory, data_paths)
    model, _ = train_classifier(task, train, validation, checkpoint=checkpoint)
    tflite, interface = quantize_classifier(model, task.frontend, train)
    write_file(paths.tflite, tflite)
    interface.save(paths.interface)
    evaluate_quantization(model, tflite, test).save(paths.quantization)


def train_folds(
    task: TaskParams, prepared_directory: Path, checkpoint_directory: Path, folds: list[FoldPaths]
) -> None:
    """Write the model, interface and quantization metrics of folds whose assignments exist."""
    worker_count = min(os.process_cpu_count() or 1, MAX_WORKER_COUNT)
    train_fold = partial(_train_fold, task, prepared_directory, checkpoint_directory)
    with ProcessPoolExecutor(worker_count, get_context("spawn")) as executor:
        list(executor.map(train_fold, folds))
    # Checkpoints stay until all folds finish, so that an interruption retrains no finished fold.
    shutil.rmtree(checkpoint_directory)
