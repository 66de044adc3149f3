"""Builds batches of augmented windows, with the features that the device would compute."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from pipeline.features.base import FrontEnd
from pipeline.features.channels import LevelsFrontEnd
from pipeline.params.sensors import Imu, Sensor
from pipeline.params.task import AugmentParams
from pipeline.training.augmentation import (
    augment_audio,
    augment_motion,
    loop_offsets,
    mask_features,
    perturb_features,
    roll_bands,
    sample_bernoulli,
)
from pipeline.training.sampler import ExampleSampler, sample_uniform

COLD_START_FRACTION = 0.15  # of the windows simulate a device that has just started


class Batch(NamedTuple):
    features: Tensor  # [example, frame, feature]
    labels: Tensor  # [example]
    examples: Tensor  # [example]: its index in the sampler
    recordings: Tensor  # [example]: an index into the corpus's entries
    positions: Tensor  # [example, frame]: the frame of that recording; NaN where it is not played


@dataclass(frozen=True)
class BatchBuilder:
    sampler: ExampleSampler
    sensor: Sensor
    front_end: FrontEnd
    window_frame_count: int
    params: AugmentParams

    def build_batch(self, examples: Tensor) -> Batch:
        """Return a randomly augmented window of each example."""
        sampler, params = self.sampler, self.params
        offsets, labels = self._sample_offsets(examples), sampler.labels[examples]
        positions = sampler.centers[examples, None] + offsets
        if isinstance(self.front_end, LevelsFrontEnd):
            nearest_offsets = positions.round() - sampler.centers[examples, None]
            frames = perturb_features(sampler.read_motion(examples, nearest_offsets), params)
        elif isinstance(self.sensor, Imu):
            frames = augment_motion(sampler, examples, offsets, params)
        else:
            is_synthetic = torch.rand(len(examples)) < params.synthetic_negative_probability
            offsets[is_synthetic] = loop_offsets(offsets[is_synthetic])
            is_audible = self._sample_crops(examples, offsets)
            frames = sampler.read_audio(examples, offsets, is_audible)
            frames = augment_audio(
                sampler, frames, offsets, params, self._hop_s, self.window_frame_count
            )
            frames[is_synthetic] = roll_bands(frames[is_synthetic])
            labels[is_synthetic] = sampler.target_count  # the first negative class
            positions[is_synthetic[:, None] | ~is_audible] = torch.nan
        return Batch(
            self._compute_features(frames),
            labels,
            examples,
            sampler.recording_indices[examples],
            positions[:, -self.window_frame_count :],
        )

    def _sample_crops(self, examples: Tensor, offsets: Tensor) -> Tensor:
        """Return a mask of the audible `offsets`. Cropped speech acts as an unknown word."""
        sampler, count = self.sampler, len(examples)
        is_croppable = (sampler.is_negative & sampler.is_continuous)[examples, None]
        is_cropped = sample_bernoulli(self.params.negative_crop_probability, count)[:, 0]
        half_widths = sample_uniform(0, 0.35 * self.window_frame_count, count, 1)
        return ~(is_croppable & is_cropped) | (offsets.abs() < half_widths)

    @property
    def _hop_s(self) -> float:
        return self.front_end.hop_length / self.sensor.rate_hz

    def _sample_offsets(self, examples: Tensor) -> Tensor:
        """Return the offsets [example, frame] of each window, after those of its warm-up frames."""
        count, params, frame_count = len(examples), self.params, self.window_frame_count
        # In a continuously labeled recording, a window can lie anywhere between its neighbors.
        max_shift = torch.where(self.sampler.is_continuous[examples], frame_count / 2, 0)
        shift = sample_uniform(-1, 1, count) * max_shift.clamp(min=params.shift_s / self._hop_s)
        speed = sample_uniform(1 - params.stretch, 1 + params.stretch, count, 1)
        steps = torch.arange(-self.front_end.warmup_frame_count, frame_count)
        steps = steps - (frame_count - 1) / 2
        if params.end_offset_range_s:
            end_offset = sample_uniform(*params.end_offset_range_s, count) / self._hop_s
            sound_end = self.sampler.sound_end_offsets[examples]
            end_aligned_shift = sound_end + (end_offset - steps[-1]) * speed[:, 0]
            shift = torch.where(self.sampler.is_whole_clip[examples], end_aligned_shift, shift)
        return steps * speed + shift[:, None]

    def _compute_features(self, frames: Tensor) -> Tensor:
        if not (warmup := self.front_end.warmup_frame_count):
            return mask_features(self.front_end.compute_features(frames), self.params.mask)
        warm_count = round(len(frames) * (1 - COLD_START_FRACTION))
        cold_start = int(torch.randint(warmup // 2, warmup + self.window_frame_count // 4 + 1, ()))
        subsets = frames[:warm_count], frames[warm_count:, cold_start:]
        return mask_features(torch.cat([*map(self._extract_windows, subsets)]), self.params.mask)

    def _extract_windows(self, frames: Tensor) -> Tensor:
        features = self.front_end.compute_features(frames)[:, -self.window_frame_count :]
        padding = self.window_frame_count - features.shape[1]
        return torch.nn.functional.pad(features, (0, 0, padding, 0))
