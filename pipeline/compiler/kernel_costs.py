"""Estimates ESP32-S3 instruction counts: each kernel's operation counts times their unit costs.

The unit costs were fitted to an emulator's counts for random layers, built by GCC 13.3 at -O2.
"""

from collections.abc import Mapping

from pipeline.compiler.convolution import Conv
from pipeline.compiler.fixed_point import LANE_COUNT
from pipeline.compiler.layers import Add, Copy, Depthwise, Extremum, Filter, Layer, Lookup, Pool
from pipeline.compiler.scalar.layer import Scalar

OperationCounts = Mapping[str, float]
INSTRUCTION_COSTS = {
    # The code that calls the kernels
    "kernel call": 1.82,
    "stream column": 49.1,
    "fill byte": 0.141,
    "scalar instruction": 1,
    # Copies
    "single-run copy": 31.5,
    "multi-run copy": 32.9,
    "copy tap": 37.3,
    "aligned run": 23.5,
    "aligned byte": 0.625,
    "unaligned run": 21.8,
    "unaligned byte": 1.16,
    "tail byte": 1.54,
    "short run": 3.96,
    "short run word": 2.01,
    "simd copy": 50.0,
    "simd copy run": 8.28,
    "simd copy vector": 2.55,
    # im2col
    "im2col": 11.7,
    "im2col tap": 15.9,
    "im2col vector": 2.9,
    "im2col short tap": 36.5,
    "zip": 75.8,
    "zip vector": 18.5,
    # Accumulation
    "conv group": 9.74,
    "conv patch": 1.34,
    "conv product": 0.898,
    "conv block": 2.68,
    "unaligned block": 1.98,
    "partial block": 1.42,
    "wide patch": 25.3,
    "spill": 28.5,
    "dot": 66.1,
    "dot output": 49.8,
    "dot block": 2.49,
    "tap offset": 8.7,
    "depthwise group": 13.7,
    "depthwise tap": 4.99,
    "depthwise product": 2.96,
    "3x3 group": 16.2,
    "3x3 vector": 8.02,
    "mul vector": 0.601,
    "portable conv": 48.6,
    "portable depthwise": 88.4,
    # Requantization
    "filter": 59.2,
    "batch": 63.7,
    "clamp vector": 6.64,
    "affine pass": 12.1,
    "affine vector": 52.7,
    "two-sided vector": 4.03,
    "fixed-point group": 9.47,
    "fixed-point vector": 121.0,
    "scalar fallback": 97.8,
    "scalar output": 38.5,
    "wide vector": 28.0,
    # Addition
    "add": 73.6,
    "add vector": 26.6,
    "add correction": 12.3,
    "portable add": 621.0,
    "extremum vector": 7,
    "affine table": 52.6,
    "affine table vector": 15.0,
    # Pooling
    "pool": 84.8,
    "2x2 vector": 9.64,
    "max vector": 7.36,
    "max tap": 4.6,
    "max element": 2.96,
    "average output": 16.6,
    "average tap": 9.71,
    "average element": 4.12,
    # Tables
    "lookup row": 49.2,
    "lookup position": 14.6,
    "lookup value": 4.26,
    "lookup tail value": 2.71,
    "softmax row": 48.3,
    "softmax position": 132.0,
    "softmax value": 46.9,
}


def _count_copy_operations(layer: Copy) -> OperationCounts:
    view, pattern = layer.inputs[0], layer.pattern.merge_runs()
    run_count, run_bytes = pattern.run_count * view.tap_count, pattern.run_bytes
    if layer.is_aligned:
        vector_count = run_count * run_bytes / LANE_COUNT
        return {"simd copy": 1, "simd copy run": run_count, "simd copy vector": vector_count}
    offsets = [view.start_offset, layer.output.start_offset, view.buffer.row_bytes]
    if pattern.run_count > 1:
        offsets += [pattern.source_stride_bytes, pattern.destination_stride_bytes]
    if (
        run_count > 1
        and run_bytes in (1, 2, 4, 8, 16)
        and not any(n % min(run_bytes, 4) for n in offsets)
    ):
        return {
            "multi-run copy": 1,
            "copy tap": view.tap_count,
            "short run": run_count,
            "short run word": run_count * -(-run_bytes // 4),
        }
    is_word_aligned = not any(offset % 4 for offset in offsets)
    tail_bytes = run_bytes if run_bytes < 7 and not is_word_aligned else run_bytes % 4
    return {
        "single-run copy" if run_count == 1 else "multi-run copy": 1,
        "copy tap": view.tap_count * (run_count > 1),
        "aligned run" if is_word_aligned else "unaligned run": run_count,
        "aligned byte" if is_word_aligned else "unaligned byte": run_count * run_bytes,
        "tail byte": run_count * tail_bytes,
    }


def _compute_mean_overlap(
    first: int, stride: int, kernel_size: int, input_size: int, output_size: int
) -> float:
    """Return the mean number of a window's elements along one axis that are not padding."""
    starts = range(first, first + stride * output_size, stride)
    overlaps = (min(start + kernel_size, input_size) - max(start, 0) for start in starts)
    return sum(overlaps) / output_size


def _count_pool_operations(layer: Pool) -> OperationCounts:
    view, vector_count = layer.inputs[0], layer.vector_count
    counts = {"pool": 1, "tap offset": view.tap_count}
    if layer.left_padding is None and view.tap_count == layer.kernel_width == 2:
        return counts | {"2x2 vector": vector_count}
    if layer.left_padding is None:
        return counts | {
            "max vector": vector_count,
            "max tap": vector_count * view.tap_count,
            "max element": vector_count * view.tap_count * layer.kernel_width,
        }
    (input_height, input_width, _), output_count = view.buffer.shape, vector_count * LANE_COUNT
    height = _compute_mean_overlap(
        view.first_row, view.stride, view.tap_count, input_height, layer.row_count
    )
    width = _compute_mean_overlap(
        -layer.left_padding, layer.stride, layer.kernel_width, input_width, layer.position_count
    )
    return counts | {
        "average output": output_count,
        "average tap": output_count * height,
        "average element": output_count * (height * width),
    }


def _count_add_operations(layer: Add) -> OperationCounts:
    if not layer.has_affine_fit:
        return {"add": 1, "portable add": layer.vector_count}
    return {
        "add": 1,
        "add vector": layer.vector_count,
        "add correction": layer.vector_count * layer.constants["correction_count"],
        "clamp vector": layer.vector_count * layer.constants["output_range"].needs_clamp,
    }


def _count_requantization_operations(layer: Filter) -> OperationCounts:
    requantization, position_count = layer.requantization, layer.vectors_per_group
    batch_count = layer.batch_count
    clamp_count = layer.vector_count * layer.channels.output_range.needs_clamp
    counts = {"filter": 1, "batch": batch_count, "clamp vector": clamp_count}
    if pass_count := sum(map(len, requantization.affine_passes)):
        return counts | {
            "affine pass": pass_count * batch_count,
            "affine vector": pass_count * position_count,
            "two-sided vector": pass_count * position_count * requantization.is_two_sided,
        }
    scalar_group_sizes = [
        min(layer.channels.count - index * LANE_COUNT, LANE_COUNT)
        for index, shift in enumerate(requantization.common_shifts)
        if not shift
    ]
    return counts | {
        "fixed-point group": layer.group_count * batch_count,
        "fixed-point vector": position_count * (layer.group_count - len(scalar_group_sizes)),
        "scalar fallback": position_count * len(scalar_group_sizes),
        "scalar output": position_count * sum(scalar_group_sizes),
        "wide vector": layer.vector_count * requantization.is_wide,
    }


def _count_im2col_operations(layer: Conv) -> OperationCounts:
    layout, tap_count = layer.im2col, layer.inputs[0].tap_count
    if not layout.chunk_bytes:
        return {}
    if layout.use_zip:
        zip_count = layout.interleave_count / 4
        vector_count = -(-layout.chunk_count * layout.chunk_bytes // LANE_COUNT)
        return {"zip": zip_count, "zip vector": zip_count * vector_count}
    chunk_count = tap_count * layout.chunk_count
    if layout.chunk_bytes == LANE_COUNT:
        return {"im2col": 1, "im2col tap": tap_count, "im2col vector": chunk_count}
    word_count = chunk_count * -(-layout.chunk_bytes // 4)
    return {
        "im2col": 1,
        "im2col short tap": tap_count,
        "short run": chunk_count,
        "short run word": word_count,
    }


def _count_accumulation_operations(layer: Filter) -> OperationCounts:
    vector_count, tap_count = layer.vector_count, layer.inputs[0].tap_count
    group_call_count = layer.group_count * layer.batch_count
    if isinstance(layer, Conv):
        block_count = vector_count * -(-layer.patch_bytes // LANE_COUNT)
        start_offset = 0 if layer.im2col.chunk_bytes else layer.inputs[0].start_offset
        is_unaligned = bool((start_offset | layer.input_stride_bytes) % LANE_COUNT)
        spill_count = sum(len(intervals) - 2 for intervals in layer.spill_intervals)
        return {
            "conv group": group_call_count,
            "conv patch": vector_count,
            "conv product": vector_count * layer.patch_bytes,
            "conv block": block_count,
            "unaligned block": block_count * is_unaligned,
            "partial block": vector_count * bool(layer.patch_bytes % LANE_COUNT),
            "wide patch": vector_count * layer.is_wide,
            "spill": vector_count / layer.group_count * spill_count,
        }
    if not isinstance(layer, Depthwise):
        return {"mul vector": vector_count}
    if (tap_count, layer.kernel_width, layer.is_uniform) == (3, 3, False):
        return {"tap offset": tap_count, "3x3 group": group_call_count, "3x3 vector": vector_count}
    return {
        "tap offset": tap_count,
        "depthwise group": group_call_count,
        "depthwise tap": vector_count * tap_count,
        "depthwise product": vector_count * tap_count * layer.kernel_width,
    }


def _count_filter_operations(layer: Filter) -> OperationCounts:
    channel_count = layer.channels.count
    im2col = _count_im2col_operations(layer) if isinstance(layer, Conv) else {}
    if isinstance(layer, Conv) and layer.uses_dot_product:
        block_count = channel_count * layer.patch_bytes / LANE_COUNT
        return {"dot": 1, "dot output": channel_count, "dot block": block_count, **im2col}
    if "portable" in layer.kernel_function:
        block_count = -(-channel_count // 8) * layer.channels.weights[0].size
        return {
            f"portable {layer.struct_name}": layer.position_count * block_count,
            "scalar output": layer.position_count * channel_count,
        }
    accumulation = _count_accumulation_operations(layer)
    return {**im2col, **accumulation, **_count_requantization_operations(layer)}


def _count_row_operations(layer: Layer) -> OperationCounts:
    match layer:
        case Scalar():
            return {"scalar instruction": layer.instruction_count}
        case Copy():
            return _count_copy_operations(layer)
        case Pool():
            return _count_pool_operations(layer)
        case Add():
            return _count_add_operations(layer)
        case Extremum():
            return {"add": 1, "extremum vector": layer.vector_count}
        case Lookup() if layer.affine_fields:
            return {"affine table": 1, "affine table vector": layer.vector_count}
        case Filter():
            return _count_filter_operations(layer)
    assert isinstance(layer, Lookup)
    kind = "softmax" if layer.is_softmax else "lookup"
    position_count, channel_count, _ = layer.row_layout.values()
    return {
        f"{kind} row": 1,
        f"{kind} position": position_count,
        f"{kind} value": position_count * channel_count,
        "lookup tail value": position_count * (channel_count % LANE_COUNT) * (kind == "lookup"),
    }


def estimate_row_instructions(layer: Layer) -> float:
    """Return the instructions of one kernel call."""
    counts = {"kernel call": 1, **_count_row_operations(layer)}
    return sum(INSTRUCTION_COSTS[name] * count for name, count in counts.items())
