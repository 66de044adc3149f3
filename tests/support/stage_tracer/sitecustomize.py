"""With this directory on PYTHONPATH, each DVC stage lists the files that it imports or reads.

The list is appended to $STAGE_TRACE_DIRECTORY/<stage>.
"""

import atexit
import os
import sys


def record_open(event, arguments):
    if event == "open" and isinstance(arguments[0], str | os.PathLike):
        paths.add(os.fspath(arguments[0]))


def write_trace():
    paths.update(getattr(module, "__file__", None) or "" for module in [*sys.modules.values()])
    name = os.environ["DVC_STAGE"].partition("@")[0]
    lines = [f"{os.path.realpath(path)}\n" for path in paths if isinstance(path, str)]
    with open(f"{os.environ['STAGE_TRACE_DIRECTORY']}/{name}", "a") as file:  # noqa: PTH123
        file.writelines(lines)


if "DVC_STAGE" in os.environ:
    paths = set()
    sys.addaudithook(record_open)
    atexit.register(write_trace)
