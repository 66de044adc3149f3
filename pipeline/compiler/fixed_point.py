"""TFLite's fixed-point arithmetic on arrays. The runtime's requantize.h implements it in C."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pipeline.common.errors import PipelineError
from pipeline.compiler.graph import Tensor

IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]
LANE_COUNT = 16  # int8 lanes in a SIMD vector
INT8_VALUES = np.arange(-128, 128)
ACTIVATION_RANGES = {
    "NONE": (-np.inf, np.inf),
    "RELU": (0, np.inf),
    "RELU_N1_TO_1": (-1, 1),
    "RELU6": (0, 6),
}


def round_up(value: int, multiple: int = LANE_COUNT) -> int:
    """Return the smallest multiple of `multiple` that is at least `value`."""
    return -(-value // multiple) * multiple


def round_away_from_zero(values: NDArray[Any]) -> NDArray[np.float64]:
    """Round to the nearest integer, as C's round() does."""
    return np.asarray(np.trunc(values.astype(float) + np.sign(values) / 2))


def quantize_multiplier(scale: float) -> tuple[int, int]:
    """Return TFLite's multiplier and shift, such that scale = multiplier * 2^(shift - 31).

    Raises:
        PipelineError: `scale` is 2^30 or more.
    """
    fraction, shift = math.frexp(scale)
    multiplier = math.floor(fraction * 2**31 + 0.5)
    if multiplier == 2**31:
        multiplier, shift = multiplier // 2, shift + 1
    if shift > 30:
        raise PipelineError(
            f"a layer's requantization scale is {scale:g}, expected less than 2^30; "
            "it also overflows in TFLite Micro"
        )
    return (0, 0) if shift < -31 else (multiplier, shift)


def multiply_q31(left: Any, right: Any) -> IntArray:
    """Return the rounded Q31 product, as gemmlowp's doubling high multiply does."""
    return np.asarray((left * right + 2**30) >> 31)


def shift_right_rounded(values: IntArray, bit_count: Any) -> IntArray:
    """Divide by 2^bit_count, rounding ties away from zero."""
    magnitudes = (np.abs(values) + (1 << bit_count >> 1)) >> bit_count
    return np.asarray(np.sign(values) * magnitudes)


def requantize(values: IntArray, multiplier: Any, shift: Any) -> IntArray:
    """Multiply by a quantized multiplier as TFLite does. A left shift wraps at 32 bits."""
    shifted = np.asarray(values << np.maximum(shift, 0)).astype(np.int32).astype(np.int64)
    return shift_right_rounded(multiply_q31(shifted, multiplier), np.maximum(-shift, 0))


def split_halfwords(values: Any) -> tuple[IntArray, IntArray]:
    """Return `high` and `low`, both signed, such that values = high * 2^16 + low."""
    high = (values + 2**15) >> 16
    return high, values - (high << 16)


def fits_int16(values: Any) -> BoolArray:
    """Return whether each value is within the range of int16."""
    return np.asarray((values >= -(2**15)) & (values < 2**15))


class OutputRange(NamedTuple):
    """The zero point of a layer's output and its activation range, in the C struct's order."""

    zero_point: int
    min: int
    max: int

    @classmethod
    def from_tensor(cls, tensor: Tensor, activation: str = "NONE") -> Self:
        with np.errstate(over="ignore"):
            real_limits = np.array(ACTIVATION_RANGES[activation], np.float32)
            limits = (real_limits / tensor.scales[0]).astype(float)
        bounds = np.iinfo(tensor.dtype)
        low, high = np.clip(
            tensor.zero_point + round_away_from_zero(limits), bounds.min, bounds.max
        )
        return cls(tensor.zero_point, int(low), int(high))

    @property
    def needs_clamp(self) -> bool:
        """Whether the range is narrower than int8, so that saturation does not enforce it."""
        return self.max - self.min < 255

    def offset_and_clamp(self, values: IntArray) -> IntArray:
        return np.clip(values + self.zero_point, self.min, self.max)
