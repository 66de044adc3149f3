"""The stored formats of a language task: its vocabulary, its tokenized text and its metrics."""

import json
import math
from itertools import chain
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, Field

from pipeline.schemas.base import Record
from pipeline.schemas.metrics import Interval

UNKNOWN_TOKEN, START_TOKEN, FIRST_BYTE_TOKEN = 0, 1, 3
MAX_TOKEN_BYTES = 63
MIN_PREFIX_TOKEN_COUNT = 500  # roughly the shortest prefix that `Passages.limit_tokens` takes
type TokenArray = NDArray[np.int64]


class Vocabulary(Record):
    """The tokens of a model, by index.

    Token 0 stands for any unlisted token. Token 1 starts a text and, unless `kind` is "pieces"
    (byte-pair encoding), also every line.
    """

    model_config = ConfigDict(ser_json_bytes="hex", val_json_bytes="hex")

    kind: Literal["characters", "words", "pieces"]
    keys: list[bytes]  # what the tokenizer matches
    spellings: list[bytes]  # what the detokenizer emits
    scores: list[float] = Field(default_factory=list)  # for pieces: the highest is merged first
    letters: dict[str, str] = Field(default_factory=dict)  # for words: each letter, case-folded

    @property
    def size(self) -> int:
        return len(self.keys)


class Passage(Record):
    """A tokenized section, which a network processes from its initial state."""

    text: str
    tokens: list[int]
    # The speeches of oversampled speakers, as start index, end index and repeat count.
    favoured: list[tuple[int, int, int]]


class Passages(Record):
    """One split, as `prepare` stores it for the later stages."""

    each: list[Passage]

    @property
    def texts(self) -> list[str]:
        return [passage.text for passage in self.each]

    @property
    def token_sequences(self) -> list[list[int]]:
        return [passage.tokens for passage in self.each]

    def limit_tokens(self, max_token_count: int) -> Passages:
        """Return all passages if they are within the limit, else prefixes of evenly spaced ones."""
        if sum(map(len, self.token_sequences)) <= max_token_count:
            return self
        stride = math.ceil(len(self.each) * MIN_PREFIX_TOKEN_COUNT / max_token_count)
        selected = self.each[::stride]
        length = max_token_count // len(selected)
        return Passages(
            each=[item.model_copy(update={"tokens": item.tokens[:length]}) for item in selected]
        )

    def concatenate_tokens(self) -> TokenArray:
        return np.fromiter(chain(*self.token_sequences), np.int64)

    def build_oversampling_mask(self) -> NDArray[np.bool_]:
        """Return for each concatenated token whether it belongs to an oversampled speaker."""
        masks = [np.zeros(len(passage.tokens), bool) for passage in self.each]
        for mask, passage in zip(masks, self.each, strict=True):
            for start, end, _ in passage.favoured:
                mask[start:end] = True
        return np.concatenate(masks)


class SplitStatistics(Record):
    sections: int
    tokens: int
    unknown: float  # the fraction of tokens that are out of vocabulary
    favoured_tokens: int  # of oversampled speakers


class LanguageDataSummary(Record):
    vocabulary: int  # its size
    splits: dict[str, SplitStatistics]
    copies: int = 0  # near-duplicate sections, each assigned to the split of its original
    dropped: list[str]  # held-out paragraphs that repeat text of an earlier split


class PerplexityMetrics(Record):
    tokens: int
    perplexity: float
    perplexity_interval: Interval
    float_perplexity: float
    quantization_rise: float  # perplexity / float_perplexity - 1
    favoured_perplexity: float | None = None  # on the lines of the oversampled speakers


class NgramBaseline(Record):
    order: int  # the best on validation
    validation_perplexity: float
    test_perplexity: float


class MemorizationMetrics(Record):
    """The fraction of letters inside an n-gram that also occurs in the training text."""

    letters: int  # the length of an n-gram
    written: float  # in generated text
    held_out: float  # in the test split, for comparison


class LanguageDeviceCost(Record):
    flash_bytes: int
    ram_bytes: int  # working memory, without the weights
    instructions_per_token: int
    external_bytes_per_token: int
    tokens_per_second: float  # limited by the slower of those two


class LanguageMetrics(Record):
    """`ngram` and `copied` are None for a checkpoint, whose training text is not available."""

    model: str  # the digest of model.bin
    parameters: int
    validation: PerplexityMetrics
    test: PerplexityMetrics
    ngram: NgramBaseline | None = None
    copied: MemorizationMetrics | None = None
    device: LanguageDeviceCost
    samples: list[str]

    def format_summary(self, task: str) -> str:
        """Return the JSON of the few values that DVC treats as the task's metrics."""
        validation = self.validation.model_dump(include={"perplexity", "quantization_rise"})
        summary = {"validation": validation, "device": self.device.model_dump()}
        return json.dumps({task: summary}, indent=1) + "\n"
