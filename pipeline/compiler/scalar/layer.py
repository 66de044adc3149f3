"""The layer that calls a generated function."""

from dataclasses import dataclass
from typing import Any

from pipeline.common.text import render_source
from pipeline.compiler.buffers import Buffer
from pipeline.compiler.graph import Tensor
from pipeline.compiler.layers import Layer
from pipeline.compiler.scalar.kernel import Kernel


@dataclass(eq=False, kw_only=True)
class Scalar(Layer):
    """`inputs` has a view for each tensor of `viewed_indices`. The others are constant arrays."""

    struct_name = "scalar"
    kernel: Kernel
    tensor: Tensor  # the output
    viewed_indices: list[int]  # into the kernel's inputs
    variables: list[Buffer]

    @property
    def instruction_count(self) -> int:
        """Per row, roughly."""
        return self.kernel.instruction_count * self.tensor.size // self.row_count

    @property
    def scratch_bytes(self) -> int:
        return self.kernel.scratch_bytes

    def build_fields(self) -> dict[str, Any]:
        """Return the constant arrays. There is no struct."""
        inputs = enumerate(self.kernel.inputs)
        constants = {f"input{i}": item.data for i, item in inputs if i not in self.viewed_indices}
        return self.kernel.arrays | constants

    def format_arguments(self, symbol: str, row: str) -> str:
        views = enumerate([*self.inputs, self.output])
        rows = [
            f"{v.buffer.pointer} + get_row_offset(&{symbol}_views[{i}], {row}, 0)" for i, v in views
        ]
        rows += [f"variables + {buffer.offset}" for buffer in self.variables]
        scratch = ["kernels", f"arena + {self.scratch_offset}"] if self.scratch_bytes else []
        return ", ".join(rows + scratch)

    def render_function(self, symbol: str) -> str:
        kernel = self.kernel
        return render_source(
            "pipeline.compiler",
            "scalar/function",
            symbol=symbol,
            layer=self,
            kernel=kernel,
            arrays=self.build_fields(),
            output_type=self.tensor.c_type,
            **kernel.values,
        )
