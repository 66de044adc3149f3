"""The options that several `tinyml` commands take."""

from math import inf
from typing import Annotated

from typer import BadParameter, Option


def _require_positive_finite(value: float | None) -> float | None:
    if value is not None and not 0 < value < inf:
        raise BadParameter(f"got {value:g}, expected a positive finite number")
    return value


JsonOption = Annotated[bool, Option("--json", help="Print only JSON on standard output.")]
RateOption = Annotated[
    float | None,
    Option(help="The rate of tables with no time column.", callback=_require_positive_finite),
]
ColumnsOption = Annotated[
    str | None, Option(help="What each column of a table holds, as in time,acc_x,acc_y,acc_z.")
]
UnitsOption = Annotated[
    str | None, Option(help="Units that a table does not state, as in g,rad/s,ms.")
]
LabelColumnOption = Annotated[str | None, Option(help="The column that holds the label.")]
GroupColumnOption = Annotated[str | None, Option(help="The column that holds the group.")]
LabelPatternOption = Annotated[
    str | None, Option(help="A regular expression that finds a file's label in its path.")
]
GroupOption = Annotated[
    str | None, Option(help="A regular expression that finds a file's group, or `file`.")
]
ExcludeOption = Annotated[
    list[str] | None, Option(help="A glob pattern of files to skip. May repeat.")
]


def split_list(text: str | None) -> list[str]:
    """Return the items of a comma-separated option."""
    return [item.strip() for item in text.split(",")] if text else []
