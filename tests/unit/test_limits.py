"""Input beyond a documented limit is rejected quickly, within 2 GB of memory."""

import io
import resource
import struct
import subprocess
import sys
import tarfile
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from pipeline.common.errors import PipelineError
from pipeline.common.yaml_io import _require_within_limits
from pipeline.datasets.download.archives import extract_archive
from pipeline.datasets.formats import readers
from pipeline.params.sensors import Imu
from support.paths import ROOT
from support.projects import ENVIRONMENT

MEMORY_LIMIT_BYTES = 2 << 30
READER_SCRIPT = """
from pathlib import Path
from pipeline.common.errors import exit_on_error
from pipeline.datasets.download.archives import extract_archive
from pipeline.datasets.formats.readers import read_segments
from pipeline.datasets.formats.tables import read_text_lines
from pipeline.params.sensors import Microphone
from pipeline.params.task import load_params
read_audio = lambda path: read_segments(path, Microphone(kind="microphone", rate_hz=16000))
read_archive = lambda path: extract_archive(path, "", path.with_name("output"))
with exit_on_error():
    {}(Path({!r}))
"""


def create_writer(content, size_bytes=None):
    """Return a function that writes `content`, extended to a sparse file of `size_bytes`."""

    def write_content(path):
        with path.open("wb") as file:
            file.write(content)
            file.truncate(size_bytes)

    return write_content


def create_wav_writer(rate_hz, channel_count, data_bytes):
    fields = 1, channel_count, rate_hz, rate_hz * channel_count * 2, channel_count * 2, 16
    header = b"RIFF" + struct.pack("<I8sIHHIIHH", data_bytes + 36, b"WAVEfmt ", 16, *fields)
    return create_writer(header + b"data" + struct.pack("<I", data_bytes), data_bytes + 44)


def write_zip_bomb(path):
    """A thousand entries refer to one small compressed stream."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.wav", bytes(10 << 20))
        archive.filelist *= 1000


def write_tar_bomb(path):
    member = tarfile.TarInfo("a.wav")
    member.size = 7 << 30
    path.write_bytes(member.tobuf() + bytes(1024))


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{level}: &a{level} [*a{level - 1}, *a{level - 1}]\n" for level in range(1, 60)
)
TOO_LARGE = "has 3,221,225,472 bytes, expected at most"
CASES = {
    "long.wav": ("read_audio", create_wav_writer(16000, 1, 30 * 3600 * 32000), "limit of 24 hours"),
    "one hertz.wav": ("read_audio", create_wav_writer(1, 1, 20_000), "1,000 to 768,000 Hz"),
    "channels.wav": ("read_audio", create_wav_writer(16000, 1000, 1 << 30), "64 channels"),
    "huge.json": ("read_audio", create_writer(b"{", 3 << 30), TOO_LARGE),
    "deep.json": ("read_audio", create_writer(b"[" * 10**6), "not an Edge Impulse recording"),
    "deep.cbor": ("read_audio", create_writer(b"\x81" * 10**6), "not an Edge Impulse recording"),
    "huge.csv": ("read_text_lines", create_writer(b"file", 3 << 30), TOO_LARGE),
    "huge.yaml": ("load_params", create_writer(b"a", 3 << 30), TOO_LARGE),
    "deep.yaml": ("load_params", create_writer(b"[" * 500_000), "nested more than 32"),
    "aliases.yaml": ("load_params", create_writer(ALIAS_BOMB.encode()), "aliases expanded"),
    "cycle.yaml": ("load_params", create_writer(b"tasks: &a {kws: *a}"), "aliases expanded"),
    "bomb.zip": ("read_archive", write_zip_bomb, "100 times its size"),
    "bomb.tar": ("read_archive", write_tar_bomb, "100 times its size"),
}


def set_resource_limits():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


@pytest.mark.parametrize("name", CASES)
def test_oversized_input_is_rejected_in_one_line(name, tmp_path):
    reader_name, write_input, message = CASES[name]
    write_input(path := tmp_path / name)
    result = subprocess.run(
        [sys.executable, "-c", READER_SCRIPT.format(reader_name, str(path))],
        env=ENVIRONMENT | {"OMP_NUM_THREADS": "1"},
        preexec_fn=set_resource_limits,
        capture_output=True,
        text=True,
    )
    path.unlink()
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
    assert not (tmp_path / "output").exists()


def test_table_duration_limit_is_enforced_while_reading(tmp_path, monkeypatch):
    rows = (f"{20 * index},0,0,9.8,0,0,{index % 3}\n" for index in range(5000))
    (tmp_path / "a.csv").write_text("timestamp,accX,accY,accZ,gyrX,gyrY,gyrZ\n" + "".join(rows))
    sensor = Imu.model_validate(YAML().load(ROOT / "params.yaml")["motion"]["data"]["sensor"])
    assert len(readers.read_signal(tmp_path / "a.csv", sensor)) == 5000
    monkeypatch.setattr(readers, "MAX_DURATION_HOURS", 0.02)
    with pytest.raises(PipelineError, match="longer than the limit"):
        readers.read_signal(tmp_path / "a.csv", sensor)


def test_small_archive_with_high_compression_ratio_is_extracted(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.wav", bytes(10 << 20))
    extract_archive(tmp_path / "a.zip", "", tmp_path / "output")
    assert (tmp_path / "output/a.wav").stat().st_size == 10 << 20


def serialize_yaml(document):
    with io.BytesIO() as file:
        YAML(typ="safe").dump(document, file)
        return file.getvalue()


@given(st.recursive(st.text(max_size=5), lambda children: st.lists(children, max_size=3)))
def test_yaml_aliases_are_accepted_until_nesting_is_too_deep(aliased_value):
    document = {"a": aliased_value, "b": aliased_value}
    _require_within_limits(serialize_yaml(document))
    for _ in range(32):
        document = [document]
    with pytest.raises(PipelineError, match="nested"):
        _require_within_limits(serialize_yaml(document))
