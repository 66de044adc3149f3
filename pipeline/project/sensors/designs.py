"""Derives the parameters of a front end and a network from the former's kind, rate and window."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from pipeline.params.architecture import MAX_CHANNEL_FEATURE_COUNT
from pipeline.params.sensors import FIFO_IMU_RATES_HZ, POLLED_IMU_RATES_HZ, Imu, Microphone, Sensor
from pipeline.params.task import MAX_WINDOW_S, Objective

FrontendKind = Literal["gravity", "levels", "vibration"]
MIN_VIBRATION_RATE_HZ, MIN_FFT_LENGTH = 20, 32
MIN_CONVOLUTION_FRAME_COUNT = 12  # the receptive field of the smallest streaming network
MAX_FRAME_COUNT, MAX_FRAME_VALUE_COUNT = 128, 8192  # of a window, and of an FFT frame; for RAM
USUAL_BAND_TOTAL, USUAL_BAND_COUNT, MIN_BAND_COUNT = 48, 16, 3  # the counts are per channel
MAX_OUTPUT_RATE_HZ = 4  # of a temporal network
# A default window's minimum seconds, samples of levels, and FFT lengths.
ANOMALY_WINDOW, SUPERVISED_WINDOW = (4, 20, 3), (1, 30, 4.5)


def _select_fft_length(rate_hz: int, channel_count: int) -> int:
    """Both the frequency resolution and the frame rate grow with the square root of the rate."""
    length = int(np.clip(2 ** math.ceil(math.log2(8 * math.sqrt(rate_hz))), 64, 1024))
    return min(length, 1 << (MAX_FRAME_VALUE_COUNT // channel_count).bit_length() - 1)


def list_lower_rates_hz(sensor: Sensor) -> list[int]:
    """Return up to two of the firmware's rates, of about a half and a quarter of the sensor's."""
    rates_hz = [sensor.rate_hz // 2, sensor.rate_hz // 4]
    if isinstance(sensor, Microphone):
        return [rate_hz for rate_hz in rates_hz if rate_hz >= 8000 and not rate_hz % 1000]
    if isinstance(sensor, Imu):
        supported = [*POLLED_IMU_RATES_HZ, *FIFO_IMU_RATES_HZ]
        rates_hz = [max((hz for hz in supported if hz <= limit), default=0) for limit in rates_hz]
    return [rate_hz for rate_hz in dict.fromkeys(rates_hz) if rate_hz >= MIN_VIBRATION_RATE_HZ]


class Design(NamedTuple):
    kind: FrontendKind
    sensor: Sensor
    window_s: float

    @classmethod
    def create_default(
        cls, kind: FrontendKind, sensor: Sensor, objective: Objective, max_window_s: float
    ) -> Design:
        min_s, level_count, fft_count = (
            ANOMALY_WINDOW if objective == "anomaly" else SUPERVISED_WINDOW
        )
        length: float = level_count
        if kind == "vibration":
            fft_length = _select_fft_length(sensor.rate_hz, sensor.channel_count)
            length = fft_count * fft_length
            max_window_s = min(max_window_s, MAX_FRAME_COUNT * fft_length / 2 / sensor.rate_hz)
        window_s = min(max(min_s, length / sensor.rate_hz), max_window_s)
        return cls(kind, sensor, float(f"{window_s:.2g}"))

    def change_rate(self, rate_hz: int) -> Design:
        return self._replace(sensor=self.sensor.model_copy(update={"rate_hz": rate_hz}))

    def describe(self) -> str:
        return f"{self.kind} at {self.sensor.rate_hz} Hz over {self.window_s:g} s"

    @property
    def sample_count(self) -> int:
        return round(self.window_s * self.sensor.rate_hz)

    @property
    def frame_length(self) -> int:
        if self.kind != "vibration":
            return math.ceil(self.sample_count / MAX_FRAME_COUNT) if self.kind == "levels" else 1
        longest = max(1 << (self.sample_count // 2).bit_length() >> 1, MIN_FFT_LENGTH)
        return min(_select_fft_length(self.sensor.rate_hz, self.sensor.channel_count), longest)

    @property
    def frame_count(self) -> int:
        hop_length = self.frame_length // 2 if self.kind == "vibration" else self.frame_length
        return (self.sample_count - self.frame_length) // (hop_length or 1) + 1

    def is_feasible(self, objective: Objective) -> bool:
        """Return whether the front end takes the rate, and a network fits the window."""
        if self.kind == "vibration":
            is_fast = self.sensor.rate_hz >= MIN_VIBRATION_RATE_HZ
            return is_fast and 2 <= self.frame_count <= MAX_FRAME_COUNT
        if self.kind == "levels":
            return self.sample_count >= 2 and not isinstance(self.sensor, Microphone)
        return (
            objective == "classification"
            and self.sensor.rate_hz in POLLED_IMU_RATES_HZ
            and self.sample_count >= MIN_CONVOLUTION_FRAME_COUNT
            and self.window_s <= MAX_WINDOW_S
        )

    def build_frontend_keys(self, knees: Sequence[float]) -> dict[str, Any]:
        """Return the keys of `frontend`, for levels or vibration."""
        if self.kind == "levels":
            return {"knees": list(knees), "frame_length": self.frame_length}
        channel_count, fft_length = len(self.sensor.channels), self.frame_length
        # A channel also has a level, a crest factor and the envelope's bands.
        affordable_count = MAX_CHANNEL_FEATURE_COUNT // channel_count - 2 - USUAL_BAND_COUNT // 4
        band_count = max(USUAL_BAND_TOTAL // channel_count, min(USUAL_BAND_COUNT, affordable_count))
        band_count = min(max(band_count, MIN_BAND_COUNT), fft_length // 8)
        if is_audio := isinstance(self.sensor, Microphone):  # the lowest band must have a bin
            band_count = min(band_count, math.isqrt(16 * fft_length // 10))
        return {
            "knees": list(knees),
            "fft": fft_length,
            "bands": band_count,
            "envelope_bands": max(band_count // 4, 1),
            "spacing": "quadratic" if is_audio else "linear",
        }

    def select_network(self, objective: Objective) -> tuple[str, dict[str, int]]:
        """Return the recipe of the network, and the keys of `model` that depend on the window."""
        if objective == "anomaly":
            return "anomalies", {"stride": max(self.frame_count // 4, 1)}
        if objective == "classification" and self.kind != "vibration":
            layer_counts = [n for n in range(1, 6) if 7 * 2**n - 2 <= self.frame_count]
            if layer_counts:
                recipe = "movements" if self.kind == "gravity" else "shapes"
                return recipe, {"downsample_layer_count": max(layer_counts)}
        stride = round(self.frame_count / self.window_s / MAX_OUTPUT_RATE_HZ)
        recipe = "values" if objective == "regression" else "conditions"
        return recipe, {"stride": int(np.clip(stride, 1, self.frame_count // 2))}
