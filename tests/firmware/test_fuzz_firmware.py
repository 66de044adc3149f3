"""Fuzzes the firmware's parsers under sanitizers. support/fuzz/ asserts the invariants."""

import io
import json
import re
import struct
import subprocess
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import soundfile

from pipeline.device.serial_protocol import append_checksum
from pipeline.language.model_file import build_model_file
from pipeline.language.weights import read_llama2_model
from pipeline.params.language import SamplingParams
from support.host_firmware import CFLAGS, FIRMWARE, write_script
from support.language_models import create_small_model, write_llama2_files
from support.mutations import generate_mutations
from support.paths import SUPPORT
from support.system_packages import require_library

HARNESS_DIRECTORY = SUPPORT / "fuzz"
FLAGS = [*CFLAGS.split(), "-fsanitize=float-cast-overflow", "-std=gnu11", "-DLANGUAGE_USE_SIMD=1"]
CRC_SOURCE, LANGUAGE_SOURCES = "components/common/src/crc32.c", "components/language/src/*.c"
BOT_MODULES = "json", "inbox", "mention_history", "reply_generator", "timestamps"
PROMPT = "Élise’s naïve café, 'tis the 北京 🙂!".encode()  # noqa: RUF001
EXAMPLE_BYTES = 605
# The console rejects a line with one of these before the checksum is read.
CONTROL_CHARACTERS = re.compile(rb"[\0-\t\v-\x1f\x7f]")


def create_recording_seeds(_: Path) -> list[bytes]:
    def encode_wav(container: str) -> bytes:
        soundfile.write(file := io.BytesIO(), np.arange(50) / 50, 16000, "PCM_16", format=container)
        return file.getvalue()

    rows = "".join(f"{20 * i},0.5,-{i}e-1,9.81,1,{99 * i},-3\r\n" for i in range(6))
    table = f"timestamp,accX,accY,accZ,gyrX,gyrY,gyrZ\n{rows}".encode()
    return [encode_wav("WAV"), encode_wav("WAVEX"), table]


def create_model_seeds(directory: Path) -> list[bytes]:
    weights, vocabulary = read_llama2_model(*write_llama2_files(directory, tied=False)[:2])
    models = [
        create_small_model("lstm"),
        create_small_model("gru", 4),
        create_small_model("transformer"),
        build_model_file(weights, vocabulary, SamplingParams(), 4),
    ]
    return [model + PROMPT for model in models]


def create_camera_seeds(_: Path) -> list[bytes]:
    def format_post(path: str, body: str = "") -> bytes:
        headers = f"POST {path} HTTP/1.1\r\nHost: camera\r\nOrigin: http://camera\r\n"
        return f"{headers}Content-Length: {len(body.encode())}\r\n\r\n{body}".encode()

    requests = [
        *(format_post("/objects", name) for name in ("mug", 'a "clé" \\ 🙂')),
        *(format_post(f"/objects/{path}") for path in ("1/teach", "0/teach", "0/teach", "0/undo")),
        format_post("/objects/0/rename", "北京"),
        format_post("/method", "grid"),
        format_post("/objects/1/remove"),
        b"GET /state?1 HTTP/1.1\r\nHost: camera\r\n\r\n",
    ]
    long_header = b"Cookie:".ljust(8191, b"a")
    long_request = b"GET /state HTTP/1.1\r\nHost: camera\r\n%sHost: x\r\n\r\n" % long_header
    names = b"".join(name.ljust(49, b"\0") for name in [b"mug", "clé".encode(), *[b""] * 6])
    examples = np.random.default_rng(0).bytes(3 * EXAMPLE_BYTES)
    training_set = bytes([0, 2, 1, *[0] * 6]) + names + examples
    return [b"".join(requests), long_request, training_set]


def create_bot_seeds(_: Path) -> list[bytes]:
    post = {"uri": "at://did:plc:ann/app.bsky.feed.post/3k", "cid": "bafy"}
    mention = post | {"reason": "mention", "author": {"did": "ann"}}
    reply = {"text": '@bot tell "é" \\ 🙂\n[of] it', "reply": {"root": post}}
    notifications = [
        mention | {"indexedAt": "2026-02-01T10:00:00.123Z", "record": reply},
        mention | {"indexedAt": "2026-02-01T10:00:00+01:30", "record": {"text": "hi"}},
    ]
    page = json.dumps({"notifications": notifications, "cursor": "next"}).encode()
    entries = struct.pack("<q3I4x", 1, 2, zlib.crc32(b"ann"), 3) * 128
    history = struct.pack("<qI4x", 1, zlib.crc32(b"did:plc:bot")) + entries
    return [page, page + b"\0" + history]


class FuzzTarget(NamedTuple):
    create_seeds: Callable[[Path], list[bytes]]  # valid inputs
    source_patterns: list[str]  # Paths are relative to firmware/.
    include_directories: list[str]


TARGETS = {
    "recording": FuzzTarget(
        create_recording_seeds,
        [f"main/storage/{name}.c" for name in ("recording", "wav", "csv")],
        ["main"],
    ),
    "language": FuzzTarget(create_model_seeds, [LANGUAGE_SOURCES], ["components/language/src"]),
    "camera": FuzzTarget(
        create_camera_seeds,
        [
            CRC_SOURCE,
            "camera/main/flash_store.c",
            "camera/main/web.c",
            "components/learner/src/*_classifier.c",
        ],
        ["camera/main", "camera/host"],
    ),
    "bot": FuzzTarget(
        create_bot_seeds,
        [CRC_SOURCE, LANGUAGE_SOURCES, *(f"language/main/bot/{name}.c" for name in BOT_MODULES)],
        ["language/main", "language/main/bot", "language/network/include"],
    ),
}


def build_harness(name: str, output_path: Path) -> None:
    target = TARGETS[name]
    directories = [FIRMWARE / directory for directory in target.include_directories]
    directories += FIRMWARE.glob("components/*/include")
    command = ["cc", *FLAGS, *(f"-iquote{directory}" for directory in directories)]
    command += [HARNESS_DIRECTORY / "main.c", HARNESS_DIRECTORY / f"{name}.c"]
    command += [path for pattern in target.source_patterns for path in FIRMWARE.glob(pattern)]
    if name in ("bot", "camera"):
        command += require_library("libcjson-dev", "libcjson")
    subprocess.run([*command, "-lm", "-pthread", "-o", output_path], check=True)


@pytest.mark.parametrize("name", TARGETS)
def test_mutated_input_is_parsed_safely_or_rejected(name: str, tmp_path: Path) -> None:
    build_harness(name, harness_path := tmp_path / name)
    for seed in TARGETS[name].create_seeds(tmp_path):
        inputs = [seed, *generate_mutations(seed, 300)]
        stream = b"".join(struct.pack("<I", len(content)) + content for content in inputs)
        result = subprocess.run(harness_path, input=stream, capture_output=True, timeout=120)
        assert result.returncode == 0, f"input {len(result.stdout)}: {result.stderr.decode()}"
        assert re.fullmatch(rb"1[01]{300}", result.stdout)
        assert {*result.stdout[1:]} == {*b"01"}


PROTOCOL_REQUESTS = b"""begin motion
hear AAAAAAAAAAAAAAAA
more
end
begin motion
play replay/a.csv
more
list 0 replay
read 3 replay/a.csv
watch motion
end
hello"""
CONSOLE_COMMANDS = b"record\nclass wave\nmargin 12\nstart\nstop\nundo\ndetect\nreplay"


def test_request_with_valid_checksum_gets_one_valid_response(
    program: Callable[[str], Path], card: Path, tmp_path: Path
) -> None:
    (card / "replay").mkdir()
    (card / "replay/a.csv").write_bytes(create_recording_seeds(tmp_path)[-1])
    lines, request_count = list[bytes](), 0
    mutations = generate_mutations(PROTOCOL_REQUESTS, 80), generate_mutations(CONSOLE_COMMANDS, 80)
    for requests, commands in zip(*mutations, strict=True):
        for request in CONTROL_CHARACTERS.sub(b"", requests).split(b"\n"):
            request_count += 1
            lines.append(append_checksum(b"@%d %s" % (request_count, request[:1900])))
        lines += [line[:1900] for line in commands.translate(None, b"\0\r").split(b"\n")]
    script = [
        f"{i / 10} type {line.decode(errors='surrogateescape')}" for i, line in enumerate(lines)
    ]
    options = ["--app=replay", f"--card={card}", f"--imu={card}/replay/a.csv"]
    command = [program("motion"), *options, *write_script(tmp_path, script)]
    result = subprocess.run(command, capture_output=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, b"")
    responses = [line for line in result.stdout.split(b"\n") if line.startswith(b"@")]
    assert [int(line.split()[0][1:]) for line in responses] == [*range(1, request_count + 1)]
    assert all(append_checksum(line[:-9]) == line for line in responses)
    assert {line.split()[1] for line in responses} == {b"ok", b"error"}
