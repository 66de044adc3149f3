"""The stages of a project of language models."""

import os
import sys
from collections.abc import Callable

from pipeline.common.errors import exit_on_error
from pipeline.params.language import LanguageProjectParams, load_language_params

# These stages use every core. OpenMP's threads spin by default, which on a busy machine costs
# several times the CPU time of the work. It reads this when PyTorch is imported.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def run_language_stage(stage: Callable[[LanguageProjectParams, str], None]) -> None:
    """Call `stage` with the parameters, and the task or source that the command line names."""
    with exit_on_error():
        stage(load_language_params(), sys.argv[1])
