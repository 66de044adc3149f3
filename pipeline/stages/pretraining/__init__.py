"""The stages of a project that pretrains backbones."""

import sys
from collections.abc import Callable

from pipeline.common.errors import exit_on_error
from pipeline.params.pretraining import PretrainingProjectParams, load_pretraining_params


def run_pretraining_stage(stage: Callable[[PretrainingProjectParams, str], None]) -> None:
    """Call `stage` with the parameters, and the backbone that the command line names."""
    with exit_on_error():
        stage(load_pretraining_params(), sys.argv[1])
