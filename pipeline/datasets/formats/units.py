"""The units of time, acceleration and angular velocity, in the spellings of loggers and apps."""

import re
import unicodedata
from collections.abc import Sequence
from math import degrees
from typing import Literal, NamedTuple

from pipeline.common.errors import PipelineError

GRAVITY_M_S2 = 9.80665
Quantity = Literal["time", "acceleration", "angular velocity"]

_SECOND = "(?:s|secs?|seconds?)"
_PER_SECOND = f"(?:per|p)?{_SECOND}1?"  # the 1 is what remains of an exponent of -1
_PER_SECOND_SQUARED = f"(?:per|p)?{_SECOND}(?:2|squared|{_PER_SECOND})"


class Unit(NamedTuple):
    quantity: Quantity
    size: float  # in ms, m/s² or deg/s
    pattern: str  # of its spellings, without punctuation


UNITS = {
    "s": Unit("time", 1e3, _SECOND),
    "ms": Unit("time", 1.0, f"(?:m|milli){_SECOND}"),
    "us": Unit("time", 1e-3, f"(?:u|μ|micro){_SECOND}"),
    "ns": Unit("time", 1e-6, f"(?:n|nano){_SECOND}"),
    "min": Unit("time", 6e4, "min(?:ute)?s?"),
    "h": Unit("time", 3.6e6, "h|hours?"),
    "m/s^2": Unit("acceleration", 1.0, f"(?:m|meters?|metres?){_PER_SECOND_SQUARED}"),
    "cm/s^2": Unit("acceleration", 0.01, f"cm{_PER_SECOND_SQUARED}"),
    "ft/s^2": Unit("acceleration", 0.3048, f"ft{_PER_SECOND_SQUARED}"),
    "g": Unit("acceleration", GRAVITY_M_S2, "gs?|gforce"),
    "mg": Unit("acceleration", GRAVITY_M_S2 / 1000, "mg|millig"),
    "deg/s": Unit("angular velocity", 1.0, f"(?:d|deg|degrees?){_PER_SECOND}"),
    "rad/s": Unit("angular velocity", degrees(1), f"rps|rad(?:ians?)?{_PER_SECOND}"),
    "mdps": Unit("angular velocity", 1e-3, f"m(?:d|deg){_PER_SECOND}"),
    "rpm": Unit("angular velocity", 6.0, "rpm"),
}


def parse_unit(text: str) -> Unit | None:
    """Return the unit that `text` spells, or None if it is unknown."""
    spelling = unicodedata.normalize("NFKC", re.sub("[°º˚]", "deg", text)).casefold()
    spelling = re.sub(r"[\W_]", "", spelling)
    return next((unit for unit in UNITS.values() if re.fullmatch(unit.pattern, spelling)), None)


def format_unit_names(quantity: Quantity | None = None) -> str:
    """Return the names of the units of `quantity`, or of all units."""
    return ", ".join(name for name, unit in UNITS.items() if quantity in (None, unit.quantity))


def parse_unit_option(unit_names: Sequence[str]) -> dict[Quantity, float]:
    """Return the size of each unit of the `units` option, by its quantity.

    Raises:
        PipelineError: A unit is unknown, or two units are of one quantity.
    """
    sizes: dict[Quantity, float] = {}
    for name in unit_names:
        if not (unit := parse_unit(name)):
            raise PipelineError(
                f"unknown unit: --units has {name!r}, expected any of {format_unit_names()}"
            )
        if sizes.setdefault(unit.quantity, unit.size) != unit.size:
            raise PipelineError(f"--units has several units of {unit.quantity}, expected one")
    return sizes


def omit_overridden_units(default_names: Sequence[str], given_names: Sequence[str]) -> list[str]:
    """Return the default units of the quantities that none of `given_names` measures."""
    given_quantities = parse_unit_option(given_names).keys()
    return [
        name for name in default_names if given_quantities.isdisjoint(parse_unit_option([name]))
    ]
