"""Decodes the audio track of a media file with FFmpeg, to the end of the file.

FFmpeg identifies the format from the content. Error messages and warnings give the cause, and the
caller adds the file's name.
"""

import errno
import io
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import av
from av.codec.context import Flags2
from av.container import InputContainer

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats.container_tails import (
    APPENDED_TAG,
    Tail,
    inspect_chunk_tail,
    inspect_ogg_tail,
)

AUDIO_RATES_HZ, MAX_CHANNEL_COUNT = range(1000, 768_001), 64
DEMUXER_OPTIONS = {
    # Only self-contained formats, and no protocol: a playlist or a reference cannot be followed.
    "format_whitelist": "aac,aiff,amr,asf,au,avi,caf,flac,ircam,matroska,mov,mp3,nistsphere,ogg,"
    "voc,w64,wav,wv",
    "protocol_whitelist": "none",
    # Decoded frames give the stream's parameters. Probing for them takes 3 ms per file.
    "probesize": "32",
    "max_probe_packets": "1",
}
# A smaller difference between timestamps is jitter or encoder delay. FLAC has neither.
TIMESTAMP_TOLERANCE_S, ROUNDING_TOLERANCE_S = 0.1, 0.005
MAX_GAP_S = 60  # a larger jump is a discontinuity of the timestamps, not lost audio
MAX_DEMUX_ERROR_COUNT = 10_000
PCM_PACKET_BLOCK_COUNT = 4096


class _InputFile:
    """Returns an error code for a seek to a corrupt offset, since PyAV prints an exception."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.read, self.tell = file, file.read, file.tell
        self.name = getattr(file, "name", "")  # its suffix helps to identify a very short file

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        try:
            return self.file.seek(offset, whence)
        except OSError, ValueError:
            return -errno.EINVAL


@contextmanager
def open_audio_stream(
    file: BinaryIO, offset: int = 0
) -> Iterator[tuple[InputContainer, av.AudioStream]]:
    """Open the main audio track of the container that starts at byte `offset`.

    Given a file object, FFmpeg never interprets the file's name as a URL or a pattern.

    Raises:
        PipelineError: The format is not supported, or the file has no audio track.
    """
    file.seek(0)
    options = DEMUXER_OPTIONS | {"skip_initial_bytes": str(offset)}
    try:
        container = av.open(_InputFile(file), "r", container_options=options)
    except av.FFmpegError as error:
        raise PipelineError(
            "not readable as audio: the format is unsupported, or its header is missing or corrupt"
        ) from error
    with container:
        stream = container.streams.best("audio")
        if not isinstance(stream, av.AudioStream) or (codec := stream.codec_context) is None:
            raise PipelineError("has no audio track in a supported codec")
        require_within_limits(codec.channels, codec.sample_rate or AUDIO_RATES_HZ[0])
        yield container, stream


def require_within_limits(channel_count: int, rate_hz: int) -> None:
    """Raise PipelineError if `channel_count` or `rate_hz` is outside the documented limits."""
    if rate_hz not in AUDIO_RATES_HZ or channel_count > MAX_CHANNEL_COUNT:
        raise PipelineError(
            f"has {channel_count} channel(s) at {rate_hz:,} Hz, expected at most "
            f"{MAX_CHANNEL_COUNT} channels at {AUDIO_RATES_HZ[0]:,} to {AUDIO_RATES_HZ[-1]:,} Hz"
        )


def get_declared_duration_s(container: InputContainer, stream: av.AudioStream) -> float | None:
    """Return the duration in the header, or None if FFmpeg has only an estimate."""
    if container.duration_estimation_method != "stream" or container.format.name == "ogg":
        return None
    if stream.duration:
        return float(stream.duration * stream.time_base)
    return container.duration and container.duration / av.time_base


def decode_frames(file: BinaryIO, on_warning: Callable[[str], None]) -> Generator[av.AudioFrame]:
    """Yield the frames of every concatenated container in `file`. Their formats can differ.

    Args:
        on_warning: Called with a one-line description of each container's defect, if it has one.

    Raises:
        PipelineError: As `open_audio_stream`, or no frame can be decoded.
    """
    offset: int | None = 0
    while offset is not None:
        try:
            with open_audio_stream(file, offset) as (container, stream):
                decoder = _ContainerDecoder(file, container, stream)
                yield from decoder.decode_frames()
                warning = decoder.describe_defect()
        except PipelineError as error:
            if not offset:
                raise
            on_warning(f"truncated: the data from byte {offset:,} is skipped ({error})")
            return
        if warning:
            on_warning(warning)
        next_offset = decoder.tail.container_offset
        offset = next_offset if next_offset and next_offset > offset else None


class _ContainerDecoder:
    """Decodes one container. A corrupt packet becomes silence, so later times stay correct."""

    def __init__(self, file: BinaryIO, container: InputContainer, stream: av.AudioStream) -> None:
        self.file, self.container, self.stream = file, container, stream
        self.is_pcm = stream.codec_context.name.startswith("pcm_")
        if (container.format.name, stream.codec_context.name) == ("caf", "alac"):
            # The last packet already excludes the padding that FFmpeg would remove from it.
            stream.codec_context.flags2 |= Flags2.skip_manual
        is_flac = container.format.name == "flac"
        self.tolerance_s = ROUNDING_TOLERANCE_S if is_flac else TIMESTAMP_TOLERANCE_S
        self.tail = Tail()
        self.duration_s = 0.0  # of the frames so far
        self.end_s = 0.0  # the largest timestamp so far, in any stream
        self.first_gap_s: float | None = None
        self.has_error = False  # since the last frame

    def decode_frames(self) -> Iterator[av.AudioFrame]:
        expected_s = None
        for packet in self._read_packets():
            try:
                frames = self.stream.codec_context.decode(packet)
            except av.FFmpegError:
                self.has_error |= packet is None or not APPENDED_TAG.match(bytes(packet))
                continue
            for frame in frames:
                if not frame.rate:
                    continue
                time_s = (expected_s or 0) if frame.time is None else frame.time
                gap_s = 0 if expected_s is None else time_s - expected_s
                frame_s = frame.samples / frame.rate
                if self.has_error or self.tolerance_s < gap_s < MAX_GAP_S:
                    yield from self._fill_gap(frame, gap_s)
                self.duration_s += frame_s
                # After a rate change in a raw stream, timestamps still advance at the first rate.
                step_s = frame.duration * float(frame.time_base or 0)
                expected_s = time_s + max(frame_s, step_s)
                yield frame
        if not self.duration_s:
            raise PipelineError("has no audio samples that can be decoded")
        self.end_s = max(self.end_s, self.duration_s, expected_s or 0)

    def describe_defect(self) -> str | None:
        """Return a warning about the frames that `decode_frames` has yielded."""
        decoded = f"{self.duration_s:.2f} s"
        declared_s = get_declared_duration_s(self.container, self.stream)
        if self.first_gap_s is not None:
            return f"corrupt: audio is missing at {self.first_gap_s:.2f} s, of {decoded}"
        if declared_s and self.end_s < declared_s - self.tolerance_s:
            return f"truncated: decoded {decoded} of the {declared_s:.2f} s in its header"
        # FFmpeg discards a WAV header's length if it is 0, or beyond the end of the file.
        has_no_length = self.is_pcm and self.container.format.name == "wav" and not declared_s
        if has_no_length or self.tail.samples_offset:
            return f"truncated: its header has the wrong length; decoded all {decoded} in the file"
        is_complete = declared_s and abs(self.duration_s - declared_s) < ROUNDING_TOLERANCE_S
        if (self.has_error and not is_complete) or self.tail.is_truncated:
            return f"truncated: the data after {decoded} is incomplete"
        return None

    def _read_packets(self) -> Iterator[av.Packet[Any] | None]:
        """Yield the audio packets, then any samples beyond the header's length, then None."""
        last_packet, stream_index = None, self.stream.index
        for packet in self._demux_packets():
            if packet.stream_index != stream_index:
                end = (packet.pts or 0) + (packet.duration or 0)
                self.end_s = max(self.end_s, end * float(packet.time_base or 0))
            elif packet.size:
                yield (last_packet := packet)
        if last_packet is not None:
            yield from self._read_tail(last_packet.pos or 0, last_packet.size)
            self.has_error |= last_packet.is_corrupt
        is_truncated = self.has_error and self.tail.container_offset is None
        self.has_error = False
        yield None  # flushes the decoder
        self.has_error = is_truncated

    def _demux_packets(self) -> Iterator[av.Packet[Any]]:
        """After invalid data, a demuxer can resynchronize. Any other error ends the container."""
        for _ in range(MAX_DEMUX_ERROR_COUNT):
            try:
                yield from self.container.demux()
                return
            except av.FFmpegError as error:
                self.has_error = True
                if not isinstance(error, av.InvalidDataError):
                    return

    def _read_tail(self, packet_offset: int, packet_size: int) -> Iterator[av.Packet[Any]]:
        format_name, block_size = self.container.format.name, self.stream.codec_context.block_align
        if format_name == "ogg":
            self.tail = inspect_ogg_tail(self.file, packet_offset)
        elif format_name in ("wav", "aiff") and block_size:
            self.tail = inspect_chunk_tail(self.file, packet_offset + packet_size)
            if self.tail.samples_offset:
                self.file.seek(self.tail.samples_offset - packet_size % block_size)
                while content := self.file.read(PCM_PACKET_BLOCK_COUNT * block_size):
                    yield av.Packet(content)

    def _fill_gap(self, next_frame: av.AudioFrame, gap_s: float) -> Iterator[av.AudioFrame]:
        self.has_error = False
        if self.first_gap_s is None:
            self.first_gap_s = self.duration_s
        require_within_limits(next_frame.layout.nb_channels, next_frame.rate)
        if gap_s < MAX_GAP_S and (sample_count := round(gap_s * next_frame.rate)) > 0:
            self.duration_s += gap_s
            for start in range(0, sample_count, next_frame.rate):
                size = min(next_frame.rate, sample_count - start)
                silence = av.AudioFrame("flt", next_frame.layout, size)
                silence.planes[0].update(bytes(silence.planes[0].buffer_size))
                silence.rate = next_frame.rate
                yield silence
