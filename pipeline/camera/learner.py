"""Calls the firmware's camera learner, which is compiled for the host, through ctypes."""

import ctypes
from collections.abc import Mapping, Sequence
from ctypes import byref, c_bool, c_char_p, c_int, c_int32, c_uint32
from functools import cache
from typing import Literal, NamedTuple, NewType

import numpy as np
from numpy.typing import NDArray

from pipeline.common.native_build import LIBRARY_FLAGS, compile_cached, load_library
from pipeline.common.paths import TEMPLATE_DIRECTORY

# These equal the constants in the headers of firmware/components/learner.
SHORT_SIDE_PIXELS, LONG_SIDE_PIXELS, MAX_EXAMPLE_COUNT = 240, 320, 200

type Pixels = NDArray[np.uint8]  # [height, width, RGB]
Method = Literal["histograms", "grid"]
Features = NewType("Features", bytes)  # a `learner_features` struct


class _CFrame(ctypes.Structure):
    _fields_ = (("pixels", c_char_p), ("width", c_int), ("height", c_int))


class _CSpread(ctypes.Structure):
    _fields_ = (("total", c_uint32), ("outline", c_uint32))


class _CObject(ctypes.Structure):
    _fields_ = (("examples", c_char_p), ("example_count", c_int32), ("spread", _CSpread))


class _CPrediction(ctypes.Structure):
    _fields_ = (("object_index", c_int32), ("distance", c_uint32), ("threshold", c_uint32))


class Prediction(NamedTuple):
    label: str | None  # `nearest_label`, or None if the distance exceeds the threshold
    nearest_label: str
    distance: int
    threshold: int


@cache
def _load_learner() -> ctypes.CDLL:
    firmware = TEMPLATE_DIRECTORY / "firmware"
    source_paths = sorted(firmware.glob("components/learner/src/*.c"))
    source_paths.append(firmware / "camera/host/binding.c")
    includes = [firmware / f"components/{name}/include" for name in ("learner", "tinyml")]
    return load_library(
        compile_cached("learner.so", source_paths, includes, LIBRARY_FLAGS),
        {
            "learner_compute_spread": [_CSpread],
            "learner_classify_by_histograms": [_CPrediction],
            "learner_classify_by_grid": [_CPrediction],
            "binding_is_confident": [c_bool],
        },
    )


def _read_size(symbol: str) -> int:
    return c_uint32.in_dll(_load_learner(), symbol).value


def encode_rgb565(pixels: Pixels) -> bytes:
    """Return the pixels in the camera's format, big-endian RGB565."""
    red, green, blue = np.moveaxis(pixels.astype(np.uint16), 2, 0)
    return bytes((red >> 3 << 11 | green >> 2 << 5 | blue >> 3).astype(">u2").tobytes())


def extract_features(pixels: Pixels) -> Features:
    """Return the features of a frame. Raises ValueError if it does not have a frame's size."""
    height, width, _ = pixels.shape
    if min(height, width) != SHORT_SIDE_PIXELS or max(height, width) > LONG_SIDE_PIXELS:
        raise ValueError(
            f"frame size is {width} x {height}, expected a short side of {SHORT_SIDE_PIXELS} "
            f"and a long side of at most {LONG_SIDE_PIXELS}"
        )
    scratch = ctypes.create_string_buffer(_read_size("learner_scratch_bytes"))
    features = ctypes.create_string_buffer(_read_size("binding_features_bytes"))
    frame = _CFrame(encode_rgb565(pixels), width, height)
    _load_learner().learner_extract_features(byref(frame), scratch, features)
    return Features(features.raw)


def _build_object(examples: Sequence[Features]) -> _CObject:
    if not 0 < (count := len(examples)) <= MAX_EXAMPLE_COUNT:
        raise ValueError(f"an object has {count} examples, expected 1 to {MAX_EXAMPLE_COUNT}")
    example_bytes = _read_size("binding_example_bytes")
    packed = b"".join(features[:example_bytes] for features in examples)
    return _CObject(packed, count, _load_learner().learner_compute_spread(packed, count))


class Learner:
    """A nearest-neighbor classifier that rejects unknown objects.

    Args:
        examples: By label, the features of 1 to MAX_EXAMPLE_COUNT training images.
    """

    def __init__(
        self, examples: Mapping[str, Sequence[Features]], method: Method = "histograms"
    ) -> None:
        self._labels = list(examples)
        self._objects = (_CObject * len(examples))(*map(_build_object, examples.values()))
        self._classifier = getattr(_load_learner(), f"learner_classify_by_{method}")

    def classify(self, features: Features) -> Prediction:
        result = self._classifier(self._objects, len(self._objects), features)
        nearest_label = self._labels[result.object_index]
        label = nearest_label if _load_learner().binding_is_confident(result) else None
        return Prediction(label, nearest_label, result.distance, result.threshold)
