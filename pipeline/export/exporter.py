"""Exports a verified task to the firmware and to its packages, from committed files only."""

import io
from pathlib import Path
from zipfile import ZipFile, ZipInfo

from pipeline.common.errors import PipelineError
from pipeline.common.files import replace_directory
from pipeline.common.paths import TaskPaths
from pipeline.evaluation.verification import get_export_error
from pipeline.export.esphome import build_esphome_package
from pipeline.export.library import DetectorLibrary
from pipeline.params.sensors import POLLED_IMU_RATES_HZ, Imu
from pipeline.params.task import DEFAULT_MODEL_VERSION
from pipeline.report.results import render_model_card
from pipeline.runtime.bundle import Bundle

MAX_ARDUINO_NAME_LENGTH = 63  # of a library's directory
ZIP_SYSTEM_UNIX, REGULAR_FILE_MODE = 3, 0o100644


def build_idf_component(library: DetectorLibrary) -> dict[str, str]:
    """Return the text of each file by path. ESP-IDF names a component after its directory."""
    example = "microphone" if library.sensor.kind == "microphone" else "channels"
    return library.build_package(
        {
            "CMakeLists.txt": "esp-idf/component.cmake",
            "idf_component.yml": "esp-idf/idf_component.yml",
            "examples/detect/CMakeLists.txt": "esp-idf/project.cmake",
            "examples/detect/sdkconfig.defaults": "esp-idf/sdkconfig.defaults",
            "examples/detect/main/CMakeLists.txt": "esp-idf/main.cmake",
            "examples/detect/main/main.c": f"esp-idf/{example}.c",
        }
    )


def build_arduino_zip(library: DetectorLibrary) -> dict[str, bytes]:
    """Return the zip file that the Arduino IDE installs, keyed by its file name.

    It has no timestamps or compression, so it depends on neither the clock nor the zlib version.

    Raises:
        PipelineError: The library's name is too long for Arduino.
    """
    if len(library.name) > MAX_ARDUINO_NAME_LENGTH:
        raise PipelineError(
            f"the Arduino library name {library.name} has {len(library.name)} characters, "
            f"expected at most {MAX_ARDUINO_NAME_LENGTH}: shorten the task's name"
        )
    sensor = library.sensor
    is_fifo = isinstance(sensor, Imu) and sensor.rate_hz not in POLLED_IMU_RATES_HZ
    templates = {
        "library.properties": "arduino/library.properties",
        "examples/Detect/Detect.ino": f"arduino/{'channels' if is_fifo else sensor.kind}.ino",
    }
    content = io.BytesIO()
    with ZipFile(content, "w") as archive:
        for path, text in sorted(library.build_package(templates).items()):
            entry = ZipInfo(path)
            entry.create_system, entry.external_attr = ZIP_SYSTEM_UNIX, REGULAR_FILE_MODE << 16
            archive.writestr(entry, text)
    return {f"{library.name}_arduino.zip": content.getvalue()}


def export_task(name: str, version: str = DEFAULT_MODEL_VERSION) -> tuple[Path, Path]:
    """Export a task of the project in the working directory.

    Returns:
        The directory of its C in the firmware, and the directory of its packages.

    Raises:
        PipelineError: The model is not verified, or failed verification.
    """
    if error := get_export_error(name):
        raise PipelineError(error)
    model_card = render_model_card(name)
    library = DetectorLibrary.from_bundle(Bundle.load(name), model_card, version)
    paths, packages = TaskPaths.from_task(name), build_idf_component(library)
    packages |= build_esphome_package(library)
    replace_directory(paths.package_directory, packages | build_arduino_zip(library))
    replace_directory(paths.export_directory, library.sources | {"MODEL_CARD.md": model_card})
    return paths.export_directory, paths.package_directory
