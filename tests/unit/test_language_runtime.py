"""The language component's C runtime, compared with Python."""

import subprocess
import unicodedata
from collections import Counter
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from pipeline.common.errors import PipelineError
from pipeline.language.bindings import (
    INCLUDE_DIRECTORIES,
    SOURCE_PATHS,
    SamplingSettings,
    TextGenerator,
)
from pipeline.language.model_file import build_model_file, set_fingerprint
from pipeline.language.networks import load_network
from pipeline.language.quantization import quantize_matrix
from pipeline.language.tokenization import Tokenizer, build_vocabulary
from pipeline.language.weights import read_llama2_model
from pipeline.params.language import RecurrentParams, SamplingParams
from pipeline.schemas.language import START_TOKEN
from support.host_firmware import CFLAGS
from support.language_models import (
    MODEL_PARAMS,
    SAMPLE_TEXT,
    create_random_weights,
    create_small_model,
    create_vocabulary,
    write_llama2_files,
)
from support.language_reference import ReferenceModel
from support.paths import SHARED, SUPPORT

STORIES_DIRECTORY = SHARED / "data/text"
GREEDY = SamplingSettings(0, 1, 0)
SIMD_FLAG = "-DLANGUAGE_USE_SIMD=1"
get_small_model = cache(create_small_model)


@pytest.fixture(scope="module")
def llama2_model(tmp_path_factory):
    """A model.bin from a llama2.c checkpoint, and its vocabulary."""
    paths = write_llama2_files(tmp_path_factory.mktemp("llama2"))[:2]
    weights, vocabulary = read_llama2_model(*paths)
    return build_model_file(weights, vocabulary, SamplingParams()), vocabulary


def encode_prompt(vocabulary, text):
    return [START_TOKEN, *Tokenizer(vocabulary).encode(text)]


def assert_matches_reference(model, vocabulary, prompt):
    generator, prompt_tokens = TextGenerator(model), encode_prompt(vocabulary, prompt)
    tokens, logits = ReferenceModel(model).decode_greedily(prompt_tokens, 300)
    generator.start_text("", GREEDY)
    assert np.array_equal(generator.compute_logits(prompt_tokens + tokens[:-1])[-300:], logits)
    generator.start_text(prompt, GREEDY)
    expected = b"".join(vocabulary.spellings[token] for token in tokens).decode()
    actual = "".join(generator.generate_pieces(300))
    if vocabulary.kind == "words":  # the detokenizer adjusts their spaces and capitals
        actual, expected = (text.replace(" ", "").lower() for text in (actual, expected))
    assert actual == expected
    assert len(set(tokens)) > 3


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("kind", MODEL_PARAMS)
def test_greedy_text_and_logits_match_reference(kind, bits):
    model = get_small_model(kind, bits)
    assert_matches_reference(model, create_vocabulary(kind), "The naïve watch")


@pytest.mark.skipif(not STORIES_DIRECTORY.exists(), reason="needs stories260K")
def test_stories260k_matches_reference_and_starts_as_in_float():
    paths = STORIES_DIRECTORY / "stories260K.bin", STORIES_DIRECTORY / "tok512.bin"
    weights, vocabulary = read_llama2_model(*paths)
    model = build_model_file(weights, vocabulary, SamplingParams())
    assert_matches_reference(model, vocabulary, "Once upon a time")
    tokens = [START_TOKEN, *ReferenceModel(model).decode_greedily([START_TOKEN], 64)[0]]
    float_tokens = load_network(weights)(torch.tensor([tokens]))[0][0].argmax(1)
    assert float_tokens[:-1].tolist() == tokens[1:]


@pytest.mark.parametrize("kind", MODEL_PARAMS)
def test_runtime_tracks_float_network_beyond_its_context(kind):
    vocabulary = create_vocabulary(kind)
    tokens = encode_prompt(vocabulary, SAMPLE_TEXT * 3)
    weights = create_random_weights(MODEL_PARAMS[kind], vocabulary.size)
    for array in weights.arrays.values():
        array *= 0.5  # so that rounding errors decay
    generator = TextGenerator(build_model_file(weights, vocabulary, SamplingParams()))
    network, states, chunk_logits = load_network(weights), None, []
    for chunk in torch.tensor([tokens]).split(30, 1):
        logits, states = network(chunk, states)
        chunk_logits.append(logits[0].detach().numpy())
    generator.start_text("", GREEDY)
    expected = np.concatenate(chunk_logits)
    assert np.abs(generator.compute_logits(tokens) - expected).max() < 0.2 * expected.std()


def test_longest_row_with_extreme_values_does_not_overflow():
    vocabulary = create_vocabulary("gru")
    params = RecurrentParams(kind="gru", embedding=4096, units=2)
    weights = create_random_weights(params, vocabulary.size)
    weights.arrays["embedding.weight"][:] = 1
    weights.arrays["layers.0.weight_ih_l0"][:] = [[1e-4], [-1e-4]] * 3
    model = build_model_file(weights, vocabulary, SamplingParams())
    expected = ReferenceModel(model).compute_logits(START_TOKEN)
    for flags in ((), (SIMD_FLAG,)):
        generator = TextGenerator(model, *flags)
        generator.start_text("", GREEDY)
        assert np.array_equal(generator.compute_logits([START_TOKEN])[0], expected)


FRAGMENTS = st.sampled_from(
    [*SAMPLE_TEXT.split(), *"'\N{RIGHT SINGLE QUOTATION MARK} \n\t\raaéßİẞ", "the", "ing", "x" * 70]
)
CHARACTERS = st.characters(codec="utf-8", exclude_characters="\0")


@given(parts=st.lists(FRAGMENTS | CHARACTERS | FRAGMENTS.map(str.upper), max_size=25))
def test_c_tokenizers_match_python(llama2_model, parts):
    text = "".join(parts)
    models = [(get_small_model(kind), create_vocabulary(kind)) for kind in MODEL_PARAMS]
    for model, vocabulary in [llama2_model, *models]:
        assert TextGenerator(model).tokenize(text) == encode_prompt(vocabulary, text)


def test_tokenizer_gives_known_keys(llama2_model):
    def encode_keys(vocabulary, text):
        return [vocabulary.keys[token].decode() for token in Tokenizer(vocabulary).encode(text)]

    text = "ÉLISE,  I\N{RIGHT SINGLE QUOTATION MARK}LL\tSTRASSE 'tis unheard\n"
    words = encode_keys(create_vocabulary("lstm"), text)
    pieces = encode_keys(llama2_model[1], "the thingé!ü")
    assert words == ["élise", ",", "i'll", "strasse", "'tis", "", "\n"]
    assert pieces == [" the", " t", "h", "ing", "é!", "<0xC3>", "<0xBC>"]


def test_detokenizer_restores_case_and_spaces_of_words():
    text = "So I said, good Élise: well-met (and so on). So? Good.\n"
    vocabulary = build_vocabulary(text, "words", 100)
    params = RecurrentParams(kind="gru", embedding=2, units=2)
    weights = create_random_weights(params, vocabulary.size)

    def append_word(prompt, word):
        weights.arrays["head.bias"][:] = 100 * (np.array(vocabulary.keys) == word.encode())
        generator = TextGenerator(build_model_file(weights, vocabulary, SamplingParams()))
        generator.start_text(prompt, GREEDY)
        return prompt + "".join(generator.generate_pieces(1))

    cases = {"So": "so", "Oh, I": "i", "Oh Élise": "élise", "No. So": "so", "a (so": "so"}
    cases |= {"well-so": "so", "Oh,": ",", "a\nGood": "good"}
    for expected, word in cases.items():
        assert append_word(expected[: -len(word)].removesuffix(" "), word) == expected
    assert append_word("Oh ", "so") == "Oh so"


@pytest.mark.parametrize(("temperature", "top_p"), [(1, 1), (0.5, 1), (1.5, 0.6), (1, 1e-9)])
def test_sampling_follows_the_nucleus_distribution(temperature, top_p):
    generator, draw_count = TextGenerator(get_small_model("gru")), 4000
    generator.start_text("", GREEDY)
    probabilities = softmax(generator.compute_logits([START_TOKEN])[0, 1:] / temperature)
    probabilities *= [probabilities[probabilities > p].sum() < top_p for p in probabilities]
    counts_by_piece = Counter()
    for seed in range(draw_count):
        generator.start_text("", SamplingSettings(temperature, top_p, seed))
        counts_by_piece[next(generator.generate_pieces(1))] += 1
    spellings = create_vocabulary("gru").spellings[1:]
    counts = np.array([counts_by_piece[spelling.decode()] for spelling in spellings])
    expected = draw_count * probabilities / probabilities.sum()
    assert counts.sum() == draw_count
    assert not counts[expected == 0].any()
    assert (np.abs(counts - expected) < 4 * np.sqrt(expected) + 2).all()


@pytest.fixture(scope="module")
def sanitized_program(tmp_path_factory):
    program = tmp_path_factory.mktemp("language") / "language_main"
    flags = [*CFLAGS.split(), "-std=c11", "-ffp-contract=off", SIMD_FLAG]
    flags += [f"-I{directory}" for directory in INCLUDE_DIRECTORIES]
    source_paths = [*SOURCE_PATHS, SUPPORT / "language_main.c"]
    subprocess.run(["cc", *flags, *source_paths, "-lm", f"-o{program}"], check=True)
    return program


@pytest.mark.parametrize("kind", [*MODEL_PARAMS, "pieces"])
def test_simd_kernel_generates_the_same_valid_text_under_sanitizers(
    sanitized_program, llama2_model, kind, tmp_path
):
    bits = 4 if kind == "gru" else 8
    model = llama2_model[0] if kind == "pieces" else get_small_model(kind, bits)
    (tmp_path / "model").write_bytes(model)
    rng = np.random.default_rng(0)
    prompts = [b"", b"'" * 90, "北é ".encode() * 20, b"a" * 2048, b"a" * 2049]
    prompts += [b"\xed\xa0\x80", b"\xc0\xaf", b"\xf4\x90\x80\x80", b"\xf8\x88\x80\x80"]
    prompts += [rng.integers(11, 256, size, np.uint8).tobytes() for size in (1, 2, 3, 4) * 10]
    command = [sanitized_program, tmp_path / "model", "40"]
    result = subprocess.run(command, input=b"\n".join(prompts), capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")
    generator = TextGenerator(model)
    for prompt, text in zip(prompts, result.stdout.decode().split("\0")[:-1], strict=True):
        if len(prompt) > 2048:
            assert text == "the prompt is too long: expected at most 2048 bytes"
        elif "\ufffd" in prompt.decode(errors="replace"):
            assert text == "the prompt is not valid UTF-8"
        else:
            generator.start_text(prompt.decode(), generator.get_default_sampling(0))
            assert text == "".join(generator.generate_pieces(40))
            assert all(char == "\n" or unicodedata.category(char) != "Cc" for char in text)


@given(st.data())
def test_corrupt_model_is_rejected(data):
    model = bytearray(get_small_model("lstm"))
    offset = data.draw(st.integers(0, 15) | st.integers(0, len(model) - 1))
    truncated = model[:offset]
    model[offset] ^= 1 << data.draw(st.integers(0, 7))
    for content in (truncated, model):
        with pytest.raises(PipelineError, match=r"corrupt|not a language model|format version"):
            TextGenerator(bytes(content))


def test_self_test_fails_on_a_wrong_fingerprint():
    with pytest.raises(PipelineError, match="differ from the host's"):
        TextGenerator(set_fingerprint(get_small_model("gru"), 7), SIMD_FLAG).run_self_test()


def test_gptq_reduces_the_error_at_four_bits():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(50, 150)).astype("f")
    inputs = rng.normal(size=(2000, 150)) * 0.97 ** np.arange(150) @ rng.normal(size=(150, 150))

    def measure_error(gram):
        levels, scales, _ = quantize_matrix(matrix, 4, gram)
        return np.square(inputs @ (levels * scales[:, None] - matrix).T).mean()

    rounding_error = measure_error(None)
    assert measure_error((inputs.T @ inputs).astype("f")) < 0.3 * rounding_error
    assert rounding_error < 0.015 * np.square(inputs @ matrix.T).mean()
