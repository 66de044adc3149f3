"""The ESPHome components, validated by ESPHome and run with its sources on the host."""

import json
import re
import shutil
import sys
from contextlib import chdir
from dataclasses import replace
from itertools import batched

import numpy as np
import pytest
import soundfile

from pipeline.datasets.formats.readers import stream_segments
from pipeline.export.esphome import build_esphome_package
from pipeline.export.library import DetectorLibrary
from pipeline.project.creation import create_project
from pipeline.runtime.bindings import Runtime
from pipeline.runtime.bundle import Bundle
from pipeline.runtime.detector import load_detector
from support.esphome_programs import (
    HOST_DIRECTORY,
    HostProgram,
    format_readings,
    generate_sources,
    install_package,
)
from support.machines import generate_gas_readings, write_table
from support.paths import ROOT
from support.projects import Project
from support.tools import require_tool, run_tool

UNUSUAL_LABELS = ['"*/ %s ??/ {{ é }} \\ \n🐦', "${name} $name <% if %>: #", "None", "猫" * 41]
IMU_SENSORS = ("ax", "ay", "az", "gx", "gy", "gz")
IMU_STEPS = [0.00980665, 0.00980665, 0.001, 0.1, 0.1, np.radians(0.1)]  # in those sensors' units
IMU_PERIOD_MS = 20


def derive_motion_bundle(name, classes=None, **sensor_changes):
    bundle = Bundle.load("motion")
    sensor = bundle.interface.sensor.model_copy(update=sensor_changes)
    changes = {"sensor": sensor, "classes": classes or bundle.interface.classes}
    return replace(bundle, name=name, interface=bundle.interface.model_copy(update=changes))


def run_detect_command(task, path, root=ROOT):
    """Return each event's label, start and end in milliseconds, and score."""
    result = Project(root).run(sys.executable, "-m", "pipeline.cli", "detect", task, path, "--json")
    return [convert_event(**event) for event in json.loads(result.stdout)["events"]]


def convert_event(label, start_s, end_s, score):
    return label, round(1000 * start_s), round(1000 * end_s), pytest.approx(score, abs=6e-4)


def parse_events(records):
    return [(label, int(start), int(end), float(score)) for label, start, end, score in records]


def get_values(transcript, source):
    return [value for value, *_ in transcript.records[source]]


@pytest.fixture(scope="module")
def bundles():
    require_tool("esphome")
    with chdir(ROOT):
        return {
            "kws": Bundle.load("kws"),
            "motion": Bundle.load("motion"),
            "sensor": derive_motion_bundle("sensor", UNUSUAL_LABELS, gyro_range_dps=0),
        }


@pytest.fixture(scope="module")
def packages(bundles):
    with chdir(ROOT):
        libraries = map(DetectorLibrary.from_bundle, bundles.values())
        return {library.task: build_esphome_package(library) for library in libraries}


@pytest.fixture(scope="module")
def program(packages, tmp_path_factory):
    directory = tmp_path_factory.mktemp("esphome")
    for files in packages.values():
        install_package(files, directory)
    return HostProgram.build(directory, (HOST_DIRECTORY / "detectors.yaml").read_text("utf-8"))


@pytest.fixture(scope="module")
def speech(signals, tmp_path_factory):
    """The quoted path of raw samples, and their events after the first half second."""
    directory = tmp_path_factory.mktemp("speech")
    samples, rate_hz = soundfile.read(signals["kws"], dtype="int16")
    samples = np.pad(samples, (0, 3 * rate_hz))  # so that the last event ends
    soundfile.write(directory / "speech.wav", samples, rate_hz)
    np.pad(samples, (rate_hz // 2, 0), constant_values=13000).tofile(directory / "speech.raw")
    events = run_detect_command("kws", directory / "speech.wav")
    assert {label for label, *_ in events} == {"yes", "no"}
    return f'"{directory / "speech.raw"}"', events


@pytest.fixture(scope="module")
def imu_samples(signals, bundles):
    _, blocks = next(stream_segments(signals["motion"], bundles["motion"].interface.sensor))
    return np.concatenate(list(blocks))


def format_imu_readings(readings, periods_ms=IMU_PERIOD_MS):
    lines = format_readings(IMU_SENSORS, readings, periods_ms)
    return [" ".join(batch) for batch in batched(lines, 10, strict=False)]  # which runs faster


def replay_imu(program, readings, periods_ms=IMU_PERIOD_MS):
    lines = format_imu_readings(readings, periods_ms)
    return program.run("press record_events", *lines, "press stop_sensors")


def detect_imu_events(bundle, samples):
    events = Runtime(bundle.name, bundle.generate_sources()).detect_events([samples])[0]
    return [convert_event(**event._asdict()) for event in events]


@pytest.mark.parametrize(
    ("task", "example", "expected_code"),
    [
        ("kws", "example.yaml", "tinyml_kws::ClassBinarySensor"),
        ("kws", "voice_assistant.yaml", "request_start"),
        ("motion", "example.yaml", "tinyml_motion::OutputSensor"),
        ("sensor", "example.yaml", "Class 3"),
    ],
)
def test_example_is_valid_and_generates_code_for_the_board(
    packages, tmp_path, task, example, expected_code
):
    run_tool("esphome", "config", example, cwd=install_package(packages[task], tmp_path))
    source_directory, log = generate_sources(tmp_path / example)
    assert "WARNING" not in log
    assert expected_code in (source_directory / "main.cpp").read_text("utf-8")


@pytest.mark.parametrize(
    ("task", "old", "new", "message"),
    [
        ("kws", "rate: 16000", "rate: 48000", "kws_detector component requires a 16000 sample"),
        ("kws", 'class: "no"', "class: noise", "class 'noise'; expected one of 'yes', 'no'"),
        ("kws", "  on_det", "  thresholds: {class: yes, threshold: 150%}\n  on_det", "at most 1"),
        (
            "kws",
            "  on_det",
            "  thresholds: [&a {class: no, threshold: 0.5}, *a]\n  on_det",
            "duplicate threshold for the class 'no'",
        ),
        ("kws", "esp-idf", "esp-idf\n    advanced: {compiler_optimization: NONE}", "SIMD kernels"),
        ("kws", "type: overrun_count", "type: anomaly_score", "Unknown value 'anomaly_score'"),
        ("motion", '"acc_y"', "acc_w", "no channel 'acc_w'; expected one of 'acc_x'"),
        ("motion", '"acc_y"', "acc_z", "the channel 'acc_y' has 0 sensors, expected 1"),
        ("motion", "sensor: channel_0", "sensor: channel_3", "has the unit '°/s', expected 'g'"),
        ("motion", "interval: 20ms", "interval: 21ms", "of 21 ms, expected at most 20 ms"),
        (
            "motion",
            "  - platform: motion\n    id: channel_0\n    type: acceleration_x",
            "  - {platform: mpu6050, accel_x: {id: channel_0}}",
            "channel_0 has an update_interval of 60000 ms",
        ),
    ],
)
def test_invalid_configuration_is_rejected(packages, tmp_path, task, old, new, message):
    example = packages[task]["esphome/example.yaml"]
    assert old in example
    install_package(packages[task] | {"esphome/example.yaml": example.replace(old, new)}, tmp_path)
    assert message in run_tool("esphome", "config", "example.yaml", cwd=tmp_path, fails=True).stdout


@pytest.mark.parametrize(("task", "warns"), [("kws", True), ("motion", False)])
def test_weights_in_flash_give_a_warning_without_qio(packages, tmp_path, task, warns):
    example = packages[task]["esphome/example.yaml"].replace("mode: qio", "mode: dio")
    install_package(packages[task] | {"esphome/example.yaml": example}, tmp_path)
    log = run_tool("esphome", "config", "example.yaml", cwd=tmp_path).stderr
    assert ("set `flash_mode: qio`" in log) == warns


def test_rate_that_sensors_cannot_deliver_is_rejected(tmp_path):
    library = DetectorLibrary.from_bundle(derive_motion_bundle("motion", rate_hz=200))
    install_package(build_esphome_package(library), tmp_path)
    output = run_tool("esphome", "config", "example.yaml", cwd=tmp_path, fails=True).stdout
    assert "needs 200 readings per second" in output


@pytest.mark.parametrize("task", ["kws", "motion"])
def test_generated_python_passes_the_linter(packages, tmp_path, task):
    directory = install_package(packages[task], tmp_path)
    options = "--no-cache", "--config", ROOT / "pyproject.toml", "--target-version", "py312"
    result = Project(directory).run("ruff", "check", *options, "--ignore", "TID252")
    assert "All checks passed" in result.stdout


def test_microphone_events_match_detect_command(program, speech):
    path, events = speech
    transcript = program.run("press record_events", f"play {path}")
    assert parse_events(transcript.records["kws"]) == events
    assert get_values(transcript, "kws started") == [label for label, *_ in events]
    assert [
        (label, float(score), int(ms)) for label, score, ms in transcript.records["kws ended"]
    ] == [
        (label, score, end_ms - start_ms)
        for label, start_ms, end_ms, score in events
        if label == "no"
    ]
    yes_count = sum(label == "yes" for label, *_ in events)
    assert get_values(transcript, "heard_yes") == ["1", "0"] * yes_count
    assert 0 < len(transcript.records["heard_yes_delayed"]) < 2 * yes_count  # two events merge
    assert set(get_values(transcript, "overrun_count")) == {"0"}
    assert not transcript.records["strict_kws"]


def test_stop_releases_the_microphone_and_start_begins_a_new_signal(program, speech):
    path, events = speech
    transcript = program.run(
        *["press record_events", "press stop_kws", "press get_status", f"play {path}"],
        *["press start_kws press start_kws", "press get_status", f"play {path}"],
    )
    assert get_values(transcript, "microphone") == ["start", "stop", "start"]
    assert get_values(transcript, "kws status") == ["stopped", "running"]
    assert parse_events(transcript.records["kws"]) == events


def test_stop_in_a_trigger_ends_its_event_and_allows_no_other(program, speech):
    transcript = program.run("press record_events press stop_on_detection", f"play {speech[0]}")
    assert get_values(transcript, "kws started") == get_values(transcript, "kws") == ["yes"]
    assert get_values(transcript, "heard_yes") == ["1", "0"]


def test_thresholds_apply_to_one_class_of_one_instance(program, speech):
    path, events = speech
    transcript = program.run("press start_strict_kws press disable_no", f"play {path}")
    labels = [label for label, *_ in events]
    assert get_values(transcript, "kws started") == ["yes"] * labels.count("yes")
    strict_labels = get_values(transcript, "strict_kws")
    assert strict_labels.count("no") == labels.count("no")
    assert strict_labels.count("yes") < labels.count("yes")
    assert "Ignoring the invalid threshold nan" in transcript.log


def test_overrun_is_reported_and_detection_resumes(program, speech):
    path, _ = speech
    transcript = program.run(f"burst {path}", f"play {path}")
    assert "Overrun" in transcript.log
    assert int(get_values(transcript, "overrun_count")[-1]) > 0
    # The frames' alignment depends on when the last overrun occurred, so marginal events vary.
    assert get_values(transcript, "kws started").count("yes") >= 2


def test_sensor_events_match_detect_command(program, signals, imu_samples):
    transcript = replay_imu(program, imu_samples * IMU_STEPS)
    events = run_detect_command("motion", signals["motion"])
    assert parse_events(transcript.records["motion"]) == events
    anomaly_count = sum(label == "anomaly" for label, *_ in events)
    assert get_values(transcript, "is_anomalous").count("on") == anomaly_count > 0
    scores = np.float64(get_values(transcript, "anomaly_score"))
    assert 0 == np.nanmin(scores) < 0.5 < np.nanmax(scores) <= 1
    assert "[W][motion_detector" not in transcript.log


def test_any_label_text_reaches_the_trigger(program, bundles, imu_samples):
    transcript = replay_imu(program, imu_samples * IMU_STEPS)
    events = detect_imu_events(bundles["sensor"], imu_samples * np.int16([1, 1, 1, 0, 0, 0]))
    assert parse_events(transcript.records["sensor"]) == events
    assert {label for label, *_ in events} & set(UNUSUAL_LABELS[:2])


def test_jitter_neither_repeats_nor_skips_readings(program, bundles, imu_samples):
    delays_ms = np.random.default_rng(0).integers(-9, 10, len(imu_samples) + 1)
    delays_ms[[0, -1]] = 0
    records = replay_imu(
        program, imu_samples * IMU_STEPS, IMU_PERIOD_MS + np.diff(delays_ms)
    ).records
    assert parse_events(records["motion"]) == detect_imu_events(bundles["motion"], imu_samples)


def test_invalid_readings_hold_the_previous_one_and_a_low_rate_is_reported(
    program, bundles, imu_samples
):
    readings, held_samples = imu_samples * IMU_STEPS, imu_samples.copy()
    readings[1::4, 2], readings[3::4, 2] = np.nan, np.inf
    held_samples[1::2, 2] = imu_samples[:-1:2, 2]
    transcript = replay_imu(program, readings)
    expected = detect_imu_events(bundles["motion"], held_samples)
    assert parse_events(transcript.records["motion"]) == expected
    warnings = re.findall(r"\[W\]\[(\w+_detector).*: (Channel .*expected \d+)", transcript.log)
    message = "Channel 'acc_z' has 25.0 valid readings per second, expected 50"
    assert set(warnings) == {("motion_detector", message)}  # the other has a long timeout


def test_missing_readings_make_results_unknown_until_a_new_signal(program, bundles, imu_samples):
    readings = imu_samples * IMU_STEPS
    gap = readings[:150].copy()
    gap[10:, 4] = np.nan
    transcript = program.run(
        *[*format_imu_readings(gap), "press get_status press record_events"],
        *[*format_imu_readings(readings), "press get_status press stop_sensors"],
    )
    assert "Channel 'gyro_y' had no valid reading for 250 ms" in transcript.log
    assert get_values(transcript, "motion warning") == ["1", "0"]
    assert get_values(transcript, "is_anomalous")[:3] == ["off", "unknown", "off"]
    assert get_values(transcript, "anomaly_score")[2] == "nan"
    expected = detect_imu_events(bundles["motion"], imu_samples)
    assert parse_events(transcript.records["motion"]) == expected


def test_failed_self_test_leaves_the_microphone_off(program, speech, tmp_path):
    source_directory = shutil.copytree(program.source_directory, tmp_path / "src")
    component_directory = source_directory / "esphome/components/kws_detector"
    golden_path = component_directory / "golden_vectors.h"
    golden_path.write_text(re.sub(r"0x\w{8}", "0", golden_path.read_text("utf-8")), "utf-8")
    (component_directory / "task.c.o").unlink()
    corrupt_program = HostProgram.compile(source_directory)
    transcript = corrupt_program.run("press start_kws press get_status", f"play {speech[0]}")
    assert "self-test failed" in transcript.log
    assert get_values(transcript, "kws status") == ["stopped"]
    assert not transcript.records["microphone"] + transcript.records["kws started"]


def build_gas_task(directory, task, column_count, **options):
    """Train a task on three channels at 2 Hz, and install its exported component."""
    rng = np.random.default_rng(0)
    for index in range(15):
        ppm = 250 + 200 * np.sin(np.arange(600) / rng.uniform(40, 80) + rng.uniform(0, 6))
        values = np.column_stack([generate_gas_readings(rng, ppm), ppm])[:, :column_count]
        header = ",".join(['gas */ "$1" (ohm)', "humidity", "ppm"][:column_count])
        write_table(directory / f"{task}-data/{index}.csv", header, values, 2)
    create_project(directory / task, task=task, sensor=directory / f"{task}-data", **options)
    Project(directory / task).build_task(task)
    package_directory = directory / task / "dist" / task / "esphome"
    install_package({}, package_directory)
    assert "WARNING" not in generate_sources(package_directory / "example.yaml")[1]
    shutil.copytree(package_directory / "components", directory / "components", dirs_exist_ok=True)
    return load_detector(task, directory / task)


@pytest.mark.exhaustive
def test_exported_regression_and_anomaly_tasks_match_the_host(tmp_path):
    require_tool("esphome")
    regression = build_gas_task(tmp_path, "level", 3, target="ppm")
    build_gas_task(tmp_path, "leak", 2)
    config = (HOST_DIRECTORY / "channels.yaml").read_text("utf-8")
    program = HostProgram.build(tmp_path, config)

    readings = generate_gas_readings(np.random.default_rng(1), np.linspace(100, 300, 400))
    readings[100:200, 1] *= 3
    readings = np.float32(readings)
    transcript = program.run(*format_readings(["gas", "humidity"], readings, 500), "press update")
    values = np.float64(get_values(transcript, "value"))
    assert np.isnan(values[0])
    assert values[-1] == pytest.approx(regression.predict_values(readings).values[-1])
    path = write_table(tmp_path / "leak.csv", 'gas */ "$1" (ohm),humidity', readings, 2)
    ((label, start_ms, end_ms, score),) = run_detect_command("leak", path, tmp_path / "leak")
    ((actual_label, actual_score, duration_ms),) = transcript.records["leak"]
    assert (actual_label, float(actual_score), int(duration_ms)) == (
        label,
        score,
        end_ms - start_ms,
    )
    assert get_values(transcript, "is_leaking") == ["1", "0"]
    assert np.nanmax(np.float64(get_values(transcript, "anomaly_score"))) > 0.5

    config_path = tmp_path / "host.yaml"
    config_path.write_text(config_path.read_text("utf-8").replace(": ohm", ": kΩ"), "utf-8")
    output = run_tool("esphome", "config", "host.yaml", cwd=tmp_path, fails=True).stdout
    assert "has the unit 'kΩ', expected 'ohm'" in output
