"""`tinyml detect --microphone`, through miniaudio and a private PulseAudio server."""

import json
import os
import pty
import re
import signal
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from pipeline.runtime.detector import load_detector
from support.host_camera import TIMEOUT_S, wait_until
from support.host_firmware import EVENT_START_PATTERN, parse_ended_events
from support.paths import ROOT
from support.system_packages import require_program
from support.virtual_microphone import AudioServer

RATE_HZ = 16000
ESCAPE_SEQUENCE_PATTERN = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


@pytest.fixture
def server():
    """Its directory is not tmp_path, which can exceed the length of a Unix socket's path."""
    with tempfile.TemporaryDirectory() as directory, AudioServer(Path(directory)) as server:
        yield server


@pytest.fixture(scope="module")
def speech(signals):
    """Five seconds with several keywords, as int16."""
    return soundfile.read(signals["kws"], 5 * RATE_HZ, dtype="int16")[0]


@pytest.fixture(scope="module")
def unfinished_keyword(speech):
    """The speech up to the 20 ms block in which its first event starts."""
    with load_detector("kws", ROOT).runtime.open_stream() as stream:
        blocks = speech.reshape(-1, RATE_HZ // 50)
        return blocks[: 1 + [*map(bool, map(stream.process_block, blocks))].index(True)].ravel()


def generate_noise(duration_s):
    return np.random.default_rng(0).integers(-100, 100, int(duration_s * RATE_HZ), np.int16)


@pytest.mark.parametrize(
    ("task", "rate_hz", "channel_gains"),
    [
        ("kws", 44100, [1, -1]),
        pytest.param("kws", 16000, [1], marks=pytest.mark.exhaustive),
        pytest.param("birds", 48000, [0, 1], marks=pytest.mark.exhaustive),
    ],
)
def test_events_equal_those_of_the_same_file(server, signals, task, rate_hz, channel_gains):
    duration_s, padding_s = {"kws": (4, 1), "birds": (7, 4)}[task]
    mono = np.pad(soundfile.read(signals[task], duration_s * RATE_HZ)[0], (0, padding_s * RATE_HZ))
    mono = soxr.resample(mono, RATE_HZ, rate_hz).clip(-0.99, 0.99)
    samples = (32767 * np.outer(mono, channel_gains)).astype(np.int16)
    soundfile.write(path := server.directory / "input.wav", samples, rate_hz)
    expected = json.loads(server.run_detect(task, path, "--json").stdout)["events"]
    assert expected

    server.add_microphone("Unused")
    microphone = server.add_microphone("Headset", rate_hz, len(channel_gains))
    with server.start_detect(task, "--json", "--device", "head") as detector:
        microphone.play_samples(samples, speed=2)
        wait_until(lambda: len(detector.read_records("end")) >= len(expected))
        detector.stop()
        assert f"Listening to Headset at {rate_hz} Hz" in detector.read_log()
        assert detector.read_records("end") == expected
        starts = [(record["label"], record["start_s"]) for record in detector.read_records("start")]
        assert starts == [(event["label"], event["start_s"]) for event in expected]


def test_last_of_four_channels_is_captured(server, speech):
    microphone = server.add_microphone("Array", channel_count=4)
    with server.start_detect("kws", "--json") as detector:
        microphone.play_samples(np.outer(speech, np.arange(4) == 3), speed=4)
        assert wait_until(lambda: detector.read_records("end"))[0]["label"] == "yes"


@pytest.mark.parametrize(
    "cause", ["SIGINT", pytest.param("SIGTERM", marks=pytest.mark.exhaustive), "unplug"]
)
def test_open_event_is_reported_at_exit_in_plain_text(server, unfinished_keyword, cause):
    microphone = server.add_microphone("Headset")
    server.add_microphone("Fallback")
    with server.start_detect("kws", "--device", "0") as detector:
        microphone.play_samples(np.pad(unfinished_keyword, (0, RATE_HZ // 10)), speed=4)
        wait_until(lambda: EVENT_START_PATTERN.search(detector.read_output()))
        assert not parse_ended_events(detector.read_output())
        if cause == "unplug":
            microphone.unplug()
            assert detector.process.wait(TIMEOUT_S) == 1
            assert detector.read_log().splitlines()[-1].startswith("error: no samples from Headset")
        else:
            detector.stop(signal.Signals[cause])
        assert [event[0] for event in parse_ended_events(detector.read_output())] == ["yes"]
        assert len(detector.read_output().splitlines()) == 2
        assert "\x1b" not in detector.read_output()


@pytest.mark.exhaustive
def test_samples_lost_while_suspended_are_reported(server):
    def read_losses():
        warnings = detector.read_records("warning")
        return [warning for warning in warnings if warning["kind"] == "lost_samples"]

    microphone = server.add_microphone("Headset")
    with server.start_detect("kws", "--json") as detector:
        microphone.play_samples(generate_noise(1.5))
        detector.process.send_signal(signal.SIGSTOP)
        microphone.play_samples(generate_noise(6))  # longer than the timeout of a device
        detector.process.send_signal(signal.SIGCONT)
        microphone.play_samples(generate_noise(3))
        messages = [warning["message"] for warning in wait_until(read_losses)]
        assert 3 < sum(float(message.split()[1]) for message in messages) < 8
        assert messages[0] in detector.read_log()
        detector.stop()


def test_terminal_shows_level_scores_notices_and_events(server, speech):
    def read_terminal():
        with suppress(OSError):  # Linux signals the end of a pseudo-terminal with EIO.
            while chunk := os.read(controller, 65536):
                output.extend(chunk)

    def play_until_shown(samples, pattern):
        def is_shown():
            microphone.play_samples(samples, speed=4)
            text = ESCAPE_SEQUENCE_PATTERN.sub("", output.decode(errors="replace"))
            return re.search(pattern, text)

        wait_until(is_shown)

    microphone, output = server.add_microphone("Headset"), bytearray()
    controller, terminal = pty.openpty()
    (reader := threading.Thread(target=read_terminal, daemon=True)).start()
    tone = np.sin(2 * np.pi * 1000 * np.arange(RATE_HZ) / RATE_HZ)
    threshold = load_detector("kws").runtime.thresholds[0]
    with server.start_detect("kws", stdout=terminal) as detector:
        os.close(terminal)
        play_until_shown((3277 * tone).astype(np.int16), r"level +#+.* -23 dBFS, peak -20")
        play_until_shown(speech, rf"yes +#+\| +(0\.99\d|1\.000)  threshold {threshold:.3f}")
        play_until_shown(speech, r"end    yes  \S+ to \S+ s")
        play_until_shown((32767 * tone).astype(np.int16), "CLIPPING")
        play_until_shown(np.zeros(RATE_HZ, np.int16), "SILENCE")
        detector.stop()
        assert "lower its gain" in detector.read_log()
        assert "not muted" in detector.read_log()
    reader.join(TIMEOUT_S)
    os.close(controller)
    assert output.rfind(b"\x1b[?25h") > output.rfind(b"\x1b[?25l") >= 0  # the cursor is restored


def test_alsa_device_that_cannot_be_opened_does_not_fail_the_list(tmp_path):
    require_program("pulseaudio")  # which depends on ALSA's library
    server = AudioServer(tmp_path)  # not started, so the backend is ALSA
    (tmp_path / "alsa.conf").write_text(
        'pcm.a { type plug; slave.pcm absent; hint.description "Broken" }\n'
        'pcm.b { type null; hint.description "Working" }\n'
    )
    assert server.run_detect("--list-devices").stdout == "0  Broken\n1  Working\n"


def test_devices_are_listed_without_a_task(server):
    for name in "Headset", "Webcam":
        server.add_microphone(name)
    assert server.run_detect("--list-devices").stdout == "0  Headset\n1  Webcam\n"
    lines = server.run_detect("--list-devices", "--json").stdout.splitlines()
    assert json.loads(lines[1]) == {"index": 1, "name": "Webcam"}


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("kws --microphone", 1, "error: cannot open the default input"),
        ("--list-devices", 1, "error: no audio input device found"),
        ("motion --microphone", 1, "error: --microphone needs an audio task"),
        ("kws a.wav --microphone", 2, "--microphone cannot be combined with files"),
        ("kws a.wav --device 0", 2, "--device requires --microphone"),
        ("--microphone", 2, "expected a task"),
        ("kws", 2, "expected files, or --microphone"),
    ],
)
def test_invalid_use_is_explained_in_one_line(server, arguments, status, message):
    result = server.run_detect(*arguments.split())
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr
