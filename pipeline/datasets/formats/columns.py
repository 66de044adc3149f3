"""Interprets a sensor table's headings: what each column holds, and in which unit."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats.tables import normalize_column_name, require_utf8
from pipeline.datasets.formats.units import Quantity, format_unit_names, parse_unit

# "total" acceleration includes gravity, "linear" excludes it, and "acceleration" may be either.
# "vector" is a bare x, y or z. "channel" is any other column, of numbers or of text.
Role = Literal[
    "time", "total", "acceleration", "linear", "gravity", "gyroscope", "magnetometer",
    "vector", "channel", "skipped",
]  # fmt: skip

_ACCELERATION = "(?:acc|accl|accel|accelerometer|acceleration)"
SENSOR_PATTERNS: dict[Role, str] = {  # the sensor's name, in a heading or a file name
    "total": f"total_?{_ACCELERATION}|acceleration_?(?:with|including)_?g(?:ravity)?|gf|g_?force",
    "linear": f"(?:lin|linear|user)_?{_ACCELERATION}|acceleration_?without_?g(?:ravity)?",
    "acceleration": f"(?:accelerometer)?{_ACCELERATION}",
    "gravity": "grav|gravity",
    "gyroscope": "gyr|gyro|gyroscope|gyrorotation|rotation_?rate|angular_?(?:velocity|rate)",
    "magnetometer": "mag|magn|magnetometer|magnetic_?field",
}
ABBREVIATIONS: dict[str, Role] = {
    "a": "acceleration",
    "ac": "acceleration",
    "g": "gyroscope",
    "gy": "gyroscope",
    "w": "gyroscope",
    "": "vector",
}
TIME_PATTERNS = (  # in order of preference; an epoch is common to the files of several sensors
    "epoch?",
    "(time)?stamps?|ts",
    "(seconds|time)?elapsed(time)?",
    "(date|unix|epoch|relative|sample|logging)?time(stamp)?|t|zeit|tiempo|temps|tempo",
    "millis|micros|nanos|ms|us|secs?|(milli|micro)?seconds",
    "date",
)
ROW_NUMBER_PATTERN = r"unnamed\d+|index|idx|row|sample|"
MOTION_ROLES = {"total", "acceleration", "linear", "gravity", "gyroscope", "vector"}
ACCELERATION_ROLES: tuple[Role, ...] = ("total", "acceleration", "vector", "linear")  # best first
MAX_HEADING_LENGTH = 200


class Column(NamedTuple):
    heading: str  # as written
    name: str  # normalized, without the unit
    unit: str  # as written, or "" if it is not stated
    role: Role
    axis: str = ""  # x, y or z
    position: int = 0  # the index of its cell in a row


def replace_unprintable(text: str) -> str:
    """Replace control characters with spaces, so that a one-line message can quote `text`."""
    return "".join(char if char.isprintable() else " " for char in text)


def format_headings(columns: Sequence[Column]) -> str:
    """Return the headings as a list for a one-line message."""
    return ", ".join(column.heading for column in columns[:12]) + ", ..." * (len(columns) > 12)


def _split_name_and_unit(heading: str) -> tuple[str, str]:
    """The unit is any text in brackets, or the last words if they spell a known unit."""
    if match := re.fullmatch(r"(.[^(\[]*)[(\[](.*)[)\]]([ _]*[xyzXYZ])?", heading):
        name, unit = match[1] + (match[3] or ""), match[2].strip()
        if unit.casefold() in ("x", "y", "z"):
            return name + unit, ""
        return name, "" if normalize_column_name(unit) in ("", "na", "none") else unit
    for separator in re.finditer(r"(?<=.)(?:[ _]in |[ _/]+)|(?<=[a-z])(?=[A-Z])", heading):
        if parse_unit(unit := heading[separator.end() :]):
            return heading[: separator.start()], unit
    return heading, ""


@lru_cache(1024)  # a table may have one in each row
def identify_sensor(text: str) -> Role | None:
    """Return the sensor that `text` names, such as ACC or android.sensor.gyroscope."""
    name = re.sub("^(?:androidsensor|type)", "", normalize_column_name(text))
    roles = (role for role, pattern in SENSOR_PATTERNS.items() if re.fullmatch(pattern, name))
    return next(roles, None)


def _identify_axis(name: str, unit: str) -> tuple[Role, str]:
    name = re.sub("^(?:raw|motion)|raw$|axis", "", name)
    quantity = (known_unit := parse_unit(unit)) and known_unit.quantity
    for sensor, axis in ((name[:-1], name[-1:]), (name[1:], name[:1])):
        if axis not in ("x", "y", "z"):
            continue
        if role := identify_sensor(sensor):
            return role, axis
        if quantity == "angular velocity" and len(sensor) <= 2:
            return "gyroscope", axis
        if sensor == "g" and quantity == "acceleration":
            return "acceleration", axis
        if sensor in ABBREVIATIONS:
            return ABBREVIATIONS[sensor], axis
    return "channel", ""


@lru_cache(1024)  # the files of a dataset have the same headings
def parse_heading(heading: str) -> Column:
    """Return the column that a heading describes."""
    heading = replace_unprintable(heading[:MAX_HEADING_LENGTH]).strip()
    name, unit = _split_name_and_unit(heading)
    name = normalize_column_name(name)
    if any(re.fullmatch(pattern, name) for pattern in TIME_PATTERNS):
        unit_in_name = name.removesuffix("elapsed")
        return Column(heading, name, unit or unit_in_name * bool(parse_unit(unit_in_name)), "time")
    if re.fullmatch(ROW_NUMBER_PATTERN, name):
        return Column(heading, name, unit, "skipped")
    return Column(heading, name, unit, *_identify_axis(name, unit))


def parse_headings(headings: Sequence[str]) -> list[Column]:
    """Return the columns of a header."""
    return [parse_heading(text)._replace(position=index) for index, text in enumerate(headings)]


def has_motion_axes(columns: Sequence[Column]) -> bool:
    """Return whether at least two different axes of motion sensors are among `columns`."""
    return len({column.axis for column in columns if column.role in MOTION_ROLES}) >= 2


def apply_column_option(columns: list[Column], names: Sequence[str] | None) -> list[Column]:
    """Rename `columns` as the `columns` option says. Units that the header states remain.

    Raises:
        PipelineError: `names` does not fit the table, or contradicts its header.
    """
    if not names or (len(names) != len(columns) and has_motion_axes(columns)):
        return columns
    if len(names) != len(columns):
        raise PipelineError(
            f"unclear columns: --columns has {len(names)} names, expected {len(columns)}; "
            "`-` skips a column"
        )
    renamed = []
    for old, new in zip(columns, parse_headings(names), strict=True):
        if old.axis and new.axis != old.axis and (new.axis or new.role == "time"):
            raise PipelineError(
                f"unclear columns: --columns has {new.heading} where the header has {old.heading}"
            )
        renamed.append(new._replace(unit=old.unit or new.unit))
    return renamed


def assign_vector_role(columns: list[Column], role: Role | None) -> list[Column]:
    """Give bare x, y and z columns the sensor that the file states elsewhere."""
    return [c._replace(role=role) if role and c.role == "vector" else c for c in columns]


def find_axes(columns: Sequence[Column], role: Role) -> list[Column]:
    """Return the x, y and z columns of `role`, or [] if there is none.

    Raises:
        PipelineError: An axis is missing or repeated.
    """
    axes = sorted((column for column in columns if column.role == role), key=lambda c: c.axis)
    if [column.axis for column in axes] not in ([], ["x", "y", "z"]):
        raise PipelineError(
            f"unclear columns: expected one each of x, y and z, got {format_headings(axes)}; "
            "name the columns with --columns"
        )
    return axes


def get_stated_unit(columns: Sequence[Column], quantity: Quantity) -> float | None:
    """Return the size of the unit that the headings of one sensor state, or None.

    Raises:
        PipelineError: A unit is not a known one of `quantity`, or the units differ.
    """
    sizes = set()
    for column in (column for column in columns if column.unit):
        require_utf8(column.unit)
        if not (unit := parse_unit(column.unit)) or unit.quantity != quantity:
            raise PipelineError(
                f"unknown unit: {column.heading} is in {column.unit!r}, expected a unit of "
                f"{quantity}: {format_unit_names(quantity)}"
            )
        sizes.add(unit.size)
    if len(sizes) > 1:
        raise PipelineError(
            f"unclear columns: {format_headings(columns)} have different units, expected one"
        )
    return sizes.pop() if sizes else None
