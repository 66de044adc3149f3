"""Reads Edge Impulse recordings, in JSON or CBOR."""

import json
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cbor2
import numpy as np
from numpy.typing import NDArray

from pipeline.common.errors import PipelineError
from pipeline.common.files import read_limited_bytes
from pipeline.datasets.formats.columns import replace_unprintable

SUFFIXES = {".json", ".cbor"}
PARSE_ERRORS = (ValueError, LookupError, TypeError, OverflowError, RecursionError, cbor2.CBORError)
_parse_cbor = partial(cbor2.loads, value_sharing=False)  # shared values can expand exponentially


class Payload(NamedTuple):
    headings: list[str]  # each column's name, with its unit in brackets
    interval_ms: float
    values: NDArray[np.float64]  # [row, column]


def read_payload(path: Path) -> Payload:
    """Return the columns and samples of a recording.

    Raises:
        PipelineError: The file is too large or malformed. The caller adds the file's name.
    """
    parse_content = _parse_cbor if path.suffix.lower() == ".cbor" else json.loads
    try:
        payload = parse_content(read_limited_bytes(path))["payload"]
        headings = [
            replace_unprintable(f"{sensor['name']} ({sensor.get('units', '')})")
            for sensor in payload["sensors"]
        ]
        values = np.array(payload["values"], np.float64)
        interval_ms = float(payload["interval_ms"])
        values = values.reshape(len(values), len(headings))
    except PARSE_ERRORS as error:
        raise PipelineError(f"not an Edge Impulse recording: {error!r}") from error
    if not (values.size and np.isfinite(values).all()):
        raise PipelineError("payload.values must have at least one row, and only finite numbers")
    if not 0.001 < interval_ms < 1000:
        raise PipelineError(f"payload.interval_ms is {interval_ms:g}, expected 0.001 to 1000")
    return Payload(headings, interval_ms, values)
