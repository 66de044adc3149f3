"""The samples that `tinyml compile --calibration` reads."""

import pickle

import numpy as np
import pytest

from pipeline.common.errors import PipelineError
from pipeline.compiler.conversion.calibration_data import read_calibration_samples

IMAGES, VECTORS = np.arange(24).reshape(4, 3, 2), np.arange(20).reshape(4, 5) / 8
ONE_INPUT = {"image": (1, 3, 2, 1)}
TWO_INPUTS = ONE_INPUT | {"vector": (1, 5)}
TABLE = "".join(",".join(map(str, image.flat)) + "\n" for image in IMAGES)


def write_data(directory, content):
    if isinstance(content, dict):
        np.savez(path := directory / "data.npz", **content)
    elif isinstance(content, np.ndarray):
        np.save(path := directory / "data.npy", content)
    elif isinstance(content, bytes):
        (path := directory / "data.npy").write_bytes(content)
    else:
        (path := directory / "data.csv").write_text(content)
    return path


@pytest.mark.parametrize(
    ("content", "shapes"),
    [
        (IMAGES, ONE_INPUT),
        (np.asfortranarray(IMAGES, ">f8")[:, None], ONE_INPUT),
        ({"x": IMAGES, "y": np.arange(4)}, ONE_INPUT),
        ({"vector": VECTORS, "other": IMAGES + 1, "image": IMAGES}, TWO_INPUTS),
        ({"arr_1": VECTORS, "arr_0": IMAGES}, TWO_INPUTS),
        ({"a": VECTORS, "b": IMAGES}, TWO_INPUTS),
        (TABLE, ONE_INPUT),
        ("a,b,c,d,e,f,\n" + TABLE.replace("\n", ",\n"), ONE_INPUT),
        ("a;b;c;d;e;f\r\n" + TABLE.replace(",", ",0;") + "\n", ONE_INPUT),
    ],
)
def test_samples_are_read(tmp_path, content, shapes):
    samples = read_calibration_samples(write_data(tmp_path, content), shapes)
    for actual, expected, shape in zip(samples, (IMAGES, VECTORS), shapes.values(), strict=False):
        np.testing.assert_array_equal(actual, np.float32(expected).reshape(4, *shape), strict=True)


def test_large_file_gives_the_same_subset_of_every_input(tmp_path):
    path = write_data(tmp_path, {"a": np.arange(5000), "b": -np.arange(5000)})
    first, second = read_calibration_samples(path, {"a": (1, 1), "b": (1, 1)})
    assert len(np.unique(first)) == 1000
    assert first.max() > 4900
    np.testing.assert_array_equal(first, -second)


@pytest.mark.parametrize(
    ("content", "shapes", "message"),
    [
        (IMAGES.swapaxes(1, 2), ONE_INPUT, r"\[4, 2, 3\], expected \[samples, 3, 2, 1\]"),
        (IMAGES[0], ONE_INPUT, r"\[3, 2\], expected \[samples, 3, 2, 1\]"),
        (IMAGES[:0], ONE_INPUT, "at least one sample"),
        (IMAGES.astype(str), ONE_INPUT, "expected real numbers"),
        (IMAGES * 1j, ONE_INPUT, "complex128, expected real numbers"),
        (np.where(IMAGES == 13, np.nan, IMAGES), ONE_INPUT, "index 2 of 'image' has NaN"),
        (IMAGES * 1e300, ONE_INPUT, "NaN or infinity"),
        (IMAGES * 0, ONE_INPUT, "every value of 'image' is 0"),
        (IMAGES.astype(object), ONE_INPUT, "pickled objects"),
        ({"image": IMAGES.astype(object)}, ONE_INPUT, "pickled objects"),
        (pickle.dumps(IMAGES), ONE_INPUT, "pickled objects"),
        (b"", ONE_INPUT, "corrupt"),
        (b"PK\x03\x04 truncated", ONE_INPUT, "corrupt"),
        ({"train": IMAGES, "test": IMAGES}, ONE_INPUT, "'train'.*'test'.*expected.*'image'"),
        (IMAGES, TWO_INPUTS, r"expected a .npz with 'image'.*'vector' \[samples, 5\]"),
        ({"image": IMAGES, "vector": VECTORS[:3]}, TWO_INPUTS, r"\[4, 3\] samples"),
        (TABLE, TWO_INPUTS, "expected a .npz"),
        (TABLE.replace("\n", ",1\n"), ONE_INPUT, "7 columns, expected 6"),
        (TABLE.replace("13", "x"), ONE_INPUT, "line 3.*'x'"),
        (TABLE.replace("13,", ""), ONE_INPUT, "line 3 has 5 values, expected 6"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_invalid_data_is_rejected(tmp_path, content, shapes, message):
    with pytest.raises(PipelineError, match=f"data.*: .*{message}"):
        read_calibration_samples(write_data(tmp_path, content), shapes)
