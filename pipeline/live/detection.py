"""The live loop: captures audio, runs the detector, and prints its results as they occur."""

import json
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import numpy as np
import soxr
from rich.console import Console
from rich.live import Live

from pipeline.common.errors import PipelineError
from pipeline.common.terminal import escape_unprintable
from pipeline.datasets.formats.downmix import Downmixer, Floats
from pipeline.datasets.formats.readers import to_int16
from pipeline.live.capture import DEFAULT_DEVICE, Capture, list_input_devices, select_device
from pipeline.live.display import Meters
from pipeline.live.monitors import InputWarning, LevelMonitor, LossMonitor
from pipeline.params.sensors import Microphone
from pipeline.runtime.bindings import DetectorStream, EventChange, Runtime

REFRESH_INTERVAL_S = 0.1
STOP_SIGNALS = signal.SIGINT, signal.SIGTERM


def _print_changes(changes: list[EventChange], as_json: bool) -> None:
    """Print a line for each change. Its text has the firmware's format."""
    for event, has_ended in changes:
        name, times = "start", f"{event.start_s:.2f}"
        if has_ended:
            name, times = "end", f"{times} to {event.end_s:.2f}"
        line = f"{name:5}  {escape_unprintable(event.label)}  {times} s  score {event.score:.3f}"
        print(json.dumps({"type": name, **event._asdict()}) if as_json else line, flush=True)


def _print_warning(warning: InputWarning, time_s: float, as_json: bool) -> None:
    print(f"warning: {time_s:.1f} s: {warning.message}", file=sys.stderr)
    if as_json:
        fields = {"type": "warning", "time_s": round(time_s, 3), **warning._asdict()}
        print(json.dumps(fields), flush=True)


@contextmanager
def _handle_stop_signal(request_stop: Callable[[], None]) -> Iterator[None]:
    """Call `request_stop` on the first signal. A second one interrupts a blocked write as usual."""

    def restore_handlers() -> None:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)

    def handle_signal(*_: object) -> None:
        restore_handlers()
        request_stop()

    previous_handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    for number in STOP_SIGNALS:
        signal.signal(number, handle_signal)
    try:
        yield
    finally:
        restore_handlers()


@contextmanager
def _show_meters(meters: Meters, is_enabled: bool) -> Iterator[Callable[[], None]]:
    """Yield a function that redraws `meters` if that is due. Printed lines appear above them."""
    if not is_enabled:
        yield lambda: None
        return
    console = Console(markup=False, emoji=False, highlight=False)
    live = Live(
        meters,
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stderr=sys.stderr.isatty(),
    )
    next_refresh_s = 0.0

    def refresh_meters() -> None:
        nonlocal next_refresh_s
        if time.monotonic() >= next_refresh_s:
            live.refresh()
            meters.reset_maxima()
            next_refresh_s = time.monotonic() + REFRESH_INTERVAL_S

    with live:
        yield refresh_meters


def _process_capture(
    capture: Capture, runtime: Runtime, stream: DetectorStream, as_json: bool
) -> None:
    rate_hz = runtime.sensor.rate_hz
    downmixer, resampler = Downmixer(), soxr.ResampleStream(capture.rate_hz, rate_hz, 1)
    level, losses = LevelMonitor(capture.rate_hz), LossMonitor(capture.rate_hz)
    meters = Meters(runtime.labels[:-1], runtime.thresholds, level)

    def process_samples(mono: Floats, is_last: bool = False) -> None:
        samples = to_int16(resampler.resample_chunk(32768 * mono, last=is_last))
        _print_changes(stream.process_block(samples), as_json)

    try:
        with _show_meters(meters, sys.stdout.isatty() and not as_json) as refresh_meters:
            for samples, arrival_time_s in capture.read_blocks():
                process_samples(downmixer.mix_block(samples))
                loss_warning = losses.count_block(len(samples), arrival_time_s)
                for warning in filter(None, [loss_warning, level.measure_block(samples)]):
                    _print_warning(warning, stream.sample_count / rate_hz, as_json)
                meters.update_maxima(stream.compute_scores())
                refresh_meters()
    finally:  # A disconnected device also ends the open event.
        process_samples(np.empty(0, np.float32), is_last=True)
        _print_changes(stream.finish_signal(), as_json)


def detect_live_events(runtime: Runtime, device_query: str | None, as_json: bool) -> None:
    """Print the events in an input device's audio, until SIGINT or SIGTERM.

    Args:
        device_query: A device's index or part of its name, or None for the system's default.

    Raises:
        PipelineError: The task has another sensor, or the device is missing or stops.
    """
    if not isinstance(runtime.sensor, Microphone):
        raise PipelineError(
            f"--microphone needs an audio task, but this one reads {runtime.sensor.describe()}"
        )
    device = DEFAULT_DEVICE
    if device_query is not None:
        device = select_device(list_input_devices(), device_query)
    with (
        runtime.open_stream() as stream,
        closing(Capture(device)) as capture,
        _handle_stop_signal(capture.request_stop),
    ):
        print(f"Listening to {device.name} at {capture.rate_hz} Hz. Ctrl-C stops.", file=sys.stderr)
        _process_capture(capture, runtime, stream, as_json)
