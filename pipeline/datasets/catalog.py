"""Lists a source's recordings with their labels and groups, without decoding them."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PurePosixPath

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats import hapt
from pipeline.datasets.formats.file_discovery import SensorKind
from pipeline.datasets.formats.labels import (
    BACKGROUND_DIRECTORY_NAMES,
    BACKGROUND_LABEL,
    FAULT_LABELS,
    NOISE_LABELS,
    Annotation,
    normalize_label,
)
from pipeline.datasets.formats.source_contents import (
    SourceContents,
    is_excluded,
    read_source_contents,
)
from pipeline.datasets.formats.tables import Row, read_table_rows
from pipeline.datasets.objectives import label_objective
from pipeline.datasets.target_filter import find_target_sounds, find_target_texts
from pipeline.params.sources import LayoutParams
from pipeline.params.task import DataParams
from pipeline.schemas.manifest import SPLITS, Problem, Recording, SplitName

SPLITS_BY_DIRECTORY_NAME: dict[str, tuple[SplitName, ...]] = {
    **dict.fromkeys(("train", "training"), ("train", "validation")),
    **dict.fromkeys(("val", "valid", "validation", "dev"), ("validation",)),
    **dict.fromkeys(("test", "testing"), ("test",)),
}
# The firmware replaces these with "_" when it names a directory of clips after a label.
INVALID_DIRECTORY_CHARACTERS = re.compile(r'["*/:<>?\\|]|^\.|\.$')

# A name that says what kind of files a directory holds, or which part of a dataset it is.
NON_CLASS_NAME = re.compile(
    r"(?:(?:audios?|clips?|wav(?:e?s)?|mp3s?|flac|sounds?|recordings?|rec|samples?|files?|data"
    r"|datasets?|raw|media|uploads?|csvs?|logs?|imu|sensors?|segments?|soundscapes?|all|fold|batch"
    r"|part|day|site|id|train(?:ing)?|test(?:ing)?|dev|eval|val)[\d_. -]*)+",
    re.IGNORECASE,
)


@dataclass
class Catalog:
    """The recordings that were listed, and the files that were not."""

    recordings: list[Recording] = field(default_factory=list)
    skipped_counts: Counter[str] = field(default_factory=Counter)  # by reason
    missing_files: list[str] = field(default_factory=list)  # named in a table, but absent
    problems: list[Problem] = field(default_factory=list)  # damaged rows and unused tables
    auxiliary_sources: list[str] = field(default_factory=list)


@cache
def _normalize_group(name: str) -> str:
    """Accents are removed too, because merging two different groups causes no leakage."""
    letters = unicodedata.normalize("NFKD", normalize_label(name))
    return "".join(char for char in letters if not (unicodedata.combining(char) or char == "-"))


def index_classes(class_by_label: dict[str, str]) -> dict[str, str]:
    """Key classes by normalized label, and by the firmware's directory name if that is unique."""
    directory_names = {
        label: normalize_label(INVALID_DIRECTORY_CHARACTERS.sub("_", label))
        for label in class_by_label
    }
    counts = Counter(directory_names.values())
    return {
        name: class_by_label[label] for label, name in directory_names.items() if counts[name] == 1
    } | {normalize_label(label): name for label, name in class_by_label.items()}


def _get_speech_commands_split(speaker: str) -> SplitName:
    """Apply the rule that Speech Commands publishes: 80/10/10 by a hash of the speaker's id."""
    max_hash = 2**27 - 1
    speaker_hash = int(hashlib.sha1(speaker.encode()).hexdigest(), 16) % (max_hash + 1)
    percent = speaker_hash * 100 / max_hash
    return "validation" if percent < 10 else "test" if percent < 20 else "train"


def find_split_depth(files: Sequence[PurePosixPath]) -> int | None:
    """Return the depth of the directories that are named after splits, or None if there are none.

    One such name among others is not enough, because a class may be called "train".
    """
    for depth in range(3):
        names = {file.parts[depth].casefold() for file in files if len(file.parts) > depth + 1}
        if len(names) > 2:
            names -= BACKGROUND_DIRECTORY_NAMES
        if names and (
            names <= SPLITS_BY_DIRECTORY_NAME.keys()
            or (depth == 0 and names & {"training", "testing"})
        ):
            return depth
    return None


def remove_split_directory(file: PurePosixPath, depth: int | None) -> tuple[list[str], str]:
    """Return the parts of a path without any split directory at `depth`, and its name or ""."""
    parts = list(file.parts)
    if depth is None or len(parts) <= depth + 1:
        return parts, ""
    return parts, parts.pop(depth) if parts[depth].casefold() in SPLITS_BY_DIRECTORY_NAME else ""


def find_background_directory(file: PurePosixPath) -> str:
    """Return the name of a directory in the path that is called background, or ""."""
    names = (
        name for name in file.parts[:-1] if normalize_label(name) in BACKGROUND_DIRECTORY_NAMES
    )
    return next(names, "")


def extract_match(pattern: re.Pattern[str] | None, file: PurePosixPath) -> str:
    """Return the last capture group that matches in the path, else the whole match, else ""."""
    match = pattern and pattern.search(str(file))
    return match[match.lastindex or 0] if match else ""


def _read_credits(table_path: Path, has_labels: bool) -> dict[str, Row]:
    """Rows are keyed by path without the suffix, so that a converted file keeps its row."""
    columns = {"file", "recordist", "licence", *(["label"] if has_labels else [])}
    rows = read_table_rows(table_path, columns)
    return {row["file"].rpartition(".")[0]: row for _, row in rows}


def read_transcripts(directory: Path) -> dict[str, str]:
    """Return the lower-case words of each utterance, by its file's stem.

    The transcripts are in LibriSpeech's format, whose lines are a stem and its words.
    """
    transcripts = {}
    for path in sorted(directory.rglob("*.trans.txt")):
        for line in path.read_text("utf-8-sig").splitlines():
            stem, _, text = line.partition(" ")
            transcripts[stem] = " ".join(re.findall(r"[\w']+", text.casefold()))
    return transcripts


def find_utterances_with_words(words: list[str], directory: Path) -> set[str]:
    """Return the stems of the files whose transcripts contain one of `words`."""
    transcripts = read_transcripts(directory) if words else {}
    return {
        stem
        for stem, text in transcripts.items()
        if any(f" {word.casefold()} " in f" {text} " for word in words)
    }


def _resolve_group(
    layout: LayoutParams, file: PurePosixPath, annotated_group: str, credit: Row | None
) -> str:
    if credit:
        name = credit["recordist"] or "unnamed"  # all unnamed recordists may be one person
    else:
        name = annotated_group or extract_match(layout.group_pattern, file)
    aliases = {
        _normalize_group(alias): _normalize_group(group)
        for alias, group in layout.group_aliases.items()
    }
    return aliases.get(_normalize_group(name), _normalize_group(name))


def _get_allowed_splits(layout: LayoutParams, group: str, split: str) -> tuple[SplitName, ...]:
    if layout.split_rule is None:
        return SPLITS_BY_DIRECTORY_NAME.get(split.casefold(), SPLITS)
    if group and layout.split_rule == "speech_commands":
        return (_get_speech_commands_split(group),)
    return SPLITS


class _PathLabeler:
    """Gives the label of a file for which no table states one."""

    def __init__(
        self,
        layout: LayoutParams,
        contents: SourceContents,
        split_depth: int | None,
        classes: Sequence[str],
    ) -> None:
        self.layout, self.has_manifest_labels = layout, contents.has_manifest_labels
        self.has_annotations = layout.label_files or bool(layout.label_column)
        self.stated_labels, self.annotated_directories = (
            set(map(normalize_label, classes)),
            set[str](),
        )
        for file, annotations in contents.annotations.items() if self.has_annotations else ():
            if labels := {normalize_label(item.label) for item in annotations if item.label}:
                self.stated_labels |= labels
                self.annotated_directories.add(remove_split_directory(file, split_depth)[0][0])

    def _is_class_directory(self, name: str) -> bool:
        """Beside annotated recordings, a directory such as site2 holds unlabeled ones."""
        return normalize_label(name) in self.stated_labels or not (
            name in self.annotated_directories
            or NON_CLASS_NAME.fullmatch(name)
            or re.search(r"\d", name)
        )

    def get_label(self, file: PurePosixPath, parts: list[str]) -> str:
        """Return the label or "". `parts` is the path without a split directory."""
        top, has_directory = parts[0], len(parts) > 1
        if self.layout.label:
            faults = (name for name in parts[:-1] if normalize_label(name) in FAULT_LABELS)
            return next(faults, self.layout.label)
        if self.layout.label_pattern or self.has_manifest_labels:
            if name := find_background_directory(file):
                return name
            if self.layout.label_pattern:
                return extract_match(self.layout.label_pattern, file)
            return top if has_directory and normalize_label(top) in NOISE_LABELS else ""
        if self.has_annotations:
            is_class = has_directory and self._is_class_directory(top)
            return find_background_directory(file) or (top if is_class else "")
        return top if has_directory else top.partition(".")[0]


def _list_file_recordings(
    directory: Path,
    source: str,
    layout: LayoutParams,
    kind: SensorKind,
    classes: Sequence[str],
    catalog: Catalog,
) -> Iterator[Recording]:
    """Yield a source's recordings, and add its skipped files and its problems to `catalog`.

    A file's default label is its top directory or, without one, its name up to the first dot.
    """
    contents = read_source_contents(directory, layout, kind)
    files, annotations = contents.files, contents.annotations
    catalog.skipped_counts.update(contents.skipped_counts)
    catalog.missing_files = [str(source / file) for file in sorted(annotations.keys() - set(files))]
    for file, reason in contents.problems:
        catalog.problems.append(Problem(file=str(source / file), reason=reason, kept=False))

    split_depth = find_split_depth(files)
    labeler = _PathLabeler(layout, contents, split_depth, classes)
    credits = _read_credits(layout.table, layout.table_labels) if layout.table else {}
    for file in files:
        parts, split_directory = remove_split_directory(file, split_depth)
        credit = credits.get(str(file.with_suffix(""))) if credits else None
        table_label = (credit["label"] if credit else "") if layout.table_labels else None
        for annotation in dict.fromkeys(annotations.get(file) or [Annotation(table_label)]):
            label = labeler.get_label(file, parts) if annotation.label is None else annotation.label
            group = _resolve_group(layout, file, annotation.group, credit)
            has_split = annotation.split.casefold() in SPLITS_BY_DIRECTORY_NAME
            split = annotation.split if has_split else split_directory or contents.default_split
            yield Recording(
                source=source,
                file=str(file),
                span_s=annotation.span_s,
                label=unicodedata.normalize("NFC", label.strip()),
                group=group or str(source / file),
                allowed=_get_allowed_splits(layout, group, split),
                recordist=credit["recordist"] if credit else None,
                licence=credit["licence"] if credit else None,
            )


def _list_hapt_recordings(directory: Path, source: str) -> Iterator[Recording]:
    for segment in hapt.read_activity_segments(directory):
        split = "test" if segment.subject in hapt.TEST_SUBJECTS else "train"
        yield Recording(
            source=source,
            file=str(segment.file),
            span_s=segment.span_s,
            label=segment.activity,
            group=f"subject{segment.subject}",
            allowed=SPLITS_BY_DIRECTORY_NAME[split],
        )


def list_source(
    raw_directory: Path,
    source: str,
    layout: LayoutParams,
    kind: SensorKind,
    classes: Sequence[str] = (),
) -> Catalog:
    """List the recordings of one sensor in `raw_directory / source`, with the source's labels.

    Args:
        classes: A directory with such a name labels the files in it that have no annotations.

    Raises:
        PipelineError: A table or a label file is malformed.
    """
    catalog, directory = Catalog(), raw_directory / source
    if layout.format:
        recordings = _list_hapt_recordings(directory, source)
    else:
        recordings = _list_file_recordings(directory, source, layout, kind, classes, catalog)
    for recording in recordings:
        if is_excluded(recording.file, layout.exclude):
            catalog.skipped_counts["excluded in params.yaml"] += 1
        elif not recording.label:
            catalog.skipped_counts["no label"] += 1
        else:
            catalog.recordings.append(recording)
    return catalog


def _remove_targets(catalog: Catalog, directory: Path, content: str, targets: list[str]) -> None:
    """Remove the recordings that contain a target from the catalog of an auxiliary source.

    Args:
        content: The source's `auxiliary`. Speech that has no transcript is its label, spoken.
    """
    transcripts = read_transcripts(directory) if content == "speech" else {}
    texts = [transcripts.get(Path(item.file).stem, item.label) for item in catalog.recordings]
    find_matches = find_target_texts if content == "speech" else find_target_sounds
    if matches := find_matches(set(texts), targets):
        pairs = zip(catalog.recordings, texts, strict=True)
        catalog.recordings = [recording for recording, text in pairs if text not in matches]
        catalog.skipped_counts["contains a target"] = len(texts) - len(catalog.recordings)


def _label_classes(
    catalog: Catalog, raw_directory: Path, source: str, data: DataParams
) -> list[Recording]:
    """Return the recordings of one source that have a class, and count the others in `catalog`."""
    usage, skipped_counts = data.sources[source], catalog.skipped_counts
    classes = index_classes(usage.label_map | {target: target for target in data.targets})
    if usage.auxiliary:
        _remove_targets(catalog, raw_directory / source, usage.auxiliary, data.targets)
        classes = index_classes(usage.label_map)
    if usage.negative_class is None and BACKGROUND_LABEL in data.classes:
        classes.setdefault(BACKGROUND_LABEL, BACKGROUND_LABEL)
    skipped_stems = find_utterances_with_words(usage.skip_words, raw_directory / source)
    test_only_labels = {normalize_label(label): label for label in usage.test_only_labels}
    source_labels, labeled = set(), []
    for recording in catalog.recordings:
        normalized_label = normalize_label(recording.label)
        class_name = classes.get(normalized_label, usage.negative_class)
        if class_name is None:
            skipped_counts[f"labelled '{recording.label}', which is not a target"] += 1
        elif skipped_stems and PurePosixPath(recording.file).stem in skipped_stems:
            skipped_counts[f"says one of {', '.join(usage.skip_words)}"] += 1
        else:
            source_labels.add(label := test_only_labels.get(normalized_label, recording.label))
            labeled.append(recording.model_copy(update={"label": class_name, "kind": label}))
    if unknown_labels := set(usage.test_only_labels) - source_labels:
        raise PipelineError(
            f"data.sources.{source}.test_only_labels has {sorted(unknown_labels)}, "
            "expected labels that occur in that source"
        )
    return labeled


def list_recordings(
    raw_directory: Path, data: DataParams, layouts: dict[str, LayoutParams]
) -> Catalog:
    """List the recordings of all of a task's sources, labeled with the task's classes.

    Raises:
        PipelineError: As `list_source`, or a source lacks one of its `test_only_labels`.
    """
    catalog = Catalog()
    for source, usage in data.sources.items():
        source_catalog = list_source(
            raw_directory,
            source,
            layouts[source],
            data.sensor.file_kind,
            [*data.targets, *data.normal, *usage.label_map],
        )
        if data.objective == "classification":
            catalog.recordings += _label_classes(source_catalog, raw_directory, source, data)
        else:
            catalog.recordings += label_objective(source_catalog.recordings, data, layouts[source])
        catalog.auxiliary_sources += [source] * bool(usage.auxiliary)
        catalog.skipped_counts.update(
            {f"{source}: {reason}": n for reason, n in source_catalog.skipped_counts.items()}
        )
        catalog.missing_files += source_catalog.missing_files
        catalog.problems += source_catalog.problems
    return catalog
