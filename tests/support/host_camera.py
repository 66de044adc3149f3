"""Builds the camera firmware for the host, under sanitizers, and controls it over HTTP."""

import json
import re
import signal
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from functools import cache
from http.client import HTTPConnection
from pathlib import Path

from PIL import Image

from support.camera_scenes import draw_scene
from support.host_firmware import CFLAGS, FIRMWARE, run_program

CREDENTIALS_PATTERN = re.compile(r"join (\S+) with the password (\S+), then open http://(\S+)")
BUILD_DIRECTORY = tempfile.TemporaryDirectory()
TIMEOUT_S = 30


@cache
def build_camera():
    variables = f"BUILD={BUILD_DIRECTORY.name}", f"CFLAGS={CFLAGS}"
    result = run_program("make", "-C", FIRMWARE / "camera/host", *variables)
    assert result.returncode == 0, result.stderr
    return Path(BUILD_DIRECTORY.name, "camera")


def wait_until(condition):
    """Poll `condition` and return its first true value."""
    deadline_s = time.monotonic() + TIMEOUT_S
    while not (value := condition()):
        assert time.monotonic() < deadline_s
        time.sleep(0.02)
    return value


class HostCamera:
    """The process runs inside a `with` block. Leaving the block kills it, like a power loss."""

    def __init__(self, directory):
        directory.mkdir(exist_ok=True)
        self.image_path, self.flash_path = directory / "image.ppm", directory / "flash"
        self.directory, self.log_path = directory, directory / "log"
        self.address = ":0"
        self.set_image(draw_scene(None))

    def __enter__(self):
        self.start_process()
        match = wait_until(
            lambda: CREDENTIALS_PATTERN.search(self.read_log()) or self.process.poll()
        )
        assert self.process.poll() is None, self.read_log()
        self.ssid, self.password, self.address = match.groups()
        return self

    def __exit__(self, *_):
        self.kill_process()

    def get_command(self, port):
        paths = "--picture", self.image_path, "--flash", self.flash_path
        return [build_camera(), *paths, "--port", port]

    def start_process(self):
        command = self.get_command(self.address.split(":")[1])
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(
                command, cwd=self.directory, stdin=subprocess.PIPE, stdout=log, stderr=log
            )

    def kill_process(self):
        has_crashed = self.process.poll()  # A simulated power loss exits with status 0.
        self.process.kill()
        self.process.communicate()
        assert not has_crashed, self.read_log()

    @contextmanager
    def suspend_process(self):
        """Stall the camera inside a `with` block. Requests wait in its sockets."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def read_log(self):
        return self.log_path.read_text("utf-8")

    def set_image(self, pixels):
        Image.fromarray(pixels).save(temporary_path := self.image_path.with_name("next.ppm"))
        temporary_path.replace(self.image_path)

    def send_request(self, method, path, body=b"", **headers):
        """Return the status and body. Origin defaults to the page's; a None header is omitted."""
        headers = {"Origin": f"http://{self.address}"} | headers
        headers = {name: value for name, value in headers.items() if value}
        with closing(HTTPConnection(self.address, timeout=TIMEOUT_S)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, response.read()

    def fetch_frame_id(self):
        """Request an image, and return its ID."""
        with closing(HTTPConnection(self.address, timeout=TIMEOUT_S)) as connection:
            connection.request("GET", "/picture")
            return int(connection.getresponse().headers["Frame-Id"])

    def post_change(self, path, text=""):
        status, body = self.send_request("POST", path, text.encode())
        assert status == 200, body
        return json.loads(body)

    def get_state(self):
        return json.loads(self.send_request("GET", "/state")[1])

    def get_example_counts(self):
        return {entry["name"]: entry["examples"] for entry in self.get_state()["objects"]}

    def teach_object(self, name, seeds):
        objects = self.post_change("/objects", name)["objects"]
        (object_id,) = (entry["id"] for entry in objects if entry["name"] == name)
        for seed in seeds:
            self.set_image(draw_scene(name, seed))
            self.post_change(f"/objects/{object_id}/teach")

    def wait_until_saved(self):
        wait_until(lambda: self.get_state()["saved"])
