"""Downloads a source from Xeno-canto, through version 3 of its API."""

import io
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, count, islice, zip_longest
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

import requests
from tqdm import tqdm

from pipeline.common.errors import PipelineError
from pipeline.common.files import write_csv, write_file
from pipeline.datasets.download.archives import to_safe_relative_path
from pipeline.datasets.download.http_download import TIMEOUT_S, TRANSIENT_STATUSES
from pipeline.datasets.formats.audio_decoder import decode_frames
from pipeline.datasets.formats.tables import Row, read_table_rows
from pipeline.params.sources import XenoCantoDownload

API_KEY_VARIABLE = "XENO_CANTO_KEY"
REQUEST_INTERVAL_S = 1.0
RETRY_COUNT, MAX_BACKOFF_S = 5, 120
PAGE_SIZE = 500  # the API's maximum
RESTRICTED_STATUSES = {401, 403, 404, 410}
LOCK_COLUMNS = ("file", "label", "recordist", "licence", "url")


class _Client:
    """A rate-limited API client. Its errors omit the query string, which contains the API key."""

    def __init__(self) -> None:
        self.next_request_s = 0.0

    def send_request(self, url: str, **query: Any) -> requests.Response:
        for attempt in range(RETRY_COUNT + 1):
            time.sleep(max(self.next_request_s - time.monotonic(), 0))
            try:
                response = requests.get(url, query, timeout=TIMEOUT_S)
                if response.status_code not in TRANSIENT_STATUSES:
                    self.next_request_s = time.monotonic() + REQUEST_INTERVAL_S
                    return response
                cause = f"HTTP {response.status_code}"
                retry_after = response.headers.get("Retry-After", "")
            except requests.RequestException as error:
                cause, retry_after = type(error).__name__, ""
            requested_s = int(retry_after) if retry_after.isdecimal() else 0
            backoff_s = max(REQUEST_INTERVAL_S * 2**attempt, requested_s)
            self.next_request_s = time.monotonic() + min(backoff_s, MAX_BACKOFF_S)
        raise PipelineError(f"cannot reach {url} ({cause}); run again to resume")

    def search_recordings(self, api_url: str, query: str) -> Iterator[dict[str, Any]]:
        if not (key := os.environ.get(API_KEY_VARIABLE, "").strip()):
            raise PipelineError(
                f"set {API_KEY_VARIABLE} to the API key on your Xeno-canto account page"
            )
        for page in count(1):
            response = self.send_request(
                api_url, query=query, key=key, page=page, per_page=PAGE_SIZE
            )
            if response.status_code in (401, 403):
                raise PipelineError(f"Xeno-canto rejected the API key in {API_KEY_VARIABLE}")
            try:
                body = response.json()
                recordings, page_count = body["recordings"], int(body["numPages"])
            except ValueError, LookupError, TypeError:
                raise PipelineError(
                    f"malformed response from Xeno-canto for {query} "
                    f"(HTTP {response.status_code}): expected a list of recordings"
                ) from None
            yield from recordings
            if page >= page_count:
                return

    def download_audio(self, url: str) -> bytes | None:
        """Return None if the file is restricted, or if the response is not audio."""
        response = self.send_request(url)
        if response.status_code in RESTRICTED_STATUSES:
            return None
        if not response.ok:
            raise PipelineError(
                f"cannot download {url} (HTTP {response.status_code}); run again to resume"
            )
        try:
            next(decode_frames(io.BytesIO(response.content), on_warning=lambda _: None))
        except PipelineError:
            return None
        return response.content


def _list_candidates(client: _Client, params: XenoCantoDownload, label: str) -> list[Row]:
    """Order files round-robin by recordist, oldest first: a model learns more from many of them."""
    species, rows_by_recordist = params.species[label].replace('"', ""), defaultdict(list)
    for tag in ("sp", "en"):
        results = client.search_recordings(params.api, f'{tag}:"{species}" {params.tags}'.strip())
        for result in sorted(results, key=lambda result: int(result["id"])):
            names = {f"{result['gen']} {result['sp']}".casefold(), result["en"].casefold()}
            has_url = "/" in (result.get("file") or "")  # a restricted file has none
            if species.casefold() in names and has_url:
                suffix = ".wav" if result.get("file-name", "").lower().endswith(".wav") else ".mp3"
                cells = (
                    f"{label}/XC{int(result['id'])}{suffix}",
                    label,
                    result["rec"],
                    urljoin("https:", result["lic"]),
                    urljoin(params.api, result["file"]),
                )
                rows_by_recordist[result["rec"]].append(dict(zip(LOCK_COLUMNS, cells, strict=True)))
        if rows_by_recordist:
            return list(filter(None, chain(*zip_longest(*rows_by_recordist.values()))))
    raise PipelineError(
        f"Xeno-canto has no file of '{species}' with the tags {params.tags}; check the name, "
        "or the species may be restricted"
    )


def download_species(params: XenoCantoDownload, output_directory: Path) -> None:
    """Download the lock file's missing files, then select files for the species that it lacks.

    Raises:
        PipelineError: The API key is missing or rejected, the server is unreachable, or a locked
            file or a whole species is unavailable.
    """
    client, lock_path, locked_rows = _Client(), params.lock_file, []
    if lock_path.exists():
        locked_rows = [row for _, row in read_table_rows(lock_path, set(LOCK_COLUMNS))]

    def ensure_file(row: Row) -> bool:
        path = output_directory / to_safe_relative_path(row["file"], lock_path)
        if not path.exists() and row["url"] and (content := client.download_audio(row["url"])):
            write_file(path, content)
        return path.exists()

    required_rows = [row for row in locked_rows if row["label"] in params.species]
    progress = tqdm(required_rows, "locked files", unit="file", disable=None)
    if unavailable_files := [row["file"] for row in progress if not ensure_file(row)]:
        raise PipelineError(
            f"Xeno-canto no longer offers {', '.join(unavailable_files)}; "
            f"remove its row from {lock_path}"
        )
    file_count = params.recordings_per_species
    for label, species in params.species.items():
        if any(row["label"] == label for row in locked_rows):
            continue
        available = islice(filter(ensure_file, _list_candidates(client, params, label)), file_count)
        if not (new_rows := list(tqdm(available, label, file_count, unit="file", disable=None))):
            raise PipelineError(f"Xeno-canto restricts every file of '{species}'")
        locked_rows += new_rows
        cells = ([row[column] for column in LOCK_COLUMNS] for row in locked_rows)
        write_csv(lock_path, LOCK_COLUMNS, cells)
