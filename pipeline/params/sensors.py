"""A task's `data.sensor` block: the samples that a device gives to the detector."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field, PositiveInt, field_validator

from pipeline.params.base import ParamsBlock

MAX_CHANNEL_COUNT = 32  # TINYML_MAX_CHANNELS in the C runtime
MAX_CHANNEL_RATE_HZ = 32_000
# The firmware polls its IMU at any rate in this range, and reads faster rates through the FIFO.
POLLED_IMU_RATES_HZ, FIFO_IMU_RATES_HZ = range(10, 201), (416, 833, 1666)
MAX_SAMPLE = 32767


class Channel(ParamsBlock):
    """A reading in `unit` is `offset + step * sample`, as in a tinyml_channel."""

    name: str  # a table's heading
    unit: str = ""
    offset: Annotated[float, Field(gt=-1e30, lt=1e30)] = 0
    step: Annotated[float, Field(gt=1e-30, lt=1e30)]
    limit: Annotated[int, Field(ge=1, le=MAX_SAMPLE, exclude_if=MAX_SAMPLE.__eq__)] = MAX_SAMPLE


class Microphone(ParamsBlock):
    """Samples are mono int16."""

    kind: Literal["microphone"]
    rate_hz: Annotated[int, Field(ge=8000, le=48000)]
    channel_count: ClassVar = 1
    file_kind: ClassVar[Literal["microphone"]] = "microphone"

    @property
    def channels(self) -> list[Channel]:
        return [Channel(name="audio", step=1)]

    def describe(self) -> str:
        return "a microphone"


class Imu(ParamsBlock):
    """Samples are int16: acceleration x, y, z in mg, then rotation x, y, z in 0.1 degree/s."""

    kind: Literal["imu"]
    rate_hz: int
    acc_range_g: Literal[2, 4, 8, 16]
    gyro_range_dps: Literal[0, 250, 500, 1000, 2000]  # 0 means no gyroscope, and rotation is 0
    channel_count: ClassVar = 6
    file_kind: ClassVar[Literal["imu"]] = "imu"

    @field_validator("rate_hz")
    @classmethod
    def _require_supported_rate(cls, rate_hz: int) -> int:
        if rate_hz not in (*POLLED_IMU_RATES_HZ, *FIFO_IMU_RATES_HZ):
            raise ValueError(f"expected 10 to 200, or one of {list(FIFO_IMU_RATES_HZ)}")
        return rate_hz

    @property
    def channels(self) -> list[Channel]:
        """The leading channels of a sample, which are those in use."""
        sensors = (
            ("acc", "g", 0.001, 1000 * self.acc_range_g),
            ("gyro", "deg/s", 0.1, 10 * self.gyro_range_dps),
        )
        return [
            Channel(name=f"{name}_{axis}", unit=unit, step=step, limit=limit)
            for name, unit, step, limit in sensors
            if limit
            for axis in "xyz"
        ]

    def describe(self) -> str:
        return "an IMU"


class ChannelSensor(ParamsBlock):
    """Any other sensor. An audit takes any number of channels at any rate, but a task does not."""

    kind: Literal["channels"]
    rate_hz: PositiveInt
    channels: list[Channel]
    file_kind: ClassVar[Literal["imu"]] = "imu"

    @property
    def channel_count(self) -> int:
        return len(self.channels)

    def describe(self) -> str:
        return f"a sensor of {self.channel_count} channel{'s' * (self.channel_count != 1)}"

    def get_limit_error(self) -> str | None:
        """Return why no task can use the sensor, or None."""
        if not 1 <= self.channel_count <= MAX_CHANNEL_COUNT:
            return f"{self.channel_count} channels, expected 1 to {MAX_CHANNEL_COUNT}"
        if self.rate_hz > MAX_CHANNEL_RATE_HZ:
            return f"a rate of {self.rate_hz} Hz, expected at most {MAX_CHANNEL_RATE_HZ}"
        return None


Sensor = Annotated[Microphone | Imu | ChannelSensor, Field(discriminator="kind")]
