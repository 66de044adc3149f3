"""Estimates what a model reads from the ESP32-S3's flash, if its constants are not in RAM.

The constants match firmware/sdkconfig.defaults, and docs/speed.md derives them.
"""

from collections.abc import Mapping

from pipeline.compiler.fixed_point import round_up
from pipeline.compiler.layers import Filter, Layer

CYCLES_PER_SECOND = 240_000_000
CACHE_LINE_BYTES = 64
USABLE_CACHE_BYTES = 24 * 1024  # six of the data cache's eight ways; the other core shares it
BUS_BYTES_PER_SECOND = 32_000_000  # a cache line per 160 clocks at 80 MHz
MAX_READ_BYTES_PER_SECOND = BUS_BYTES_PER_SECOND // 2
DESCRIPTOR_BYTES = 192  # an upper bound on the size of a layer's struct


def _count_line_bytes(layer: Layer) -> int:
    """Return the size of the cache lines that hold a layer's constants, at the worst alignment."""
    sizes = [DESCRIPTOR_BYTES, *layer.read_array_sizes]
    return sum(round_up(size, CACHE_LINE_BYTES) + CACHE_LINE_BYTES for size in sizes)


def _count_passes(layer: Layer, line_bytes: int) -> int:
    """Return how often one kernel call reads its constants from flash.

    A filter reads each group's constants for every position of a batch, and then the next group's.
    """
    if not isinstance(layer, Filter) or line_bytes <= USABLE_CACHE_BYTES:
        return 1
    is_group_cached = line_bytes <= USABLE_CACHE_BYTES * layer.group_count
    return layer.batch_count if is_group_cached else layer.vectors_per_group


def count_loop_read_bytes(call_counts: Mapping[Layer, int]) -> int:
    """Return the bytes that one loop reads, given its layers' calls. The cache starts empty."""
    sizes = {layer: _count_line_bytes(layer) for layer in call_counts}
    if sum(sizes.values()) <= USABLE_CACHE_BYTES:
        return sum(sizes.values())
    return sum(n * call_counts[layer] * _count_passes(layer, n) for layer, n in sizes.items())


def estimate_seconds(instruction_count: float, read_bytes: int) -> float:
    """Return the time of one cycle per instruction, plus the stalls for `read_bytes` of flash."""
    return instruction_count / CYCLES_PER_SECOND + read_bytes / BUS_BYTES_PER_SECOND
