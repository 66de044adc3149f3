"""The stored records of a task's recordings: the manifest, its audit, its splits and a summary."""

from pathlib import Path, PurePosixPath
from typing import Literal, Self, get_args

from pydantic import Field, field_validator

from pipeline.common.errors import PipelineError
from pipeline.params.sources import Credit
from pipeline.params.task import DataParams, SplitParams
from pipeline.schemas.base import Record
from pipeline.schemas.provenance import RecordingDigests

SplitName = Literal["train", "validation", "test"]
SPLITS: tuple[SplitName, ...] = get_args(SplitName)


class Recording(Record):
    """A labeled file, or a labeled span of one."""

    source: str
    file: str  # relative to the source's directory
    span_s: tuple[float, float] | None = None  # None for the whole file
    label: str  # one of the task's classes
    kind: str = ""  # the label in the source, such as the word of a negative clip
    group: str  # the speaker, recordist or session, which is never divided between splits
    allowed: tuple[SplitName, ...] = SPLITS  # fewer if the source has a predefined split
    split: SplitName | None = None
    recordist: str | None = None
    licence: str | None = None
    seconds: float = 0
    level_db: float = 0  # RMS about the mean, relative to int16 full scale
    digest: str = ""  # of the samples, so that a changed file changes the manifest

    @field_validator("file")
    @classmethod
    def _require_utf8(cls, file: str) -> str:
        if file.encode(errors="replace").decode() != file:
            raise PipelineError(f"the file name {file!r} is not UTF-8; rename the file")
        return file

    @property
    def relative_path(self) -> str:
        """The file's path relative to data/raw."""
        return str(PurePosixPath(self.source, self.file))

    @property
    def has_explicit_group(self) -> bool:
        """Whether a table or the path names the group. Otherwise the file is its group."""
        return self.group != self.relative_path

    @property
    def name(self) -> str:
        return self.relative_path + (f" at {self.span_s[0]:.12g} s" if self.span_s else "")

    def is_usable_in_split(self, data: DataParams) -> bool:
        """Return False for a test-only label outside the test split."""
        return self.split == "test" or self.kind not in data.sources[self.source].test_only_labels

    def get_path(self, raw_directory: Path) -> Path:
        return raw_directory / self.source / self.file


class Manifest(Record):
    """The usable recordings of a task, and the sets of their names that are related."""

    recordings: list[Recording]
    duplicates: list[list[str]]  # the same content
    overlapping: list[list[str]] = Field(default_factory=list)  # some samples in common
    alike: list[list[str]] = Field(default_factory=list)  # probably from one session
    # Those of `alike` that have strong evidence, and whole classes that seem to be one session.
    sessions: list[list[str]] = Field(default_factory=list)
    # The files whose groups may be in different splits, such as a table with a subject column.
    divisible_paths: list[str] = Field(default_factory=list)
    auxiliary_sources: list[str] = Field(default_factory=list)  # public sources of negatives
    unusable: int = 0  # the number of recordings that were skipped as unreadable or silent

    @property
    def primary_recordings(self) -> list[Recording]:
        """The recordings that are not from an auxiliary source."""
        return [item for item in self.recordings if item.source not in self.auxiliary_sources]

    def select(self, recordings: list[Recording]) -> Self:
        """Return a copy with only `recordings`, and only the relations among them."""
        selected_names = {recording.name for recording in recordings}
        relations = {
            field: [
                remaining
                for names in getattr(self, field)
                if len(remaining := [name for name in names if name in selected_names]) > 1
            ]
            for field in ("duplicates", "overlapping", "alike", "sessions")
        }
        return self.model_copy(update={"recordings": recordings, **relations})


class Problem(Record):
    """A defect of one recording."""

    file: str
    reason: str  # any text before a colon is the category
    kept: bool  # whether the recording is used despite it
    label: str | None = None  # of the recording, if the defect is in its content

    @property
    def is_unusable_recording(self) -> bool:
        return self.label is not None and not self.kept


class Audit(Record):
    """The result of checking a task's recordings."""

    files: int
    classes: dict[str, int]  # the number of usable recordings, by class
    left_out: dict[str, int]  # the number of skipped files, by reason
    problems: list[Problem]
    duplicates: list[list[str]]
    unusable: int
    leaking: int  # the number of recordings linked to one in a later predefined split
    one_sitting: list[str]  # the classes whose clips all seem to come from one session


class GroupAssignment(Record):
    """The split of each group, and the parameters under which it was assigned."""

    params: SplitParams
    splits: dict[str, SplitName]
    digests: RecordingDigests | None = None  # of the recordings in use; None in earlier releases


class FoldAssignment(Record):
    """The split of each recording in one cross-validation fold."""

    splits: dict[str, SplitName]  # by recording name


class ClassSize(Record):
    """The size of one class in one split."""

    recordings: int
    groups: int
    minutes: float


class SourceSummary(Record):
    """The attribution of the recordings that a task uses from one source."""

    credit: Credit
    recordings: int
    recordists: list[str]
    licences: dict[str, int]  # the number of recordings by license, if the source has several


class DataSummary(Record):
    """A model's training data: the part of the manifest that is small enough to commit."""

    classes: dict[str, dict[SplitName, ClassSize]]
    sources: dict[str, SourceSummary]
    unusable: int
    duplicates: int
    # By class, why its test recordings are not from groups that training never saw.
    not_held_out: dict[str, str] = Field(default_factory=dict)
    not_measured: list[str] = Field(default_factory=list)  # what the test cannot show, and why

    @property
    def synthetic_sources(self) -> list[str]:
        return [name for name, source in self.sources.items() if source.credit.synthetic]
