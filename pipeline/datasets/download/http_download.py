"""Downloads one file over HTTP, with resumption, retries and checksum verification."""

import gzip
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from threading import Event

import requests

from pipeline.common.errors import PipelineError
from pipeline.common.files import hash_file
from pipeline.datasets.download.archives import compute_max_extracted_bytes

TIMEOUT_S = (4.0, 30.0)  # to connect, and between bytes
BACKOFF_S = (0.5, 1.0, 2.0, 4.0, 8.0)  # restarts whenever the partial file has grown
NO_RESPONSE_RETRY_COUNT = 2  # low, so that a missing network is reported quickly
CHUNK_BYTES = 1 << 16
TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504}
TRANSIENT_ERRORS = {
    requests.Timeout: "timeout",
    requests.exceptions.SSLError: "TLS error",
    requests.ConnectionError: "connection failed",
    requests.exceptions.ChunkedEncodingError: "truncated response",
}


class UnavailableError(PipelineError):
    """The server did not deliver the file. The message is the URL and the cause."""


@dataclass
class HttpDownload:
    """The download of `url` to `output_path`, which exists only once it is complete."""

    url: str
    sha256: str | None  # None accepts any content
    output_path: Path
    on_progress: Callable[[int, int | None], None] = lambda received_bytes, total_bytes: None
    cancel_event: Event = field(default_factory=Event)
    _has_response: bool = False
    _is_gzip_encoded: bool = False
    _may_be_corrupt: bool = False  # resumed, or sent without a length

    @property
    def _partial_path(self) -> Path:
        return self.output_path.with_name(f"{self.sha256 or self.output_path.name}.part")

    @property
    def _received_bytes(self) -> int:
        return self._partial_path.stat().st_size if self._partial_path.exists() else 0

    def download_file(self) -> None:
        """Create `output_path`.

        Raises:
            UnavailableError: The server refused, or the retries ran out.
            PipelineError: The checksum differs.
        """
        if self.sha256 is None:
            self._partial_path.unlink(missing_ok=True)  # it may be from another version
            self._request_with_retries()
            self._partial_path.replace(self.output_path)
            return
        actual_sha256 = self._download_and_verify()
        if actual_sha256 != self.sha256 and self._may_be_corrupt:
            actual_sha256 = self._download_and_verify()
        if actual_sha256 != self.sha256:
            raise PipelineError(
                f"{self.url} sent a file with SHA-256 {actual_sha256}, expected {self.sha256}; "
                "the file has changed, or the server sent an error page"
            )

    def _download_and_verify(self) -> str:
        """Complete the partial file, keep it only if its checksum matches, and return that."""
        self._request_with_retries()
        actual_sha256 = hash_file(self._partial_path)
        # Content-Encoding: gzip may be a real encoding, or only a server's label for a .tar.gz.
        if actual_sha256 != self.sha256 and self._is_gzip_encoded:
            _decompress_gzip(self._partial_path)
            actual_sha256 = hash_file(self._partial_path)
        if actual_sha256 == self.sha256:
            self._partial_path.replace(self.output_path)
        else:
            self._partial_path.unlink()
        return actual_sha256

    def _request_with_retries(self) -> None:
        failure_count, max_received_bytes = 0, self._received_bytes
        while error := self._request_remaining_bytes():
            if self._received_bytes > max_received_bytes:
                failure_count, max_received_bytes = 0, self._received_bytes
            retry_count = len(BACKOFF_S) if self._has_response else NO_RESPONSE_RETRY_COUNT
            if failure_count >= retry_count or self.cancel_event.wait(BACKOFF_S[failure_count]):
                raise UnavailableError(f"{self.url} ({error})")
            failure_count += 1

    def _request_remaining_bytes(self) -> str | None:
        """Return a description of a transient error, or None when the file is complete."""
        headers = {"Accept-Encoding": "identity"}
        if self._received_bytes:
            headers["Range"] = f"bytes={self._received_bytes}-"
            self._may_be_corrupt = True
        try:
            with requests.get(
                self.url, headers=headers, stream=True, timeout=TIMEOUT_S
            ) as response:
                self._has_response = True
                if response.ok:
                    return self._save_response(response)
                status = response.status_code
        except requests.RequestException as error:
            for error_type, description in TRANSIENT_ERRORS.items():
                if isinstance(error, error_type):
                    return description
            raise UnavailableError(f"{self.url} ({error})") from error
        if status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE and self._received_bytes:
            return None  # already complete, or too long: the checksum decides
        if status in TRANSIENT_STATUSES:
            return f"HTTP {status}"
        raise UnavailableError(f"{self.url} (HTTP {status})")

    def _save_response(self, response: requests.Response) -> str | None:
        offset, total_bytes = _parse_content_range(response)
        if offset > (expected_offset := self._received_bytes):
            self._partial_path.unlink(missing_ok=True)
            return f"the range starts at byte {offset}, expected {expected_offset}"
        self._may_be_corrupt |= total_bytes is None
        # Without this header, requests yields the bytes as sent, which is what ranges count.
        self._is_gzip_encoded = "gzip" in response.raw.headers.pop("Content-Encoding", "")
        with self._partial_path.open("r+b" if offset else "wb") as file:
            file.seek(offset)
            for chunk in response.iter_content(CHUNK_BYTES):
                file.write(chunk)
                self.on_progress(file.tell(), total_bytes)
                if self.cancel_event.is_set():
                    return "canceled"
        return "truncated response" if total_bytes and self._received_bytes < total_bytes else None


def _parse_content_range(response: requests.Response) -> tuple[int, int | None]:
    """Return the offset of the response in the file, and the file's size if it is declared."""
    content_range = response.headers.get("Content-Range", "")
    if match := re.fullmatch(r"bytes (\d+)-\d+/(\d+|\*)", content_range):
        offset, size = match.groups()
    else:
        offset, size = "0", response.headers.get("Content-Length", "")
    return int(offset), int(size) if size.isdecimal() else None


def _decompress_gzip(path: Path) -> None:
    """Decompress a file in place, unless it is not gzip or exceeds the size limit."""
    output_path, max_bytes = path.with_suffix(".plain"), compute_max_extracted_bytes(path)
    with suppress(gzip.BadGzipFile, zlib.error, EOFError):
        with gzip.open(path) as compressed, output_path.open("wb") as file:
            while file.tell() <= max_bytes and file.write(compressed.read(1 << 20)):
                pass
        if output_path.stat().st_size <= max_bytes:
            output_path.replace(path)
    output_path.unlink(missing_ok=True)
