"""The ESP32-S3 drivers on simulated buses, and the CMake build options. Neither needs ESP-IDF."""

import re
import shutil
import subprocess
from functools import cache

import numpy as np
import pytest

from support.host_firmware import FIRMWARE
from support.paths import SUPPORT
from support.system_packages import require_program

STUB_DIRECTORY = SUPPORT / "drivers"
BOARD_DIRECTORY = FIRMWARE / "components/board"
FLAGS = ["-std=gnu11", "-O1", "-pthread", "-Wall", "-Werror", "-fno-sanitize-recover=all"]
FLAGS += ["-DHAS_WIFI=0", "-Wno-array-bounds"]  # unreachable code has -1 as the index of a GPIO
# The GPIOs that each XIAO board connects to a button, or to the output of another chip.
BUTTON_PINS = {"sense": [0], "ips147": [11, 42], "ips114": [43, 44, 11], "ips096": [43, 44]}
CHIP_OUTPUT_PINS = {
    "sense": {8, 41, 11, 12, 13, 14, 15, 16, 17, 18, 38, 47, 48},  # card, microphone, camera
    "ips147": {2, 41, 8, 44},  # microphone, IMU, card, touch
    "ips114": {2, 41},
    "ips096": {2, 41},
}
CUSTOM_PINS = {"PIN_SCK": 7, "PIN_MOSI": 9, "PIN_DISPLAY_SELECT": 3, "PIN_DISPLAY_DC": 4}
CUSTOM_PINS |= {"PIN_DISPLAY_RESET": 13, "PIN_BACKLIGHT": 12}


def format_sdkconfig(overrides):
    """Return sdkconfig.h for the custom board, with Kconfig's defaults apart from `overrides`."""
    kconfig = (BOARD_DIRECTORY / "boards/custom/Kconfig").read_text()
    defaults = dict(re.findall(r"config TINYML_(\w+)\s+int .*\s+range .*\s+default (.+)", kconfig))
    settings = defaults | CUSTOM_PINS | dict(overrides)
    return "".join(f"#define CONFIG_TINYML_{name} {value}\n" for name, value in settings.items())


def build_driver_test(directory, main_name, drivers, board="ips147", overrides=()):
    """Compile `drivers` with a test program. Every ESP-IDF header resolves to the stub idf.h."""
    source = "".join(path.read_text() for path in (BOARD_DIRECTORY / "src").iterdir())
    for name in re.findall(r'#include "((?:driver/|freertos/|esp_|sdmmc_).*)"', source):
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text('#include "idf.h"\n')
    (directory / "sdkconfig.h").write_text(format_sdkconfig(overrides))
    names = "include", "src", f"boards/{board}", "../tinyml/include"
    include_directories = directory, STUB_DIRECTORY, *(BOARD_DIRECTORY / name for name in names)
    includes = [f"-I{path}" for path in include_directories]
    driver_paths = [BOARD_DIRECTORY / f"src/{name}.c" for name in drivers]
    command = ["cc", *FLAGS, "-fsanitize=address,undefined", *includes, STUB_DIRECTORY / main_name]
    subprocess.run([*command, *driver_paths], cwd=directory, check=True)
    return directory / "a.out"


@pytest.fixture(scope="module")
def i2c_program(tmp_path_factory):
    drivers = ["capture", "imu", "lsm6ds3", "touch"]
    return build_driver_test(tmp_path_factory.mktemp("i2c"), "i2c_main.c", drivers)


@pytest.mark.parametrize(
    ("case", "rate_hz"),
    [
        *(("drift", 50), ("drift", 151), ("losses", 50), ("losses", 200)),
        *(("reopen", 50), ("touch", 0), ("fifo", 416), ("fifo", 833), ("fifo", 1666)),
    ],
)
def test_i2c_drivers_pass_on_simulated_bus(i2c_program, case, rate_hz):
    subprocess.run([i2c_program, case, str(rate_hz)], check=True, timeout=120)


@pytest.fixture(scope="module")
def build_board(tmp_path_factory):
    """A function from a board, and any Kconfig values, to the test program for its bus."""

    @cache
    def build_program(board, **overrides):
        bus = "parallel" if board == "tdisplay" else "spi"
        drivers = ["board", "display", "panel_commands", f"panel_{bus}"]
        drivers += ["sd_card"] if bus == "spi" else []
        directory = tmp_path_factory.mktemp(board)
        return build_driver_test(directory, f"{bus}_main.c", drivers, board, overrides)

    return build_program


ROTATED_PANEL = {"PANEL_WIDTH": 239, "PANEL_HEIGHT": 283, "PANEL_COLUMN_OFFSET": 1}
ROTATED_PANEL |= {"PANEL_ROW_OFFSET": 20, "PANEL_ROTATED": 1, "PANEL_BGR": 0, "PANEL_INVERTED": 1}


@pytest.mark.parametrize(
    ("board", "overrides", "size", "offset", "madctl", "is_inverted", "bus_mhz"),
    [
        ("ips147", {}, (172, 320), (34, 0), 0x48, False, 40),  # while cards are swapped
        ("ips114", {}, (135, 240), (52, 40), 0x00, True, 40),
        ("ips096", {}, (80, 160), (24, 0), 0xC8, False, 10),
        ("tdisplay", {}, (170, 320), (35, 0), 0x00, True, 16),
        ("custom", {}, (172, 320), (34, 0), 0x48, False, 40),
        ("custom", ROTATED_PANEL, (239, 283), (1, 20), 0x80, True, 40),
    ],
)
def test_display_driver_writes_frame_to_panel_memory(
    build_board, board, overrides, size, offset, madctl, is_inverted, bus_mhz
):
    (width, height), (left, top), rng = size, offset, np.random.default_rng(0)
    palette = rng.integers(0, 256, (16, 3), np.uint32)
    frame = rng.integers(0, 16, (height, width + width % 2), np.uint8)
    packed = frame[:, ::2] * 16 + frame[:, 1::2]
    stdin = (palette @ [65536, 256, 1]).astype(np.uint32).tobytes() + packed.tobytes()
    output = subprocess.check_output(build_board(board, **overrides), input=stdin)
    colors, expected = palette // [8, 4, 8] @ [2048, 32, 1], np.zeros((320, 240))
    expected[top : top + height, left : left + width] = colors[frame[:, :width]]
    np.testing.assert_array_equal(np.frombuffer(output[:-3], ">u2").reshape(320, 240), expected)
    assert list(output[-3:]) == [madctl, is_inverted, bus_mhz]


def read_pins(program, kind):
    return [*map(int, subprocess.check_output([program, kind]).split())]


@pytest.mark.parametrize("board", BUTTON_PINS)
def test_buttons_are_inputs_with_pull_ups(build_board, board):
    assert read_pins(build_board(board), "buttons") == BUTTON_PINS[board]


@pytest.mark.parametrize("image", BUTTON_PINS)
def test_image_drives_no_contended_pin_at_full_strength_on_any_xiao(build_board, image):
    driven_pins = set(read_pins(build_board(image), "pins"))
    assert driven_pins >= {7, 9}
    for board, button_pins in BUTTON_PINS.items():
        assert not driven_pins & {*button_pins, *CHIP_OUTPUT_PINS[board]}, board


@pytest.fixture
def configure(tmp_path, monkeypatch):
    """A function that reconfigures one build directory, and returns CMake's output."""
    monkeypatch.delenv("SDKCONFIG_DEFAULTS", raising=False)
    for task in ("birds", "kws", "motion"):
        (tmp_path / "main/model" / task).mkdir(parents=True)
        (tmp_path / "main/model" / task / "task.c").touch()
    for task in ("dogberry", "stories"):
        (tmp_path / "language/model" / task).mkdir(parents=True)
        (tmp_path / "language/model" / task / "model.bin").touch()
    shutil.copy(FIRMWARE / "choices.cmake", tmp_path)
    lines = ["cmake_minimum_required(VERSION 3.16)", "include(options.cmake)", "project(a NONE)"]

    def run_cmake(option="", menu="", project="."):
        directory = tmp_path / project
        shutil.copy(FIRMWARE / project / "options.cmake", directory)
        (directory / "CMakeLists.txt").write_text("\n".join(lines))
        if menu:
            (directory / "sdkconfig").write_text(f"CONFIG_TINYML_{menu}=y\n")
        definitions = [f"-DTINYML_{option}"] if option else []
        command = [require_program("cmake"), "-S.", "-Bbuild", *definitions]
        result = subprocess.run(command, cwd=directory, capture_output=True, text=True)
        if result.returncode:  # idf.py also deletes the cache after an error
            (directory / "build/CMakeCache.txt").unlink()
        return " ".join((result.stdout + result.stderr).split())

    return run_cmake


def test_build_options_follow_latest_change(configure):
    for option, menu, expected in [
        ("", "", "board=sense app=detect task=kws wifi=0"),
        ("BOARD=ips147", "BOARD_SENSE", "board=ips147"),
        ("TASK=birds+motion", "", "board=ips147 app=detect task=birds+motion"),
        ("APP=typo", "", "Invalid TINYML_APP 'typo'"),
        ("", "", "board=ips147 app=detect task=birds+motion"),
        ("BOARD=ips114", "", "board=ips114"),
        ("", "BOARD_IPS096", "board=ips096"),
        ("", "BOARD_CUSTOM", "board=custom"),
        ("BOARD=ips147", "", "board=ips147"),
        ("", "APP_SELFTEST", "board=sense app=selftest task=birds+motion wifi=1"),
        ("APP=record", "", "app=record task=birds+motion wifi=0"),
        ("WIFI=always", "", "wifi=1"),
        ("APP=selftest", "WIFI_NEVER", "app=selftest task=birds+motion wifi=0"),
    ]:
        assert expected in configure(option, menu)


def test_language_build_options_follow_latest_change(configure, tmp_path):
    for option, menu, expected in [
        ("", "", "board=sense app=storyteller task=dogberry"),
        ("TASK=stories", "BOARD_TDISPLAY", "board=tdisplay app=storyteller task=stories"),
        ("TASK=kws", "", "TASK 'kws'. Set -DTINYML_TASK to one of: dogberry, stories"),
        ("APP=detect", "", "one of: storyteller, bot"),
        ("APP=bot", "", "board=tdisplay app=bot task=stories"),
    ]:
        assert expected in configure(option, menu, "language")
    shutil.rmtree(tmp_path / "language/model")
    assert "run `dvc repro` first" in configure(project="language")


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("BOARD=ips", "one of: sense, ips147, ips114, ips096, tdisplay, custom"),
        ("APP=test", "one of: detect, record, replay, selftest"),
        ("TASK=kws+moton", "TASK 'moton'. Set -DTINYML_TASK to one of: birds, kws, motion"),
        ("TASK=kws+", "Invalid TINYML_TASK ''"),
        ("TASK=kws+birds+motion", "one task, or two"),
    ],
)
def test_invalid_build_option_is_rejected(configure, option, message):
    assert message in configure(option)
