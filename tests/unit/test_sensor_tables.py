"""Tables as apps and loggers write them give the right samples, or name the missing option."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.common.errors import PipelineError
from pipeline.datasets.audit.inspection import _FileJob, _inspect_file
from pipeline.datasets.formats.file_discovery import detect_sensor_kind, list_files
from pipeline.datasets.formats.readers import read_segments, read_signal
from pipeline.datasets.formats.row_labels import list_extra_columns, read_row_spans
from pipeline.datasets.formats.sensor_tables import has_sensor_header
from pipeline.datasets.formats.tables import read_text_lines
from pipeline.datasets.formats.units import GRAVITY_M_S2, UNITS, parse_unit
from pipeline.params.sources import LayoutParams
from pipeline.project.audit.sensor_detection import detect_sensor
from pipeline.schemas.manifest import Recording
from support.bundles import IMU

ACCELEROMETER = IMU.model_copy(update={"gyro_range_dps": 0})
TIMES_S = np.arange(150) / 50
LINEAR_M_S2 = 2 * np.sin(TIMES_S[:, None] * [7, 9, 11] + [0, 1, 2])
GRAVITY = np.tile([0, 0, GRAVITY_M_S2], (150, 1))
ACC_M_S2 = LINEAR_M_S2 + GRAVITY
ACC_G = ACC_M_S2 / GRAVITY_M_S2
GYRO_DPS = 60 * np.sin(TIMES_S[:, None] * [2, 3, 4] + [1, 2, 3])
GYRO_RAD_S = np.radians(GYRO_DPS)
SAMPLES = np.column_stack([1000 * ACC_G, 10 * GYRO_DPS])


def format_rows(*columns, delimiter=","):
    return [delimiter.join(f"{value:.5f}" for value in row) for row in np.column_stack(columns)]


def write_lines(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path


def write_table(path, header, *columns):
    return write_lines(path, header, *format_rows(*columns))


def format_clock(time_s, separator="."):
    return f"10:15:{10 + time_s:06.3f}".replace(".", separator)


def assert_samples(path, axis_count=6, tolerance=0.51, **options):
    signal = read_signal(
        path, IMU if axis_count == 6 else ACCELEROMETER, None, LayoutParams(**options)
    )
    assert len(signal) == len(SAMPLES)
    assert np.abs(signal - SAMPLES)[:, :axis_count].max() <= tolerance


def list_recording_files(directory):
    return [str(file) for file in list_files(directory) if detect_sensor_kind(directory / file)]


def audit_tables(directory, **options):
    """Return the sensor's profile and the inspections, as `tinyml check` computes them."""
    recordings = [
        Recording(source="", file=file, label="a", group=file)
        for file in list_recording_files(directory)
    ]
    profile = detect_sensor(directory, recordings, "imu", LayoutParams(**options))
    layouts = {"": LayoutParams(**options | {"units": profile.units})}
    jobs = (_FileJob([item], samples_key=None, inspection_key=None) for item in recordings)
    files = (_inspect_file(directory, profile.sensor, layouts, job) for job in jobs)
    return profile, [inspection for inspections in files for inspection in inspections]


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("rad/s", "rad s^-1|radians/s|rad·s⁻¹|Rad/Sec|radians per second|rad_s"),
        ("deg/s", "°/s|º/s|dps|degrees/second|deg s-1"),
        ("m/s^2", "m/s²|m/s2|m s^-2|m/s/s|mps2|m/sec^2|meters per second squared"),
        ("us", "µs|μs|usec|micros|microseconds"),
        ("g", "G|g's|g-force"),
    ],
)
def test_unit_spellings_are_recognized(name, spellings):
    assert {parse_unit(spelling) for spelling in spellings.split("|")} == {UNITS[name]}


APP_TABLES = {
    "Physics Toolbox": (
        "time,ax,ay,az,gFx,gFy,gFz,wx,wy,wz",
        (TIMES_S, LINEAR_M_S2, ACC_G, GYRO_RAD_S),
    ),
    "Core Motion": (
        ",time,gravity.x,gravity.y,gravity.z,userAcceleration.x,userAcceleration.y,"
        "userAcceleration.z,rotationRate.x (rad/s),rotationRate.y,rotationRate.z",
        (range(150), TIMES_S, GRAVITY / GRAVITY_M_S2, LINEAR_M_S2 / GRAVITY_M_S2, GYRO_RAD_S),
    ),
    "units as suffixes": (
        "timeMs,acc_x_m_s2,acc_y_m_s2,acc_z_m_s2,gyro_x_rad_s,gyro_y_rad_s,gyro_z_rad_s",
        (1000 * TIMES_S, ACC_M_S2, GYRO_RAD_S),
    ),
    "sensors by unit": (
        "t/s,X (g),Y (g),Z (g),X (°/s),Y (°/s),Z (°/s)",
        (TIMES_S, ACC_G, GYRO_DPS),
    ),
    "too fast for radians": ("millis,aX,aY,aZ,gX,gY,gZ", (1000 * TIMES_S, ACC_G, GYRO_DPS)),
    "coarse and fine times": (
        "timestamp,elapsed,ax,ay,az,gx,gy,gz,temperature",
        (TIMES_S // 1 + 1.7e9, TIMES_S, ACC_G, GYRO_DPS, TIMES_S * np.nan),
    ),
}


@pytest.mark.parametrize("name", APP_TABLES)
def test_app_tables_give_same_samples(tmp_path, name):
    header, columns = APP_TABLES[name]
    assert_samples(write_table(tmp_path / "a.csv", header, *columns))


def test_clock_time_with_colon_before_milliseconds_is_read(tmp_path):
    rows = zip(TIMES_S, format_rows(ACC_G, delimiter=";"), strict=True)
    lines = (f"{format_clock(time_s, ':')};{row}".replace(".", ",") for time_s, row in rows)
    assert_samples(write_lines(tmp_path / "a.csv", "time;gFx;gFy;gFz", *lines), 3)


def test_unstated_gyroscope_unit_needs_option(tmp_path):
    path = write_table(tmp_path / "a.csv", "t,ax,ay,az,wx,wy,wz", TIMES_S, ACC_G, GYRO_RAD_S)
    with pytest.raises(PipelineError, match=r"missing unit: wx, wy, wz .* --units rad/s"):
        read_signal(path, IMU)
    assert_samples(path, units=["rad/s"])
    assert_samples(path, 3)


def test_documented_header_is_not_read_as_degrees_if_gravity_turns_further(tmp_path):
    def write_rotation(speed):
        acc = GRAVITY_M_S2 * np.column_stack([0 * TIMES_S, np.sin(TIMES_S), np.cos(TIMES_S)])
        header = "timestamp,accX,accY,accZ,gyrX,gyrY,gyrZ"
        return write_table(tmp_path / "a.csv", header, 1000 * TIMES_S, acc, [[speed, 0, 0]] * 150)

    assert read_signal(write_rotation(57.3), IMU)[0, 3] == 573
    with pytest.raises(PipelineError, match="missing unit"):
        read_signal(write_rotation(1), IMU)


def test_stated_unit_overrides_option(tmp_path):
    header, columns = APP_TABLES["sensors by unit"]
    path = write_table(tmp_path / "a.csv", header, *columns)
    assert_samples(path, units=["mg", "rad/s", "ns"], rate_hz=7)


def test_fast_file_gives_unit_to_still_file_with_same_header(tmp_path):
    for name, gyro in (("fast", GYRO_DPS), ("still", GYRO_DPS / 100)):
        write_table(tmp_path / f"{name}.csv", "t,aX,aY,aZ,gX,gY,gZ", TIMES_S, ACC_G, gyro)
    profile, inspections = audit_tables(tmp_path)
    assert profile.units == ["deg/s"]
    assert [inspection.problem for inspection in inspections] == [None, None]
    (tmp_path / "fast.csv").unlink()
    assert audit_tables(tmp_path)[1][0].problem.startswith("missing unit")


def test_metawear_files_are_paired_by_epoch(tmp_path):
    header = "epoch (ms),elapsed (s),x-axis ({0}),y-axis ({0}),z-axis ({0})"
    name = "A-bench_MetaWear_2019-01-11T16.10.08.270_C42732BE255C_{}Hz_1.4.4.csv".format
    gyro_times_s = np.arange(-20, 320) / 100
    gyro = 60 * np.sin(gyro_times_s[:, None] * [2, 3, 4] + [1, 2, 3])
    for sensor, unit, times_s, values in (
        ("Accelerometer_50.000", "g", TIMES_S, ACC_G),
        ("Gyroscope_100.000", "deg/s", gyro_times_s, gyro),
    ):
        columns = 1.5e12 + 1000 * times_s, times_s - times_s[0], values
        write_table(tmp_path / name(sensor), header.format(unit), *columns)
    assert list_recording_files(tmp_path) == [name("Accelerometer_50.000")]
    assert_samples(tmp_path / name("Accelerometer_50.000"))
    with pytest.raises(PipelineError, match="is read as part of A-bench"):
        read_signal(tmp_path / name("Gyroscope_100.000"), IMU)


@pytest.mark.parametrize("primary_name", ["TotalAcceleration", "Accelerometer"])
def test_sensor_logger_export_is_one_recording(tmp_path, primary_name):
    sensors = {
        "Accelerometer": LINEAR_M_S2,
        "AccelerometerUncalibrated": ACC_G / 2,
        "Gravity": GRAVITY,
        "Gyroscope": GYRO_RAD_S,
        "GyroscopeUncalibrated": GYRO_RAD_S / 2,
        "Magnetometer": GRAVITY,
    }
    if primary_name == "TotalAcceleration":  # only Android has it
        sensors[primary_name] = ACC_M_S2
    for name, values in sensors.items():
        columns = 1.7e18 + 1e9 * TIMES_S, TIMES_S + 0.05, values[:, ::-1]
        write_table(tmp_path / f"{name}.csv", "time,seconds_elapsed,z,y,x", *columns)
    write_table(tmp_path / "Barometer.csv", "seconds_elapsed,pressure", TIMES_S, TIMES_S)
    write_lines(tmp_path / "Metadata.csv", "version,device name", "3,Pixel")
    write_lines(tmp_path / "Annotation.csv")
    assert list_recording_files(tmp_path) == [f"{primary_name}.csv"]
    assert_samples(tmp_path / f"{primary_name}.csv")


def test_phyphox_metadata_and_sensor_directories_are_companions(tmp_path):
    header = '"Time (s)","Acceleration x (m/s^2)","Acceleration y (m/s^2)","Acceleration z (m/s^2)"'
    write_table(tmp_path / "a/Raw Data.csv", header, TIMES_S, ACC_M_S2)
    write_lines(tmp_path / "a/meta/time.csv", '"event","experiment time"', '"START",0.0')
    write_table(tmp_path / "b/acc/1.csv", "t,x,y,z", TIMES_S, ACC_G)
    write_table(tmp_path / "b/gyro/1.csv", "t,x,y,z", TIMES_S, GYRO_DPS)
    assert list_recording_files(tmp_path) == ["a/Raw Data.csv", "b/acc/1.csv"]
    assert_samples(tmp_path / "b/acc/1.csv")


def test_class_named_after_sensor_is_not_companion(tmp_path):
    for name in ("acceleration_1", "gyro_1"):
        write_table(tmp_path / f"{name}.csv", "t,ax,ay,az", TIMES_S, ACC_G)
    assert list_recording_files(tmp_path) == ["acceleration_1.csv", "gyro_1.csv"]


def test_rows_without_companion_rows_are_dropped_and_reported(tmp_path):
    path, warnings = write_table(tmp_path / "1_acc.csv", "t,x,y,z", TIMES_S, ACC_G), []
    write_table(tmp_path / "1_gyro.csv", "t,x,y,z", TIMES_S[:100], GYRO_DPS[:100])
    ((_, signal),) = read_segments(path, IMU, on_warning=warnings.append)
    assert len(signal) == 112
    assert warnings == ["unpaired rows: 38 of 150 rows have no row of 1_gyro.csv at their time"]
    write_table(tmp_path / "1_gyro.csv", "t,x,y,z", TIMES_S + 60, GYRO_DPS)
    with pytest.raises(PipelineError, match="expected files with one clock"):
        read_signal(path, IMU)


DAMAGED_LINES = [
    *("1e30,0,0,9", "{},nan,0,9", "{},,0,9", "{},0", '{},"0,0,9', "{},0,0,9,0,0,9", "{},0,\0\0\0"),
    *("999999999,0,0,9", "-99999,0,0,9", "t,ax,ay,az", "#N/A,0,0,9", "Brownout", "\0" * 99_999),
]  # fmt: skip


@settings(max_examples=50)
@given(st.sampled_from(DAMAGED_LINES), st.sampled_from([0, 2, 3, 70, 148, 149]))
def test_damaged_row_costs_only_itself(tmp_path_factory, damaged_line, row_index):
    rows, warnings = format_rows(TIMES_S, ACC_G), []
    rows[row_index] = damaged_line.format(TIMES_S[row_index])
    path = write_lines(tmp_path_factory.mktemp("table") / "a.csv", "t,ax,ay,az", *rows)
    ((_, signal),) = read_segments(path, ACCELEROMETER, on_warning=warnings.append)
    assert [warning.split(": ")[:2] for warning in warnings] == [
        ["damaged row", f"line {row_index + 2}"]
    ]
    intact = signal if row_index in (0, 149) else np.delete(signal, row_index, 0)
    assert np.abs(intact - np.delete(SAMPLES, row_index, 0))[:, :3].max() < 0.51


def test_number_cut_by_end_of_file_is_skipped(tmp_path):
    path, warnings = write_table(tmp_path / "a.csv", "t,ax,ay,az", TIMES_S, ACC_G), []
    path.write_text(path.read_text().rstrip())
    assert_samples(path, 3)
    path.write_text(path.read_text()[:-6])
    assert len(read_segments(path, ACCELEROMETER, on_warning=warnings.append)[0][1]) == 149
    assert warnings == ["damaged row: line 151: the file ends within the number '0'"]


def test_mostly_damaged_table_is_rejected(tmp_path):
    rows = [row + ",1" * (index % 3 > 0) for index, row in enumerate(format_rows(TIMES_S, ACC_G))]
    with pytest.raises(PipelineError, match=r"50 row.s. are valid and 100 are not, .* line 3"):
        read_signal(write_lines(tmp_path / "a.csv", "t,ax,ay,az", *rows), ACCELEROMETER)


def test_thousands_separator_in_time_is_not_clock_restart(tmp_path):
    rows = (f'"{20 * index:,}",{row}' for index, row in enumerate(format_rows(ACC_G[:80])))
    path, warnings = write_lines(tmp_path / "a.csv", "timestamp,ax,ay,az", *rows), []
    assert len(read_segments(path, ACCELEROMETER, on_warning=warnings.append)) == 1
    assert warnings == ["damaged row: line 52 to line 81: the time 1 is out of sequence"]


def test_rows_that_name_their_sensor_are_paired(tmp_path):
    sensors = {"GYRO": GYRO_DPS, "android.sensor.accelerometer": ACC_M_S2, "light": GRAVITY}
    tables = [[f"{name},{row}" for row in format_rows(TIMES_S, sensors[name])] for name in sensors]
    assert_samples(write_lines(tmp_path / "a.csv", "sensor,t,x,y,z", *np.ravel(tables, "F")))


def test_semicolon_at_end_of_row_is_ignored(tmp_path):
    rows = (f"33,Jogging,{row};" for row in format_rows(4e13 + 1e9 * TIMES_S, ACC_M_S2))
    columns = ["-", "activity", "timestamp", "x", "y", "z"]
    assert_samples(write_lines(tmp_path / "a.txt", *rows), 3, columns=columns)


def test_clock_restart_starts_recording(tmp_path):
    rows, warnings = format_rows(TIMES_S, ACC_G), []
    path = write_lines(tmp_path / "a.csv", "t,ax,ay,az", *rows, *rows)
    (_, first), (start, second) = read_segments(path, ACCELEROMETER, on_warning=warnings.append)
    assert (start, first.tolist()) == (150, second.tolist())
    assert warnings[0].startswith("clock restart: line 152")


@pytest.mark.parametrize("burst_length", [1, 3])
def test_serial_monitor_times_give_rate(tmp_path, burst_length):
    arrivals_s = TIMES_S[burst_length - 1 :: burst_length].repeat(burst_length)
    lines = ["Ready", "aX,aY,aZ", *format_rows(ACC_G)]
    prefixed = map("{} -> {}".format, map(format_clock, [0, 0, *arrivals_s]), lines, strict=True)
    assert_samples(write_lines(tmp_path / "a.txt", *prefixed), 3)
    assert list_recording_files(tmp_path) == ["a.txt"]


def test_serial_plotter_rows_are_read(tmp_path):
    lines = ("ax:{:.5f},ay:{:.5f},az:{:.5f}".format(*row) for row in ACC_G)
    assert_samples(write_lines(tmp_path / "a.txt", "Ready", *lines), 3, rate_hz=50)


def test_blank_lines_separate_takes_without_time_column(tmp_path):
    rows = format_rows(ACC_G, GYRO_DPS)
    write_lines(tmp_path / "lift.csv", "aX,aY,aZ,gX,gY,gZ", *[*rows[:119], ""] * 3)
    assert "--rate-hz" in audit_tables(tmp_path)[1][0].problem
    profile, inspections = audit_tables(tmp_path, rate_hz=119)
    assert profile.sensor.rate_hz == 119
    assert [item.recording.span_s for item in inspections] == [(0, 1), (1, 2), (2, 3)]
    double_spaced = (f"{row}\n" for row in rows)
    assert_samples(write_lines(tmp_path / "a.csv", "aX,aY,aZ,gX,gY,gZ", *double_spaced), rate_hz=50)


@pytest.mark.parametrize("delimiter", ",;\t ")
def test_headerless_table_is_read_with_options(tmp_path, delimiter):
    rows = format_rows(1000 * ACC_G, delimiter=delimiter)
    rows = [row.replace(".", ",") for row in rows] if delimiter == ";" else rows
    assert_samples(write_lines(tmp_path / "a.csv", *rows), 3, rate_hz=50)
    assert_samples(
        write_lines(tmp_path / "a.csv", *(row + delimiter for row in rows)), 3, rate_hz=50
    )
    rows = format_rows(GYRO_RAD_S, TIMES_S, TIMES_S, ACC_G, delimiter=delimiter)
    path = write_lines(tmp_path / "b.txt", *rows)
    columns = ["gx", "gy", "gz", "-", "time", "ax", "ay", "az"]
    assert detect_sensor_kind(path) is None
    assert detect_sensor_kind(path, LayoutParams(columns=columns)) == "imu"
    assert_samples(path, columns=columns, units=["rad/s"])
    with pytest.raises(PipelineError, match="--columns has 7 names, expected 8"):
        assert_samples(path, columns=columns[1:])


def test_columns_option_cannot_contradict_header(tmp_path):
    path = write_table(tmp_path / "a.csv", "t,az,ay,ax", TIMES_S, ACC_G)
    with pytest.raises(PipelineError, match="--columns has x where the header has az"):
        assert_samples(path, 3, columns=["t", "x", "y", "z"])


@pytest.mark.parametrize(
    ("header", "step", "rate_hz", "scale", "reason"),
    [
        ("timestamp,temp,co2,voc", 250, 4, 400, "no acceleration: the channels are temp, co2, voc"),
        ("time (min),temp (°C),co2 [ppm],voc", 1, 0.01667, 1, "no acceleration"),
        ("timestamp,accX,accY,accZ", 1, 1000, 0.4, "no gravity"),
        ("seconds_elapsed,z,y,x", 0.02, 50, 4, "no gravity"),
        ("Time (s),lin_acc_x (g),lin_acc_y (g),lin_acc_z (g)", 0.02, 50, 1, "linear acceleration"),
        ("t,x (µT),y (µT),z (µT)", 0.02, 50, 9, "no acceleration"),
    ],
)
def test_other_channels_are_listed_at_own_rate(tmp_path, header, step, rate_hz, scale, reason):
    for seed in range(2):
        values = np.random.default_rng(seed).normal(0, scale, (1000, 3))
        write_table(tmp_path / f"{seed}.csv", header, step * np.arange(1000), values)
    profile, inspections = audit_tables(tmp_path)
    assert (profile.sensor.kind, profile.median_rates_hz) == ("channels", {"a": rate_hz})
    assert [item.recording.seconds for item in inspections] == [pytest.approx(1000 / rate_hz)] * 2
    with pytest.raises(
        PipelineError, match=f"needs acceleration with gravity, but 0.csv .*{reason}"
    ):
        profile.require_board_sensor()
    with pytest.raises(PipelineError, match=reason):
        read_signal(tmp_path / "0.csv", ACCELEROMETER)


@given(st.integers(0, 1000), st.floats(0.1, 4))
def test_motion_without_gravity_is_not_read_as_g(tmp_path_factory, seed, amplitude_m_s2):
    rng, times_s = np.random.default_rng(seed), np.arange(400) / 50
    phases = 2 * np.pi * times_s[:, None] * rng.uniform(0.3, 3, 3) + rng.uniform(0, 7, 3)
    path = tmp_path_factory.mktemp("table") / "a.csv"
    write_table(path, "t,ax,ay,az", times_s, amplitude_m_s2 * np.sin(phases))
    with pytest.raises(PipelineError, match="no gravity"):
        read_signal(path, ACCELEROMETER)


def test_label_columns_give_spans_across_clock_restarts(tmp_path):
    rows = [
        f"{row},{'sit' if index < 100 else 'walk'},{subject}"
        for subject in ("ann", "bob")
        for index, row in enumerate(format_rows(TIMES_S, ACC_G))
    ]
    path = write_lines(tmp_path / "a.csv", "t,ax,ay,az,Activity,user", *rows)
    assert list_extra_columns(path, LayoutParams()) == ["Activity", "user"]
    assert read_row_spans(path, LayoutParams(), ["activity", "user"]) == [
        ((0, 2), ("sit", "ann")),
        ((2, 3), ("walk", "ann")),
        ((3, 5), ("sit", "bob")),
        ((5, 6), ("walk", "bob")),
    ]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_ask_for_csv_utf8(tmp_path, encoding):
    path = write_table(tmp_path / "a.csv", "t,x (m/s²),y (m/s²),z (m/s²)", TIMES_S, ACC_M_S2)
    path.write_text(path.read_text("utf-8"), encoding)
    for read_file in (read_text_lines, lambda path: read_signal(path, ACCELEROMETER)):
        with pytest.raises(PipelineError, match="save it as CSV UTF-8"):
            read_file(path)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["timestamp,temp,co2", "0,25.1,429", "250,24.9,434"], True),
        (["file,label,time,score", "a.wav,owl,0,1", "b.wav,owl,1,2"], False),
        (["Start (s),End (s),Common name,Confidence", "0,3,Owl,0.9", "3,6,Owl,0.8"], False),
        (["0.5\t1\t3", "2\t3\t4"], False),
    ],
)
def test_label_tables_have_no_sensor_header(tmp_path, lines, expected):
    assert has_sensor_header(write_lines(tmp_path / "a.csv", *lines)) == expected
