"""Runs work that releases the GIL, such as calls of the C runtime, on all cores."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from tqdm import tqdm

MAX_THREAD_COUNT = 8  # more would only wait for the GIL, each with a recording in memory


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], description: str
) -> Iterator[Result]:
    """Yield the results in the order of `items`, with a progress bar on a terminal."""
    thread_count = min(os.process_cpu_count() or 1, MAX_THREAD_COUNT)
    with ThreadPoolExecutor(thread_count) as pool:
        results = pool.map(function, items, buffersize=4 * thread_count)
        yield from tqdm(results, description, len(items), disable=None)
