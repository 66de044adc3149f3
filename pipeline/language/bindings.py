"""Calls the firmware's language runtime, which is compiled for the host, through ctypes."""

import ctypes
from collections.abc import Iterator, Sequence
from ctypes import POINTER, c_char_p, c_float, c_int, c_size_t, c_uint32, c_void_p
from functools import cache

import numpy as np
from numpy.typing import NDArray

from pipeline.common.errors import PipelineError
from pipeline.common.native_build import LIBRARY_FLAGS, compile_cached, load_library
from pipeline.common.paths import TEMPLATE_DIRECTORY

COMPONENT_DIRECTORY = TEMPLATE_DIRECTORY / "firmware/components"
SOURCE_PATHS = sorted(COMPONENT_DIRECTORY.glob("language/src/*.c"))
INCLUDE_DIRECTORIES = [
    COMPONENT_DIRECTORY / name / "include" for name in ("language", "tinyml", "common")
]
MAX_PROMPT_BYTES = 2048
VOCABULARY_SIZE_OFFSET = 32  # in the header of model.bin


class MemoryRequirements(ctypes.Structure):
    _fields_ = tuple((name, c_size_t) for name in ("file_bytes", "state_bytes", "cache_bytes"))


class SamplingSettings(ctypes.Structure):
    _fields_ = ("temperature", c_float), ("top_p", c_float), ("seed", c_uint32)


SIGNATURES = {
    "language_validate_model": (c_char_p, c_void_p, c_size_t, POINTER(MemoryRequirements)),
    "language_init_generator": (c_void_p, c_void_p, c_void_p, c_void_p),
    "language_run_self_test": (c_char_p, c_void_p),
    "language_get_default_sampling": (SamplingSettings, c_void_p),
    "language_start_generation": (c_char_p, c_void_p, c_char_p, SamplingSettings),
    "language_generate_text": (c_char_p, c_void_p),
    "language_get_generated_token_count": (c_uint32, c_void_p),
    "language_tokenize_text": (c_int, c_void_p, c_char_p, c_void_p),
    "language_compute_logits": (c_void_p, c_void_p, c_int),
    "language_compute_fingerprint": (c_uint32, c_void_p),
}


@cache
def _load_runtime(*compiler_flags: str) -> ctypes.CDLL:
    flags = ["-ffp-contract=off", *compiler_flags, *LIBRARY_FLAGS]
    path = compile_cached("language.so", SOURCE_PATHS, INCLUDE_DIRECTORIES, flags)
    return load_library(path, SIGNATURES)


def _allocate_aligned(size: int) -> NDArray[np.uint8]:
    buffer = np.zeros(size + 16, np.uint8)
    return buffer[-buffer.ctypes.data % 16 :][:size]


def _raise_on_error(error: bytes | None) -> None:
    if error:
        raise PipelineError(error.decode())


class TextGenerator:
    """One instance of the C runtime.

    Args:
        model: The content of a model.bin.
        compiler_flags: Further flags with which to compile the runtime.

    Raises:
        PipelineError: The model is invalid.
    """

    def __init__(self, model: bytes, *compiler_flags: str) -> None:
        self._library = library = _load_runtime(*compiler_flags)
        self.memory_requirements = memory = MemoryRequirements()
        file = _allocate_aligned(len(model))
        file[:] = np.frombuffer(model, np.uint8)
        _raise_on_error(library.language_validate_model(file.ctypes.data, len(model), memory))
        # The runtime keeps pointers into these buffers.
        self._buffers = file, *map(_allocate_aligned, (memory.state_bytes, memory.cache_bytes))
        self._handle = library.language_init_generator(*(b.ctypes.data for b in self._buffers))
        self.vocabulary_size = int(np.frombuffer(model, "<u4", 1, VOCABULARY_SIZE_OFFSET)[0])

    @property
    def generated_token_count(self) -> int:
        return int(self._library.language_get_generated_token_count(self._handle))

    def get_default_sampling(self, seed: int) -> SamplingSettings:
        """Return the temperature and top-p that the model stores, with `seed`."""
        sampling: SamplingSettings = self._library.language_get_default_sampling(self._handle)
        sampling.seed = seed
        return sampling

    def compute_fingerprint(self) -> int:
        """Return the checksum of the logits that the self-test computes."""
        return int(self._library.language_compute_fingerprint(self._handle))

    def run_self_test(self) -> None:
        """Raise PipelineError unless the runtime reproduces the model's stored fingerprint."""
        _raise_on_error(self._library.language_run_self_test(self._handle))

    def tokenize(self, text: str) -> list[int]:
        """Return the start token and the tokens of `text`, which has at most MAX_PROMPT_BYTES."""
        tokens = np.zeros(MAX_PROMPT_BYTES + 2, np.uint16)
        address = tokens.ctypes.data
        token_count = self._library.language_tokenize_text(self._handle, text.encode(), address)
        return list(tokens[:token_count].tolist())

    def start_text(self, prompt: str, sampling: SamplingSettings) -> None:
        """Reset the state for a new text. Raises PipelineError if an argument is invalid."""
        encoded = prompt.encode(errors="surrogateescape")
        _raise_on_error(self._library.language_start_generation(self._handle, encoded, sampling))

    def generate_pieces(self, max_token_count: int) -> Iterator[str]:
        """Yield the text after the prompt, until it ends or has `max_token_count` tokens."""
        while self.generated_token_count < max_token_count:
            if (piece := self._library.language_generate_text(self._handle)) is None:
                return
            yield piece.decode()

    def compute_logits(self, tokens: Sequence[int]) -> NDArray[np.float32]:
        """Feed further tokens, and return the logits after each: [tokens, vocabulary]."""
        logits = np.empty((len(tokens), self.vocabulary_size), np.float32)
        for row, token in zip(logits, tokens, strict=True):
            address = self._library.language_compute_logits(self._handle, token)
            ctypes.memmove(row.ctypes.data, address, row.nbytes)
        return logits
