"""Random transformations of batches [example, frame, value]. Audio frames are mel power."""

import math

import torch
from torch import Tensor

from pipeline.params.task import AugmentParams
from pipeline.training.sampler import ExampleSampler, sample_uniform


def sample_bernoulli(probability: float, count: int) -> Tensor:
    """Return a mask [example, 1, 1]."""
    return torch.rand(count, 1, 1) < probability


def db_to_power(decibels: Tensor) -> Tensor:
    return (decibels * (math.log(10) / 10)).exp()


def sample_equalizer(count: int, band_count: int, eq_db: float) -> Tensor:
    """Return smooth frequency responses [example, 1, band]: a tilt and three ripples."""
    orders = torch.arange(1, 5)[:, None]
    basis = torch.cos(orders * torch.linspace(0, math.pi, band_count)) / orders.sqrt()
    return db_to_power(sample_uniform(-eq_db, eq_db, count, 1, len(orders)) @ basis)


def warp_frequencies(power: Tensor, warp_bands: float) -> Tensor:
    """Shift the lowest and highest bands by random amounts, and interpolate the other shifts."""
    count, _, band_count = power.shape
    shift, tilt = sample_uniform(-warp_bands, warp_bands, 2, count, 1)
    bands, ramp = torch.arange(band_count), torch.linspace(-0.5, 0.5, band_count)
    source_bands = (bands + shift + tilt * ramp).clamp(0, band_count - 1)
    return power @ torch.relu(1 - (bands[:, None] - source_bands[:, None]).abs())


def simulate_microphone(
    power: Tensor, gain_db: tuple[float, float], eq_db: float, warp_bands: float
) -> Tensor:
    """Return `power` with a random gain, frequency warp and equalizer for each example."""
    count, _, band_count = power.shape
    gain = db_to_power(sample_uniform(*gain_db, count, 1, 1))
    return warp_frequencies(power, warp_bands) * (gain * sample_equalizer(count, band_count, eq_db))


def compute_reverberation(power: Tensor, hop_s: float) -> Tensor:
    """Return the tail of each example in a room with an RT60 of 0.15 to 0.8 s."""
    count, times = len(power), torch.arange(power.shape[1])
    lags = times[:, None] - times
    decay_db = 60 * hop_s / sample_uniform(0.15, 0.8, count, 1, 1)  # per frame
    decay = db_to_power((-decay_db * lags).clamp(-150, 0))
    response = decay * (lags > 0) * (1 - db_to_power(-decay_db))
    return db_to_power(sample_uniform(-10, 3, count, 1, 1)) * (response @ power)


def _add_noise(power: Tensor, noise: Tensor, params: AugmentParams, signal_level: Tensor) -> None:
    snr = db_to_power(sample_uniform(*params.snr_db, len(power), 1, 1))
    noise_level = signal_level / snr * sample_bernoulli(params.noise_probability, len(power))
    power.addcmul_(noise, noise_level / (noise.mean((1, 2), keepdim=True) + 1))


def loop_offsets(offsets: Tensor) -> Tensor:
    """Return offsets [example, frame] that repeat 2 to 25 frames, as a trill or an alarm does."""
    count = len(offsets)
    return offsets % sample_uniform(2, 25, count, 1) + sample_uniform(-20, 20, count, 1)


def roll_bands(power: Tensor) -> Tensor:
    """Shift each example's bands circularly, up or down, by 8% to 42% of their count."""
    count, _, band_count = power.shape
    distances = sample_uniform(0.08, 0.42, count, 1) * band_count
    shifts = (distances * torch.randn(count, 1).sign()).long()
    source_bands = (torch.arange(band_count) + shifts) % band_count
    return power.gather(2, source_bands[:, None].expand_as(power))


def augment_audio(
    sampler: ExampleSampler,
    power: Tensor,
    offsets: Tensor,
    params: AugmentParams,
    hop_s: float,
    window_frame_count: int,
) -> Tensor:
    """Return `power`, as if recorded by another microphone in another room.

    Args:
        offsets: [example, frame], in frames from each example's center. The last
            `window_frame_count` are the window, and the others warm up the normalization.
    """
    count, frame_count = offsets.shape
    dry = power[: round(params.reverb * count)]
    dry += compute_reverberation(dry, hop_s)
    level, band_count = power[:, -window_frame_count:].mean((1, 2), keepdim=True), power.shape[2]
    if sampler.is_negative.any():
        negatives = sampler.sample_examples(count, sampler.is_negative)
        _add_noise(power, sampler.read_audio(negatives, offsets.roll(1, 0)), params, level)
    noise = sampler.sample_background(sampler.sample_examples(count), frame_count)
    _add_noise(power, noise * sample_equalizer(count, band_count, 2 * params.eq_db), params, level)
    return simulate_microphone(power, params.gain_db, params.eq_db, params.warp_bands)


def _rotate_samples(samples: Tensor, max_angle_deg: float) -> Tensor:
    """Rotate each example about a random axis."""
    count = len(samples)
    axes = torch.nn.functional.normalize(torch.randn(count, 1, 3), dim=2)
    vectors = axes * sample_uniform(0, math.radians(max_angle_deg), count, 1, 1)
    rotations: Tensor = torch.linalg.matrix_exp(torch.linalg.cross(vectors, torch.eye(3)[None]))
    return (samples.reshape(count, -1, 3) @ rotations).view(samples.shape)


def augment_motion(
    sampler: ExampleSampler, examples: Tensor, offsets: Tensor, params: AugmentParams
) -> Tensor:
    """Return the examples' IMU samples at `offsets`, with random gain, noise and rotation."""
    samples = sampler.read_motion(examples, offsets)
    count, means = len(samples), samples.mean(1, keepdim=True)
    gain_db = sample_uniform(*params.gain_db, count, 1, 1) + sample_uniform(-2, 2, count, 1, 2)
    gain = db_to_power(gain_db / 2).repeat_interleave(3, dim=2)
    noise = torch.randn_like(samples) * sample_uniform(0, 8, count, 1, 1)
    return _rotate_samples(means + (samples - means) * gain + noise, params.tilt_deg)


def mask_features(features: Tensor, max_fraction: float) -> Tensor:
    """Zero a random range of frames and one of features, each up to `max_fraction` of its axis."""
    count, frame_count, feature_count = features.shape

    def sample_mask(size: int) -> Tensor:
        center = sample_uniform(0, size, count, 1)
        half_width = sample_uniform(0, max_fraction * size / 2, count, 1)
        return (torch.arange(size) - center).abs() >= half_width

    return features * (sample_mask(frame_count)[:, :, None] & sample_mask(feature_count)[:, None])


def perturb_features(features: Tensor, params: AugmentParams) -> Tensor:
    """Add noise to each of a sensor's features, and a third as much to each over a whole window."""
    offsets = torch.randn(len(features), 1, features.shape[2])
    return features + params.feature_noise * (torch.randn_like(features) + offsets / 3)
