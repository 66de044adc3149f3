"""The packages' interface for caller-owned detectors, called through ctypes."""

import ctypes
import re
import subprocess
from ctypes import POINTER, c_bool, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pipeline.common.files import replace_directory
from pipeline.datasets.formats.readers import stream_segments
from pipeline.export.library import DetectorLibrary, create_class_identifiers
from pipeline.runtime.bindings import Event, Runtime
from pipeline.runtime.bundle import Bundle
from pipeline.schemas.decision import SCORE_ONE
from support.paths import ROOT

IDLE, LIFT, ANOMALY = 0, 1, 4  # of `motion`
UNKNOWN = 2  # a negative class of `kws`


class CEvent(ctypes.Structure):
    _fields_ = (
        ("label", c_char_p),
        ("start_ms", c_int64),
        ("end_ms", c_int64),
        ("score", c_float),
        ("ended", c_bool),
        ("class_index", c_int),
    )


EventHandler = ctypes.CFUNCTYPE(None, c_void_p, POINTER(CEvent))
RESULT_TYPES = {"get_threshold": c_float, "get_anomaly_score": c_float, "get_kernels": c_char_p}


class Package:
    """A task's package as a shared library."""

    def __init__(self, task, directory):
        self.library = DetectorLibrary.from_bundle(Bundle.load(task))
        replace_directory(directory, self.library.files)
        self.header = self.library.files[f"src/{task}_detector.h"]
        self.path = directory / "package.so"
        self.include_flag = f"-I{directory}/src"
        flags = ["-std=c99", "-O2", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, *directory.glob("src/**/*.c"), "-o", self.path], check=True)
        self.dll = ctypes.CDLL(self.path)
        self.labels = list((c_char_p * len(self.library.labels)).in_dll(self.dll, f"{task}_labels"))


class Detector:
    """A zeroed detector at `offset` bytes from an aligned address, between two guard regions."""

    def __init__(self, package, offset=0):
        self.package, self.events = package, []
        byte_count = int(re.search(r"opaque\[(\d+)\]", package.header)[1])
        self.buffer = np.full(byte_count + 96, 0xA5, np.uint8)
        start = 32 + -self.buffer.ctypes.data % 16 + offset
        self.memory = self.buffer[start : start + byte_count]
        self.guards = self.buffer[:start], self.buffer[start + byte_count :]
        self.memory[:] = 0
        self.handler = EventHandler(self.record_event)

    def record_event(self, context, pointer):
        event = pointer.contents
        if event.ended:
            label = event.label.decode()
            times_s = event.start_ms / 1000, event.end_ms / 1000
            is_consistent = (context, event.label) == (id(self), self.get_label(event.class_index))
            self.events.append(
                Event(*times_s, label, round(event.score, 4)) if is_consistent else 0
            )

    def get_label(self, class_index):
        return self.package.labels[class_index]

    def call(self, name, *arguments):
        function = self.package.dll[f"{self.package.library.name}_{name}"]
        function.restype = RESULT_TYPES.get(name, c_bool)
        return function(c_void_p(self.memory.ctypes.data), *arguments)

    def begin(self):
        assert self.call("begin", self.handler, c_void_p(id(self)))
        return self

    def feed(self, signal):
        self.call("feed", c_void_p(signal.ctypes.data), c_size_t(len(signal)))

    def set_threshold(self, class_index, threshold):
        return self.call("set_threshold", class_index, c_float(threshold))

    def get_scores(self):
        scores = (c_float * self.package.library.bundle.decision.rule.classes)(9)
        return self.call("get_scores", scores), list(scores)

    def detect_events(self, signal):
        self.feed(signal)
        self.call("finish")
        assert all((guard == 0xA5).all() for guard in self.guards)
        return self.events


@pytest.fixture(scope="module")
def load_package(tmp_path_factory):
    return cache(lambda task: Package(task, tmp_path_factory.mktemp(task) / "package"))


@pytest.fixture(scope="module")
def load_signal(signals):
    @cache
    def load_signal(task):
        segments = stream_segments(signals[task], Bundle.load(task).interface.sensor)
        return np.concatenate([block for _, blocks in segments for block in blocks])

    return load_signal


def detect_with_rule(task, signal, **changes):
    """Return the events of a detector that was generated with other members of its rule."""
    bundle = Bundle.load(task)
    decision = bundle.decision.model_copy(
        update={"rule": bundle.decision.rule.model_copy(update=changes)}
    )
    sources = replace(bundle, decision=decision).generate_sources()
    return Runtime(task, sources).detect_events([signal])[0]


@pytest.mark.parametrize("task", ["kws", "motion"])
def test_two_interleaved_detectors_are_independent(load_package, load_signal, task):
    signal = load_signal(task)
    inputs = signal, signal[len(signal) // 3 :]
    detectors = [Detector(load_package(task), offset).begin() for offset in (0, 7)]
    for start in range(0, len(signal), 777):
        for detector, samples in zip(detectors, inputs, strict=True):
            detector.feed(samples[start : start + 777])
    expected = [detect_with_rule(task, samples) for samples in inputs]
    assert expected[0] != expected[1]
    assert [detector.detect_events(signal[:0]) for detector in detectors] == expected


@pytest.mark.parametrize("offset", range(16))
def test_detector_stays_within_its_memory_at_any_alignment(load_package, load_signal, offset):
    detector = Detector(load_package("motion"), offset).begin()
    assert detector.set_threshold(ANOMALY, 0.4)
    assert detector.detect_events(load_signal("motion"))


def test_changed_thresholds_equal_generated_ones_and_survive_a_restart(load_package, load_signal):
    signal, thresholds = load_signal("motion"), [SCORE_ONE + 1, 3000, 60000, 65000]
    expected = detect_with_rule("motion", signal, thresholds=thresholds)
    assert expected != detect_with_rule("motion", signal)
    detector = Detector(load_package("motion")).begin()
    for index, threshold in enumerate(thresholds):
        assert detector.set_threshold(index, threshold / SCORE_ONE)
    longest = max(expected, key=lambda event: event.end_s - event.start_s)
    detector.feed(signal[: round(25 * (longest.start_s + longest.end_s))])
    event_count = len(detector.events)
    detector.call("restart")
    assert len(detector.events) == event_count + 1  # the open event
    assert detector.call("get_threshold", LIFT) == pytest.approx(3000 / SCORE_ONE)
    assert detector.detect_events(signal)[event_count + 1 :] == expected
    assert detector.begin().call("get_threshold", LIFT) == pytest.approx(0.5, abs=1e-4)


@settings(max_examples=15)
@given(threshold=st.floats(0, 1.25, width=32))
@example(threshold=0)
@example(threshold=1)
def test_anomaly_events_follow_score_and_threshold(load_package, load_signal, threshold):
    detector, scores = Detector(load_package("motion")).begin(), []
    assert detector.call("get_threshold", ANOMALY) == 0.5
    assert detector.call("get_anomaly_score") == 0
    assert detector.set_threshold(ANOMALY, threshold)
    bundle, signal = detector.package.library.bundle, load_signal("motion")
    step_length, min_steps = bundle.plan.stride, bundle.decision.rule.anomaly_patience
    for start in range(0, len(signal), step_length):
        detector.feed(signal[start : start + step_length])
        scores.append(detector.call("get_anomaly_score"))
    sustained = np.lib.stride_tricks.sliding_window_view(scores, min_steps).min(1).max()
    events = [event for event in detector.detect_events(signal[:0]) if event.label == "anomaly"]
    assert 0.5 < sustained < 0.999
    assert bool(events) == (threshold <= sustained)
    assert all(threshold - 1e-3 <= event.score <= max(scores) + 1e-4 for event in events)


def test_scores_are_those_that_the_events_report(load_package, load_signal):
    detector, signal = Detector(load_package("kws")).begin(), load_signal("kws")
    assert detector.get_scores() == (False, [0, 0, 0, 0])
    scores = []
    for start in range(0, len(signal), 320):
        detector.feed(signal[start : start + 320])
        scores.append(detector.get_scores())
    scores = np.array([values for is_valid, values in scores if is_valid])
    assert scores.sum(1) == pytest.approx(1, abs=1e-4)
    assert detector.events
    for event in detector.events:
        class_index = detector.package.labels.index(event.label.encode())
        assert event.score in scores[:, class_index].round(4)


@pytest.mark.parametrize(
    ("class_index", "threshold"), [(UNKNOWN, 0.5), (-1, 0.5), (4, 0.5), (0, -0.1), (0, np.nan)]
)
def test_invalid_threshold_is_refused(load_package, class_index, threshold):
    detector = Detector(load_package("kws")).begin()
    before = detector.memory.copy()
    assert not detector.set_threshold(class_index, threshold)
    assert (detector.memory == before).all()
    assert (detector.call("get_threshold", class_index) > 1) == (class_index != 0)


def test_zeroed_copied_and_finished_detectors_are_stopped(load_package, load_signal):
    zeroed, copied, finished = (Detector(load_package("motion")) for _ in range(3))
    copied.memory[:] = finished.begin().memory
    finished.call("finish")
    for detector in (zeroed, copied, finished):
        detector.call("restart")
        assert detector.call("get_kernels") == b"none"
        assert not detector.set_threshold(IDLE, 0.1)
        assert detector.get_scores() == (False, [0, 0, 0, 0])
        assert detector.detect_events(load_signal("motion")) == finished.events == []


def test_smallest_documented_example_prints_the_labels(load_package, load_signal, tmp_path):
    source = re.search(r"```c\n(.*?)```", (ROOT / "docs/packages.md").read_text("utf-8"), re.S)[1]
    assert len(source.splitlines()) <= 10
    package, signal, program_path = load_package("kws"), load_signal("kws"), tmp_path / "program"
    command = ["cc", package.include_flag, "-xc", "-", "-xnone", package.path, "-o", program_path]
    subprocess.run([*command, "-Wall", "-Werror"], input=source.encode(), check=True)
    output = subprocess.check_output(program_path, input=signal.tobytes())
    assert output.decode().split() == [event.label for event in detect_with_rule("kws", signal)]


def test_header_names_classes_version_and_digest(load_package):
    library = load_package("motion").library
    header = replace(library, version="2.10.3").files["src/motion_detector.h"]
    names = ["IDLE", "LIFT", "MARITIME", "TERRESTRIAL", "ANOMALY"]
    assert re.findall(r"MOTION_CLASS_(\w+)", header) == names
    assert load_package("motion").labels == [name.lower().encode() for name in names]
    assert 'MOTION_MODEL_VERSION "2.10.3"' in header
    assert f'MOTION_MODEL_DIGEST "{library.digest}"' in header
    bundle = library.bundle
    uncalibrated = Bundle.create_uncalibrated("motion", bundle.tflite, bundle.interface)
    others = uncalibrated, replace(bundle, tflite=bundle.tflite + b"\0")
    assert library.digest not in [replace(library, bundle=other).digest for other in others]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["hey, Jarvis!", "7", "café", "是"], ["HEY_JARVIS", "7", "CAF_U00E9", "U662F"]),
        (["a b", "a-b", "c", "?"], ["A_B_0", "A_B_1", "C", "3"]),
    ],
)
def test_class_identifiers_are_readable(labels, expected):
    assert create_class_identifiers(labels) == expected


@given(st.lists(st.text("aA01_ -é?"), max_size=12) | st.lists(st.text(), max_size=5))
def test_class_identifiers_are_distinct_and_valid(labels):
    identifiers = create_class_identifiers(labels)
    assert len(set(identifiers)) == len(labels)
    assert all(re.fullmatch(r"[A-Z0-9]+(_[A-Z0-9]+)*", name) for name in identifiers)
