"""A network's float weights, without PyTorch: weights.npz, and the files of llama2.c."""

import io
import json
import math
import re
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter, ValidationError

from pipeline.common.errors import PipelineError
from pipeline.common.files import write_file
from pipeline.params.language import MAX_VOCABULARY_SIZE, LanguageModelParams, TransformerParams
from pipeline.schemas.language import FIRST_BYTE_TOKEN, MAX_TOKEN_BYTES, Vocabulary

type Float32Array = NDArray[np.float32]
EMBEDDING_KEY, HEAD_KEY = "embedding.weight", "head.weight"
ROTARY_BASE = 10_000
# weights.npz is a released format, so it keeps the keys of format 2 of params.yaml.
STORED_PARAM_KEYS = {"tie_embeddings": "tied", "kv_head_count": "key_heads"}

LLAMA2_HEADER = struct.Struct("<7i")
LLAMA2_TOKEN_HEADER = struct.Struct("<fI")  # the merge score and the length
LLAMA2_VERSIONED_MAGIC = b"24ka"
MAX_CHECKPOINT_BYTES = 500_000_000
MAX_WEIGHT_MAGNITUDE = 1000


def compute_rotary_frequencies(head_size: int) -> NDArray[np.float64]:
    """Return the radians per position of each pair of values in a head: [head_size / 2]."""
    return np.asarray(ROTARY_BASE ** (-np.arange(0, head_size, 2) / head_size))


@dataclass(frozen=True)
class Weights:
    params: LanguageModelParams
    arrays: dict[str, Float32Array]  # by parameter name in networks.py, in order of use

    @property
    def parameter_count(self) -> int:
        return sum(array.size for array in self.arrays.values())

    def get_bias(self, matrix_name: str) -> Float32Array | None:
        """Return a matrix's bias, if any. A tied embedding has the bias of the output head."""
        if matrix_name == EMBEDDING_KEY and self.params.tie_embeddings:
            matrix_name = HEAD_KEY
        return self.arrays.get(matrix_name.replace("weight", "bias"))

    def save(self, path: Path) -> None:
        stored_params = {STORED_PARAM_KEYS.get(key, key): value for key, value in self.params}
        params_json = json.dumps(stored_params, separators=(",", ":"))
        with io.BytesIO() as file:
            np.savez(file, allow_pickle=False, shape=params_json, **self.arrays)
            write_file(path, file.getvalue())

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays = dict(np.load(path))
        stored_params = json.loads(arrays.pop("shape").item())
        current_keys = {stored: current for current, stored in STORED_PARAM_KEYS.items()}
        params = {current_keys.get(key, key): value for key, value in stored_params.items()}
        return cls(TypeAdapter(LanguageModelParams).validate_python(params), arrays)


def _read_llama2_header(path: Path) -> tuple[TransformerParams, int]:
    """Return the architecture and the vocabulary size."""
    with path.open("rb") as file:
        header = file.read(LLAMA2_HEADER.size).ljust(LLAMA2_HEADER.size, b"\0")
    if header.startswith(LLAMA2_VERSIONED_MAGIC):
        raise PipelineError(f"{path} has llama2.c format 1 or 2; export it with --version 0")
    width, units, layers, heads, kv_heads, signed_size, context = LLAMA2_HEADER.unpack(header)
    try:
        params = TransformerParams(
            kind="transformer",
            embedding=width,
            units=units,
            layers=layers,
            heads=heads,
            kv_head_count=kv_heads,
            context=context,
            tie_embeddings=signed_size > 0,
        )
    except ValidationError as error:
        detail = error.errors()[0]
        raise PipelineError(
            f"{path} is not a llama2.c checkpoint, or exceeds the size limits: "
            + ": ".join([*map(str, detail["loc"]), detail["msg"].removeprefix("Value error, ")])
        ) from error
    vocabulary_size, min_size = abs(signed_size), FIRST_BYTE_TOKEN + 256
    if not min_size <= vocabulary_size <= MAX_VOCABULARY_SIZE:
        raise PipelineError(
            f"{path} has {vocabulary_size} tokens, expected {min_size} to {MAX_VOCABULARY_SIZE:,}"
        )
    return params, vocabulary_size


def read_llama2_checkpoint(path: Path) -> Weights:
    """Read a float checkpoint in llama2.c's format 0.

    Raises:
        PipelineError: It has another format, is corrupt, or exceeds a limit.
    """
    if (size := path.stat().st_size) > MAX_CHECKPOINT_BYTES:
        raise PipelineError(f"{path} has {size:,} bytes, expected at most {MAX_CHECKPOINT_BYTES:,}")
    params, vocabulary_size = _read_llama2_header(path)
    width, units, layers = params.embedding, params.units, params.layers
    kv_width = params.kv_head_count * params.head_size
    shapes = {
        "embedding": (vocabulary_size, width),
        "attention_norm": (layers, width),
        "q": (layers, width, width),
        "k": (layers, kv_width, width),
        "v": (layers, kv_width, width),
        "gather": (layers, width, width),
        "feed_norm": (layers, width),
        "gate": (layers, units, width),
        "down": (layers, width, units),
        "up": (layers, units, width),
        "norm": (width,),
        "unused": (params.context, params.head_size),
        "head": (0 if params.tie_embeddings else vocabulary_size, width),
    }
    ends = np.cumsum([*map(math.prod, shapes.values())])
    if size != (expected_size := LLAMA2_HEADER.size + 4 * ends[-1]):
        raise PipelineError(f"{path} has {size:,} bytes, but its header implies {expected_size:,}")
    values = np.fromfile(path, "<f4", offset=LLAMA2_HEADER.size)
    if not -MAX_WEIGHT_MAGNITUDE < values.min() <= values.max() < MAX_WEIGHT_MAGNITUDE:
        raise PipelineError(
            f"{path} is corrupt: its weights range from {values.min():g} to {values.max():g}, "
            f"expected magnitudes below {MAX_WEIGHT_MAGNITUDE}"
        )
    parts = zip(shapes.items(), np.split(values, ends[:-1]), strict=True)
    tensors = {name: part.reshape(shape) for (name, shape), part in parts}

    tensors["qkv"] = np.concatenate([tensors["q"], tensors["k"], tensors["v"]], axis=1)
    tensors["up"] = np.concatenate([tensors["gate"], tensors["up"]], axis=1)
    blocks = {
        f"layers.{layer}.{name}.weight": tensors[name][layer]
        for layer in range(layers)
        for name in ("attention_norm", "qkv", "gather", "feed_norm", "up", "down")
    }
    arrays = {EMBEDDING_KEY: tensors["embedding"], **blocks, "norm.weight": tensors["norm"]}
    if not params.tie_embeddings:
        arrays[HEAD_KEY] = tensors["head"]
    return Weights(params, arrays)


def _read_llama2_tokenizer(path: Path, vocabulary_size: int) -> Vocabulary:
    entry_header = LLAMA2_TOKEN_HEADER
    with path.open("rb") as file:
        content = file.read(4 + (MAX_VOCABULARY_SIZE + 1) * (entry_header.size + MAX_TOKEN_BYTES))
    keys, scores, offset = [], [], 4
    while offset + entry_header.size <= len(content):
        score, length = entry_header.unpack_from(content, offset)
        offset += entry_header.size + length
        keys.append(content[offset - length : offset])
        scores.append(score)
    if offset != len(content) or b" " not in keys or max(map(len, keys)) > MAX_TOKEN_BYTES:
        raise PipelineError(f"{path} is not a llama2.c tokenizer, or is truncated")
    if len(keys) != vocabulary_size:
        raise PipelineError(
            f"{path} has {len(keys)} tokens, but the checkpoint has {vocabulary_size}; "
            "use the tokenizer that it was trained with"
        )
    if not np.isfinite(scores).all():
        raise PipelineError(f"{path} is corrupt: some merge scores are not finite")
    if any(b"\0" in key for token, key in enumerate(keys) if token != FIRST_BYTE_TOKEN):
        raise PipelineError(f"{path} is corrupt: some tokens contain NUL bytes")
    spellings = [
        bytes([int(match[1], 16)]) if (match := re.fullmatch(rb"<0x([0-9A-F]{2})>", key)) else key
        for key in keys
    ]
    return Vocabulary(kind="pieces", keys=keys, spellings=spellings, scores=scores)


def read_llama2_model(checkpoint_path: Path, tokenizer_path: Path) -> tuple[Weights, Vocabulary]:
    """Read a llama2.c checkpoint and its tokenizer.

    Raises:
        PipelineError: Either file is invalid, or their vocabulary sizes differ.
    """
    weights = read_llama2_checkpoint(checkpoint_path)
    return weights, _read_llama2_tokenizer(tokenizer_path, len(weights.arrays[EMBEDDING_KEY]))
