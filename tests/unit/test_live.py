"""The parts of `tinyml detect --microphone` that need no audio device."""

import io

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from pipeline.common.errors import PipelineError
from pipeline.live.capture import InputDevice, select_device
from pipeline.live.display import Meters
from pipeline.live.monitors import LevelMonitor, LossMonitor
from pipeline.runtime.detector import load_detector

RATE_HZ, BLOCK_LENGTH, BLOCK_DURATION_S = 16000, 320, 0.02
DEVICES = [InputDevice(name, None) for name in ("USB Mic", "USB Mic 7", "Webcam")]


@pytest.mark.parametrize(("query", "index"), [("2", 2), ("USB Mic", 0), ("mic 7", 1), ("CAM", 2)])
def test_device_is_selected_by_index_or_name(query, index):
    assert select_device(DEVICES, query) is DEVICES[index]


@pytest.mark.parametrize(("query", "match_count"), [("usb", 2), ("7", 0), ("-1", 0), ("", 3)])
def test_unknown_or_ambiguous_device_lists_the_choices(query, match_count):
    with pytest.raises(PipelineError, match=rf"matches {match_count} .* 2 \(Webcam\)"):
        select_device(DEVICES, query)


@pytest.mark.parametrize("task", ["kws", "birds"])
def test_streamed_scores_equal_those_of_the_whole_signal(signals, task):
    detector, (samples, _) = load_detector(task), soundfile.read(signals[task], dtype="int16")
    runtime = detector.runtime
    first_step_end = runtime.step_sample_count + runtime.frame_length - runtime.hop_length
    step_ends = range(first_step_end, len(samples), runtime.step_sample_count)
    with runtime.open_stream() as stream:
        assert not stream.compute_scores().any()
        scores = []
        for block in np.split(samples, step_ends)[:-1]:
            stream.process_block(block)
            scores.append(stream.compute_scores())
    np.testing.assert_array_equal(scores, detector.compute_scores(samples).scores[: len(scores)])


def test_each_episode_of_clipping_or_silence_gives_one_warning():
    noise = np.random.default_rng(0).uniform(-1e-4, 1e-4, (BLOCK_LENGTH, 2))
    clipped, offset = np.sign(noise) * [0, 1], np.full_like(noise, 0.3)
    blocks = [clipped, noise] * 50 + [noise] * 150 + [clipped] + [offset] * 300
    blocks += [noise] + [0 * noise] * 90 + [noise] + [0 * noise] * 110
    warnings = filter(None, map(LevelMonitor(RATE_HZ).measure_block, blocks))
    assert [warning.kind for warning in warnings] == ["clipping", "clipping", "silence", "silence"]


@given(
    loss_s=st.just(0) | st.floats(0.2, 100),
    stall_s=st.floats(0, 10),
    loss_index=st.integers(100, 800),
    stall_index=st.integers(100, 300),
    clock_error=st.floats(-1e-3, 1e-3),
)
def test_loss_is_distinguished_from_late_delivery_and_clock_drift(
    loss_s, stall_s, loss_index, stall_index, clock_error
):
    times_s = np.arange(1200) * BLOCK_DURATION_S * (1 + clock_error)
    times_s += np.random.default_rng(0).uniform(0, BLOCK_DURATION_S, len(times_s))
    times_s[loss_index:] += loss_s
    times_s[stall_index:] = np.maximum(times_s[stall_index:], times_s[stall_index] + stall_s)
    monitor = LossMonitor(RATE_HZ)
    warnings = filter(None, (monitor.count_block(BLOCK_LENGTH, time_s) for time_s in times_s))
    losses_s = [float(warning.message.split()[1]) for warning in warnings]
    assert bool(losses_s) == bool(loss_s)
    assert sum(losses_s) == pytest.approx(loss_s, abs=0.2)  # A stall can split a loss in two.


def render_meters(labels, thresholds, scores, width=100, height=24):
    meters = Meters(labels, thresholds, LevelMonitor(RATE_HZ))
    meters.update_maxima(np.array(scores))
    meters.update_maxima(np.zeros(len(scores)))
    Console(file=(output := io.StringIO()), width=width, height=height).print(meters)
    return output.getvalue().splitlines()


def test_labels_are_shown_as_text():
    labels = ["[red]a[/b]", ":bird:", "\x1b[2J\n"]
    rows = [line.split() for line in render_meters(labels, [0.5, 2], [0.75, 0.25, 0])[1:]]
    assert rows == [
        ["[red]a[/b]", "#" * 20 + "|" + "#" * 9 + "." * 10, "0.750", "threshold", "0.500"],
        [":bird:", "#" * 10 + "." * 30, "0.250", "disabled"],
        ["\\x1b[2J\\n", "." * 40, "0.000"],
    ]


@given(width=st.integers(50, 200), height=st.integers(3, 80))
def test_meters_fit_the_terminal_and_include_the_highest_score(width, height):
    labels = [f"{index} {'long name ' * 5}" for index in range(64)]
    lines = render_meters(labels, [0.9] * 64, np.arange(64) == 50, width, height)
    assert len(lines) < height
    assert max(map(len, lines)) <= width
    assert any(line.startswith("50 ") and "1.000  threshold 0.900" in line for line in lines)
