"""`tinyml tune`, on one machine and on two that share a PostgreSQL and a DVC remote."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from optuna.trial import TrialState

from pipeline.common.yaml_io import save_yaml_document
from pipeline.datasets.synthetic.sources import generate_source
from pipeline.experiments.search_space import (
    apply_changes,
    build_search_space,
    decode_point,
    encode_point,
)
from pipeline.experiments.study import HEARTBEAT_INTERVAL_S, load_study, open_storage
from pipeline.params.task import load_params
from pipeline.project.creation import create_project
from pipeline.project.presets import load_preset_params
from support.gates import NO_GATES
from support.projects import Project
from support.system_packages import require_package

MAX_FLASH_BYTES = 4500  # the initial network exceeds it


@pytest.mark.parametrize("presets", [[], ["reference"], ["hapt"], ["speech-commands"]])
def test_search_space_contains_the_initial_parameters(tmp_path, presets):
    save_yaml_document(load_preset_params(presets), tmp_path / "params.yaml")
    for task in load_params(tmp_path / "params.yaml").blocks.values():
        point = encode_point(task)
        for key, distribution in build_search_space(task).items():
            assert distribution._contains(distribution.to_internal_repr(point[key])), key
        assert apply_changes(task, decode_point(point)) == task


@pytest.fixture(scope="module")
def committed_project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tuning")
    generate_source("movements", directory / "recordings")
    create_project(directory / "p", motion=directory / "recordings")
    project = Project(directory / "p")
    project.set_params({"motion.train.epochs": 2, "motion.train.steps_per_epoch": 50})
    project.set_params({"motion.verify": NO_GATES})
    project.run("git", "update-ref", "-d", "HEAD")
    assert "git commit" in project.run("tinyml", "tune", "motion", fails=True).stderr
    project.reproduce("prepare@motion")
    project.commit()
    return project


def run_tune(project, *options):
    return json.loads(project.run("tinyml", "tune", "motion", "--json", *options).stdout)


def count_trials(result):
    return result["trained"] + result["pruned"] + result["dropped"]


def test_search_leaves_the_workspace_clean_and_its_best_trial_exports(committed_project, tmp_path):
    project = committed_project.copy(tmp_path / "a copy")
    budget = f"--flash-bytes={MAX_FLASH_BYTES}"
    started = run_tune(project, budget, "--trials=1", "--experiments=0")
    resumed = run_tune(project, budget, "--trials=3", "--experiments=1")
    assert resumed["study"] == started["study"]
    assert (count_trials(started), count_trials(resumed)) == (1, 4)
    assert not project.run("git", "status", "--porcelain").stdout

    (best,) = resumed["best"]
    project.run("dvc", "exp", "apply", best["experiment"])
    assert "train@motion" not in project.reproduce()
    metrics = project.read_json("reports/motion/metrics.json")
    assert metrics["device"]["flash_bytes"] <= MAX_FLASH_BYTES
    assert metrics["validation"]["accuracy"] == pytest.approx(best["accuracy"], abs=0.1)
    assert "task.c" in project.read_export("motion")


def test_infeasible_budget_drops_every_trial(committed_project, tmp_path):
    project = committed_project.copy(tmp_path / "p")
    options = "--instructions-per-second=100", "--trials=2"
    lines = project.run("tinyml", "tune", "motion", *options, fails=True).stderr.splitlines()
    *trial_lines, error = [line for line in lines if line.startswith(("trial", "error"))]
    assert {line.split(": ")[1] for line in trial_lines} == {"dropped"}
    assert "did not fit the budget" in error


@contextmanager
def start_postgres():
    """Run a server on loopback, and yield its URL."""
    program_directories = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    require_package("postgresql", program_directories)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with tempfile.TemporaryDirectory() as directory:
        user = "postgres" if os.getuid() == 0 else None  # it refuses to run as root
        if user:
            shutil.chown(directory, user)

        def run_program(name, *options):
            command = [program_directories[-1] / name, "-D", f"{directory}/data", *options]
            subprocess.run(command, user=user, cwd=directory, check=True, stdout=subprocess.DEVNULL)

        run_program("initdb", "--no-sync", "--auth=trust", "--username=tiny")
        run_program("pg_ctl", "start", "-o", f"-h 127.0.0.1 -p {port} -k {directory}")
        try:
            yield f"postgresql+psycopg://tiny:secret@127.0.0.1:{port}/postgres"
        finally:
            run_program("pg_ctl", "stop", "-m", "immediate")


@pytest.mark.exhaustive
def test_shared_search_retries_the_trial_of_a_killed_worker(committed_project, tmp_path):
    origin = committed_project.copy(tmp_path / "origin")
    origin.run("dvc", "remote", "add", "--default", "store", tmp_path / "remote")
    origin.commit()
    killed_clone, clone = Project(tmp_path / "killed"), Project(tmp_path / "clone")
    for project in (killed_clone, clone):
        origin.run("git", "clone", ".", project.root)
    with start_postgres() as url:
        options = f"--storage={url}", "--jobs=1"
        started = run_tune(origin, *options, "--trials=1", "--experiments=0")
        study = load_study(open_storage(url), started["study"])

        command = "tinyml", "tune", "motion", *options, "--worker"
        process = subprocess.Popen(command, cwd=killed_clone.root, env=killed_clone.environment)
        while not (running_trials := study.get_trials(states=[TrialState.RUNNING])):
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()
        process.wait()
        time.sleep(4 * HEARTBEAT_INTERVAL_S + 2)
        run_tune(clone, *options, "--worker", "--trials=2")
        result = run_tune(origin, *options, "--minutes=0", "--experiments=0")

        failed = study.trials[running_trials[0].number]
        (retry,) = (t for t in study.trials if t.system_attrs.get("failed_trial") == failed.number)
        assert (failed.state, retry.state.is_finished()) == (TrialState.FAIL, True)
        assert failed.params.items() <= retry.params.items()
        assert count_trials(result) == failed.number + 2
        pulled_splits = {path.name for path in clone.root.glob("data/*/prepared/*")}
        assert pulled_splits == {"train", "validation"}

        clone.set_params({"motion.train.seed": 1})
        assert "has no search" in clone.run(*command, fails=True).stderr
    error = clone.run(*command, fails=True).stderr
    assert "cannot open the storage" in error
    assert "secret" not in error
