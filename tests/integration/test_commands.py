"""What the README shows, as a new user meets it."""

import json
import shutil

import numpy as np
import pytest
import soundfile

from pipeline.datasets.formats.sensor_tables import IMU_COLUMNS
from pipeline.project.presets import load_preset_params, remove_unused_blocks
from pipeline.project.repository import initialize_project
from support.gates import NO_GATES
from support.paths import SHARED
from support.projects import Project, create_preset_project

SAMPLE = SHARED / "data/sample"
TASKS = ("motion", "kws", "birds")


def run_detect(project, task, *files):
    lines = project.run("tinyml", "detect", task, *files, "--json").stdout.splitlines()
    return [json.loads(line) for line in lines]


def get_labels(result):
    return [event["label"] for event in result["events"]]


def write_movement(path, movement, gravity):
    """As read at 50 Hz by an IMU with noise and a gyroscope bias."""
    noise = np.random.default_rng(0).normal(
        [*gravity, 1.5, -2, 0.5], np.repeat([0.02, 0.1], 3), movement.shape
    )
    table = np.column_stack([20 * np.arange(len(movement)), movement + noise])
    np.savetxt(path, table, delimiter=",", header=",".join(IMU_COLUMNS), comments="")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    parent = Project(tmp_path_factory.mktemp("demo"))
    assert json.loads(parent.run("tinyml", "demo", "--json").stdout)["project"] == "demo"
    return Project(parent.root / "demo")


@pytest.fixture
def cloned_project(tmp_path):
    """The committed models, with no data."""
    create_preset_project(tmp_path / "clone")
    for directory in ("models", "reports", "firmware/main/model"):
        shutil.copytree(
            directory, tmp_path / "clone" / directory, ignore=shutil.ignore_patterns("*.npz")
        )
    return Project(tmp_path / "clone")


@pytest.mark.exhaustive
def test_demo_labels_its_data_as_synthetic(demo):
    assert "Synthetic data:" in (demo.root / "reports/index.html").read_text("utf-8")
    assert all(b"Synthetic data:" in demo.read_export(task)["MODEL_CARD.md"] for task in TASKS)


@pytest.mark.exhaustive
def test_demo_has_the_outputs_that_dvc_would_build(demo, tmp_path):
    project = demo.copy(tmp_path / "copy")
    assert project.reproduce() == set()
    project.run("dvc", "repro", "--force", "export@motion")
    assert project.read_export("motion") == demo.read_export("motion")


def test_demo_rejects_nonempty_directory(tmp_path):
    (tmp_path / "notes.txt").touch()
    assert "not empty" in Project(tmp_path).run("tinyml", "demo", ".", fails=True).stderr
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.exhaustive
def test_detect_gives_one_event_per_keyword_and_none_for_other_words(demo):
    yes, other = (sorted(demo.root.glob(f"data/raw/words/{w}/*.wav"))[:50] for w in ("yes", "left"))
    results = run_detect(demo, "kws", *yes)
    assert sum(get_labels(result) == ["yes"] for result in results) >= 35
    assert all(0 <= e["start_s"] < e["end_s"] <= 1 for result in results for e in result["events"])
    assert sum(bool(get_labels(result)) for result in run_detect(demo, "kws", *other)) <= 2


@pytest.mark.exhaustive
def test_event_interval_contains_its_word(demo, tmp_path):
    files, loudest = [], []
    for clip in sorted(demo.root.glob("data/raw/words/yes/*.wav"))[:30]:
        sound = np.pad(soundfile.read(clip)[0], 24000)
        files.append(tmp_path / clip.name)
        loudest.append(np.abs(sound).argmax() / 16000)
        soundfile.write(files[-1], sound, 16000)
    pairs = zip(run_detect(demo, "kws", *files), loudest, strict=True)
    assert (
        sum(e["start_s"] < peak_s < e["end_s"] for item, peak_s in pairs for e in item["events"])
        >= 24
    )


@pytest.mark.exhaustive
def test_motion_events_are_intervals_and_unknown_motion_is_anomaly(demo, tmp_path):
    """Ten seconds of rest, then ten of being shaken hard."""
    shaking = np.sin(np.outer(np.arange(500) / 50, range(50, 56))) * np.repeat([30, 700], 3)
    write_movement(tmp_path / "a.csv", np.concatenate([0 * shaking, shaking]), (0, 0, 9.8))
    events = run_detect(demo, "motion", tmp_path / "a.csv")[0]["events"]
    assert (events[0]["label"], events[0]["start_s"]) == ("idle", 0)
    assert events[0]["end_s"] == pytest.approx(10, abs=1)
    assert (events[-1]["label"], events[-1]["end_s"]) == ("anomaly", 20)


def test_headers_regenerates_committed_files_byte_for_byte(cloned_project):
    committed = {task: cloned_project.read_export(task) for task in TASKS}
    shutil.rmtree(cloned_project.root / "firmware/main/model")
    cloned_project.run("tinyml", "headers")
    assert {task: cloned_project.read_export(task) for task in TASKS} == committed


def test_headers_rejects_unverified_model(cloned_project):
    shutil.copy(
        cloned_project.root / "models/kws/model.tflite", cloned_project.root / "models/motion"
    )
    assert "has not been verified" in cloned_project.run("tinyml", "headers", fails=True).stderr


@pytest.mark.parametrize("gravity", [(0, 0, 9.8), (0, 9.8, 0), (-5.7, 5.7, -5.6)])
def test_stationary_board_is_idle_in_any_orientation(cloned_project, gravity):
    write_movement(cloned_project.root / "still.csv", np.zeros((500, 6)), gravity)
    assert get_labels(run_detect(cloned_project, "motion", "still.csv")[0]) == ["idle"]


def test_detect_reports_invalid_file_and_continues(cloned_project):
    soundfile.write(cloned_project.root / "quiet.wav", np.zeros(8000), 16000)
    result = cloned_project.run(
        "tinyml", "detect", "kws", "gone.wav", "quiet.wav", "--json", fails=True
    )
    assert result.stderr == "error: gone.wav: No such file or directory\n"
    assert json.loads(result.stdout) == {"file": "quiet.wav", "seconds": 0.5, "events": []}
    assert (
        "birds, kws, motion"
        in cloned_project.run("tinyml", "detect", "frogs", "a", fails=True).stderr
    )


@pytest.mark.skipif(not SAMPLE.is_dir(), reason="needs the sample of real recordings")
@pytest.mark.exhaustive
def test_pipeline_learns_from_real_recordings(tmp_path):
    short_training = {
        "train.epochs": 4,
        "train.steps_per_epoch": 150,
        "quantize": {},
        "verify": NO_GATES,
    }
    params = load_preset_params([])
    birds = params["birds"]  # the sample lacks bird_clips, which must not be downloaded
    del birds["data"]["sources"]["bird_clips"]
    del birds["train"]["negative_sampling_weights"]["bird_clips"]
    initialize_project(tmp_path, remove_unused_blocks(params))
    shutil.copytree(SAMPLE, tmp_path / "data/raw", copy_function=shutil.copyfile)
    project = Project(tmp_path)
    project.set_params(
        {f"{task}.{key}": value for task in TASKS for key, value in short_training.items()}
    )
    project.reproduce()
    for task, min_accuracy in {"motion": 0.9, "kws": 0.7, "birds": 0.4}.items():
        assert project.read_json(f"reports/{task}/metrics.json")["test"]["accuracy"] >= min_accuracy
        assert project.read_json(f"reports/{task}/verify.json")["model"]["windows"] > 400


def test_model_card_escapes_names(cloned_project):
    data = cloned_project.read_json("reports/motion/data.json")
    data["sources"]["container"]["credit"]["by"] = "[me](x) *and* <b>\n# _you_ | snake_case"
    (cloned_project.root / "reports/motion/data.json").write_text(json.dumps(data))
    cloned_project.run("tinyml", "headers")
    card = cloned_project.read_export("motion")["MODEL_CARD.md"].decode()
    assert r"Credit: \[me\](x) \*and\* &lt;b&gt; # \_you\_ \| snake_case. Licence" in card
