"""One module per DVC stage: read parameters, call the libraries, write outputs."""

import os
import sys
from collections.abc import Callable

from pipeline.common.errors import PipelineError, exit_on_error
from pipeline.params.task import load_params


def run_stage(stage: Callable[..., None]) -> None:
    """Call `stage` with the parameters, and the task or source that the command line names."""
    with exit_on_error():
        stage(load_params(), *sys.argv[1:])


def is_experiment() -> bool:
    """Return whether `dvc exp run` started this stage."""
    return "DVC_EXP_BASELINE_REV" in os.environ


def raise_unless_experiment(reason: str) -> None:
    """Fail on a missed gate. In an experiment only warn, since DVC records none that fails."""
    if not is_experiment():
        raise PipelineError(reason)
    print(f"warning: {reason}", file=sys.stderr)
