import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import settings

from support.paths import ROOT
from support.system_packages import require_program

os.environ["DVC_NO_ANALYTICS"] = "1"
os.environ["OMP_NUM_THREADS"] = "1"  # the tests themselves run on every core
# No test uses the user's caches. That of compiled C and results persists in the checkout.
DATA_CACHE = TemporaryDirectory(prefix="tinyml-data-")
os.environ["TINYML_DATA_DIR"] = DATA_CACHE.name
os.environ["XDG_CACHE_HOME"] = str(ROOT / "build/test-cache")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")
pytest_plugins = ["support.host_firmware"]

# Each file runs on one core. The longest start first, so that the cores finish together.
LONGEST_FILES = [
    "pipeline",
    "commands",
    "custom_network_project",
    "installed",
    "esphome",
    "kernels",
    "tune",
]


def pytest_collection_modifyitems(items):
    ranks = {f"test_{name}": rank for rank, name in enumerate(LONGEST_FILES)}
    items.sort(key=lambda item: ranks.get(item.path.stem, len(ranks)))


@pytest.fixture(autouse=True)
def repository_as_working_directory(monkeypatch):
    monkeypatch.chdir(ROOT)


@pytest.fixture(autouse=True, scope="session")
def cached_public_sources():
    from support.public_sources import write_public_sources

    with DATA_CACHE:
        write_public_sources(Path(DATA_CACHE.name))
        yield


@pytest.fixture(scope="session")
def check_compiled_model(tmp_path_factory):
    from support.compiled_models import CompiledModelChecker

    return CompiledModelChecker(tmp_path_factory.mktemp("compiled"))


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = require_program("chromium", "chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])
