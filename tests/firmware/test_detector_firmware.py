"""The `detect` application, built for the host under sanitizers and run on files."""

import json
import re
import shutil
import struct
import sys
from functools import cache

import numpy as np
import pytest
import soundfile

from pipeline.datasets.synthetic.movements import CSV_HEADER
from pipeline.datasets.synthetic.signals import RATE_HZ
from support.host_firmware import (
    EVENT_END_PATTERN,
    EVENT_START_PATTERN,
    FIRMWARE,
    TASKS,
    build_detector,
    parse_ended_events,
    remove_status_lines,
    run_program,
)


def build_patched_detector(directory, task, relative_path, pattern, replacement):
    """Build a copy of the firmware with the first match of `pattern` in one file replaced."""
    copy = shutil.copytree(FIRMWARE, directory / "firmware", ignore=shutil.ignore_patterns("build"))
    path = copy / relative_path
    text, match_count = re.subn(pattern, replacement, path.read_text("utf-8"), count=1)
    assert match_count, f"{relative_path} has no match for {pattern}"
    path.write_text(text, "utf-8")
    return build_detector(copy, task, directory, "-O0")


def pack_chunk(tag, body, length=None):
    size = struct.pack("<I", len(body) if length is None else length)
    return tag + size + body + bytes(len(body) % 2)


def pack_format(tag=1, channel_count=1, rate_hz=RATE_HZ, bits=16, *, extensible=False):
    align = channel_count * bits // 8
    fields = (0xFFFE if extensible else tag, channel_count, rate_hz, rate_hz * align, align, bits)
    guid = struct.pack("<H", tag) + bytes.fromhex("000000001000800000aa00389b71")
    extension = struct.pack("<HHI", 22, bits, 4) + guid if extensible else b""
    return pack_chunk(b"fmt ", struct.pack("<HHIIHH", *fields) + extension)


def pack_wav(*chunks):
    return pack_chunk(b"RIFF", b"WAVE" + b"".join(chunks))


def format_csv(*rows):
    return "\n".join([CSV_HEADER, *rows, ""]).encode()


@pytest.fixture
def run_on_bytes(program, tmp_path):
    def run_detector(task, content):
        (tmp_path / "input").write_bytes(content)
        return run_program(program(task), tmp_path / "input")

    return run_detector


@pytest.fixture(scope="module")
def baseline(program, signals):
    """A function from a task to the result of running its firmware on its signal."""
    return cache(lambda task: run_program(program(task), signals[task]))


@pytest.mark.parametrize("task", TASKS)
def test_golden_vectors_match(baseline, task):
    result = baseline(task)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith("golden vectors match with the vector kernels\n")
    assert "warning" not in result.stdout


@pytest.mark.parametrize("task", TASKS)
def test_firmware_events_match_detect_command(baseline, signals, task):
    command = sys.executable, "-m", "pipeline.cli", "detect", task, signals[task], "--json"
    result = run_program(*command)
    assert result.returncode == 0, result.stderr
    events = json.loads(result.stdout)["events"]
    assert events, "the signal must produce events"
    output = baseline(task).stdout
    expected = [(e["label"], e["start_s"], e["end_s"], e["score"]) for e in events]
    assert parse_ended_events(output) == expected
    expected_starts = [match[:2] for match in EVENT_END_PATTERN.findall(output)]
    assert EVENT_START_PATTERN.findall(output) == expected_starts


def test_incorrect_simd_kernel_falls_back_to_portable(baseline, signals, tmp_path):
    program_path = build_patched_detector(
        tmp_path,
        "kws",
        "components/tinyml/include/tinyml/simd_emulation.h",
        r"\+ product, type",
        "+ product / (1 + (type == 8)), type",
    )
    result = run_program(program_path, signals["kws"])
    assert result.returncode == 0
    first, second, *_ = result.stdout.splitlines()
    layer = re.fullmatch(r"warning: golden vectors differ in (\S+) with the vector kernels", first)
    assert f'"{layer[1]}"' in (FIRMWARE / "main/model/kws/model.c").read_text("utf-8")
    assert second == "golden vectors match with the portable kernels"
    assert parse_ended_events(result.stdout) == parse_ended_events(baseline("kws").stdout)


def test_corrupt_weight_stops_application(signals, tmp_path):
    def corrupt_weight(match):
        return match[1] + ("-127" if int(match[2]) > 0 else "127")

    pattern = r"(/\* head\.logits(?s:.*?)_weights\[.*= \{\s*)(-?\d+)"
    weights_path = "main/model/kws/model_weights.h"
    program_path = build_patched_detector(tmp_path, "kws", weights_path, pattern, corrupt_weight)
    result = run_program(program_path, signals["kws"])
    assert result.returncode == 1
    assert result.stdout.count("golden vectors differ") == 2
    assert "listening" not in result.stdout
    assert "error: stopped" in result.stderr


def test_overruns_are_counted_and_reported_once_per_second(board, signals):
    stalls = [f"{time_s} stall 400" for time_s in (1, 1.5, 2, 4)]
    output = board("kws", signals["kws"], script=stalls).stdout
    reports = re.findall(r"overrun: (\d+) samples lost, (\d+) in all", output)
    # A stall loses 120 ms: its 400 ms and the pending 20 ms block, less the 300 ms buffer.
    assert reports == [("1920", "1920"), ("3840", "5760"), ("1920", "7680")]


@pytest.mark.parametrize(("seconds", "warning_count"), [(0.9, 0), (1, 1), (3, 1)])
@pytest.mark.parametrize("level", [0, -13000])
def test_constant_audio_is_reported_as_dead_microphone(run_on_bytes, level, seconds, warning_count):
    samples = np.append(np.full(int(seconds * RATE_HZ), level), range(1, 100)).astype("<i2")
    result = run_on_bytes("kws", pack_wav(pack_format(), pack_chunk(b"data", samples.tobytes())))
    assert result.returncode == 0
    assert result.stdout.count("warning: dead microphone") == warning_count
    assert result.stdout.count("signal has recovered") == warning_count


@pytest.mark.parametrize(("noise", "is_dead"), [(0, True), (0.1, False)])
def test_imu_is_dead_only_if_no_axis_changes(run_on_bytes, noise, is_dead):
    rows = (f"{20 * n},0,0,9.8,0,0,{n % 2 * noise}" for n in range(100))
    result = run_on_bytes("motion", format_csv(*rows))
    assert result.returncode == 0
    assert ("warning: dead IMU" in result.stdout) == is_dead


FORMAT = pack_format()
WAV_VARIANTS = {
    "extensible": lambda pcm: pack_wav(pack_format(extensible=True), pack_chunk(b"data", pcm)),
    "extra chunks": lambda pcm: pack_wav(
        pack_chunk(b"JUNK", b"odd"),
        FORMAT,
        pack_chunk(b"data", pcm),
        pack_chunk(b"LIST", bytes(99_999)),
    ),
    "length 0": lambda pcm: pack_wav(FORMAT, pack_chunk(b"data", pcm, 0)),
    "length unknown": lambda pcm: pack_wav(FORMAT, pack_chunk(b"data", pcm, 2**32 - 1)),
}


@pytest.mark.parametrize("variant", WAV_VARIANTS)
def test_wav_variants_give_identical_output(run_on_bytes, baseline, signals, variant):
    pcm = soundfile.read(signals["kws"], dtype="int16")[0].astype("<i2").tobytes()
    result = run_on_bytes("kws", WAV_VARIANTS[variant](pcm))
    assert remove_status_lines(result) == remove_status_lines(baseline("kws"))


def test_csv_with_bom_and_crlf_gives_identical_output(run_on_bytes, baseline, signals):
    text = signals["motion"].read_text().replace("\n", "\r\n\r\n").rstrip()
    result = run_on_bytes("motion", text.encode("utf-8-sig"))
    assert remove_status_lines(result) == remove_status_lines(baseline("motion"))


DATA, EMPTY_DATA = pack_chunk(b"data", bytes(48)), pack_chunk(b"data", b"")
ROW = "0,0,0,9.8,0,0,0"
INVALID_FILES = [
    ("kws", b"", "empty"),
    ("kws", b"<html>Not found</html>", "not a WAV"),
    ("kws", pack_wav(pack_format(rate_hz=44100), DATA), "44100 Hz, expected 16000"),
    ("kws", pack_wav(pack_format(channel_count=2), DATA), "channel count is 2"),
    ("kws", pack_wav(pack_format(bits=24), DATA), "bit depth is 24"),
    ("kws", pack_wav(pack_format(3, bits=32), DATA), "is 3, expected 1 (integer PCM)"),
    ("kws", pack_wav(pack_format(3, extensible=True), DATA), "is 3, expected 1 (integer PCM)"),
    ("kws", pack_wav(pack_chunk(b"fmt ", bytes(4)), DATA), "format chunk is truncated"),
    ("kws", pack_wav(DATA, FORMAT), "no format chunk"),
    ("kws", pack_wav(FORMAT, DATA)[:30], "ends before its data chunk"),
    ("kws", pack_wav(FORMAT, DATA)[:-8], "40 of 48 bytes"),
    ("kws", pack_wav(FORMAT, EMPTY_DATA), "no samples"),
    ("kws", pack_wav(FORMAT, EMPTY_DATA, pack_chunk(b"LIST", b"INFO")), "no samples"),
    ("motion", pack_wav(FORMAT, DATA), "not UTF-8"),
    ("motion", format_csv(ROW).replace(b"accX,accY", b"accY,accX"), "line 1: expected the header"),
    ("motion", format_csv(ROW), "row count is 1, expected at least 2"),
    ("motion", format_csv(ROW, "20,0,0,9.8,0,0"), "line 3: expected 7"),
    ("motion", format_csv(ROW, "20,0,0,9,8,0,0,0"), "line 3: expected 7"),
    ("motion", format_csv(ROW, "20,0,,9.8,0,0,0"), "line 3: expected 7"),
    ("motion", format_csv(ROW, "", "20,nan,0,9.8,0,0,0"), "line 4: expected 7"),
    ("motion", format_csv(ROW, "20,1e999,0,9.8,0,0,0"), "line 3: expected 7"),
    ("motion", format_csv(ROW, ROW), "line 3: timestamp is 0 ms"),
    ("motion", format_csv(ROW, "16,0,0,9.8,0,0,0"), "3: timestamp is 16 ms, expected 20 at 50 Hz"),
    ("motion", format_csv("0,0,0,1,0,0,0", "20,0,0,1,0,0,0"), "not in m/s^2"),
]


@pytest.mark.parametrize(
    ("task", "content", "message"), INVALID_FILES, ids=[case[2] for case in INVALID_FILES]
)
def test_invalid_file_is_rejected_with_its_cause(run_on_bytes, task, content, message):
    result = run_on_bytes(task, content)
    assert result.returncode == 1
    assert "listening" not in result.stdout
    (line,) = result.stderr.splitlines()
    assert message in line.partition("input: ")[2]
    assert "`tinyml detect`" in line


@pytest.mark.parametrize(
    ("path", "message"), [("absent.wav", "No such file"), ("tests", "directory")]
)
def test_unreadable_path_is_named_in_error(program, path, message):
    result = run_program(program("kws"), path)
    assert result.returncode == 1
    assert re.match(f"error: {path}: .*{message}", result.stderr)


def test_unknown_task_error_lists_available_tasks(tmp_path):
    result = run_program("make", "-C", FIRMWARE / "host", "TASK=bird", f"BUILD={tmp_path}")
    assert result.returncode
    assert f"No task 'bird'. Set TASK to one of: {' '.join(TASKS)}" in result.stderr
