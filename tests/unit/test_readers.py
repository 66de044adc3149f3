"""Every format of a recording gives the same samples, and a malformed one names its error."""

import json
from datetime import datetime, timedelta

import cbor2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats.readers import read_segments, read_signal
from pipeline.datasets.packing import find_window_centers
from support.bundles import IMU, MICROPHONE

HEADER = "timestamp,accX,accY,accZ,gyrX,gyrY,gyrZ"
TABLE = f"{HEADER}\n0,0.0,0.0,9.80665,1.5,0,-2.5\n20,4.903325,0.0,9.80665,1.5,0,2500\n"
TABLE_SAMPLES = [[0, 0, 1000, 15, 0, -25], [500, 0, 1000, 15, 0, 20000]]


def make_tone(rate_hz):
    return 0.25 * np.sin(2 * np.pi * 440 * np.arange(rate_hz) / rate_hz)


@pytest.mark.parametrize(
    "content",
    [
        TABLE.encode(),
        TABLE.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        f"rst:0x1 (POWERON), boot:0x8\n\n{TABLE}".encode(),
        TABLE.replace(",", ";").replace(".", ",").encode(),
        TABLE.replace(",", "\t").upper().encode(),
        TABLE.replace(",", ", ").encode(),
        "\n".join(",".join(line.split(",")[::-1]) for line in TABLE.splitlines()).encode(),
    ],
    ids=["plain", "Windows", "boot log", "decimal commas", "tabs", "spaces", "reordered"],
)
def test_csv_dialects_give_same_samples(tmp_path, content):
    (tmp_path / "a.csv").write_bytes(content)
    assert read_signal(tmp_path / "a.csv", IMU).tolist() == TABLE_SAMPLES


START_TIME = datetime(2026, 1, 2, 23, 59, 59)  # so that the recording crosses midnight
TIME_FORMATS = [  # a column's name, and the conversion from seconds to its cells
    ("timestamp", lambda time_s: 1000 * time_s + 777),
    ("Time (s)", lambda time_s: time_s),
    ("time", lambda time_s: time_s + 1.7e9),
    ("t_us", lambda time_s: round(1e6 * time_s)),
    ("time", lambda time_s: round(1e9 * time_s) + 1_700_000_000_000_000_000),
    ("datetime", lambda time_s: f"{START_TIME + timedelta(seconds=time_s):%Y-%m-%dT%H:%M:%S.%fZ}"),
    ("time", lambda time_s: f"{START_TIME + timedelta(seconds=time_s):%Y-%-m-%-d %-H:%-M:%-S.%f}"),
    ("Date", lambda time_s: f"{START_TIME + timedelta(seconds=time_s):%d/%m/%Y %I:%M:%S.%f %p}"),
]
ACC_FORMATS = [  # a template of the columns' names, and the size of their unit
    ("acc{}", 1),
    ("a{}", 9.80665),
    ("Acceleration {} (m/s^2)", 1),
    ("{}_mg", 0.00980665),
    ("ACCEL_{} [g]", 9.80665),
]
GYRO_FORMATS = [
    ("gyr{}", 1),
    ("g{}_dps", 1),
    ("w{} (rad s^-1)", 180 / np.pi),
    ("Gyroscope {} (rad/s)", 180 / np.pi),
    ("gyro_{} [°/s]", 1),
]


def make_linear_motion(times_s):
    """Return m/s² and degrees/s. They are linear in time, so that resampling is exact."""
    return np.array([1, -2, 9.5, 10, 0, -30]) + np.outer(times_s, [0.5, 0.2, 0, 7, -3, 1])


@given(
    *map(st.sampled_from, (TIME_FORMATS, ACC_FORMATS, GYRO_FORMATS, (12.5, 50, 104, 3000), ",;\t")),
    st.permutations(range(8)),
)
def test_column_names_units_order_and_rate_give_same_samples(
    tmp_path_factory, time_format, acc_format, gyro_format, rate_hz, delimiter, column_order
):
    time_name, format_time = time_format
    templates, units = zip(acc_format, gyro_format, strict=True)
    steps_s = np.random.default_rng(0).choice([0.8, 1, 1, 1.2, 3], round(3 * rate_hz)) / rate_hz
    times_s = np.cumsum([0, *steps_s])
    header = [time_name, *(name.format(axis) for name in templates for axis in "XYZ"), "temp"]
    values = make_linear_motion(times_s) / np.repeat(units, 3)
    rows = [
        [format_time(time_s), *row, 21.5]
        for time_s, row in zip(times_s.tolist(), values.tolist(), strict=True)
    ]
    text = "\n".join(
        delimiter.join(str(row[index]) for index in column_order) for row in (header, *rows)
    )
    path = tmp_path_factory.mktemp("table") / "a.csv"
    path.write_text(
        "Logger 2, trial x\n\n" + (text.replace(".", ",") if delimiter == ";" else text), "utf-8"
    )
    signal = read_signal(path, IMU)
    expected = make_linear_motion(np.arange(len(signal)) / 50) * np.repeat([1000 / 9.80665, 10], 3)
    assert abs(len(signal) - 50 * times_s[-1]) <= 1
    assert np.abs(signal - expected).max() < 0.51


def test_long_gap_ends_segment(tmp_path):
    times_ms = [
        *range(0, 100_000, 20),
        *range(100_400, 101_000, 20),
        *range(3_600_010, 3_601_000, 20),
    ]
    (path := tmp_path / "a.csv").write_text(
        "t,x,y,z\n,g,g,g\n" + "".join(f"{time_ms},0,0,1\n" for time_ms in times_ms)
    )
    segments = read_segments(path, IMU.model_copy(update={"gyro_range_dps": 0}))
    assert [(start, len(signal)) for start, signal in segments] == [(0, 5050), (180_001, 49)]
    assert segments[1][1][0].tolist() == [0, 0, 1000, 0, 0, 0]


@pytest.mark.parametrize(
    ("file_name", "serialize"),
    [("a.json", lambda document: json.dumps(document).encode()), ("a.cbor", cbor2.dumps)],
)
def test_edge_impulse_recordings_are_resampled(tmp_path, file_name, serialize):
    path = tmp_path / file_name

    def write_recording(interval_ms, names, values):
        sensors = [{"name": name, "units": "N/A"} for name in names]
        payload = {"interval_ms": interval_ms, "sensors": sensors, "values": values}
        path.write_bytes(serialize({"payload": payload}))

    write_recording(10, HEADER.split(",")[1:], [[0, 0, 9.80665, step, 0, 0] for step in range(5)])
    assert read_signal(path, IMU)[:, 2:4].tolist() == [[1000, 0], [1000, 20], [1000, 40]]
    write_recording(0.125, ["audio"], (32768 * make_tone(8000)).tolist())
    signal = read_signal(path, MICROPHONE)
    assert np.abs(signal[:, 0] - 32768 * make_tone(16000))[400:-400].max() <= 3


@pytest.mark.parametrize(
    ("sensor", "content", "message"),
    [
        (MICROPHONE, "", "the file is empty"),
        (MICROPHONE, "<html>Not found</html>", "not readable as"),
        (IMU, "<html>Not found</html>", "not a table"),
        (IMU, "1,2,3\n", "no time column: .* --rate-hz N"),
        (IMU, TABLE.replace("timestamp", "row"), "no time column"),
        (IMU, TABLE.replace("gyrZ", "magZ"), "one each of x, y and z, got gyrX, gyrY; .*--columns"),
        (IMU, TABLE.replace("4.903325", "4,903325"), "line 3: 8 values under 7 columns"),
        (IMU, TABLE.replace("4.903325", "nan"), "line 3: accX is 'nan', expected a number"),
        (IMU, TABLE.replace("\n20,", "\n,"), "line 3: timestamp is '', expected a number"),
        (IMU, TABLE.replace("\n20,", "\n0,"), "does not increase at line 3.*--rate-hz"),
        (IMU, TABLE.replace("\n20,", "\n-20,"), "sort the rows"),
        (IMU, TABLE.replace("timestamp", "t").replace("\n20,", "\n1,"), "by 1 in each row"),
        (IMU, TABLE.replace("\n20,", "\n1000,"), "by 1000 in each row; add --units"),
        (IMU, TABLE.replace("timestamp", "time_s"), "rows are 20000 ms apart"),
        (IMU, TABLE.replace("timestamp", "time (ticks)"), "unknown unit: .*'ticks'"),
        (IMU, TABLE.replace("accZ", "accZ (LSB)"), "unknown unit: .*'LSB'"),
        (IMU, TABLE.replace("\n0,", "\n" + ",counts" * 6 + "\n0,"), "unknown unit: .*'counts'"),
        (IMU, TABLE.replace("accZ", "accZ (m/s)"), "unknown unit: .*'m/s'"),
        (IMU, TABLE.replace("gyrX", "gyrX (deg)"), "unknown unit: .*'deg'"),
        (IMU, TABLE.replace("9.80665", "16384"), "no gravity"),
        (IMU, TABLE.replace("9.80665", "0").replace("4.903325", "0.3"), "no gravity"),
        (IMU, TABLE.replace("accZ", "accZ (g)"), "do not average 1 g in their unit"),
        (IMU, TABLE.replace("acc", "linear_acc"), "are linear acceleration"),
        (IMU, TABLE.replace("gyr", "mag"), "no columns gyrX"),
        (IMU, '{"payload": {}}', "not an Edge Impulse recording"),
    ],
)
def test_malformed_file_error_names_cause(tmp_path, sensor, content, message):
    (path := tmp_path / ("a.json" if content.startswith("{") else "a")).write_text(content)
    with pytest.raises(PipelineError, match=message):
        read_signal(path, sensor)


def test_loudest_windows_select_calls_and_ignore_hum_and_wind():
    times_s = np.arange(30 * 16000) / 16000
    is_calling = (abs(times_s - 8) < 0.4) | (abs(times_s - 21) < 0.4)
    calls = 2000 * np.sin(2 * np.pi * 2500 * times_s) * is_calling
    hum = 4000 * np.sin(2 * np.pi * 1000 * times_s)
    wind = 8000 * np.sin(2 * np.pi * 60 * times_s) * np.exp(-((times_s - 14) ** 2))
    signal = (calls + hum + wind).astype(np.int16)[:, None]
    centers = find_window_centers(signal, 16000, 3, "loudest")
    assert np.divide(centers, 16000) == pytest.approx([8, 21], abs=0.1)
