"""Anomaly detection, regression and classification on any sensor, from a directory to firmware."""

import csv
import json
import subprocess

import numpy as np
import pytest
import soundfile

from pipeline.common.errors import PipelineError
from pipeline.project.creation import create_project
from pipeline.project.evaluation.evaluator import evaluate_detector
from pipeline.runtime.detector import load_detector
from support.host_firmware import build_detector, parse_ended_events, run_program, write_script
from support.machines import (
    generate_fan,
    generate_gas_readings,
    write_fan,
    write_fans,
    write_table,
)
from support.paths import SUPPORT
from support.projects import Project

GAS_HEADER = 'gas */ <b>"1" (ohm),humidity'


def build_project(directory, **options):
    create_project(directory / "project", task="sensor", **options)
    project = Project(directory / "project")
    project.build_task("sensor")
    return project


def read_report(project):
    project.run("tinyml", "stage", "explore", "sensor")
    project.run("tinyml", "stage", "report")
    return (project.root / "reports/index.html").read_text("utf-8")


def build_package_program(project, *flags):
    """Return a function from readings and arguments to the numbers that the program prints."""
    package = project.root / "dist/sensor/sensor_detector"
    sources = [SUPPORT / "sensor_main.c", *package.glob("src/**/*.c")]
    command = ["cc", "-std=c99", "-Wall", "-Wextra", "-Werror", f"-I{package}/src", *flags]
    subprocess.run([*command, *sources, "-o", project.root / "program"], check=True)

    def run_package(readings, *arguments):
        content = np.float32(readings).tobytes()
        output = subprocess.check_output([project.root / "program", *arguments], input=content)
        return list(map(float, output.split()))

    return run_package


@pytest.fixture(scope="module")
def fan(tmp_path_factory):
    """An IMU task that learned three speeds, and was tested on an imbalance at each."""
    directory = tmp_path_factory.mktemp("fan")
    write_fans(directory / "data/normal")
    write_fans(directory / "data/anomaly", count=1, imbalance=2)
    return build_project(directory, motion=directory / "data")


@pytest.fixture(scope="module")
def other_fan():
    """Two minutes of a speed that training never saw, then 20 s more, and 20 s with a fault."""
    rng = np.random.default_rng(1)
    return np.concatenate([generate_fan(rng, 7, 140), generate_fan(rng, 7, 20, imbalance=3)])


def test_anomaly_task_finds_fault_in_each_regime_and_fits_no_fault(fan):
    metrics = fan.read_json("reports/sensor/metrics.json")["test"]
    assert (metrics["auroc"], metrics["recall"], metrics["false_alarms"]) == (1, 1, 0)
    digests = fan.read_json("models/sensor/groups.json")["digests"]["recordings"]
    assert not any("anomaly/" in group for group in [*digests["train"], *digests["validation"]])
    detector, rng = load_detector("sensor", fan.root), np.random.default_rng(2)
    assert not detector.detect_events(np.concatenate([generate_fan(rng, hz) for hz in (11, 23)]))
    assert [e.label for e in detector.detect_events(generate_fan(rng, 17, 20, 2))] == ["anomaly"]


def test_report_names_the_channels_that_drove_the_score(fan):
    shares = fan.read_json("reports/sensor/details.json")["timelines"][0]["shares"]
    x, y, z = np.abs(shares[3:]).reshape(3, -1).sum(1)
    assert min(x, y) > 3 * z  # an imbalance has no axial component
    assert "acc_x" in read_report(fan)


def test_evaluate_scores_faults_and_recognizes_training_files(fan, tmp_path):
    write_fans(tmp_path / "data/good", count=1)
    write_fans(tmp_path / "data/coin", count=1, imbalance=2)
    result = json.loads(fan.run("tinyml", "evaluate", "sensor", tmp_path / "data", "--json").stdout)
    assert (result["subset"], result["auroc"], result["fault_count"]) == ("held_out", 1, 3)
    rows = csv.DictReader((fan.root / result["table"]).read_text().splitlines())
    assert all((float(row["score"]) > 1) == (row["label"] == "coin") for row in rows)
    output = fan.run("tinyml", "evaluate", "sensor", fan.root.parent / "data").stdout
    assert "AUROC" in output
    assert "The model was trained on" in output
    with pytest.raises(PipelineError, match="--label-map"):
        evaluate_detector("sensor", tmp_path / "data/coin", fan.root)


def test_package_and_host_learn_the_same_baseline(fan, other_fan, tmp_path):
    detector, (normal, later) = load_detector("sensor", fan.root), np.split(other_fan, [24000])
    assert detector.detect_events(later)[0].start_s < 5
    (event,) = detector.learn_baseline(normal).detect_events(later)
    assert 18 < event.start_s < 26
    run_package = build_package_program(fan)
    assert run_package(other_fan / 9.80665, "24000", str(event.score + 0.01)) == []
    times_ms = run_package(other_fan / 9.80665, "24000")
    assert times_ms == [round(1000 * event.start_s), round(1000 * event.end_s)]
    paths = write_fan(tmp_path / "a.csv", later), write_fan(tmp_path / "b.csv", normal)
    output = fan.run("tinyml", "detect", "sensor", paths[0], "--learn", paths[1], "--json").stdout
    assert json.loads(output)["events"] == [event._asdict()]
    with pytest.raises(PipelineError, match="windows"):
        detector.learn_baseline(normal[:2000])


def test_firmware_keeps_baseline_across_power_loss(fan, other_fan, tmp_path):
    program = build_detector(fan.root / "firmware", "sensor", tmp_path)
    path, times_ms = tmp_path / "fan.csv", np.arange(len(other_fan))[:, None] * 5
    header = "timestamp,accX,accY,accZ"
    np.savetxt(path, np.hstack([times_ms, other_fan]), "%.9g", ",", header=header, comments="")
    (flash := tmp_path / "flash").mkdir()

    def get_event_starts_s(*script, status=0):
        options = "--imu", path, "--flash", flash, *write_script(tmp_path, script)
        result = run_program(program, *options)
        assert result.returncode == status, result.stdout + result.stderr
        return [start_s for _, start_s, _, _ in parse_ended_events(result.stdout)]

    assert get_event_starts_s()[0] < 5
    assert 138 < get_event_starts_s("0 type learn 100")[0] < 146
    (stored_path,) = flash.glob("baseline*")
    stored = stored_path.read_bytes()
    get_event_starts_s("0 cut 3000", "1 hold 1", "70 hold 1", status=3)
    get_event_starts_s("1 type learn", "5 type save")  # too short
    assert stored_path.read_bytes() == stored
    assert 138 < get_event_starts_s()[0] < 146
    stored_path.write_bytes(stored[:100] + bytes([stored[100] ^ 1]) + stored[101:])
    assert get_event_starts_s()[0] < 5
    stored_path.write_bytes(stored)
    get_event_starts_s("1 type forget")
    assert get_event_starts_s()[0] < 5


@pytest.fixture(scope="module")
def gas(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("gas"), np.random.default_rng(0)
    for index in range(15):
        ppm = 250 + 200 * np.sin(np.arange(600) / rng.uniform(40, 80) + rng.uniform(0, 6))
        values = np.column_stack([generate_gas_readings(rng, ppm), ppm])
        write_table(directory / f"data/{index}.csv", f"{GAS_HEADER},ppm", values, 2)
    return build_project(directory, sensor=directory / "data", target="PPM")


def test_regression_gives_the_same_value_through_every_interface(gas, tmp_path):
    metrics = gas.read_json("reports/sensor/metrics.json")["test"]
    assert metrics["rmse_ci95"]["low"] <= metrics["rmse"] <= metrics["rmse_ci95"]["high"] < 20
    readings = generate_gas_readings(np.random.default_rng(1), np.linspace(100, 300, 200))
    value = load_detector("sensor", gas.root).predict_values(readings).values[-1]
    assert value == pytest.approx(300, abs=25)
    assert build_package_program(gas, "-DREGRESSION")(readings) == [pytest.approx(value)]
    path = write_table(tmp_path / "a.csv", GAS_HEADER, readings, 2)
    last = json.loads(gas.run("tinyml", "detect", "sensor", path, "--json").stdout)["values"][-1]
    assert last == {"time_s": 100, "value": pytest.approx(value, rel=1e-5)}
    assert evaluate_detector("sensor", gas.root.parent / "data", gas.root).rmse == metrics["rmse"]


def test_regression_report_escapes_names_and_gate_stops_export(gas, tmp_path):
    page = read_report(gas)
    assert "Predictions" in page
    assert '<b>"1"' not in page
    project = gas.copy(tmp_path / "copy")
    project.set_params({"sensor.verify": {"max_rmse": 0.01}})
    assert (
        "verify.max_rmse" in project.run("tinyml", "stage", "verify", "sensor", fails=True).stderr
    )
    project.run("tinyml", "stage", "export", "sensor", fails=True)


def test_firmware_says_that_a_custom_sensor_needs_a_driver(gas, tmp_path):
    result = run_program(build_detector(gas.root / "firmware", "sensor", tmp_path), "--seconds=2")
    assert "custom_sensor.c" in result.stdout + result.stderr


@pytest.mark.exhaustive
def test_regression_takes_a_value_per_file_and_blocks_are_recognized(tmp_path):
    rng, speeds_hz = np.random.default_rng(0), [10, 15, 20, 25]
    for speed_hz in speeds_hz:
        write_fan(tmp_path / f"data/fan{speed_hz}.csv", generate_fan(rng, speed_hz, 120))
    rows = "".join(f"fan{hz}.csv,{60 * hz}\n" for hz in speeds_hz)
    (tmp_path / "data/speeds.csv").write_text(f"file,rpm\n{rows}")
    project = build_project(tmp_path, sensor=tmp_path / "data", target="rpm")
    metrics = project.read_json("reports/sensor/metrics.json")
    assert metrics["test"]["rmse"] < 50
    assert "blocks" in metrics["not_held_out"]["rpm"]
    assert evaluate_detector("sensor", tmp_path / "data", project.root).subset == "seen"


@pytest.mark.exhaustive
def test_classifier_calls_an_unknown_fault_an_anomaly(tmp_path):
    write_fans(tmp_path / "data/low", (11,))
    write_fans(tmp_path / "data/high", (23,))
    project = build_project(tmp_path, sensor=tmp_path / "data")
    detector, rng = load_detector("sensor", project.root), np.random.default_rng(1)
    for imbalance, label in ((1, "low"), (2.5, "anomaly")):
        events = detector.detect_events(generate_fan(rng, 11, 20, imbalance))
        assert max(events, key=lambda event: event.end_s - event.start_s).label == label
    assert "low" in read_report(project)


@pytest.mark.exhaustive
def test_sound_of_a_machine_gives_anomaly_detection(tmp_path):
    rng = np.random.default_rng(0)

    def generate_sound(imbalance):
        return generate_fan(rng, 300, 12, imbalance, 16000)[:, 0] / 4

    (tmp_path / "data").mkdir()
    for index in range(12):
        soundfile.write(tmp_path / f"data/{index}.wav", generate_sound(1), 16000)
    detector = load_detector("sensor", build_project(tmp_path, sensor=tmp_path / "data").root)
    assert [len(detector.detect_events(generate_sound(level))) for level in (1, 3)] == [0, 1]
