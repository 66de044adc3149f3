"""The machine's cache of public sources, which is laid out as a project's data/raw/ is.

Projects get copies, so that no change to one project or to the cache affects another project.
"""

import fcntl
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from pipeline.common.paths import USER_CACHE_DIRECTORY

CACHE_VARIABLE = "TINYML_DATA_DIR"
KEY_FILE_NAME = ".download-key"  # in a downloaded source; listings skip hidden files


def get_cache_directory() -> Path:
    return Path(os.environ.get(CACHE_VARIABLE) or USER_CACHE_DIRECTORY / "data").expanduser()


def has_content(directory: Path) -> bool:
    """Return whether `directory` has an entry that is not hidden."""
    return any(directory.glob("[!.]*"))


def _find_cache_entry(name: str, key: str) -> Path:
    """Return <name>, unless it holds another download. One that has no key is used as it is."""
    directory = get_cache_directory() / name
    key_path, keyed_directory = directory / KEY_FILE_NAME, directory.with_name(f"{name}-{key}")
    is_taken = has_content(directory) and key_path.exists() and key_path.read_text() != key
    return keyed_directory if is_taken or has_content(keyed_directory) else directory


def publish_directory(write: Callable[[Path], object], output_directory: Path) -> None:
    """Have `write` create a sibling of `output_directory`, and rename it when it is complete."""
    output_directory = output_directory.resolve()
    partial_directory = output_directory.with_name(f".{output_directory.name}.partial")
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(partial_directory, ignore_errors=True)
    try:
        write(partial_directory)
        for hidden_path in output_directory.glob(".*"):  # such as .DS_Store or .gitkeep
            hidden_path.replace(partial_directory / hidden_path.name)
        partial_directory.replace(output_directory)
    finally:
        shutil.rmtree(partial_directory, ignore_errors=True)


def _lock_source(name: str, stack: ExitStack) -> None:
    """Hold a lock until `stack` closes. The system releases that of a killed process."""
    get_cache_directory().mkdir(parents=True, exist_ok=True)
    file = stack.enter_context((get_cache_directory() / f".{name}.lock").open("w"))
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        print(f"waiting for another process to download '{name}'", file=sys.stderr)
        fcntl.flock(file, fcntl.LOCK_EX)


def fill_through_cache(
    name: str, key: str, download: Callable[[], None], output_directory: Path
) -> None:
    """Copy a source from the cache, or else call `download` and add its result to the cache.

    Args:
        key: Identifies the download's content, since projects can use one `name` for several.
        download: Creates `output_directory`.
    """
    with ExitStack() as stack:
        if not has_content(_find_cache_entry(name, key)):
            with suppress(OSError):  # a read-only cache is reported below
                _lock_source(name, stack)
        if has_content(output_directory):  # another process has filled it in the meantime
            return
        if has_content(entry := _find_cache_entry(name, key)):
            print(f"copying '{name}' from {entry}", file=sys.stderr)
            publish_directory(entry.copy, output_directory)
            return
        download()
        (output_directory / KEY_FILE_NAME).write_text(key)
        try:
            if not has_content(entry):  # the cache can be this project's data/raw/
                publish_directory(output_directory.copy, entry)
        except OSError as error:
            print(f"warning: cannot cache '{name}' in {entry}: {error.strerror}", file=sys.stderr)
