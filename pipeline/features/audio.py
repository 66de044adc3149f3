"""The audio front ends: streaming log-mel features, and windowed spectrograms or MFCCs."""

import math
import warnings

import torch
from torch import Tensor
from torchaudio.functional import create_dct
from torchaudio.transforms import MelSpectrogram

from pipeline.common.errors import PipelineError
from pipeline.features.base import (
    POWER_FLOOR,
    FrontEnd,
    WindowedFrontEnd,
    build_filterbank_tables,
    compute_running_mean,
    compute_z_scores,
)
from pipeline.params.architecture import FilterbankParams, MelParams, SpectrogramParams
from pipeline.schemas.interface import LOG_ONE, FilterbankTables, MelTables, SpectrogramTables

MEL_RANGE_OCTAVES = 16  # of power that int8 covers, which is 48 dB
MIN_DEVIATION_OCTAVES = 1 / 4


class FilterbankFrontEnd(FrontEnd):
    """A front end whose frames are the power in each mel band."""

    def __init__(self, params: FilterbankParams, rate_hz: int) -> None:
        self.feature_count, self.frame_length = params.bands, params.fft
        self.hop_length = params.hop_ms * rate_hz // 1000
        with warnings.catch_warnings(action="ignore"):  # empty bands raise an error below
            self.transform = MelSpectrogram(
                rate_hz,
                params.fft,
                hop_length=self.hop_length,
                f_min=params.low_hz,
                f_max=params.high_hz,
                n_mels=params.bands,
                center=False,
            )
        if not self.transform.mel_scale.fb.any(dim=0).all():
            raise PipelineError(
                f"frontend.bands ({params.bands}) leaves a band with no FFT bin; "
                f"lower it, or raise frontend.fft ({params.fft})"
            )

    @property
    def band_centers_hz(self) -> Tensor:
        filters = self.transform.mel_scale.fb
        bins_hz = torch.linspace(0, self.transform.sample_rate / 2, len(filters))
        centers_hz: Tensor = bins_hz @ filters / filters.sum(0)
        return centers_hz

    def compute_frames(self, signal: Tensor) -> Tensor:
        power: Tensor = self.transform(signal[..., 0])
        return power.mT

    def _build_filterbank_tables(self) -> FilterbankTables:
        filters = self.transform.mel_scale.fb.T[:, :-1]  # the last bin's weight is a rounding error
        return build_filterbank_tables(filters, self.transform.spectrogram.window)


class MelFrontEnd(FilterbankFrontEnd):
    """Log-mel features, relative to a decaying peak or to each band's running mean. See mel.c."""

    def __init__(self, params: MelParams, rate_hz: int) -> None:
        super().__init__(params, rate_hz)
        self.time_constant = round(params.time_constant_s * rate_hz / self.hop_length)  # frames
        self.uses_peak = params.normalise == "peak"
        self.warmup_frame_count = self.time_constant // (8 if self.uses_peak else 2)
        self.zero_point = -128 if self.uses_peak else -64
        self.peak_decay = max(round(MEL_RANGE_OCTAVES * LOG_ONE / self.time_constant), 1)

    def _normalize_frames(self, frames: Tensor) -> Tensor:
        levels = (frames + POWER_FLOOR).log2()
        if not self.uses_peak:
            return levels - compute_running_mean(levels, self.time_constant)
        decay = torch.arange(levels.shape[1], device=levels.device) * (self.peak_decay / LOG_ONE)
        peak = (levels.amax(2) + decay).cummax(1).values - decay
        return levels - (peak - MEL_RANGE_OCTAVES).clamp(min=math.log2(POWER_FLOOR))[..., None]

    def build_tables(self) -> MelTables:
        return MelTables(
            **dict(self._build_filterbank_tables()),
            peak_fall=self.peak_decay if self.uses_peak else 0,
            memory=self.time_constant,
        )


class SpectrogramFrontEnd(FilterbankFrontEnd, WindowedFrontEnd):
    """Log-mel frames or their MFCCs, standardized over each window. See spectrogram.c."""

    def __init__(self, params: SpectrogramParams, rate_hz: int) -> None:
        super().__init__(params, rate_hz)
        self.window_length = round(params.analysis_window_s * rate_hz)
        self.step_length = params.step_ms * rate_hz // 1000
        self.padding = params.fft // 2 if params.centred else 0
        self.row_count = (self.window_length + 2 * self.padding - params.fft) // self.hop_length + 1
        self.window_frame_count = self.row_count
        if self.row_count < 2:
            raise PipelineError(
                f"frontend.analysis_window_s ({params.analysis_window_s:g}) holds "
                f"{max(self.row_count, 0)} frames, expected at least 2"
            )
        self.range_octaves = params.range_db / 10 * math.log2(10)
        self.feature_count = mfcc_count = params.mfcc_count or params.bands
        self.dct = create_dct(mfcc_count, params.bands, "ortho") if params.mfcc_count else None

    def _compute_window_features(self, windows: Tensor) -> Tensor:
        padded = torch.nn.functional.pad(windows.mT, (self.padding,) * 2, "reflect")
        return super()._compute_window_features(padded.mT)

    def _normalize_frames(self, frames: Tensor) -> Tensor:
        levels = (frames + POWER_FLOOR).log2()
        levels = (levels - levels.amax((1, 2), keepdim=True)).clamp(min=-self.range_octaves)
        if self.dct is None:
            return compute_z_scores(levels, (1, 2), MIN_DEVIATION_OCTAVES)
        return compute_z_scores(levels @ self.dct, 1, MIN_DEVIATION_OCTAVES)

    def build_tables(self) -> SpectrogramTables:
        cosines = torch.zeros(0) if self.dct is None else self.dct.T.flatten()
        return SpectrogramTables(
            **dict(self._build_filterbank_tables()),
            cosines=(cosines * 2**15).round().int().tolist(),
            samples=self.window_length,
            range=round(self.range_octaves * LOG_ONE),
            frames=self.window_frame_count,
            hop=self.hop_length,
            width=self.feature_count,
            overhang=self.padding,
        )
