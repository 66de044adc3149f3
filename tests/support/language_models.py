"""Small language models with random weights, and synthetic text."""

import struct

import numpy as np
import torch

from pipeline.language.model_file import build_model_file
from pipeline.language.networks import create_network
from pipeline.language.tokenization import build_vocabulary
from pipeline.params.language import RecurrentParams, SamplingParams, TransformerParams

SAMPLE_TEXT = """\
The watch must be vigilant, neighbour Seacole; and I'll tell thee why (by-and-by).
Élise, the naïve café-keeper, said: “Straße, ΟΔΟΣ, 北京 and 🙂!” 'Tis so? The Duke’s 12 men know.
"""  # noqa: RUF001
MODEL_PARAMS = {
    "lstm": RecurrentParams(kind="lstm", embedding=20, units=33, tie_embeddings=True),
    "gru": RecurrentParams(kind="gru", embedding=9, units=40, layers=2),
    "transformer": TransformerParams(
        kind="transformer", embedding=24, units=37, layers=2, heads=4, kv_head_count=2, context=21
    ),
}


def create_vocabulary(kind):
    return build_vocabulary(SAMPLE_TEXT, "words" if kind == "lstm" else "characters", 1000)


def create_random_weights(params, vocabulary_size, seed=0):
    """The weights are large enough that greedy decoding does not converge to one token."""
    torch.manual_seed(seed)
    weights = create_network(params, vocabulary_size).get_weights()
    rng = np.random.default_rng(seed)
    for name, array in weights.arrays.items():
        deviation = 3 / array.shape[1] ** 0.5 if array.ndim == 2 else 0.2
        array[:] = rng.normal("norm" in name, deviation, array.shape)
    return weights


def create_small_model(kind, bits=8):
    """Return the model.bin of an LSTM of words, or of a GRU or a Transformer of characters."""
    vocabulary = create_vocabulary(kind)
    weights = create_random_weights(MODEL_PARAMS[kind], vocabulary.size)
    return build_model_file(weights, vocabulary, SamplingParams(), bits)


def write_llama2_files(directory, tied=True):
    """Write a checkpoint and a tokenizer as llama2.c does. Return their paths and the arrays."""
    pieces = [" t", "he", " the", "é", "in", "ing", "th", "aa", "aaa", "é!", *" \nabeghint!"]
    keys = ["<unk>", "\n<s>\n", "\n</s>\n", *(f"<0x{byte:02X}>" for byte in range(256)), *pieces]
    scores = [0] * 259 + [-index for index in range(len(pieces))]
    entries = zip(scores, map(str.encode, keys), strict=True)
    body = b"".join(struct.pack("<fi", score, len(key)) + key for score, key in entries)
    (directory / "tok.bin").write_bytes(struct.pack("<i", 6) + body)

    width, units, layers, heads, kv_heads, context = 16, 20, 2, 4, 2, 24
    shapes = {
        "embedding": (len(keys), width),
        "attention_norm": (layers, width),
        "q": (layers, width, width),
        **dict.fromkeys("kv", (layers, width * kv_heads // heads, width)),
        "o": (layers, width, width),
        "ffn_norm": (layers, width),
        "w1": (layers, units, width),
        "w2": (layers, width, units),
        "w3": (layers, units, width),
        "final_norm": (width,),
        "rope": (context, width // heads),
        "head": (0 if tied else len(keys), width),
    }
    rng = np.random.default_rng(1)
    arrays = {name: rng.normal("norm" in name, 0.3, shape) for name, shape in shapes.items()}
    signed_size = len(keys) if tied else -len(keys)
    header = struct.pack("<7i", width, units, layers, heads, kv_heads, signed_size, context)
    values = b"".join(array.astype("<f4").tobytes() for array in arrays.values())
    (directory / "model.bin").write_bytes(header + values)
    return directory / "model.bin", directory / "tok.bin", arrays


def generate_fables(seed, chapter_count=12, sentence_count=40):
    """Return text from a small grammar, which a network learns in seconds."""
    rng = np.random.default_rng(seed)
    grammar = [
        ["The", "A", "One", "That"],
        ["old", "sly", "hungry", "proud", "grey", "little", "naïve"],
        ["fox", "crow", "hare", "wolf", "mouse", "stork", "lion"],
        ["saw", "chased", "fooled", "praised", "met", "fed"],
        ["a lamb", "the goat", "Aesop", "two frogs", "an ant", "her friend"],
        ["at dawn.", "by the well.", "in winter.", "once more!", "for a day."],
    ]

    def generate_chapter(number):
        paragraphs = (
            " ".join(rng.choice(choices) for choices in grammar * 2)
            for _ in range(sentence_count // 2)
        )
        return "\n\n".join([f"Chapter {number}", *paragraphs, ""])

    return "".join(map(generate_chapter, range(1, chapter_count + 1)))
