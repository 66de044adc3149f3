"""Builds and loads model.bin. Its layout is in firmware/components/language/src/model_format.h."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pipeline.common.errors import PipelineError
from pipeline.common.files import hash_bytes
from pipeline.language.bindings import TextGenerator
from pipeline.language.paths import LANGUAGE_EXPORT_DIRECTORY, MODEL_FILE_NAME
from pipeline.language.quantization import QuantizedMatrix, quantize_weights
from pipeline.language.weights import (
    EMBEDDING_KEY,
    Float32Array,
    Weights,
    compute_rotary_frequencies,
    read_llama2_model,
)
from pipeline.params.language import SamplingParams, TransformerParams
from pipeline.schemas.language import Vocabulary

MAGIC, VERSION = b"TLM\n", 1
PREAMBLE = struct.Struct("<4s3I")  # the magic, the version, the length and the checksum
TOKENIZER_KINDS, NETWORK_KINDS = ("characters", "words", "pieces"), ("lstm", "gru", "transformer")
SIMD_LANE_COUNT = 8  # of 16 bits each
ALIGNMENT_BYTES = 16


def _serialize_matrix(matrix: QuantizedMatrix, bias: Float32Array | None) -> Iterator[bytes]:
    (row_count, column_count), bits = matrix.levels.shape, matrix.bits
    values_per_lane = 16 // bits
    padding = -column_count % (values_per_lane * SIMD_LANE_COUNT)
    levels = np.pad(matrix.levels, [(0, 0), (0, padding)]).astype(np.int16)
    codes = (levels + (1 << bits - 1)).astype(np.uint16)
    codes = codes.reshape(row_count, -1, values_per_lane, SIMD_LANE_COUNT)
    shifts = bits * np.arange(values_per_lane, dtype=np.uint16)[:, None]
    yield struct.pack("<4i", row_count, column_count, bits, bias is not None)
    yield matrix.scales.astype("<f4").tobytes()
    yield b"" if bias is None else bias.astype("<f4").tobytes()
    yield (codes << shifts).sum(axis=2, dtype="<u2").tobytes()


def _serialize_network(weights: Weights, matrices: dict[str, QuantizedMatrix]) -> Iterator[bytes]:
    for name, array in weights.arrays.items():
        if name in matrices:
            yield from _serialize_matrix(matrices[name], weights.get_bias(name))
        elif name.endswith("weight"):
            yield array.astype("<f4").tobytes()
        if name == EMBEDDING_KEY and isinstance(weights.params, TransformerParams):
            cycles_per_position = compute_rotary_frequencies(weights.params.head_size) / (2 * np.pi)
            yield np.rint(cycles_per_position * 2**32).astype("<u4").tobytes()


def _serialize_vocabulary(vocabulary: Vocabulary) -> list[bytes]:
    """Return the token entries, the tokens in order of key, the case table and the string pool."""
    keys, spellings = vocabulary.keys, vocabulary.spellings
    offsets, string_pool = {}, bytearray()
    for string in dict.fromkeys([*keys, *spellings]):
        offsets[string] = len(string_pool)
        string_pool += string + b"\0"
    entries = (
        struct.pack("<2If", offsets[key], offsets[spelling], score)
        for key, spelling, score in zip(
            keys, spellings, vocabulary.scores or [0] * len(keys), strict=True
        )
    )
    sorted_tokens = np.array(sorted(range(len(keys)), key=keys.__getitem__), "<u2")
    case_table = (
        struct.pack("<I4s", ord(letter), folded.encode())
        for letter, folded in sorted(vocabulary.letters.items())
    )
    return [b"".join(entries), sorted_tokens.tobytes(), b"".join(case_table), bytes(string_pool)]


def _add_preamble(body: bytes) -> bytes:
    return PREAMBLE.pack(MAGIC, VERSION, PREAMBLE.size + len(body), zlib.adler32(body)) + body


def set_fingerprint(model: bytes, fingerprint: int) -> bytes:
    """Return the model with the checksum of the logits that a device must reproduce at boot."""
    return _add_preamble(struct.pack("<I", fingerprint) + model[PREAMBLE.size + 4 :])


def build_model_file(
    weights: Weights,
    vocabulary: Vocabulary,
    sampling: SamplingParams,
    bits: int = 8,
    gram_matrices: dict[str, Float32Array] | None = None,
) -> bytes:
    """Quantize the weights, and return the content of model.bin.

    Args:
        sampling: The defaults that the file stores.
        gram_matrices: From `compute_gram_matrices`, to quantize with GPTQ.

    Raises:
        PipelineError: The C runtime, which computes the fingerprint, rejects the model.
    """
    params, vocabulary_parts = weights.params, _serialize_vocabulary(vocabulary)
    attention_sizes = (0, 0, 0)
    if isinstance(params, TransformerParams):
        attention_sizes = params.heads, params.kv_head_count, params.context
    header = struct.pack(
        "<I2f12i",
        *(0, sampling.temperature, sampling.top_p),
        *(TOKENIZER_KINDS.index(vocabulary.kind), vocabulary.size, len(vocabulary.letters)),
        *(len(vocabulary_parts[-1]), NETWORK_KINDS.index(params.kind), params.layers),
        *(params.embedding, params.units, *attention_sizes, params.tie_embeddings),
    )
    matrices = quantize_weights(weights, bits, gram_matrices or {})
    parts = [header, *vocabulary_parts, *_serialize_network(weights, matrices)]
    model = _add_preamble(b"".join(part + bytes(-len(part) % ALIGNMENT_BYTES) for part in parts))
    return set_fingerprint(model, TextGenerator(model).compute_fingerprint())


def compute_model_digest(model: bytes) -> str:
    """Return the 16 hex digits by which metrics.json identifies its model."""
    return hash_bytes(model)[:16]


def load_generator(name: str, tokenizer_path: Path | None) -> TextGenerator:
    """Load a model into the C runtime.

    Args:
        name: An exported task or the path of a model.bin. With `tokenizer_path`, the path of a
            llama2.c checkpoint, which is quantized to 8 bits.

    Raises:
        PipelineError: There is no such model, it is invalid, or it fails its self-test.
    """
    if tokenizer_path:
        weights, vocabulary = read_llama2_model(Path(name), tokenizer_path)
        return TextGenerator(build_model_file(weights, vocabulary, SamplingParams()))
    exported_paths = sorted(LANGUAGE_EXPORT_DIRECTORY.glob(f"*/{MODEL_FILE_NAME}"))
    paths_by_task = {path.parent.name: path for path in exported_paths}
    path = paths_by_task.get(name, Path(name))
    if not path.is_file():
        task_names = ", ".join(paths_by_task)
        hint = f"expected one of: {task_names}" if task_names else "run `dvc repro` in a project"
        raise PipelineError(f"'{name}' is neither a file nor an exported language task; {hint}")
    with path.open("rb") as file:
        if file.read(len(MAGIC)) != MAGIC:
            raise PipelineError(
                f"{path} is not an exported model; a llama2.c checkpoint needs --tokenizer FILE"
            )
    generator = TextGenerator(path.read_bytes())
    generator.run_self_test()
    return generator
