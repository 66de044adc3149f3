"""`tinyml check` and `tinyml new`: options, unusable files, bandwidth and held-out classes."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from pipeline.cli.__main__ import app
from pipeline.common.errors import PipelineError
from pipeline.params.task import load_params
from pipeline.project.audit.report import audit_dataset
from pipeline.project.creation import create_project
from pipeline.stages import check, split
from support.gates import NO_GATES
from support.projects import Project

HEADER = "timestamp,accX,accY,accZ"


@pytest.fixture(autouse=True)
def outside_any_project(repository_as_working_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def inspection_in_one_process(monkeypatch):
    """Starting worker processes would take most of each test's time."""
    executor = "pipeline.datasets.audit.inspection.ProcessPoolExecutor"
    monkeypatch.setattr(executor, lambda **_: ThreadPoolExecutor(1))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def generate_motion(rng, frequency_hz, rate_hz=50, duration_s=3):
    """Return rows of the time in ms and the acceleration in m/s²."""
    times_s = np.arange(round(duration_s * rate_hz)) / rate_hz
    values = rng.normal([0, 0, 9.8], 0.3, (len(times_s), 3))
    values[:, 2] += 3 * np.sin(2 * np.pi * frequency_hz * times_s + rng.uniform(0, 6))
    return np.column_stack([1000 * times_s, values])


def format_rows(rows, suffix=""):
    return "".join(",".join(f"{value:.3f}" for value in row) + f"{suffix}\n" for row in rows)


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def write_motion(directory, rng, frequencies_hz, subjects=range(4), **options):
    for (label, frequency_hz), subject in product(frequencies_hz.items(), subjects):
        rows = format_rows(generate_motion(rng, frequency_hz, **options))
        write_text(directory / f"{label}/subject{subject}.csv", f"{HEADER}\n{rows}")


def write_tones(directory, rng, frequencies_hz, rate_hz=48000, subjects=range(4)):
    """Each class is the sum of its tones. Without any, it is a burst of white noise."""
    times_s = np.arange(rate_hz // 2) / rate_hz
    for (label, tones_hz), subject in product(frequencies_hz.items(), subjects):
        sound = rng.normal(0, 0.02 if tones_hz else 0.2, len(times_s))
        sound += sum(0.3 * np.sin(2 * np.pi * (hz + 37 * subject) * times_s) for hz in tones_hz)
        (directory / label).mkdir(parents=True, exist_ok=True)
        envelope = np.exp(-(((times_s - rng.uniform(0.2, 0.3)) / 0.08) ** 2))
        samples = sound * envelope + rng.normal(0, 0.002, len(times_s))
        soundfile.write(directory / f"{label}/subject{subject}.wav", samples, rate_hz)


def run_split(task, monkeypatch):
    """Run the stages up to `split` in ./project, and return data.json and the recordings."""
    monkeypatch.chdir("project")
    for stage in (check, split):
        stage.main(load_params(), task)
    project = Project(Path())
    recordings = project.read_json(f"data/{task}/split.json")["recordings"]
    return project.read_json(f"reports/{task}/data.json"), recordings


def get_task(directory, name):
    return load_params(directory / "project/params.yaml").get_task(name)


def test_options_reach_check_new_and_the_stages(tmp_path, rng, monkeypatch):
    for subject in range(4):
        rows = [
            format_rows(102 * generate_motion(rng, hz, 26)[:, 1:], f",{label},p{subject}")
            for label, hz in {"lift": 1, "shake": 5}.items()
        ]
        write_text(tmp_path / f"data/log{subject}.csv", "".join(rows))
    layout = {
        "rate_hz": 26,
        "columns": ["acc_x", "acc_y", "acc_z", "what", "who"],
        "units": ["mg"],
        "label_column": "what",
        "group_column": "who",
    }
    flags = "--rate-hz 26 --columns acc_x,acc_y,acc_z,what,who --units mg"
    flags += " --label-column what --group-column who"

    report = json.loads(CliRunner().invoke(app, f"check data --json {flags}").stdout)
    assert report == audit_dataset("data", **layout)
    assert report["classes"] == {"lift": 4, "shake": 4}
    assert CliRunner().invoke(app, f"new project --motion data {flags}").exit_code == 0
    stored = load_params(tmp_path / "project/params.yaml").sources["recordings"].layout
    assert stored.model_dump(include=set(layout)) == layout
    summary, recordings = run_split("motion", monkeypatch)
    assert {recording["group"] for recording in recordings} == {"p0", "p1", "p2", "p3"}
    assert summary["not_held_out"] == {}


@pytest.mark.parametrize("rate_hz", ["0", "-50", "nan", "inf"])
def test_rate_must_be_positive_and_finite(rate_hz):
    for command in ("check data", "new project --motion data"):
        result = CliRunner().invoke(app, f"{command} --rate-hz {rate_hz}")
        assert result.exit_code == 2 and "positive finite" in result.stderr
    with pytest.raises(PipelineError, match="positive finite"):
        audit_dataset("data", rate_hz=float(rate_hz))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"audio": "data", "rate_hz": 50}, "need --motion"),
        ({"label_column": "label"}, "need --audio, --motion or --sensor"),
        ({"motion": "data", "columns": "time,acc_x"}, "expected a list"),
        ({"motion": "data", "group": "file", "group_column": "who"}, "only one of --group"),
        ({"motion": "data", "label_pattern": "("}, "--label-pattern is"),
        ({"motion": "data", "sensor_rate_hz": 400}, "expected 10 to 200"),
        ({"audio": "data", "sensor_rate_hz": 22050}, "in steps of 1000"),
        ({"say": ["hello"], "sensor_rate_hz": 16000}, "without --say"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(PipelineError, match=message):
        create_project("project", **options)


def test_check_fails_and_groups_problems_if_nothing_is_usable(tmp_path):
    for label, index in product(("bark", "bell"), range(3)):
        write_text(tmp_path / f"data/{label}/{index}.wav", "")
    soundfile.write(tmp_path / "data/bark/short.wav", np.ones(80), 16000)
    soundfile.write(tmp_path / "data/bell/short.wav", np.ones(160), 16000)

    result = Project(tmp_path).run("tinyml", "check", "data", "--json", fails=True)
    assert json.loads(result.stdout)["problem_counts"] == {"the file is empty": 6, "too short": 2}
    assert "bark/0.wav: the file is empty" in result.stderr
    result = CliRunner().invoke(app, "check data")
    assert result.exit_code == 1
    for line in ("the file is empty (6, skipped):", "and 3 more", "too short (2, skipped):"):
        assert line in result.stdout
    with pytest.raises(PipelineError, match=r"8 of 8 .* bark/0.wav: the file is empty"):
        create_project("project", audio="data")


@pytest.mark.parametrize(
    ("empty_count", "message"),
    [(4, "no usable recording of bell: 4 of 4"), (2, "only 2 group.* 2 of 4")],
)
def test_new_gives_the_reason_that_a_class_is_unusable(tmp_path, rng, empty_count, message):
    write_tones(tmp_path / "data", rng, {"bark": [500], "bell": [2000]}, 16000)
    for subject in range(empty_count):
        write_text(tmp_path / f"data/bell/subject{subject}.wav", "")
    with pytest.raises(PipelineError, match=rf"{message} .*subject0.wav: the file is empty"):
        create_project("project", audio="data")


@pytest.mark.parametrize(("rate_hz", "expected_hz"), [(119, 119), (200, 200), (208, 200)])
def test_imu_task_keeps_the_recorded_rate(tmp_path, rng, rate_hz, expected_hz):
    write_motion(tmp_path / "data", rng, {"slow": 5, "fast": 55}, rate_hz=rate_hz)
    create_project("project", motion="data")
    assert get_task(tmp_path, "motion").data.sensor.rate_hz == expected_hz


def test_imu_rate_above_the_firmware_limit_needs_a_decision(tmp_path, rng):
    write_motion(tmp_path / "data", rng, {"slow": 30, "fast": 1310}, rate_hz=4000, duration_s=1)
    with pytest.raises(PipelineError, match=r"'fast' .* 4000 Hz.* 833 Hz.* 9\d%.*-rate-hz 1666"):
        create_project("project", motion="data")
    notes = create_project("project", motion="data", sensor_rate_hz=150)
    assert any("up to 75 Hz" in note for note in notes)
    assert "rate_hz: 150  # chosen with" in (tmp_path / "project/params.yaml").read_text()


def test_one_slow_file_does_not_silently_remove_bandwidth(tmp_path, rng):
    write_motion(tmp_path / "data", rng, {"slow": 5, "fast": 60}, rate_hz=200)
    write_motion(tmp_path / "data", rng, {"slow": 5}, [9], rate_hz=25)
    with pytest.raises(PipelineError, match=r"'fast' .* replace the recordings at 25 Hz"):
        create_project("project", motion="data")


def test_narrowband_recordings_limit_the_band_of_the_negatives_too(tmp_path, rng):
    write_tones(tmp_path / "data", rng, {"bell": [2000]}, 8000)
    create_project("project", audio="data")
    assert get_task(tmp_path, "sound").frontend.high_hz == 3800


def test_audio_with_its_energy_in_band_or_broadband_only_gets_a_note(tmp_path, rng):
    write_tones(tmp_path / "data", rng, {"bell": [2000], "clap": [], "background": [15000]})
    notes = create_project("project", audio="data")
    assert any("48000 Hz" in note and "up to 7800 Hz" in note for note in notes)
    assert get_task(tmp_path, "sound").data.sensor.rate_hz == 16000


@pytest.mark.parametrize("tones_hz", [[12000], [1000, 12000]])
def test_audio_with_its_energy_above_the_band_needs_a_decision(tmp_path, rng, tones_hz):
    write_tones(tmp_path / "data", rng, {"bell": [2000], "cricket": tones_hz})
    with pytest.raises(PipelineError, match=r"'cricket' .* 7800 Hz.*--sensor-rate-hz 16000"):
        create_project("project", audio="data")
    create_project("project", audio="data", sensor_rate_hz=32000)
    assert get_task(tmp_path, "sound").frontend.high_hz == 15200


@pytest.mark.exhaustive
@pytest.mark.parametrize("task", ["motion", "sound"])
def test_highest_sensor_rate_fits_the_budget_and_separates_high_frequencies(tmp_path, rng, task):
    if task == "motion":  # at 100 Hz, these two frequencies would be indistinguishable
        write_motion(tmp_path / "data", rng, {"low": 20, "high": 80}, range(15), rate_hz=200)
        create_project("project", motion="data")
    else:
        tones_hz = {"low": [10000], "high": [19000], "background": []}
        write_tones(tmp_path / "data", rng, tones_hz, subjects=range(15))
        create_project("project", audio="data", sensor_rate_hz=48000)
    project = Project(tmp_path / "project")
    changes = {"train.epochs": 1, "train.steps_per_epoch": 150, "verify": NO_GATES}
    project.set_params({f"{task}.{key}": value for key, value in changes.items()})
    assert project.build_task(task)["test"]["accuracy"] > 0.9


def write_split_without_lift(directory, rng, lift_subjects):
    write_motion(directory / "train", rng, {"roll": 2, "shake": 5}, range(4))
    write_motion(directory / "test", rng, {"roll": 2, "shake": 5}, [4])
    write_motion(directory / "train", rng, {"lift": 1}, lift_subjects)


def test_class_missing_from_test_gets_some_of_its_groups_tested(tmp_path, rng, monkeypatch):
    write_split_without_lift(tmp_path / "data", rng, range(5))
    assert any("has no lift" in note for note in create_project("project", motion="data"))
    summary, recordings = run_split("motion", monkeypatch)
    tested = {(item["label"], item["group"]) for item in recordings if item["split"] == "test"}
    assert tested == {(label, "subject4") for label in ("lift", "roll", "shake")}
    assert summary["not_held_out"] == {}


def test_class_whose_groups_all_train_other_classes_needs_resplit(tmp_path, rng):
    write_split_without_lift(tmp_path / "data", rng, range(4))
    with pytest.raises(PipelineError, match=r"predefined test split has no 'lift'.*--resplit"):
        create_project("project", motion="data")
    create_project("project", motion="data", resplit=True)


@pytest.mark.parametrize("has_test_directory", [False, True])
def test_single_session_is_not_held_out_without_a_test_directory(
    tmp_path, rng, monkeypatch, has_test_directory
):
    directory = tmp_path / "data" / ("train" if has_test_directory else "")
    write_tones(directory, rng, {"background": []}, 16000)
    (directory / "hum").mkdir()
    for index, clip in enumerate(rng.normal(0, 0.1, (20, 8000))):
        soundfile.write(directory / f"hum/{index}.wav", clip, 16000)
    if has_test_directory:
        write_tones(tmp_path / "data/test", rng, {"hum": [300], "background": []}, 16000, [8])
    create_project("project", audio="data")
    reason = "4 of its 4 test recordings seem to be from a session"
    reasons = run_split("sound", monkeypatch)[0]["not_held_out"]
    assert {label: text[: len(reason)] for label, text in reasons.items()} == (
        {} if has_test_directory else {"hum": reason}
    )


def test_takes_of_one_file_are_split_on_request_and_not_held_out(tmp_path, rng, monkeypatch):
    for label, frequency_hz in {"lift": 1, "shake": 5}.items():
        takes = [format_rows(generate_motion(rng, frequency_hz)[:, 1:]) for _ in range(5)]
        write_text(tmp_path / f"data/{label}.csv", "accX,accY,accZ\n" + "\n".join(takes))
    with pytest.raises(PipelineError, match=r"only 1 group.*--group file"):
        create_project("project", motion="data", rate_hz=50)
    create_project("project", motion="data", rate_hz=50, group="file")
    reasons = run_split("motion", monkeypatch)[0]["not_held_out"]
    assert reasons.keys() == {"lift", "shake"} and "grouped by file" in reasons["lift"]


def test_subjects_of_one_table_are_split_and_held_out(tmp_path, rng, monkeypatch):
    rows = [
        format_rows(generate_motion(rng, frequency_hz), f",{label},p{subject}")
        for subject, (label, frequency_hz) in product(range(5), {"lift": 1, "shake": 5}.items())
    ]
    write_text(tmp_path / "data/all.csv", f"{HEADER},label,subject\n{''.join(rows)}")
    create_project("project", motion="data")
    summary, recordings = run_split("motion", monkeypatch)
    assert len({(recording["group"], recording["split"]) for recording in recordings}) == 5
    assert summary["classes"]["lift"]["test"]["groups"] == 1
    assert summary["not_held_out"] == {}
