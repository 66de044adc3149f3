"""Event logs and clips on an SD card that is removed, full or slow, or that loses power."""

import ctypes
import os
import re
import subprocess
from itertools import accumulate

import numpy as np
import pytest
import soundfile

from pipeline.datasets.catalog import list_source
from pipeline.params.sources import LayoutParams
from pipeline.runtime.bundle import Bundle
from support.host_firmware import (
    FIRMWARE,
    build_detector,
    parse_ended_events,
    read_event_log,
    run_program,
)

BOTH_TASKS = "kws+motion"


def convert_to_events(rows):
    keys = "start_s", "end_s", "score"
    return [(row["label"], *(float(row[key]) for key in keys)) for row in rows]


@pytest.fixture
def sensor_options(signals):
    return "--microphone", signals["kws"], "--imu", signals["motion"]


def test_concurrent_tasks_match_separate_runs(board, card, signals, sensor_options):
    events = parse_ended_events(board(BOTH_TASKS, *sensor_options, "--card", card).stdout)
    rows = read_event_log(card)
    assert convert_to_events(rows) == events
    for task in ("kws", "motion"):
        expected = parse_ended_events(board(task, signals[task]).stdout)
        assert convert_to_events(row for row in rows if row["task"] == task) == expected != []
    assert [path.name for path in card.iterdir()] == ["logs"]


def test_task_continues_when_other_sensor_is_missing(board, signals):
    output = board(BOTH_TASKS, "--microphone", signals["kws"], status=1).stdout
    assert parse_ended_events(output) == parse_ended_events(board("kws", signals["kws"]).stdout)
    assert output.count("error: missing --imu") > 1


def test_detection_resumes_after_imu_reconnects(board, sensor_options):
    output = board(BOTH_TASKS, *sensor_options, script=["3 imu pulled", "7 imu fine"]).stdout
    before, after = output.split("the IMU has reconnected")
    assert "error: the IMU does not respond" in before
    assert "error" not in after
    labels = {label for label, *_ in parse_ended_events(after)}
    assert {"idle", "lift", "maritime", "terrestrial"} & labels


def measure_peak_memory(program_path, *options):
    """Run the program, and return its output and its peak resident set size in KiB."""
    process = subprocess.Popen([program_path, *options], stdout=subprocess.PIPE, text=True)
    output = process.stdout.read()
    process.stdout.close()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    assert status == 0
    return output, usage.ru_maxrss


@pytest.mark.exhaustive
def test_event_log_accounts_for_every_event_over_a_day(tmp_path, card, sensor_options):
    """Outages of minutes lose no events. Outages of an hour lose those that overflow the queue."""
    program_path = build_detector(FIRMWARE, BOTH_TASKS, tmp_path, "-O3")
    outages = [(1, 100, "pulled"), (3, 100, "full"), (5, 900, "slow"), (7, 60, "blank")]
    outages += [(10, 3600, "pulled"), (15, 3600, "full")]
    (script_path := tmp_path / "script").write_text(
        "".join(
            f"{3600 * hour} card {state}\n{3600 * hour + seconds} card fine\n"
            for hour, seconds, state in outages
        )
    )
    command = [program_path, *sensor_options, "--portable", "--card"]
    (baseline_card := tmp_path / "baseline").mkdir()
    _, baseline_kb = measure_peak_memory(*command, baseline_card, "--seconds=600")
    output, day_kb = measure_peak_memory(*command, card, "--seconds=86400", "--script", script_path)
    assert day_kb <= baseline_kb + 256

    events, rows = parse_ended_events(output), read_event_log(card)
    lost_counts = [int(row["lost_before"]) for row in rows]
    indices = [index + lost_count for index, lost_count in enumerate(accumulate(lost_counts))]
    assert convert_to_events(rows) == [events[index] for index in indices]
    assert indices[-1] == len(events) - 1 > 20_000
    loss_hours = [round(float(row["end_s"]) / 3600) for row in rows if row["lost_before"] != "0"]
    assert loss_hours == [11, 16]
    assert re.findall(r"(\d+) not logged", output)[-1] == str(sum(lost_counts))
    assert "overrun" not in output
    assert output.count("the card has recovered") == 5


@pytest.mark.parametrize("after_bytes", [20, 70, 20_000, 45_000, 45_350, 91_000])
def test_power_loss_preserves_earlier_data(board, card, signals, after_bytes):
    options = [signals["kws"], "--card", card, "--clips"]
    output = board("kws", *options, script=[f"0 cut {after_bytes}"], status=3).stdout
    events = parse_ended_events(output)
    contents = {path: path.read_bytes() for path in card.rglob("*.[cw]*")}
    complete_rows = [row for row in read_event_log(card) if row["lost_before"]]
    assert convert_to_events(complete_rows) == events[: len(complete_rows)]
    assert len(complete_rows) >= len(events) - 1
    for clip_path in card.rglob("*.wav"):
        assert clip_path.stat().st_size == 44 + 2 * soundfile.info(clip_path).frames

    later_events = parse_ended_events(board("kws", *options).stdout)
    assert {path: path.read_bytes() for path in contents} == contents
    assert convert_to_events(read_event_log(card)[-len(later_events) :]) == later_events


def test_clips_contain_their_events_and_load_as_a_source(board, card, signals):
    output = board("kws", signals["kws"], "--card", card, "--near-misses").stdout
    events = parse_ended_events(output)
    pcm = soundfile.read(signals["kws"], dtype="int16")[0].tobytes()
    for (label, start_s, end_s, _), row in zip(events, read_event_log(card), strict=True):
        (path,) = card.glob(f"heard/kws/{label}/*.{int(row['clip']):04}.wav")
        clip = soundfile.read(path, dtype="int16")[0]
        clip_start_s = pcm.index(clip.tobytes()) / 2 / 16000
        assert clip_start_s <= start_s < clip_start_s + len(clip) / 16000
        assert min(end_s, start_s + 1) < clip_start_s + 3  # repeated words can form one long event
    layout = LayoutParams(group_pattern=r"(sitting\d+)")
    recordings = list_source(card, "heard/kws", layout, "microphone").recordings
    labels = sorted(recording.label for recording in recordings)
    assert labels == sorted(label for label, *_ in events)
    assert len({recording.group for recording in recordings}) == 1


def test_word_below_threshold_is_saved_as_near_miss(board, card, signals, tmp_path):
    samples = soundfile.read(signals["kws"])[0]
    noisy = samples + np.random.default_rng(0).normal(0, 0.6 * samples.std(), len(samples))
    soundfile.write(tmp_path / "noisy.wav", noisy.clip(-1, 1), 16000, "PCM_16")
    board("kws", tmp_path / "noisy.wav", "--card", card, "--clips")
    assert not (card / "near").exists()
    board("kws", tmp_path / "noisy.wav", "--card", card, "--near-misses")
    assert {path.parent.name for path in card.glob("near/kws/*/*.wav")} & {"yes", "no"}


def test_slow_card_drops_clips_but_not_events(board, card, signals):
    options = [signals["kws"], "--card", card, "--clips"]
    output = board("kws", *options, script=["0 card slow", "11 type status"]).stdout
    assert convert_to_events(read_event_log(card)) == parse_ended_events(output) != []
    assert not list(card.rglob("*.wav"))
    assert int(re.search(r"0 samples lost; (\d+) clips not saved", output)[1]) > 0


def test_labels_are_escaped_in_log_and_paths(tmp_path, card, signals):
    (model_directory := tmp_path / "models/kws").mkdir(parents=True)
    for path in (FIRMWARE / "main/model/kws").glob("*.[ch]"):
        text = path.read_text("utf-8").replace('LABELS "yes"', r'LABELS "=\"../是\", */"')
        (model_directory / path.name).write_text(text, "utf-8")
    variables = f"MODELS={model_directory.parent}", f"BUILD={tmp_path}", "CFLAGS="
    result = run_program("make", "-C", FIRMWARE / "host", *variables)
    assert result.returncode == 0, result.stderr
    run_program(tmp_path / "kws", signals["kws"], "--card", card, "--clips", "--portable")
    assert {row["label"] for row in read_event_log(card)} == {"no", '\'="../是", */'}
    assert {path.name for path in card.glob("heard/kws/*")} == {"no", "=_.._是_, __"}


def test_event_times_survive_step_counter_wraparound(tmp_path, signals):
    """The detector starts in its state after 2^32 - 100 steps, which is in its sixth year."""
    (source_path := tmp_path / "wraparound.c").write_text("""
        #include "task.h"
        static kws_state state;
        static void store_times(void *context, const tinyml_event *event) {
            int64_t **cursor = context;
            if (event->ended) *(*cursor)++ = event->start_ms, *(*cursor)++ = event->end_ms;
        }
        void detect_events(int64_t step, const int16_t *samples, size_t length, int64_t *times) {
            tinyml_detector *detector = kws_start(&state, &tinyml_portable);
            detector->step_count = detector->decision.step = step;
            detector->sample_count = step * kws_task.model->stride * kws_task.hop_length;
            detector->on_event = store_times, detector->context = &times;
            tinyml_listen(detector, samples, length);
        }""")
    runtime, model = FIRMWARE / "components/tinyml", FIRMWARE / "main/model/kws"
    source_paths = [source_path, *runtime.glob("src/*/*.c"), *model.glob("*.c")]
    library_path, includes = tmp_path / "wraparound.so", [f"-I{runtime}/include", f"-I{model}"]
    run_program("cc", "-shared", "-fPIC", *includes, *source_paths, "-o", library_path)
    samples, relative_times_ms = soundfile.read(signals["kws"], dtype="int16")[0], []
    samples = np.pad(samples, (0, 32000))  # silence, in which the last event ends
    step_ms = round(1000 * Bundle.load("kws").step_s)
    for first_step in (1000, 2**32 - 100):
        times_ms = np.zeros(200, np.int64)
        arguments = ctypes.c_int64(first_step), samples.ctypes, ctypes.c_size_t(len(samples))
        ctypes.CDLL(library_path).detect_events(*arguments, times_ms.ctypes)
        relative_times_ms.append((times_ms[times_ms > 0] - step_ms * first_step).tolist())
    assert relative_times_ms[0] == relative_times_ms[1]
    assert max(relative_times_ms[0]) > step_ms * 100  # so it is past the wraparound
