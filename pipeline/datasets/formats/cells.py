"""Splits a sensor table's lines into cells, and converts cells to numbers and times."""

import csv
import re
from datetime import UTC, datetime

DAY_MS = 86_400_000
# Groups: year, month, day, hours, minutes, seconds, fraction, and a time zone or am/pm.
DATE_TIME = re.compile(
    r"(\d{4})[-/](\d\d?)[-/](\d\d?)[T _]+(\d\d?)[:.](\d\d?)(?:[:.](\d\d?)(?:[.,:](\d+))?)? ?(.*)"
)
TIME_OF_DAY = re.compile(
    r"(?<![\d:])(\d{1,9}):(\d\d?)(?::(\d\d?))?(?:[.,:](\d{1,9}))? ?([ap]m)?$", re.IGNORECASE
)


def split_cells(line: str, delimiter: str) -> list[str]:
    """Return the cells of one line. A stray quote cannot affect the following lines."""
    if '"' in line and "\r" not in (line := line.rstrip("\r\n")):
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return line.split(None if delimiter == " " else delimiter)


def parse_number(cell: str) -> float:
    """Parse a number that may have a decimal comma, a typographic minus or a row's final `;`."""
    return float(cell.rstrip("; \r\n").replace(",", ".").replace("\N{MINUS SIGN}", "-"))


def is_number(cell: str) -> bool:
    """Return whether `parse_number` accepts `cell`."""
    try:
        parse_number(cell)
    except ValueError:
        return False
    return True


def is_clock_time(cell: str) -> bool:
    """Return whether `cell` is a time of day, with or without a date."""
    return bool(DATE_TIME.fullmatch(cell := cell.strip()) or TIME_OF_DAY.search(cell))


def _to_24_hours(hours: int, suffix: str | None) -> int:
    suffix = (suffix or "").casefold()
    return hours % 12 + 12 * (suffix == "pm") if suffix in ("am", "pm") else hours


class ClockParser:
    """Converts successive dates and times to ms, and raises ValueError for other text.

    Only their differences matter. So if a date does not start with its year, where 01/02 could be
    either month, only the time of day is read, and it is unwrapped at midnight.
    """

    def __init__(self) -> None:
        self.previous_ms: float | None = None

    def __call__(self, cell: str) -> float:
        if match := DATE_TIME.fullmatch(cell := cell.strip()):
            return self._parse_date_time(cell, match)
        if not (match := TIME_OF_DAY.search(cell)):
            raise ValueError(cell)
        hours, minutes, seconds, fraction, suffix = match.groups()
        if seconds is None and (fraction or not (match.start() or suffix)):
            hours, minutes, seconds = "0", hours, minutes  # a stopwatch's mm:ss
        whole_s = 3600 * _to_24_hours(int(hours), suffix) + 60 * int(minutes)
        time_ms = 1000 * (whole_s + float(f"{seconds or 0}.{fraction or 0}"))
        if self.previous_ms is not None:
            time_ms += DAY_MS * round((self.previous_ms - time_ms) / DAY_MS)
        self.previous_ms = time_ms
        return time_ms

    @staticmethod
    def _parse_date_time(cell: str, match: re.Match[str]) -> float:
        try:
            date = datetime.fromisoformat(cell if cell[13:14] == ":" else "")
        except ValueError:
            year, month, day, hours, minutes, seconds, fraction, suffix = match.groups("0")
            zone = "" if suffix.casefold() in ("am", "pm", "utc") else suffix
            date = datetime.fromisoformat(
                f"{year}-{month:0>2}-{day:0>2}T{_to_24_hours(int(hours), suffix):02}:"
                f"{minutes:0>2}:{seconds:0>2}.{fraction}{zone}"
            )
        return 1000 * date.replace(tzinfo=date.tzinfo or UTC).timestamp()
