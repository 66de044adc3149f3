"""The presets, through the stages."""

import json

import numpy as np
import pytest
import soundfile

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats.readers import read_signal
from pipeline.datasets.synthetic.sources import generate_demo_sources
from pipeline.params.task import load_params
from pipeline.project.creation import create_project
from pipeline.schemas.manifest import SPLITS
from support.gates import NO_GATES
from support.projects import Project, create_preset_project

ACTIVITIES = ["WALKING", "WALKING_UPSTAIRS", "WALKING_DOWNSTAIRS", "SITTING", "STANDING", "LAYING"]


@pytest.mark.parametrize(
    ("presets", "tasks", "sources"),
    [
        ([], 3, 6),
        (["reference"], 3, 6),
        (["smallest"], 3, 6),
        (["eight_words"], 1, 3),
        (["california"], 1, 4),
        (["speech-commands"], 1, 3),
        (["keywords2"], 1, 3),
        (["pump"], 1, 1),
        (["reference", "hapt"], 1, 1),
    ],
)
def test_new_creates_project_that_dvc_accepts(tmp_path, presets, tasks, sources):
    options = [f"--preset={preset}" for preset in presets]
    result = Project(tmp_path).run("tinyml", "new", "a project", "--json", *options)
    assert json.loads(result.stdout) == {"project": "a project"}
    params = load_params(tmp_path / "a project/params.yaml")
    assert (len(params.tasks), len(params.sources)) == (tasks, sources)
    for name, task in params.blocks.items():
        assert task.model.kind.startswith("conv") == ("reference" in presets)
        has_sound_backbone = name == "birds" and presets in ([], ["california"])
        assert (task.model.kind == "sound_transfer") == has_sound_backbone
        assert (task.model.kind == "transfer") == (name == "kws" and not presets)
    assert "export@" in Project(tmp_path / "a project").run("dvc", "stage", "list").stdout


@pytest.mark.parametrize(
    ("presets", "message"), [(["hapr"], "expected one of"), (["hapt", "eight_words"], "only one")]
)
def test_invalid_presets_create_nothing(tmp_path, presets, message):
    with pytest.raises(PipelineError, match=message):
        create_project(tmp_path / "new", presets=presets)
    assert not (tmp_path / "new").exists()


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("reference"))
    create_preset_project(project.root, "demo", "reference")
    generate_demo_sources(project.root / "data/raw", scale=0.15)
    return project


@pytest.mark.parametrize(("task", "steps"), [("motion", 300), ("kws", 400), ("birds", 20)])
@pytest.mark.exhaustive
def test_reference_design_learns_and_its_c_is_bit_exact(reference, task, steps):
    changes = {"train.epochs": 1, "train.steps_per_epoch": steps, "verify": NO_GATES}
    reference.set_params({f"{task}.{key}": value for key, value in changes.items()})
    accuracy = reference.build_task(task)["test"]["accuracy"]
    assert accuracy > 0.6 or task == "birds"  # which takes minutes to learn
    parity = reference.read_json(f"reports/{task}/verify.json")["model"]
    assert parity["windows"] > 50
    assert parity["portable_differences"] == 0
    reference.run("make", "-C", "firmware/host", f"TASK={task}")


def write_hapt(directory):
    """Each activity swings at its own rate. Postures differ only in the way up."""
    rng, labels = np.random.default_rng(0), []
    (directory / "RawData").mkdir(parents=True)
    names = "".join(f"{index} {name}   \r\n" for index, name in enumerate(ACTIVITIES, 1))
    (directory / "activity_labels.txt").write_text(names)
    for subject in range(1, 13):
        session = rng.normal(0, 0.02, (6, 400, 6))
        for activity, segment in enumerate(session):
            segment[:, activity % 3 if activity > 2 else 0] += 1
            if activity < 3:
                segment += 0.3 * np.sin(np.arange(400) * 0.15 * 2**activity)[:, None]
            labels.append(
                [subject, subject, activity + 1, 400 * activity + 1, 400 * activity + 400]
            )
        for sensor, values in zip(("acc", "gyro"), np.split(session, 2, axis=2), strict=True):
            name = f"RawData/{sensor}_exp{subject:02}_user{subject:02}.txt"
            np.savetxt(directory / name, values.reshape(-1, 3))
    np.savetxt(directory / "RawData/labels.txt", labels, "%d")


@pytest.mark.exhaustive
def test_hapt_classifies_postures_on_published_split_and_in_folds(tmp_path):
    project = Project(tmp_path)
    create_preset_project(tmp_path, "hapt")
    write_hapt(tmp_path / "data/raw/hapt")
    project.set_params(
        {"motion.train.epochs": 1, "motion.split.folds": 3, "motion.verify": NO_GATES}
    )
    metrics = project.build_task("motion")

    recordings = project.read_json("data/motion/split.json")["recordings"]
    tested = {item["group"] for item in recordings if item["split"] == "test"}
    assert tested == {f"subject{index}" for index in (2, 4, 9, 10, 12)}
    assert metrics["test"]["accuracy"] > 0.9
    assert metrics["folds"]["accuracy"] > 0.9
    assert metrics["robustness"]["any_orientation"]["accuracy"] < 0.85
    assert metrics["anomaly_auroc"]["mean"] > 0.9
    confusion = project.read_json("reports/motion/details.json")["folds"]["confusion"]
    assert np.sum(confusion) == 12 * 6 * 3  # every window, once


def test_hapt_is_read_in_the_sensors_units(tmp_path):
    np.savetxt(tmp_path / "acc_exp01_user01.txt", [[1, 0, -0.5]] * 50 + [[0, 1, 0]] * 50)
    np.savetxt(tmp_path / "gyro_exp01_user01.txt", [[np.pi, 0, 0]] * 100)
    sensor = load_params().get_task("motion").data.sensor
    signal = read_signal(tmp_path / "acc_exp01_user01.txt", sensor, (0.5, 1))
    assert signal.tolist() == [[1000, 0, -500, 1800, 0, 0]] * 25


@pytest.mark.parametrize(
    ("preset", "source", "noise", "name", "classes"),
    [
        ("speech-commands", "speech_commands", "_background_noise_", "{speaker}_nohash_0", 12),
        ("keywords2", "keywords2/wrapped", "noise", "{word}.{speaker}_nohash_0", 4),
    ],
)
def test_keyword_presets_assign_expected_classes(tmp_path, preset, source, noise, name, classes):
    project, rng = create_preset_project(tmp_path, preset), np.random.default_rng(0)
    words = ["yes", "no", "up", "down", "left", "right", "on", "off", "stop", "go", "marvin"]
    files = {
        f"{word}/{name.format(word=word, speaker=f'{n:08x}')}": 1
        for word in words
        for n in range(30)
    }
    for file, seconds in (files | {f"{noise}/tap{n}": 4 for n in range(6)}).items():
        (path := tmp_path / f"data/raw/{source}/{file}.wav").parent.mkdir(
            parents=True, exist_ok=True
        )
        soundfile.write(path, rng.normal(0, 10 ** rng.uniform(-3, -1), 16000 * seconds), 16000)
    for stage in ("check", "split", "prepare"):
        project.run("tinyml", "stage", stage, "kws")
    splits = [
        project.read_json(f"data/kws/prepared/{split}/index.json")["entries"] for split in SPLITS
    ]
    assert [len({entry["label"] for entry in entries}) for entries in splits] == [classes] * 3
    assert sum(len({entry["group"] for entry in entries}) for entries in splits) == 30 + 6
