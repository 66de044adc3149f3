"""Runs several stages of a task in one process, which imports each library once.

As in `python -m pipeline.stages kws check split`. DVC does not learn of it.
"""

import runpy
import sys

if __name__ == "__main__":
    task, *stages = sys.argv[1:]
    sys.argv[1:] = [task]
    for stage in stages:
        print(f"{stage}@{task}", flush=True)
        runpy.run_module(f"pipeline.stages.{stage}", run_name="__main__")
