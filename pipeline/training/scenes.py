"""Renders scenes: several seconds of segments in sequence, in a random room and microphone.

A network that has no padding gives an output at every step of a scene, so one pass trains on
many windows. Audio is mel power [scene, frame, band], and positions and lengths are in frames.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from pipeline.params.task import AugmentParams
from pipeline.training.augmentation import (
    compute_reverberation,
    db_to_power,
    sample_bernoulli,
    sample_equalizer,
    warp_frequencies,
)
from pipeline.training.frames import FrameBank
from pipeline.training.sampler import sample_uniform

TEMPO_KNOT_SPACING = 8  # frames between independent changes of speed
TEMPO_JITTER = 0.6  # their standard deviation, relative to `stretch`
NOMINAL_PEAK_LEVEL = 1e11  # of a scene's loudest frame before `gain_db`, about -20 dB full scale
SPEECH_CREST_DB = 9  # from a word clip's mean power, on which an SNR is defined, to its peak
NOISE_WARP_BANDS = 5
BABBLE_PROBABILITY, BABBLE_LEVEL_DB = 0.15, (-30, -12)
LOW_PASS_PROBABILITY, MIN_PASSBAND_FRACTION, LOW_PASS_DB_PER_BAND = 0.2, 2 / 3, 15


class Segments(NamedTuple):
    """Excerpts of recordings. Each tensor is [scene, segment]."""

    recordings: Tensor
    starts: Tensor
    lengths: Tensor  # a negative length plays backwards
    is_audible: Tensor  # otherwise the segment is a pause, with its recording's background noise

    @classmethod
    def interleave(cls, parts: Sequence[Segments]) -> Self:
        """Return the first segment of each part, then the second of each, and so on."""
        return cls(*(torch.stack(fields, 2).flatten(1) for fields in zip(*parts, strict=True)))

    def replace_where(self, mask: Tensor, other: Segments) -> Segments:
        return Segments(*(new.where(mask, old) for old, new in zip(self, other, strict=True)))


class Scenes(NamedTuple):
    power: Tensor
    segment_indices: Tensor  # [scene, frame]
    bank_positions: Tensor  # [scene, frame]: a fractional index into the bank; NaN in a pause
    segment_ends: Tensor  # [scene, segment]: the frame at which it ends, at most the scene's length


def _sample_clock(count: int, frame_count: int, stretch: float) -> Tensor:
    """Return the time [scene, frame] in the recordings, whose speed varies within each word."""
    knots = torch.randn(count, 1, frame_count // TEMPO_KNOT_SPACING + 2)
    jitter = interpolate(knots, frame_count, mode="linear")[:, 0] * TEMPO_JITTER * stretch
    return (jitter + sample_uniform(-stretch, stretch, count, 1)).exp().cumsum(1)


def _mix_signals(power: Tensor, other: Tensor) -> Tensor:
    """Add two signals' power, with the random term that comes from their relative phases."""
    total = power + other
    return total.addcmul((power * other).sqrt(), torch.randn_like(power), value=0.7).maximum(
        total / 10
    )


@dataclass(frozen=True)
class SceneRenderer:
    bank: FrameBank
    noise_recordings: Tensor  # indices into the bank; there must be at least one
    params: AugmentParams
    hop_s: float

    def render_scenes(self, segments: Segments, frame_count: int) -> Scenes:
        """Play each row of `segments`. A pause fills any time after the last one."""
        bank, durations = self.bank, segments.lengths.abs()
        clock = _sample_clock(len(durations), frame_count, self.params.stretch)
        ends = durations.cumsum(1)
        indices = torch.searchsorted(ends, clock).clamp(max=ends.shape[1] - 1)
        recordings, starts, lengths, is_audible = (field.gather(1, indices) for field in segments)
        positions = starts + (clock - (ends - durations).gather(1, indices)) * lengths.sign()
        is_audible = is_audible & (clock <= ends[:, -1:])
        # Within a scene, one recording has one level.
        levels_db = 5 * torch.sin(recordings * sample_uniform(0, 100, len(durations), 1))
        gains = db_to_power(levels_db) / (bank.peak_levels[recordings] + 1)
        power = bank.read_audio(recordings, positions, is_audible) * gains[..., None]
        bank_positions = (bank.frame_starts[recordings] + positions.double()).where(
            is_audible, torch.nan
        )
        return Scenes(
            self._simulate_recording(power),
            indices,
            bank_positions,
            torch.searchsorted(clock, ends),
        )

    def _sample_noise(self, count: int, frame_count: int) -> Tensor:
        """Return looped noise recordings at any speed and pitch, with a mean power of 1."""
        bank = self.bank
        recordings = self.noise_recordings[torch.randint(len(self.noise_recordings), (count, 1))]
        lengths, speeds = bank.frame_counts[recordings], sample_uniform(0.6, 1.5, count, 1)
        positions = (torch.rand(count, 1) * lengths + torch.arange(frame_count) * speeds).long()
        noise = bank.gather_frames(bank.frame_starts[recordings] + positions % lengths) + 1
        noise = warp_frequencies(noise, NOISE_WARP_BANDS)
        noise *= sample_equalizer(count, noise.shape[2], self.params.eq_db)
        return noise / noise.sum(2, keepdim=True).mean(1, keepdim=True)

    def _simulate_recording(self, power: Tensor) -> Tensor:
        params, (count, frame_count, band_count) = self.params, power.shape
        power = warp_frequencies(power, params.warp_bands)
        if len(dry := power[: round(params.reverb * count)]):
            tail = compute_reverberation(dry, self.hop_s) * (torch.randn_like(dry) / 2).exp()
            dry[:] = _mix_signals(dry, tail)
        power /= power.sum(2, keepdim=True).amax(1, keepdim=True) + 1e-9

        noise_db = -SPEECH_CREST_DB - sample_uniform(*params.snr_db, count, 1, 1)
        noise_gains = db_to_power(noise_db) * sample_bernoulli(params.noise_probability, count)
        babble_db = sample_uniform(*BABBLE_LEVEL_DB, count, 1, 1)
        babble_gains = db_to_power(babble_db) * sample_bernoulli(BABBLE_PROBABILITY, count)
        babble = power.roll(1, 0).flip(1)  # another scene, backwards so that it says no keyword
        noise = self._sample_noise(count, frame_count) * noise_gains + babble * babble_gains

        cutoffs = sample_uniform(MIN_PASSBAND_FRACTION, 1, count, 1, 1) * band_count
        stopband_db = LOW_PASS_DB_PER_BAND * (torch.arange(band_count) - cutoffs).clamp(0, 6)
        gain_db = sample_uniform(*params.gain_db, count, 1, 1)
        gain_db = gain_db - stopband_db * sample_bernoulli(LOW_PASS_PROBABILITY, count)
        response = db_to_power(gain_db) * sample_equalizer(count, band_count, params.eq_db)
        return _mix_signals(power, noise) * (response * NOMINAL_PEAK_LEVEL)
