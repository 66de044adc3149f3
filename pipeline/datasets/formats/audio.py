"""Reads an audio file, a video's audio track or an Edge Impulse recording as mono samples.

Error messages and warnings give the cause, and the caller adds the file's name.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import av
import numpy as np
import soxr
from numpy.typing import NDArray

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats import edge_impulse
from pipeline.datasets.formats.audio_decoder import AUDIO_RATES_HZ as AUDIO_RATES_HZ
from pipeline.datasets.formats.audio_decoder import MAX_CHANNEL_COUNT as MAX_CHANNEL_COUNT
from pipeline.datasets.formats.audio_decoder import (
    decode_frames,
    open_audio_stream,
    require_within_limits,
)
from pipeline.datasets.formats.downmix import WINDOW_SAMPLE_COUNT, Downmixer, Floats

SUFFIXES = {
    *(".wav", ".wave", ".w64", ".rf64", ".flac", ".aif", ".aiff", ".aifc", ".au", ".caf", ".wv"),
    *(".mp3", ".ogg", ".oga", ".opus", ".m4a", ".aac", ".wma", ".amr", ".weba", ".mka"),
    *(".mp4", ".m4v", ".mov", ".3gp", ".3gpp", ".webm", ".mkv", ".avi"),
}
BLOCK_SAMPLE_COUNT = 8 * WINDOW_SAMPLE_COUNT
MAX_MAGNITUDE = 1e19  # of a sample, far below overflow
# The zero and the int16 scale factor of each of FFmpeg's sample formats.
SAMPLE_FORMATS = {
    "u8": (128, 256.0),
    "s16": (0, 1.0),
    "s32": (0, 2.0**-16),
    "flt": (0, 32768.0),
    "dbl": (0, 32768.0),
}
MIN_MEASURED_SIZE_BYTES, MIN_MEASURED_DURATION_S = 1 << 20, 12 * 3600


def stream_audio(
    path: Path, rate_hz: int | None = None, on_warning: Callable[[str], None] | None = None
) -> Iterator[Floats]:
    """Yield all of a file as mono blocks at the scale of int16, in constant memory.

    Args:
        rate_hz: The rate to resample to. By default it is the rate at the start of the file.
        on_warning: Called with one line if the file is truncated or corrupt, but partly readable.

    Raises:
        PipelineError: The file has no readable audio, or exceeds a limit.
    """
    blocks = _decode_mono_blocks(path, on_warning or (lambda _: None))
    for native_rate_hz, run in groupby(blocks, itemgetter(0)):
        rate_hz = rate_hz or native_rate_hz
        if native_rate_hz == rate_hz:
            yield from (block for _, block in run)
        else:
            resampler = soxr.ResampleStream(native_rate_hz, rate_hz, 1)
            yield from (resampler.resample_chunk(block) for _, block in run)
            yield resampler.resample_chunk(np.empty(0, np.float32), last=True)


def downmix_channels(samples: Floats) -> Floats:
    """Mix `samples` [time, channel] to mono at the same scale, exactly as a file's are mixed."""
    return Downmixer().mix_block(samples)


def read_native_rate_hz(path: Path) -> float:
    """Return the sample rate at the start of a file.

    Raises:
        PipelineError: The file has no readable audio.
    """
    if path.suffix.lower() in edge_impulse.SUFFIXES:
        return 1000 / edge_impulse.read_payload(path).interval_ms
    with path.open("rb") as file, closing(decode_frames(file, lambda _: None)) as frames:
        frame = next(frames)
        require_within_limits(frame.layout.nb_channels, frame.rate)
        return float(frame.rate)


def estimate_duration_s(path: Path) -> float:
    """Return a lower bound on the duration without decoding, to reject a long file early.

    A header's length can be wrong, so the file's size or its packets must confirm it. The bound is
    0 for a file that is malformed, or too short to be worth measuring.
    """
    if (size_bytes := path.stat().st_size) < MIN_MEASURED_SIZE_BYTES:
        return 0
    with (
        suppress(PipelineError, av.FFmpegError),
        path.open("rb") as file,
        open_audio_stream(file) as (container, stream),
    ):
        declared_s, codec = (container.duration or 0) / av.time_base, stream.codec_context
        if codec.name.startswith("pcm_") and codec.bit_rate:
            return min(declared_s, 8 * size_bytes / codec.bit_rate)
        if declared_s >= MIN_MEASURED_DURATION_S:
            durations = (packet.duration or 0 for packet in container.demux(stream))
            return float(sum(durations) * stream.time_base)
    return 0


def _decode_mono_blocks(
    path: Path, on_warning: Callable[[str], None]
) -> Iterator[tuple[int, Floats]]:
    """Yield the native rate in Hz and a block."""
    if path.suffix.lower() in edge_impulse.SUFFIXES:
        _, interval_ms, values = edge_impulse.read_payload(path)
        if interval_ms > 1:
            raise PipelineError(
                f"is sampled at {1000 / interval_ms:g} Hz, expected at least 1,000 Hz for audio"
            )
        yield round(1000 / interval_ms), downmix_channels(_to_bounded_floats(values))
        return
    with path.open("rb") as file, closing(decode_frames(file, on_warning)) as frames:
        for (rate_hz, layout, _), run in groupby(frames, _get_frame_format):
            require_within_limits(layout.nb_channels, rate_hz)
            downmixer = Downmixer()
            for block in _join_frames(run):
                yield rate_hz, downmixer.mix_block(_convert_frame(block))


def _get_frame_format(frame: av.AudioFrame) -> tuple[int, av.AudioLayout, str]:
    return frame.rate, frame.layout, frame.format.name


def _join_frames(frames: Iterable[av.AudioFrame]) -> Iterator[av.AudioFrame]:
    """Yield frames of BLOCK_SAMPLE_COUNT samples, and then the remainder."""
    fifo = av.AudioFifo()
    for frame in frames:
        frame.pts = None  # otherwise the FIFO requires consecutive timestamps
        fifo.write(frame)
        if fifo.samples >= BLOCK_SAMPLE_COUNT:
            yield from fifo.read_many(BLOCK_SAMPLE_COUNT)
    if remainder := fifo.read():
        yield remainder


def _convert_frame(frame: av.AudioFrame) -> Floats:
    """Return the samples [time, channel] at the scale of int16."""
    if (name := frame.format.packed.name) not in SAMPLE_FORMATS:
        raise PipelineError(f"has samples of type {name}, expected {', '.join(SAMPLE_FORMATS)}")
    array, (zero, scale) = frame.to_ndarray(), SAMPLE_FORMATS[name]
    samples = array.T if frame.format.is_planar else array.reshape(frame.samples, -1)
    samples = _to_bounded_floats(samples)
    samples -= zero
    samples *= scale
    return samples


def _to_bounded_floats(samples: NDArray[Any]) -> Floats:
    if samples.dtype.kind == "f" and not (np.abs(samples) < MAX_MAGNITUDE).all():
        raise PipelineError(f"has a sample that is NaN, or of magnitude {MAX_MAGNITUDE:g} or more")
    return samples.astype(np.float32, order="F")  # each channel is contiguous, for downmixing
