"""Decides whether a model may be exported."""

from pipeline.common.files import hash_bytes
from pipeline.common.paths import TaskPaths
from pipeline.schemas.verification import Verification


def compute_artifact_digest(paths: TaskPaths) -> str:
    """Return the SHA-256 of the files that a verification applies to."""
    artifact_paths = (paths.tflite, paths.interface, paths.decision, paths.metrics)
    return hash_bytes(b"".join(path.read_bytes() for path in artifact_paths))


def get_export_error(name: str) -> str | None:
    """Return why the current model of task `name` must not be exported, or None if it may be."""
    paths = TaskPaths.from_task(name)
    verification = Verification.load(paths.verification) if paths.verification.exists() else None
    if verification is None or verification.subject != compute_artifact_digest(paths):
        return f"{name} is not exported: its model has not been verified. Run `dvc repro`"
    if reasons := verification.parity_errors + verification.missed_gates:
        return f"{name} is not exported: {'; '.join(reasons)}"
    return None
