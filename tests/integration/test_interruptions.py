"""Kills and full disks under every stage do not change the outputs."""

import json
import sys

import pytest

from pipeline.project.creation import create_project
from pipeline.project.demo import create_demo
from support.gates import NO_GATES
from support.language_models import generate_fables
from support.paths import SUPPORT
from support.projects import STAGES, Project

FAULT_INJECTOR = SUPPORT / "fault_injection.py"


def read_outputs(project):
    directories = (
        project.root / directory for directory in ("models", "reports", "firmware", "dist")
    )
    files = (file for directory in directories for file in directory.rglob("*") if file.is_file())
    return {str(file.relative_to(project.root)): file.read_bytes() for file in files}


def assert_identical_after_interruptions(clean, package, task, stages):
    interrupted = clean.copy(clean.root.with_name("troubled"))
    clean.run_stages(package, task, stages)
    result = interrupted.run(sys.executable, FAULT_INJECTOR, package, task, *stages.split())
    assert all(json.loads(result.stdout.splitlines()[-1]).values())  # killed workers may print too
    assert result.stderr.count("error: ") >= len(stages.split()) - 1
    expected, actual = read_outputs(clean), read_outputs(interrupted)
    assert [file for file in expected | actual if expected.get(file) != actual.get(file)] == []
    assert any(file.endswith("MODEL_CARD.md") for file in actual)


@pytest.mark.exhaustive
def test_interrupted_classifier_stages_give_identical_outputs(tmp_path):
    project = Project(tmp_path / "clean")
    create_demo(project.root, scale=0.15)
    short_training = {
        "train.epochs": 3,
        "train.steps_per_epoch": 10,
        "quantize": {},
        "verify": NO_GATES,
    }
    project.set_params({f"birds.{key}": value for key, value in short_training.items()})
    assert_identical_after_interruptions(project, "pipeline.stages", "birds", f"{STAGES} explore")


@pytest.mark.exhaustive
def test_interrupted_language_stages_give_identical_outputs(tmp_path):
    (tmp_path / "text").mkdir()
    (tmp_path / "text/all.txt").write_text(generate_fables(0, 30), "utf-8")
    project = Project(tmp_path / "clean")
    create_project(project.root, text=tmp_path / "text", task="fables")
    small = {
        "embedding": 24,
        "units": 32,
        "layers": 1,
        "heads": 2,
        "kv_head_count": 1,
        "context": 32,
    }
    short_training = {"epochs": 3, "steps_per_epoch": 10, "length": 32}
    project.set_params({f"fables.model.{key}": value for key, value in small.items()})
    project.set_params({f"fables.train.{key}": value for key, value in short_training.items()})
    stages = "prepare budget train quantize evaluate export"
    assert_identical_after_interruptions(project, "pipeline.stages.language", "fables", stages)
