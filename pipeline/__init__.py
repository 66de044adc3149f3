"""From recordings to ESP32-S3 firmware. docs/python.md describes these names.

Each is imported on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipeline.common.errors import PipelineError as PipelineError
    from pipeline.compiler.standalone import compile_model as compile_model
    from pipeline.project.audit.report import audit_dataset as audit_dataset
    from pipeline.project.creation import create_project as create_project
    from pipeline.project.evaluation.evaluator import evaluate_detector as evaluate_detector
    from pipeline.runtime.bindings import Event as Event
    from pipeline.runtime.detector import Detector as Detector
    from pipeline.runtime.detector import load_detector as load_detector
    from pipeline.schemas.metrics_file import load_metrics as load_metrics

_MODULES = {
    "Detector": "runtime.detector",
    "Event": "runtime.bindings",
    "PipelineError": "common.errors",
    "audit_dataset": "project.audit.report",
    "compile_model": "compiler.standalone",
    "create_project": "project.creation",
    "evaluate_detector": "project.evaluation.evaluator",
    "load_detector": "runtime.detector",
    "load_metrics": "schemas.metrics_file",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
