"""Recording over the serial port, against the host firmware of a board with no card slot."""

import re
import time
from contextlib import ExitStack
from itertools import count

import pytest
from serial import Serial

from pipeline.common.errors import PipelineError
from pipeline.device import serial_protocol
from pipeline.device.recorder import RecordingSettings, SerialRecorder
from pipeline.device.serial_protocol import RequestRejectedError, SerialClient
from pipeline.project.audit.dataset_inspection import inspect_dataset
from support.host_firmware import add_line_noise, start_firmware, write_script

BOTH_TASKS = "kws+motion"


@pytest.fixture
def sensors(speech_path, signals):
    return "--microphone", speech_path, "--imu", signals["motion"], "--portable"


@pytest.fixture
def connect(program, sensors, tmp_path):
    """A function that boots the firmware, and returns its port and a client."""
    with ExitStack() as stack:

        def connect_client(*options):
            options = "--app=replay", *sensors, *(options or ["--board=ips096"])
            name = stack.enter_context(start_firmware(program(BOTH_TASKS), *options))
            port = stack.enter_context(Serial(name, timeout=0.01))
            return port, SerialClient(port)

        yield connect_client


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "output"


@pytest.fixture
def record(output_directory):
    def record_files(client, task="kws", label="yes", report=lambda line: None, **options):
        settings = RecordingSettings(task, label, output_directory=output_directory, **options)
        return SerialRecorder(client, settings, report).record_files()

    return record_files


def read_recordings(directory):
    """Return the content of every file, by its relative path without the session's digits."""
    paths = sorted(path for path in directory.rglob("*") if path.is_file())
    names = (re.sub(r"sitting\d{9}\.", "", str(path.relative_to(directory))) for path in paths)
    return {name: path.read_bytes() for name, path in zip(names, paths, strict=True)}


@pytest.fixture
def record_on_card(board, sensors, card):
    def record_files(label="yes"):
        script = f"0 type class {label}", "0 type start"
        board(BOTH_TASKS, *sensors, "--app=record", "--card", card, script=script)
        return read_recordings(card)

    return record_files


def intercept_request(client, name, index, action):
    """Replace call `index` of request `name` by `action`, which gets a function that sends it."""
    send_request, call_indices = client.send_request, count()

    def send_intercepted(request):
        if request.split()[0] == name and next(call_indices) == index:
            return action(lambda: send_request(request))
        return send_request(request)

    client.send_request = send_intercepted


@pytest.mark.parametrize("label", ["yes", "../é: 北"])
def test_audio_files_equal_those_on_card(connect, record, record_on_card, output_directory, label):
    summary = record(connect()[1], label=label)
    assert (summary.recordings, summary.warnings) == (4, [])
    assert read_recordings(output_directory) == record_on_card(label)


def test_movements_repeat_and_match_card(connect, record, record_on_card, output_directory):
    assert record(connect()[1], "motion", "lift", max_count=2).recordings == 2
    ((name, content),) = record_on_card("lift").items()
    assert read_recordings(output_directory)[name] == content


def test_each_boot_is_one_group(connect, record, output_directory):
    for _ in range(3):
        _, client = connect("--seconds=1e6")
        for label in ("yes", "no"):
            record(client, label=label, max_count=1)
    inspection = inspect_dataset(output_directory / "recordings/kws")
    assert inspection.audit.classes == {"yes": 3, "no": 3}
    assert len({recording.group for recording in inspection.manifest.recordings}) == 3


def test_attached_host_replaces_card(connect, record, card):
    assert record(connect("--card", card)[1]).recordings == 4
    assert not read_recordings(card)


def test_line_noise_damages_no_file(connect, record, record_on_card, output_directory, monkeypatch):
    monkeypatch.setattr(serial_protocol, "RETRY_INTERVAL_S", 0.03)
    port, client = connect()
    add_line_noise(port, monkeypatch, clean_fraction=0.95)
    summary = record(client)
    assert read_recordings(output_directory).items() <= record_on_card().items()
    assert summary.recordings >= 1 and (summary.recordings == 4 or summary.warnings)


def skip_chunk(send):
    send()
    return send()


def stall_transfer(send):
    time.sleep(1.8)  # the sensor's history then has overwritten the next samples
    return send()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (skip_chunk, "the checksum differs"),
        (lambda send: send()[:-2], "the checksum differs"),
        (lambda send: b"", "the checksum differs"),
        (stall_transfer, "did not fetch it in time"),
    ],
)
def test_failed_transfer_is_reported_and_leaves_no_file(
    connect, record, record_on_card, output_directory, fault, message
):
    _, client = connect()
    intercept_request(client, "chunk", 2, fault)
    assert message in record(client).warnings[0]
    recordings = read_recordings(output_directory)
    assert recordings.items() < record_on_card().items()
    assert recordings and not any("0001" in name for name in recordings)


def test_lost_port_leaves_only_complete_files(connect, record, record_on_card, output_directory):
    port, client = connect()
    intercept_request(client, "chunk", 30, lambda send: port.close() or send())
    with pytest.raises(OSError, match="not open"):
        record(client)
    assert [*read_recordings(output_directory).items()] == [*record_on_card().items()][:1]


@pytest.mark.parametrize(("request_name", "index"), [("chunk", 5), ("done", 0)])
def test_ctrl_c_finishes_transfer(
    connect, record, record_on_card, output_directory, request_name, index
):
    def interrupt(send):
        raise KeyboardInterrupt

    _, client = connect()
    intercept_request(client, request_name, index, interrupt)
    assert record(client).recordings == 1
    assert [*read_recordings(output_directory).items()] == [*record_on_card().items()][:1]


def test_existing_file_is_not_overwritten(connect, record, output_directory):
    def occupy_next_name(line):
        if line.startswith("saved"):
            (path,) = output_directory.rglob("*.wav")
            path.with_name(path.name.replace(".0001.", ".0002.")).write_text("precious")

    with pytest.raises(PipelineError, match="already exists"):
        record(connect()[1], report=occupy_next_name)
    assert read_recordings(output_directory)["recordings/kws/yes/yes.0002.wav"] == b"precious"


@pytest.mark.parametrize(
    "path",
    ["recordings/../../a.wav", "/a.wav", "recordings/kws/a/b.py", "recordings/kws/a\\../b.wav"],
)
def test_unsafe_path_is_rejected(connect, record, path):
    _, client = connect()
    intercept_request(client, "job", 0, lambda send: f"save {path}".encode())
    with pytest.raises(PipelineError, match="invalid path"):
        record(client)


def test_undo_deletes_only_files_of_this_run(connect, record, output_directory):
    port, client = connect("--seconds=1e6")
    record(client, max_count=1)

    def undo_twice(line):
        if line.startswith("saved") and ".0002." in line:
            port.write(b"undo\nundo\n")

    assert record(client, report=undo_twice, max_count=2).warnings == [
        "not removed: this run of the command did not save it"
    ]
    names = [*read_recordings(output_directory)]
    assert names[0].endswith("0001.wav") and names[1].endswith("0003.wav")


def test_buttons_select_class_and_start(connect, record, output_directory, tmp_path):
    script = write_script(tmp_path, ["3 press 2", "3.3 press 1"])
    record(connect("--board=ips114", *script)[1], label="", max_count=1)
    assert [*read_recordings(output_directory)] == ["recordings/kws/no/no.0001.wav"]


def test_card_takes_over_when_host_disappears(connect, card):
    connect("--card", card)[1].send_request("record kws 0 yes")
    deadline_s = time.monotonic() + 60
    while not list(card.rglob("*.wav")) and time.monotonic() < deadline_s:
        time.sleep(0.1)
    assert min(card.rglob("*.wav")).name.endswith(".0003.wav")


def test_start_is_refused_without_card_or_host(board, sensors):
    output = board(BOTH_TASKS, *sensors, "--app=record", script=["1 type start"]).stdout
    assert "refused: no computer is receiving: run `tinyml board record`" in output


def test_invalid_requests_are_rejected(connect, record):
    _, client = connect()
    for request, message in [
        ("chunk", "no transfer"),
        ("done", "no transfer"),
        ("record kws", "malformed"),
        ("record kws 99", "3 to 60"),
        ("record frogs 0", "no such task"),
        ("record kws 0 lift", "other task"),
    ]:
        with pytest.raises(RequestRejectedError, match=message):
            client.send_request(request)
    send_request = client.send_request
    intercept_request(client, "record", 0, lambda send: send_request("unknown"))
    with pytest.raises(PipelineError, match="cannot record over the serial port"):
        record(client)
