"""A task's model, interface and decision rule, and the C that is generated from them."""

import math
import zlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from pipeline.common.errors import PipelineError
from pipeline.common.paths import TaskPaths
from pipeline.common.text import render_source
from pipeline.compiler.codegen import generate_model_sources
from pipeline.compiler.plan import Plan
from pipeline.compiler.tflite_reader import read_tflite
from pipeline.params.task import ANOMALY_LABEL
from pipeline.runtime.frontend_tables import build_table_layout
from pipeline.runtime.tflite_micro import estimate_requirements
from pipeline.schemas.decision import SCORE_ONE, Decision, DecisionRule
from pipeline.schemas.interface import Interface

TEMPLATE_NAMES = (
    "task.h",
    "task.c",
    "model_meta.h",
    "model_data.h",
    "frontend_tables.h",
    "golden_vectors.h",
)
# By sensor, the largest model, with its arena, whose weights are copied to internal RAM. A firmware
# image has at most one task for each sensor, and both must leave enough heap for Wi-Fi.
MAX_RAM_MODEL_BYTES = {"microphone": 64 * 1024, "imu": 16 * 1024, "channels": 16 * 1024}
# The member of tinyml_rule or tinyml_anomaly_model for each key of decision.json that differs.
C_MEMBER_NAMES = {
    "classes": "class_count",
    "targets": "target_count",
    "sharpness": "inverse_temperature",
    "smoothing": "smoothing_steps",
    "hold_off": "hangover_steps",
    "settle": "warmup_steps",
    "anomaly_patience": "anomaly_min_steps",
    "votes": "min_votes",
    "voters": "vote_window_steps",
    "centres": "centroids",
    "whiteners": "whitening_matrices",
}


@dataclass(frozen=True)
class Bundle:
    """Everything that is deployed for one task.

    The front end produces one column of features per hop. The model takes one step every
    `plan.stride` columns, on a window of the last `plan.window_length` columns. A step's label and
    time refer to the labeled window, which excludes the leading columns that are only context.
    """

    name: str
    tflite: bytes
    interface: Interface
    decision: Decision

    @classmethod
    def create_uncalibrated(cls, name: str, tflite: bytes, interface: Interface) -> Self:
        """Return a bundle whose decision rule never gives an event."""
        thresholds = [SCORE_ONE + 1] * interface.targets
        rule = DecisionRule(
            thresholds=thresholds, classes=len(interface.classes), targets=interface.targets
        )
        return cls(name, tflite, interface, Decision(rule=rule))

    @classmethod
    def load(cls, name: str, *, calibrated: bool = True) -> Self:
        """Read models/`name`/. Unless `calibrated`, decision.json is not read."""
        paths = TaskPaths.from_task(name)
        tflite, interface = paths.tflite.read_bytes(), Interface.load(paths.interface)
        bundle = cls.create_uncalibrated(name, tflite, interface)
        return replace(bundle, decision=Decision.load(paths.decision)) if calibrated else bundle

    @cached_property
    def plan(self) -> Plan:
        return Plan.from_graph(read_tflite(self.tflite), stream=not self.interface.is_windowed)

    @property
    def stays_in_flash(self) -> bool:
        """Whether the weights are too large for internal RAM."""
        max_bytes = MAX_RAM_MODEL_BYTES[self.interface.sensor.kind]
        return self.plan.flash_bytes + self.plan.arena_bytes > max_bytes

    @property
    def labeled_window_length(self) -> int:
        """The number of columns in the model's window that follow its context."""
        context_count, length = self.interface.context_frame_count, self.plan.window_length
        if context_count >= length:
            raise PipelineError(
                f"context_frame_count in interface.json is {context_count}, "
                f"expected less than the model's window of {length} columns"
            )
        return length - context_count

    @property
    def anomaly_source(self) -> Literal["magnitudes", "means", "outputs"] | None:
        """The tinyml_anomaly_source, or None if the task can have no anomaly score."""
        match self.interface.objective, self.interface.frontend.kind:
            case "anomaly", _:
                return "outputs"
            case "classification", "gravity":
                return "magnitudes"
            case "classification", "spectral" | "levels" | "vibration":
                return "means"
        return None

    @property
    def anomaly_feature_count(self) -> int:
        if not self.anomaly_source:
            return 0
        return self.plan.feature_count * (2 if self.anomaly_source == "magnitudes" else 1)

    @property
    def feature_digest(self) -> int:
        """A checksum of what determines the anomaly features, which a learned baseline stores."""
        interface = self.interface
        scales = [(item.offset, item.step) for item in interface.sensor.channels]
        timing = interface.sensor.rate_hz, interface.hop, self.plan.window_length
        frontend = interface.frontend.model_dump(exclude_defaults=True)
        return zlib.crc32(repr((scales, timing, sorted(frontend.items()))).encode())

    @property
    def value_line(self) -> tuple[float, float] | None:
        """A regression's value at an int8 output of 0, and its change per int8 step."""
        if not (scale := self.interface.value_scale):
            return None
        output = self.plan.graph.output
        step = scale.deviation * output.scale
        return scale.mean - step * output.zero_point, step

    @property
    def step_s(self) -> float:
        return self.plan.stride * self.interface.hop / self.interface.sensor.rate_hz

    @property
    def tail_column_count(self) -> int:
        """The padding after a signal, which moves its last sound through the labeled window."""
        if self.interface.is_continuous or self.interface.is_windowed:
            return 0
        return self.labeled_window_length

    @property
    def warmup_step_count(self) -> int:
        """The number of initial steps whose labeled windows still include padding."""
        return (self.labeled_window_length - 1) // self.plan.stride

    @property
    def window_step_count(self) -> int:
        """The number of steps whose labeled windows include a given sample."""
        step_length = self.plan.stride * self.interface.hop
        return math.ceil(self.get_step_end_sample(self.warmup_step_count) / step_length)

    def get_step_end_sample(self, step: int) -> int:
        """Return how many samples the detector has received when `step` (from 0) ends."""
        return self.interface.frame + ((step + 1) * self.plan.stride - 1) * self.interface.hop

    def find_nearest_step(self, sample_index: float) -> int:
        """Return the step whose labeled window is centered nearest to a sample."""
        column = (sample_index - self.interface.frame / 2) / self.interface.hop
        return round((column + (self.labeled_window_length + 1) / 2) / self.plan.stride) - 1

    def extract_step_windows(self, columns: NDArray[np.int8]) -> NDArray[np.int8]:
        """Return the model's inputs [step, column, feature], for an interpreter that cannot stream.

        `columns` [column, feature] are padded with the input's zero point before the start.
        """
        length, stride = self.plan.window_length, self.plan.stride
        zero_point = self.plan.graph.input.zero_point
        padded = np.pad(columns, ((length, 0), (0, 0)), constant_values=zero_point)
        return sliding_window_view(padded, length, axis=0)[stride::stride].swapaxes(1, 2)

    def generate_sources(
        self, golden_checksums: list[int] | None = None, step_cost: tuple[int, int] = (0, 0)
    ) -> dict[str, str]:
        """Return the text of each C file, by its name.

        Args:
            golden_checksums: From a `Runtime` that was built without them. The default is zeros.
            step_cost: The instructions and the stall cycles that the self-test prints.
        """
        values = {
            **vars(self),
            "NAME": self.name.upper(),
            "plan": self.plan,
            "tflite_micro": estimate_requirements(self.plan.graph),
            "table_layout": build_table_layout(self.interface.tables),
            "labeled_window_length": self.labeled_window_length,
            "tail_column_count": self.tail_column_count,
            "anomaly_feature_count": self.anomaly_feature_count,
            "anomaly_source": self.anomaly_source,
            "feature_digest": self.feature_digest,
            "value_line": self.value_line,
            "anomaly_label": ANOMALY_LABEL,
            "step_cost": step_cost,
            "member_names": C_MEMBER_NAMES,
            "golden_checksums": golden_checksums or [0] * (len(self.plan.ring_buffers) + 3),
        }
        sources = {
            name: render_source("pipeline.runtime", name, **values) for name in TEMPLATE_NAMES
        }
        model_sources = generate_model_sources(
            self.plan, self.name, stays_in_flash=self.stays_in_flash
        )
        return model_sources | sources
