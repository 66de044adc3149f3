"""`tinyml board` and its serial protocol, against the firmware built for the host."""

import json
import os
import re
import shutil
import sys
import time

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from serial import Serial

from pipeline.common.errors import PipelineError
from pipeline.datasets.synthetic.sources import write_source
from pipeline.datasets.synthetic.speech import generate_words
from pipeline.device import serial_protocol
from pipeline.device.connection import ConnectionSettings
from pipeline.device.cued_trial import Cue, run_cued_trial, score_trial
from pipeline.device.replay import RemoteDetector
from pipeline.device.serial_protocol import SerialClient, append_checksum
from pipeline.evaluation.intervals import compute_binomial_interval
from pipeline.params.task import load_params
from pipeline.runtime.bindings import Event
from pipeline.runtime.detector import load_detector
from support.host_firmware import FIRMWARE, add_line_noise, read_event_log, start_firmware
from support.paths import ROOT
from support.projects import Project

COMMANDS = st.sampled_from(
    [
        *("hello", "begin", "hear", "play", "watch", "end", "more", "list", "read"),
        *("record", "job", "chunk", "done", "detach"),
    ]
)
ARGUMENTS = st.sampled_from(
    ["kws", "motion", "kws 0 a", "0 ..", "-1 logs", "0 logs", "AAAA", "A" * 2020]
)


def run_board_command(project, *arguments, fails=False):
    return project.run(sys.executable, "-m", "pipeline.cli", "board", *arguments, fails=fails)


def run_json_command(*arguments, fails=False):
    return json.loads(run_board_command(*arguments, "--json", fails=fails).stdout)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("a project")
    shutil.copytree(FIRMWARE, root / "firmware", ignore=shutil.ignore_patterns("build"))
    shutil.copy(ROOT / "params.yaml", root)
    return Project(root)


@pytest.fixture(scope="module")
def serial_port(program, tmp_path_factory):
    options = "--app=replay", "--card", tmp_path_factory.mktemp("card")
    with (
        start_firmware(program("kws+motion"), *options) as name,
        Serial(name, timeout=0.05) as port,
    ):
        yield port


@pytest.fixture(scope="module")
def words_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("responses") / "words"
    write_source(directory, generate_words(np.random.default_rng(0), 0))
    return directory


@pytest.mark.parametrize("task", ["kws", "motion"])
def test_replay_finds_no_difference(project, signals, card, task):
    name = f"my file{signals[task].suffix}"
    shutil.copy(signals[task], card / name)
    from_host = run_json_command(project, "replay", task, signals[task], signals[task], "--host")
    options = "--host", "--card", card, "--on-card"
    from_card = run_json_command(project, "replay", task, name, *options)
    assert from_card["steps"] > 150
    assert from_card["differences"] == 0
    assert from_host == from_card | {"files": 2, "steps": 2 * from_card["steps"]}


def test_replay_reports_differences_and_model_mismatch(project, program, signals, tmp_path):
    project = project.copy(tmp_path / "copy")
    source_path = project.root / "firmware/components/tinyml/src/detector/detector.c"
    source_path.write_text(source_path.read_text().replace(".score = span->score", ".score = 1"))
    with start_firmware(program("kws"), "--app=replay") as port:
        arguments = signals["kws"], "--port", port
        report = run_json_command(project, "replay", "kws", *arguments, fails=True)
        assert 0 < report["differences"] < report["steps"]
        result = run_board_command(project, "replay", "birds", *arguments, fails=True)
        assert "the firmware has kws, expected birds" in result.stderr
        tables_path = project.root / "firmware/main/model/kws/frontend_tables.h"
        tables_path.write_text(re.sub(r"(\.peak_decay) = \d+", r"\1 = 7", tables_path.read_text()))
        result = run_board_command(project, "replay", "kws", *arguments, fails=True)
        assert "a different model of kws" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["replay", "kws", "absent.wav", "--host"], "absent.wav: No such file"),
        (["replay", "kws", "a.wav", "--host", "--on-card"], "no card slot"),
        (["replay", "kws", "a.wav", "--port", "absent"], "could not open port"),
        (["replay", "frogs", "a.wav", "--host"], "task 'frogs'"),
        (["record", "kws", "--host", "--class", "yes"], "--host requires --from"),
        (["record", "kws", "--port", "x", "--class", "a\nb"], "--class must be printable"),
        (["record", "frogs", "--port", "x"], "task 'frogs'"),
        (["record", "kws", "--host", "--class", "a", "--from", "absent.wav"], "No such file"),
        (["pull", "--host", "--port", "x"], "one of --port and --host"),
        (
            ["cued", "kws", "--host", "--from", "firmware"],
            "no subdirectory with recordings of no, yes",
        ),
    ],
)
def test_invalid_argument_gives_one_line_error(project, arguments, message):
    (line,) = run_board_command(project, *arguments, fails=True).stderr.splitlines()
    assert message in line


def format_request(request_id, command, argument):
    return b"\n%s\n" % append_checksum(f"@{request_id} {command} {argument}".encode())


@settings(max_examples=60, deadline=None)
@given(
    st.lists(
        st.binary(max_size=300)
        | st.just(b"x" * 5000)
        | st.builds(
            format_request, st.integers(0, 10**30), COMMANDS, ARGUMENTS | st.text(max_size=300)
        )
    )
)
def test_protocol_recovers_from_garbage(serial_port, garbage):
    serial_port.write(b"".join(garbage))
    assert set(SerialClient(serial_port).golden_checksums) == {"kws", "motion"}


def test_invalid_request_is_rejected(serial_port):
    unsafe_request = append_checksum(b"@2 read 0 ../secret")
    for line in (b"\x01\xff", b"@1 hello 00000000", b"hello", unsafe_request):
        SerialClient(serial_port)
        serial_port.timeout = 0.5
        serial_port.read(9999)
        serial_port.write(line + b"\n")
        assert re.match(b"refused: |@2 error invalid card path", serial_port.readline())
    serial_port.timeout = 0.05


def test_corrupt_and_dropped_bytes_do_not_change_results(serial_port, signals, monkeypatch):
    monkeypatch.setattr(serial_protocol, "RETRY_INTERVAL_S", 0.05)
    runtime = load_detector("kws").runtime
    signal = soundfile.read(signals["kws"], 64000, dtype="int16", always_2d=True)[0]
    expected = RemoteDetector(SerialClient(serial_port), "kws", runtime).process_signal(signal)

    add_line_noise(serial_port, monkeypatch)
    detector = RemoteDetector(SerialClient(serial_port), "kws", runtime)
    assert detector.process_signal(signal) == expected
    assert expected.events


def test_detection_continues_when_port_is_not_read(program, signals, card):
    """The firmware prints far more than a terminal can buffer."""
    options = signals["motion"], "--card", card, "--seconds=9000", "--portable"
    with start_firmware(program("motion"), *options):
        for _ in range(3000):
            if (rows := read_event_log(card)) and float(rows[-1]["end_s"] or 0) >= 8990:
                break
            time.sleep(0.1)
    assert float(rows[-1]["end_s"]) >= 8990


def test_cued_trial_scores_simulated_responses(project, words_directory):
    trial = run_json_command(project, "cued", "kws", "--host", "--from", words_directory)
    assert trial["hits"] + trial["misses"] == trial["cues"] == 20
    assert trial["recall_ci95"]["low"] < trial["recall"] <= trial["recall_ci95"]["high"]
    assert trial["hits"] >= 6 > 3 > trial["false_alarms"]
    silent = run_json_command(project, "cued", "kws", "--host", "--each", "3")
    assert (silent["misses"], silent["false_alarms"]) == (6, 0)
    classes = run_json_command(project, "cued", "motion", "--host", "--each", "2")["classes"]
    hit_counts = {label: metrics["hits"] for label, metrics in classes.items() if metrics["hits"]}
    assert hit_counts == {"idle": 2}


def test_cued_trial_beep_count_identifies_class(program, signals, monkeypatch, capsys):
    beep_counts = []
    monkeypatch.setattr(
        "playsound3.playsound3.playsound",
        lambda path, block: beep_counts.append(round(soundfile.info(path).duration / 0.24)),
    )
    monkeypatch.setattr("sys.stdin.readline", str)
    with start_firmware(program("kws"), "--app=replay", signals["kws"]) as port:
        assert run_cued_trial(ConnectionSettings(port), "kws", 2, 0, None).cues == 4
    prompts = [
        line.strip() for line in capsys.readouterr().err.partition("start.\n")[2].splitlines()
    ]
    assert prompts == [["yes", "no", "any other word"][count - 1] for count in beep_counts]
    assert len(prompts) == 6


def test_mislabeled_repeated_and_uncued_events_are_false_alarms():
    schedule = [(2, "a"), (6, "b"), (10, None)]
    cues = [Cue(label, 1, start_s, start_s, start_s + 4) for start_s, label in schedule]
    detections = [(0, "a"), (3, "a"), (4, "a"), (7, "a"), (11, "b")]
    events = [Event(start_s, start_s + 0.5, label, 1) for start_s, label in detections]
    trial = score_trial(cues, events, "microphone")
    assert (trial.hits, trial.misses, trial.false_alarms) == (1, 1, 4)
    assert dict(compute_binomial_interval(7, 11)) == {"low": 0.3079, "high": 0.8907}


def test_pull_copies_files_once_and_registers_source(project, board, card, signals, tmp_path):
    project = project.copy(tmp_path / "copy")
    board("kws", signals["kws"], "--card", card, "--clips")
    script = ["0 type class noise", "0 type start", "5 type class yes", "5 type start"]
    board("kws", signals["kws"], "--card", card, "--app=record", script=script)
    (card / "recordings/kws/yes/._a.wav").write_text("macOS metadata")
    card_files = {path: path.read_bytes() for path in card.rglob("[!.]*.*")}

    summary = run_json_command(project, "pull", "--host", "--card", card)
    recording_paths = list(project.root.glob("data/raw/kws_board/*/*.wav"))
    assert (summary["recordings"], summary["logs"]) == (len(recording_paths), 1)
    assert summary["clips"] == len(read_event_log(card)) > 0
    copies = {path.name: path.read_bytes() for path in project.root.glob("data/**/*.[cw]??")}
    assert copies == {path.name: content for path, content in card_files.items()}
    usage = load_params(project.root / "params.yaml").get_task("kws").data.sources["kws_board"]
    assert usage.label_map["noise"] == "noise"

    recording_paths[0].unlink()
    (log_path,) = card.glob("logs/*.csv")
    with log_path.open("a") as file:
        file.write('kws,"yes",90,91,0.9,,0\nkws,"n')
    summary = run_json_command(project, "pull", "--host", "--card", card)
    assert summary == {"recordings": 0, "clips": 0, "logs": 1, "notes": []}
    assert read_event_log(project.root / "data/board") == read_event_log(card)[:-1]
    assert all(path.read_bytes() == card_files[path] for path in card.rglob("[!.]*.wav"))


def test_record_adds_files_to_project_or_output_directory(project, speech_path, tmp_path):
    project = project.copy(tmp_path / "copy")
    arguments = "record", "kws", "--host", "--from", speech_path, "--class", "déjà vu"
    summary = run_json_command(project, *arguments, "--count=3")
    paths = sorted(project.root.glob("data/raw/kws_board/déjà vu/*"))
    assert [project.root / path for path in summary["paths"]] == paths and len(paths) == 3
    assert "kws_board" in load_params(project.root / "params.yaml").get_task("kws").data.sources
    assert "4 new recordings" in run_board_command(project, *arguments, "--output=out").stdout
    assert len(list(project.root.glob("out/recordings/kws/déjà vu/*.wav"))) == 4


def test_timeout_error_names_port(monkeypatch):
    monkeypatch.setattr(serial_protocol, "HANDSHAKE_TIMEOUT_S", 0.2)
    descriptors = os.openpty()
    port = Serial(os.ttyname(descriptors[1]), timeout=0.05)
    with port, pytest.raises(PipelineError, match=f"no response on {port.port}"):
        SerialClient(port)
    for descriptor in descriptors:
        os.close(descriptor)
