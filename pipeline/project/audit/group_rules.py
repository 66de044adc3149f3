"""Infers from file paths alone the regular expression that extracts groups."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from enum import IntEnum
from pathlib import PurePosixPath
from typing import NamedTuple

from pipeline.common.errors import PipelineError
from pipeline.datasets.catalog import SPLITS_BY_DIRECTORY_NAME
from pipeline.datasets.formats.labels import normalize_label
from pipeline.datasets.formats.sensor_files import SENSOR_NAME
from pipeline.project.audit import path_words as words
from pipeline.project.audit.path_words import (
    PERSON,
    SEPARATOR,
    WORD,
    PathRule,
    extract_values,
    is_determined_by,
    is_majority,
    strip_number,
)

SEGMENT = "segment|seg|chunk|slice|part|split|window|win|frame|cut"
LEADING_CODE = re.compile(
    r"[a-z]|[1-9]\d{2,5}"
)  # a person's letter, or a number that is no counter
QUANTITY = re.compile(r"\d+(?:c?m|db|k?hz|kg|deg|rpm)")
MIN_FILE_COUNT, MAX_WORD_COUNT, MAX_DIRECTORY_COUNT = 6, 6, 3

# A rule for a naming convention applies if it matches any path. The first match in a path wins.
# Rules that identify a speaker or a source recording take precedence over positional rules.
IDENTITY_RULES = (
    PathRule(r"([^/.]+)_nohash_", "a speaker before _nohash_, as in Speech Commands"),
    PathRule(r"(?<![^\W_])(XC\d{3,})", "a Xeno-canto number"),
    PathRule(rf"(?<![^\W_])({PERSON})", "a numbered person or session"),
)
SEGMENT_RULES = (
    PathRule(
        rf"([^/]+?){SEPARATOR}(?:{SEGMENT})[_ -]?\d+[^/]*$",
        "a recording's name before a segment number",
    ),
    PathRule(r"([^/]+?)\.s\d+\.[^/]+$", "a sample that Edge Impulse split"),
)
DATE_RULE = PathRule(f"({words.DATE})", "the date in each path")


class LabeledFile(NamedTuple):
    file: PurePosixPath
    labels: frozenset[str]
    is_test: bool = False  # in a predefined test split


class Evidence(IntEnum):
    """What the values at a position look like, from the most likely to identify a person."""

    PERSON_CODE = 0  # P01, or a letter or an ID that starts the name
    NAME = 1
    DATE = 2
    NUMBER = 3
    CONDITION = 4  # heavy, or take2


def _generate_positional_rules(files: Sequence[PurePosixPath]) -> Iterator[tuple[PathRule, int]]:
    """Yield a rule for each position that could hold a group, and its minimum number of groups."""
    depth = max(len(file.parts) for file in files) - 1
    parent_rule = PathRule(r"[^/]+/([^/]+)/[^/]+$", "each file's parent directory")
    for index in range(min(max(depth - 1, 1), MAX_DIRECTORY_COUNT)):
        yield words.build_directory_rule(index), 3
    yield parent_rule, 2
    word_count = min(max(len(re.findall(WORD, file.stem)) for file in files), MAX_WORD_COUNT)
    for index in range(word_count):
        if index == word_count - 1:
            yield PathRule(r"(?<![^/_. -])([^\W\d_]+)\d+\.[^/.]*$", "the name before the number"), 3
        yield words.build_word_rule(index), 2
    yield DATE_RULE, 2


def _is_grouping(values: Sequence[str], items: Sequence[LabeledFile]) -> bool:
    """Return whether `values` vary within classes, and are not sequence numbers or split names."""
    values_by_label, numbered_count = defaultdict(set), 0
    for value, (file, labels, _) in zip(values, items, strict=True):
        for label in labels:
            values_by_label[label].add(value)
        if value.isdigit() or words.is_letter(value):
            numbered_count += file.stem.casefold().endswith(value)
    varied_count = sum(len(distinct) > 1 for distinct in values_by_label.values())
    return (
        varied_count > len(values_by_label) / 2
        and numbered_count < len(values) / 2
        and not set(values) <= {"", *SPLITS_BY_DIRECTORY_NAME}
    )


def _classify_values(
    rule: PathRule, values: Sequence[str], items: Sequence[LabeledFile]
) -> Evidence | None:
    """Return what `values` look like, or None if they only number recordings or name sensors."""
    distinct = list(set(values) - {""})
    labels = {normalize_label(label) for item in items for label in item.labels}
    take_words = words.TAKE_WORDS | labels
    if rule == DATE_RULE:
        return Evidence.DATE
    if is_majority(re.compile(SENSOR_NAME).fullmatch, distinct):
        return None
    if is_majority(lambda value: value[-1].isdigit() and strip_number(value) in take_words, values):
        takes = {(value, *item[1:]) for value, item in zip(values, items, strict=True)}
        return Evidence.CONDITION if len(takes) < len(values) else None
    if is_majority(lambda value: strip_number(value) in words.CONDITION_WORDS, values):
        return Evidence.CONDITION
    if set(distinct) == {"f", "m"} or is_majority(QUANTITY.fullmatch, values):
        return Evidence.CONDITION
    is_code = rule == words.build_word_rule(0) and is_majority(LEADING_CODE.fullmatch, values)
    if is_code or is_majority(words.PERSON_CODE.fullmatch, values):
        return Evidence.PERSON_CODE
    return Evidence.NUMBER if is_majority(str.isdigit, values) else Evidence.NAME


def _is_repeated_in_test(values: Sequence[str], items: Sequence[LabeledFile]) -> bool:
    """Return whether a predefined test split has no value of its own, as with a counter."""
    pairs = set(zip(values, (item.is_test for item in items), strict=True))
    test_values = {value for value, is_test in pairs if is_test}
    return bool(test_values) and all((value, False) in pairs for value in test_values)


def _infer_positional_rules(
    items: Sequence[LabeledFile],
    may_be_unique: bool,
    accepted_evidence: Collection[Evidence],
    is_machine: bool,
) -> list[PathRule]:
    """Return the best rule, and then any that are as good but give unrelated groups."""
    files = [item.file for item in items]
    sample = words.sample_files(files)
    candidates = defaultdict(list)
    for rule, min_count in _generate_positional_rules(files):
        if 2 * sum(map(bool, extract_values(rule.pattern, sample))) < len(sample) or (
            rule != DATE_RULE and words.is_in_timestamp(rule.pattern, sample)
        ):
            continue
        values = extract_values(rule.pattern, files)
        has_names = may_be_unique and all(map(str.isalpha, values))
        if (
            words.is_categorical(values, len(values) if has_names else len(values) / 2)
            and len(set(values)) >= min_count
            and _is_grouping(values, items)
            and (evidence := _classify_values(rule, values, items)) is not None
            and evidence in accepted_evidence
            and not (
                (is_machine or evidence >= Evidence.NUMBER) and _is_repeated_in_test(values, items)
            )
        ):
            candidates[evidence].append((rule, values))
    if not candidates:
        return []
    (best_rule, best), *others = candidates[evidence := min(candidates)]
    return [best_rule] + [
        rule
        for rule, values in others
        if evidence != Evidence.CONDITION
        # In walk_12_3, a subject's number precedes a trial's, which has fewer values.
        and not (evidence == Evidence.NUMBER and len(set(values)) < len(set(best)))
        and not (is_determined_by(values, best) or is_determined_by(best, values))
    ]


def infer_group_rules(
    items: Sequence[LabeledFile],
    has_row_labels: bool = False,
    accepted_evidence: Collection[Evidence] = tuple(Evidence),
    is_machine: bool = False,
) -> list[PathRule]:
    """Return the rules for groups that apply, in order of precedence.

    Args:
        has_row_labels: A file has every class, so there may be only one file for each person.
        accepted_evidence: What a position in the paths must look like to hold the group.
        is_machine: A word that the predefined splits share is a condition, and not a person.

    Raises:
        PipelineError: Two positions in the paths could hold the person.
    """
    files = [item.file for item in items]
    rules = [
        rule for rule in IDENTITY_RULES + SEGMENT_RULES if any(extract_values(rule.pattern, files))
    ]
    groups = extract_values(join_rules(rules[:3]), files)
    items = [item for item, group in zip(items, groups, strict=True) if not group]
    # The ingestion IDs in Edge Impulse's file names identify no speaker or recording.
    if len(items) < (2 if has_row_labels else MIN_FILE_COUNT) or any(
        ".ingestion-" in item.file.name for item in items
    ):
        return rules
    positional_rules = _infer_positional_rules(items, has_row_labels, accepted_evidence, is_machine)
    if len(positional_rules) > 1 and len(items) > len(files) / 2:
        choices = words.format_choices("--group", positional_rules, [item.file for item in items])
        raise PipelineError(
            f"the person or session in {items[0].file} is ambiguous: add {choices}, or --group file"
        )
    index = sum(rule in IDENTITY_RULES for rule in rules)
    return [*rules[:index], *positional_rules[:1], *rules[index:]]


def join_rules(rules: Sequence[PathRule]) -> str:
    """Return one case-insensitive pattern that tries the rules in order, each on the whole path."""
    if len(rules) < 2:
        return "".join(f"(?i){rule.pattern}" for rule in rules) or "(?!)"
    return "(?i)" + "|".join(f"^.*?{rule.pattern}" for rule in rules)
