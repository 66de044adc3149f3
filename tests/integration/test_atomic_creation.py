"""An interrupted `tinyml new` or `tinyml demo` never blocks a retry."""

import errno
import signal
import subprocess
import sys
from itertools import count

import pytest

from pipeline.common.errors import PipelineError
from pipeline.project import demo, repository
from pipeline.project.creation import create_project
from pipeline.project.staging import stage_project_directory
from support.projects import Project

CONTENTS = {".git/HEAD": "ref", "data/raw/a.wav": "a", "dvc.yaml": "stages", "params.yaml": "tasks"}
# Kills itself before its nth change to the file system.
KILLED_SCRIPT = f"""
import os, signal, sys
from pathlib import Path
from pipeline.project.staging import stage_project_directory
remaining_count = int(sys.argv[2])
def count_change(event, arguments):
    global remaining_count
    if event in ("os.mkdir", "os.rename", "os.remove", "os.rmdir"):
        if not (remaining_count := remaining_count - 1):
            os.kill(os.getpid(), signal.SIGKILL)
with stage_project_directory(Path(sys.argv[1])) as directory:
    for name, text in {CONTENTS}.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    sys.addaudithook(count_change)
"""


def read_tree(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_text() for path in paths}


@pytest.mark.parametrize("exists", [False, True])
def test_kill_at_any_step_leaves_a_complete_project_or_allows_a_retry(tmp_path, exists):
    retry_count = 0
    for step in count(1):
        directory = tmp_path / str(step) / "project"
        (directory if exists else directory.parent).mkdir(parents=True)
        command = [sys.executable, "-c", KILLED_SCRIPT, directory, str(step)]
        if not (status := subprocess.run(command).returncode):
            break
        assert status == -signal.SIGKILL
        if (directory / "params.yaml").exists():
            with pytest.raises(PipelineError, match="not empty"):
                create_project(directory)
            assert read_tree(directory).items() >= CONTENTS.items()
            continue
        assert directory.exists() == exists
        with stage_project_directory(directory) as staged_directory:
            (staged_directory / "params.yaml").write_text("retry")
        assert read_tree(directory.parent) == {"project/params.yaml": "retry"}
        retry_count += 1
    assert retry_count >= (len(CONTENTS) if exists else 1)
    assert read_tree(directory) == CONTENTS


@pytest.mark.parametrize("create", [create_project, demo.create_demo])
@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_failure_leaves_nothing(tmp_path, monkeypatch, create, exists, error):
    def raise_error(*_):
        raise error

    monkeypatch.setattr(repository, "run_command", raise_error)
    with pytest.raises(type(error)):
        create(tmp_path if exists else tmp_path / "project")
    assert not list(tmp_path.iterdir())


def test_working_directory_keeps_its_inode_and_gets_a_valid_repository(tmp_path):
    inode = tmp_path.stat().st_ino
    Project(tmp_path).run("tinyml", "new", ".")
    assert tmp_path.stat().st_ino == inode
    status = Project(tmp_path).run("git", "status", "--porcelain").stdout
    assert status.split() == ["M", "dvc.yaml"]  # its first-run markers


def test_demo_resumes_after_its_data_generation_is_interrupted(tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "compile_runtime", lambda _: None)
    monkeypatch.setattr(
        demo, "generate_demo_sources", lambda *_, **__: signal.raise_signal(signal.SIGINT)
    )
    with pytest.raises(KeyboardInterrupt):
        demo.create_demo(tmp_path)
    monkeypatch.setattr(demo, "generate_demo_sources", lambda path, **_: path.mkdir())
    demo.create_demo(tmp_path)
    assert (tmp_path / "data/raw").exists()


def test_concurrent_creation_and_added_files_are_rejected_and_kept(tmp_path):
    with pytest.raises(PipelineError, match="not empty"), stage_project_directory(tmp_path) as path:
        (path / "params.yaml").write_text("staged")
        with pytest.raises(PipelineError, match="another process"):
            create_project(tmp_path)
        assert read_tree(path) == {"params.yaml": "staged"}
        (tmp_path / "params.yaml").write_text("added")
    assert read_tree(tmp_path) == {"params.yaml": "added"}
