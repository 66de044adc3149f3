"""Trains a backbone to give the teachers' embedding of each scene."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import mse_loss
from tqdm import tqdm

from pipeline.features.audio import MelFrontEnd
from pipeline.networks.sound_backbone import SoundBackbone
from pipeline.params.pretraining import SoundTrainParams
from pipeline.training.augmentation import mask_features, simulate_microphone
from pipeline.training.checkpoint import Checkpoint
from pipeline.training.loop import EpochMetrics, run_epochs, select_device
from pipeline.training.optimizer import MuonAdamW

VALIDATION_SCENE_COUNT = 128  # the first ones; they mix the same recordings as the others


def distill_sound_backbone(
    backbone: SoundBackbone,
    scenes: NDArray[np.int16],
    targets: Tensor,
    params: SoundTrainParams,
    checkpoint: Checkpoint,
) -> Iterator[EpochMetrics]:
    """Return an iterator that trains `backbone` in place, one epoch per item.

    The validation accuracy is the fraction of the targets' variance that it explains.

    Args:
        scenes: Samples [scene, sample].
        targets: The embedding [scene, value].
    """
    description, device, augment = backbone.description, select_device(), params.augment
    front_end = MelFrontEnd(description.frontend, description.rate_hz)
    power = torch.stack(
        [
            front_end.compute_frames(torch.tensor(scene[:, None]).float()).bfloat16()
            for scene in tqdm(scenes, "frames", disable=None)
        ]
    )
    frame_count = backbone.fit_window(power.shape[1])

    def compute_loss(features: Tensor, rows: Tensor) -> Tensor:
        outputs = backbone(backbone.arrange_input(features.to(device))).flatten(1)
        return mse_loss(outputs, targets[rows].to(device))

    def compute_batch_loss() -> Tensor:
        rows = torch.randint(VALIDATION_SCENE_COUNT, len(scenes), [params.batch])
        starts = torch.randint(power.shape[1] - frame_count + 1, [params.batch, 1])
        frames = power[rows[:, None], starts + torch.arange(frame_count)].float()
        frames = simulate_microphone(frames, augment.gain_db, augment.eq_db, augment.warp_bands)
        return compute_loss(mask_features(front_end.compute_features(frames), augment.mask), rows)

    @torch.no_grad()
    def run_validation() -> tuple[float, float]:
        backbone.eval()
        rows = torch.arange(VALIDATION_SCENE_COUNT)
        loss = compute_loss(front_end.compute_features(power[rows].float()), rows).item()
        return loss, 1 - loss / targets[rows].var(0).mean().item()

    optimizer = MuonAdamW(backbone.to(device), params)
    return run_epochs(backbone, optimizer, compute_batch_loss, run_validation, None, checkpoint)
