"""A test that needs an absent system package skips and names it. In CI it fails."""

import os
import shutil
import subprocess

import pytest


def skip_or_fail_in_ci(message):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(message)


def require_package(package, is_installed):
    if not is_installed:
        skip_or_fail_in_ci(f"needs the system package {package}, which .ci/run installs")


def require_program(package, *programs):
    """Return the path of the first of `programs` that is installed. The default is `package`."""
    path = next(filter(None, map(shutil.which, programs or [package])), None)
    require_package(package, path)
    return path


def require_library(package, name):
    """Return the compiler flags of the library that pkg-config knows as `name`."""
    command = [require_program("pkg-config"), "--cflags", "--libs", name]
    result = subprocess.run(command, capture_output=True, text=True)
    require_package(package, result.returncode == 0)
    return result.stdout.split()
