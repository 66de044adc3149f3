"""Stores traces on disk, so that the stages run each recording through a model only once."""

import shutil
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pipeline.common.files import hash_bytes
from pipeline.runtime.bindings import Kernels, Runtime, Trace
from pipeline.runtime.bundle import Bundle

TRACE_CACHE_DIRECTORY = Path("build/traces")


class CachingRuntime(Runtime):
    """A task's runtime without its decision rule, for use with `replay_rule`.

    A trace is keyed by its samples and by the library, whose name is a digest of all its C. Only
    the traces of a task's most recent library are kept.
    """

    def __init__(self, bundle: Bundle) -> None:
        bundle = Bundle.create_uncalibrated(bundle.name, bundle.tflite, bundle.interface)
        super().__init__(bundle.name, bundle.generate_sources())
        self._directory = TRACE_CACHE_DIRECTORY / bundle.name / self.library_path.stem
        if not self._directory.exists():
            shutil.rmtree(self._directory.parent, ignore_errors=True)
            self._directory.mkdir(parents=True, exist_ok=True)

    def trace_signal(
        self,
        signal: NDArray[np.int16],
        kernels: Kernels = Kernels.HOST,
        baseline: bytes | None = None,
    ) -> Trace:
        assert baseline is None
        path = self._directory / f"{kernels.name}-{hash_bytes(signal.tobytes())}"
        trace = self.allocate_trace(len(signal))
        if not _read_trace(path, trace):
            trace = super().trace_signal(signal, kernels)
            content = b"".join(array.tobytes() for array in trace)
            path.write_bytes(hash_bytes(content).encode() + b"\n" + content)
        return trace


def _read_trace(path: Path, trace: Trace) -> bool:
    """Fill `trace` from a file, unless that is absent, incomplete or corrupt."""
    digest, _, content = (path.read_bytes() if path.exists() else b"").partition(b"\n")
    if digest != hash_bytes(content).encode():
        return False
    offset = 0
    for array in trace:
        array[...] = np.frombuffer(content, array.dtype, array.size, offset).reshape(array.shape)
        offset += array.nbytes
    return True
