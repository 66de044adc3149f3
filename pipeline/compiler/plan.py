"""The execution plan of a graph: its layers, their schedule and their memory layout."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from pipeline.common.errors import PipelineError
from pipeline.compiler.buffers import Buffer
from pipeline.compiler.graph import Graph
from pipeline.compiler.layers import Layer, iterate_arrays
from pipeline.compiler.lowering import lower_graph
from pipeline.compiler.memory_planner import allocate_arena, choose_loops
from pipeline.compiler.scalar.layer import Scalar
from pipeline.compiler.schedule import Loop, schedule_streaming_loop
from pipeline.compiler.validation import validate_graph


def _require_streamable_interface(graph: Graph) -> None:
    if any(tensor.is_variable for operator in graph.operators for tensor in operator.inputs):
        raise PipelineError("the model keeps its own state, so compile it without --stream")
    if [tensor.dtype for tensor in (*graph.inputs, *graph.outputs)] != ["int8", "int8"]:
        raise PipelineError("the model cannot stream: expected one input and one output, in int8")


@dataclass(frozen=True)
class Plan:
    """A compiled graph. The runtime treats the whole input of a non-streaming model as a column."""

    graph: Graph
    loops: list[Loop]
    arena_bytes: int
    is_streaming: bool = False
    window_length: int = 1  # columns that one output depends on
    stride: int = 1  # columns between outputs

    @classmethod
    def from_graph(cls, graph: Graph, *, stream: bool) -> Self:
        """Validate, lower and schedule `graph`, and allocate its arena.

        Args:
            stream: Whether to compute the output incrementally, one input column at a time.

        Raises:
            PipelineError: The graph is invalid or unsupported, or a layer cannot stream.
        """
        validate_graph(graph)
        if stream:
            _require_streamable_interface(graph)
        layers = lower_graph(graph, stream=stream)
        if not stream:
            loops = choose_loops(layers)
            return cls(graph, loops, allocate_arena(loops))
        input_buffer = layers[0].inputs[0].buffer
        input_buffer.is_streaming, input_buffer.slot_count = True, 1
        loop = schedule_streaming_loop(layers, input_buffer.row_count)
        stride = loop.scheduled_layers[-1].period
        return cls(graph, [loop], allocate_arena([loop]), True, input_buffer.row_count, stride)

    @property
    def layers(self) -> list[Layer]:
        return [layer for loop in self.loops for layer in loop.layers]

    @property
    def scalar_layers(self) -> list[Scalar]:
        return [layer for layer in self.layers if isinstance(layer, Scalar)]

    @property
    def has_float_layers(self) -> bool:
        """Whether it computes in float32, beyond converting its inputs and outputs."""
        return any(
            layer.tensor.dtype == layer.kernel.inputs[0].dtype == "float32"
            for layer in self.scalar_layers
        )

    @cached_property
    def variables(self) -> list[Buffer]:
        """The buffers outside the arena that persist between calls, in order of their offsets."""
        buffers = {view.buffer for layer in self.layers for view in (*layer.inputs, layer.output)}
        buffers.update(*(layer.variables for layer in self.scalar_layers))
        variables = (buffer for buffer in buffers if buffer.location == "variables")
        return sorted(variables, key=lambda buffer: buffer.offset)

    @property
    def state_buffers(self) -> list[Buffer]:
        """All buffers that persist between calls. The `data` of each is its initial value."""
        outputs = dict.fromkeys(layer.output.buffer for layer in self.layers)
        return self.variables + [buffer for buffer in outputs if buffer.is_persistent]

    @property
    def has_state(self) -> bool:
        return bool(self.state_buffers)

    @property
    def variable_word_count(self) -> int:
        return max((-(-(b.offset + b.channel_count) // 4) for b in self.variables), default=0)

    @property
    def feature_count(self) -> int:
        """The number of values in one input column."""
        return self.graph.input.size // self.window_length

    @property
    def ring_buffers(self) -> list[Buffer]:
        """The buffers whose content persists from one column to the next."""
        outputs = dict.fromkeys(layer.output.buffer for layer in self.layers[:-1])
        return [buffer for buffer in outputs if buffer.is_streaming]

    @property
    def tick_period(self) -> int:
        """The number of columns after which every ring buffer is back at its first slot."""
        return self.stride * math.lcm(*(buffer.slot_count for buffer in self.ring_buffers))

    @cached_property
    def layer_fields(self) -> dict[Layer, dict[str, Any]]:
        return {layer: layer.build_fields() for layer in self.layers}

    @property
    def flash_bytes(self) -> int:
        """The size of the weights and tables, excluding code."""
        all_fields = self.layer_fields.values()
        return sum(array.nbytes for fields in all_fields for _, array in iterate_arrays(fields))
