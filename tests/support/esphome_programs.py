"""Generates ESPHome's sources for a configuration, and builds and runs them on the host."""

import shutil
import subprocess
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipeline.common.files import write_file
from support.paths import SUPPORT
from support.system_packages import require_program
from support.tools import run_tool

HOST_DIRECTORY = SUPPORT / "esphome_host"
SECRETS = f"wifi_ssid: network\nwifi_password: password1\napi_key: {'AQID' * 10}AQI=\n"
HOST_CONFIG = """
esphome:
  name: device
host:
logger:
external_components:
  - source: components
"""
CPP_FLAGS = [
    *["-std=gnu++20", "-DUSE_HOST", "-DESPHOME_LOG_LEVEL=ESPHOME_LOG_LEVEL_DEBUG"],
    f"-I{HOST_DIRECTORY / 'include'}",
]
STRICT_FLAGS = ["-Wall", "-Wextra", "-Werror", "-Wno-unused-parameter"]


def install_package(files: Mapping[str, str | bytes], directory: Path) -> Path:
    """Write the files of build_esphome_package() to `directory`, beside the examples' secrets."""
    for path, content in (files | {"esphome/secrets.yaml": SECRETS}).items():
        write_file(directory / Path(path).relative_to("esphome"), content)
    return directory


def generate_sources(config_path: Path) -> tuple[Path, str]:
    """Return the directory of the generated sources, and ESPHome's log."""
    arguments = "compile", "--only-generate", config_path.name
    result = run_tool("esphome", *arguments, cwd=config_path.parent)
    (source_directory,) = config_path.parent.glob(".esphome/build/*/src")
    return source_directory, result.stderr


def compile_source(path: Path, output_suffix: str, *flags: str | Path) -> Path:
    """Return the output's path. An existing one is kept. A detector's warnings are errors."""
    output_path = path.with_name(path.name + output_suffix)
    if not output_path.exists():
        warning_flags = STRICT_FLAGS if path.parent.name.endswith("_detector") else []
        command = [require_program("g++"), *flags, *warning_flags, "-c", path, "-o", output_path]
        subprocess.run(command, check=True)
    return output_path


def format_readings(names: Sequence[str], rows: NDArray, periods_ms: ArrayLike) -> list[str]:
    """Return a line of a script for each row, which publishes it and then waits for its period."""
    template = "".join(f"publish {name} {{:.9g}} " for name in names) + "advance {}"
    pairs = zip(rows, np.broadcast_to(periods_ms, len(rows)), strict=True)
    return [template.format(*row, period_ms) for row, period_ms in pairs]


@dataclass
class Transcript:
    log: str
    records: dict[str, list[list[str]]]  # the fields of each replay::record(), by source


@dataclass
class HostProgram:
    source_directory: Path  # which also holds the object files and the executable

    @classmethod
    def build(cls, directory: Path, config: str) -> HostProgram:
        """Build `config` with the components in `directory`, and with the replay component."""
        shutil.copytree(HOST_DIRECTORY / "components", directory / "components", dirs_exist_ok=True)
        (config_path := directory / "host.yaml").write_text(HOST_CONFIG + config, "utf-8")
        return cls.compile(generate_sources(config_path)[0])

    @classmethod
    def compile(cls, source_directory: Path) -> HostProgram:
        """Compile the sources that have no object file, and link them. PlatformIO is not used."""
        header_path = source_directory / "esphome/core/pch_prefix.h"
        cpp_flags = [*CPP_FLAGS, "-isystem", source_directory]
        compile_source(header_path, ".gch", "-xc++-header", "-w", *cpp_flags)
        flags = {".c": ["-xc", "-O1"], ".cpp": [*cpp_flags, "-include", header_path]}
        object_paths = [
            compile_source(path, ".o", *flags[path.suffix])
            for path in sorted(source_directory.rglob("*"))
            if path.suffix in flags
        ]
        link_flags = ["-pthread", "-Wl,--wrap=clock_gettime", "-o", source_directory / "program"]
        subprocess.run([require_program("g++"), *object_paths, *link_flags], check=True)
        return cls(source_directory)

    def run(self, *script: str) -> Transcript:
        """Run the lines of a script, whose commands replay.h lists."""
        result = subprocess.run(
            [self.source_directory / "program"],
            input="\n".join(script).encode(),
            env={"ESPHOME_PREFDIR": str(self.source_directory)},
            capture_output=True,
            timeout=120,
            check=True,
        )
        records = defaultdict(list)
        for record in result.stderr.decode().split("\0")[:-1]:
            source, *fields = record.split("\t")
            records[source].append(fields)
        return Transcript(result.stdout.decode(errors="replace"), records)
