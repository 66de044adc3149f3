"""The front ends for any sensor: each channel's level, and its vibration. See channels.c."""

import math

import numpy as np
import torch
from torch import Tensor

from pipeline.common.errors import PipelineError
from pipeline.features.base import POWER_FLOOR, FrontEnd, build_filterbank_tables
from pipeline.params.architecture import LevelsParams, VibrationParams
from pipeline.params.sensors import MAX_SAMPLE, Sensor
from pipeline.schemas.interface import ChannelTables, FrontendTables, LevelsTables, VibrationTables

BAND_OFFSET, CREST_OFFSET = 8, 2  # in octaves
KNEE_ONE, MAX_KNEE = 16, 2**30  # knees are in Q4 samples


class LevelsFrontEnd(FrontEnd):
    """Each channel's mean over a frame, which is linear below a knee and logarithmic above it."""

    warmup_frame_count = zero_point = 0

    def __init__(self, params: LevelsParams | VibrationParams, sensor: Sensor) -> None:
        self.frame_length = self.hop_length = params.frame_length
        self.channel_count, self.sample_stride = len(sensor.channels), sensor.channel_count
        self.knees = [
            min(max(round(KNEE_ONE * knee / channel.step), 1), MAX_KNEE)
            for knee, channel in zip(params.knees, sensor.channels, strict=False)
        ]
        self.feature_count = len(self.knees)

    def _split_frames(self, signal: Tensor) -> Tensor:
        """Convert [..., sample, channel] to [..., frame, channel in use, sample]."""
        channels = signal[..., : self.channel_count]
        if channels.shape[-2] < self.frame_length:
            return channels.new_empty(*signal.shape[:-2], 0, self.channel_count, self.frame_length)
        return channels.unfold(-2, self.frame_length, self.hop_length)

    def _compute_levels(self, frames: Tensor) -> Tensor:
        means = KNEE_ONE * frames.sum(-1)[..., : len(self.knees)].double() / self.frame_length
        return (means.sign() * (1 + means.trunc().abs() / torch.tensor(self.knees)).log2()).float()

    def compute_frames(self, signal: Tensor) -> Tensor:
        return self._compute_levels(self._split_frames(signal).int())

    def _normalize_frames(self, frames: Tensor) -> Tensor:
        return frames

    def _build_channel_tables(self) -> ChannelTables:
        return ChannelTables(
            knees=self.knees,
            channel_count=self.channel_count,
            sample_stride=self.sample_stride,
            frame_length=self.frame_length,
        )

    def build_tables(self) -> FrontendTables:
        return LevelsTables(**dict(self._build_channel_tables()))


def _build_filters(params: VibrationParams, edges_hz: list[float], rate_hz: int) -> Tensor:
    """Return triangular filters [band, bin], each of which spans three consecutive edges."""
    bins_hz = np.fft.rfftfreq(params.fft, 1 / rate_hz)[:-1]
    triples = np.lib.stride_tricks.sliding_window_view(edges_hz, 3)
    filters = torch.tensor(np.array([np.interp(bins_hz, edges, [0, 1, 0]) for edges in triples]))
    filters = (filters * 2**15).round().float() / 2**15
    if not filters.any(1).all():
        raise PipelineError(
            f"frontend leaves a band with no FFT bin; lower bands ({params.bands}) or "
            f"envelope_bands ({params.envelope_bands}), or raise fft ({params.fft})"
        )
    return filters


def _subtract_integer_mean(frames: Tensor) -> tuple[Tensor, Tensor]:
    """Return integer frames [..., sample] less their means, and those means, truncated as in C."""
    means = frames.sum(-1, keepdim=True, dtype=torch.int32).div(
        frames.shape[-1], rounding_mode="trunc"
    )
    return (frames - means).clamp(-MAX_SAMPLE - 1, MAX_SAMPLE), means


class VibrationFrontEnd(LevelsFrontEnd):
    """Any levels; then each channel's bands, the bands of its envelope, and its crest factor."""

    def __init__(self, params: VibrationParams, sensor: Sensor) -> None:
        super().__init__(params, sensor)
        self.hop_length, self.window = params.fft // 2, torch.hann_window(params.fft)
        self.filters, self.envelope_filters = (
            _build_filters(params, edges_hz, sensor.rate_hz)
            for edges_hz in params.list_band_edges_hz(sensor.rate_hz)
        )
        self.feature_count = params.count_features(self.channel_count)

    def _compute_log_amplitudes(self, frames: Tensor, filters: Tensor) -> Tensor:
        powers = torch.view_as_real(torch.fft.rfft(frames * self.window)).square().sum(-1)
        log_powers = (powers[..., :-1] @ filters.T + POWER_FLOOR).log2()
        return (log_powers - math.log2(self.frame_length)) / 2

    def compute_frames(self, signal: Tensor) -> Tensor:
        frames = self._split_frames(signal).int()
        if not frames.numel():
            return torch.empty(*frames.shape[:-2], self.feature_count)
        centered, _ = _subtract_integer_mean(frames)
        changes = centered.diff(prepend=centered[..., :1]).abs().clamp(max=MAX_SAMPLE)
        envelope, mean_change = _subtract_integer_mean(changes)
        magnitudes = centered.abs().float() + 1
        crests = magnitudes.amax(-1, keepdim=True) / magnitudes.mean(-1, keepdim=True)
        features = [
            self._compute_log_amplitudes(centered, self.filters) - BAND_OFFSET,
            self._compute_log_amplitudes(envelope, self.envelope_filters)
            - (mean_change + 1).log2(),
            crests.log2() - CREST_OFFSET,
        ]
        return torch.cat([self._compute_levels(frames), torch.cat(features, -1).flatten(-2)], -1)

    def build_tables(self) -> VibrationTables:
        return VibrationTables(
            **dict(self._build_channel_tables()),
            filterbank=build_filterbank_tables(self.filters, self.window),
            envelope=build_filterbank_tables(self.envelope_filters, self.window),
        )
