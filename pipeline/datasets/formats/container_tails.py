"""Inspects the bytes after the last packet that FFmpeg reads, which it ignores without an error.

FFmpeg stops at the length in a WAV or AIFF header, although a recorder that loses power leaves that
length stale. It also stops where a chained Ogg file changes its codec, rate or channel count.
"""

import os
import re
from functools import partial
from typing import BinaryIO, NamedTuple

READ_SIZE_BYTES = 1 << 18  # at least four Ogg pages
MAX_PADDING_BYTES = 512  # after the last chunk
CHUNK_HEADER = re.compile(rb"\0?([ -~]{4})(.{4})", re.DOTALL)  # a pad byte, an ID and a size
APPENDED_TAG = re.compile(rb"\0?(ID3[\2-\4]|APETAGEX|LYRICSBEGIN)")
OGG_PAGE, OGG_FIRST_PAGE, OGG_HEADER_BYTES = b"OggS\0", b"OggS\0\2", 27  # RFC 3533, section 6


class Tail(NamedTuple):
    """What follows a container's last packet. By default it is metadata, padding or nothing."""

    container_offset: int | None = None  # of a concatenated container
    samples_offset: int | None = None  # of samples that the header's length excludes
    is_truncated: bool = False


def inspect_ogg_tail(file: BinaryIO, page_offset: int) -> Tail:
    """Follow the pages from `page_offset` to the next chained stream, or the end of the file."""
    file.seek(page_offset)
    content = file.read(READ_SIZE_BYTES)
    if (index := content.find(OGG_FIRST_PAGE, 1)) > 0:
        return Tail(container_offset=page_offset + index)
    page = content[max(content.rfind(OGG_PAGE), 0) :]
    segment_count = sum(page[OGG_HEADER_BYTES - 1 : OGG_HEADER_BYTES])
    page_size = OGG_HEADER_BYTES + segment_count + sum(page[OGG_HEADER_BYTES:][:segment_count])
    return Tail(is_truncated=len(content) < READ_SIZE_BYTES and len(page) < page_size)


def inspect_chunk_tail(file: BinaryIO, data_end: int) -> Tail:
    """Classify the bytes of a WAV or AIFF file from `data_end`, where its header ends the audio."""
    offset, file_size = data_end, file.seek(0, os.SEEK_END)
    while file_size - offset > MAX_PADDING_BYTES:
        file.seek(offset)
        if APPENDED_TAG.match(header := file.read(9)):
            break
        if chunk := CHUNK_HEADER.match(header):
            if chunk[1] in (b"RIFF", b"FORM"):
                return Tail(container_offset=offset + chunk.start(1))
            sizes = int.from_bytes(chunk[2], "little"), int.from_bytes(chunk[2], "big")
            if (chunk_end := offset + chunk.end() + min(sizes)) <= file_size:
                offset = chunk_end
                continue
        blocks = iter(partial(file.read, READ_SIZE_BYTES), b"")
        if offset == data_end and any(block.strip(b"\0") for block in blocks):
            return Tail(samples_offset=offset)
        break
    return Tail()
