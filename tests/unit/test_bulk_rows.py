"""The bulk parser of large tables gives what the parser of single rows gives."""

from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pipeline.datasets.formats import bulk_rows, time_series
from pipeline.datasets.formats.channel_series import read_channel_series
from pipeline.params.sensors import Channel
from pipeline.params.sources import LayoutParams

CHANNELS = [Channel(name="b", step=1), Channel(name="a", step=1)]
DEFECTS = ["", "# note", "1,2", "1,x,3", "1,nan,3", "0,1,2", "9e9,1,2", "t (ms),a,b", "1,2,3,4"]


def read_table(path, layout):
    warnings = []
    series = read_channel_series(path, CHANNELS, layout, warnings.append)
    return series.rate_hz, np.concatenate([*series.blocks]).tolist(), warnings


@given(
    defects=st.dictionaries(st.integers(2, 599), st.sampled_from(DEFECTS), max_size=2),
    has_time=st.booleans(),
    delimiter=st.sampled_from(",;\t"),
    newline=st.sampled_from(["\n", "\r\n"]),
    ends_with_newline=st.booleans(),
)
def test_bulk_rows_equal_single_rows(
    tmp_path_factory, defects, has_time, delimiter, newline, ends_with_newline
):
    lines = [f"{'t (ms)' if has_time else 'c'},a,b"]
    lines += [f"{5 * index},{index % 7 / 4},{-index}" for index in range(600)]
    text = newline.join(defects.get(index, line) for index, line in enumerate(lines))
    path = tmp_path_factory.getbasetemp() / "bulk.csv"
    path.write_text(text.replace(",", delimiter) + newline * ends_with_newline, newline="")
    layout = LayoutParams(rate_hz=None if has_time else 200)
    with (
        mock.patch.object(time_series, "BLOCK_ROW_COUNT", 50),
        mock.patch.object(bulk_rows, "CHUNK_LENGTH", 900),
    ):
        with mock.patch.object(bulk_rows, "_parse_chunk", wraps=bulk_rows._parse_chunk) as parse:
            actual = read_table(path, layout)
        assert parse.called
        with mock.patch.object(bulk_rows, "_parse_chunk", return_value=None):
            assert actual == read_table(path, layout)
