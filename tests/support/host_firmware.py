"""Builds the firmware for the host under sanitizers, and provides the fixtures that run it."""

import csv
import re
import shlex
import subprocess
from contextlib import contextmanager
from functools import cache

import numpy as np
import pytest
import soundfile

from pipeline.common.native_build import compile_runtime
from pipeline.datasets.synthetic.movements import CSV_HEADER, generate_movements
from pipeline.datasets.synthetic.signals import RATE_HZ, make_time_axis
from pipeline.datasets.synthetic.speech import generate_words
from pipeline.runtime.detector import load_detector
from support.paths import ROOT

FIRMWARE = ROOT / "firmware"
TASKS = sorted(path.parent.name for path in FIRMWARE.glob("main/model/*/task.c"))
CFLAGS = (
    "-O1 -Wall -Wextra -Wpedantic -Werror -fsanitize=address,undefined -fno-sanitize-recover=all"
)
ONSETS_S = [2, 4, 6, 6.3, 9]
KEYWORD_CLIP_COUNT = 5  # of each word
EVENT_START_PATTERN = re.compile(r"^start  (.+)  (\S+) s  score \S+$", re.MULTILINE)
EVENT_END_PATTERN = re.compile(r"^end    (.+)  (\S+) to (\S+) s  score (\S+)$", re.MULTILINE)


def run_program(*command):
    """Run `command` in the repository root, capturing text. A failure raises no exception."""
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=900)


def build_detector(firmware_directory, task, output_directory, flags=CFLAGS):
    """Build the detector for `task`, and return the executable's path.

    The runtime, which dominates the build time, is compiled once per set of `flags`.
    """
    runtime_path = compile_runtime(firmware_directory.parent, flags.split())
    result = run_program(
        "make",
        "-C",
        firmware_directory / "host",
        f"TASK={task}",
        f"BUILD={output_directory}",
        f"CFLAGS={flags}",
        f"RUNTIME={shlex.quote(str(runtime_path))}",
    )
    assert result.returncode == 0, result.stderr
    return output_directory / task


def build_language_app(app, output_directory):
    """Build `app`, "storyteller" or "bot", and return the executable's path."""
    variables = f"APP={app}", f"BUILD={output_directory}", f"CFLAGS={CFLAGS}"
    result = run_program("make", "-C", FIRMWARE / "language/host", *variables)
    assert result.returncode == 0, result.stderr
    return output_directory / app


@contextmanager
def start_firmware(program, *options):
    """Yield the name of the firmware's serial port, and assert that it is still running after."""
    with subprocess.Popen([program, "--serial", *options], stdout=subprocess.PIPE) as process:
        try:
            yield process.stdout.readline().decode().strip()
            assert process.poll() is None
        finally:
            process.terminate()


def add_line_noise(port, monkeypatch, clean_fraction=0.7):
    """Make `port` substitute, drop and repeat bytes in both directions."""
    rng, write, read = np.random.default_rng(0), port.write, port.read

    def corrupt_bytes(content):
        index = rng.integers(max(len(content), 1))
        substituted = content[:index] + b"Z" + content[index + 1 :]
        variants = [content, substituted, content[:index], content * 2]
        return variants[rng.choice(4, p=[clean_fraction, *[(1 - clean_fraction) / 3] * 3])]

    monkeypatch.setattr(port, "write", lambda content: write(corrupt_bytes(content)))
    monkeypatch.setattr(port, "read", lambda size: corrupt_bytes(read(size)))


def write_script(directory, lines):
    """Write `lines` as a script, and return the options that run it (none if it is empty)."""
    (directory / "script").write_text("\n".join(lines), "utf-8", "surrogateescape")
    return ["--script", directory / "script"] if lines else []


def parse_ended_events(output):
    """Return (label, start_s, end_s, score) for every `end` line of `output`."""
    return [(label, *map(float, numbers)) for label, *numbers in EVENT_END_PATTERN.findall(output)]


def remove_status_lines(result):
    """Return the lines of `result.stdout` without the status lines, whose timings vary."""
    return [line for line in result.stdout.splitlines() if not line.startswith("status")]


def read_event_log(card_directory):
    """Return the rows of all logs in `card_directory` as dictionaries, oldest first."""
    texts = (path.read_text("utf-8") for path in sorted(card_directory.glob("logs/*.csv")))
    return [row for text in texts for row in csv.DictReader(text.splitlines())]


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    """A function from a task to its executable, which is built on first use."""
    return cache(lambda task: build_detector(FIRMWARE, task, tmp_path_factory.mktemp(task)))


def select_keyword_clips(rng):
    """Return synthetic clips that the committed model detects. It trained on real voices only."""
    detector, clips = load_detector("kws", ROOT), {"yes": [], "no": []}
    for name, clip in generate_words(rng, 1):
        word, padded = name.partition("/")[0], np.pad(clip, (0, RATE_HZ // 4))
        if word not in clips:
            break
        if len(clips[word]) < KEYWORD_CLIP_COUNT and detector.detect_events(padded, RATE_HZ):
            clips[word].append(padded)
    return [*clips["yes"], *clips["no"]]


@pytest.fixture(scope="session")
def signals(tmp_path_factory):
    """The path of a recording that produces events, by task."""
    directory, rng = tmp_path_factory.mktemp("signals"), np.random.default_rng(0)
    paths = {
        "motion": directory / "m.csv",
        "kws": directory / "k.wav",
        "birds": directory / "b.wav",
    }

    rows = np.concatenate([rows for _, rows in generate_movements(rng, 0)][::3])
    rows[:, 0] = 20 * np.arange(len(rows))
    rows[1000:1100, 1:] *= 100  # exceeds the sensor's ranges
    np.savetxt(paths["motion"], rows, "%.3f", ",", header=CSV_HEADER, comments="")

    t_s = make_time_axis(6)
    whistles = [  # pure tones, like a tinamou's call
        0.1 * np.sin(2 * np.pi * pitch_hz * t_s) * (t_s % 3 > 2) + rng.normal(0, 0.003, len(t_s))
        for pitch_hz in range(1000, 2400, 200)
    ]
    for task, clips in {"kws": select_keyword_clips(rng), "birds": whistles}.items():
        soundfile.write(paths[task], np.concatenate(clips).clip(-1, 1), RATE_HZ, "PCM_16")
    return paths


@pytest.fixture
def speech_path(tmp_path):
    """A recording of noise bursts over a quiet background with a DC offset."""
    rng = np.random.default_rng(0)
    samples = rng.normal(1300, 10, 12 * 16000)
    samples[16000:16100] += 3000  # a click
    for onset_s in ONSETS_S:
        samples[round(onset_s * 16000) :][:3200] += rng.normal(0, 500, 3200)
    soundfile.write(path := tmp_path / "speech.wav", samples.astype("i2"), 16000)
    return path


@pytest.fixture
def card(tmp_path):
    """An empty directory that simulates the SD card."""
    (directory := tmp_path / "my card").mkdir()
    return directory


@pytest.fixture
def board(program, tmp_path):
    """A function that runs a task's firmware, and asserts that it exits with `status`."""

    def run_firmware(task, *options, script=(), status=0):
        result = run_program(program(task), *options, *write_script(tmp_path, script))
        assert result.returncode == status, result.stdout[-2000:] + result.stderr
        return result

    return run_firmware
