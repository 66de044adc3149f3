"""Converts the options that describe a dataset into keys of a source's `layout` block."""

import re
from collections.abc import Sequence
from math import inf
from numbers import Real
from typing import Any, TypedDict

from pipeline.common.errors import PipelineError

TABLE_KEYS = {"rate_hz", "columns", "units"}  # they apply only to sensor tables


class LayoutOptions(TypedDict, total=False):
    """The keyword arguments of `build_layout_overrides`."""

    rate_hz: float | None
    columns: Sequence[str] | None
    units: Sequence[str] | None
    label_column: str | None
    group_column: str | None
    label_pattern: str | None
    group: str | None
    exclude: Sequence[str] | None


def require_lists(**arguments: Sequence[str] | None) -> None:
    """Raise PipelineError if an argument is a string, which would be read as a list of letters."""
    for name, values in arguments.items():
        if isinstance(values, str):
            raise PipelineError(f"{name} is the string {values!r}, expected a list of strings")


def _require_valid_pattern(option: str, pattern: str | None) -> None:
    try:
        re.compile(pattern or "")
    except re.error as error:
        raise PipelineError(
            f"{option} is {pattern!r}, expected a regular expression: {error}"
        ) from error


def build_layout_overrides(
    *,
    rate_hz: float | None = None,
    columns: Sequence[str] | None = None,
    units: Sequence[str] | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    label_pattern: str | None = None,
    group: str | None = None,
    exclude: Sequence[str] | None = None,
) -> dict[str, Any]:
    """Return the `LayoutParams` keys of the options that are given.

    Args:
        group: A regular expression that finds a file's group in its path, or "file".

    Raises:
        PipelineError: An option is invalid, or two options conflict.
    """
    require_lists(columns=columns, units=units, exclude=exclude)
    if rate_hz is not None and not (isinstance(rate_hz, Real) and 0 < rate_hz < inf):
        raise PipelineError(f"rate_hz is {rate_hz!r}, expected a positive finite number")
    if group and group_column:
        raise PipelineError("give only one of --group and --group-column")
    _require_valid_pattern("--group", group)
    _require_valid_pattern("--label-pattern", label_pattern)
    options = {
        "rate_hz": float(rate_hz or 0),
        "columns": list(columns or ()),
        "units": list(units or ()),
        "label_column": label_column,
        "group_column": group_column,
        "label_pattern": label_pattern,
        "group_pattern": group,
        "exclude": list(exclude or ()),
    }
    overrides: dict[str, Any] = {key: value for key, value in options.items() if value}
    if group == "file":
        overrides |= {"group_pattern": None, "group_by_file": True}
    return overrides
