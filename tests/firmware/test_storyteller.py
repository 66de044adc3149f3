"""The storyteller's host build."""

import re
import textwrap
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pytest

from pipeline.language.bindings import SamplingSettings, TextGenerator
from support.host_firmware import build_language_app, run_program, write_script
from support.language_models import MODEL_PARAMS, create_small_model
from support.screen_text import PANEL_SIZES, assert_shows, read_screen

SUMMARY_PATTERN = re.compile(
    r"\n\[(\d+) tokens at \S+ a second; temperature \S+, top-p \S+, seed (\d+)\]\n"
)
ROW_COUNT, COLUMN_COUNT = 25, 28
GLYPH_HEIGHT, GLYPH_WIDTH = 11, 6

get_model = cache(create_small_model)


@pytest.fixture(scope="module")
def program_path(tmp_path_factory):
    return build_language_app("storyteller", tmp_path_factory.mktemp("storyteller"))


@pytest.fixture
def run_storyteller(program_path, tmp_path):
    def run_storyteller(*script, model=None, options=(), expected_status=0):
        model_path = tmp_path / "model.bin"
        model_path.write_bytes(get_model("gru") if model is None else model)
        result = run_program(program_path, model_path, *options, *write_script(tmp_path, script))
        assert result.returncode == expected_status, result.stdout + result.stderr
        return result.stdout

    return run_storyteller


@pytest.fixture
def capture_glyphs(run_storyteller, tmp_path):
    def capture_glyphs(*script):
        """Return the story area of the display, as booleans of shape [row, column, pixel]."""
        run_storyteller(*script, options=["--display", tmp_path / "a.png"])
        pixels = plt.imread(tmp_path / "a.png")[30:, 3:, 0] > 0.5
        pixels = pixels[: GLYPH_HEIGHT * ROW_COUNT, : GLYPH_WIDTH * COLUMN_COUNT]
        glyphs = pixels.reshape(ROW_COUNT, GLYPH_HEIGHT, COLUMN_COUNT, GLYPH_WIDTH)
        return glyphs.swapaxes(1, 2).reshape(ROW_COUNT, COLUMN_COUNT, -1)

    return capture_glyphs


def create_display_script(text):
    """Return a script that leaves only `text` on the display."""
    return f"0 type tell {text}", "0 type stop"


def parse_stories(output):
    """Return the text, token count and seed of each story."""
    parts = SUMMARY_PATTERN.split(output.partition("type: tell Once upon a time\n")[2])
    return [(parts[i], int(parts[i + 1]), int(parts[i + 2])) for i in range(0, len(parts) - 1, 3)]


def generate_reference_text(model, prompt, sampling, token_count):
    generator = TextGenerator(model)
    generator.start_text(prompt, sampling)
    return prompt + "".join(generator.generate_pieces(token_count))


@pytest.mark.parametrize("kind", MODEL_PARAMS)
def test_storyteller_output_matches_pipeline(run_storyteller, kind):
    model, prompt, seed = get_model(kind), 'Élise %s said "北京"', 2**32 - 1
    lines = "temperature 0.7", "top-p 0.8", f"seed {seed}", "tokens 60", f"tell {prompt}"
    output = run_storyteller(*(f"0 type {line}" for line in lines), model=model)
    expected = generate_reference_text(model, prompt, SamplingSettings(0.7, 0.8, seed), 60)
    assert parse_stories(output) == [(expected, 60, seed)]
    assert "match the PC's with the vector kernels" in output


def test_story_starts_at_boot_and_its_seed_reproduces_it(run_storyteller):
    ((text, token_count, seed),) = parse_stories(run_storyteller())
    assert token_count == 512
    output = run_storyteller(f"0 type seed {seed}", "0 type tell")
    assert parse_stories(output) == [(text, token_count, seed)]


@pytest.mark.parametrize("action", ["press 1", "touch 40 15"])
def test_control_stops_story_then_starts_another(run_storyteller, tmp_path, action):
    script = "0 type tell The watch", f"1 {action}", f"2 {action}"
    output = run_storyteller(*script, options=["--display", tmp_path / "a.png"])
    (_, stopped_token_count, first_seed), (text, token_count, second_seed) = parse_stories(output)
    assert stopped_token_count < 120 and token_count == 512 and first_seed != second_seed
    assert text.startswith("The watch")


def test_invalid_commands_are_rejected_and_change_nothing(run_storyteller):
    lines = ["temperature nan", "temperature -1", "temperature", "top-p 0", "top-p 1x", "seed 1.5"]
    lines += ["seed 4294967296", "tokens 0", "tell \udcff", "tell \x01", "Once upon a time"]
    script = [f"{time_s} type {line}" for time_s, line in enumerate(lines)]
    output = run_storyteller("0 type seed 7", "0 type tokens 9", *script, "20 type tell")
    assert output.count("refused: ") == len(lines)
    model = get_model("gru")
    expected = generate_reference_text(model, "", TextGenerator(model).get_default_sampling(7), 9)
    assert parse_stories(re.sub("refused: .*\n", "", output)) == [(expected, 9, 7)]


def test_model_is_loaded_into_fastest_memory_that_fits(run_storyteller):
    model = get_model("transformer")
    memory = TextGenerator(model).memory_requirements
    file_bytes, state_bytes, cache_bytes = memory.file_bytes, memory.state_bytes, memory.cache_bytes
    assert file_bytes > cache_bytes > 0
    total_bytes = file_bytes + state_bytes + cache_bytes
    reserved_ram_bytes, reserved_psram_bytes = 40 << 10, 64 << 10
    script, stories = ("0 type seed 1", "0 type tokens 30", "0 type tell"), set()
    for ram_bytes, psram_bytes, expected_regions in [
        (total_bytes, 0, "internal internal internal"),
        (file_bytes + state_bytes, cache_bytes, "internal internal PSRAM"),
        (file_bytes + state_bytes - 1, file_bytes, "PSRAM internal internal"),
        (0, total_bytes, "PSRAM PSRAM PSRAM"),
        (0, total_bytes - 1, "flash PSRAM PSRAM"),
    ]:
        options = [
            f"--ram={reserved_ram_bytes + ram_bytes}",
            f"--psram={reserved_psram_bytes + psram_bytes}",
        ]
        output = run_storyteller(*script, model=model, options=options)
        assert re.findall(r"bytes in (\w+)", output) == expected_regions.split()
        stories.add(*parse_stories(output))
    assert len(stories) == 1
    options = ["--ram=0", "--psram=0"]
    output = run_storyteller(*script, model=model, options=options, expected_status=1)
    assert "out of memory" in output


@pytest.mark.parametrize(
    ("corrupt_model", "message"),
    [
        (lambda model: b"", "not a language model"),
        (lambda model: b"\xff" * len(model), "not a language model"),
        (lambda model: model[:-1], "corrupt"),
        (lambda model: model[:-1] + bytes([model[-1] ^ 1]), "corrupt"),
    ],
)
def test_invalid_model_error_is_repeated(run_storyteller, corrupt_model, message):
    model = corrupt_model(get_model("gru"))
    assert run_storyteller("9 type tell", model=model, expected_status=1).count(message) == 3


def test_ascii_characters_have_distinct_glyphs(capture_glyphs):
    text = "".join(map(chr, range(33, 127)))
    glyphs = capture_glyphs(*create_display_script(text)).reshape(ROW_COUNT * COLUMN_COUNT, -1)
    assert len({glyph.tobytes() for glyph in glyphs[: len(text) + 1]}) == len(text) + 1
    assert not glyphs[len(text) :].any()


def test_non_ascii_characters_use_nearest_glyph(capture_glyphs):
    expected = capture_glyphs(*create_display_script("""Elise's "cafe"-? ?y"""))
    actual = capture_glyphs(*create_display_script("Élise’s “café”—北 🙂ÿ"))  # noqa: RUF001
    assert (actual == expected).all()


def test_rows_wrap_between_words_and_button_advances_page(capture_glyphs):
    rng = np.random.default_rng(0)
    text = " ".join("x" * length for length in rng.integers(1, COLUMN_COUNT + 1, 90))
    expected_rows = textwrap.wrap(text, COLUMN_COUNT)
    assert 2 * ROW_COUNT < len(expected_rows) < 3 * ROW_COUNT
    last_page_row = len(expected_rows) - ROW_COUNT
    for press_count, first_row in enumerate([last_page_row, 0, ROW_COUNT, last_page_row, 0]):
        presses = (f"{1 + i} press 2" for i in range(press_count))
        glyphs = capture_glyphs(*create_display_script(text), *presses)
        rows = ["".join(" x"[int(glyph.any())] for glyph in row).rstrip() for row in glyphs]
        assert rows == expected_rows[first_row : first_row + ROW_COUNT]


def test_display_shows_end_of_long_story(run_storyteller, capture_glyphs):
    script = "0 type seed 3", "0 type tokens 9000", "0 type tell"
    ((text, *_),) = parse_stories(run_storyteller(*script))
    suffix = "".join(text.split())[-20:]
    glyphs = capture_glyphs(*script).reshape(ROW_COUNT * COLUMN_COUNT, -1)
    last_glyphs = [glyph for glyph in glyphs if glyph.any()][-len(suffix) :]
    assert (capture_glyphs(*create_display_script(suffix))[0, : len(suffix)] == last_glyphs).all()


@pytest.mark.parametrize("board_name", PANEL_SIZES)
def test_story_and_error_fit_every_panel(run_storyteller, tmp_path, board_name):
    options = f"--board={board_name}", "--display", (path := tmp_path / "a.png")
    words = [f"word{index}" for index in range(200)]
    script = create_display_script(" ".join(words))
    run_storyteller(*script, "1 press 2", options=options)
    title, *first_page = read_screen(path, board_name)
    run_storyteller(*script, "1 press 2", "2 press 2", options=options)
    shown_words = " ".join(first_page + read_screen(path, board_name)[1:]).split()
    assert title == "tell | page" and len(first_page) >= 15
    assert shown_words[:50] == words[:50]

    run_storyteller("0 type tell", options=options)
    assert re.fullmatch(r"\d+ (tokens, \d+ a second|at \d+/s)", read_screen(path, board_name)[-1])
    output = run_storyteller("1 type tell", model=b"?", options=options, expected_status=1)
    assert_shows(read_screen(path, board_name), re.search("error: (.*)", output)[1])
