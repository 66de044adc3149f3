"""Every screen of the detector firmware on every panel, read back from screenshots."""

import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pipeline.device.serial_protocol import append_checksum
from support.host_firmware import run_program, write_script
from support.screen_text import PANEL_SIZES, assert_shows, read_screen

BOTH_TASKS = "kws+motion"
PAGE_INTERVAL_S = 4
LONG_LABEL = "white-throated tinamou as heard from the far side of the river at dawn"


@pytest.fixture(params=PANEL_SIZES)
def board_name(request):
    return request.param


@pytest.fixture
def sensors(board_name, speech_path, signals):
    microphone = [] if board_name == "tdisplay" else ["--microphone", speech_path]
    return *microphone, "--imu", signals["motion"]


@pytest.fixture
def capture(program, board_name, tmp_path):
    """A function that runs the firmware, and returns its output and its screens at `times_s`."""

    def capture_screens(task, *options, times_s, script=()):
        paths = [tmp_path / f"{time_s}.png" for time_s in times_s]
        script = [*script, *(f"{path.stem} screenshot {path}" for path in paths)]
        script.sort(key=lambda line: float(line.split()[0]))
        options = (
            *options,
            "--portable",
            f"--board={board_name}",
            "--display",
            tmp_path / "last.png",
        )
        result = run_program(program(task), *options, *write_script(tmp_path, script))
        assert "runtime error" not in result.stderr and "Sanitizer" not in result.stderr
        return result.stdout, [read_screen(path, board_name) for path in paths]

    return capture_screens


def join_pages(screens):
    """Return the lines of the distinct pages in order, without their titles."""
    return [line for screen in dict.fromkeys(map(tuple, screens)) for line in screen[1:]]


def test_detect_shows_every_class_of_both_tasks(capture, sensors, board_name):
    task = "motion" if board_name == "tdisplay" else BOTH_TASKS
    _, (screen,) = capture(task, *sensors, "--seconds=6", times_s=[5])
    assert_shows(screen, "detect", "idle idle lift maritime terrestrial", "anomaly 0.")
    if task == BOTH_TASKS:
        assert_shows(screen, "kws yes no unknown noise", "dB")


def test_error_is_shown_in_full(capture):
    path = "/".join(["absent directory"] * 12)
    times_s = [1 + PAGE_INTERVAL_S * page for page in range(3)]
    output, screens = capture("motion", "--imu", path, times_s=times_s)
    assert_shows(join_pages(screens), re.search("error: (.*)", output)[1])


def test_replay_shows_instructions(capture):
    _, (screen,) = capture("motion", "--app=replay", times_s=[1])
    assert_shows(screen, "replay", "run: tinyml board replay")


def test_selftest_shows_every_result_in_full(capture, sensors):
    options = *sensors, "--app=selftest", "--seconds=20", "--battery=3900", "--networks=4"
    script = "0.1 press 1", "0.4 press 2", "0.7 press 3", "3 touch 20 200"
    output, screens = capture(BOTH_TASKS, *options, script=script, times_s=[3.5, 7.5, 11.5])
    results = re.findall(r"^([\w-]+): (pass|not fitted):?(.*)", output, re.MULTILINE)
    assert len(results) == 9
    assert_shows(join_pages(screens), *map("".join, results))


def test_class_list_keeps_labels_distinct_and_selection_visible(capture, sensors):
    labels = f"{LONG_LABEL},Łódź café,北京,上海,e,f,g,last"
    presses = [f"{2 + 0.3 * index} press 2" for index in range(7)]
    options = *sensors, "--app=record", f"--classes={labels}", "--seconds=6"
    _, (first, last) = capture("motion", *options, script=presses, times_s=[1, 5])
    assert_shows(first, "white", "~", "#1 0", "Lodz cafe 0", "?? #3 0", "?? #4 0", "start")
    assert_shows(first, "run: tinyml board record")
    assert_shows(last, "last 0", "start")


@settings(max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(st.characters(categories=["L", "N", "P", "S"]), max_size=60))
def test_any_label_leaves_controls_visible(capture, sensors, suffix):
    script = [f"0 type class label{suffix}", "0.1 press 1"]
    options = *sensors, "--app=record", "--seconds=2"
    _, (screen,) = capture("motion", *options, script=script, times_s=[1])
    assert_shows(screen, "label", "start", "not done: no computer is receiving")


def format_attach_action(task, label):
    """Return the script action that starts a recording, as `tinyml board record` does."""
    return "type " + append_checksum(f"@1 record {task} 0 {label}".encode()).decode()


def test_recording_shows_class_countdown_and_controls(capture, sensors):
    script = [f"0 {format_attach_action('motion', 'terrestrial')}"]
    _, (screen,) = capture("motion", *sensors, "--seconds=3", script=script, times_s=[1.5])
    assert_shows(screen, "terrestrial 2 0 saved stop", "undo")


@pytest.mark.parametrize("board_name", ["ips147", "ips114", "ips096"])
def test_holding_button_1_raises_margin(capture, sensors):
    script = [f"0 {format_attach_action('kws', 'yes')}", "0.1 hold 1"]
    _, (screen,) = capture(BOTH_TASKS, *sensors, "--seconds=2", script=script, times_s=[1.5])
    assert_shows(screen, "yes 0 saved", "18 dB", "stop")


def test_buttons_switch_applications(capture, sensors, board_name):
    action = "press 3" if board_name == "ips114" else "hold 2"
    script = [f"{time_s} {action}" for time_s in (1, 3, 5, 7, 9)][: 4 + (action == "press 3")]
    _, screens = capture(
        "motion", *sensors, "--seconds=12", script=script, times_s=[2.5, 4.5, 6.5, 11]
    )
    titles = [screen[0].strip("< >") for screen in screens]
    assert titles == ["record", "replay", "selftest", "detect"]
