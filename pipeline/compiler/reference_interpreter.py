"""The interpreter that defines the correct output of a .tflite model."""

from collections.abc import Iterable
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray


class ReferenceInterpreter:
    """TFLite Micro, or LiteRT's reference kernels on platforms where it has no wheel.

    The two differ only in dense layers, which this project's models express as convolutions.

    Args:
        is_approximate: Use LiteRT's optimized kernels, which are much faster but round differently.
    """

    def __init__(self, tflite: bytes, *, is_approximate: bool = False) -> None:
        self._is_micro = not is_approximate and find_spec("tflite_micro") is not None
        self.name = "TFLite Micro" if self._is_micro else "LiteRT's reference kernels"
        self._interpreter: Any
        if self._is_micro:
            from tflite_micro import runtime

            self._interpreter = runtime.Interpreter.from_bytes(tflite, arena_size=1 << 24)
            self._input_shape = self._interpreter.get_input_details(0)["shape"]
        else:
            from ai_edge_litert.interpreter import Interpreter, OpResolverType

            resolver = OpResolverType.BUILTIN_REF
            if is_approximate:
                resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
            self._interpreter = Interpreter(
                model_content=tflite, experimental_op_resolver_type=resolver
            )
            self._interpreter.allocate_tensors()
            self._input_shape = self._interpreter.get_input_details()[0]["shape"]

    def _run_window(self, window: NDArray[np.int8]) -> Any:
        interpreter = self._interpreter
        tensor = np.ascontiguousarray(window).reshape(self._input_shape)
        if self._is_micro:
            interpreter.set_input(tensor, 0)
            interpreter.invoke()
            return interpreter.get_output(0)
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], tensor)
        interpreter.invoke()
        return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])

    def run_batch(self, windows: Iterable[NDArray[np.int8]]) -> NDArray[np.int8]:
        """Return the outputs [window, class] for inputs that are each [frame, feature]."""
        return np.array([self._run_window(window).ravel() for window in windows], np.int8)
