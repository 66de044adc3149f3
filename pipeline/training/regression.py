"""Trains a regression, on windows that may begin before the device has started."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from pipeline.common.accuracy import compute_r_squared
from pipeline.datasets.corpus import Corpus, measure_value_scale
from pipeline.features.value_windows import ValueWindows
from pipeline.networks.classifier import Classifier
from pipeline.params.task import TrainParams
from pipeline.schemas.interface import MIN_WINDOW_FRACTION
from pipeline.training.augmentation import perturb_features
from pipeline.training.batches import COLD_START_FRACTION
from pipeline.training.checkpoint import Checkpoint
from pipeline.training.loop import EpochMetrics, run_epochs, select_device
from pipeline.training.optimizer import MuonAdamW


def fit_regression(
    model: Classifier,
    train: Corpus,
    validation: Corpus,
    params: TrainParams,
    checkpoint: Checkpoint | None,
) -> Iterator[EpochMetrics]:
    """Return an iterator that trains `model` in place. Its validation accuracy is R squared."""
    scale, device = measure_value_scale(train), select_device()
    windows, validation_windows = (
        ValueWindows.from_corpus(corpus, model.front_end, model.window_frame_count, scale)
        for corpus in (train, validation)
    )
    network = model.network.to(device)
    validation_features, validation_values = validation_windows.sample_evenly()

    def compute_batch_loss() -> Tensor:
        indices = torch.randint(len(windows.ends), (params.batch,))
        features, ages = windows.gather_windows(indices)
        # A restart at any time keeps the padding from revealing a recording's age.
        lengths, frame_count = windows.lengths[indices], windows.frame_count
        restarts = torch.randint(int(MIN_WINDOW_FRACTION * frame_count), frame_count, lengths.shape)
        is_restarted = torch.rand(params.batch) < COLD_START_FRACTION
        lengths = torch.where(is_restarted, lengths.minimum(restarts + 1), lengths)
        features = perturb_features(features, params.augment) * (ages < lengths[:, None, None])
        outputs = model.compute_logits(features.to(device))[:, 0]
        return mse_loss(outputs, windows.values[indices].to(device))

    def run_validation() -> tuple[float, float]:
        outputs = model.predict_logits(validation_features)[:, 0]
        r_squared = compute_r_squared(validation_values.numpy(), outputs.numpy())
        return mse_loss(outputs, validation_values).item(), r_squared

    optimizer = MuonAdamW(network, params)
    return run_epochs(network, optimizer, compute_batch_loss, run_validation, None, checkpoint)
