"""Softmax in float32, and with an int16 output."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from pipeline.common.errors import PipelineError
from pipeline.common.text import format_c_float
from pipeline.compiler.fixed_point import round_away_from_zero
from pipeline.compiler.graph import Operator
from pipeline.compiler.lookup_tables import build_softmax_table
from pipeline.compiler.scalar.kernel import Kernel, format_scaling, require_types

INTERVAL_COUNT, INT16_SPAN = 512, 65535
EXPONENT_SPAN = 10  # exp() is tabulated from this far below 0
type Floats = NDArray[np.float32]


def _tabulate_function(
    function: Callable[[Floats], Floats], input_span: float, zero_point: int
) -> NDArray[np.int16]:
    """Return Q15 values to interpolate, each moved by half the error at the next midpoint.

    The arithmetic is in float32, as TFLite Micro's is.
    """
    int16_limits = np.array([-32768, 32767], np.float32)
    low, high = np.float32(input_span) / INT16_SPAN * (int16_limits - zero_point)
    gain = np.float32(65536) / np.ptp(np.float32(2) / INT16_SPAN * int16_limits)
    step = (high - low) / INTERVAL_COUNT
    inputs = low + np.arange(INTERVAL_COUNT + 1, dtype=np.float32) * step
    values, midpoints = function(inputs) * gain, function(inputs[:-1] + step / 2) * gain
    samples = round_away_from_zero(values)
    interpolated = round_away_from_zero((values[1:] + samples[:-1].astype(np.float32)) / 2)
    samples[:-1] -= round_away_from_zero((interpolated - round_away_from_zero(midpoints)) / 2)
    return samples.clip(-32768, 32767).astype(np.int16)


def build_softmax(operator: Operator) -> Kernel:
    require_types(operator, "float32", "int8", "int16", "int8>int16")
    (source,), beta = operator.inputs, operator.options.get("beta", 0)
    if not 0 < beta < np.inf or (source.dtype == "int16" and source.shape[-1] > INT16_SPAN):
        raise PipelineError(f"it has beta {beta:g} and {source.shape[-1]} classes")
    values = {"row_count": source.size // source.shape[-1], "class_count": source.shape[-1]}
    if source.dtype == "float32":
        return Kernel("softmax_float32", [source], values | {"beta": format_c_float(beta)}, 120)
    if source.dtype == "int8":
        table = {"exponentials": build_softmax_table(operator).astype(np.int32)}
        values["bit_count"] = 8 * operator.output.item_bytes
        return Kernel("softmax_int8", [source], values, 40, table)
    tables = {
        "exponentials": _tabulate_function(
            lambda x: np.exp(x.astype(float)).astype(np.float32), EXPONENT_SPAN, 32767
        ),
        "reciprocals": _tabulate_function(lambda x: np.reciprocal(x + np.float32(1)), 1, -32768),
    }
    scaled = format_scaling(
        "input0[i] - maximum", source.scale * beta / (EXPONENT_SPAN / INT16_SPAN)
    )
    return Kernel("softmax_int16", [source], values | {"scaled_difference": scaled}, 60, tables)
