"""Combines elementwise operators of one int8 tensor, as in x * sigmoid(x), into one table."""

from typing import NamedTuple

import numpy as np

from pipeline.compiler.affine_requantization import tabulate_addition
from pipeline.compiler.fixed_point import (
    INT8_VALUES,
    IntArray,
    OutputRange,
    quantize_multiplier,
    requantize,
)
from pipeline.compiler.graph import Operator, Tensor
from pipeline.compiler.lookup_tables import LOOKUP_KINDS, build_lookup_table
from pipeline.compiler.validation import has_simd_kernel, is_image

TABLE_KIND = "TABLE"  # a lookup in its option `table`
BINARY_KINDS = ("ADD", "MUL", "MAXIMUM", "MINIMUM")


class Table(NamedTuple):
    source: Tensor
    values: IntArray  # for each value of `source`, from -128 to 127


def _apply_binary_operator(operator: Operator, x: IntArray, y: IntArray) -> IntArray:
    (left, right), output = operator.inputs, operator.output
    if operator.kind == "ADD":
        return tabulate_addition(operator)[0][x + 128, y + 128]
    if operator.kind == "MUL":
        scale = quantize_multiplier(left.scale * right.scale / output.scale)
        products = requantize((x - left.zero_point) * (y - right.zero_point), *scale)
        return OutputRange.from_tensor(output, operator.activation).offset_and_clamp(products)
    return np.asarray((np.minimum if operator.kind == "MINIMUM" else np.maximum)(x, y))


class TableFusion:
    """Remembers which tensors are a table of another. Operators must come in execution order."""

    def __init__(self) -> None:
        self._tables: dict[Tensor, Table] = {}

    def _get_table(self, tensor: Tensor) -> Table:
        return self._tables.get(tensor, Table(tensor, INT8_VALUES))

    def fuse_operator(self, operator: Operator) -> Table | None:
        """Return the output as a table of an earlier tensor, or None if it is not one."""
        output = operator.output
        if operator.kind == TABLE_KIND:
            self._tables[output] = Table(operator.inputs[0], operator.options["table"])
        elif operator.kind in LOOKUP_KINDS and has_simd_kernel(operator):
            source, values = self._get_table(operator.inputs[0])
            self._tables[output] = Table(source, build_lookup_table(operator)[values + 128])
        elif operator.kind in BINARY_KINDS and output.dtype == "int8" and is_image(output):
            is_scalar = [item.size == 1 and item.data is not None for item in operator.inputs]
            tables = [*map(self._get_table, operator.inputs)]
            sources = {t.source for t, scalar in zip(tables, is_scalar, strict=True) if not scalar}
            if len(sources) == 1:
                x, y = (
                    table.source.values.ravel() if scalar else table.values
                    for table, scalar in zip(tables, is_scalar, strict=True)
                )
                self._tables[output] = Table(sources.pop(), _apply_binary_operator(operator, x, y))
        return self._tables.get(output)
