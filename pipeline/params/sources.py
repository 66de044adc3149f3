"""The `sources` block: where recordings come from, and how a source's directory is laid out."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from pipeline.params.base import ParamsBlock, Sha256


class ArchiveDownload(ParamsBlock):
    """A zip or tar file."""

    url: str
    sha256: Sha256 | None  # null if none is published
    archive_subdirectory: str = ""  # it becomes the source's directory


class TableDownload(ParamsBlock):
    """A CSV file with a row per recording, and at least the columns file, url and sha256."""

    table: Path


class XenoCantoDownload(ParamsBlock):
    """Recordings of each species from Xeno-canto."""

    species: dict[str, str]  # the scientific or English name, by label
    lock_file: Path  # lists the selected recordings, so that a rerun downloads the same ones
    recordings_per_species: Annotated[int, Field(ge=3, le=2000)] = 60
    tags: str = "q:A len:5-120"  # Xeno-canto's search tags
    api: str = "https://xeno-canto.org/api/3/recordings"


class GeneratedSource(ParamsBlock):
    """Synthetic everyday noises, or phrases and their hard negatives in many voices."""

    generate: Literal["noise"] | Annotated[list[str], Field(min_length=1)]


class LayoutParams(ParamsBlock):
    """How to find each file's label and group. By default they are its directory and itself."""

    label: str | None = None  # of every file, unless a table or a directory calls it a fault
    label_pattern: re.Pattern[str] | None = None  # its last capture group, in the file's path
    group_pattern: re.Pattern[str] | None = None  # likewise
    manifest: str | list[str] | None = None  # tables in the source with a row per file or span
    ignore_times: bool = False  # a manifest's times refer to the clips' source recordings
    label_files: bool = False  # read the labels of Audacity, Raven and BirdNET in the source
    table: Path | None = None  # a CSV file with the columns file, recordist and licence
    table_labels: bool = False  # `table` also has the column label; unlisted files are skipped
    group_aliases: dict[str, str] = Field(default_factory=dict)  # a group, by another spelling
    group_by_similarity: bool = False  # also group clips that seem to be cut from one recording
    # The dataset's published split; or `resplit`, which ignores directories named for splits.
    split_rule: Literal["speech_commands", "resplit"] | None = None
    on_leakage: Literal["stop", "drop"] = "stop"  # for files that leak across the source's split
    format: Literal["hapt"] | None = None  # a dataset whose files state labels, groups and split
    exclude: list[str] = Field(default_factory=list)  # glob patterns of files to skip
    group_by_file: bool = False  # ignore stated groups, so that test metrics are not held out
    block_s: PositiveFloat | None = None  # cut recordings into groups this long; not held out
    label_column: str | None = None  # of a manifest, an annotation table or a sensor table
    group_column: str | None = None  # likewise
    rate_hz: PositiveFloat | None = None  # of sensor tables that have no time column
    columns: list[str] | None = None  # what each column of a sensor table holds; "-" skips one
    units: list[str] = Field(default_factory=list)  # those that a sensor table does not state

    @model_validator(mode="after")
    def _require_table(self) -> Self:
        if self.table_labels and not self.table:
            raise ValueError("table_labels needs a table")
        return self


DEFAULT_LAYOUT = LayoutParams()


class Credit(ParamsBlock):
    """The attribution in the model card."""

    by: str
    licence: str
    synthetic: bool = False


class SourceParams(ParamsBlock):
    """One source. Without `download`, the user fills its directory."""

    download: ArchiveDownload | TableDownload | XenoCantoDownload | GeneratedSource | None = None
    layout: LayoutParams = DEFAULT_LAYOUT
    credit: Credit
