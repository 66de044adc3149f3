"""Totals the modelled costs of a plan on the ESP32-S3."""

from collections.abc import Iterator

from pipeline.compiler.flash_reads import count_loop_read_bytes
from pipeline.compiler.kernel_costs import INSTRUCTION_COSTS, estimate_row_instructions
from pipeline.compiler.layers import Layer, iterate_arrays
from pipeline.compiler.plan import Plan
from pipeline.compiler.scalar.layer import Scalar
from pipeline.schemas.compiler import LayerCost


def count_kernel_calls(plan: Plan) -> Iterator[tuple[Layer, int]]:
    """Yield each layer with the rows that it computes per call, or per step when streaming."""
    for loop in plan.loops:
        for scheduled in loop.scheduled_layers:
            layer, period = scheduled.layer, scheduled.period
            yield (
                layer,
                (period and plan.stride // period) if plan.is_streaming else layer.row_count,
            )


def estimate_instructions(plan: Plan) -> int:
    """Return the ESP32-S3 instructions per call, or per step if the plan is streaming."""
    total = sum(estimate_row_instructions(layer) * n for layer, n in count_kernel_calls(plan))
    if plan.is_streaming:
        return round(total + INSTRUCTION_COSTS["stream column"] * plan.stride)
    buffers = {layer.output.buffer for layer in plan.layers}
    fill_bytes = sum(buffer.size_bytes for buffer in buffers if buffer.fill_value is not None)
    return round(total + INSTRUCTION_COSTS["fill byte"] * fill_bytes)


def estimate_flash_read_bytes(plan: Plan) -> int:
    """Return the bytes per call, or per step if the plan is streaming. The cache starts empty."""
    call_counts = dict(count_kernel_calls(plan))
    return sum(
        count_loop_read_bytes({layer: call_counts[layer] for layer in loop.layers})
        for loop in plan.loops
    )


def profile_layers(plan: Plan) -> list[LayerCost]:
    """Return each layer's share of the costs, in order of execution."""
    costs = []
    for layer, call_count in count_kernel_calls(plan):
        buffer = layer.output.buffer
        cost = LayerCost(
            name=layer.name,
            kernel=layer.kernel.template if isinstance(layer, Scalar) else layer.struct_name,
            macs=layer.mac_count * call_count // layer.row_count,
            ram_bytes=layer.scratch_bytes + buffer.size_bytes * (buffer.location == "arena"),
            flash_bytes=sum(array.nbytes for _, array in iterate_arrays(plan.layer_fields[layer])),
            s3_instructions=round(call_count * estimate_row_instructions(layer)),
        )
        costs.append(cost)
    return costs


def count_macs(plan: Plan) -> int:
    """Return the multiply-accumulates per call, or per step if the plan is streaming."""
    calls = count_kernel_calls(plan)
    return sum(layer.mac_count * call_count // layer.row_count for layer, call_count in calls)
