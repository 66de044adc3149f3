"""Infers from file paths alone the regular expression that extracts labels."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

from pipeline.common.errors import PipelineError
from pipeline.datasets.catalog import (
    NON_CLASS_NAME,
    find_background_directory,
    find_split_depth,
    remove_split_directory,
)
from pipeline.datasets.formats.labels import is_background_label, normalize_label
from pipeline.datasets.formats.sensor_files import SENSOR_NAME
from pipeline.params.task import MAX_CLASS_COUNT
from pipeline.project.audit import path_words as words
from pipeline.project.audit.path_words import (
    PERSON,
    SEPARATOR,
    WORD,
    PathRule,
    extract_values,
    is_determined_by,
    is_majority,
)

Files = Sequence[PurePosixPath]
TOP_DIRECTORY_RULE = PathRule("", "each file's top-level directory")
WHOLE_NAME_RULE = PathRule("", "each file's name")
FIRST_DOT_RULE = PathRule(r"([^/.]+)\.[^/]*\.[^/]*$", "each name up to its first dot")
MAX_LABEL_WORD_INDEX = 3
PERSON_WORD = re.compile(rf"(?:^|{SEPARATOR}){PERSON}")


def _is_label_set(values: Sequence[str]) -> bool:
    return words.is_categorical(values, min(MAX_CLASS_COUNT, len(values) / 2))


def _is_plain_word(word: str) -> bool:
    """Return whether `word` could be a class, and is not a code, a condition or a sensor."""
    is_reserved = word in words.CONDITION_WORDS or re.fullmatch(SENSOR_NAME, word)
    return word.isalpha() and not words.is_letter(word) and not is_reserved


def _select_position(
    rules: Sequence[PathRule], files: Files, classes: set[str], is_directory: bool = False
) -> int:
    """Return the index of the rule that holds the label: 0, unless that position holds people.

    Args:
        is_directory: The first position is a directory, which only a usual class word outweighs.

    Raises:
        PipelineError: Two positions could hold it.
    """
    first = extract_values(rules[0].pattern, files)
    if classes.intersection(first) or is_majority(words.CLASS_WORDS.__contains__, list(set(first))):
        return 0
    is_code = is_majority(
        lambda word: words.PERSON_CODE.fullmatch(word) or re.fullmatch(rf"{PERSON}|\d{{3,}}", word),
        list(set(first)),
    )
    candidates, known = [], []
    for index, rule in enumerate(rules[1:], 1):
        if not any(extract_values(rule.pattern, words.sample_files(files))):
            continue
        values = extract_values(rule.pattern, files)
        if classes.intersection(values):
            return index
        is_independent = is_code or len(set(first)) > len(first) / 2
        if _is_label_set(values) and (is_independent or not is_determined_by(values, first)):
            if is_majority(words.CLASS_WORDS.__contains__, list(set(values))):
                known.append(index)
            elif is_majority(_is_plain_word, values) and (index == 1 or not is_directory):
                candidates.append(index)
    has_letters = is_majority(words.is_letter, first)
    has_names = _is_label_set(first) and not (is_code or has_letters or first[0].isdigit())
    if known and not has_names:
        return known[0]
    if is_code and len(candidates) == 1 and not first[0].isdigit():
        return candidates[0]
    if rivals := known or (candidates if (is_code or has_letters) and not is_directory else []):
        choices = [rules[index] for index in [0, *rivals[:2]]]
        raise PipelineError(
            f"the label in {files[0]} is ambiguous: "
            f"add {words.format_choices('--label-pattern', choices, files)}"
        )
    return 0


def _is_compound_label(first_words: Sequence[str], stems: Sequence[str]) -> bool:
    """Return whether the words after the first are part of the label, as in turn_left_1.

    The second word of yes_anna_1 is a speaker, because it also follows other first words. So is
    the only second word after digits or usual class words.
    """
    pairs = set(zip(first_words, stems, strict=True))
    suffix_counts = Counter(stem.removeprefix(word) for word, stem in pairs)
    suffixes = suffix_counts.keys() - {"", *words.DIRECTION_WORDS}
    if len(suffix_counts) == len(suffixes) == 1 and all(
        word.isdigit() or word in words.CLASS_WORDS for word in first_words
    ):
        return False
    repeated_count = sum(suffix_counts[suffix] > 1 for suffix in suffixes)
    return not suffixes or (repeated_count < 2 and len(set(stems)) < 3 * len(set(first_words)))


def _infer_word_rule(files: Files, index: int) -> PathRule | None:
    """Return the rule for a label of one or more words, from the word at `index` of a name."""
    prefix = rf"(?:^|/)(?:{WORD}{SEPARATOR}){{{index}}}" if index else "(?:^|/)"
    word_rule = words.build_word_rule(index)
    stem_rule = PathRule(
        rf"{prefix}([^/]+?)[_. (-]*(?:{words.DATE}[^/]*|(?<!\d)\d+\)?\.[^/.]*)$",
        "each name without its number" + f", from word {index + 1}" * bool(index),
    )
    first_words, stems = (extract_values(rule.pattern, files) for rule in (word_rule, stem_rule))
    # A lone number counts files, and any of three numbers may be the label.
    is_code = re.compile(rf"\d+(?:$|(?:(?:{SEPARATOR}\D*)?{SEPARATOR}\d+){{2}})").match
    if not index and is_majority(is_code, [file.stem for file in words.sample_files(files)]):
        return None
    has_words, has_stems = (
        _is_label_set(values)
        and not words.is_in_timestamp(rule.pattern, files)
        and not is_majority(PERSON_WORD.search, values)
        for rule, values in ((word_rule, first_words), (stem_rule, stems))
    )
    if has_stems and (not has_words or _is_compound_label(first_words, stems)):
        return stem_rule
    return word_rule if has_words else None


def _infer_name_rule(files: Files, classes: set[str]) -> PathRule | None:
    dotted_names = extract_values(FIRST_DOT_RULE.pattern, files)
    if _is_label_set(dotted_names) and not words.is_in_timestamp(FIRST_DOT_RULE.pattern, files):
        return FIRST_DOT_RULE
    rules = list(map(words.build_word_rule, range(MAX_LABEL_WORD_INDEX + 1)))
    index = _select_position(rules, files, classes)
    rule = _infer_word_rule(files, index)
    if rule and index and len(set(extract_values(rules[0].pattern, files))) == 1:
        # A constant prefix, as in rec_walk_1, stays in the label if the classes are the same.
        prefixed_rule = _infer_word_rule(files, 0) or rule
        values = (extract_values(item.pattern, files) for item in (prefixed_rule, rule))
        return prefixed_rule if is_determined_by(*values) else rule
    if rule:
        return rule
    # A file for each class, such as lift.csv and shake.csv.
    names = [normalize_label(file.stem) for file in files]
    if (
        all(len(file.parts) == 1 for file in files)
        and all(name.isalpha() and not words.is_letter(name) for name in names)
        and (classes | words.CLASS_WORDS).intersection(names)
    ):
        return WHOLE_NAME_RULE
    return None


def _is_non_class_directory(name: str) -> bool:
    return bool(
        NON_CLASS_NAME.fullmatch(name)
        or re.fullmatch(PERSON, name, re.IGNORECASE)
        or words.TIMESTAMP.fullmatch(name)
    )


def _infer_recording_directory_rule(file_counts: Counter[str], depth: int) -> PathRule | None:
    """Return the rule for directories that each hold one recording, such as walk-2025-03-01."""
    name_pattern = rf"([^/]+?)[_. -]*(?:{words.DATE}[^/]*|(?<!\d)\d+)"
    matches = [re.fullmatch(name_pattern, name) for name in file_counts]
    labels = {match[1] for match in matches if match}
    are_recordings = max(file_counts.values()) == 1 or all(map(words.TIMESTAMP.search, file_counts))
    if are_recordings and all(matches) and 2 <= len(labels) < len(matches):
        return PathRule(
            rf"^(?:[^/]+/){{{depth}}}{name_pattern}/", "each directory without its number or date"
        )
    return None


def infer_label_rule(files: Files, expected_classes: Sequence[str] = ()) -> PathRule | None:
    """Return the rule for labels, if any fits. An empty pattern means the default layout.

    Directories come first, except those like audio, fold1 or subject7. Then come the file names.

    Raises:
        PipelineError: Two parts of the paths could hold the label.
    """
    classes, split_depth = set(map(normalize_label, expected_classes)), find_split_depth(files)
    all_count = len(files)
    files = [file for file in files if not find_background_directory(file)] or files
    parents = [remove_split_directory(file, split_depth)[0][:-1] for file in files]
    for depth in range(max(map(len, parents))):
        counts = Counter("".join(parts[depth : depth + 1]) for parts in parents)
        names = counts.keys() - {""}
        real_depth = depth + (split_depth is not None and split_depth <= depth)
        rules = [words.build_directory_rule(real_depth + offset) for offset in (0, 1)]
        rule = rules[0] if depth else TOP_DIRECTORY_RULE
        if classes.intersection(map(normalize_label, names)):
            return rule
        non_class_count = sum(counts[name] for name in names if _is_non_class_directory(name))
        if non_class_count >= words.MIN_MATCH_FRACTION * (len(files) - counts[""]):
            continue
        if len(names) > 1:
            if recording_rule := _infer_recording_directory_rule(counts, real_depth):
                return recording_rule
            rules.append(words.build_word_rule(0))
            index = _select_position(rules, files, classes, is_directory=True)
            return rules[index] if index else rule
        if counts[""]:
            break
        (name,) = names
        if depth or real_depth or len(files) < all_count or is_background_label(name):
            return rule
        # The only directory is a class, unless it wraps files that have labels.
        if any(len(parts) < 2 for parts in parents):
            return _infer_name_rule(files, classes) or rule
    return _infer_name_rule(files, classes)
