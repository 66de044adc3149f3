"""Runs ESPHome, PlatformIO and the IDF Component Manager (`compote`) from .venv-tools."""

import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from support.paths import ROOT
from support.system_packages import skip_or_fail_in_ci

OFFLINE_ENVIRONMENT = {
    "IDF_COMPONENT_CHECK_NEW_VERSION": "0",
    "PLATFORMIO_DISABLE_UPGRADE_CHECK": "true",
    "PLATFORMIO_SETTING_ENABLE_TELEMETRY": "no",
}
STATE_DIRECTORY_VARIABLES = ("IDF_COMPONENT_CACHE_PATH", "IDF_TOOLS_PATH", "PLATFORMIO_CORE_DIR")


def require_tool(name: str) -> Path:
    """Return the path of a program in .venv-tools. Without it a test skips, or fails in CI."""
    path = ROOT / ".venv-tools/bin" / name
    if not path.exists():
        skip_or_fail_in_ci(f"needs {name}, which `make install-tools` installs")
    return path


def run_tool(
    name: str, *arguments: str | Path, cwd: Path, fails: bool = False
) -> subprocess.CompletedProcess[str]:
    """Run a tool without telemetry, version checks or the user's settings, and check its status.

    Use only commands that need no platform, toolchain or registry, since those would download.
    """
    with TemporaryDirectory(prefix="tinyml-tool-") as state_directory:
        state = dict.fromkeys(STATE_DIRECTORY_VARIABLES, state_directory)
        result = subprocess.run(
            [require_tool(name), *arguments],
            cwd=cwd,
            env=os.environ | OFFLINE_ENVIRONMENT | state,
            capture_output=True,
            encoding="utf-8",
            timeout=300,
        )
    assert bool(result.returncode) == fails, result.stdout + result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result
