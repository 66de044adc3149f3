"""Reading text, weights and checkpoints, splitting without leakage, and the n-gram baseline."""

import struct
import textwrap
import unicodedata
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax

from pipeline.common.errors import PipelineError
from pipeline.language.corpus import REPEAT_LETTER_COUNT, Paragraph, read_sections, split_sections
from pipeline.language.networks import load_network
from pipeline.language.ngrams import LetterNgramIndex, iterate_kneser_ney_losses
from pipeline.language.tokenization import Tokenizer, build_vocabulary, tokenize_section
from pipeline.language.training import build_token_stream, iterate_batches
from pipeline.language.weights import Weights, read_llama2_model
from pipeline.params.language import TextDataParams
from pipeline.schemas.language import START_TOKEN, Passages
from support.language_models import MODEL_PARAMS, generate_fables, write_llama2_files

BOOK = generate_fables(0)
SPLIT = {"validation": 0.15, "test": 0.15, "seed": 0}
PARAMS = TextDataParams(tokens="words", vocabulary=100, split=SPLIT)
BOOK_VARIANTS = {
    "BOM and CRLF": "\ufeff" + BOOK.replace("\n", "\r\n"),
    "CR": BOOK.replace("\n", "\r"),
    "decomposed accents": unicodedata.normalize("NFD", BOOK),
    "extra white space": BOOK.replace("\n", " \t\n").replace(". ", ".\xa0 ") + "\n\n\x1a",
    "one paragraph per line": BOOK.replace("\n\n", "\n"),
    "wrapped": "\n\n".join(textwrap.fill(paragraph, 70) for paragraph in BOOK.split("\n\n")),
    "Project Gutenberg": f"Terms\n\n*** START OF THE PROJECT GUTENBERG EBOOK ***\n{BOOK}"
    "*** END OF THE PROJECT GUTENBERG EBOOK ***\nMore terms",
}


def load_texts(directory, **contents):
    """Write a text file for each keyword, and return the sections of the whole directory."""
    for name, content in contents.items():
        encoded = content.encode() if isinstance(content, str) else content
        (directory / f"{name}.txt").write_bytes(encoded)
    return read_sections(directory)


@pytest.mark.parametrize("variant", BOOK_VARIANTS)
def test_sections_are_independent_of_text_formatting(variant, tmp_path):
    expected = load_texts(tmp_path, book=BOOK)
    (tmp_path / "._book.txt").write_bytes(b"\0\5\xff")
    assert [len(section.paragraphs) for section in expected] == [20] * 12
    assert load_texts(tmp_path, book=BOOK_VARIANTS[variant]) == expected


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_encoding_error_names_the_file(encoding, tmp_path):
    with pytest.raises(PipelineError, match=r"book.txt.*UTF-8"):
        load_texts(tmp_path, book=BOOK.encode(encoding))


@given(
    st.lists(st.sampled_from(["word ", "北" * 500, "\n", "\n\n", "long line " * 400]), max_size=20)
)
def test_sections_keep_all_text_and_have_bounded_length(tmp_path_factory, parts):
    text = "".join([*parts, "end"])
    texts = [section.text for section in load_texts(tmp_path_factory.mktemp("text"), book=text)]
    assert "".join("".join(texts).split()) == "".join(text.split())
    assert max(map(len, texts)) < 10_100


def generate_play(scene_count=12):
    paragraphs = generate_fables(1, scene_count).split("\n\n")
    speeches = (paragraph for paragraph in paragraphs if not paragraph.startswith("Chapter"))
    return "".join(
        f"### SCENE {scene}. A street.\n\n_Enter the\nWatch_\n\n"
        + "".join(
            f"**{'DOGBERRY' if scene % 3 == index == 0 else 'Verges'}**  \n"
            f"_\\[Aside]_  \n{next(speeches)}\n\n"
            for index in range(20)
        )
        for scene in range(scene_count)
    )


def test_speaker_oversampling_applies_only_to_training(tmp_path):
    sections = load_texts(tmp_path, play=generate_play())
    first_speech = generate_fables(1).split("\n\n")[1]
    assert sections[0].paragraphs[0] == Paragraph(first_speech, "dogberry")
    params = PARAMS.model_copy(update={"speaker_oversampling": {"Dogberry": 4}})
    sections_by_split = split_sections(sections, params, None).sections
    vocabulary = build_vocabulary(BOOK, "characters", 100)
    tokenizer = Tokenizer(vocabulary)
    splits = {
        split: Passages(each=[tokenize_section(s, tokenizer, {"dogberry": 4}) for s in members])
        for split, members in sections_by_split.items()
    }
    tokens = build_token_stream(splits["train"])
    stream = b"".join(vocabulary.keys[token] for token in tokens).decode()
    occurrences = Counter(
        (split, paragraph.speaker, stream.count(paragraph.text))
        for split, members in sections_by_split.items()
        for section in members
        for paragraph in section.paragraphs
    )
    held_out_counts = {(split, count) for split, _, count in occurrences if split != "train"}
    train_counts = {(speaker, count) for split, speaker, count in occurrences if split == "train"}
    assert held_out_counts == {("validation", 0), ("test", 0)}
    assert train_counts == {("dogberry", 4), ("verges", 1)}
    assert all(passages.build_oversampling_mask().any() for passages in splits.values())
    misspelled = PARAMS.model_copy(update={"speaker_oversampling": {"Dogbery": 4}})
    with pytest.raises(PipelineError, match="Dogbery, who has no lines"):
        split_sections(sections, misspelled, None)


def test_duplicate_text_does_not_span_splits(tmp_path):
    refrain = "And so they all went home again, none the wiser for anything that had been said."
    book = BOOK.replace("\n\nChapter", f"\n\n{refrain}\n\nChapter")
    sections = load_texts(tmp_path, a=book, b=book.upper().replace(".", ";"))
    assignment = split_sections(sections, PARAMS, None)
    train, validation, test = (
        [section.text for section in members] for members in assignment.sections.values()
    )
    assert assignment.duplicate_count == 12
    assert any(refrain[:40] in paragraph for paragraph in assignment.dropped_paragraphs)
    for earlier, later in [(train, validation), (train + validation, test)]:
        assert LetterNgramIndex(earlier, REPEAT_LETTER_COUNT).compute_overlap_fraction(later) == 0


def test_section_keeps_its_split_when_a_book_is_added(tmp_path):
    before = split_sections(load_texts(tmp_path, b=BOOK), PARAMS, None).groups
    after = split_sections(load_texts(tmp_path, a=generate_fables(5, 30)), PARAMS, before).groups
    assert before.splits.items() < after.splits.items()
    assert split_sections(read_sections(tmp_path), PARAMS, None).groups != after


def test_too_little_text_is_rejected(tmp_path):
    with pytest.raises(PipelineError, match="too little text"):
        split_sections(load_texts(tmp_path, a="Once upon a time."), PARAMS, None)
    with pytest.raises(PipelineError, match=r"b\.txt has no text"):
        load_texts(tmp_path, b=" \n")


def test_overlap_fraction_counts_letters():
    index = LetterNgramIndex(["The quick brown fox"], 10)
    assert index.compute_overlap_fraction(["zzzzz QUICK, brown zzzzz"]) == 0.5
    assert index.compute_overlap_fraction(["quick brow", "", "!"]) == 0


def test_kneser_ney_is_normalized_and_reaches_markov_chain_entropy():
    chain = np.cumsum(np.random.default_rng(0).choice([1, 2], 21_000)) % 5
    losses_by_order = iterate_kneser_ney_losses(chain[:20_000], chain[20_000:], 7)
    perplexities = [np.exp(next(losses_by_order)[2:].mean()) for _ in range(3)]
    assert perplexities == pytest.approx([5, 2, 2], rel=0.02)
    trigrams = np.array([[3, 4, last] for last in range(7)]).ravel()
    losses_by_order = iterate_kneser_ney_losses(chain[:60], trigrams, 7)
    for _ in range(3):
        assert np.exp(-next(losses_by_order)[2::3]).sum() == pytest.approx(1)


def test_batches_cover_the_stream_evenly():
    stream = np.arange(2, 10_002)
    stream[::37] = START_TOKEN
    batches = iterate_batches(stream, 5, 200, 0)
    counts = np.bincount(np.concatenate([next(batches) for _ in range(200)]).ravel())
    assert 12 <= counts[stream[stream > START_TOKEN]].min() <= counts[2:].max() <= 28


RELEASED_PARAMS_JSON = {
    "lstm": '{"kind":"lstm","embedding":20,"units":33,"layers":1,"tied":true}',
    "transformer": '{"kind":"transformer","embedding":24,"units":37,"layers":2,"heads":4,'
    '"key_heads":2,"context":21,"tied":true}',
}


@pytest.mark.parametrize("kind", RELEASED_PARAMS_JSON)
def test_weights_file_keeps_its_released_parameter_keys(kind, tmp_path):
    np.savez(tmp_path / "released.npz", shape=RELEASED_PARAMS_JSON[kind], bias=np.ones(2, "f"))
    weights = Weights.load(tmp_path / "released.npz")
    assert (weights.params, [*weights.arrays]) == (MODEL_PARAMS[kind], ["bias"])
    weights.save(tmp_path / "saved.npz")
    assert np.load(tmp_path / "saved.npz")["shape"].item() == RELEASED_PARAMS_JSON[kind]


def compute_llama2_logits(arrays, tokens):
    """Return the last position's logits, by an independent implementation."""

    def apply_rms_norm(x, gains):
        return gains * x / np.sqrt(np.square(x).mean(1, keepdims=True) + 1e-5)

    def split_heads(x, rotate=True):
        rotations = np.exp(1j * np.arange(len(x))[:, None, None] * np.array([1, 0.01]) * rotate)
        return (x.view(complex).reshape(len(x), -1, 2) * rotations).view(float)

    x, mask = arrays["embedding"][tokens], np.triu(np.full((len(tokens),) * 2, -np.inf), 1)
    for layer in range(2):
        w = {name: array[layer].T for name, array in arrays.items() if len(array) == 2}
        y = apply_rms_norm(x, w["attention_norm"])
        k, v = (split_heads(y @ w[name], name == "k").repeat(2, axis=1) for name in "kv")
        attention = softmax(np.einsum("thd,shd->hts", split_heads(y @ w["q"]), k) / 2 + mask, 2)
        x = x + np.einsum("hts,shd->thd", attention, v).reshape(len(x), -1) @ w["o"]
        y = apply_rms_norm(x, w["ffn_norm"])
        x = x + (y @ w["w1"] * expit(y @ w["w1"]) * (y @ w["w3"])) @ w["w2"]
    head = arrays["head"] if len(arrays["head"]) else arrays["embedding"]
    return head @ apply_rms_norm(x, arrays["final_norm"])[-1]


@pytest.mark.parametrize("tied", [True, False])
def test_checkpoint_logits_match_llama2(tied, tmp_path):
    *paths, arrays = write_llama2_files(tmp_path, tied)
    tokens = [1, 260, 7, 270, 33, 261]
    logits, _ = load_network(read_llama2_model(*paths)[0])(torch.tensor([tokens]))
    expected = compute_llama2_logits(arrays, tokens)
    assert logits[0, -1].detach().numpy() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("file_index", "corrupt", "message"),
    [
        (0, lambda data: data[:-4], "header implies"),
        (0, lambda data: b"", "not a llama2.c checkpoint"),
        (0, lambda data: b"<html>Please sign in to download</html>", "not a llama2.c checkpoint"),
        (0, lambda data: b"24ka" + data, "--version 0"),
        (
            0,
            lambda data: data[: 99 * 4] + struct.pack("<f", np.nan) + data[100 * 4 :],
            "is corrupt",
        ),
        (1, lambda data: data[:-1], "is truncated"),
        (1, lambda data: data[:-9], "tokens, but the checkpoint has"),
    ],
)
def test_checkpoint_or_tokenizer_error_names_the_file(file_index, corrupt, message, tmp_path):
    paths = write_llama2_files(tmp_path)[:2]
    paths[file_index].write_bytes(corrupt(paths[file_index].read_bytes()))
    with pytest.raises(PipelineError, match=rf"{paths[file_index].name}.*{message}"):
        read_llama2_model(*paths)
