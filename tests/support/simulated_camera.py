"""Runs the camera's ESP32-S3 sources on the simulated ESP-IDF of camera_chip/, with faults."""

import io
import re
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from PIL import Image

from pipeline.camera.learner import encode_rgb565
from support.host_camera import BUILD_DIRECTORY, HostCamera, build_camera
from support.host_firmware import CFLAGS, FIRMWARE, run_program
from support.paths import SUPPORT

MAIN_DIRECTORY = FIRMWARE / "camera/main"
FLASH_BYTES = 0x70000


@cache
def build_simulated_camera():
    """Every ESP-IDF header resolves to idf.h, and radio.c includes wifi.c."""
    directory = Path(BUILD_DIRECTORY.name, "simulated")
    drivers = sorted(MAIN_DIRECTORY.glob("esp32s3/*"))
    pattern = r'#include "((?:driver/|freertos/|esp_|bootloader_|img_).*)"'
    for name in re.findall(pattern, "".join(path.read_text() for path in drivers)):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text('#include "idf.h"\n')
    sources = [
        *(path for path in drivers if path.suffix == ".c" and path.stem != "wifi"),
        *MAIN_DIRECTORY.glob("*.c"),
        *(FIRMWARE / "components/common/src").glob("*.c"),
        *(FIRMWARE / "components/learner/src").glob("*.c"),
        *SUPPORT.glob("camera_chip/*.c"),
        build_camera().with_name("page.c"),
    ]
    includes = [directory, SUPPORT / "camera_chip", MAIN_DIRECTORY]
    includes += FIRMWARE.glob("components/*/include")
    flags = [*CFLAGS.split(), "-Wno-unused-parameter", *(f"-I{path}" for path in includes)]
    result = run_program("cc", *flags, *sources, "-pthread", "-o", directory / "camera")
    assert result.returncode == 0, result.stderr
    return directory / "camera"


class SimulatedCamera(HostCamera):
    def __init__(self, directory, flash=b"\xff" * FLASH_BYTES):
        super().__init__(directory)
        self.flash_path.write_bytes(flash)
        (directory / "faults").mkdir(exist_ok=True)

    def get_command(self, port):
        return [build_simulated_camera(), port]

    def set_image(self, pixels):
        Image.fromarray(pixels).save(jpeg := io.BytesIO(), "JPEG")
        self.replace_file("frame", encode_rgb565(pixels) + jpeg.getvalue())

    @contextmanager
    def run_without_server(self):
        """Run the process inside a `with` block, without waiting for it to start its server."""
        self.start_process()
        try:
            yield
        finally:
            self.kill_process()

    def replace_file(self, name, content):
        (temporary_path := self.directory / "next").write_bytes(content)
        temporary_path.replace(self.directory / name)

    @contextmanager
    def inject_fault(self, name, limit=0):
        """Yield the fault's path. The files in camera_chip/ describe each `name` and `limit`."""
        self.replace_file(f"faults/{name}", str(limit).encode())
        yield (path := self.directory / "faults" / name)
        path.unlink(missing_ok=True)
