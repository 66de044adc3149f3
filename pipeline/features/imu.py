"""The IMU front ends: streaming motion relative to gravity, and windowed spectral statistics."""

import torch
from torch import Tensor

from pipeline.common.errors import PipelineError
from pipeline.features.base import (
    FrontEnd,
    WindowedFrontEnd,
    build_sine_table,
    compute_running_mean,
    compute_z_scores,
)
from pipeline.params.architecture import GravityParams, SpectralParams
from pipeline.schemas.interface import GravityTables, SpectralTables

ORIENTATION_SCALE = 4  # of the unit vector that points up
MIN_PEAK = 4  # keeps normalization from amplifying the spectrum of a sensor's quantization noise


class GravityFrontEnd(FrontEnd):
    """Acceleration along and across gravity, then rotation about and across it. See gravity.c.

    With `include_orientation`, these are followed by the six axes less their running means, and
    the unit vector that points up.
    """

    frame_length, hop_length, zero_point = 1, 1, 0

    def __init__(self, params: GravityParams, rate_hz: int) -> None:
        self.time_constant = self.warmup_frame_count = round(params.time_constant_s * rate_hz)
        self.knees = params.acc_knee_mg, params.gyro_knee_dps * 10
        self.include_orientation = params.include_orientation
        self.feature_count = 13 if params.include_orientation else 4

    def compute_frames(self, signal: Tensor) -> Tensor:
        return signal

    def _normalize_frames(self, frames: Tensor) -> Tensor:
        means = compute_running_mean(frames, self.time_constant)
        up = torch.nn.functional.normalize(means[..., :3], dim=2)
        acc_and_gyro = (frames - means).chunk(2, dim=2)
        vectors = [vector / knee for vector, knee in zip(acc_and_gyro, self.knees, strict=True)]
        components = [
            component
            for vector in vectors
            for component in ((vector * up).sum(2), vector.cross(up, dim=2).norm(dim=2))
        ]
        motion = torch.cat([torch.stack(components, 2), *vectors], 2)
        features = torch.cat([motion.sign() * (1 + motion.abs()).log2(), ORIENTATION_SCALE * up], 2)
        return features[..., : self.feature_count]

    def build_tables(self) -> GravityTables:
        return GravityTables(
            acc_knee=self.knees[0],
            gyro_knee=self.knees[1],
            memory=self.time_constant,
            posture=self.include_orientation,
        )


def _compress_magnitudes(magnitudes: Tensor) -> Tensor:
    return (1 + magnitudes).log2() - 8


def _compute_moments(values: Tensor, min_deviation: float) -> Tensor:
    """Return the skewness and excess kurtosis over dimension 2."""
    z_scores = compute_z_scores(values, 2, min_deviation)
    return torch.stack([(z_scores**3).mean(2), (z_scores**4).mean(2) - 3], 2)


class SpectralFrontEnd(WindowedFrontEnd):
    """The RMS, moments and a coarse spectrum of each axis, over a window. See spectral.c."""

    frame_length = hop_length = row_count = 1

    def __init__(self, params: SpectralParams, rate_hz: int) -> None:
        self.fft_size, self.feature_count = params.fft, 6 * (5 + params.fft // 2)
        self.window_length = self.window_frame_count = round(params.analysis_window_s * rate_hz)
        self.step_length = max(params.step_ms * rate_hz // 1000, 1)
        if self.window_length < params.fft:
            raise PipelineError(
                f"frontend.analysis_window_s holds {self.window_length} samples, "
                f"expected at least frontend.fft ({params.fft})"
            )

    def compute_frames(self, signal: Tensor) -> Tensor:
        return signal

    def _normalize_frames(self, frames: Tensor) -> Tensor:
        axes = (frames - frames.mean(1, keepdim=True)).mT
        spectra = torch.fft.rfft(axes.unfold(2, self.fft_size, self.fft_size // 2), norm="forward")
        peaks = spectra.abs().amax(2)[..., 1:]
        powers = (peaks / peaks.amax(2, keepdim=True).clamp(min=MIN_PEAK)).square()
        features = [
            _compress_magnitudes(axes.square().mean(2, keepdim=True).sqrt()),
            _compute_moments(axes, 1),
            _compute_moments(powers, 1 / 16),
            _compress_magnitudes(peaks),
        ]
        return torch.cat(features, 2).flatten(1)[:, None]

    def build_tables(self) -> SpectralTables:
        sine = build_sine_table(self.fft_size)
        return SpectralTables(sine=sine, samples=self.window_length, fft=self.fft_size)
