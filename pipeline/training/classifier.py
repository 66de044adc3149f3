"""Trains a classifier."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import torch
from torch import nn
from torch.nn.functional import cross_entropy

from pipeline.common.accuracy import compute_balanced_accuracy
from pipeline.common.fingerprints import compute_network_fingerprint
from pipeline.datasets.corpus import Corpus
from pipeline.features.channels import LevelsFrontEnd
from pipeline.networks.backbone_files import load_backbone
from pipeline.networks.classifier import Classifier
from pipeline.networks.layers import Network
from pipeline.networks.speech_backbone import SpeechBackbone
from pipeline.networks.streaming import StreamingNetwork
from pipeline.networks.tflite_teacher import TfliteTeacher
from pipeline.networks.transfer import TransferNetwork
from pipeline.params.task import TaskParams
from pipeline.params.teachers import EnsembleTeacherParams, TfliteTeacherParams
from pipeline.training.batches import BatchBuilder
from pipeline.training.checkpoint import Checkpoint
from pipeline.training.loop import EpochMetrics, run_epochs, select_device
from pipeline.training.optimizer import MuonAdamW
from pipeline.training.regression import fit_regression
from pipeline.training.sampler import ExampleSampler
from pipeline.training.teachers.ensemble import EnsembleLoss
from pipeline.training.teachers.speech import SpeechEmbeddingLoss
from pipeline.training.teachers.tflite import WindowEmbeddingLoss, embed_windows
from pipeline.training.transfer import fit_transfer_network
from pipeline.training.weak_labels import select_windows

SKIPPED_LABEL = -1


def _create_teacher_loss(
    model: Classifier, task: TaskParams, train: Corpus, members: list[Classifier]
) -> nn.Module | None:
    match teacher := task.train.teacher:
        case None:
            return None
        case EnsembleTeacherParams():
            return EnsembleLoss(model, members)
        case TfliteTeacherParams():
            return WindowEmbeddingLoss(model.network, embed_windows(TfliteTeacher(teacher), train))
    assert isinstance(model.network, StreamingNetwork)
    backbone = load_backbone(teacher, SpeechBackbone).to(select_device())
    hop_s = model.front_end.hop_length / train.index.sensor.rate_hz
    return SpeechEmbeddingLoss(model.network, backbone, train, hop_s)


def _select_framed_entries(corpus: Corpus, front_end: LevelsFrontEnd) -> Corpus:
    """A frame of a slow sensor can be longer than the shortest usable recording."""
    min_length = front_end.frame_length + front_end.hop_length
    return corpus.select([entry for entry in corpus.index.entries if entry.length >= min_length])


def fit_classifier(
    model: Classifier,
    train: Corpus,
    validation: Corpus,
    task: TaskParams,
    checkpoint: Checkpoint | None = None,
) -> Iterator[EpochMetrics]:
    """Return an iterator that trains `model` in place, on the GPU if any, one epoch per item.

    The members of an ensemble that teaches it are trained before this returns.
    """
    params = task.train
    if task.data.objective == "regression":
        return fit_regression(model, train, validation, params, checkpoint)
    if isinstance(model.front_end, LevelsFrontEnd):
        train = _select_framed_entries(train, model.front_end)
    if isinstance(model.network, TransferNetwork):
        return fit_transfer_network(model, train, validation, params, checkpoint)
    members = [
        train_classifier(
            member, train, validation, checkpoint=checkpoint and checkpoint.add_suffix(f"{index}")
        )[0]
        for index, member in enumerate(task.list_ensemble_tasks())
    ]
    device = select_device()
    network, front_end = model.network.to(device), model.front_end
    sampler = ExampleSampler(train, front_end, params.negative_sampling_weights)
    frame_count, target_count = model.window_frame_count, train.index.targets
    builder = BatchBuilder(sampler, train.index.sensor, front_end, frame_count, params.augment)
    validation_windows, validation_labels = model.extract_labeled_windows(
        validation, validation.scored_entries
    )
    # Logit adjustment: the loss includes the class prior, so the network does not learn it.
    log_prior = sampler.compute_class_prior().log().float().to(device)
    teacher_loss = _create_teacher_loss(model, task, train, members)
    # The optimizer expects the output layer last.
    trained = Network(teacher_loss.to(device), network) if teacher_loss else network

    def compute_batch_loss() -> torch.Tensor:
        examples = sampler.sample_examples(params.batch)
        batch = builder.build_batch(examples)
        logits, labels = model.compute_logits(batch.features.to(device)), batch.labels.to(device)
        if skip_fraction := params.weak_label_skip_fraction:
            is_weak = (batch.labels < target_count) & ~sampler.is_whole_clip[examples]
            is_kept = select_windows(logits, batch.labels, is_weak, skip_fraction)
            labels = labels.where(is_kept.to(device), SKIPPED_LABEL)
        loss = cross_entropy(
            logits + log_prior,
            labels,
            ignore_index=SKIPPED_LABEL,
            label_smoothing=params.label_smoothing,
        )
        if (boost := params.hard_negative_boost) and sampler.is_negative.any():
            probabilities = logits.detach().softmax(1)[:, :target_count].sum(1).cpu()
            has_same_label = batch.labels == sampler.labels[examples]  # synthesis can change it
            sampler.boost_hard_negatives(
                examples[has_same_label], probabilities[has_same_label], boost
            )
        return loss + teacher_loss(batch, logits) if teacher_loss else loss

    def run_validation() -> tuple[float, float]:
        logits = model.predict_logits(validation_windows)
        accuracy = compute_balanced_accuracy(validation_labels.numpy(), logits.argmax(1).numpy())
        return cross_entropy(logits, validation_labels).item(), accuracy

    optimizer = MuonAdamW(trained, params)
    return run_epochs(trained, optimizer, compute_batch_loss, run_validation, sampler, checkpoint)


def create_checkpoint(task: TaskParams, directory: Path, data_paths: Iterable[Path]) -> Checkpoint:
    """Return the checkpoint for `task`. `data_paths` are the corpora's files or directories."""
    file_paths = [
        file_path
        for path in data_paths
        for file_path in (sorted(path.iterdir()) if path.is_dir() else [path])
    ]
    params = task.frontend, task.model, task.train, compute_network_fingerprint(task.network_paths)
    return Checkpoint.from_inputs(directory, __name__, params, file_paths)


def train_classifier(
    task: TaskParams,
    train: Corpus,
    validation: Corpus,
    on_epoch: Callable[[EpochMetrics], None] = lambda _: None,
    checkpoint: Checkpoint | None = None,
) -> tuple[Classifier, list[EpochMetrics]]:
    """Train a classifier from `train.seed`, and return it on the CPU with each epoch's metrics."""
    torch.manual_seed(task.train.seed)
    model, history = Classifier.from_params(task, train.index), []
    for metrics in fit_classifier(model, train, validation, task, checkpoint):
        on_epoch(metrics)
        history.append(metrics)
    model.network.cpu()
    return model, history
