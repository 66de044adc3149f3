"""Downloads from a mock of Xeno-canto's API on loopback."""

import io
import json
import re
import shutil
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest
import soundfile

from pipeline.common.errors import PipelineError
from pipeline.datasets.download import xeno_canto
from pipeline.datasets.download.xeno_canto import API_KEY_VARIABLE, download_species
from pipeline.params.sources import XenoCantoDownload
from support.projects import ENVIRONMENT, Project

API_KEY = "5ecret-key"
CROW, DOVE = ("Corvus", "brachyrhynchos", "American Crow"), ("Zenaida", "macroura", "Mourning Dove")


def encode_noise_as_mp3(seed):
    with io.BytesIO() as file:
        noise = np.random.default_rng(seed).normal(0, 0.1, 16000)
        soundfile.write(file, noise, 16000, format="MP3")
        return file.getvalue()


class Handler(BaseHTTPRequestHandler):
    """Recording 2 has a redacted URL, 3 is forbidden, and 4 is an HTML page."""

    def log_message(self, *_):
        pass

    def send_body(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def build_search_page(self, query):
        tag, name = re.match(r'(sp|en):"(.+?)"', query["query"]).groups()
        page_size, page = int(query["per_page"]), int(query["page"])
        assert 50 <= page_size <= 500
        recordings = [
            {
                "id": str(recording_id),
                "gen": genus,
                "sp": species,
                "en": english_name,
                "rec": f"Zoë {recording_id % 3}",
                "lic": "//creativecommons.org/licenses/by/4.0/",
                "file-name": f"XC{recording_id}.mp3",
                "file": f"//127.0.0.1:{self.server.server_port}/{recording_id}/download",
            }
            | (self.server.redacted_fields if recording_id == 2 else {})
            for recording_id, (genus, species, english_name) in sorted(
                self.server.catalog.items(), reverse=True
            )
            if name in {"sp": f"{genus} {species}", "en": english_name}[tag]
        ]
        return {
            "numRecordings": str(len(recordings)),
            "page": page,
            "numPages": -(-len(recordings) // page_size) or 1,
            "recordings": recordings[page_size * (page - 1) :][:page_size],
        }

    def do_GET(self):
        path, query = urlsplit(self.path).path, dict(parse_qsl(urlsplit(self.path).query))
        self.server.requests.append((time.monotonic(), path, query))
        if self.server.error_statuses:
            self.send_body(self.server.error_statuses.pop(0), self.path.encode(), Retry_After="0")
        elif path != "/api/3/recordings":
            recording_id = int(path.split("/")[1])
            response = self.server.response_overrides.get(recording_id)
            self.send_body(*response or (200, encode_noise_as_mp3(recording_id)))
        elif query.get("key") != API_KEY:
            body = {"error": "client_error", "message": self.path}
            self.send_body(401, json.dumps(body).encode())
        else:
            self.send_body(200, json.dumps(self.build_search_page(query)).encode())


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv(API_KEY_VARIABLE, API_KEY)
    monkeypatch.setattr(xeno_canto, "REQUEST_INTERVAL_S", 0.001)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.error_statuses = [], []
        server.response_overrides = {3: (403, b""), 4: (200, b"<html>Restricted</html>")}
        server.redacted_fields = {"file": ""}
        server.catalog = dict.fromkeys(range(1, 700), CROW) | dict.fromkeys(range(900, 905), DOVE)
        server.catalog[899] = ("Zenaida", "other", "Mourning Dove's cousin")
        server.api_url = f"http://127.0.0.1:{server.server_port}/api/3/recordings"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def download_files(server, directory, **species):
    params = XenoCantoDownload(
        species=species or {"crow": "Corvus brachyrhynchos"},
        lock_file=directory / "lock.csv",
        recordings_per_species=4,
        api=server.api_url,
    )
    download_species(params, directory / "raw")
    return sorted(str(path.relative_to(directory / "raw")) for path in directory.glob("raw/*/*"))


def test_download_paginates_retries_and_skips_restricted_files(server, tmp_path):
    server.error_statuses = [429, 503]
    assert download_files(server, tmp_path) == [f"crow/XC{number}.mp3" for number in (1, 5, 6, 8)]
    assert [query["page"] for _, _, query in server.requests if query] == ["1", "1", "1", "2"]
    lock_text = (tmp_path / "lock.csv").read_text()
    assert "Zoë 1,https://creativecommons.org/licenses/by/4.0/" in lock_text


@pytest.mark.parametrize("placeholder", [None, "restricted_species"])
def test_redacted_file_is_never_requested(server, tmp_path, placeholder):
    server.redacted_fields = {"file": placeholder, "file-name": placeholder}
    download_files(server, tmp_path)
    requested_paths = {path for _, path, query in server.requests if not query}
    assert requested_paths == {f"/{number}/download" for number in (1, 3, 4, 5, 6, 8)}


def test_rerun_downloads_locked_files_without_api_key(server, tmp_path, monkeypatch):
    locked_files = download_files(server, tmp_path)
    shutil.rmtree(tmp_path / "raw")
    server.catalog[0] = CROW
    monkeypatch.delenv(API_KEY_VARIABLE)
    assert download_files(server, tmp_path) == locked_files
    server.response_overrides[5] = 404, b""
    (tmp_path / "raw/crow/XC5.mp3").unlink()
    with pytest.raises(PipelineError, match=r"no longer offers crow/XC5\.mp3"):
        download_files(server, tmp_path)


def test_species_is_added_by_english_name(server, tmp_path):
    crow_files = download_files(server, tmp_path)
    all_files = download_files(server, tmp_path, crow="Corvus brachyrhynchos", dove="Mourning Dove")
    assert all_files == crow_files + [f"dove/XC{number}.mp3" for number in range(900, 904)]


@pytest.mark.parametrize(
    ("key", "error_statuses", "species", "message"),
    [
        ("", [], "American Crow", f"set {API_KEY_VARIABLE}"),
        (f"{API_KEY}x", [], "American Crow", "rejected the API key"),
        (API_KEY, [503] * 9, "American Crow", r"cannot reach .*HTTP 503"),
        (API_KEY, [400], "American Crow", "malformed response"),
        (API_KEY, [], "Dodo", "no file of 'Dodo'"),
    ],
)
def test_errors_name_cause_and_omit_api_key(
    server, tmp_path, monkeypatch, key, error_statuses, species, message
):
    monkeypatch.setenv(API_KEY_VARIABLE, key)
    server.error_statuses = error_statuses
    with pytest.raises(PipelineError, match=message) as error:
        download_files(server, tmp_path, bird=species)
    assert API_KEY not in str(error.value)


def test_project_sends_one_request_per_second_and_stores_no_api_key(server, tmp_path):
    Project(tmp_path).run("tinyml", "new", "project", "--species", "Zenaida macroura")
    project = Project(tmp_path / "project", ENVIRONMENT | {API_KEY_VARIABLE: API_KEY})
    block = "sources.xeno_canto.download"
    project.set_params({f"{block}.api": server.api_url, f"{block}.recordings_per_species": 3})
    result = project.run("dvc", "repro", "download@xeno_canto")
    assert len(list(project.root.glob("data/raw/xeno_canto/zenaida_macroura/*.mp3"))) == 3
    assert np.diff([time_s for time_s, _, _ in server.requests]).min() >= 1
    stored = b"".join(path.read_bytes() for path in project.root.rglob("*") if path.is_file())
    assert API_KEY.encode() not in stored + (result.stdout + result.stderr).encode()
