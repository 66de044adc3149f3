"""Chooses the front end, rate, window and network of a task on a sensor, and says why."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter
from ruamel.yaml.comments import CommentedSeq

from pipeline.common.errors import PipelineError
from pipeline.common.yaml_io import YamlDocument, set_dotted_keys
from pipeline.datasets.corpus import Corpus
from pipeline.features.base import FrontEnd
from pipeline.features.extraction import create_front_end
from pipeline.networks.classifier import limit_threads
from pipeline.params.architecture import FrontendParams
from pipeline.params.sensors import (
    MAX_SAMPLE,
    POLLED_IMU_RATES_HZ,
    ChannelSensor,
    Imu,
    Microphone,
    Sensor,
)
from pipeline.params.task import Objective
from pipeline.project.audit.dataset_inspection import DatasetInspection
from pipeline.project.presets import load_recipe
from pipeline.project.sensors.designs import (
    MIN_CONVOLUTION_FRAME_COUNT,
    Design,
    FrontendKind,
    list_lower_rates_hz,
)
from pipeline.project.sensors.orientation import is_orientation_informative
from pipeline.project.sensors.probe import Probe
from pipeline.project.sensors.signals import (
    is_mostly_vibration,
    measure_channels,
    measure_drift,
    read_sample,
)
from pipeline.schemas.manifest import Recording

# A design replaces the best so far if it has this fraction of its error, less a margin. A forest
# does not see all that a convolution sees in a movement, so gravity has a wider margin.
MAX_ERROR_RATIO, ERROR_MARGIN, GRAVITY_ERROR_MARGIN = 0.9, 0.005, 0.08
IMU_KNEES = {"g": 0.5, "deg/s": 50}  # by unit
DRIFT_KNEE_RATIO = 23  # so that one int8 step of the feature is the drift that was seen
CONSTANT_KNEE, MAX_FEATURE_NOISE = MAX_SAMPLE / 4, 0.3
MAX_BUDGETED_VALUE_RATE_HZ = 50_000  # more samples per second need over a tenth of a core
# A score that hovers around its threshold is one alarm, and not many.
HANGOVER_WINDOW_COUNTS, MAX_HANGOVER_MS = {"classification": 0.5, "anomaly": 5}, 60_000


def _measure_duration_s(recordings: Sequence[Recording], quantile: float) -> float:
    return float(np.quantile([recording.seconds for recording in recordings], quantile))


def list_default_designs(
    sensor: Sensor, objective: Objective, recordings: Sequence[Recording]
) -> list[Design]:
    """Return a design for each front end that fits, the most likely first.

    Raises:
        PipelineError: The recordings are too short for any.
    """
    shortest_s = _measure_duration_s(recordings, 0.05)
    # An anomaly must outlast a second window to give an event.
    max_window_s = shortest_s * (0.4 if objective == "anomaly" else 0.95)
    kinds: list[FrontendKind] = ["vibration", "levels"]
    designs = [Design.create_default(kind, sensor, objective, max_window_s) for kind in kinds]
    if isinstance(sensor, Imu) and objective == "classification":
        gravity = Design("gravity", sensor, round(float(np.clip(shortest_s, 0.3, 2)) - 0.05, 1))
        designs[1] = gravity.change_rate(min(sensor.rate_hz, POLLED_IMU_RATES_HZ[-1]))
    if objective != "anomaly" and sensor.rate_hz <= POLLED_IMU_RATES_HZ[-1]:
        designs.reverse()
    if not (designs := [design for design in designs if design.is_feasible(objective)]):
        raise PipelineError(
            f"the recordings are too short: {round(shortest_s * sensor.rate_hz)} samples, "
            f"expected at least {MIN_CONVOLUTION_FRAME_COUNT}"
        )
    return designs


@dataclass
class SensorConfigurator:
    """Completes `params`, whose task is named `task`.

    Args:
        recordings: They exclude the test split, and have the task's classes.
    """

    inspection: DatasetInspection
    root_directory: Path
    recordings: Sequence[Recording]
    is_rate_fixed: bool
    params: YamlDocument
    notes: list[str]
    errors: dict[str, float] = field(default_factory=dict)  # the probe's, by design

    @property
    def objective(self) -> Objective:
        return self.inspection.objective

    @cached_property
    def default_designs(self) -> list[Design]:
        return list_default_designs(self.inspection.sensor, self.objective, self.recordings)

    @cached_property
    def corpus(self) -> Corpus:
        window_s = self.default_designs[0].window_s
        return read_sample(self.inspection, self.root_directory, self.recordings, window_s)

    @cached_property
    def is_oriented(self) -> bool:
        """Whether an IMU's features may depend on the direction of gravity."""
        if self.objective != "classification":
            return True
        return is_orientation_informative(self.corpus, self.default_designs[0].window_s)

    @cached_property
    def knees(self) -> list[float]:
        sensor = self.inspection.sensor
        if not isinstance(sensor, ChannelSensor):
            has_levels = isinstance(sensor, Imu) and self.is_oriented
            return [IMU_KNEES[channel.unit] for channel in sensor.channels if has_levels]
        deviations = measure_channels(self.corpus)[1]
        knees = np.where(deviations > 0, deviations, CONSTANT_KNEE)
        if self.objective == "anomaly" and self.inspection.layout.get("block_s"):
            ranges = measure_drift(self.corpus, self.recordings)
            knees = np.maximum(knees, DRIFT_KNEE_RATIO * ranges)
            if names := [c.name for c, size in zip(sensor.channels, ranges, strict=True) if size]:
                self.notes.append(
                    f"These channels were still drifting, so only a change of several times that "
                    f"drift is an anomaly: {', '.join(names)}. Longer recordings make it stricter."
                )
        return [float(f"{k * c.step:.3g}") for k, c in zip(knees, sensor.channels, strict=True)]

    def _build_frontend(self, design: Design) -> YamlDocument:
        if design.kind == "gravity":
            frontend = load_recipe("movements")["task.frontend"]
            return set_dotted_keys(frontend, {"include_orientation": self.is_oriented})
        keys = design.build_frontend_keys(self.knees)
        keys["knees"] = CommentedSeq(keys["knees"])
        keys["knees"].fa.set_flow_style()
        return set_dotted_keys(load_recipe("frontends")[design.kind], keys)

    def _create_front_end(self, design: Design) -> FrontEnd:
        params = TypeAdapter(FrontendParams).validate_python(self._build_frontend(design))
        return create_front_end(params, design.sensor)

    def _select_design(self, probe: Probe, best: Design, rivals: Iterable[Design]) -> Design:
        def get_error(design: Design) -> float:
            if (name := design.describe()) not in self.errors:
                self.errors[name] = probe.measure_error(design, self._create_front_end(design))
            return self.errors[name]

        for rival in rivals:
            has_rate = not self.is_rate_fixed or rival.sensor == self.inspection.sensor
            if has_rate and rival.is_feasible(self.objective):
                margin = GRAVITY_ERROR_MARGIN if best.kind == "gravity" else ERROR_MARGIN
                if MAX_ERROR_RATIO * get_error(best) - margin > get_error(rival):
                    best = rival
        return best

    def _search_design(self) -> Design:
        """Vary the front end, then the window, then the rate."""
        best, *rivals = self.default_designs
        # Only the spectrum shows a fault that training never saw, so it wins a tie for a machine.
        if rivals and rivals[0].kind == "vibration" and is_mostly_vibration(self.corpus):
            best, rivals = rivals[0], [best]
        probe = Probe(self.corpus, max(design.window_s for design in self.default_designs))
        best = self._select_design(probe, best, rivals)
        # A regression's window may begin before a recording does.
        quantile = 0.5 if self.objective == "regression" else 0.05
        max_window_s = _measure_duration_s(self.recordings, quantile)
        windows_s = [best.window_s * factor for factor in (0.5, 2, 4)]
        rivals = [best._replace(window_s=item) for item in windows_s if item <= max_window_s]
        best = self._select_design(probe, best, rivals)
        rivals = [*map(best.change_rate, list_lower_rates_hz(best.sensor))]
        best = self._select_design(probe, best, rivals)
        if self.errors:
            errors = "; ".join(f"{error:.1%} with {name}" for name, error in self.errors.items())
            self.notes.append(
                f"A small forest, cross-validated without the test split, has these errors: "
                f"{errors}. A later design replaces an earlier one only if it is clearly better."
            )
        return best

    def _center_sensor(self, sensor: Sensor) -> Sensor:
        """Move each channel's offset to its mean without the test split."""
        if not isinstance(sensor, ChannelSensor):
            return sensor
        channels = [
            item.model_copy(
                update={"offset": float(f"{item.offset + item.step * round(mean):.9g}")}
            )
            for item, mean in zip(sensor.channels, measure_channels(self.corpus)[0], strict=True)
        ]
        return sensor.model_copy(update={"channels": channels})

    def _measure_feature_noise(self, design: Design) -> float:
        """Return the usual deviation of a feature between frames."""
        front_end, signals = self._create_front_end(design), [*self.corpus.signals.values()]
        features = [front_end(signal).numpy() for signal in signals[:: 1 + len(signals) // 20]]
        changes = np.concatenate([np.diff(frames, axis=0) for frames in features])
        return round(min(float(np.median(changes.std(0))) / 2**0.5, MAX_FEATURE_NOISE), 2)

    def _build_task_keys(self, design: Design) -> dict[str, Any]:
        """Return the keys that a recipe cannot hold."""
        sensor, is_gravity = design.sensor, design.kind == "gravity"
        keys = {"prepare": {"window_s": design.window_s}, "frontend": self._build_frontend(design)}
        if isinstance(sensor, Imu):
            keys["prepare"]["rotate"] = is_gravity and not self.is_oriented
        if self.objective == "classification":
            keys["train.augment.shift_s"] = design.window_s / 2
        if is_gravity:
            keys["train.augment.tilt_deg"] = 20 if self.is_oriented else 180
            return keys
        if self.objective != "anomaly":
            keys["train.augment.feature_noise"] = self._measure_feature_noise(design)
        if window_count := HANGOVER_WINDOW_COUNTS.get(self.objective):
            hangover_ms = round(1000 * window_count * design.window_s)
            keys["calibrate.hangover_ms"] = [min(max(hangover_ms, 1000), MAX_HANGOVER_MS)]
        if sensor.rate_hz * len(sensor.channels) > MAX_BUDGETED_VALUE_RATE_HZ:
            keys["board.instructions_per_second"] = (
                10 * self.params["task"]["board"]["instructions_per_second"]
            )
            self.notes.append("At this rate the model may use up to a whole core.")
        return keys

    def _describe_design(self, design: Design) -> str:
        sensor, count = design.sensor, len(design.sensor.channels)
        signal = (
            "audio" if isinstance(sensor, Microphone) else f"{count} channel{'s' * (count > 1)}"
        )
        features = {
            "gravity": "motion relative to gravity",
            "levels": "each channel's level",
            "vibration": "the bands of the spectrum and of the envelope",
        }[design.kind]
        note = (
            f"The model's window is {design.window_s:g} s of "
            f"{f'{count} axes' if isinstance(sensor, Imu) else signal} at {sensor.rate_hz} Hz."
        )
        if isinstance(sensor, Imu) and design.kind != "gravity":
            note += " Mount the board as it was recorded."
        elif isinstance(sensor, Imu) and self.is_oriented:
            note += " Orientation distinguishes the classes, so mount the board as it was recorded."
        elif isinstance(sensor, Imu):
            note += " The board may be mounted in any orientation."
        note += f" The front end measures {features}."
        if self.objective == "anomaly":
            note += " No fault may be used to choose it, so it follows from the rate and duration."
        return note

    def configure_task(self) -> Sensor:
        """Set the blocks after `data`, and return the sensor that they need."""
        limit_threads()
        design = self.default_designs[0] if self.objective == "anomaly" else self._search_design()
        recipe, model_keys = design.select_network(self.objective)
        task = set_dotted_keys(self.params, load_recipe(recipe))["task"]
        set_dotted_keys(task["model"], model_keys)
        set_dotted_keys(task, self._build_task_keys(design))
        self.notes.append(self._describe_design(design))
        return self._center_sensor(design.sensor)
