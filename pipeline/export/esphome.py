"""A task's external component for ESPHome, and example configurations that use it."""

import json
import re
import sys
from pathlib import PurePosixPath

import yaml

from pipeline.export.library import DetectorLibrary
from pipeline.params.task import ANOMALY_LABEL

VOICE_ASSISTANT_RATE_HZ = 16_000
MAX_HOST_NAME_LENGTH, MAX_ENTITY_NAME_BYTES = 24, 120
LSM6DS_RATES_HZ = (52, 104, 208, 416, 833, 1666, 3332, 6664)
IMU_OVERSAMPLING = 4  # the minimum, as in the firmware

COMMON_FILES = (
    "__init__.py",
    "background_task.h",
    "bounded_queue.h",
    "detector_component.cpp",
    "detector_component.h",
    "detector_sensors.h",
    "inference_worker.cpp",
    "inference_worker.h",
    "sensor.py",
    "task.py",
)
EVENT_FILES = ("binary_sensor.py", "class_binary_sensor.h", "detection_triggers.h", "events.py")
MICROPHONE_TEMPLATES = {"input.h": "microphone_input.h", "inputs.py": "microphone_input.py"}
SENSOR_TEMPLATES = {
    "input.cpp": "sensor_input.cpp",
    "input.h": "sensor_input.h",
    "inputs.py": "sensor_input.py",
}


def _quote_yaml(text: str) -> str:
    """Return any text as a scalar on one line. The tag turns off ESPHome's substitutions."""
    scalar = yaml.safe_dump(text, default_style='"', allow_unicode=True, width=sys.maxsize)
    return "!literal " * ("$" in text or "<%" in text) + scalar.rstrip("\n")


def _create_entity_name(label: str, class_index: int) -> str:
    """Return `label` unless ESPHome would reject it, or read it as the device's own name."""
    is_valid = label.isprintable() and "/" not in label and label.lower() != "none"
    fits = len(label.encode()) <= MAX_ENTITY_NAME_BYTES
    return label if is_valid and fits else f"Class {class_index}"


def _get_class_indices(library: DetectorLibrary) -> dict[str, int]:
    """Return the index of each class that gives events, by label."""
    target_count = library.bundle.decision.rule.targets
    return {
        label: index
        for index, label in enumerate(library.labels)
        if index < target_count or label == ANOMALY_LABEL
    }


def _get_output_type(library: DetectorLibrary) -> str | None:
    """Return the `type` of the sensor that publishes the task's numeric result, if it has one."""
    if library.objective == "regression":
        return "value"
    return "anomaly_score" if library.has_anomaly_score else None


def _flatten_library(library: DetectorLibrary) -> dict[str, str]:
    """Return the library's files by name, without the default detector.

    ESPHome copies no subdirectories, and includes every header in main.cpp. The private headers
    are therefore empty unless a macro is defined, which only the library's C files do.
    """
    macro, files = f"{library.name.upper()}_PRIVATE", {}
    for path, text in library.files.items():
        if path.endswith(".c"):
            text = re.sub(r'^#include "private/', '#include "', text, flags=re.MULTILINE)
            text = f"#define {macro}\n{text}"
        elif path.startswith("src/private/"):
            text = f"#ifdef {macro}\n{text}#endif\n"
        files[PurePosixPath(path).name] = text
    del files[f"{library.name}_default.c"]
    return files


def _describe_task(library: DetectorLibrary) -> str:
    """Return task.json, through which labels and channel names stay out of the Python source."""
    task = {
        "sensor_kind": library.sensor.kind,
        "rate_hz": library.sensor.rate_hz,
        "channel_units": {channel.name: channel.unit for channel in library.sensor.channels},
        "class_indices": _get_class_indices(library),
        "weights_in_flash": library.bundle.stays_in_flash,
    }
    return json.dumps(task, indent=2) + "\n"


def _build_component(library: DetectorLibrary) -> dict[str, str]:
    templates = {name: name for name in COMMON_FILES + (EVENT_FILES if library.labels else ())}
    templates |= MICROPHONE_TEMPLATES if library.sensor.kind == "microphone" else SENSOR_TEMPLATES
    # The namespace cannot be library.name, which is a C type that main.cpp also sees.
    values = {"namespace": f"tinyml_{library.task}", "output_type": _get_output_type(library)}
    rendered = {
        name: library.render_template(f"esphome/{template}", **values)
        for name, template in templates.items()
    }
    return _flatten_library(library) | rendered | {"task.json": _describe_task(library)}


def _render_example(library: DetectorLibrary, *, has_voice_assistant: bool) -> str:
    rate_hz = library.sensor.rate_hz
    imu_rates_hz = (rate for rate in LSM6DS_RATES_HZ if rate >= IMU_OVERSAMPLING * rate_hz)
    return library.render_template(
        "esphome/example.yaml",
        host_name=library.name.replace("_", "-")[:MAX_HOST_NAME_LENGTH].rstrip("-"),
        imu_rate_hz=next(imu_rates_hz, LSM6DS_RATES_HZ[-1]),
        update_interval_ms=max(1000 // rate_hz, 1),
        class_indices=_get_class_indices(library),
        output_type=_get_output_type(library),
        has_voice_assistant=has_voice_assistant,
        quote=_quote_yaml,
        create_entity_name=_create_entity_name,
    )


def build_esphome_package(library: DetectorLibrary) -> dict[str, str]:
    """Return the text of each file by path, in a directory called esphome."""
    files = {
        f"components/{library.name}/{name}": text
        for name, text in _build_component(library).items()
    }
    files["example.yaml"] = _render_example(library, has_voice_assistant=False)
    sensor = library.sensor
    shares_microphone = sensor.kind == "microphone" and sensor.rate_hz == VOICE_ASSISTANT_RATE_HZ
    if shares_microphone and library.objective == "classification":
        files["voice_assistant.yaml"] = _render_example(library, has_voice_assistant=True)
    return {f"esphome/{path}": text for path, text in files.items()}
