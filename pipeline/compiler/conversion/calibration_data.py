"""Reads the samples that calibrate a model, from a .npy, .npz or .csv file."""

import math
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.common.errors import PipelineError
from pipeline.compiler.shapes import Shape
from pipeline.datasets.formats.cells import parse_number
from pipeline.datasets.formats.table_headers import SAMPLE_ROW_COUNT, find_table_header
from pipeline.datasets.formats.tables import read_text_lines

MAX_SAMPLE_COUNT = 1000
type Arrays = dict[str, NDArray[Any]]
type Samples = list[NDArray[np.float32]]  # for each input, [sample, *its shape]


def _read_table(path: Path) -> NDArray[np.float64]:
    """Return the numbers [row, column] under the header, if there is one."""
    texts = (line.rstrip(",; \t\r\n") for line in read_text_lines(path))
    lines = [(number, text) for number, text in enumerate(texts, 1) if text]
    header = find_table_header([line for _, line in lines[:SAMPLE_ROW_COUNT]])
    rows, column_count = list[list[float]](), len(header.headings)
    for number, line in lines[0 if header.line_index is None else header.line_index + 1 :]:
        if line.startswith("# "):
            continue
        cells = header.split_row(line)
        if len(cells) != column_count:
            raise PipelineError(f"line {number} has {len(cells)} values, expected {column_count}")
        try:
            rows.append([*map(parse_number, cells)])
        except ValueError as error:
            raise PipelineError(f"line {number}: {error}") from error
    return np.array(rows).reshape(-1, column_count)


def _read_numpy_file(path: Path) -> Arrays:
    try:
        content = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(content, np.ndarray):
            return {"arr_0": content}
        with content:
            return {name: np.asarray(content[name]) for name in content}
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise PipelineError(
            "it is corrupt or holds pickled objects, which are never loaded: "
            "save arrays of numbers with numpy.save or numpy.savez"
        ) from error


def _has_sample_shape(array: NDArray[Any], shape: Shape) -> bool:
    sizes = [size for size in array.shape[1:] if size != 1]
    return array.ndim > 0 and sizes == [size for size in shape if size != 1]


def _format_expected_shape(shape: Shape) -> str:
    return f"[{', '.join(map(str, ('samples', *shape[shape[:1] == (1,) :])))}]"


def _match_arrays(arrays: Arrays, shapes: Mapping[str, Shape]) -> list[NDArray[Any]]:
    """Return each input's array: by name, by position, or as the only one of its shape."""
    for names in (list(shapes), [f"arr_{index}" for index in range(len(shapes))]):
        if arrays.keys() >= set(names):
            return [arrays[name] for name in names]
    matches = [
        [name for name, array in arrays.items() if _has_sample_shape(array, shape)]
        for shape in shapes.values()
    ]
    if all(len(names) == 1 for names in matches) and len({*map(tuple, matches)}) == len(shapes):
        return [arrays[name] for (name,) in matches]
    actual = ", ".join(f"{name!r} {list(array.shape)}" for name, array in arrays.items())
    expected = ", ".join(f"{name!r} {_format_expected_shape(s)}" for name, s in shapes.items())
    raise PipelineError(f"it has the arrays {actual or '(none)'}, expected a .npz with {expected}")


def _select_samples(arrays: list[NDArray[Any]], shapes: Mapping[str, Shape]) -> Samples:
    for array, (name, shape) in zip(arrays, shapes.items(), strict=True):
        if array.dtype.kind not in "biuf":
            raise PipelineError(f"the data for {name!r} is {array.dtype}, expected real numbers")
        if not (_has_sample_shape(array, shape) and len(array)):
            raise PipelineError(
                f"the data for {name!r} has the shape {list(array.shape)}, "
                f"expected {_format_expected_shape(shape)} with at least one sample"
            )
    if len(set(counts := [*map(len, arrays)])) > 1:
        raise PipelineError(f"its arrays have {counts} samples, expected equal numbers")
    indices = np.sort(np.random.default_rng(0).permutation(counts[0])[:MAX_SAMPLE_COUNT])
    samples = []
    for array, (name, shape) in zip(arrays, shapes.items(), strict=True):
        with np.errstate(over="ignore"):
            values = np.asarray(array[indices], np.float32).reshape(len(indices), -1)
        if len(invalid := indices[~np.isfinite(values).all(1)]):
            raise PipelineError(f"the sample at index {invalid[0]} of {name!r} has NaN or infinity")
        if values.min() == values.max():
            raise PipelineError(
                f"every value of {name!r} is {values.min():g}, expected real inputs"
            )
        samples.append(values.reshape(-1, *shape))
    return samples


def _read_table_arrays(path: Path, shapes: Mapping[str, Shape]) -> list[NDArray[Any]]:
    table, (shape, *others) = _read_table(path), shapes.values()
    if others:
        raise PipelineError(f"the model has {len(shapes)} inputs, so expected a .npz file")
    if table.shape[1] != math.prod(shape):
        raise PipelineError(
            f"it has {table.shape[1]} columns, expected {math.prod(shape)}: one flattened sample "
            "per row, with no label, time or index"
        )
    return [table.reshape(-1, *shape)]


def read_calibration_samples(path: Path, shapes: Mapping[str, Shape]) -> Samples:
    """Return all samples, or a fixed random choice of MAX_SAMPLE_COUNT, in the file's order.

    Args:
        shapes: The shape of each input of the model, by name.

    Raises:
        PipelineError: The file is malformed, or its data does not suit the inputs.
    """
    try:
        match path.suffix.lower():
            case ".npy" | ".npz":
                arrays = _match_arrays(_read_numpy_file(path), shapes)
            case ".csv":
                arrays = _read_table_arrays(path, shapes)
            case _:
                raise PipelineError("expected a .npy, .npz or .csv file")
        return _select_samples(arrays, shapes)
    except PipelineError as error:
        raise PipelineError(f"the calibration data {path}: {error}") from error
