"""Runs a detector in the firmware, and compares its results with those of the host's runtime."""

import base64
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats.readers import Signal, read_segments
from pipeline.device.connection import ConnectionSettings
from pipeline.device.serial_protocol import MAX_PAYLOAD_BYTES, SerialClient
from pipeline.runtime.bindings import Event, Runtime
from pipeline.runtime.detector import load_detector

# firmware/main/protocol/result_stream.h specifies these records.
STATUS_FORMAT, EVENT_FORMAT = struct.Struct("<?I"), struct.Struct("<BIIH")
MAX_STEPS_PER_REQUEST = 16  # so that their results fit in one response


class StepOutput(NamedTuple):
    logits: tuple[int, ...]
    anomaly_distance: int


@dataclass
class DetectorResults:
    steps: list[StepOutput] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)


class ReplayResult(NamedTuple):
    path: str
    step_count: int
    differences: list[str]  # one message per step or event that differs


class RemoteDetector:
    """A task's detector in the firmware, which must have the same model as `runtime`.

    Attributes:
        is_busy: Whether the firmware may have more results, as of the last response.
        elapsed_s: The duration of the signal that it has processed, as of the last response.
    """

    def __init__(self, client: SerialClient, task: str, runtime: Runtime) -> None:
        if task not in client.golden_checksums:
            raise PipelineError(
                f"the firmware has {' and '.join(client.golden_checksums)}, expected {task}: "
                f"flash it with -DTINYML_TASK={task}"
            )
        actual, expected = client.golden_checksums[task], runtime.compute_golden_checksums()[:3]
        if actual != expected:
            raise PipelineError(
                f"the firmware has a different model of {task}, with golden checksums {actual}, "
                f"expected {expected}: rebuild and flash it"
            )
        self.client, self._task, self._runtime = client, task, runtime
        self._records = bytearray()
        self.is_busy, self.elapsed_s = False, 0.0

    def send_request(self, request: str) -> None:
        """Send a request, update the status, and buffer the result records of its response."""
        response = self.client.send_request(request)
        self.is_busy, elapsed_ms = STATUS_FORMAT.unpack_from(response)
        self.elapsed_s = elapsed_ms / 1000
        self._records += response[STATUS_FORMAT.size :]

    def collect_results(self, final_request: str) -> DetectorResults:
        """Send `final_request`, wait for the firmware, and return results since the last call."""
        self.send_request(final_request)
        while self.is_busy:
            self.send_request("more")
        labels, results, offset = self._runtime.labels, DetectorResults(), 0
        step_format = struct.Struct(f"<{len(labels) - 1}bI")
        while offset < len(self._records):
            is_step = self._records[offset] == ord("S")
            record_format = step_format if is_step else EVENT_FORMAT
            values = record_format.unpack_from(self._records, offset + 1)
            if is_step:
                results.steps.append(StepOutput(values[:-1], values[-1]))
            else:
                results.events.append(Event.from_fixed_point(labels[values[0]], *values[1:]))
            offset += 1 + record_format.size
        self._records.clear()
        return results

    def process_signal(self, signal: Signal) -> DetectorResults:
        """Send int16 samples [sample, channel] through a newly started detector."""
        self.send_request(f"begin {self._task}")
        chunk_length = min(
            MAX_PAYLOAD_BYTES // (2 * self._runtime.sensor.channel_count),
            MAX_STEPS_PER_REQUEST * self._runtime.step_sample_count,
        )
        for start in range(0, len(signal), chunk_length):
            chunk = signal[start : start + chunk_length].astype("<i2").tobytes()
            self.send_request(f"hear {base64.b64encode(chunk).decode()}")
        return self.collect_results("end")

    def process_card_file(self, card_path: str) -> DetectorResults:
        """Run a newly started detector on a file that the firmware reads from its SD card."""
        self.send_request(f"begin {self._task}")
        return self.collect_results(f"play {card_path}")


def _find_differences(results: DetectorResults, runtime: Runtime, signal: Signal) -> Iterator[str]:
    trace, (events, _) = runtime.trace_signal(signal), runtime.detect_events([signal])
    logits = map(tuple, trace.logits[:, : len(runtime.labels) - 1].tolist())
    steps = map(StepOutput, logits, trace.distances.tolist(), strict=True)
    for kind, pairs in (
        ("step", zip_longest(results.steps, steps)),
        ("event", zip_longest(results.events, events)),
    ):
        for index, (actual, expected) in enumerate(pairs):
            if actual != expected:
                yield f"{kind} {index}: the firmware gave {actual}, expected {expected}"


def _replay_file(
    detector: RemoteDetector, runtime: Runtime, path: str, on_card: bool
) -> ReplayResult:
    with TemporaryDirectory() as work_directory:
        local_path = Path(work_directory, Path(path).name) if on_card else Path(path)
        if on_card:
            local_path.write_bytes(detector.client.read_file(path))
        signals = [signal for _, signal in read_segments(local_path, runtime.sensor)]
    step_count, differences = 0, list[str]()
    for signal in signals:
        results = detector.process_card_file(path) if on_card else detector.process_signal(signal)
        step_count += len(results.steps)
        differences += _find_differences(results, runtime, signal)
    return ReplayResult(path, step_count, differences)


def replay_files(
    settings: ConnectionSettings, task: str, paths: Sequence[str], *, on_card: bool
) -> Iterator[ReplayResult]:
    """Yield the comparison of the firmware's steps and events with the host's, for each file.

    Args:
        on_card: Whether `paths` are on the board's SD card, and not on the host.

    Raises:
        PipelineError: A file is unreadable, or the firmware is unreachable or has another model.
    """
    runtime = load_detector(task).runtime
    with settings.connect(task) as client:
        detector = RemoteDetector(client, task, runtime)
        for path in paths:
            try:
                yield _replay_file(detector, runtime, path, on_card)
            except (PipelineError, OSError) as error:
                raise PipelineError(f"{path}: {getattr(error, 'strerror', 0) or error}") from error
