"""Inputs that random mutation seldom produces: small files that could take minutes or gigabytes."""

import gzip
import tarfile
import time
import tracemalloc
from collections.abc import Callable
from functools import reduce
from pathlib import Path

import cbor2
import numpy as np
import pytest

from pipeline.common.errors import PipelineError
from pipeline.compiler.graph import Graph, Operator
from pipeline.compiler.tflite import write_tflite
from pipeline.datasets.formats.readers import stream_segments
from support.bundles import IMU
from support.graphs import create_tensor
from support.reader_cases import (
    AXIS_NAMES,
    CASES,
    ISO_DATE_TABLE,
    PLAIN_TABLE,
    SERIAL_PAYLOADS,
    build_edge_impulse_document,
    encode_json,
)


def build_cbor_bomb() -> bytes:
    document = build_edge_impulse_document(AXIS_NAMES, 20)
    document["payload"]["values"] = reduce(lambda child, _: [child, child], range(24), [1])
    return cbor2.dumps(document, value_sharing=True)


def build_tar_header(member_type: bytes, size_bytes: int) -> bytes:
    member = tarfile.TarInfo("a")
    member.type, member.size = member_type, size_bytes
    return member.tobuf(tarfile.GNU_FORMAT)


def build_tar_with_huge_name() -> bytes:
    header = build_tar_header(tarfile.GNUTYPE_LONGNAME, 200 << 20)
    return gzip.compress(header) + 200 * gzip.compress(bytes(1 << 20))


def build_model(kind: str, output_scale: float, *weight_shapes: tuple[int, ...]) -> bytes:
    """Return one operator from 4 channels to 3, or to 4 if it has no weights."""
    input_tensor = create_tensor("in", (1, 1, 1, 4), 1)
    output = create_tensor("out", (1, 1, 1, 3 if weight_shapes else 4), output_scale)
    weights = (
        create_tensor("weights", shape, 1, 0, np.ones(shape, np.int8)) for shape in weight_shapes
    )
    return write_tflite(
        Graph.from_operators(input_tensor, [Operator(kind, (input_tensor, *weights), output)])
    )


ROW_END = b",0,0,9,0,0,0\n"
INVALID_INPUTS: list[tuple[str, Callable[[], bytes], str]] = [
    ("motion.cbor", build_cbor_bomb, "not an Edge Impulse recording"),
    ("plain.csv", lambda: (b"(" * 60_000 + b"\n") * 9, "no header row"),
    (
        "plain.csv",
        lambda: PLAIN_TABLE + (b"9e18" + ROW_END) * 2,
        "line 18 is .* ms after the first",
    ),
    ("iso_date.csv", lambda: ISO_DATE_TABLE + (b"9" * 60_000 + ROW_END) * 40, "expected a number"),
    (
        "iso_date.csv",
        lambda: ISO_DATE_TABLE + (b"9" * 400 + b":00:00" + ROW_END) * 40,
        "expected a number",
    ),
    ("plain.csv", lambda: (b"y:" * 4000 + b"\n" + b"a." * 4000 + b"\n") * 500, "not a table"),
    ("a.tar", build_tar_with_huge_name, "cannot be read as a zip or tar"),
    ("a.tar", lambda: build_tar_header(b"0", 0) + build_tar_header(b"0", -512), "declares -512"),
    ("params.yaml", lambda: b"tasks: {kws: 2026-13-45}", "quote it: month must be"),
    ("0.tflite", lambda: build_model("RELU", 1e-45), "ratio of its input and output scales"),
    ("0.tflite", lambda: build_model("CONV_2D", 1, (3, 1, 1, 2)), "do not divide into groups"),
    ("serial_payloads", lambda: SERIAL_PAYLOADS.replace(b"|kws/\n|", b"|/\n|"), "leads outside"),
]


@pytest.mark.parametrize(
    ("name", "create_input", "message"), INVALID_INPUTS, ids=[case[2] for case in INVALID_INPUTS]
)
def test_extreme_input_is_rejected_in_bounded_time_and_memory(
    name: str, create_input: Callable[[], bytes], message: str, tmp_path: Path
) -> None:
    (tmp_path / name).write_bytes(create_input())
    start_s = time.process_time()
    tracemalloc.start()
    try:
        with pytest.raises(PipelineError, match=message):
            CASES[name].check_file(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 50 << 20
    finally:
        tracemalloc.stop()
    assert time.process_time() - start_s < 3


def test_book_with_many_start_markers_and_no_end_is_read_quickly(tmp_path: Path) -> None:
    (tmp_path / "book.txt").write_text("*** START OF THE BOOK\n" * 4000)
    start_s = time.process_time()
    CASES["book.txt"].check_file(tmp_path / "book.txt")
    assert time.process_time() - start_s < 3


def test_sparse_rows_are_resampled_in_blocks(tmp_path: Path) -> None:
    document = build_edge_impulse_document(AXIS_NAMES, 500)
    document["payload"]["values"] = [[0, 0, 9.80665, index / 1000, 0, 0] for index in range(12_001)]
    (path := tmp_path / "a.json").write_bytes(encode_json(document))
    (blocks,) = [list(segment.blocks) for segment in stream_segments(path, IMU)]
    assert [len(block) for block in blocks] == [1 << 18, 300_001 - (1 << 18)]
    assert blocks[-1][-1].tolist() == [0, 0, 1000, 120, 0, 0]
