"""From a directory of recordings to firmware, with the package installed far from the checkout."""

import json
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv

import numpy as np
import pytest

from pipeline.datasets.synthetic.sources import generate_demo_sources
from support.paths import ROOT, SHARED
from support.projects import ENVIRONMENT, Project

GESTURES = SHARED / "data/sample/gestures"
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
OFFLINE_FLAGS = ["--no-deps", "--no-build-isolation", "--no-index"]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The checkout as it is now, committed."""
    copy = Project(tmp_path_factory.mktemp("repository"))
    listed = subprocess.check_output(
        ["git", "ls-files", "-coz", "--exclude-standard"], cwd=ROOT, text=True
    )
    for name in (name for name in listed.split("\0") if (ROOT / name).is_file()):
        (copy.root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(ROOT / name, copy.root / name)
    copy.run("git", "init")
    copy.commit()
    return copy


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    generate_demo_sources(raw := tmp_path_factory.mktemp("generated"), scale=0.15)
    return raw


def install_package(directory, repository, method):
    """Into a new environment, which borrows only the dependencies of this one."""
    venv.create(directory, symlinks=True)
    packages = next(directory.glob("lib/*/site-packages"))
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    source = f"git+{repository.root.as_uri()}"
    if method == "wheel":
        repository.run(*PIP, "wheel", *OFFLINE_FLAGS, "--wheel-dir", directory, ".")
        source = next(directory.glob("*.whl"))
    repository.run(
        directory / "bin/python",
        "-P",
        *PIP[1:],
        "install",
        *OFFLINE_FLAGS,
        "--ignore-installed",
        source,
    )
    return packages / "pipeline", ENVIRONMENT | {
        "PATH": f"{directory / 'bin'}:{ENVIRONMENT['PATH']}"
    }


def test_wheel_install_builds_audio_firmware(tmp_path, repository, generated):
    package, environment = install_package(tmp_path / "venv", repository, "wheel")
    for word in ("yes", "no"):
        shutil.copytree(generated / "words" / word, tmp_path / "my words" / word)
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert Project(tmp_path, environment).run("tinyml", "--version").stdout == f"tinyml {version}\n"
    result = Project(tmp_path, environment).run("tinyml", "new", "a project", "--audio", "my words")
    assert "a speaker before _nohash_" in result.stdout
    project = Project(tmp_path / "a project", environment)
    project.set_params({"sound.train.epochs": 2})
    project.reproduce()
    assert not (project.root / "pipeline").exists()
    assert project.read_json("reports/sound/metrics.json")["test"]["accuracy"] > 0.9
    project.run("make", "-C", "firmware/host")
    clip = sorted((tmp_path / "my words/yes").iterdir())[0]
    assert "start  yes" in project.run("firmware/host/build/sound", clip).stdout
    project.run("tinyml", "compile", "models/sound/model.tflite", "-o", "c", "--name", "m")

    assert project.reproduce() == set()
    with (package / "evaluation/calibration.py").open("a") as code:
        code.write("EDITED = 1\n")
    assert project.reproduce("calibrate@sound") == {"calibrate@sound"}


@pytest.mark.exhaustive
def test_git_install_builds_motion_firmware_and_upgrades(tmp_path, repository, generated):
    package, environment = install_package(tmp_path / "venv", repository, "git")
    Project(tmp_path, environment).run(
        "tinyml", "new", "p", "--motion", generated / "movements", "--task", "box"
    )
    project = Project(tmp_path / "p", environment)
    assert "tinyml stage export box" in project.run("dvc", "repro", "--dry").stdout
    project.run("dvc", "exp", "run", "--set-param", "box.train.epochs=2")
    assert not project.run("git", "status", "--short", "dvc.yaml").stdout
    assert project.read_json("reports/box/metrics.json")["test"]["accuracy"] > 0.9

    changed, user_path = (
        "firmware/components/tinyml/src/detector/stream.c",
        project.root / "firmware/main/main.c",
    )
    user_path.write_text(user_text := f"/* mine */\n{user_path.read_text()}")
    for file in (changed, "firmware/main/main.c"):
        with (package / "template" / file).open("a") as code:
            code.write("\n")
    assert "tinyml upgrade" in project.run("dvc", "repro", fails=True).stderr
    assert "changed firmware/main/main.c" in project.run("tinyml", "upgrade", fails=True).stderr
    assert user_path.read_text() == user_text
    user_path.unlink()
    assert changed in json.loads(project.run("tinyml", "upgrade", "--json").stdout)["changed"]
    project.run("tinyml", "stage", "code")
    project.run("make", "-C", "firmware/host")


@pytest.mark.skipif(not GESTURES.exists(), reason="the real recordings are not here")
@pytest.mark.exhaustive
def test_real_gestures_build_working_firmware(tmp_path):
    Project(tmp_path).run("tinyml", "new", "p", "--motion", GESTURES)
    project = Project(tmp_path / "p")
    assert project.build_task("motion")["test"]["accuracy"] >= 0.97
    project.run("make", "-C", "firmware/host")
    rows = np.column_stack([1000 / 62 * np.arange(300), np.tile([0, 0, 9.8], (300, 1))])
    np.savetxt(
        tmp_path / "still.csv", rows, "%.3f", ",", header="timestamp,accX,accY,accZ", comments=""
    )
    assert "start  idle" in project.run("firmware/host/build/motion", tmp_path / "still.csv").stdout
