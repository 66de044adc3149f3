"""Builds a vocabulary, and turns each split's text into tokens."""

import re
import string
import unicodedata
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

from pipeline.common.errors import PipelineError
from pipeline.common.files import write_file
from pipeline.language.corpus import Section, normalize_speaker, read_sections, split_sections
from pipeline.language.paths import LanguageTaskPaths
from pipeline.language.weights import read_llama2_model
from pipeline.params.language import CheckpointDataParams, TextDataParams
from pipeline.schemas.language import (
    FIRST_BYTE_TOKEN,
    MAX_TOKEN_BYTES,
    UNKNOWN_TOKEN,
    LanguageDataSummary,
    Passage,
    Passages,
    SplitStatistics,
    Vocabulary,
)
from pipeline.schemas.manifest import SPLITS, GroupAssignment

APOSTROPHES = "'\N{RIGHT SINGLE QUOTATION MARK}"
MARKS_BEFORE_CAPITAL, MARKS_WITHOUT_SPACE = '\n.!?"\N{LEFT DOUBLE QUOTATION MARK}', "\n-(["
MAX_UNKNOWN_FRACTION = 0.5
SAMPLED_PASSAGE_COUNT, SAMPLED_TOKEN_COUNT = 32, 512  # for each split of a checkpoint


def _fold_case(letter: str) -> str:
    folded = "'" if letter in APOSTROPHES else letter.casefold()
    return folded if len(folded.encode()) <= 4 else letter


def _build_case_table(text: str) -> dict[str, str]:
    """Map each character that may be part of a word to its case-folded form."""
    variants = {variant for char in set(text) for variant in char + char.upper() + char.lower()}
    letters = {variant for variant in variants if unicodedata.category(variant)[0] in "LMN"}
    letters.update(string.ascii_letters + string.digits + APOSTROPHES)
    return {letter: _fold_case(letter) for letter in sorted(letters)}


class Tokenizer:
    """Turns text into tokens. The C tokenizer, which reads prompts, gives the same ones."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._tokens_by_key = {key: token for token, key in reversed([*enumerate(vocabulary.keys)])}
        self._case_table = str.maketrans(vocabulary.letters)
        if vocabulary.kind == "words":
            letters = re.escape("".join(vocabulary.letters.keys() - set(APOSTROPHES)))
            # A word, in which an apostrophe must precede a letter, or else any one visible mark.
            self._word_pattern = re.compile(rf"((?:[{APOSTROPHES}]?[{letters}])+)|[^ \t\r]")

    def _get_key(self, match: re.Match[str]) -> str:
        return match[1].translate(self._case_table) if match[1] else match[0]

    def split_keys(self, text: str) -> list[str]:
        """Return the case-folded words and the marks of `text`, or else its characters."""
        if self._vocabulary.kind != "words":
            return [*text]
        return [*map(self._get_key, self._word_pattern.finditer(text))]

    def choose_spellings(self, text: str) -> dict[bytes, bytes]:
        """Return each word's most frequent case and leading space in the middle of a sentence."""
        form_counts, space_votes = defaultdict[str, Counter[str]](Counter), Counter[str]()
        for previous, match in pairwise(self._word_pattern.finditer(f"\n{text}")):
            key = self._get_key(match)
            form_counts[key][match[0]] += 0 if previous[0] in MARKS_BEFORE_CAPITAL else 1
            if previous[0] not in MARKS_WITHOUT_SPACE:
                space_votes[key] += 1 if previous.end() < match.start() else -1
        spellings = {}
        for key, counts in form_counts.items():
            spelling = (" " * (space_votes[key] >= 0) + counts.most_common(1)[0][0]).encode()
            if key != "\n" and len(spelling) <= MAX_TOKEN_BYTES:
                spellings[key.encode()] = spelling
        return spellings

    def _encode_byte_pairs(self, text: str) -> list[int]:
        keys, scores = self._vocabulary.keys, self._vocabulary.scores
        tokens: list[int] = []
        for key in map(str.encode, " " * bool(text) + text):
            token = self._tokens_by_key.get(key)
            tokens += [token] if token else [FIRST_BYTE_TOKEN + byte for byte in key]
        while True:
            merged = (self._tokens_by_key.get(keys[a] + keys[b]) for a, b in pairwise(tokens))
            merges = [(-scores[token], index, token) for index, token in enumerate(merged) if token]
            if not merges:
                return tokens
            _, index, token = min(merges)
            tokens[index : index + 2] = [token]

    def encode(self, text: str) -> list[int]:
        """Return the tokens of `text`, without the start token."""
        if self._vocabulary.kind == "pieces":
            return self._encode_byte_pairs(text)
        keys = self.split_keys(text)
        return [self._tokens_by_key.get(key.encode(), UNKNOWN_TOKEN) for key in keys]


def build_vocabulary(text: str, kind: Literal["characters", "words"], max_size: int) -> Vocabulary:
    """Return the most frequent tokens of `text`, after the unknown and the start token."""
    letters = _build_case_table(text) if kind == "words" else {}
    tokenizer = Tokenizer(Vocabulary(kind=kind, keys=[], spellings=[], letters=letters))
    counts = Counter(map(str.encode, tokenizer.split_keys(text)))
    frequent_keys = (key for key, _ in counts.most_common() if len(key) <= MAX_TOKEN_BYTES)
    keys = [b"", b"\n", *(key for key in frequent_keys if key != b"\n")][:max_size]
    spellings_by_key = tokenizer.choose_spellings(text) if kind == "words" else {}
    spellings = [spellings_by_key.get(key, key) for key in keys]
    return Vocabulary(kind=kind, keys=keys, spellings=spellings, letters=letters)


def tokenize_section(
    section: Section, tokenizer: Tokenizer, repeat_counts: dict[str, int]
) -> Passage:
    """Tokenize a section, and mark the speeches of the speakers in `repeat_counts`."""
    tokens, speeches = list[int](), []
    for text, speaker in section.paragraphs:
        start = len(tokens)
        tokens += tokenizer.encode(f"{text}\n")
        if speaker in repeat_counts:
            speeches.append((start, len(tokens), repeat_counts[speaker]))
    return Passage(text=section.text, tokens=tokens, favoured=speeches)


def _save_splits(
    paths: LanguageTaskPaths, vocabulary: Vocabulary, splits: dict[str, Passages]
) -> LanguageDataSummary:
    vocabulary.save(paths.vocabulary)
    statistics = {}
    for split, passages in splits.items():
        passages.save(paths.get_passages_path(split))
        tokens = passages.concatenate_tokens()
        statistics[split] = SplitStatistics(
            sections=len(passages.each),
            tokens=len(tokens),
            unknown=round(float((tokens == UNKNOWN_TOKEN).mean()), 4),
            favoured_tokens=int(passages.build_oversampling_mask().sum()),
        )
    return LanguageDataSummary(vocabulary=vocabulary.size, splits=statistics, dropped=[])


def prepare_text(
    directory: Path, params: TextDataParams, paths: LanguageTaskPaths
) -> LanguageDataSummary:
    """Split the text under `directory`, and save the vocabulary, the tokens and the assignment.

    The vocabulary, and later the oversampling, use the training split alone.

    Raises:
        PipelineError: The text cannot be read or split, or is mostly out of vocabulary.
    """
    stored_groups = paths.groups.read_bytes() if paths.groups.exists() else b"null"
    previous: GroupAssignment | None = TypeAdapter(GroupAssignment | None).validate_json(
        stored_groups
    )
    assignment = split_sections(read_sections(directory), params, previous)
    train_text = "".join(section.text for section in assignment.sections["train"])
    vocabulary = build_vocabulary(train_text, params.tokens, params.vocabulary)
    tokenizer = Tokenizer(vocabulary)
    repeat_counts = {
        normalize_speaker(name): count for name, count in params.speaker_oversampling.items()
    }
    splits: dict[str, Passages] = {
        split: Passages(each=[tokenize_section(s, tokenizer, repeat_counts) for s in sections])
        for split, sections in assignment.sections.items()
    }
    summary = _save_splits(paths, vocabulary, splits)
    if (unknown_fraction := summary.splits["validation"].unknown) > MAX_UNKNOWN_FRACTION:
        raise PipelineError(
            f"the vocabulary lacks {unknown_fraction:.0%} of the validation {params.tokens}, "
            f"expected at most {MAX_UNKNOWN_FRACTION:.0%}: add text, raise data.vocabulary "
            f"({params.vocabulary}), or set data.tokens to characters"
        )
    assignment.groups.save(paths.groups)
    summary.copies, summary.dropped = assignment.duplicate_count, assignment.dropped_paragraphs
    return summary


def prepare_checkpoint(
    directory: Path, params: CheckpointDataParams, paths: LanguageTaskPaths
) -> LanguageDataSummary:
    """Save a checkpoint's vocabulary, and splits sampled from it in float: it has no text."""
    from pipeline.language.networks import load_network, sample_passages

    weights, vocabulary = read_llama2_model(
        directory / params.checkpoint, directory / params.tokenizer
    )
    network = load_network(weights)
    splits: dict[str, Passages] = {
        split: sample_passages(network, SAMPLED_PASSAGE_COUNT, SAMPLED_TOKEN_COUNT, seed)
        for seed, split in enumerate(SPLITS)
    }
    write_file(paths.groups, "null\n")  # DVC requires every output to exist
    return _save_splits(paths, vocabulary, splits)
