"""The public API for inference: load_detector and Detector."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from ruamel.yaml import YAML
from scipy.signal import chirp
from scipy.special import softmax

from pipeline.common.errors import PipelineError
from pipeline.common.files import write_file
from pipeline.common.paths import EXPORT_DIRECTORY, RUNTIME_DIRECTORY
from pipeline.common.yaml_io import load_yaml_mapping
from pipeline.features.extraction import create_front_end
from pipeline.runtime.bindings import Runtime
from pipeline.runtime.detector import load_detector
from pipeline.schemas.decision import Decision
from support.bundles import (
    GRAVITY,
    MICROPHONE,
    create_mel_params,
    create_spectrogram_params,
    create_untrained_bundle,
)
from support.paths import ROOT

MEL = create_mel_params()
STATIONARY = np.tile([0, 0, 9.81, 0, 0, 0], (100, 1))


def rename_bundle(bundle, name, **rule_changes):
    rule = bundle.decision.rule.model_copy(update=rule_changes)
    return replace(bundle, name=name, decision=Decision(rule=rule))


def add_context(bundle, frame_count):
    interface = bundle.interface.model_copy(update={"context_frame_count": frame_count})
    return replace(bundle, interface=interface)


@pytest.fixture(scope="module")
def project_directory(tmp_path_factory):
    """A project with untrained tasks, whose thresholds are low enough to give events."""
    directory = tmp_path_factory.mktemp("a project")
    shutil.copytree(ROOT / RUNTIME_DIRECTORY, directory / RUNTIME_DIRECTORY)
    audio = create_untrained_bundle(MEL, thresholds=(1, 1))
    motion = create_untrained_bundle(GRAVITY, thresholds=(1, 1, 1))
    no_gyro = motion.interface.sensor.model_copy(update={"gyro_range_dps": 0})
    accelerometer = replace(
        motion, interface=motion.interface.model_copy(update={"sensor": no_gyro})
    )
    windowed = create_untrained_bundle(create_spectrogram_params(fft=512, hop_ms=20, bands=32))
    for bundle in (
        rename_bundle(audio, "audio", sharpness=900),
        rename_bundle(add_context(audio, 6), "context", sharpness=900),
        rename_bundle(motion, "motion", smoothing=3, settle=4),
        rename_bundle(accelerometer, "accelerometer"),
        rename_bundle(windowed, "windowed"),
    ):
        for name, text in bundle.generate_sources().items():
            write_file(directory / EXPORT_DIRECTORY / bundle.name / name, text)
    return directory


@pytest.fixture(scope="module")
def audio_detector(project_directory):
    return load_detector("audio", project_directory)


@pytest.fixture(scope="module")
def motion_detector(project_directory):
    return load_detector("motion", project_directory)


def generate_audio(seed=0, rate_hz=16000, duration_s=1.5, channel_count=1):
    times_s = np.arange(round(duration_s * rate_hz))[:, None] / rate_hz
    noise = np.random.default_rng(seed).normal(0, 0.02, (len(times_s), channel_count))
    return 0.5 * chirp(times_s, 100 + 500 * seed, duration_s, 3900) * np.sin(7 * times_s) + noise


def generate_motion(rate_hz=50):
    phases = np.arange(6 * rate_hz)[:, None] / rate_hz * np.array([3, 5, 7, 4, 6, 8])
    return (np.sin(phases) * np.repeat([3, 90], 3) + STATIONARY[0]).round(4)


def write_motion_table(path, values, times_ms):
    header = ",".join(
        ["timestamp", "accX", "accY", "accZ", "gyrX", "gyrY", "gyrZ"][: 1 + len(values.T)]
    )
    np.savetxt(path, np.column_stack([times_ms, values]), "%.4f", ",", header=header, comments="")
    return path


def run_all_methods(detector, *arguments, **options):
    methods = detector.analyze_recording, detector.compute_scores, detector.compute_features
    return [tuple(method(*arguments, **options)) for method in methods]


def test_table_options_and_warnings_reach_every_method(motion_detector, tmp_path):
    array, warnings = generate_motion(), []
    np.savetxt(path := tmp_path / "a.csv", array * np.repeat([1, np.pi / 180], 3), delimiter=",")
    path.write_text(path.read_text() + "0.1,")
    options = {"columns": ["ax", "ay", "az", "gx", "gy", "gz"], "units": ["rad/s"]}
    results = run_all_methods(motion_detector, path, 50, on_warning=warnings.append, **options)
    np.testing.assert_equal(results, run_all_methods(motion_detector, array))
    assert warnings == ["damaged row: line 301: 2 values under 6 columns"] * 3
    with pytest.warns(UserWarning, match=r"a\.csv: damaged row: line 301"):
        motion_detector.detect_events(path, 50, **options)
    with pytest.raises(PipelineError, match="units is 'g', expected a list"):
        motion_detector.detect_events(path, units="g")


def test_stored_options_apply_only_to_files_of_their_source(project_directory, tmp_path):
    shutil.copytree(project_directory, project := tmp_path / "project")
    params = load_yaml_mapping(ROOT / "params.yaml")
    params["sources"]["container"]["layout"] = {"rate_hz": 50}
    YAML(typ="safe").dump(params, project / "params.yaml")
    array, source_directory = generate_motion(), project / "data/raw/container"
    source_directory.mkdir(parents=True)
    for path in (source_directory / "a.csv", tmp_path / "a.csv"):
        np.savetxt(path, array, delimiter=",", header="ax,ay,az,gx,gy,gz")
    detector = load_detector("motion", project)
    assert detector.analyze_recording(path) == detector.analyze_recording(array)
    assert detector.analyze_recording(path, 100).seconds == 3
    np.savetxt(path, array[:200], delimiter=",", header="ax,ay,az,gx,gy,gz")
    with pytest.raises(PipelineError, match="--rate-hz"):
        detector.detect_events(path)


def test_detector_loads_from_any_working_directory(project_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(project_directory)
    detectors = [load_detector("audio")]
    monkeypatch.chdir(project_directory.parent)
    detectors.append(load_detector("audio", project_directory.name))
    monkeypatch.chdir(tmp_path)
    detectors.append(load_detector("audio", str(project_directory)))
    assert not list(tmp_path.iterdir())
    soundfile.write("sweep.wav", generate_audio(), 16000)
    expected = detectors[0].detect_events(tmp_path / "sweep.wav")
    assert expected
    for detector in detectors:
        assert (detector.labels, detector.sensor.rate_hz) == (["a", "b", "c"], 16000)
        assert detector.detect_events("sweep.wav") == expected


def test_load_detector_names_missing_task_and_project(project_directory, tmp_path):
    with pytest.raises(
        PipelineError, match="no task 'frogs'; expected one of accelerometer, audio"
    ):
        load_detector("frogs", project_directory)
    with pytest.raises(PipelineError, match=f"no models in {tmp_path}"):
        load_detector("audio", tmp_path)


@pytest.mark.parametrize(
    ("rate_hz", "duration_s", "channel_count", "subtype", "dtype"),
    [
        (16000, 1.5, 1, "PCM_16", "int16"),
        (16000, 0.01, 1, "PCM_16", "float64"),  # shorter than a frame
        (8000, 1.5, 1, "FLOAT", "float32"),
        (22050, 1.5, 3, "PCM_16", "int16"),
        (44100, 7, 2, "DOUBLE", "float64"),  # longer than a block of the file reader
    ],
)
def test_audio_array_matches_file(
    audio_detector, tmp_path, rate_hz, duration_s, channel_count, subtype, dtype
):
    path = tmp_path / "sweep.wav"
    soundfile.write(path, generate_audio(0, rate_hz, duration_s, channel_count), rate_hz, subtype)
    array, _ = soundfile.read(path, dtype=dtype)
    expected = run_all_methods(audio_detector, path)
    np.testing.assert_equal(run_all_methods(audio_detector, array, rate_hz), expected)
    np.testing.assert_array_equal(array, soundfile.read(path, dtype=dtype)[0])


@pytest.mark.parametrize(
    ("task", "rate_hz", "axis_count"),
    [("motion", 50, 6), ("motion", 125, 6), ("motion", 20, 6), ("accelerometer", 100, 3)],
)
def test_imu_array_matches_file(project_directory, tmp_path, task, rate_hz, axis_count):
    detector, array = load_detector(task, project_directory), generate_motion(rate_hz)
    array, times_ms = array[:, :axis_count], np.arange(len(array)) * 1000 / rate_hz
    path = write_motion_table(tmp_path / "motion.csv", array, times_ms)
    assert detector.detect_events(array, rate_hz)
    expected = run_all_methods(detector, path)
    np.testing.assert_equal(run_all_methods(detector, array, rate_hz), expected)


def test_results_continue_after_gap_in_file(motion_detector, tmp_path):
    array, times_ms = generate_motion(), np.arange(300) * 20
    path = write_motion_table(
        tmp_path / "gap.csv", np.r_[array, array], np.r_[times_ms, times_ms + 9000]
    )
    for method in (motion_detector.compute_scores, motion_detector.compute_features):
        (times_s, values), (file_times_s, file_values) = method(array)[:2], method(path)[:2]
        np.testing.assert_allclose(file_times_s, np.r_[times_s, times_s + 9], atol=1e-9)
        np.testing.assert_array_equal(file_values, np.r_[values, values])
    starts_s = np.array([event.start_s for event in motion_detector.detect_events(array)])
    seconds, events = motion_detector.analyze_recording(path)
    assert [event.start_s for event in events] == pytest.approx([*starts_s, *starts_s + 9])
    assert seconds == 15


def test_scores_match_softmax_of_logits(audio_detector):
    signal = np.rint(generate_audio() * 32768).astype(np.int16)
    times_s, scores, labels = audio_detector.compute_scores(signal)
    logits = audio_detector.runtime.trace_signal(signal).logits.astype(float)
    assert labels == ["a", "b", "c"]
    assert np.ptp(scores, axis=0).max() > 0.01
    np.testing.assert_allclose(scores, softmax(logits * 900 / 2**16 * np.log(2), 1), atol=0.002)
    np.testing.assert_allclose(np.diff(times_s), 0.04)
    assert times_s.mean() == pytest.approx(0.75, abs=0.04)


def test_event_score_equals_peak_step_score(audio_detector):
    times_s, scores, labels = audio_detector.compute_scores(audio := generate_audio())
    for event in audio_detector.detect_events(audio):
        # An event's times are clamped to the recording, unlike those of its first and last steps.
        is_inside = (times_s > event.start_s) | (event.start_s == 0)
        is_inside &= (times_s < event.end_s) | (event.end_s == 1.5)
        assert round(scores[is_inside, labels.index(event.label)].max(), 4) == event.score


def test_times_refer_to_labeled_window(project_directory, audio_detector):
    """Six columns of context move the center by 60 ms, and shorten the padding by three steps."""
    detector, audio = load_detector("context", project_directory), generate_audio()
    (times_s, scores, _), baseline = (d.compute_scores(audio) for d in (detector, audio_detector))
    np.testing.assert_array_equal(scores, baseline.scores[:-3])
    np.testing.assert_allclose(times_s, baseline.times_s[:-3] + 0.06)
    bundle = add_context(create_untrained_bundle(MEL), 6)
    assert [bundle.find_nearest_step(16000 * t) for t in times_s] == [*range(len(times_s))]
    with pytest.raises(PipelineError, match=r"context_frame_count in interface\.json is 99"):
        add_context(bundle, 99).generate_sources()


def test_context_delays_event_times():
    bundle = create_untrained_bundle(MEL, thresholds=(1, 1))
    bundle = rename_bundle(bundle, "trial", settle=10, votes=2, voters=2)
    starts_s = [
        Runtime("trial", add_context(bundle, frame_count).generate_sources())
        .detect_events([np.zeros(16000, np.int16)])[0][0]
        .start_s
        for frame_count in (0, 6)
    ]
    assert starts_s[1] == pytest.approx(starts_s[0] + 0.06)


def test_scores_omit_warmup_steps(motion_detector):
    _, scores, _ = motion_detector.compute_scores(array := generate_motion())
    assert scores.shape == (len(array) // 2 - 4, 3)
    peak_score = max(event.score for event in motion_detector.detect_events(array))
    assert round(scores.max(), 4) == peak_score


def test_features_match_torch_front_end(audio_detector):
    signal = np.rint(generate_audio() * 32768).astype(np.int16)
    front_end = create_front_end(MEL, MICROPHONE)
    times_s, features = audio_detector.compute_features(signal)
    expected = front_end.quantize_features(front_end(signal))
    assert (features.shape, features.dtype) == (expected.shape, np.int8)
    assert np.abs(features.astype(int) - expected).max() <= 1
    np.testing.assert_allclose(times_s, 0.016 + 0.02 * np.arange(len(expected)))


def test_windowed_task_has_one_step_per_analysis_window(project_directory):
    detector, audio = load_detector("windowed", project_directory), generate_audio()
    assert detector.compute_scores(audio).times_s.tolist() == [0.5, 0.75, 1]
    times_s, features = detector.compute_features(audio)
    assert (times_s.tolist(), features.shape) == ([0.5, 0.75, 1], (3, 49 * 32))


def test_motion_shorter_than_one_step_has_no_scores(motion_detector):
    assert motion_detector.detect_events(STATIONARY[:1]) == []
    assert motion_detector.compute_scores(STATIONARY[:1]).scores.shape == (0, 3)


@pytest.mark.parametrize(
    ("task", "recording", "rate_hz", "message"),
    [
        ("audio", np.zeros((2, 16000)), None, r"shape \(2, 16000\), expected \(samples,\)"),
        ("audio", np.zeros((9, 1, 1)), None, r"shape \(9, 1, 1\)"),
        ("audio", np.zeros(0), None, "at least one sample"),
        ("audio", np.array(0.5), None, "at least one sample"),
        ("audio", np.zeros(9, np.int64), None, "dtype int64, expected int16 or float"),
        ("audio", np.zeros(9, complex), None, "dtype complex128"),
        ("audio", np.array([0, np.nan]), None, r"nan at index \[1\]"),
        ("audio", np.array([0, -9000.0]), None, r"peak is 9000, expected floats in -1\.\.1"),
        ("audio", np.zeros(9), 16, "rate_hz is 16, expected a number from 1000"),
        ("audio", np.zeros(9), np.nan, "rate_hz is nan"),
        ("audio", np.zeros(9), "16000", "rate_hz is '16000'"),
        ("audio", [0.0, 0.5], None, "type list, expected a path or a NumPy array"),
        ("audio", "yes.wav", 8000, "a file states its own rate"),
        ("motion", STATIONARY.T, None, r"shape \(6, 100\), expected \(samples, 6\)"),
        ("motion", STATIONARY[:, :3], None, "this task uses a gyroscope"),
        ("motion", STATIONARY / 9.81, None, "acceleration is 1, expected about 9.81"),
        ("motion", STATIONARY * 102, None, "give it in m/s²"),
        ("motion", STATIONARY + np.inf, None, r"inf at index \[0, 0\]"),
        ("motion", STATIONARY > 0, None, "dtype bool"),
        ("motion", STATIONARY, 0, "rate_hz is 0"),
        ("accelerometer", STATIONARY[:, 0], None, r"\(samples, 6\) or \(samples, 3\)"),
    ],
)
def test_invalid_recording_is_rejected(project_directory, task, recording, rate_hz, message):
    detector = load_detector(task, project_directory)
    for method in (detector.detect_events, detector.compute_scores, detector.compute_features):
        with pytest.raises(PipelineError, match=message):
            method(recording, rate_hz)


def test_interleaved_detectors_of_one_task_are_independent(project_directory, audio_detector):
    second_detector = load_detector("audio", project_directory)
    signal = np.rint(generate_audio() * 32768).astype(np.int16)

    def generate_blocks():
        for block in np.array_split(signal, 5):
            second_detector.detect_events(generate_audio(1))
            yield block

    events, _ = audio_detector.runtime.detect_events(generate_blocks())
    assert events == audio_detector.detect_events(signal)


def test_detector_is_thread_safe(audio_detector):
    recordings = [generate_audio(seed, duration_s=10) for seed in range(4)]
    expected = [run_all_methods(audio_detector, audio) for audio in recordings]
    with ThreadPoolExecutor(4) as executor:
        actual = list(executor.map(run_all_methods, [audio_detector] * 4, recordings))
    np.testing.assert_equal(actual, expected)
