"""Seeded mutations of a file, like those from a bad SD card, a truncated download or an editor."""

import random
import re
import struct
from collections.abc import Callable, Iterator

INTEGERS = (0, 1, 2, 3, 8, 16, 127, 128, 255, 256, 4097, 65535, 2**20, 2**31 - 1, 2**31, 2**32 - 1)
FLOATS = (float("nan"), float("inf"), -1, 3e38, -3e38, 1e-45, 1e-20, 1e20)
NUMBERS = (
    b"0 -1 1 2 0.5 1e-320 1e-9 1e9 1e18 1e160 1e308 -1e308 1e999 nan NaN Infinity .inf".split()
)
VALUES = [
    *NUMBERS,
    *b'null true [] {} [[]] [1,2] {"a":1} "" "x" "\\ud800" "\\u0000" "a\\nb"'.split(),
    *b".. / . ( *a &a".split(),
    *b"!!int !!float !!bool !!binary !!set !!timestamp !!omap << 0x_ 0o9 _ 25:61:61".split(),
    *(b"2026-13-45", b"0001-01-01T00:00:00+23:59", b"a{99999999999}", b"9" * 400, b"9" * 5000),
    *(b"1:" * 200 + b"1", b"x" * 300, b"[" * 100, "²٣İß\N{LINE SEPARATOR}".encode(), b""),
]
SPECIAL_CHARACTERS = [
    *(bytes([byte]) for byte in b"\0\t\n\r \"',;:#-[]{}\\/?\x1b\x80\xc3\xff"),
    b"\xef\xbb\xbf",
]
TOKEN = re.compile(rb'"[^"\n]*"|[\w.+-]+')
Mutator = Callable[[bytes, int, random.Random], bytes]


def _overwrite_aligned(content: bytes, offset: int, value: bytes) -> bytes:
    offset -= offset % len(value)
    return content[:offset] + value + content[offset + len(value) :]


def _mutate_token(content: bytes, offset: int, rng: random.Random) -> bytes:
    """Replace a token, or insert a value before it."""
    start = content.rfind(b" ", max(offset - 8, 0), offset) + 1 or offset
    if not (match := TOKEN.search(content, start)):
        return content
    existing_tokens = TOKEN.findall(content[:2000]) or SPECIAL_CHARACTERS
    value = rng.choice(rng.choice([NUMBERS, VALUES, VALUES, existing_tokens]))
    replacement = rng.choice([value, value, value, b'"%s"' % value, b"%s %s" % (value, match[0])])
    return content[: match.start()] + replacement + content[match.end() :]


def _mutate_line(content: bytes, offset: int, rng: random.Random) -> bytes:
    """Delete a line, or repeat it."""
    start = content.rfind(b"\n", 0, offset) + 1
    end = content.find(b"\n", offset) + 1 or len(content)
    return content[:start] + content[start:end] * rng.choice([0, 0, 2, 20]) + content[end:]


def _insert_character(content: bytes, offset: int, rng: random.Random) -> bytes:
    return content[:offset] + rng.choice(SPECIAL_CHARACTERS) + content[offset:]


def _create_overwriter(sample_value: Callable[[random.Random], bytes]) -> Mutator:
    return lambda content, offset, rng: _overwrite_aligned(content, offset, sample_value(rng))


COMMON_MUTATORS: list[Mutator] = [
    lambda content, offset, rng: content[:offset],
    lambda content, offset, rng: content[:offset] + content[offset + rng.randint(1, 16) :],
    _create_overwriter(lambda rng: rng.randbytes(1)),
]
TEXT_MUTATORS = [_mutate_token] * 8 + [_mutate_line] * 2 + [_insert_character] * 3
BINARY_MUTATORS = [
    _create_overwriter(lambda rng: struct.pack("<I", rng.choice(INTEGERS))),
    _create_overwriter(lambda rng: struct.pack(">I", rng.choice(INTEGERS))[-2:]),
    _create_overwriter(lambda rng: struct.pack("<f", rng.choice(FLOATS))),
    _create_overwriter(lambda rng: bytes([rng.choice(INTEGERS) % 256])),
] * 3


def generate_mutations(original: bytes, count: int, seed: int = 0) -> Iterator[bytes]:
    """Yield copies with up to four mutations. Many are near an end, where formats store sizes."""
    rng = random.Random(seed)
    mutators = COMMON_MUTATORS + (BINARY_MUTATORS if b"\0" in original else TEXT_MUTATORS)
    for _ in range(count):
        content = original
        for _ in range(rng.choice([1, 1, 1, 2, 2, 4])):
            size = len(content) + 1
            uniform, near_start = rng.randrange(size), rng.randrange(min(size, 128))
            offset = rng.choice([*[uniform] * 3, *[near_start] * 2, size - 1 - near_start])
            content = rng.choice(mutators)(content, offset, rng)
        yield content
