"""Runs a project's stages, each first on a full disk, and then killed at later and later writes.

As in `python fault_injection.py pipeline.stages kws check split`. It prints the kill counts.
"""

import json
import os
import resource
import runpy
import signal
import sys
from itertools import count
from multiprocessing import get_context

import torch  # noqa: F401  (once, and not in every child)

FREE_BYTES = 100


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (FREE_BYTES, FREE_BYTES))


def kill_at_write(index):
    """Kill the stage just before it opens a file for writing, or renames or removes one."""
    changes, stage = count(1), os.getpid()

    def hook(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        changing = writes or event in ("os.rename", "os.remove")
        if changing and os.getpid() == stage and next(changes) == index:
            os.kill(stage, signal.SIGKILL)

    sys.addaudithook(hook)


def run_with_fault(module, fault, *arguments):
    def stage():
        sys.stdout = sys.stderr
        fault(*arguments)
        runpy.run_module(module, run_name="__main__")

    child = get_context("fork").Process(target=stage)
    child.start()
    child.join()
    return child.exitcode


def count_kills(module):
    assert run_with_fault(module, limit_file_size) in (0, 1), module
    kills = 0
    while (code := run_with_fault(module, kill_at_write, 2 * 5**kills)) == -signal.SIGKILL:
        kills += 1
    assert code == 0, module
    return kills


if __name__ == "__main__":
    package, task, *stages = sys.argv[1:]
    sys.argv[1:] = [task]
    print(json.dumps({stage: count_kills(f"{package}.{stage}") for stage in stages}))
