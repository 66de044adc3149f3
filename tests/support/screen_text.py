"""Reads the text in a screenshot of the host firmware, by matching the font's glyphs exactly."""

import re
from functools import cache
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from numpy.typing import NDArray

from support.host_firmware import FIRMWARE

PANEL_SIZES = {  # width and height
    "ips147": (172, 320),
    "ips114": (135, 240),
    "ips096": (80, 160),
    "tdisplay": (170, 320),
}
TEXT_COLORS = 0x9098A0, 0xFFFFFF, 0x38D870, 0xFF5848, 0xFFD040
CELL_WIDTH, CELL_HEIGHT, MAX_SCALE = 6, 8, 4


@cache
def load_font() -> dict[int, str]:
    """Return each character by its cell, as 6 bits per scanline with the top one first."""
    source = (FIRMWARE / "components/ui/src/rasterizer.c").read_text()
    font = {}
    for index, glyph in enumerate(re.findall(r'"([0-9A-V]{7,8})"', source)):
        scanlines = "".join(f"{int(digit, 32):05b}0" for digit in glyph.ljust(CELL_HEIGHT, "0"))
        font[int(scanlines, 2)] = chr(ord(" ") + index)
    return font


def find_lines(mask: NDArray[np.bool_]) -> list[tuple[int, str]]:
    """Return the top and text of each strip that has only whole glyphs, and a letter or digit."""
    font, lines = load_font(), []
    padded = np.pad(mask, [(0, CELL_HEIGHT), (CELL_WIDTH, CELL_WIDTH)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (CELL_HEIGHT, CELL_WIDTH))
    weights = 2 ** np.arange(CELL_WIDTH * CELL_HEIGHT)[::-1].reshape(CELL_HEIGHT, CELL_WIDTH)
    for top in np.flatnonzero(windows.any(axis=(1, 2, 3))):
        cells = np.tensordot(windows[top], weights, 2)
        for phase in range(CELL_WIDTH):
            text = "".join(font.get(cell, "\0") for cell in cells[phase::CELL_WIDTH].tolist())
            if "\0" not in text and re.search(r"[^\W_]|\?", text):
                lines.append((int(top), text.strip()))
    return lines


def read_screen(path: Path, board: str) -> list[str]:
    """Return the lines from top to bottom. One with a cropped or overlapped glyph is left out."""
    pixels = (255 * plt.imread(path)[..., :3]).round() @ [65536, 256, 1]
    assert pixels.shape[::-1] == PANEL_SIZES[board]
    lines = set[tuple[int, str]]()
    for color in TEXT_COLORS:
        for scale in range(1, MAX_SCALE + 1):
            mask = (pixels == color)[::scale, ::scale]
            lines |= {(top * scale, text) for top, text in find_lines(mask)}
    return [text for _, text in sorted(lines)]


def assert_shows(lines: list[str], *expected_texts: str) -> None:
    """Assert that each text is in `lines`, wherever it is wrapped."""
    joined = "".join(lines).replace(" ", "")
    for text in expected_texts:
        assert text.replace(" ", "") in joined, f"{text!r} is not in {lines}"
