"""Recording, replay from the SD card, the self-test and the display, driven by scripted input."""

import re
import shutil

import matplotlib.pyplot as plt
import numpy as np
import pytest
import soundfile

from pipeline.datasets.formats.readers import read_signal
from pipeline.params.sensors import Imu
from pipeline.project.audit.dataset_inspection import inspect_dataset
from pipeline.runtime.bundle import Bundle
from pipeline.runtime.cost import estimate_step_cost
from support.host_firmware import parse_ended_events

BOTH_TASKS = "kws+motion"
IMU = Imu(kind="imu", rate_hz=50, acc_range_g=2, gyro_range_dps=250)
GREEN = (0x38, 0xD8, 0x70)


@pytest.fixture
def recorder(board, card, speech_path, signals):
    """A function that runs the `record` application with a script, and returns its output."""

    def run_recorder(*script, options=()):
        sensors = "--microphone", speech_path, "--imu", signals["motion"]
        options = *sensors, "--app=record", "--card", card, *options
        return board(BOTH_TASKS, *options, script=script).stdout

    return run_recorder


def locate_clips(card, speech_path, label="*"):
    """Return (start_s, sample_count) within `speech_path` for every saved clip of `label`."""
    pcm = soundfile.read(speech_path, dtype="int16")[0].tobytes()
    clips = (soundfile.read(path, dtype="int16")[0] for path in card.glob(f"*/*/{label}/*.wav"))
    return sorted((pcm.index(clip.tobytes()) / 32000, len(clip)) for clip in clips)


def test_recorder_saves_one_second_from_300_ms_before_onset(recorder, card, speech_path):
    recorder("0 type class no", "0 type start")
    expected = [(1.7, 16000), (3.7, 16000), (5.7, 16000), (8.7, 16000)]
    assert locate_clips(card, speech_path, "no") == expected


def test_recorder_saves_noise_on_a_timer(recorder, card, speech_path):
    recorder("0 type class noise", "0 type start", "5 type stop")
    assert [start_s for start_s, _ in locate_clips(card, speech_path, "noise")] == [0.5, 2, 3.5]


def test_recorder_ignores_sounds_below_margin(recorder, card):
    assert "3 to 60" in recorder("0 type margin 45", "0 type start", "1 type margin 0")
    assert not list(card.iterdir())


@pytest.mark.parametrize(
    ("script", "options"),
    [
        (["0 type start", "7.5 type undo", "8 type undo"], []),
        (["0 press 1", "7.5 press 2", "8 press 2"], ["--display"]),
        (["0 press 1", "5.5 hold 1", "7.2 hold 1"], []),
        (["0.3 touch 20 250", "7.5 touch 150 225", "8 touch 150 225"], ["--display"]),
    ],
    ids=["typed", "two buttons", "one button", "touch"],
)
def test_undo_removes_latest_recordings(recorder, card, speech_path, tmp_path, script, options):
    recorder(*script, options=[*options, *[tmp_path / "a.png"] * len(options)])
    assert [start_s for start_s, _ in locate_clips(card, speech_path, "yes")] == [1.7, 8.7]


def test_motion_recording_is_ten_seconds_at_task_rate(recorder, card, signals):
    recorder("0 type class lift", "1 type start", "16 type start", "20 type stop")
    (path,) = card.glob("recordings/motion/lift/lift.sitting*.0001.csv")
    assert len(list(card.rglob("*.csv"))) == 1
    assert np.loadtxt(path, delimiter=",", skiprows=1)[:, 0].tolist() == list(range(0, 10000, 20))
    source, recording = read_signal(signals["motion"], IMU), read_signal(path, IMU)
    assert source.tobytes().index(recording.tobytes()) / 12 == pytest.approx(4 * 50, abs=1)


def test_recording_with_lost_samples_is_discarded(recorder, card):
    output = recorder("0 type class lift", "0 type start", "6 stall 1000")
    assert "not saved: samples were lost" in output
    assert not list(card.iterdir())


@pytest.mark.parametrize("card_state", ["pulled", "full", "blank", "slow"])
def test_recorder_reports_card_error_and_continues(recorder, card, speech_path, card_state):
    output = recorder("0 type start", f"3 card {card_state}", "5 card fine")
    assert output.count("warning: not saved") == 1
    assert [start_s for start_s, _ in locate_clips(card, speech_path)] == [1.7, 5.7, 8.7]
    assert not list(card.rglob(".*"))


def test_sessions_form_groups_and_overwrite_nothing(recorder, card):
    script = "0 type start", "5 type class déjà vu", "5 type start"
    for _ in range(3):
        recorder(*script, options=["--classes=a b, c"])
    inspection = inspect_dataset(card / "recordings/kws")
    assert inspection.audit.classes == {"a b": 6, "déjà vu": 6}
    assert len({recording.group for recording in inspection.manifest.recordings}) == 3


def test_card_replay_matches_live_detection(board, card, signals):
    for task in ("kws", "motion"):
        (directory := card / "replay" / task).mkdir(parents=True)
        shutil.copy(signals[task], directory)
    (card / "replay/kws/notes.txt").write_text("hello, this is not audio")
    output = board(BOTH_TASKS, "--app=replay", "--card", card).stdout
    live = [parse_ended_events(board(task, signals[task]).stdout) for task in ("kws", "motion")]
    assert parse_ended_events(output) == live[0] + live[1]
    assert "warning: replay/kws/notes.txt: not a WAV file" in output
    assert len(re.findall(r"\d+ steps, checksum \w{8}", output)) == 2


def parse_check_statuses(result):
    return dict(re.findall(r"^([\w-]+): (pass|fail|not fitted)", result.stdout, re.MULTILINE))


def test_selftest_passes_on_fully_equipped_board(board, card, signals, tmp_path):
    options = "--card", card, "--display", tmp_path / "a.png", "--battery=3900", "--networks=4"
    sensors = "--microphone", signals["kws"], "--imu", signals["motion"]
    script = ["1 press 1", "2 press 2", "4 touch 80 200"]
    result = board("kws", "--app=selftest", *options, *sensors, script=script)
    assert list(parse_check_statuses(result).values()) == ["pass"] * 9
    assert not [path for path in card.rglob("*") if path.is_file()]


def test_selftest_prints_measured_time_beside_predicted_cost(board):
    output = board("kws", "--app=selftest").stdout
    assert int(re.search(r"kws: measured (\d+) ns on the host a step", output)[1]) > 0
    predicted = re.search(r"kws: predicted (\d+) vector instructions and (\d+) cycles", output)
    assert tuple(map(int, predicted.groups())) == estimate_step_cost(Bundle.load("kws"))


def test_selftest_distinguishes_absent_from_failed_peripherals(board, card, tmp_path):
    statuses = parse_check_statuses(board("kws", "--app=selftest"))
    assert statuses == dict.fromkeys(statuses, "not fitted") | {"golden": "pass"}

    soundfile.write(tmp_path / "constant.wav", np.full(32000, 7, "i2"), 16000)
    peripherals = "--card", card, "--display", tmp_path / "a.png", "--battery=2500", "--networks=0"
    options = "--app=selftest", tmp_path / "constant.wav", *peripherals
    result = board("kws", *options, script=["0 card blank", "1 press 1"], status=1)
    exceptions = {"golden": "pass", "I2C": "pass", "IMU": "not fitted"}
    assert parse_check_statuses(result) == dict.fromkeys(statuses, "fail") | exceptions


def test_display_shows_event_and_bar_per_class(board, signals, tmp_path):
    def capture_frame(seconds):
        board("motion", signals["motion"], f"--seconds={seconds}", "--display", tmp_path / "a.png")
        return (255 * plt.imread(tmp_path / "a.png")[..., :3]).round()

    def count_pixels(pixels, color):
        return (pixels == color).all(axis=-1).sum()

    frame = capture_frame(8)
    assert frame.shape == (320, 172, 3)
    assert count_pixels(frame[30:66], GREEN) > 200
    bar_widths = sorted(count_pixels(frame[68 + 24 * row], (0x18, 0x78, 0x38)) for row in range(4))
    assert bar_widths[-1] > 150 > 20 > bar_widths[-2]
    assert count_pixels(capture_frame(0.5)[30:66], GREEN) == 0


def test_title_touch_switches_application(board, card, signals, tmp_path):
    options = signals["kws"], "--card", card, "--display", tmp_path / "a.png"
    output = board("kws", *options, script=["3 touch 150 10", "5 touch 20 10"]).stdout
    assert re.findall("listening|class yes", output) == ["listening", "class yes", "listening"]
    times_s = [start_s for _, start_s, *_ in parse_ended_events(output)]
    assert times_s == sorted(times_s)


def test_script_error_names_its_line(board):
    assert "line 2" in board("kws", script=["1 card slow", "2 card wet"], status=1).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--board=ips"], "--board must be sense, ips147, ips114"),
        (["--board=ips114", "--card=."], "no --card"),
        (["--board=sense", "--display=a.png"], "no --display"),
        (["--board=tdisplay", "a.wav"], "no --microphone"),
    ],
)
def test_part_that_simulated_board_lacks_is_rejected(board, options, message):
    assert message in board("kws", *options, status=1).stderr
