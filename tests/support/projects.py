"""A project on disk, driven through the commands that users type."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.common.fingerprints import list_code_paths
from pipeline.common.paths import PACKAGE_DIRECTORY
from pipeline.common.yaml_io import load_yaml_document, save_yaml_document, set_dotted_keys
from pipeline.project.presets import load_preset_params
from pipeline.project.repository import initialize_project
from support.paths import ROOT, SUPPORT

ALWAYS_RUN_STAGES = ("code", "sources")
STAGES = "check split prepare budget train quantize calibrate folds evaluate verify export"
ENVIRONMENT = os.environ | {
    "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    **{
        f"GIT_{role}_{key}": "test" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")
    },
}


def edit_params_file(path, changes):
    save_yaml_document(set_dotted_keys(load_yaml_document(path), changes), path)


def create_preset_project(directory, *presets):
    initialize_project(directory, load_preset_params(presets))
    return Project(directory)


def find_untracked_code(trace_path, module, code_directory):
    """Return the source files that a traced stage used, and that its fingerprint omits."""
    paths = (Path(line) for line in trace_path.read_text().splitlines())
    used = {
        path.relative_to(code_directory) for path in paths if path.is_relative_to(code_directory)
    }
    code = {
        path
        for path in used
        if path.is_relative_to("pipeline") or path.is_relative_to("firmware")
        if {"__pycache__", "model"}.isdisjoint(path.parts) and (code_directory / path).is_file()
    }
    assert Path("pipeline/params/task.py") in code
    return code - {path.resolve().relative_to(ROOT) for path in list_code_paths(module)}


@dataclass
class Project:
    root: Path
    environment: dict = field(default_factory=lambda: ENVIRONMENT)

    def run(self, *command, fails=False):
        result = subprocess.run(
            command, cwd=self.root, env=self.environment, capture_output=True, text=True
        )
        assert bool(result.returncode) == fails, result.stdout + result.stderr
        assert "Traceback" not in result.stderr, result.stderr
        return result

    def reproduce(self, *targets):
        """Run `dvc repro`, and return the stages that did not skip, except ALWAYS_RUN_STAGES."""
        output = self.run("dvc", "repro", *targets).stdout
        names = re.findall(r"Running stage '(.+)'", output)
        names += re.findall(r"Stage '(.+)' is cached", output)
        return {name for name in names if name.partition("@")[0] not in ALWAYS_RUN_STAGES}

    def trace_stages(self, directory):
        """Return this project, with stages that list the files they use in `directory`."""
        variables = {"PYTHONPATH": SUPPORT / "stage_tracer", "STAGE_TRACE_DIRECTORY": directory}
        return Project(self.root, self.environment | variables)

    def run_stages(self, package, task, names):
        """Run stages in one process, which is several times faster than DVC."""
        statement = f"__import__('runpy').run_module('{package}.' + name, run_name='__main__')"
        self.run(sys.executable, "-c", f"for name in {names.split()}: {statement}", task)

    def build_task(self, task):
        self.run_stages("pipeline.stages", task, STAGES)
        return self.read_json(f"reports/{task}/metrics.json")

    def commit(self):
        self.run("git", "add", "--all")
        self.run("git", "commit", "--message", "Build")

    def set_params(self, changes):
        edit_params_file(self.root / "params.yaml", changes)

    def convert_to_checkout(self):
        """Put the Python in the project, as this repository has it."""
        shutil.copytree(PACKAGE_DIRECTORY, self.root / "pipeline")
        shutil.copyfile(ROOT / "dvc.yaml", self.root / "dvc.yaml")
        (self.root / ".tinyml.json").unlink()

    def copy(self, directory):
        return Project(shutil.copytree(self.root, directory))

    def read_json(self, path):
        return json.loads((self.root / path).read_text("utf-8"))

    def read_export(self, task):
        directory = self.root / "firmware/main/model" / task
        return {path.name: path.read_bytes() for path in directory.iterdir()}
