"""The loss of a network's outputs at every step of some scenes."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d, one_hot

from pipeline.networks.transfer import HOLD_S
from pipeline.training.keyword_scenes import KeywordScenes

# These times are relative to the end of a keyword, in seconds.
ONSET_RANGE_S = (0.05, 0.37)  # when its score must rise
ALLOWED_RANGE_S = (-0.15, ONSET_RANGE_S[1] + HOLD_S)  # when it may be high
RUN_S = 0.24  # how long it must stay high, so that the decision rule can smooth it
MEAN_LOSS_WEIGHT = 3


class SceneLoss(NamedTuple):
    total: Tensor
    alarm_scores: Tensor  # [scene]: the highest score of a keyword that was not said
    alarm_frames: Tensor  # [scene]: the last frame of that step


def compute_scene_loss(
    logits: Tensor, scenes: KeywordScenes, target_count: int, hop_s: float, stride: int
) -> SceneLoss:
    """Return the loss of missed keywords, false alarms and confused negative classes.

    A keyword's end is only estimated, so it is scored by its best run of steps. A false alarm
    needs only one step, so each scene's worst step counts as much as its keywords.

    Args:
        logits: [scene, class, step], whose last step ends with the scene.
        stride: The frames per step.
    """
    log_scores, (_, class_count, step_count) = logits.log_softmax(1), logits.shape
    frame_count = scenes.negative_classes.shape[2]
    end_frames = frame_count - stride * torch.arange(step_count, device=logits.device).flip(0)
    delays_s = end_frames * hop_s - scenes.ends_s[..., None]  # [scene, example, step]
    keywords = one_hot(scenes.keyword_labels + 1, class_count + 1)[..., 1:].float()

    runs = avg_pool1d(keywords @ log_scores, max(round(RUN_S / hop_s / stride), 1), 1)
    is_onset = (delays_s > ONSET_RANGE_S[0]) & (delays_s < ONSET_RANGE_S[1])
    is_complete = ~is_onset[..., 0] & ~is_onset[..., runs.shape[2] - 1 :].any(2)
    is_scored = (scenes.keyword_labels >= 0) & is_onset.any(2) & is_complete
    best_runs = runs.masked_fill(~is_onset[..., : runs.shape[2]], -1e4).amax(2)
    miss_loss = -best_runs[is_scored].sum() / is_scored.sum().clamp(min=1)

    is_near = (delays_s > ALLOWED_RANGE_S[0]) & (delays_s < ALLOWED_RANGE_S[1])
    is_keyword = keywords.mT @ is_near.float() > 0  # [scene, class, step]
    is_negative = (torch.arange(class_count, device=logits.device) >= target_count)[:, None]
    is_present = scenes.negative_classes[..., end_frames - 1]
    is_present = is_present | is_negative & ~is_present.any(1, keepdim=True)
    alarm_losses, class_losses = (
        -log_scores.masked_fill(~(is_keyword | is_allowed), -torch.inf).logsumexp(1)
        for is_allowed in (is_negative, is_present)
    )
    worst_losses, worst_steps = alarm_losses.max(1)
    total = miss_loss + worst_losses.mean() + MEAN_LOSS_WEIGHT * class_losses.mean()
    return SceneLoss(total, -(-worst_losses.detach()).expm1(), end_frames[worst_steps] - 1)
