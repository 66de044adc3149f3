"""Runs git, DVC and `tinyml` as subprocesses, and ends orphaned worker processes."""

import os
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

from pipeline.common.errors import PipelineError

PARENT_POLL_INTERVAL_S = 0.5


def exit_with_parent(parent_pid: int) -> None:
    """Start a thread that ends this worker process once process `parent_pid` has ended."""

    def poll_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(PARENT_POLL_INTERVAL_S)
        os._exit(1)

    threading.Thread(target=poll_parent, daemon=True).start()


def run_command(command: list[str], directory: Path = Path()) -> None:
    """Run `command` with its output on stderr, and this environment's programs first on the path.

    Raises:
        PipelineError: The program is not installed, or its exit status is not 0.
    """
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    if not shutil.which(command[0], path=search_path):
        raise PipelineError(f"{command[0]} is not installed")
    environment = os.environ | {"PATH": search_path}
    # A file descriptor, since a notebook's sys.stderr has none.
    if status := subprocess.run(command, cwd=directory, env=environment, stdout=2).returncode:
        raise PipelineError(
            f"`{' '.join(command)}` failed in {directory.resolve()} with exit status {status}"
        )
