"""Metrics, perturbations and the leakage estimate."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from pipeline.common.errors import PipelineError
from pipeline.common.files import write_file
from pipeline.datasets.packing import locate_sound
from pipeline.evaluation.leakage_estimate import estimate_leakage
from pipeline.evaluation.predictions import Predictions, create_table
from pipeline.evaluation.quantization_accuracy import compute_float_logits
from pipeline.evaluation.robustness import build_perturbations
from pipeline.evaluation.scoring import (
    compute_calibration_error,
    compute_metric_details,
    compute_split_metrics,
)
from pipeline.evaluation.streaming_inference import StreamingOutputs, build_stream
from pipeline.features.extraction import create_front_end
from pipeline.runtime.bindings import Runtime
from pipeline.schemas.metrics_file import load_metrics
from support.bundles import (
    GRAVITY,
    IMU,
    MICROPHONE,
    SPECTRAL,
    create_corpus,
    create_mel_params,
    create_spectrogram_params,
    create_untrained_bundle,
)
from support.paths import ROOT

RNG = np.random.default_rng(0)
TIMES_S = np.arange(16000) / 16000
BEEP = 4000 * np.sin(2 * np.pi * 1000 * TIMES_S) * (abs(TIMES_S - 0.4) < 0.1)


@pytest.mark.parametrize(("overconfidence", "expected"), [(0, 0), (0.1, 0.1), (-0.05, 0.05)])
def test_calibration_error_equals_gap_between_confidence_and_accuracy(overconfidence, expected):
    confidence, labels = RNG.uniform(0.5, 0.9, 100_000), RNG.integers(0, 2, 100_000)
    is_correct = RNG.random(len(labels)) < confidence - overconfidence
    windows = create_table(label=labels, predicted=labels ^ ~is_correct, confidence=confidence)
    assert compute_calibration_error(windows) == pytest.approx(expected, abs=0.005)


def build_stream_pair(corpus, perturbation_name):
    """Return the first recording's stream without and with the perturbation."""
    return [
        build_stream(corpus, corpus.index.entries[0], perturbation)[0].astype(float)
        for perturbation in (None, build_perturbations(corpus)[perturbation_name])
    ]


@pytest.mark.parametrize("perturbation_name", ["pink_noise_10_db", "other_sound_10_db"])
def test_noise_level_is_relative_to_clip_without_padding(perturbation_name):
    rows = [(0, BEEP, "whole"), (2, RNG.normal(0, 9000, 32000), "every")]
    clean, noisy = build_stream_pair(create_corpus(MICROPHONE, rows), perturbation_name)
    assert 20 * np.log10(BEEP.std() / (noisy - clean).std()) == pytest.approx(10, abs=0.1)


def test_gain_saturates_instead_of_wrapping():
    corpus = create_corpus(MICROPHONE, [(0, 4 * BEEP, "whole")])
    original, amplified = build_stream_pair(corpus, "gain_plus_12_db")
    assert amplified.max() == 32767
    assert (np.sign(amplified) == np.sign(original)).all()


def test_tilt_rotates_gravity_by_20_degrees():
    corpus = create_corpus(IMU, [(0, np.tile([300, -500, 800, 0, 0, 0], (200, 1)), "every")])
    gravity, tilted = (stream[0, :3] for stream in build_stream_pair(corpus, "tilt_20_deg"))
    angle_deg = np.degrees(np.arccos(gravity @ tilted / (gravity @ gravity)))
    assert angle_deg == pytest.approx(20, abs=0.2)


def test_sound_end_ignores_later_click():
    click = 3000 * (abs(TIMES_S - 0.9) < 0.001)
    signal = (BEEP + click + RNG.normal(0, 30, len(BEEP))).astype(np.int16)[:, None]
    assert locate_sound(signal, 16000)[1] / 16000 == pytest.approx(0.5, abs=0.02)


@pytest.fixture
def predictions():
    """Those of a detector that reports `a` at its first step, for any input."""
    bundle = create_untrained_bundle(create_mel_params(), thresholds=(1, 65536))
    bundle.decision.rule.sharpness = 0  # every score is 1/3
    rows = [(0, BEEP, "whole"), (1, BEEP, "whole"), (2, BEEP, "whole"), (2, BEEP, "every")]
    corpus = create_corpus(MICROPHONE, rows)
    corpus.index.entries[0].sound_end = 8000
    return Predictions.from_corpus(corpus, bundle, Runtime(bundle.name, bundle.generate_sources()))


def test_hourly_false_alarm_rate_excludes_whole_clips(predictions):
    metrics = compute_split_metrics(predictions)
    assert (metrics.recall, metrics.others_firing) == (0.5, 1)
    assert (metrics.false_alarms, metrics.false_alarms_per_hour) == (1, 3600)
    assert compute_metric_details(predictions).others["s/"].recordings_firing == 2


def test_detection_latency_is_measured_from_sound_end(predictions):
    """The first step ends 52 ms into the stream, and the beep 1.5 s into it."""
    assert compute_split_metrics(predictions).timing.median_ms == 52 - 1500


def test_clip_false_positive_rate_counts_only_whole_negative_clips(predictions):
    predictions.recordings["false_alarm_count"] = [1, 1, 0, 1]
    assert compute_split_metrics(predictions).clip_false_positive_rate == 0
    predictions.recordings["false_alarm_count"] = [0, 0, 3, 0]
    assert compute_split_metrics(predictions).clip_false_positive_rate == 1


@pytest.mark.parametrize(
    "frontend",
    [
        create_mel_params(),
        create_spectrogram_params(fft=512, hop_ms=20, bands=32),
        GRAVITY,
        SPECTRAL,
    ],
    ids=lambda frontend: frontend.kind,
)
def test_float_model_is_scored_on_the_windows_of_the_c_runtime(frontend):
    """The classifier returns its input, which must equal the C's features at each scored step."""
    bundle = create_untrained_bundle(frontend)
    sensor, runtime = bundle.interface.sensor, Runtime(bundle.name, bundle.generate_sources())
    modes = "every", "whole" if sensor == MICROPHONE else "every"
    shape = 3 * sensor.rate_hz, sensor.channel_count
    rng = np.random.default_rng(0)
    corpus = create_corpus(sensor, [(0, rng.normal(0, 900, shape), mode) for mode in modes])
    outputs = StreamingOutputs.from_corpus(corpus, bundle, runtime)
    front_end = create_front_end(frontend, sensor)
    identity = SimpleNamespace(front_end=front_end, predict_logits=lambda features: features)
    actual = front_end.quantize_features(compute_float_logits(identity, outputs, bundle))
    traces = (runtime.trace_signal(build_stream(corpus, e)[0]) for e in corpus.index.entries)
    windows = np.concatenate([bundle.extract_step_windows(trace.columns) for trace in traces])
    expected = windows[outputs.window_steps].reshape(actual.shape)
    assert np.abs(actual.astype(int) - expected).max() <= 2


def test_concatenated_predictions_give_pooled_metrics(predictions):
    undetected = replace(predictions, windows=predictions.windows.copy())
    undetected.windows["is_detected"] = False
    metrics = compute_split_metrics(Predictions.concatenate([predictions, undetected]))
    assert (metrics.recall, metrics.false_alarms) == (0.25, 2)


def test_random_split_inflates_accuracy_on_uninformative_recordings():
    """Each recording is a tone of a random frequency, which is independent of its label."""

    def create_tone_corpus():
        times_s = np.arange(48000) / 16000
        tones = [3000 * np.sin(2 * np.pi * RNG.uniform(200, 7000) * times_s) for _ in range(60)]
        signals = [tone + RNG.normal(0, 30, len(tone)) for tone in tones]
        rows = [(index % 3, signal, "every") for index, signal in enumerate(signals)]
        return create_corpus(MICROPHONE, rows)

    estimate = estimate_leakage(create_tone_corpus(), create_tone_corpus())
    assert estimate.by_group < 0.5
    assert estimate.at_random > 0.75


@pytest.mark.parametrize("path_type", [str, type(ROOT)])
def test_load_metrics_reads_any_project_directory(path_type, tmp_path, monkeypatch):
    expected = load_metrics("kws")
    monkeypatch.chdir(tmp_path)
    assert load_metrics("kws", path_type(ROOT)) == expected
    assert 0.5 < expected.test.recall <= 1


@pytest.mark.parametrize(
    ("task", "content", "message"),
    [
        ("kwz", "{}", r"'kwz' is not built: .*built tasks: kws\); run `dvc repro`"),
        ("kws", "{}", r"not hold a detector's metrics \(\w+: Field required\).*`dvc repro`"),
        ("kws", "<<<<<<< HEAD", r"Invalid JSON.*`dvc repro`"),
    ],
)
def test_load_metrics_error_gives_remedy(tmp_path, task, content, message):
    write_file(tmp_path / "reports/kws/metrics.json", content)
    with pytest.raises(PipelineError, match=message):
        load_metrics(task, tmp_path)
