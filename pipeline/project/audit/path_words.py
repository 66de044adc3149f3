"""Classifies the words of file paths: people's codes, timestamps, conditions and usual classes."""

import re
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from pipeline.datasets.catalog import extract_match
from pipeline.datasets.formats.labels import normalize_label

WORD, SEPARATOR = r"[^/_. -]+", r"[_. -]+"
PERSON = (
    r"(?:speaker|subject|participant|person|user|session|sitting|actor|spk|subj|sub|volunteer"
    r"|patient)[_ -]?\d+"
)
PERSON_CODE = re.compile(r"[psu]\d+")
DATE = r"(?<!\d)(?:19|20)\d\d[-_.]?(?:0[1-9]|1[0-2])[-_.]?[0-3]\d"
TIMESTAMP = re.compile(
    rf"{DATE}(?:[T_ -]?\d\d[-.:_]?\d\d(?:[-.:_]?\d\d)?(?:\.\d+)?)?(?!\d)|\d\d\.\d\d\.\d\d"
)
MIN_MATCH_FRACTION = 0.9  # of the files that a rule must match
MAX_SAMPLE_FILE_COUNT = 200


def _split_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# With a number, these count the recordings of one class.
TAKE_WORDS = _split_words(
    "rep repetition take trial try attempt run sample clip rec recording audio file example data "
    "utt utterance sound track set log test train n r t v"
)
DIRECTION_WORDS = _split_words(
    "left right up down on off in out open close forward backward back front cw ccw start stop"
)
# These describe how a recording was made, and not by whom.
CONDITION_WORDS = DIRECTION_WORDS | _split_words(
    "light medium heavy slow normal fast soft hard quiet loud low mid high near far small large "
    "short long clean noisy male female indoor outdoor wrist ankle waist pocket hand phone watch "
    "fold batch mic ch channel pos position"
)
# Activities and keywords that are common classes, and are no one's name.
CLASS_WORDS = _split_words(
    "walk walking run running jog jogging sit sitting stand standing lying laying jump jumping "
    "upstairs downstairs stairs cycling fall idle still lift shake wave circle punch flex tap clap "
    "swipe snake updown squat bench row curl pushup deadlift yes no go stop zero one two three "
    "four five six seven eight nine bark dog cat bell siren horn cough"
)


class PathRule(NamedTuple):
    pattern: str  # its capture group is the label or group, in a file's path
    description: str


def extract_values(pattern: str, files: Sequence[PurePosixPath]) -> list[str]:
    """Return the normalized match in each path, or "" where there is none."""
    compiled = re.compile(pattern, re.IGNORECASE)
    return [normalize_label(extract_match(compiled, file)) for file in files]


def sample_files(files: Sequence[PurePosixPath]) -> Sequence[PurePosixPath]:
    """Return up to MAX_SAMPLE_FILE_COUNT evenly spaced files."""
    return files[:: 1 + len(files) // MAX_SAMPLE_FILE_COUNT]


def is_majority(predicate: Callable[[str], object], values: Sequence[str]) -> bool:
    """Return whether `predicate` holds for most of the `values` that are not empty."""
    present = list(filter(None, values))
    return 2 * sum(map(bool, map(predicate, present))) > len(present)


def is_categorical(values: Sequence[str], max_category_count: float) -> bool:
    """Return whether nearly every file has a value, and there are few distinct values."""
    has_coverage = sum(map(bool, values)) >= MIN_MATCH_FRACTION * len(values)
    return has_coverage and 2 <= len(set(values) - {""}) <= max_category_count


def is_determined_by(values: Sequence[str], keys: Sequence[str]) -> bool:
    """Return whether all files with the same key have the same value."""
    return len(set(zip(keys, values, strict=True))) == len(set(keys))


def is_letter(word: str) -> bool:
    """Return whether `word` is one Latin letter."""
    return len(word) == 1 and word.isascii() and word.isalpha()


def strip_number(word: str) -> str:
    """Return `word` without its trailing digits."""
    return word.rstrip("0123456789")


def is_in_timestamp(pattern: str, files: Sequence[PurePosixPath]) -> bool:
    """Return whether in most paths the capture group of `pattern` overlaps a date or a time."""
    compiled, overlaps = re.compile(pattern, re.IGNORECASE), []
    for path in map(str, sample_files(files)):
        if match := compiled.search(path):
            spans = (timestamp.span() for timestamp in TIMESTAMP.finditer(path))
            overlaps.append(any(a < match.end(1) and match.start(1) < b for a, b in spans))
    return 2 * sum(overlaps) > len(overlaps)


def build_word_rule(index: int) -> PathRule:
    """Return the rule for the word at `index` in a file's name."""
    lookahead = "" if index else r"(?=[^/]*\.[^/]*$)"
    return PathRule(
        rf"(?:^|/){lookahead}(?:{WORD}{SEPARATOR}){{{index}}}({WORD}){SEPARATOR}[^/]*$",
        f"word {index + 1} of each name",
    )


def build_directory_rule(depth: int) -> PathRule:
    """Return the rule for the directory at `depth` in a file's path."""
    return PathRule(rf"^(?:[^/]+/){{{depth}}}([^/]+)/", f"directory {depth + 1} of each path")


def format_choices(option: str, rules: Sequence[PathRule], files: Sequence[PurePosixPath]) -> str:
    """Return a clause for each rule, with examples of its values and the option that selects it."""
    clauses = []
    for rule in rules:
        examples = ", ".join(sorted(set(extract_values(rule.pattern, files)) - {""})[:3])
        clauses.append(f"{option} '{rule.pattern}' for {rule.description} ({examples})")
    return ", or ".join(clauses)
