"""Caches, for all of a user's projects, what is computed from the audio files of public sources.

A key covers the file's content, the settings and the code, so no result depends on the cache.
"""

import os
import sqlite3
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import diskcache

from pipeline.common.files import compute_cache_key, hash_file
from pipeline.common.fingerprints import compute_fingerprint
from pipeline.common.paths import USER_CACHE_DIRECTORY
from pipeline.datasets.download.cache import get_cache_directory
from pipeline.datasets.formats import readers
from pipeline.params.sensors import Microphone, Sensor
from pipeline.schemas.manifest import Recording

RESULT_DIRECTORY = USER_CACHE_DIRECTORY / "results"
MAX_SIZE_BYTES = 4 << 30  # beyond it, the oldest results are evicted
LIBRARIES = ("av", "numpy", "scipy", "soxr")  # their versions can change a result


@cache
def _open_store(directory: Path, process_id: int) -> Any:
    """Each process needs its own connection."""
    return diskcache.Cache(directory, size_limit=MAX_SIZE_BYTES)


@cache
def compute_code_key(module: str) -> str:
    """Return a digest of the code of `module` and its imports, and of the versions of LIBRARIES."""
    return compute_cache_key((compute_fingerprint(module), [*map(version, LIBRARIES)]))


def compute_samples_key(recording: Recording, raw_directory: Path, sensor: Sensor) -> str | None:
    """Return the key of the decoded segments of a recording's file, or None to bypass the cache.

    Only files of the machine's cache of sources have a key, so a user's own stay in the project.
    """
    with suppress(OSError):
        if isinstance(sensor, Microphone) and recording.get_path(get_cache_directory()).exists():
            digest = hash_file(recording.get_path(raw_directory))
            return f"{digest} {sensor.rate_hz} {compute_code_key(readers.__name__)}"
    return None


def load_result(key: str | None) -> Any:
    """Return the result that is stored under `key`, or None."""
    with suppress(Exception):  # a corrupt entry can raise any error, and is computed again
        return key and _open_store(RESULT_DIRECTORY, os.getpid()).get(key)
    return None


def store_result(key: str | None, result: object) -> None:
    """Store `result`, unless `key` is None or the cache cannot be written."""
    with suppress(OSError, sqlite3.Error, diskcache.Timeout):
        if key:
            _open_store(RESULT_DIRECTORY, os.getpid()).set(key, result)
