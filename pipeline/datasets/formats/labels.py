"""What a table or an annotation file states about a recording, or a span of it."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from itertools import pairwise
from math import inf, isfinite
from pathlib import PurePosixPath
from typing import NamedTuple

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats.readers import Span
from pipeline.datasets.formats.tables import normalize_column_name

BACKGROUND_LABEL = "background"
NO_CALL_LABEL = "nocall"  # BirdNET writes it for a recording in which it detected nothing
BACKGROUND_DIRECTORY_NAMES = {BACKGROUND_LABEL, "backgroundnoise"}
NOISE_LABELS = {"noise", "noises", "silence", "negative", "negatives", "ambient", NO_CALL_LABEL}
BACKGROUND_LABELS = {
    *BACKGROUND_DIRECTORY_NAMES,
    *NOISE_LABELS,
    "unknown",
    "other",
    "others",
    "none",
}
NORMAL_LABELS = {
    *("normal", "good", "ok", "healthy", "nominal", "baseline", "anomalyfree"),
    *("0", "0.0", "false"),
}
ANOMALY_LABELS = {"anomaly", "anomalies", "anomalous", "abnormal"}  # no class to learn
FAULT_LABELS = {
    *ANOMALY_LABELS,
    *("bad", "broken", "defect", "defective", "fault", "faults", "faulty", "failure"),
}
MISSING_VALUES = {"NA", "N/A", "NaN", "nan", "null", "NULL"}  # as R, pandas and SQL write them
CONTEXT_S = 0.15  # pads a labeled sound, and separates that padding from the background
POINT_PADDING_S = 0.5
MIN_BACKGROUND_S = 1


class Annotation(NamedTuple):
    label: str | None  # None leaves it to the file's path, and "" means unlabeled
    span_s: Span | None = None
    group: str = ""
    split: str = ""


AnnotationsByFile = dict[PurePosixPath, list[Annotation]]  # a listed file may not exist


@cache
def normalize_label(label: str) -> str:
    """Return one spelling for labels that differ only in case or spacing.

    Accents and a leading minus sign are kept: they distinguish "si" from "sí", and "5" from "-5".
    """
    return re.sub(r"[\s_]|(?<=.)-", "", unicodedata.normalize("NFKC", label.casefold()))


def is_background_label(label: str) -> bool:
    """Return whether `label` is a conventional name for a negative class."""
    return normalize_column_name(label) in BACKGROUND_LABELS


def clear_missing_value(cell: str) -> str:
    """Return `cell`, or "" if it stands for a missing value."""
    return "" if cell in MISSING_VALUES else cell


def parse_time(cell: str) -> float:
    """Parse a number, or minutes:seconds.

    Raises:
        PipelineError: It is neither, or is negative.
    """
    try:
        parts = [float(part.replace(",", ".")) for part in cell.split(":")]
        time = sum(part * 60.0**power for power, part in enumerate(reversed(parts)))
    except ValueError, OverflowError:
        time = inf
    if not (isfinite(time) and time >= 0):
        raise PipelineError(f"{cell!r} is not a time; expected a number from 0, or minutes:seconds")
    return time


def parse_span(start: str, end: str, start_unit_s: float = 1, end_unit_s: float = 1) -> Span:
    """Parse two times. An empty one is the start or the end of the recording.

    Raises:
        PipelineError: A time is malformed, or they are in the wrong order.
    """
    start_s = parse_time(start or "0") * start_unit_s
    end_s = parse_time(end) * end_unit_s if end else inf
    if end_s < start_s:
        raise PipelineError(f"the span ends at {end}, before its start at {start}")
    return start_s, end_s


def pad_event(event: Annotation) -> Annotation:
    """Widen the span of a sound by CONTEXT_S on each side, or a point by POINT_PADDING_S."""
    start_s, end_s = event.span_s or (0, inf)
    padding_s = CONTEXT_S if end_s > start_s else POINT_PADDING_S
    span_s = round(max(start_s - padding_s, 0), 6), round(end_s + padding_s, 6)
    return event._replace(span_s=span_s)


def find_background_spans(event_spans: Iterable[Span]) -> list[Span]:
    """Return the intervals of at least MIN_BACKGROUND_S that are CONTEXT_S from every event."""
    occupied_spans = [(0.0, 0.0)]
    for start_s, end_s in sorted(event_spans):
        occupied_spans.append((start_s - CONTEXT_S, max(end_s + CONTEXT_S, occupied_spans[-1][1])))
    gaps = (
        (round(previous[1], 6), round(following[0], 6))
        for previous, following in pairwise([*occupied_spans, (inf, inf)])
    )
    return [gap for gap in gaps if gap[1] - gap[0] >= MIN_BACKGROUND_S]
