"""The exception for errors that the user can correct, and its handling at the top level."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class PipelineError(Exception):
    """An error in the user's input or environment. Its message is one line."""


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Exit with a one-line message and no traceback on any error that is not a bug."""
    try:
        yield
    except (PipelineError, OSError) as error:
        sys.exit(f"error: {error}")
    except MemoryError:
        sys.exit("error: out of memory")
