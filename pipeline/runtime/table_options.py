"""Combines a caller's options for sensor tables with those that a project stores."""

import filecmp
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from math import inf
from numbers import Real
from pathlib import Path
from typing import NamedTuple, Self

from pipeline.common.errors import PipelineError
from pipeline.common.paths import PARAMS_PATH, RAW_DIRECTORY
from pipeline.datasets.formats.file_discovery import list_files
from pipeline.datasets.formats.units import omit_overridden_units
from pipeline.params.sources import DEFAULT_LAYOUT, LayoutParams
from pipeline.params.task import load_params


class StoredOptions(NamedTuple):
    """The layouts of the files whose source has a rate, columns or units in params.yaml.

    Another file may be from a logger with another rate or unit, so they do not apply to it.
    """

    files_by_name: dict[str, list[tuple[Path, LayoutParams]]]

    @classmethod
    def load(cls, project_directory: Path, task: str) -> Self:
        """Index the sources of `task`. An exported model also runs without a valid params.yaml."""
        files_by_name = defaultdict(list)
        with suppress(PipelineError, OSError):
            params = load_params(project_directory / PARAMS_PATH)
            for source in params.get_task(task).data.sources:
                layout = params.sources[source].layout
                if layout.rate_hz or layout.columns or layout.units:
                    directory = project_directory.absolute() / RAW_DIRECTORY / source
                    for file in list_files(directory):
                        files_by_name[file.name].append((directory / file, layout))
        return cls(dict(files_by_name))

    def find_layout(self, path: Path) -> LayoutParams | None:
        """Return the layout of the source that has a file with the name and content of `path`."""
        for source_path, layout in self.files_by_name.get(path.name, ()):
            with suppress(OSError):
                if filecmp.cmp(path, source_path, shallow=False):
                    return layout
        return None


def build_layout(
    stored: LayoutParams | None,
    rate_hz: float | None,
    columns: Sequence[str] | None,
    units: Sequence[str] | None,
) -> LayoutParams:
    """Return `stored`, with each option that the caller gives in place of its own.

    Raises:
        PipelineError: An option is invalid.
    """
    if rate_hz is not None and not (isinstance(rate_hz, Real) and 0 < rate_hz < inf):
        raise PipelineError(f"rate_hz is {rate_hz!r}, expected a positive number")
    for name, items in (("columns", columns), ("units", units)):
        if isinstance(items, str) or not all(isinstance(item, str) for item in items or ()):
            raise PipelineError(f"{name} is {items!r}, expected a list of strings")
    layout, units = stored or DEFAULT_LAYOUT, units or ()
    return LayoutParams(
        rate_hz=rate_hz or layout.rate_hz,
        columns=list(columns) if columns else layout.columns,
        units=[*omit_overridden_units(layout.units, units), *units],
        label_column=layout.label_column,
        group_column=layout.group_column,
    )
