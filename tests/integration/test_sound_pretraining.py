"""The preset that rebuilds the sound backbone, with a tiny teacher and synthetic recordings."""

import csv
import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from pipeline.common.files import hash_file
from pipeline.datasets.formats.source_contents import is_excluded
from pipeline.networks.backbone_files import load_backbone
from pipeline.networks.sound_backbone import SoundBackbone
from pipeline.params.architecture import BackboneReference
from pipeline.params.pretraining import SoundDataParams, load_pretraining_params
from pipeline.pretraining.recordings import PEAK_LEVEL
from pipeline.pretraining.sound.scenes import SCENE_LENGTH, SceneMixer, SoundPool
from pipeline.project.creation import create_project
from pipeline.project.presets import BACKBONE_PRESET_PATHS
from support.projects import Project
from support.teachers import write_teacher

PRESET = "sound-backbone"


def read_table(name):
    return [*csv.DictReader(Path(f"data/sources/{name}.csv").read_text("utf-8").splitlines())]


def test_bird_clips_share_no_recordist_or_recording_with_the_bird_task():
    def list_keys(name):
        rows = read_table(name)
        names = {(n[0][0], n[-1]) for row in rows if (n := row["recordist"].casefold().split())}
        return names | {number for row in rows for number in re.findall(r"\d{4,}", row["file"])}

    assert list_keys("bird_clips").isdisjoint(list_keys("birds"))
    assert not any("-nd" in row["licence"] for row in read_table("bird_clips"))


def test_classes_of_esc10_and_of_the_few_shot_test_are_excluded():
    patterns = (
        load_pretraining_params(BACKBONE_PRESET_PATHS[PRESET]).sources["esc50"].layout.exclude
    )
    excluded = {n for n in range(50) if is_excluded(f"audio/1-100-A-{n}.wav", patterns)}
    assert excluded == {0, 1, 10, 11, 12, 20, 21, 38, 40, 41} | {8, 13, 29, 37, 45}


@given(st.integers(1, 200_000), st.floats(0.1, 1), st.floats(1, 4), st.integers(0, 2**31))
def test_any_sound_gives_a_reproducible_scene_at_full_level(length, min_speed, max_speed, index):
    usage = {"weight": 1, "speed_range": (min_speed, max_speed)}
    params = SoundDataParams(seed=0, scene_count=200, sources={"s": usage}, synthetic_call_weight=1)
    sound = np.random.default_rng(0).standard_normal(length, np.float32)
    mixer = SceneMixer([SoundPool(params.sources["s"], [sound])], params)
    scene = mixer.render_scene(index)
    assert (len(scene), abs(scene).max()) == (SCENE_LENGTH, PEAK_LEVEL)
    assert np.array_equal(scene, mixer.render_scene(index))


@pytest.mark.exhaustive
def test_preset_builds_a_backbone_that_follows_its_teacher(tmp_path):
    create_project(tmp_path / "project", presets=[PRESET])
    project = Project(tmp_path / "project")
    for index, row in enumerate(read_table("bird_clips")[:8]):
        (path := project.root / "data/raw/bird_clips" / row["file"]).parent.mkdir(
            parents=True, exist_ok=True
        )
        soundfile.write(path, np.sin(np.arange(32000) * 0.12 * (1 + index)) / 2, 16000)
    path.with_name("unlisted.wav").write_text("not audio")
    changes = {
        "data.scene_count": 700,
        "data.sources": {"bird_clips": {"weight": 1, "speed_range": [0.5, 1.5]}},
        "teacher": {"tiny": write_teacher(tmp_path / "teacher.tflite")},
        "model.conv2d_stem": [[8, 2], [8, 1], [8, 1]],
        "model.embedding_size": {"tiny": 4},
        "train.epochs": 2,
        "train.steps_per_epoch": 60,
        "train.batch": 16,
    }
    project.set_params({f"sound.{key}": value for key, value in changes.items()})
    project.reproduce()

    curves = np.loadtxt(project.root / "reports/sound/curves.csv", delimiter=",", skiprows=1)
    assert curves[-1, -1] > 0.1  # of the variance, on scenes that it did not train on
    directory = project.root / "models/sound"
    sha256, card = hash_file(directory / "backbone.npz"), (directory / "MODEL_CARD.md").read_text()
    assert all(text in card for text in (sha256, "A. Teacher", "non-commercial"))
    reference = BackboneReference(directory=directory, sha256=sha256)
    assert load_backbone(reference, SoundBackbone).embedding_size == 4
