"""Reads books and plays as chapters or scenes, and assigns those to splits without leakage."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats.file_discovery import list_files
from pipeline.datasets.splits.stratified_assignment import assign_units
from pipeline.language.ngrams import LetterNgramIndex, hash_letter_ngrams
from pipeline.params.language import TextDataParams
from pipeline.schemas.manifest import SPLITS, GroupAssignment, SplitName

TEXT_SUFFIXES = (".txt", ".text", ".md")
MAX_CORPUS_BYTES = 50_000_000  # of all the files together
MIN_HEADING_COUNT = 3
SECTION_LENGTH = 2000  # in characters, for a text with fewer headings than that
WRAPPED_LINE_LENGTHS = range(50, 101)  # a line of such a length was ended by word wrap

REPEAT_LETTER_COUNT = 50  # about twelve words
NGRAM_SAMPLING_PERIOD = 16  # one n-gram in 16 is enough to detect near-duplicates
MIN_DUPLICATE_FRACTION = 0.2  # of the shorter section's n-grams

HEADING = re.compile(r"#+ .*|(?i:chapter|scene|canto) +([IVXLC]+|\d+)\b.{0,80}")
CONTROL_CHARACTER = re.compile(r"[\0-\10\16-\33\177\ufeff\ud800-\udfff]")
SPEAKER = re.compile(r"\*\*([^*]+)\*\*")
STAGE_DIRECTION = re.compile(r"_+[^_]*_+")
GUTENBERG_START = re.compile(r"\*\*\* ?START OF TH.*")
GUTENBERG_END = re.compile(r"(?m)^End of (?:the )?Project Gutenberg|\*\*\* ?END OF TH")


class Paragraph(NamedTuple):
    text: str
    speaker: str = ""


@dataclass(frozen=True)
class Section:
    """A chapter or scene. It is never divided between splits."""

    name: str
    paragraphs: list[Paragraph]

    @property
    def text(self) -> str:
        return "".join(f"{paragraph.text}\n" for paragraph in self.paragraphs)


@dataclass(frozen=True)
class SplitAssignment:
    sections: dict[SplitName, list[Section]]
    groups: GroupAssignment
    duplicate_count: int  # near-duplicate sections, each assigned to the split of its original
    dropped_paragraphs: list[str]  # held-out repeats of an earlier split, with their section names


def normalize_speaker(name: str) -> str:
    """Return the name in the form that `Paragraph.speaker` has."""
    return " ".join(name.casefold().split())


def _normalize_text(text: str) -> str:
    """Normalize accents, spaces and line ends, and remove control characters."""
    normalized = unicodedata.normalize("NFC", CONTROL_CHARACTER.sub("", text))
    return "\n".join(" ".join(line.split()) for line in normalized.splitlines())


def _strip_gutenberg_license(text: str) -> str:
    """Every book from Project Gutenberg repeats the same header and footer."""
    if (start := GUTENBERG_START.search(text)) and (end := GUTENBERG_END.search(text, start.end())):
        return text[start.end() : end.start()]
    return text


def _read_text(path: Path) -> str:
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise PipelineError(f"{path}, line {line}: not UTF-8; save the file as UTF-8") from error
    if "\0" in text:
        raise PipelineError(f"{path} has NUL bytes, as UTF-16 does; save the file as UTF-8")
    if not (text := _normalize_text(_strip_gutenberg_license(text)).strip()):
        raise PipelineError(f"{path} has no text; add text or remove the file")
    return text


def _unwrap_lines(lines: list[str]) -> str:
    ended = (line + (" " if len(line) in WRAPPED_LINE_LENGTHS else "\n") for line in lines)
    return "".join(ended).strip()


def _split_long_paragraph(text: str) -> list[str]:
    """A whole file may be one line."""
    if len(text) <= 4 * SECTION_LENGTH:
        return [text]
    pattern = rf"(?s).{{1,{SECTION_LENGTH}}}(?:\s|$)|.{{{SECTION_LENGTH}}}"
    return [part.strip() for part in re.findall(pattern, text)]


def _parse_paragraphs(text: str) -> Iterator[Paragraph | None]:
    """Yield paragraphs, and None for each heading. Of a play, only the dialogue is kept."""
    separator = r"\n\n+" if "\n\n" in text else r"\n"
    blocks = [block.split("\n") for block in re.split(separator, text)]
    is_play = sum(bool(SPEAKER.fullmatch(lines[0])) for lines in blocks) > len(blocks) / 3
    speaker = ""
    for lines in blocks:
        if HEADING.fullmatch(lines[0]):
            yield None
            lines, speaker = lines[1:], ""
        if is_play and lines and (match := SPEAKER.fullmatch(lines[0])):
            lines, speaker = lines[1:], normalize_speaker(match[1])
        dialogue = " ".join(STAGE_DIRECTION.sub(" ", " ".join(lines)).replace("\\", "").split())
        if content := dialogue if is_play else _unwrap_lines(lines):
            yield from (Paragraph(part, speaker) for part in _split_long_paragraph(content))


def _parse_sections(file_name: str, text: str) -> list[Section]:
    paragraphs = list(_parse_paragraphs(text))
    has_headings = paragraphs.count(None) >= MIN_HEADING_COUNT
    parts: list[list[Paragraph]] = [[]]
    length = 0
    for paragraph in paragraphs:
        if paragraph is None or (length >= SECTION_LENGTH and not has_headings):
            parts.append([])
            length = 0
        if paragraph:
            parts[-1].append(paragraph)
            length += len(paragraph.text)
    numbered_parts = enumerate(filter(None, parts), 1)
    return [Section(f"{file_name}, part {number}", part) for number, part in numbered_parts]


def _list_text_files(directory: Path) -> list[Path]:
    if not directory.is_dir():
        raise PipelineError(f"{directory} is not a directory")
    paths = [directory / p for p in list_files(directory) if p.suffix.lower() in TEXT_SUFFIXES]
    if not paths:
        raise PipelineError(f"{directory} has no {' or '.join(TEXT_SUFFIXES)} files")
    if (size := sum(path.stat().st_size for path in paths)) > MAX_CORPUS_BYTES:
        raise PipelineError(
            f"{directory} has {size:,} bytes of text, expected at most {MAX_CORPUS_BYTES:,}"
        )
    return paths


def read_sections(directory: Path) -> list[Section]:
    """Return the sections of all text files under `directory`, in order of file name.

    Raises:
        PipelineError: There is no text or too much, or a file is empty or not UTF-8.
    """
    paths = _list_text_files(directory)
    names = {path: _normalize_text(path.relative_to(directory).as_posix()) for path in paths}
    paths.sort(key=names.__getitem__)
    return [section for path in paths for section in _parse_sections(names[path], _read_text(path))]


def _cluster_duplicates(sections: list[Section]) -> list[list[int]]:
    """Group the indices of sections that have much text in common, as two editions do."""
    clusters, first_section_by_hash = DisjointSet(range(len(sections))), dict[int, int]()
    ngram_counts: list[int] = []
    for index, section in enumerate(sections):
        hashes = hash_letter_ngrams(section.text, REPEAT_LETTER_COUNT)
        hashes = np.unique(hashes[hashes % NGRAM_SAMPLING_PERIOD == 0])
        ngram_counts.append(len(hashes))
        matches = Counter(first_section_by_hash.setdefault(key, index) for key in hashes.tolist())
        for other_index, match_count in matches.items():
            if match_count >= MIN_DUPLICATE_FRACTION * min(len(hashes), ngram_counts[other_index]):
                clusters.merge(index, other_index)
    return sorted(sorted(cluster) for cluster in clusters.subsets())


def _count_characters(section: Section, speakers: set[str]) -> tuple[int, int]:
    """Return the length of the whole section, and that of the lines of `speakers`."""
    spoken_count = sum(len(text) for text, speaker in section.paragraphs if speaker in speakers)
    return len(section.text), spoken_count


def _assign_clusters(
    sections: list[Section],
    clusters: list[list[int]],
    params: TextDataParams,
    previous_splits: dict[str, SplitName],
) -> dict[str, SplitName]:
    """Oversampled speakers are a separate stratum, so that some of their lines are held out."""
    speakers = set(map(normalize_speaker, params.speaker_oversampling))
    section_sizes = np.array([_count_characters(section, speakers) for section in sections], float)
    cluster_sizes = np.array([section_sizes[cluster].sum(axis=0) for cluster in clusters])
    allowed_splits = []
    for cluster in clusters:
        used_splits = {previous_splits.get(sections[index].name) for index in cluster}
        used_indices = [index for index, split in enumerate(SPLITS) if split in used_splits]
        allowed_splits.append(used_indices[:1] or [0, 1, 2])
    split = params.split
    fractions = 1 - split.validation - split.test, split.validation, split.test
    strata = cluster_sizes[:, : 1 + bool(speakers)]
    split_indices = assign_units(strata, allowed_splits, fractions, split.seed)
    return {
        sections[index].name: SPLITS[split_index]
        for cluster, split_index in zip(clusters, split_indices, strict=True)
        for index in cluster
    }


def _drop_repeats(section: Section, earlier_text: LetterNgramIndex, dropped: list[str]) -> Section:
    """Remove the paragraphs that overlap `earlier_text`, and append them to `dropped`."""
    kept = []
    masks = earlier_text.mark_overlap([paragraph.text for paragraph in section.paragraphs])
    for paragraph, mask in zip(section.paragraphs, masks, strict=True):
        if mask.any():
            dropped.append(f"{section.name}: {paragraph.text[:80]}")
        else:
            kept.append(paragraph)
    return replace(section, paragraphs=kept)


def split_sections(
    sections: list[Section], params: TextDataParams, previous: GroupAssignment | None
) -> SplitAssignment:
    """Assign sections to splits, so that no held-out passage also occurs in training.

    Args:
        previous: The last assignment. Its sections keep their splits, unless `params.split` has
            changed or a split would be empty.

    Raises:
        PipelineError: There is too little distinct text, or an oversampled speaker has no lines.
    """
    speakers = {paragraph.speaker for section in sections for paragraph in section.paragraphs}
    for name in params.speaker_oversampling:
        if normalize_speaker(name) not in speakers:
            raise PipelineError(
                f"data.speaker_oversampling names {name}, who has no lines; "
                "a speech starts with its speaker alone on a line, as **NAME**"
            )
    clusters = _cluster_duplicates(sections)
    if len(clusters) < len(SPLITS):
        raise PipelineError(
            f"too little text to split: expected at least {len(SPLITS)} distinct sections, "
            f"got {len(clusters)}"
        )
    previous_splits = previous.splits if previous and previous.params == params.split else {}
    splits = _assign_clusters(sections, clusters, params, previous_splits)

    sections_by_split, dropped = dict[SplitName, list[Section]](), list[str]()
    for split in SPLITS:
        members = [section for section in sections if splits[section.name] == split]
        if sections_by_split:
            texts = [section.text for section in chain(*sections_by_split.values())]
            earlier_text = LetterNgramIndex(texts, REPEAT_LETTER_COUNT)
            members = [_drop_repeats(section, earlier_text, dropped) for section in members]
        sections_by_split[split] = [section for section in members if section.paragraphs]
        if not sections_by_split[split]:
            if previous_splits:
                return split_sections(sections, params, None)
            raise PipelineError(
                f"the {split} split is empty after removing repeated paragraphs; add more text"
            )
    all_splits = dict(sorted((previous_splits | splits).items()))
    groups = GroupAssignment(params=params.split, splits=all_splits)
    return SplitAssignment(sections_by_split, groups, len(sections) - len(clusters), dropped)
