"""The operators and memory that esp-tflite-micro 1.4.0, with ESP-NN 1.2.3, needs for a network."""

from typing import NamedTuple

from pipeline.compiler.fixed_point import round_up
from pipeline.compiler.graph import Graph, Operator
from pipeline.compiler.memory_planner import Allocation, assign_offsets

# Its planner works as ours does, but smaller scratch buffers can give it a worse layout.
ARENA_MARGIN = 1.1


class InterpreterRequirements(NamedTuple):
    operators: list[str]  # as MicroMutableOpResolver names them
    arena_bytes: int


def _estimate_scratch_bytes(operator: Operator) -> int:
    """Return an upper bound for ESP-NN's copies of the input and weights on the ESP32-S3."""
    height, width, in_channels = operator.inputs[0].hwc_shape
    out_channels = operator.output.hwc_shape[2]
    (kernel_height, kernel_width), (stride_y, stride_x) = operator.kernel_size, operator.strides
    input_area = (height + kernel_height + stride_y - 2) * (width + kernel_width + stride_x - 2)
    kernel_area = kernel_height * kernel_width
    if operator.kind == "DEPTHWISE_CONV_2D":
        position_bytes = 3 * round_up(in_channels) if in_channels % 16 else 2 * in_channels
        return input_area * position_bytes + (2 * kernel_area + 12) * round_up(out_channels)
    if operator.kind != "CONV_2D":
        return 4 * operator.output.size * (operator.kind == "MEAN")
    if kernel_area == stride_y == stride_x == 1:
        return round_up(in_channels, 8) * (out_channels + 16 + input_area * (in_channels % 8 > 0))
    if kernel_width * in_channels < 16 <= kernel_area * in_channels:
        return (out_channels + 1) * (kernel_area * in_channels + 20)
    filter_bytes = 2 * kernel_area * round_up(in_channels) + 4
    return 2 * input_area * in_channels + out_channels * filter_bytes


def estimate_requirements(graph: Graph) -> InterpreterRequirements:
    """Return the operators to register, and a sufficient size for the tensor arena."""
    activations, scratch_buffers = {graph.input: Allocation(0, 0, round_up(graph.input.size))}, []
    for step, operator in enumerate(graph.operators):
        for tensor in activations.keys() & operator.inputs:
            activations[tensor].last_step = step
        activations[operator.output] = Allocation(step, step, round_up(operator.output.size))
        scratch_buffers.append(Allocation(step, step, _estimate_scratch_bytes(operator) + 128))
    buffer_bytes = assign_offsets([*activations.values(), *scratch_buffers])
    # The interpreter keeps metadata per operator, tensor and channel, and more while it plans.
    channel_counts = [operator.output.hwc_shape[2] for operator in graph.operators]
    metadata_bytes = 2048 + sum(512 + 8 * count for count in channel_counts)
    planning_bytes = 16 * max(channel_counts)
    kinds = dict.fromkeys(operator.kind for operator in graph.operators)
    return InterpreterRequirements(
        [kind.title().replace("_", "") for kind in kinds],
        round_up(round(ARENA_MARGIN * max(buffer_bytes, planning_bytes)) + metadata_bytes),
    )
