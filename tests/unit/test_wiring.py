"""What the stages depend on and import."""

import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from pipeline.common.native_build import read_runtime_version
from support.paths import ROOT


@pytest.mark.parametrize("path", ["dvc.yaml", "pipeline/project/templates/language_stages.yaml"])
def test_every_stage_that_builds_depends_on_its_fingerprint(path):
    stages = YAML(typ="safe").load(ROOT / path)["stages"]
    for name in stages.keys() - {"code", "download", "sources"}:
        assert f"data/code/{name}" in stages[name].get("do", stages[name])["deps"]


@pytest.mark.parametrize("name", ["train", "quantize", "calibrate"])
def test_fitting_never_opens_the_test_split(name):
    assert "test" not in Path(f"pipeline/stages/{name}.py").read_text("utf-8")


def test_runtime_version_is_checksum_of_headers():
    headers = sorted((ROOT / "firmware/components/tinyml/include").rglob("*.h"))
    text = "".join(header.read_text("utf-8") for header in headers)
    assert (
        read_runtime_version()
        == f"{zlib.crc32(text.replace(read_runtime_version(), '').encode()):#010x}"
    )


@pytest.mark.parametrize("task", ["kws", "motion", "birds"])
def test_generated_code_compiles_only_with_its_own_runtime(task, tmp_path):
    include = shutil.copytree(ROOT / "firmware/components/tinyml/include", tmp_path / "include")
    command = ["cc", "-fsyntax-only", f"-I{include}", ROOT / f"firmware/main/model/{task}/task.c"]
    subprocess.run(command, check=True)
    header = include / "tinyml/stream.h"
    header.write_text(header.read_text("utf-8").replace(read_runtime_version(), "1"), "utf-8")
    assert b"another version of the runtime" in subprocess.run(command, capture_output=True).stderr


LIGHT = "code download sources check split prepare calibrate folds evaluate export explore report"
LIGHT += " language.download language.prepare language.export"


def test_stages_that_need_no_pytorch_do_not_import_it():
    imports = "".join(f"import pipeline.stages.{name}; " for name in LIGHT.split())
    heavy = "print([name for name in ('torch', 'tensorflow', 'librosa') if name in sys.modules])"
    assert (
        subprocess.check_output([sys.executable, "-c", f"import sys; {imports}{heavy}"]) == b"[]\n"
    )


def test_cli_imports_no_large_library():
    check = "import sys, pipeline.cli.__main__\n"
    check += "print({'numpy', 'pydantic', 'dvc'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", check]) == b"set()\n"
