"""Compiles the firmware's C for the host, with a cache, and loads it through ctypes."""

import ctypes
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.common.errors import PipelineError
from pipeline.common.files import compute_cache_key
from pipeline.common.paths import RUNTIME_DIRECTORY, TEMPLATE_DIRECTORY, USER_CACHE_DIRECTORY

LIBRARY_FLAGS = ("-shared", "-lm")


def _find_c_compiler() -> list[str]:
    if command := shlex.split(os.environ.get("CC", "")):
        return command
    if not shutil.which("cc") and find_spec("ziglang"):
        return [sys.executable, "-m", "ziglang", "cc"]
    return ["cc"]


def build_cached(cached_path: Path, build: Callable[[Path], Path]) -> Path:
    """Return `cached_path`, creating it atomically if it does not exist.

    Args:
        cached_path: Its name includes a cache key of all the inputs.
        build: Builds a file in the temporary directory that it is given, and returns its path.
    """
    if not cached_path.exists():
        cached_path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cached_path.parent) as work_directory:
            build(Path(work_directory)).replace(cached_path)
    return cached_path


def compile_cached(
    name: str,
    input_paths: Sequence[Path],
    include_directories: Sequence[Path],
    flags: Sequence[str],
    generated_sources: Mapping[str, str] | None = None,
    cache_directory: Path = USER_CACHE_DIRECTORY,
) -> Path:
    """Compile C99 at -O3, unless the cache has a build of the same inputs, and return its path.

    Args:
        name: The output's file name, such as "learner.so".
        input_paths: C and object files. Headers beside a C file are part of the cache key.
        flags: Further arguments to the compiler, which follow the inputs.
        generated_sources: The text of further C files and headers, by file name.

    Raises:
        PipelineError: There is no compiler, or it reports an error.
    """
    compiler, sources = [*_find_c_compiler(), "-std=c99", "-O3", "-fPIC"], generated_sources or {}
    directories = {*include_directories, *(p.parent for p in input_paths if p.suffix == ".c")}
    header_paths = sorted({path for directory in directories for path in directory.rglob("*.h")})
    settings = compiler, list(flags), sorted(sources.items())
    key = compute_cache_key(settings, [*input_paths, *header_paths])

    def run_compiler(directory: Path) -> Path:
        if not shutil.which(compiler[0]):
            raise PipelineError(
                f"no C compiler '{compiler[0]}': install GCC or Clang, set CC, or get one with "
                "`pip install ziglang`"
            )
        for file_name, text in sources.items():
            (directory / file_name).write_text(text, "utf-8")
        includes = [f"-I{path}" for path in (*include_directories, directory)]
        inputs = map(str, [*directory.glob("*.c"), *input_paths])
        command = [*compiler, *includes, f"-o{directory / name}", *inputs, *flags]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode:
            match = re.search(r".*(error|failed).*", result.stderr)
            cause = match[0] if match else result.stderr
            raise PipelineError(f"the C of {Path(name).stem} does not compile: {cause}")
        return directory / name

    return build_cached(cache_directory / f"{key}-{name}", run_compiler)


def detect_simd_flags() -> list[str]:
    """Return the flag for AVX2 if this CPU and its operating system support it."""
    extensions = np.show_config("dicts").get("SIMD Extensions", {})
    levels = [*extensions.get("baseline", ()), *extensions.get("found", ())]
    return ["-mavx2"] if "X86_V3" in levels else []


def compile_runtime(project_directory: Path, flags: Sequence[str] = ()) -> Path:
    """Return the project's C runtime as one object file. Projects with the same C share it."""
    directory = project_directory / RUNTIME_DIRECTORY
    source_paths = sorted(directory.rglob("*.c"))
    flags = [*flags, *detect_simd_flags(), "-r", "-nostdlib"]
    return compile_cached("tinyml.o", source_paths, [directory / "include"], flags)


def read_runtime_version() -> str:
    """Return TINYML_RUNTIME of the installed C runtime, which a project's copy must equal."""
    header_path = TEMPLATE_DIRECTORY / RUNTIME_DIRECTORY / "include/tinyml/stream.h"
    return header_path.read_text("utf-8").partition("#define TINYML_RUNTIME ")[2].split()[0]


def load_library(path: Path, signatures: Mapping[str, Sequence[Any]]) -> ctypes.CDLL:
    """Load a shared library. Loading the same path again shares its static state.

    Args:
        signatures: By function name, its result type and then any argument types.
    """
    library = ctypes.CDLL(str(path.resolve()))
    for name, (result_type, *argument_types) in signatures.items():
        function = getattr(library, name)
        function.restype = result_type
        if argument_types:
            function.argtypes = argument_types
    return library
