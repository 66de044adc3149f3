"""The Makefile's install, with a mock of uv that cannot reach PyTorch's index."""

import os
import shutil

import pytest

from support.paths import ROOT
from support.projects import Project

MOCK_UV = """#!/bin/sh
echo "$*" >> calls
case "$*" in
  venv*) mkdir -p .venv/bin && touch .venv/pyvenv.cfg && ln -s "$(which true)" .venv/bin/python ;;
  *--torch-backend*) exit 2 ;;
esac
"""


@pytest.mark.parametrize(("options", "backends"), [([], ["auto", ""]), (["TORCH_BACKEND="], [""])])
def test_install_succeeds_without_pytorch_index_and_runs_once(tmp_path, options, backends):
    for name in ("Makefile", ".python-version", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (mock := tmp_path / "my tools/uv").parent.mkdir()
    mock.write_text(MOCK_UV)
    mock.chmod(0o755)
    checkout = Project(tmp_path, {"PATH": f"{mock.parent}:{os.environ['PATH']}"})
    for _ in range(2):
        checkout.run("make", "install", *options)
    creation, *installs = (tmp_path / "calls").read_text().splitlines()
    assert creation.startswith("venv")
    assert [call.partition("--torch-backend ")[2] for call in installs] == backends
