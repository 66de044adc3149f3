"""The C that every package of a task contains."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from pipeline.common.files import hash_bytes
from pipeline.common.paths import RUNTIME_DIRECTORY
from pipeline.common.text import render_source
from pipeline.params.sensors import Imu, Sensor
from pipeline.params.task import ANOMALY_LABEL, DEFAULT_MODEL_VERSION, Objective
from pipeline.runtime.bindings import Runtime
from pipeline.runtime.bundle import Bundle
from pipeline.runtime.cost import estimate_step_cost

TFLITE_MICRO_HEADER = "model_data.h"  # which the packages omit
TASK_SYMBOL_SUFFIXES = ("model", "restart", "start", "task")  # of the generated <task>_<suffix>


def create_class_identifiers(labels: Sequence[str]) -> list[str]:
    """Return a distinct suffix of a C identifier for each label.

    A non-ASCII character becomes its code point, and a run of punctuation an underscore. Labels
    that would then be equal each get their index appended.
    """
    escaped = (re.sub(r"[^\0-\x7f]", lambda m: f" U{ord(m[0]):04X} ", label) for label in labels)
    names = ["_".join(re.findall(r"[A-Z0-9]+", label.upper())) for label in escaped]
    while "" in (counts := Counter(names)) or len(counts) < len(names):
        names = [
            name if name and counts[name] == 1 else f"{name}_{index}".lstrip("_")
            for index, name in enumerate(names)
        ]
    return names


def _adapt_private_source(file_name: str, text: str) -> str:
    """Adapt a file to src/private/, which is flat because users share a package's include path."""
    text = re.sub(r'^#include "tinyml/', '#include "', text, flags=re.MULTILINE)
    if file_name.endswith("_simd.c"):
        text = f"#ifdef TINYML_VECTOR\n{text}#endif\n"
    return f'#include "prelude.h"\n{text}' if file_name.endswith(".c") else text


@dataclass(frozen=True)
class DetectorLibrary:
    """A public header, and a private copy of the C runtime."""

    bundle: Bundle
    sources: dict[str, str]  # the task's generated C, by file name
    state_bytes: int  # with the host's 64-bit pointers, so enough for any chip
    model_card: str
    version: str

    @classmethod
    def from_bundle(
        cls, bundle: Bundle, model_card: str = "", version: str = DEFAULT_MODEL_VERSION
    ) -> Self:
        """Generate the task's C, with golden vectors that the host computes."""
        runtime = Runtime(bundle.name, bundle.generate_sources())
        golden_checksums = runtime.compute_golden_checksums()
        sources = bundle.generate_sources(golden_checksums, estimate_step_cost(bundle))
        return cls(bundle, sources, runtime.state_bytes, model_card, version)

    @property
    def task(self) -> str:
        return self.bundle.name

    @property
    def name(self) -> str:
        """The suffix keeps a task called `time` or `log` from shadowing a header or a component."""
        return f"{self.task}_detector"

    @property
    def sensor(self) -> Sensor:
        return self.bundle.interface.sensor

    @property
    def objective(self) -> Objective:
        return self.bundle.interface.objective

    @property
    def has_anomaly_score(self) -> bool:
        return self.bundle.decision.rule.anomaly_threshold > 0

    @property
    def labels(self) -> list[str]:
        """The label of each member of the class enum: targets, negative classes, then anomaly."""
        classes = self.bundle.interface.classes if self.objective == "classification" else []
        return classes + [ANOMALY_LABEL] * self.has_anomaly_score

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of what determines the results: the network, front end and decision rule."""
        settings = self.bundle.interface.model_dump_json() + self.bundle.decision.model_dump_json()
        return hash_bytes(self.bundle.tflite + settings.encode())

    def render_template(self, template: str, **values: object) -> str:
        sensor = self.sensor
        values |= self._reading_syntax | {
            "name": self.task,
            "NAME": self.task.upper(),
            "library": self.name,
            "version": self.version,
            "digest": self.digest,
            "description": f"{self.task}: a model for {sensor.describe()} at {sensor.rate_hz} Hz.",
            "sensor": sensor,
            "objective": self.objective,
            "rule": self.bundle.decision.rule,
            "labels": self.labels,
            "class_identifiers": create_class_identifiers(self.labels),
            "has_anomaly_score": self.has_anomaly_score,
            "state_bytes": self.state_bytes,
        }
        return render_source("pipeline.export", template, **values)

    @property
    def _reading_syntax(self) -> dict[str, str]:
        """NAME_feed_reading takes an IMU's axes by name, and other channels as an array."""
        if not isinstance(self.sensor, Imu):
            parameter = f"const float reading[{self.sensor.channel_count}]"
            return {"reading_parameters": parameter, "reading_arguments": "reading"}
        names = [channel.name for channel in self.sensor.channels]
        return {
            "reading_parameters": ", ".join(f"float {name}" for name in names),
            "reading_arguments": ", ".join(f"reading[{index}]" for index in range(len(names))),
        }

    @cached_property
    def files(self) -> dict[str, str]:
        """The text of each file, by its path in a package."""
        runtime_paths = sorted(RUNTIME_DIRECTORY.glob("*/*/*.[ch]"))  # include/ and src/, not host/
        runtime_sources = {path.name: path.read_text("utf-8") for path in runtime_paths}
        symbols = sorted(set(re.findall(r"\btinyml_\w+", "".join(runtime_sources.values()))))
        symbols += [f"{self.task}_{suffix}" for suffix in TASK_SYMBOL_SUFFIXES]
        return {
            "LICENSE": self.render_template("LICENSE"),
            "MODEL_CARD.md": self.model_card,
            f"src/{self.name}.h": self.render_template("detector.h"),
            f"src/{self.name}.c": self.render_template("detector.c"),
            f"src/{self.name}_default.c": self.render_template("default_detector.c"),
            "src/private/prelude.h": self.render_template("prelude.h", symbols=symbols),
        } | {
            f"src/private/{file_name}": _adapt_private_source(file_name, text)
            for file_name, text in (runtime_sources | self.sources).items()
            if file_name != TFLITE_MICRO_HEADER
        }

    def build_package(self, templates: dict[str, str]) -> dict[str, str]:
        """Return `files` and the rendered `templates` by path, in a directory called `name`."""
        templates = templates | {"library.json": "library.json"}  # PlatformIO takes any package
        rendered = {path: self.render_template(template) for path, template in templates.items()}
        return {f"{self.name}/{path}": text for path, text in (self.files | rendered).items()}
