"""Fingerprints that identify copies of a recording: keys for lookup, and a sketch for verification.

The sketch is the sign of the whitened waveform. Whitening weights faint detail almost as much as
a loud tone, and two recordings of the same sound never have the same faint detail. A second
sketch, without whitening, follows the loudest sound, and so tells apart two over one background.
"""

import hashlib
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]

HOPS_PER_FRAME = 4
CHUNK_HOPS = 1024  # a long recording is analyzed in chunks, to bound memory
MARGIN_HOPS = 32  # context on either side of a chunk, which is more than any key spans
MIN_AUDIO_RATE_HZ = 1000


@dataclass(frozen=True)
class FingerprintConfig:
    """The analysis of one kind of signal, and the thresholds for calling two of them copies."""

    rate_hz: int  # of the sketch
    hop_length: int  # in samples at that rate
    band_hz: tuple[int, int]
    # Bins below this fraction of a frame's mean are not boosted: codecs fill them with noise.
    whitening_floor: float
    min_overlap_s: float
    min_frame_count: int  # of frames with a signal, summed over channels
    min_correlation: float  # of the sketches, frame by frame

    @property
    def frame_length(self) -> int:
        return HOPS_PER_FRAME * self.hop_length

    @property
    def bins(self) -> slice:
        return slice(*(round(hz * self.frame_length / self.rate_hz) for hz in self.band_hz))


# Audio keeps the band that survives a telephone's sample rate. Motion is oversampled, so that a
# shift by a fraction of a sensor sample is close to a whole number of sketch samples.
AUDIO_CONFIG = FingerprintConfig(
    8000, 128, (125, 3600), 0.4, min_overlap_s=0.8, min_frame_count=4, min_correlation=0.36
)
MOTION_CONFIG = FingerprintConfig(
    200, 32, (3, 21), 0, min_overlap_s=1.5, min_frame_count=6, min_correlation=0.4
)


@dataclass(frozen=True, eq=False, slots=True)
class Fingerprint:
    """About 4 kB for a second of audio, against 32 kB for its samples."""

    config: FingerprintConfig
    digest: bytes | None  # of the exact samples; None if they are constant
    keys: NDArray[np.uint32]  # [key], hashes that a copy probably has too
    key_hops: NDArray[np.int32]  # [key], the hop index of each key
    signs: NDArray[np.uint8]  # [channel, hop, hop_length / 8], the sketch as packed bits
    foreground_signs: NDArray[np.uint8]  # likewise, without whitening
    levels: NDArray[np.float16]  # [channel, hop], RMS within the band, in int16 steps

    @property
    def hop_count(self) -> int:
        return int(self.levels.shape[1])


def compute_fingerprint(signal: NDArray[np.int16], rate_hz: int) -> Fingerprint:
    """Return the fingerprint of `signal` [time, channel]: mono audio, or the axes of an IMU."""
    config = AUDIO_CONFIG if rate_hz >= MIN_AUDIO_RATE_HZ else MOTION_CONFIG
    if not (signal != signal[:1]).any():
        empty_keys = np.empty(0, np.uint32), np.empty(0, np.int32)
        signs, levels = np.empty((0, 0, 0), np.uint8), np.empty((0, 0), np.float16)
        return Fingerprint(config, None, *empty_keys, signs, signs, levels)

    digest = hashlib.sha256(f"{rate_hz} {signal.shape}".encode())
    digest.update(np.ascontiguousarray(signal).data)
    # Starting from zero keeps gravity, or any other offset, from ringing in the resampler.
    centered = np.subtract(signal, signal[0], dtype=np.float32)
    waveform = soxr.resample(centered, rate_hz, config.rate_hz, "LQ").T
    start_hops = range(0, waveform.shape[1] // config.hop_length + 1, CHUNK_HOPS)
    chunks = (_analyze_chunk(waveform, start_hop, config) for start_hop in start_hops)
    keys, hops, sketches, chunk_levels = zip(*chunks, strict=True)
    signs, foreground_signs = np.concatenate(sketches, axis=2)
    return Fingerprint(
        config,
        digest.digest(),
        np.concatenate(keys, dtype=np.uint32, casting="unsafe"),
        np.concatenate(hops, dtype=np.int32),
        signs,
        foreground_signs,
        np.concatenate(chunk_levels, axis=1, dtype=np.float16),
    )


def _analyze_chunk(
    waveform: Floats, start_hop: int, config: FingerprintConfig
) -> tuple[Integers, Integers, NDArray[np.uint8], Floats]:
    """Return the keys, key hops, sketches and levels of a chunk of `waveform` [channel, time]."""
    context_start = max(start_hop - MARGIN_HOPS, 0)
    context_end = start_hop + CHUNK_HOPS + MARGIN_HOPS
    context = waveform[:, context_start * config.hop_length : context_end * config.hop_length]
    spectra = _compute_stft(context, config)
    magnitudes = np.abs(spectra)
    floor = config.whitening_floor * magnitudes.mean(axis=-1, keepdims=True) + 1e-6
    whitened = _invert_stft(spectra * (1 / (magnitudes + floor)), config)
    if config is AUDIO_CONFIG:
        keys, hops = _hash_spectral_peaks(magnitudes[0])
    else:
        keys, hops = _hash_waveform_shapes(whitened)

    hops = hops + context_start
    is_in_chunk = (start_hop <= hops) & (hops < start_hop + CHUNK_HOPS)
    chunk = slice(start_hop - context_start, start_hop - context_start + CHUNK_HOPS)
    levels = np.linalg.norm(magnitudes[:, chunk], axis=-1) * (2 / config.frame_length)
    is_positive = whitened[:, chunk] > 0, _invert_stft(spectra, config)[:, chunk] > 0
    sketches = np.packbits(is_positive, axis=-1)
    return keys[is_in_chunk], hops[is_in_chunk], sketches, levels.astype(np.float32)


@cache
def _make_periodic_hann_window(length: int) -> Floats:
    return np.hanning(length + 1)[:-1].astype(np.float32)


def _compute_stft(waveform: Floats, config: FingerprintConfig) -> NDArray[np.complex64]:
    """Return the band's spectra [channel, hop, bin], each centered on the start of its hop."""
    padding, window = config.frame_length // 2, _make_periodic_hann_window(config.frame_length)
    padded = np.pad(waveform, ((0, 0), (padding, padding)), "edge" if waveform.size else "constant")
    frames = sliding_window_view(padded, config.frame_length, axis=1)[:, :: config.hop_length]
    spectra: NDArray[np.complex64] = fft.rfft(frames * window)
    return spectra[..., config.bins]


def _invert_stft(spectra: NDArray[np.complex64], config: FingerprintConfig) -> Floats:
    """Return the waveform [channel, hop, hop_length] by overlap-add, up to a constant gain."""
    channel_count, hop_count, _ = spectra.shape
    full_band = np.zeros((channel_count, hop_count, config.frame_length // 2 + 1), np.complex64)
    full_band[..., config.bins] = spectra
    frames = fft.irfft(full_band) * _make_periodic_hann_window(config.frame_length)
    frames = frames.reshape(channel_count, hop_count, -1, config.hop_length)
    waveform = np.zeros((channel_count, hop_count + HOPS_PER_FRAME, config.hop_length), np.float32)
    for offset in range(HOPS_PER_FRAME):
        waveform[:, offset : offset + hop_count] += frames[:, :, offset]
    return waveform[:, HOPS_PER_FRAME // 2 :][:, :hop_count]


def _find_local_maxima(values: Floats, radii: tuple[int, int]) -> tuple[Integers, Integers]:
    """Return the rows and columns of the positive values that are the largest within `radii`."""
    maxima = np.pad(values, [(radius, radius) for radius in radii])
    for radius in radii:  # doubling the width is several times faster than SciPy's maximum filter
        width, target_width = 1, 2 * radius + 1
        while width < target_width:
            step = min(width, target_width - width)
            maxima, width = np.maximum(maxima[:-step], maxima[step:]), width + step
        maxima = maxima.T
    return np.divmod(np.flatnonzero((values == maxima) & (values > 0)), values.shape[1])


def _hash_spectral_peaks(
    magnitudes: Floats, radii: tuple[int, int] = (3, 8), max_delay_hops: int = 8, fan_out: int = 3
) -> tuple[Integers, Integers]:
    """Hash each peak of a spectrogram [hop, bin] with two of its `fan_out` strongest neighbors.

    These are the landmarks of Wang (2003), as triples: pairs collide too often in a large dataset.
    """
    hops, bins = _find_local_maxima(magnitudes[1:-1], radii)
    hops += 1
    before, height, after = (magnitudes[hops + step, bins] for step in (-1, 0, 1))
    # The vertex of a parabola does not move with the frame grid, so it survives trimming.
    curvature = np.maximum(2 * height - before - after, 1e-6)
    times = hops + np.clip(0.5 * (after - before) / curvature, -1, 1)
    strength = height * (bins + 8)  # without this tilt, the lowest harmonics would be in every key

    neighbors = np.arange(len(hops))[:, None] + np.r_[-16:0, 1:17]  # [peak, neighbor]
    exists = (neighbors >= 0) & (neighbors < len(hops))
    neighbors *= exists
    delays = np.rint(times[neighbors] - times[:, None]).astype(np.int64)
    scores = np.where(exists & (np.abs(delays) <= max_delay_hops), strength[neighbors], 0)
    best = np.arange(len(hops))[:, None], np.argsort(-scores, kind="stable")[:, :fan_out]
    codes = bins[neighbors[best]] << 5 | delays[best] + max_delay_hops + 1
    codes = np.where(scores[best] > 0, codes, 0)

    low, high = np.sort(codes)[:, list(combinations(range(fan_out), 2))].T  # [pair, peak]
    keys = (bins << 26 | low << 13 | high) % (2**32 - 5)  # a prime modulus folds 34 bits into 32
    return keys[low > 0], np.broadcast_to(hops, keys.shape)[low > 0]


def _hash_waveform_shapes(
    whitened: Floats, radius: int = 8, bit_count: int = 22, stride: int = 5
) -> tuple[Integers, Integers]:
    """Hash the signs of a waveform [channel, hop, hop_length] around each of its extrema.

    A motion recording has too few spectral peaks to hash, but no codec has distorted its shape.
    """
    waveform = whitened.reshape(len(whitened), -1)
    margin = bit_count // 2 * stride
    channels, samples = _find_local_maxima(np.abs(waveform), (0, radius))
    is_inside = (samples >= margin) & (samples < waveform.shape[1] - margin)
    channels, samples = channels[is_inside], samples[is_inside]
    signs = waveform[channels[:, None], samples[:, None] + np.arange(-margin, margin, stride)] > 0
    return channels << bit_count | signs @ (1 << np.arange(bit_count)), samples // whitened.shape[2]
