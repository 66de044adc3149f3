"""Lists the host's audio input devices and captures from one, through miniaudio."""

import time
from collections.abc import Generator, Iterator
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import miniaudio
import numpy as np

from pipeline.common.errors import PipelineError
from pipeline.common.terminal import escape_unprintable
from pipeline.datasets.formats.downmix import Floats

# The null backend simulates a silent device, which would hide the absence of a real one.
BACKENDS = [backend for backend in miniaudio.Backend if backend != miniaudio.Backend.NULL]
CHANNEL_COUNT = 2  # The backend duplicates a single channel, and mixes more than two.
NATIVE_RATE = 0
BLOCK_DURATION_MS = 20
PERIOD_COUNT = 50  # blocks that the backend can buffer
MAX_QUEUED_BLOCK_COUNT = 10_000 // BLOCK_DURATION_MS
TIMEOUT_S = 5


class InputDevice(NamedTuple):
    name: str
    backend_id: Any  # None selects the system's default input


class Block(NamedTuple):
    samples: Floats  # [time, channel], in -1..1
    arrival_time_s: float  # on the monotonic clock


DEFAULT_DEVICE = InputDevice("the default input", None)


class _DeviceEnumerator(miniaudio.Devices):  # type: ignore[misc]
    def _get_info(self, *_: object) -> dict[str, object]:
        """Skip the formats. ALSA opens a device to get them, so a busy one would fail the list."""
        return {}


def list_input_devices() -> list[InputDevice]:
    """Return the devices in the backend's order, with printable names.

    Raises:
        PipelineError: There are none.
    """
    try:
        entries = _DeviceEnumerator(BACKENDS).get_captures()
    except miniaudio.MiniaudioError as error:
        raise PipelineError(f"cannot list the audio input devices: {error.args[0]}") from error
    if not entries:
        raise PipelineError("no audio input device found: connect a microphone")
    return [InputDevice(escape_unprintable(entry["name"]), entry["id"]) for entry in entries]


def select_device(devices: list[InputDevice], query: str) -> InputDevice:
    """Return the device whose index or name is `query`, or else whose name contains it.

    Raises:
        PipelineError: `query` matches no device, or several.
    """
    matches = [
        device for index, device in enumerate(devices) if query in (str(index), device.name)
    ] or [
        device
        for device in devices
        if not query.isdecimal() and query.casefold() in device.name.casefold()
    ]
    if len(matches) != 1:
        choices = ", ".join(f"{index} ({device.name})" for index, device in enumerate(devices))
        raise PipelineError(
            f"--device {query!r} matches {len(matches)} input devices, expected one of {choices}"
        )
    return matches[0]


class Capture:
    """An open input device, at its native `rate_hz`.

    Raises:
        PipelineError: The device cannot be opened.
    """

    def __init__(self, device: InputDevice) -> None:
        self.name = device.name
        self._blocks = SimpleQueue[Block | None]()  # None ends the capture
        try:
            self._device = miniaudio.CaptureDevice(
                miniaudio.SampleFormat.FLOAT32,
                nchannels=CHANNEL_COUNT,
                sample_rate=NATIVE_RATE,
                buffersize_msec=BLOCK_DURATION_MS,
                callback_periods=PERIOD_COUNT,
                device_id=device.backend_id,
                backends=BACKENDS,
                app_name="tinyml",
            )
            next(receiver := self._receive_blocks())
            self._device.start(receiver)
        except miniaudio.MiniaudioError as error:
            raise PipelineError(
                f"cannot open {self.name} ({error.args[0]}): check that a microphone is connected, "
                "and choose one with --list-devices and --device"
            ) from error
        self.rate_hz: int = self._device._device.sampleRate  # only the C struct has it

    def _receive_blocks(self) -> Generator[None, bytes]:
        """Run on the audio thread, which must never wait for the consumer."""
        yield  # miniaudio's first block is its own zeroed buffer, not audio.
        while True:
            samples = np.frombuffer((yield), np.float32).reshape(-1, CHANNEL_COUNT)
            if self._blocks.qsize() < MAX_QUEUED_BLOCK_COUNT:
                self._blocks.put(Block(samples, time.monotonic()))

    def read_blocks(self) -> Iterator[Block]:
        """Yield the blocks that were captured before `request_stop`.

        Raises:
            PipelineError: The device delivers nothing for TIMEOUT_S.
        """
        # With one long timeout, a process that resumes after Ctrl-Z would find it expired.
        empty_poll_count = 0
        while empty_poll_count < TIMEOUT_S:
            try:
                block = self._blocks.get(timeout=1)
            except Empty:
                empty_poll_count += 1
                continue
            if block is None:
                return
            empty_poll_count = 0
            yield block
        raise PipelineError(
            f"no samples from {self.name} for {TIMEOUT_S} s: it was disconnected or has stopped"
        )

    def request_stop(self) -> None:
        """End `read_blocks`. A signal handler may call this."""
        self._blocks.put(None)

    def close(self) -> None:
        self._device.close()
