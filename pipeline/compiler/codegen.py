"""Generates the C source of a plan."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from pipeline.common.native_build import read_runtime_version
from pipeline.common.text import format_c_initializer, render_source
from pipeline.compiler.layers import Copy, Layer, iterate_arrays
from pipeline.compiler.plan import Plan
from pipeline.compiler.scalar.layer import Scalar
from pipeline.compiler.schedule import Loop, ScheduledLayer

MODEL_FILE_NAMES = ("model.h", "model.c", "model_weights.h")


def _format_fields(fields: dict[str, Any], symbol: str, prefix: str = "") -> Iterator[str]:
    """Yield a designated initializer per member. Arrays are separate constants, `symbol`_name."""
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _format_fields(value, symbol, f"{prefix}{name}.")
        elif name != "source":
            is_array = isinstance(value, np.ndarray)
            initializer = f"{symbol}_{name}" if is_array else format_c_initializer(value)
            yield f".{prefix}{name} = {initializer}"


def _format_call(scheduled: ScheduledLayer, symbol: str, loop: Loop, is_streaming: bool) -> str:
    """Return the statement that calls a layer's kernel at the ticks at which it is scheduled."""
    layer, delay, period = scheduled.layer, scheduled.delay, scheduled.period
    end_tick = delay + period * (layer.row_count - 1) + 1
    conditions = [f"tick >= {delay}"] if delay > 0 else []
    row = f"tick - {delay}" if delay else "tick"
    if period > 1:
        conditions.append(f"tick % {period} == {delay % period}")
        row = f"({row}) / {period}" if delay else f"tick / {period}"
    if period == 0 or (layer.row_count == 1 and not is_streaming):
        conditions, row = [f"tick == {delay}"] if is_streaming or loop.tick_count > 1 else [], "0"
    elif not is_streaming and end_tick < loop.tick_count:
        conditions.append(f"tick < {end_tick}")
    buffers = (view.buffer for view in (*layer.inputs, layer.output))
    pointers = (
        f"{symbol}_source" if item.location == "flash" else item.pointer for item in buffers
    )
    arguments = ", ".join(pointers) if isinstance(layer, Copy) else "arena"
    call = f"{layer.kernel_function}(&{symbol}, {arguments}, {row});"
    if isinstance(layer, Scalar):
        call = f"{symbol}({layer.format_arguments(symbol, row)});"
    return f"if ({' && '.join(conditions)}) {call}" if conditions else call


def _format_comment(layer: Layer) -> str:
    """Return the layer's name and output shape, without characters that could end a C comment."""
    name = re.sub(r"[^\w./]", "_", layer.name.split(";")[-1], flags=re.ASCII)[-60:]
    return f"{name}: {' x '.join(map(str, layer.output.buffer.shape))}"


def build_template_context(
    plan: Plan, name: str, *, stays_in_flash: bool = False
) -> dict[str, Any]:
    """Return the variables that the templates need for a model whose C prefix is `name`."""
    symbols = {layer: f"{layer.struct_name}_{index}" for index, layer in enumerate(plan.layers)}
    first_writing_loops = {
        scheduled.layer.output.buffer: loop
        for loop in reversed(plan.loops)
        for scheduled in loop.scheduled_layers
    }
    layers = [
        {
            "symbol": symbols[layer],
            "struct_name": layer.struct_name,
            "comment": _format_comment(layer),
            "arrays": list(iterate_arrays(fields)),
            "fields": list(_format_fields(fields, symbols[layer])),
            "function": isinstance(layer, Scalar) and layer.render_function(symbols[layer]),
        }
        for layer, fields in plan.layer_fields.items()
    ]
    loops = [
        {
            "tick_count": 1 if plan.is_streaming else loop.tick_count,
            "padded_buffers": [
                buffer
                for buffer, first_loop in first_writing_loops.items()
                if first_loop is loop and buffer.fill_value is not None
            ],
            "calls": [
                (
                    _format_call(scheduled, symbols[scheduled.layer], loop, plan.is_streaming),
                    _format_comment(scheduled.layer),
                )
                for scheduled in loop.scheduled_layers
            ],
        }
        for loop in plan.loops
    ]
    names = {"name": name, "NAME": name.upper()}
    return {
        "plan": plan,
        **names,
        "layers": layers,
        "loops": loops,
        "stays_in_flash": stays_in_flash,
        "pointers": [
            f"{qualifier}int8_t *{role}{f'_{index}' * bool(index)}"
            for qualifier, role, count in (
                ("const ", "input", len(plan.graph.inputs)),
                ("", "output", len(plan.graph.outputs)),
                ("", "variables", bool(plan.variables)),
            )
            for index in range(count)
        ],
    }


def generate_model_sources(plan: Plan, name: str, *, stays_in_flash: bool) -> dict[str, str]:
    """Return the text of each C file of the task `name`'s model, by file name.

    The files need the shared C runtime, and fail to compile against another version of it.

    Args:
        stays_in_flash: Whether the constants ignore TINYML_CONSTANTS_IN_RAM.
    """
    context = build_template_context(plan, name, stays_in_flash=stays_in_flash)
    context["runtime_version"] = read_runtime_version()
    return {
        file_name: render_source("pipeline.compiler", file_name, **context)
        for file_name in MODEL_FILE_NAMES
    }
