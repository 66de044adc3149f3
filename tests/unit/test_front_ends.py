"""The front ends in C, compared with PyTorch, torchaudio, librosa and SciPy."""

import json
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import chirp
from scipy.stats import kurtosis, skew
from torchaudio.transforms import AmplitudeToDB, MelSpectrogram

from pipeline.common.errors import PipelineError
from pipeline.datasets.packing import rotate_randomly
from pipeline.evaluation.parity import measure_front_end_errors
from pipeline.features.audio import MelFrontEnd
from pipeline.runtime.bindings import Kernels, Runtime
from pipeline.runtime.cost import count_table_bytes
from pipeline.runtime.frontend_tables import build_table_layout
from pipeline.schemas.interface import Interface
from support.bundles import (
    GRAVITY,
    SPECTRAL,
    create_mel_params,
    create_spectrogram_params,
    create_untrained_bundle,
)
from support.paths import ROOT

TIMES_S = np.arange(24000) / 16000
NOISE = np.random.default_rng(0).normal(size=len(TIMES_S))
SOUNDS = {
    "impulse": 32767 * (np.arange(len(TIMES_S)) == 5000),
    "sweep": 30000 * chirp(TIMES_S, 50, TIMES_S[-1], 7900),
    "tone": 32000 * np.sin(2 * np.pi * 1234 * TIMES_S) * (TIMES_S > 0.5),
    "silence": 0 * TIMES_S,
    "full-scale square": np.where(np.sin(2 * np.pi * 440 * TIMES_S) > 0, 32767, -32768),
    "minimum constant": 0 * TIMES_S - 32768,
    "low-level noise": 2 * NOISE,
    "noise with a DC offset": 13000 + 30 * NOISE,
}
PEAK_MEL = create_mel_params()
BAND_MEAN_MEL = create_mel_params(normalise="band_mean", bands=48, low_hz=500)
MFCC = create_spectrogram_params(fft=256, hop_ms=20, bands=32, low_hz=80, mfcc_count=13)
CENTERED_SPECTROGRAM = create_spectrogram_params(fft=512, hop_ms=16, bands=40, centred=True)
AUDIO_FRONTENDS = [
    PEAK_MEL,
    BAND_MEAN_MEL,
    create_mel_params(fft=128, hop_ms=8, bands=13, low_hz=0, high_hz=8000),
    create_mel_params(fft=1024, bands=64),
    MFCC,
    CENTERED_SPECTROGRAM,
    # These have the widest bands and the narrowest.
    create_mel_params(fft=256, hop_ms=5, bands=4, low_hz=0, high_hz=8000),
    create_mel_params(fft=1024, bands=4, low_hz=0, high_hz=8000, normalise="band_mean"),
    create_mel_params(fft=1024, bands=128, low_hz=0, high_hz=8000),
]


def format_test_id(frontend):
    return f"{frontend.kind}-{frontend.fft}-{frontend.bands}"


@cache
def build_task(frontend, **options):
    bundle = create_untrained_bundle(frontend, **options)
    return bundle, Runtime(bundle.name, bundle.generate_sources())


def compute_columns(frontend, signal, kernels=Kernels.HOST):
    return build_task(frontend)[1].trace_signal(signal, kernels).columns


def to_signal(values):
    return np.rint(values).astype(np.int16).reshape(len(values), -1)


def generate_motion(seed, amplitude):
    frequencies = np.random.default_rng(seed).uniform(0.05, 0.5, 6)
    oscillation = np.sin(np.arange(400)[:, None] * frequencies) * amplitude
    return to_signal(oscillation + np.array([0, 0, 1000, 10, -20, 5]))


def generate_worst_case_audio(fft_size):
    """Return full-scale square waves that maximize single bins, and noise at every level."""
    rng, times = np.random.default_rng(fft_size), np.arange(2 * fft_size)
    bins = [0, 1, fft_size // 8, fft_size // 4, fft_size // 2 - 1, fft_size // 2]
    waves = [
        np.cos(2 * np.pi * (bin_index * times / fft_size + phase / 8))
        for bin_index in [*bins, *rng.uniform(0, fft_size / 2, 20)]
        for phase in (1, 3, 4)
    ]
    waves.append(rng.normal(size=8 * fft_size))
    squares = [np.where(wave > 0, 32767, -32768) for wave in waves]
    noises = [rng.integers(-(2**bits), 2**bits, 2 * fft_size) for bits in range(16)]
    return to_signal(np.concatenate([*squares, *noises, *SOUNDS.values()]))


@pytest.mark.parametrize("frontend", AUDIO_FRONTENDS, ids=format_test_id)
@pytest.mark.parametrize("sound", SOUNDS)
def test_audio_features_match_torchaudio_and_librosa(frontend, sound):
    bundle, runtime = build_task(frontend)
    errors = measure_front_end_errors([to_signal(SOUNDS[sound])], bundle.interface, runtime)
    assert len(errors) == 4
    assert max(errors.values()) <= (2 if sound == "tone" else 1), errors


@pytest.mark.parametrize("frontend", AUDIO_FRONTENDS, ids=format_test_id)
def test_simd_features_equal_portable_features(frontend):
    signal = generate_worst_case_audio(frontend.fft)
    expected = compute_columns(frontend, signal)
    assert len(np.unique(expected)) > 50
    np.testing.assert_array_equal(compute_columns(frontend, signal, Kernels.SIMD), expected)


def test_table_layout_rejects_non_hann_window():
    tables = MelFrontEnd(PEAK_MEL, 16000).build_tables()
    with pytest.raises(PipelineError, match="not a Hann window"):
        build_table_layout(tables.model_copy(update={"window": [2**30] * 512}))


def test_keyword_tables_fit_flash_budget():
    assert count_table_bytes(MelFrontEnd(PEAK_MEL, 16000).build_tables()) <= 4600


def test_anomaly_features_equal_mean_magnitude_and_mean_change():
    bundle, runtime = build_task(GRAVITY)
    trace = runtime.trace_signal(generate_motion(0, 3000))
    windows = bundle.extract_step_windows(trace.columns).astype(int)
    sums = np.stack([abs(windows).sum(1), abs(np.diff(windows, axis=1)).sum(1)], 2)
    expected = 16 * sums.reshape(-1, 8) // bundle.plan.window_length
    np.testing.assert_array_equal(trace.anomaly_features, expected)


@pytest.mark.parametrize("amplitude", [0, 5, 300, 15000, 31000])
@pytest.mark.parametrize(
    "frontend",
    [
        GRAVITY,
        GRAVITY.model_copy(update={"include_orientation": True}),
        SPECTRAL,
        SPECTRAL.model_copy(update={"fft": 8}),
        SPECTRAL.model_copy(update={"fft": 64}),
    ],
)
def test_motion_features_match_torch_within_one_step(frontend, amplitude):
    bundle, runtime = build_task(frontend)
    errors = measure_front_end_errors([generate_motion(0, amplitude)], bundle.interface, runtime)
    assert max(errors.values()) <= 1


def test_spectral_moments_match_scipy():
    signal = to_signal(np.random.default_rng(0).gamma(6, 200, (100, 6)))
    features = compute_columns(SPECTRAL, signal).reshape(6, 13) / 16
    expected = [np.log2(1 + signal.std(axis=0)) - 8, skew(signal), kurtosis(signal)]
    np.testing.assert_allclose(features[:, :3].T, expected, atol=0.15)


def test_centered_spectrogram_matches_standardized_torchaudio_decibels():
    signal = to_signal(3000 * NOISE * np.sin(9 * TIMES_S) + SOUNDS["sweep"] / 4)[:16000]
    transform = MelSpectrogram(n_fft=512, hop_length=256, n_mels=40)
    levels = AmplitudeToDB(top_db=80)(transform(torch.tensor(signal[:, 0]).float())).T
    features = compute_columns(CENTERED_SPECTROGRAM, signal).reshape(levels.shape) / 16
    np.testing.assert_allclose(features, (levels - levels.mean()) / levels.std(), atol=0.07)


def test_audio_shorter_than_window_is_zero_padded():
    runtime, signal = build_task(CENTERED_SPECTROGRAM)[1], to_signal(SOUNDS["sweep"])[:9000]
    padded_trace = runtime.trace_signal(np.pad(signal, [(0, 7000), (0, 0)]))
    np.testing.assert_array_equal(runtime.trace_signal(signal).columns, padded_trace.columns)
    assert len(padded_trace.logits) == 1


@pytest.mark.parametrize("frontend", [PEAK_MEL, BAND_MEAN_MEL], ids=["peak", "band_mean"])
@pytest.mark.parametrize(("gain_db", "offset"), [(-20, 0), (12, 0), (0, 13000), (0, -13000)])
def test_mel_features_are_invariant_to_gain_and_offset(frontend, gain_db, offset):
    sound = NOISE * (1000 + 600 * np.sin(20 * TIMES_S))
    expected = compute_columns(frontend, to_signal(sound)).astype(int)
    actual = compute_columns(frontend, to_signal(sound * 10 ** (gain_db / 20) + offset))
    assert np.abs(expected - actual).max() <= 2


@given(st.integers(0, 2**32 - 1))
def test_gravity_features_are_invariant_to_rotation(seed):
    signal = generate_motion(seed, 400)
    expected = compute_columns(GRAVITY, signal)
    actual = compute_columns(GRAVITY, rotate_randomly(signal, seed))
    assert expected.std() > 5
    assert np.abs(expected.astype(int) - actual).max() <= 1


@given(st.lists(st.integers(0, len(TIMES_S)), max_size=30))
def test_events_are_independent_of_block_boundaries(boundaries):
    runtime, signal = build_task(PEAK_MEL, thresholds=(1, 1))[1], to_signal(SOUNDS["sweep"])
    expected = runtime.detect_events([signal])
    assert expected[0]
    assert runtime.detect_events(np.split(signal, sorted(boundaries))) == expected


def test_filterbank_rejects_empty_bands():
    with pytest.raises(PipelineError, match=r"frontend.bands \(128\) leaves a band with no FFT"):
        MelFrontEnd(create_mel_params(fft=128, hop_ms=8, bands=128), 16000)


def test_labels_are_escaped_in_generated_c():
    label = 'a"b\\ */ ??/ %s\né鸟1'
    _, runtime = build_task(PEAK_MEL, classes=(label, "b"), thresholds=(1,))
    events, _ = runtime.detect_events([to_signal(SOUNDS["sweep"])])
    assert {event.label for event in events} == {label}


@pytest.mark.parametrize("task", ["motion", "kws", "birds"])
def test_committed_interface_is_saved_unchanged(task, tmp_path):
    path = ROOT / "models" / task / "interface.json"
    Interface.load(path).save(tmp_path / path.name)
    assert (tmp_path / path.name).read_bytes() == path.read_bytes()


def test_interface_stores_windowed_frontend_with_original_keys():
    interface = build_task(MFCC)[0].interface
    stored = json.loads(interface.model_dump_json())
    assert (stored["frontend"]["span_s"], stored["frontend"]["cepstra"]) == (1, 13)
    assert Interface.model_validate(stored) == interface
