"""Trains a backbone to give the targets of clean speech when it receives degraded speech."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from pipeline.common.errors import PipelineError
from pipeline.features.audio import MelFrontEnd
from pipeline.networks.speech_backbone import STRIDE, SpeechBackbone
from pipeline.params.pretraining import DistillationParams
from pipeline.pretraining.speech.corpus import STEP_LENGTH, PretrainingCorpus
from pipeline.schemas.pretraining import Clip
from pipeline.training.augmentation import mask_features
from pipeline.training.checkpoint import Checkpoint
from pipeline.training.frames import FrameBank
from pipeline.training.loop import EpochMetrics, run_epochs, select_device
from pipeline.training.optimizer import MuonAdamW
from pipeline.training.sampler import sample_uniform
from pipeline.training.scenes import SceneRenderer, Segments

SCENE_FRAME_COUNT, SEGMENT_COUNT = 400, 12
EXCERPT_FRAME_COUNTS = (15, 150)  # of a sentence; a short excerpt stands in for an isolated word
MAX_PAUSE_FRAME_COUNT, PAUSE_PROBABILITY = 80, 0.6
VALIDATION_GROUP_PERIOD, VALIDATION_SCENE_COUNT = 64, 64


@dataclass(frozen=True)
class _BatchBuilder:
    renderer: SceneRenderer
    front_end: MelFrontEnd
    targets: Tensor  # [step, value]
    is_sentence: Tensor  # [clip]
    first_frame: int

    def build_batch(self, clip_weights: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Return features [scene, frame, band], and targets [scene, step, value] for them."""
        shape = count, SEGMENT_COUNT
        clips = clip_weights.multinomial(count * SEGMENT_COUNT, replacement=True).view(shape)
        clip_lengths = self.renderer.bank.frame_counts[clips].float()
        excerpt_lengths = sample_uniform(*EXCERPT_FRAME_COUNTS, *shape).minimum(clip_lengths)
        lengths = excerpt_lengths.where(self.is_sentence[clips], clip_lengths)
        starts, is_audible = torch.rand(shape) * (clip_lengths - lengths), torch.ones(shape).bool()
        pause_lengths = torch.rand(shape) ** 6 * MAX_PAUSE_FRAME_COUNT
        pause_lengths *= torch.rand(shape) < PAUSE_PROBABILITY
        speech = Segments(clips, starts, lengths, is_audible)
        pauses = Segments(clips, starts, pause_lengths, ~is_audible)
        scenes = self.renderer.render_scenes(
            Segments.interleave([speech, pauses]), SCENE_FRAME_COUNT
        )
        features = self.front_end.compute_features(scenes.power)

        # The middle of step n is at frame 2n + 0.2, and an output describes frames n - 1 and n.
        steps = (scenes.bank_positions[:, self.first_frame :: STRIDE] - 0.7) / STRIDE
        is_speech, steps = ~steps.isnan(), steps.nan_to_num().clamp(0, len(self.targets) - 1.001)
        before, after = self.targets[steps.long()], self.targets[steps.long() + 1]
        targets = before.lerp(after, steps.frac().float()[..., None]) * is_speech[..., None]
        return mask_features(features, self.renderer.params.mask), targets


def _weigh_clips(clips: list[Clip], params: DistillationParams, *, validation: bool) -> Tensor:
    """Return each clip's sampling weight. One group in VALIDATION_GROUP_PERIOD validates."""
    is_validation = [
        zlib.crc32(clip.group.encode()) % VALIDATION_GROUP_PERIOD == 0 for clip in clips
    ]
    is_selected = torch.tensor(is_validation) == validation
    weights, step_counts = (
        torch.zeros(len(clips)),
        torch.tensor([clip.step_count for clip in clips]),
    )
    for kind, weight in params.sampling_weights.items():
        mask = is_selected & torch.tensor([clip.kind == kind for clip in clips])
        weights[mask] = weight * step_counts[mask] / step_counts[mask].sum()
    if not weights.any():
        raise PipelineError(
            f"too few speakers: one in {VALIDATION_GROUP_PERIOD} validates, and "
            f"{'validation' if validation else 'training'} has no clip with a sampling weight"
        )
    return weights


def distill_speech_backbone(
    backbone: SpeechBackbone,
    corpus: PretrainingCorpus,
    targets: Tensor,
    params: DistillationParams,
    checkpoint: Checkpoint,
) -> Iterator[EpochMetrics]:
    """Return an iterator that trains `backbone` in place, one epoch per item.

    The validation accuracy is the fraction of the targets' variance that it explains.
    """
    clips, description, device = corpus.clips, backbone.description, select_device()
    front_end = MelFrontEnd(description.frontend, description.rate_hz)
    overlap = front_end.frame_length - front_end.hop_length  # so that a step has STRIDE frames
    signals = (
        np.pad(corpus.samples[clip.steps].ravel(), (0, overlap), "reflect")[:, None]
        for clip in clips
    )
    bank = FrameBank(
        signals, [clip.step_count * STEP_LENGTH + overlap for clip in clips], front_end
    )
    noise_clips = torch.arange(len(corpus.speech_clips), len(clips))
    hop_s = front_end.hop_length / description.rate_hz
    builder = _BatchBuilder(
        SceneRenderer(bank, noise_clips, params.augment, hop_s),
        front_end,
        targets / targets.square().mean().sqrt(),
        torch.tensor([clip.kind == "sentence" for clip in clips]),
        backbone.first_frame,
    )
    train_weights = _weigh_clips(clips, params, validation=False)
    validation_weights = _weigh_clips(clips, params, validation=True)
    validation_batch = builder.build_batch(validation_weights, VALIDATION_SCENE_COUNT)

    def compute_loss(features: Tensor, expected: Tensor) -> Tensor:
        outputs = backbone(backbone.arrange_input(features.to(device)))[..., 0].mT
        return mse_loss(outputs, expected[:, : outputs.shape[1]].to(device))

    def compute_batch_loss() -> Tensor:
        return compute_loss(*builder.build_batch(train_weights, params.batch))

    @torch.no_grad()
    def run_validation() -> tuple[float, float]:
        backbone.eval()
        loss = compute_loss(*validation_batch).item()
        return loss, 1 - loss / validation_batch[1].var((0, 1)).mean().item()

    optimizer = MuonAdamW(backbone.to(device), params)
    return run_epochs(backbone, optimizer, compute_batch_loss, run_validation, None, checkpoint)
