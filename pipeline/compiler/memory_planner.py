"""Assigns arena offsets to buffers, and groups layers into loops so that the arena is small."""

from dataclasses import dataclass
from itertools import pairwise

from pipeline.compiler.buffers import Buffer
from pipeline.compiler.flash_reads import count_loop_read_bytes, estimate_seconds
from pipeline.compiler.kernel_costs import estimate_row_instructions
from pipeline.compiler.layers import Layer
from pipeline.compiler.schedule import Loop, schedule_finite_loop

OVERREAD_BYTES = 32  # TINYML_OVERREAD_BYTES
MAX_CANDIDATE_COUNT = 16


@dataclass
class Allocation:
    """A block of memory that is live from `first_step` to `last_step`, inclusive."""

    first_step: int
    last_step: int
    size_bytes: int = 0
    offset: int = 0


def assign_offsets(allocations: list[Allocation]) -> int:
    """Give each allocation, largest first, the lowest free offset, and return the total bytes."""
    assigned: list[Allocation] = []
    for allocation in sorted(allocations, key=lambda allocation: -allocation.size_bytes):
        overlapping = (
            other
            for other in assigned
            if other.first_step <= allocation.last_step and allocation.first_step <= other.last_step
        )
        for other in sorted(overlapping, key=lambda other: other.offset):
            if other.offset < allocation.offset + allocation.size_bytes:
                allocation.offset = max(allocation.offset, other.offset + other.size_bytes)
        assigned.append(allocation)
    return max(allocation.offset + allocation.size_bytes for allocation in allocations)


def allocate_arena(loops: list[Loop]) -> int:
    """Set each buffer's slot count and offset and each scratch offset. Return the arena's bytes."""
    allocations: dict[Buffer, Allocation] = {}
    scratch_allocations = []
    for index, loop in enumerate(loops):
        layers = loop.layers
        for view in (view for layer in layers for view in (*layer.inputs, layer.output)):
            if view.buffer.location == "arena":
                allocation = allocations.setdefault(view.buffer.storage, Allocation(index, index))
                allocation.last_step = index
        scratch_bytes = max(layer.scratch_bytes for layer in layers)
        scratch_allocations.append(Allocation(index, index, scratch_bytes))
    for buffer, allocation in allocations.items():
        if buffer.is_persistent:
            allocation.first_step, allocation.last_step = 0, len(loops)
        if allocation.first_step == allocation.last_step:
            buffer.slot_count = loops[allocation.first_step].slot_counts[buffer]
        else:
            buffer.slot_count = buffer.row_count
        allocation.size_bytes = buffer.size_bytes
    total_bytes = assign_offsets([*allocations.values(), *scratch_allocations])
    for buffer, allocation in allocations.items():
        buffer.offset = allocation.offset
    for loop, scratch in zip(loops, scratch_allocations, strict=True):
        for scheduled in loop.scheduled_layers:
            scheduled.layer.scratch_offset = scratch.offset
    return total_bytes + OVERREAD_BYTES


def _compute_full_bytes(buffer: Buffer) -> int:
    """Return the bytes of all rows of `buffer`, or 0 if interleaving cannot make it smaller."""
    is_reducible = buffer.row_count > 1 and buffer.location == "arena"
    return buffer.row_count * buffer.row_bytes if is_reducible else 0


def _partition_layers(layers: list[Layer], max_bytes: int) -> list[Loop]:
    """Split `layers` into loops, such that no buffer over `max_bytes` is shared by two loops."""
    last_readers = {
        view.buffer: index for index, layer in enumerate(layers) for view in layer.inputs
    }
    starts, loop_end = [], -1
    for index, layer in enumerate(layers):
        if index > loop_end:
            starts.append(index)
        if _compute_full_bytes(layer.output.buffer) > max_bytes:
            loop_end = max(loop_end, last_readers[layer.output.buffer])
    bounds = pairwise([*starts, len(layers)])
    return [schedule_finite_loop(layers[start:end]) for start, end in bounds]


def choose_loops(layers: list[Layer]) -> list[Loop]:
    """Return the partition with the smallest product of its arena and its modelled time.

    Interleaving more layers saves RAM, but their weights then evict each other from the cache.
    """
    instruction_count = sum(estimate_row_instructions(item) * item.row_count for item in layers)

    def compute_cost(loops: list[Loop]) -> float:
        call_counts = ({layer: layer.row_count for layer in loop.layers} for loop in loops)
        read_bytes = sum(map(count_loop_read_bytes, call_counts))
        return allocate_arena(loops) * estimate_seconds(instruction_count, read_bytes)

    sizes = sorted({0, *(_compute_full_bytes(layer.output.buffer) for layer in layers)})
    descending_sizes = sizes[:: -1 - len(sizes) // MAX_CANDIDATE_COUNT]
    return min((_partition_layers(layers, size) for size in descending_sizes), key=compute_cost)
