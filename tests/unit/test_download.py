"""Downloads, against a server on loopback with injected errors."""

import gzip
import hashlib
import io
import random
import shutil
import socket
import stat
import tarfile
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pipeline.common.errors import PipelineError
from pipeline.datasets.download import http_download
from pipeline.datasets.download.cache import KEY_FILE_NAME
from pipeline.datasets.download.http_download import CHUNK_BYTES
from pipeline.datasets.download.sources import (
    CONCURRENT_DOWNLOAD_COUNT,
    download_source,
    read_download_table,
)
from pipeline.networks.tflite_teacher import TfliteTeacher
from pipeline.params.sources import ArchiveDownload, TableDownload
from pipeline.params.teachers import TfliteTeacherParams
from support.paths import ROOT
from support.teachers import CREDIT, build_teacher

FILES = {"yes/a.wav": random.Random(0).randbytes(400_000), "no/b c.wav": b"short"}
LOGIN_PAGE = b"<html>Please sign in</html>"


def compute_sha256(content):
    return hashlib.sha256(content).hexdigest()


def build_zip(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def build_tar(files):
    """A value of type str creates a symbolic link to that path."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file() and path.name != KEY_FILE_NAME)
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


TAR = build_tar(FILES)


class Handler(BaseHTTPRequestHandler):
    """Applies one of the server's `errors` to each request, until none is left."""

    def do_GET(self):
        error = self.server.errors.pop(0) if self.server.errors else ""
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.requests.append((self.path, start))
        body = LOGIN_PAGE if error == "login page" else self.server.files.get(self.path)
        if body is None or error.isdigit():
            return self.send_error(int(error or 404))
        if start >= len(body):
            return self.send_error(416)
        if "compress" in error:
            body = gzip.compress(body, mtime=0)
        if "ignore range" in error:
            start = 0
        start += {"early range": -10, "late range": 10}.get(error, 0)
        end = start + 1000 if error == "small range" else len(body)
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{end - 1}/{len(body)}")
        if "no length" not in error:
            self.send_header("Content-Length", end - start)
        if "gzip" in error:
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        self.wfile.write(body[start : start + CHUNK_BYTES if "truncate" in error else end])
        return time.sleep(0.4 if "stall" in error else 0)

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def short_backoff_without_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(http_download, "BACKOFF_S", (0.001,) * 3)


@pytest.fixture(autouse=True)
def cache_directory(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TINYML_DATA_DIR", str(path := tmp_path_factory.mktemp("cache")))
    return path


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.errors, server.requests = {}, [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def closed_url():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"http://127.0.0.1:{listener.getsockname()[1]}"


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "data/raw/words"


@pytest.fixture
def work_directory(tmp_path):
    path = tmp_path / "data/downloads/words"
    path.mkdir(parents=True)
    return path


def serve_archive(server, content=TAR, subdirectory=""):
    server.files["/my%20set.bin?raw=1"] = content
    return ArchiveDownload(
        url=f"{server.url}/my%20set.bin?raw=1",
        sha256=compute_sha256(content),
        archive_subdirectory=subdirectory,
    )


def write_table(path, files, url):
    rows = [
        f"{name},{compute_sha256(content)},{url}/{index}\n"
        for index, (name, content) in enumerate(files.items())
    ]
    path.write_text("file,sha256,url\n" + "".join(rows), encoding="utf-8-sig")
    return TableDownload(table=path)


def get_download_error(params, output_directory):
    with pytest.raises(PipelineError) as error:
        download_source("words", params, output_directory)
    assert not output_directory.exists()
    assert "\n" not in str(error.value)
    return str(error.value)


@pytest.mark.parametrize("build_archive", [build_zip, build_tar])
@pytest.mark.parametrize("subdirectory", ["", "set/audio/"])
def test_archive_is_extracted_to_output_directory(
    server, output_directory, work_directory, build_archive, subdirectory
):
    files = {f"./{subdirectory}{name}": content for name, content in FILES.items()}
    files["__MACOSX/yes/._a.wav"] = b"metadata"
    if subdirectory:
        files["set/audio2/c.wav"] = b"sibling"
    params = serve_archive(server, build_archive(files), subdirectory)
    download_source("words", params, output_directory)
    assert read_files(output_directory) == FILES
    assert list(output_directory.parent.iterdir()) == [output_directory]
    assert not work_directory.exists()


@pytest.mark.parametrize("is_link", [False, True])
@pytest.mark.parametrize("existing_files", [{}, {"user.wav": b"user"}])
def test_download_fills_only_empty_directory(
    server, output_directory, tmp_path, is_link, existing_files
):
    output_directory.parent.mkdir(parents=True)
    if is_link:
        output_directory.symlink_to(tmp_path / "disk")
    output_directory.resolve().mkdir()
    for name, content in existing_files.items():
        (output_directory / name).write_bytes(content)
    download_source("words", serve_archive(server), output_directory)
    assert read_files(output_directory) == (existing_files or FILES)
    assert len(server.requests) == (0 if existing_files else 1)
    assert output_directory.is_symlink() == is_link


def test_source_without_download_reports_missing_recordings(output_directory, tmp_path):
    assert f"put its recordings in {output_directory}" in get_download_error(None, output_directory)
    output_directory.parent.mkdir(parents=True)
    output_directory.symlink_to(tmp_path / "unmounted")
    assert "broken link" in get_download_error(None, output_directory)


@pytest.mark.parametrize(
    ("errors", "start_chunks"),
    [
        (["503", "429"], [0, 0, 0]),
        (["truncate"] * 5, [0, 1, 2, 3, 4, 5]),  # more errors than retries, but with progress
        (["truncate, stall"], [0, 1]),
        (["truncate", "ignore range"], [0, 1]),
        (["truncate", "early range"], [0, 1]),
        (["truncate", "late range"], [0, 1, 0]),
        (["truncate", "small range"], [0, 1, 1]),
        (["truncate, no length"], [0, 0]),
        (["gzip label, truncate", "gzip label"], [0, 1]),
        (["gzip compress, truncate", "gzip compress"], [0, 1]),
    ],
    ids=str,
)
def test_download_recovers_from_transient_errors(
    server, output_directory, monkeypatch, errors, start_chunks
):
    if "truncate, stall" in errors:
        monkeypatch.setattr(http_download, "TIMEOUT_S", 0.2)
    server.errors = list(errors)
    download_source("words", serve_archive(server), output_directory)
    assert read_files(output_directory) == FILES
    assert [start // CHUNK_BYTES for _, start in server.requests] == start_chunks


def test_second_run_resumes_partial_download(server, output_directory):
    server.errors = ["truncate", "500", "500", "500"]
    assert "HTTP 500" in get_download_error(serve_archive(server), output_directory)
    download_source("words", serve_archive(server), output_directory)
    assert server.requests[4:] == [("/my%20set.bin?raw=1", CHUNK_BYTES)]
    assert read_files(output_directory) == FILES


@pytest.mark.parametrize(
    ("partial_content", "request_count"),
    [(TAR, 1), (TAR + b"x", 2), (LOGIN_PAGE, 2)],
    ids=["complete", "too long", "wrong"],
)
def test_download_completes_from_any_partial_file(
    server, output_directory, work_directory, partial_content, request_count
):
    (work_directory / f"{compute_sha256(TAR)}.part").write_bytes(partial_content)
    download_source("words", serve_archive(server), output_directory)
    assert read_files(output_directory) == FILES
    assert len(server.requests) == request_count


@pytest.mark.parametrize(
    ("errors", "expected_texts", "request_count"),
    [
        (["404"], ["HTTP 404"], 1),
        (["login page"], [compute_sha256(LOGIN_PAGE), compute_sha256(TAR)], 1),
        (["503"] * 9, ["HTTP 503"], 4),
    ],
)
def test_failed_download_leaves_no_files(
    server, output_directory, work_directory, errors, expected_texts, request_count
):
    server.errors = list(errors)
    message = get_download_error(serve_archive(server), output_directory)
    assert all(text in message for text in expected_texts)
    assert len(server.requests) == request_count
    assert read_files(work_directory) == {}


def test_manually_saved_archive_is_verified_and_used(server, output_directory, work_directory):
    (work_directory / "my set.bin").write_bytes(LOGIN_PAGE)
    message = get_download_error(serve_archive(server), output_directory)
    assert compute_sha256(LOGIN_PAGE) in message and compute_sha256(TAR) in message
    assert read_files(work_directory) == {"my set.bin": LOGIN_PAGE}
    (work_directory / "my set.bin").write_bytes(TAR)
    download_source("words", serve_archive(server), output_directory)
    assert read_files(output_directory) == FILES
    assert server.requests == []


@pytest.mark.parametrize("kind", ["archive", "table"])
def test_unreachable_server_is_reported_once(
    closed_url, output_directory, work_directory, cache_directory, tmp_path, monkeypatch, kind
):
    requested_urls, send_request = [], http_download.requests.get

    def record_request(url, **options):
        requested_urls.append(url)
        return send_request(url, **options)

    monkeypatch.setattr(http_download, "BACKOFF_S", (0.05,) * 5)
    monkeypatch.setattr(http_download.requests, "get", record_request)
    if kind == "archive":
        params = ArchiveDownload(url=f"{closed_url}/set.zip", sha256=compute_sha256(TAR))
        manual_path = work_directory / "set.zip"
    else:
        files = {f"{size}.wav": bytes(size) for size in range(300)}
        params = write_table(tmp_path / "files.csv", files, closed_url)
        manual_path = output_directory
    message = get_download_error(params, output_directory)
    assert all(text in message for text in ["'words'", closed_url, str(manual_path), "tinyml demo"])
    assert str(cache_directory / "words") in message
    assert len(requested_urls) <= 6 * CONCURRENT_DOWNLOAD_COUNT


@pytest.mark.parametrize(
    ("build_archive", "subdirectory", "expected"),
    [
        (lambda _: build_zip({"a": b"", "../../../../escaped": b""}), "", "leads outside"),
        (lambda _: build_zip({"..\\escaped": b""}), "", "leads outside"),
        (lambda path: build_tar({f"{path}/escaped": b""}), "", "leads outside"),
        (lambda path: build_tar({"link": str(path), "link/escaped": b""}), "", "is a link"),
        (lambda _: TAR, "../yes", "leads outside"),
        (lambda _: TAR, "maybe", "top level has ['no', 'yes']"),
        (lambda _: TAR[:200_000], "", "cannot be read as a zip or tar"),
        (lambda _: LOGIN_PAGE, "", "cannot be read as a zip or tar"),
    ],
)
def test_invalid_archive_extracts_nothing(
    server, output_directory, tmp_path, build_archive, subdirectory, expected
):
    params = serve_archive(server, build_archive(tmp_path), subdirectory)
    assert expected in get_download_error(params, output_directory)
    assert list(read_files(tmp_path)) == ["data/downloads/words/my set.bin"]


def test_table_download_skips_completed_files(server, output_directory, work_directory, tmp_path):
    files = {f"bird {size % 2}/{size}.mp3": bytes(size) for size in range(1, 13)}
    server.files = {f"/{index}": content for index, content in enumerate(files.values())}
    files["copy.mp3"] = bytes(1)
    params = write_table(tmp_path / "files.csv", files, server.url)
    server.files["/12"] = bytes(1)
    last_content = server.files.pop("/11")
    assert f"{server.url}/11 (HTTP 404)" in get_download_error(params, output_directory)
    completed = {
        path
        for path, content in server.files.items()
        if (work_directory / compute_sha256(content)).exists()
    }
    server.files["/11"], server.requests = last_content, []
    download_source("words", params, output_directory)
    assert read_files(output_directory) == files
    assert completed and completed.isdisjoint(path for path, _ in server.requests)
    assert not work_directory.exists()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("file,url\n", "no header with the columns file, sha256, url"),
        ("file,sha256,url\n", "lists no files"),
        ("file,sha256,url\na.wav,abc,{url}\n", "line 2: expected a file, a url and a sha256"),
        ("file,sha256,url\na.wav,{sum}\n", "line 2: expected a file, a url and a sha256"),
        ("file,sha256,url\n../a.wav,{sum},{url}\n", "line 2: the path '../a.wav' leads outside"),
        ("file,sha256,url\na,{sum},{url}\n./a,{sum},{url}\n", "line 3: a is listed twice"),
    ],
)
def test_invalid_table_is_rejected_before_any_request(
    server, output_directory, tmp_path, text, expected
):
    table_path = tmp_path / "files.csv"
    table_path.write_text(text.format(sum=compute_sha256(b""), url=server.url))
    assert expected in get_download_error(TableDownload(table=table_path), output_directory)
    assert server.requests == []


@pytest.mark.parametrize(
    ("name", "file_count"), [("birds", 367), ("bird_clips", 694), ("esc10", 400)]
)
def test_shipped_tables_are_valid(name, file_count):
    assert len(read_download_table(ROOT / f"data/sources/{name}.csv")) == file_count


def test_archive_without_checksum_is_extracted(server, tmp_path):
    server.files["/a.zip"], server.errors = build_zip(FILES), ["503"]
    params = ArchiveDownload(url=f"{server.url}/a.zip", sha256=None)
    download_source("s", params, tmp_path / "raw/s")
    assert read_files(tmp_path / "raw/s") == FILES


def test_second_project_gets_an_independent_copy(server, tmp_path, cache_directory):
    first, second = tmp_path / "a/raw/words", tmp_path / "b/raw/words"
    download_source("words", params := serve_archive(server), first)
    (first / "yes/mine.wav").write_bytes(b"user")
    (first / "yes/a.wav").write_bytes(b"edited")
    download_source("words", params, second)
    assert read_files(cache_directory / "words") == FILES
    shutil.rmtree(cache_directory)
    assert read_files((tmp_path / "b").rename(tmp_path / "moved") / "raw/words") == FILES
    assert len(server.requests) == 1


def test_one_name_with_two_downloads_never_gives_the_other(server, tmp_path):
    # A zip file has timestamps, so each is built once.
    archives = [(files, build_zip(files)) for files in (FILES, {"other.wav": b"other"})]
    for index, (files, archive) in enumerate(archives * 2):
        directory = tmp_path / f"{index}/raw/words"
        download_source("words", serve_archive(server, archive), directory)
        assert read_files(directory) == files
    assert len(server.requests) == 2


def test_concurrent_projects_download_once(server, tmp_path):
    params, directories = serve_archive(server), [tmp_path / f"{n}/raw/words" for n in range(3)]
    server.errors = ["stall"]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda directory: download_source("words", params, directory), directories))
    assert [*map(read_files, directories)] == [FILES] * 3
    assert len(server.requests) == 1


def test_source_unpacked_in_a_read_only_cache_is_used(server, output_directory, cache_directory):
    (cache_directory / "words").mkdir(parents=True)
    (cache_directory / "words/a.wav").write_bytes(b"manual")
    for path in (cache_directory / "words/a.wav", cache_directory / "words", cache_directory):
        path.chmod(0o555)
    download_source("words", serve_archive(server), output_directory)
    assert (read_files(output_directory), server.requests) == ({"a.wav": b"manual"}, [])
    assert output_directory.stat().st_mode & stat.S_IWUSR
    assert [path.name for path in cache_directory.iterdir()] == ["words"]


@pytest.mark.parametrize("cache_name", ["file/cache", "data/raw"])
def test_download_succeeds_if_the_cache_is_unwritable_or_the_projects_own(
    server, output_directory, tmp_path, monkeypatch, capsys, cache_name
):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TINYML_DATA_DIR", str(tmp_path / cache_name))
    download_source("words", serve_archive(server), output_directory)
    assert read_files(output_directory) == FILES
    assert ("cannot cache" in capsys.readouterr().err) == (cache_name == "file/cache")


def test_teacher_is_downloaded_once_per_machine(server, cache_directory):
    sha256 = compute_sha256(content := build_teacher())
    params = TfliteTeacherParams(url=f"{server.url}/t", sha256=sha256, rate_hz=8000, credit=CREDIT)
    with pytest.raises(PipelineError, match=f"404.* save it as .*{sha256}.tflite"):
        TfliteTeacher(params)
    server.files["/t"] = content
    for _ in range(2):
        TfliteTeacher(params)
    assert len(server.requests) == 2
    assert read_files(cache_directory) == {f"teachers/{sha256}.tflite": content}
