"""For every file format: a valid input, and a function that reads it and checks the result."""

import base64
import errno
import io
import json
import tarfile
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import patch

import cbor2
import numpy as np
import soundfile
from PIL import Image

from pipeline.camera.images import IMAGE_FORMATS, read_frame
from pipeline.camera.learner import SHORT_SIDE_PIXELS
from pipeline.common.dvc_lock import DvcLock
from pipeline.common.errors import PipelineError
from pipeline.compiler.standalone import compile_model
from pipeline.compiler.tflite import write_tflite
from pipeline.datasets.audit import inspection
from pipeline.datasets.catalog import list_source
from pipeline.datasets.download.archives import extract_archive
from pipeline.datasets.formats import audio, readers
from pipeline.device import sd_card
from pipeline.device.serial_protocol import SerialClient, append_checksum
from pipeline.language.bindings import TextGenerator
from pipeline.language.corpus import read_sections
from pipeline.language.model_file import build_model_file
from pipeline.language.tokenization import Tokenizer, build_vocabulary
from pipeline.language.weights import read_llama2_model
from pipeline.params.language import SamplingParams, load_language_params
from pipeline.params.sensors import Imu, Microphone
from pipeline.params.sources import LayoutParams
from pipeline.params.task import load_params
from pipeline.project.audit.dataset_inspection import inspect_dataset
from pipeline.project.audit.report import build_report, format_report
from pipeline.project.presets import LANGUAGE_PRESET_PATHS
from pipeline.schemas.language import MAX_TOKEN_BYTES
from support.audio_files import encode_with_ffmpeg
from support.bundles import IMU, MICROPHONE
from support.graphs import create_random_graph
from support.language_models import SAMPLE_TEXT, write_llama2_files
from support.paths import ROOT

IMU_NOISE = np.random.default_rng(0).normal(0, 0.1, (16, 6))
IMU_ROWS = (IMU_NOISE + np.array([0, 0, 9.8, 0, 0, 0])).round(2).tolist()


class ReaderCase(NamedTuple):
    check_file: Callable[[Path], object]  # receives a file that is alone in its directory
    create_input: Callable[[], bytes]
    mutation_count: int = 200


# ---- Valid inputs ----


@cache
def encode_audio(container: str = "WAV", subtype: str | None = None, seed: int = 0) -> bytes:
    samples = np.random.default_rng(seed).normal(0, 0.1, (1600, 1 + (subtype == "FLOAT")))
    soundfile.write(file := io.BytesIO(), samples, 8000, subtype, format=container)
    return file.getvalue()


def build_table(header: str, format_time: Callable[[int], object]) -> bytes:
    rows = (
        ",".join(map(str, [format_time(20 * index), *row])) for index, row in enumerate(IMU_ROWS)
    )
    return "\n".join([header, *rows, ""]).encode()


def build_edge_impulse_document(names: str, interval_ms: float) -> dict[str, Any]:
    sensors = [{"name": name, "units": "m/s2"} for name in names.split()]
    values = [row[: len(sensors)] for row in IMU_ROWS]
    return {"payload": {"interval_ms": interval_ms, "sensors": sensors, "values": values}}


def encode_json(document: object) -> bytes:
    return json.dumps(document).encode()


def build_zip(compression: int) -> bytes:
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name in ("a/b.txt", "a/é/c.txt"):
            archive.writestr(zipfile.ZipInfo(name), SAMPLE_TEXT, compression)
    return file.getvalue()


def build_tar(compression: str) -> bytes:
    with tarfile.open(mode=f"w:{compression}", fileobj=(file := io.BytesIO())) as archive:
        for name in ("a/é.txt", "a/b.txt"):
            (member := tarfile.TarInfo(name)).size = 100
            archive.addfile(member, io.BytesIO(SAMPLE_TEXT.encode()))
    return file.getvalue() if compression else file.getvalue()[:3584]


def encode_image(image_format: str) -> bytes:
    pixels = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), image_format)
    return file.getvalue()


@cache
def build_llama2_files() -> dict[str, bytes]:
    with TemporaryDirectory() as directory:
        return {path.name: path.read_bytes() for path in write_llama2_files(Path(directory))[:2]}


AXIS_NAMES = "accX accY accZ gyrX gyrY gyrZ"
PLAIN_TABLE = build_table(f"timestamp,{AXIS_NAMES.replace(' ', ',')}", int)
ISO_DATE_TABLE = build_table(
    "# log\ntime,ax,ay,az,gyrX,gyrY,gyrZ", "2026-01-31T23:59:59.{:03}Z".format
)
TIME_OF_DAY_TABLE = build_table(
    "Time,x,y,z,wx,wy,wz\ns,m/s2,m/s2,m/s2,rad/s,rad/s,rad/s", "1:02:03.{:03} pm".format
)
MANIFEST = b'file,label,speaker,start,end,split\na.wav,yes,ann,0,0:01.5,test\n"A",no,bo,,,\n'
RAVEN = b"Selection\tBegin Time (s)\tEnd Time (s)\tSpecies\n1\t0.5\t1.5\towl\n2\t3\t4\twren\n"
AUDACITY = b"0.5\t1\towl\n2\t2\tx\n"
MULTI_LABEL = {"type": "multi-label", "labels": [{"startIndex": 0, "endIndex": 99, "label": "no"}]}
EDGE_IMPULSE_LABELS = [
    {"path": "a.wav", "category": "testing", "label": MULTI_LABEL, "metadata": {"speaker": "ann"}},
    {"path": "b.wav", "category": "training", "label": {"type": "label", "label": "yes"}},
]
FILE_NAMES = "\n".join(
    f"all/{label}/{speaker}_{number}.wav"
    for label in ("yes", "no")
    for speaker in ("ann", "bo")
    for number in "12"
)
PLAY = f"# Act\n\nSCENE I.\n\n**Ann**\n_aside_ {SAMPLE_TEXT}\n\n**Bo**\nNo.\n\n" * 3
BOOK = f"*** START OF THE BOOK\n{PLAY}*** END OF THE BOOK"
DVC_LOCK = b"""schema: '2.0'
stages:
  train@kws:
    params: {params.yaml: {kws.train: {epochs: 3, rate: 1e-3}}}
    outs: [{path: weights, md5: 1f}]
  evaluate@kws:
    deps:
    - path: pipeline/a.py
      md5: 2e
    - path: weights
      md5: 1f
    outs: [{path: metrics, md5: d41d8cd98f00b204e9800998ecf8427e}]
"""
SERIAL_PAYLOADS = b"1\nkws 1 2 3\n|kws/\n||yes/\n||a.wav\n||RIFF|||a.csv\n||time\n1\n"


# ---- Readers, with the invariants of their results ----


def check_recording(sensor: Microphone | Imu, path: Path) -> None:
    segments = readers.read_segments(path, sensor)
    assert sensor is IMU or audio.read_native_rate_hz(path) >= 1000
    assert all(start >= 0 and signal.shape[1] == sensor.channel_count for start, signal in segments)
    assert segments


def check_labels(layout: LayoutParams, path: Path) -> None:
    path.with_name("a.wav").write_bytes(encode_audio())
    catalog = list_source(path.parent, "", layout, "microphone")
    for recording in catalog.recordings:
        start_s, end_s = recording.span_s or (0, 0)
        assert 0 <= start_s <= end_s
        segments = [(0, np.zeros((9, 1), np.int16))]
        assert len(readers.crop_segments(segments, recording.span_s, 16000)) <= 1
        assert recording.model_dump_json()
    if catalog.problems:  # a damaged row is reported, not raised
        raise PipelineError(catalog.problems[0].reason)


def check_archive(path: Path) -> None:
    extract_archive(path, "", path.with_name("output"))
    assert {child.name for child in path.parent.iterdir()} == {path.name, "output"}


def check_dataset(directory: Path) -> None:
    with patch.object(inspection, "ProcessPoolExecutor", lambda **_: ThreadPoolExecutor(1)):
        dataset = inspect_dataset(directory)
    assert json.dumps(build_report(dataset), allow_nan=False)
    assert "\n".join(format_report(dataset)).encode()
    assert dataset.manifest.model_dump_json()


def check_dataset_member(valid_content: bytes, path: Path) -> None:
    """Audit a dataset of two copies of the file, and two valid files of another class."""
    path.with_stem("valid.1").write_bytes(valid_content)
    path.with_stem("valid.2").write_bytes(valid_content)
    path.with_stem("member.2").write_bytes(path.read_bytes())
    check_dataset(path.parent)


def check_file_names(path: Path) -> None:
    """Audit a dataset with a recording for each line that is a valid file name."""
    (directory := path.with_name("dataset")).mkdir()
    for seed, name in enumerate(path.read_text("utf-8", "surrogateescape").split("\n")[:12]):
        recording_path = directory / name.lstrip("/").replace("..", "_")
        with suppress(OSError, ValueError):
            recording_path.parent.mkdir(parents=True, exist_ok=True)
            recording_path.write_bytes(encode_audio(seed=seed))
    check_dataset(directory)


def check_tflite(stream: bool, path: Path) -> None:
    assert compile_model(path, path.parent, "m", stream=stream).ram_bytes > 0


def check_checkpoint(path: Path) -> None:
    for name in build_llama2_files().keys() - {path.name}:
        path.with_name(name).write_bytes(build_llama2_files()[name])
    weights, vocabulary = read_llama2_model(path.with_name("model.bin"), path.with_name("tok.bin"))
    generator = TextGenerator(build_model_file(weights, vocabulary, SamplingParams()))
    text = SAMPLE_TEXT[:99]
    assert generator.tokenize(text)[1:] == Tokenizer(vocabulary).encode(text)
    assert np.isfinite(generator.compute_logits([1, 2])).all()


def check_book(path: Path) -> None:
    text = "".join(section.text for section in read_sections(path.parent))
    vocabulary = build_vocabulary(text, "words", 1000)
    assert all(
        len(token) <= MAX_TOKEN_BYTES and b"\0" not in token for token in vocabulary.spellings
    )
    assert max(Tokenizer(vocabulary).encode(text), default=0) < vocabulary.size


def check_image(path: Path) -> None:
    pixels = read_frame(path)
    assert min(pixels.shape[:2]) == SHORT_SIDE_PIXELS
    assert (pixels.shape[2], pixels.dtype) == (3, np.uint8)


def check_dvc_lock(path: Path) -> None:
    try:
        lock = DvcLock.parse(path.read_bytes())
    except ValueError as error:  # this is its documented way of rejecting a file
        raise PipelineError("invalid dvc.lock") from error
    assert lock.get_stale_reason(Path("metrics"), b"other", {})
    assert lock.get_stale_reason(Path("metrics"), b"", {"kws": {"train": {}}}) != ""


class FakeSerialPort:
    """Returns `responses` in order, each with the request's id and a valid checksum."""

    port, in_waiting = "a fake port", 0

    def __init__(self, responses: list[bytes]) -> None:
        self.responses, self.request_id = iter(responses), b""

    def write(self, request: bytes) -> None:
        self.request_id = request.split()[0]

    def read(self, _: int) -> bytes:
        response = next(self.responses, b"error no more")
        return append_checksum(b"%s %s" % (self.request_id, response)) + b"\n"


def encode_responses(payloads: bytes) -> list[bytes]:
    return [b"ok " + base64.b64encode(payload).rstrip(b"=") for payload in payloads.split(b"|")]


def check_card_pull(to_responses: Callable[[bytes], list[bytes]], path: Path) -> None:
    written_paths = list[Path]()
    with patch.multiple(
        sd_card,
        BOARD_DATA_DIRECTORY=path.parent,
        PULLED_FILES_PATH=path.with_name("pulled"),
        RAW_DIRECTORY=path.parent,
        load_params=lambda: SimpleNamespace(tasks={}),
        write_file=lambda output_path, _: written_paths.append(output_path),
    ):
        try:
            sd_card.pull_card(SerialClient(FakeSerialPort(to_responses(path.read_bytes()))))
        except OSError as error:  # the command prints this as one line
            assert error.errno == errno.ENAMETOOLONG
        finally:
            assert all(path.parent in written.resolve().parents for written in written_paths)


check_audio, check_motion = partial(check_recording, MICROPHONE), partial(check_recording, IMU)
check_label_file = partial(check_labels, LayoutParams(label_files=True))
CASES = {  # by file name
    **{
        f"a.{container}": ReaderCase(check_audio, partial(encode_audio, container), 60)
        for container in ("wav", "flac", "ogg", "mp3")
    },
    **{
        f"a.{container}": ReaderCase(
            check_audio, partial(encode_with_ffmpeg, np.zeros(4800), container, codec), 60
        )
        for container, codec in (("mp4", "aac"), ("webm", "libopus"))
    },
    "float.wav": ReaderCase(check_audio, partial(encode_audio, "WAV", "FLOAT")),
    "audio.json": ReaderCase(
        check_audio, lambda: encode_json(build_edge_impulse_document("audio", 0.125))
    ),
    "motion.json": ReaderCase(
        check_motion, lambda: encode_json(build_edge_impulse_document(AXIS_NAMES, 20))
    ),
    "motion.cbor": ReaderCase(
        check_motion, lambda: cbor2.dumps(build_edge_impulse_document(AXIS_NAMES, 20))
    ),
    "plain.csv": ReaderCase(check_motion, lambda: PLAIN_TABLE),
    "iso_date.csv": ReaderCase(check_motion, lambda: ISO_DATE_TABLE),
    "time_of_day.csv": ReaderCase(check_motion, lambda: TIME_OF_DAY_TABLE),
    "manifest.csv": ReaderCase(
        partial(check_labels, LayoutParams(manifest="manifest.csv")), lambda: MANIFEST
    ),
    "a.raven.txt": ReaderCase(check_label_file, lambda: RAVEN),
    "a.txt": ReaderCase(check_label_file, lambda: AUDACITY),
    "info.labels": ReaderCase(
        partial(check_labels, LayoutParams()),
        lambda: encode_json({"files": EDGE_IMPULSE_LABELS}),
        500,
    ),
    **{
        f"{compression}.zip": ReaderCase(check_archive, partial(build_zip, compression))
        for compression in (0, 8, 12, 14)
    },
    **{
        f"a.tar{compression}": ReaderCase(check_archive, partial(build_tar, compression))
        for compression in ("", "bz2", "xz")
    },
    "member.1.csv": ReaderCase(partial(check_dataset_member, PLAIN_TABLE), lambda: PLAIN_TABLE, 50),
    "member.1.wav": ReaderCase(
        partial(check_dataset_member, encode_audio()), partial(encode_audio, "WAV", "FLOAT"), 30
    ),
    "file_names": ReaderCase(check_file_names, FILE_NAMES.encode, 30),
    "params.yaml": ReaderCase(load_params, (ROOT / "params.yaml").read_bytes, 40),
    "stories.yaml": ReaderCase(load_language_params, LANGUAGE_PRESET_PATHS["stories"].read_bytes),
    **{
        f"{seed}.tflite": ReaderCase(
            partial(check_tflite, seed % 2 == 1),
            lambda seed=seed: write_tflite(create_random_graph(seed, seed % 2 == 1, (1, 5, 4, 3))),
            60,
        )
        for seed in range(4)
    },
    "model.bin": ReaderCase(check_checkpoint, lambda: build_llama2_files()["model.bin"], 50),
    "tok.bin": ReaderCase(check_checkpoint, lambda: build_llama2_files()["tok.bin"], 100),
    "book.txt": ReaderCase(check_book, BOOK.encode, 100),
    **{
        f"a.{image_format}": ReaderCase(check_image, partial(encode_image, image_format), 30)
        for image_format in IMAGE_FORMATS
    },
    "dvc.lock": ReaderCase(check_dvc_lock, lambda: DVC_LOCK, 500),
    "serial_payloads": ReaderCase(
        partial(check_card_pull, encode_responses), lambda: SERIAL_PAYLOADS
    ),
    "serial_lines": ReaderCase(
        partial(check_card_pull, bytes.splitlines),
        lambda: b"\n".join(encode_responses(SERIAL_PAYLOADS)),
    ),
}
