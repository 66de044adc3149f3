"""The client of the protocol that firmware/main/protocol/serial_protocol.h specifies."""

import base64
import secrets
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath

from serial import Serial

from pipeline.common.errors import PipelineError

PROTOCOL_VERSION = 1
MAX_PAYLOAD_BYTES = 1440  # per line, before base64 encoding
RETRY_INTERVAL_S = 0.5
REQUEST_TIMEOUT_S = 20
HANDSHAKE_TIMEOUT_S = 12  # opening the port may reset the board, which must then boot
MAX_DIRECTORY_DEPTH = 4


class RequestRejectedError(PipelineError):
    """The firmware responded to a request with an error."""


def append_checksum(line: bytes) -> bytes:
    """Return `line` followed by a space and its CRC-32 in 8 hex digits."""
    return b"%s %08x" % (line, zlib.crc32(line))


class SerialClient:
    """Sends requests to the firmware, and retries those whose response is lost or corrupt.

    Attributes:
        golden_checksums: The self-test checksums of each task in the firmware, by its name.
    """

    def __init__(self, port: Serial) -> None:
        self._port, self._partial_line = port, b""
        # A random start keeps the firmware from mistaking a request for an earlier client's retry.
        self._request_id = secrets.randbits(30)
        response = self.send_request("hello", timeout_s=HANDSHAKE_TIMEOUT_S)
        version, _, task_list = response.partition(b"\n")
        if version != b"%d" % PROTOCOL_VERSION:
            raise PipelineError(
                f"the firmware on {port.port} has protocol version {version[:20]!r}, "
                f"expected {PROTOCOL_VERSION}: rebuild and flash it"
            )
        with self._report_malformed("task names and checksums", task_list):
            rows = map(str.split, task_list.decode().splitlines())
            self.golden_checksums = {task: [*map(int, checksums)] for task, *checksums in rows}

    @contextmanager
    def _report_malformed(self, expected: str, payload: bytes) -> Iterator[None]:
        """Convert a parsing error, which is possible even if the checksum is valid."""
        try:
            yield
        except ValueError as error:
            raise PipelineError(
                f"malformed response on {self._port.port}: expected {expected}, "
                f"got {payload[:40]!r}; rebuild and flash the firmware"
            ) from error

    def _read_lines(self, deadline_s: float) -> Iterator[bytes]:
        while time.monotonic() < deadline_s:
            received = self._partial_line + self._port.read(self._port.in_waiting or 1)
            *lines, self._partial_line = received.split(b"\n")
            yield from map(bytes.strip, lines)

    def _read_response(self) -> bytes | None:
        """Return the response without its id and checksum, or None if a retry is needed."""
        prefix = b"@%d " % self._request_id
        for line in self._read_lines(time.monotonic() + RETRY_INTERVAL_S):
            _, has_prefix, remainder = line.partition(prefix)
            if has_prefix:
                response = remainder.rpartition(b" ")[0]
                is_valid = append_checksum(prefix + response) == prefix + remainder
                return response if is_valid else None
            if line == b"refused: damaged":
                break
        return None

    def send_request(self, request: str, timeout_s: float = REQUEST_TIMEOUT_S) -> bytes:
        """Send a command with its arguments, and return the decoded payload of the response.

        Raises:
            RequestRejectedError: The firmware reports an error.
            PipelineError: It gives no valid response in time.
        """
        self._request_id += 1
        deadline_s = time.monotonic() + timeout_s
        line = append_checksum(f"@{self._request_id} {request}".encode())
        while time.monotonic() < deadline_s:
            # The leading newline separates the request from any garbage before it.
            self._port.write(b"\n%s\n" % line)
            if response := self._read_response():
                status, _, payload = response.partition(b" ")
                if status != b"ok":
                    message = payload.decode(errors="replace")
                    raise RequestRejectedError(f"the board reports: {message}")
                with self._report_malformed("base64", payload):
                    return base64.b64decode(payload + b"==")
        raise PipelineError(
            f"no response on {self._port.port} within {timeout_s:g} s: "
            "flash this project's firmware, and close any serial monitor"
        )

    def read_file(self, card_path: str, offset: int = 0) -> bytes:
        """Return the content of a file on the board's SD card, from byte `offset` to its end."""
        content = bytearray()
        while True:
            content += (chunk := self.send_request(f"read {offset + len(content)} {card_path}"))
            if len(chunk) < MAX_PAYLOAD_BYTES:
                return bytes(content)

    def list_files(self, directory: PurePosixPath) -> Iterator[PurePosixPath]:
        """Yield the SD card's files under `directory`, sorted, down to MAX_DIRECTORY_DEPTH."""
        names = list[str]()
        while page := self.send_request(f"list {len(names)} {directory}"):
            names += page.decode(errors="replace").split("\n")[:-1]
        for name in sorted(names):
            if name.startswith(".") or set(name.removesuffix("/")) & set("/\\:"):
                raise PipelineError(
                    f"invalid file name on the card: {name!r} starts with a dot, "
                    "or contains a slash, backslash or colon"
                )
            if not name.endswith("/"):
                yield directory / name
            elif len(directory.parts) < MAX_DIRECTORY_DEPTH:
                yield from self.list_files(directory / name)
