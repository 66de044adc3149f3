"""Encodes an excerpt of a signal compactly, for a browser to display or play."""

import base64
import io
from collections.abc import Sequence

import numpy as np
import soundfile
import soxr
from matplotlib.image import imsave
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from pipeline.params.sensors import Channel

MP3_RATES_HZ = (8000, 16000, 24000, 32000, 48000)
TARGET_PEAK, MAX_GAIN = 0.7, 30
FRAME_S, DYNAMIC_RANGE_DB, IMAGE_WIDTH, IMAGE_HEIGHT = 0.025, 70, 240, 96  # of a spectrogram
MAX_TRACE_POINT_COUNT = 300


def _format_data_url(media_type: str, content: io.BytesIO) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content.getvalue()).decode()}"


def _convert_to_float(signal: NDArray[np.int16]) -> NDArray[np.float64]:
    return np.asarray((signal[:, 0] - signal.mean()) / 2**15)


def encode_mp3(signal: NDArray[np.int16], rate_hz: int) -> str:
    """Return a data URL of a signal [time, 1], peak-normalized so that a quiet one is audible."""
    audio, content = _convert_to_float(signal), io.BytesIO()
    audio *= TARGET_PEAK / max(np.abs(audio).max(), TARGET_PEAK / MAX_GAIN)
    mp3_rate_hz = next(candidate for candidate in MP3_RATES_HZ if candidate >= rate_hz)
    soundfile.write(content, soxr.resample(audio, rate_hz, mp3_rate_hz), mp3_rate_hz, format="MP3")
    return _format_data_url("audio/mpeg", content)


def render_spectrogram(signal: NDArray[np.int16], rate_hz: int) -> str:
    """Return a JPEG data URL. Time is horizontal, and frequency is linear up to `rate_hz` / 2."""
    length = round(FRAME_S * rate_hz)
    frames = sliding_window_view(np.pad(_convert_to_float(signal), length // 2 + 1), length)
    frames = frames[np.linspace(0, len(frames) - 1, IMAGE_WIDTH).astype(int)]
    power = np.abs(np.fft.rfft(frames * np.hanning(length), 8 * IMAGE_HEIGHT * 2)[:, 1:]) ** 2
    levels_db = 10 * np.log10(power.reshape(IMAGE_WIDTH, IMAGE_HEIGHT, -1).mean(axis=2) + 1e-12)
    max_db, content = max(levels_db.max(), -30), io.BytesIO()
    imsave(content, levels_db.T[::-1], max_db - DYNAMIC_RANGE_DB, max_db, "magma", "jpeg")
    return _format_data_url("image/jpeg", content)


def downsample_channels(
    signal: NDArray[np.int16], channels: Sequence[Channel]
) -> dict[str, list[int]]:
    """Return the samples [time] of the first three channels of a signal, by name."""
    rows = signal[:: -(-len(signal) // MAX_TRACE_POINT_COUNT)].T.tolist()
    return {channel.name: row for channel, row in zip(channels[:3], rows, strict=False)}
