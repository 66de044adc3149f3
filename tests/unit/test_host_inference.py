"""What makes inference on the host fast must change no result."""

import os

import numpy as np
import pytest

from pipeline.evaluation.parity import compare_windows
from pipeline.evaluation.sampling import sample_negatives
from pipeline.evaluation.streaming_inference import StreamingOutputs
from pipeline.runtime.bindings import Kernels, Runtime
from pipeline.runtime.trace_cache import CachingRuntime
from support.bundles import MICROPHONE, create_corpus, create_mel_params, create_untrained_bundle

SIGNALS = [
    np.random.default_rng(length).normal(0, 900, (length, 1)).astype(np.int16)
    for length in (16000, 3001, 9000, 20011)
]


@pytest.fixture(scope="module")
def bundle():
    return create_untrained_bundle(create_mel_params())


@pytest.fixture(scope="module")
def runtime(bundle):
    return Runtime(bundle.name, bundle.generate_sources())


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.runtime.trace_cache.TRACE_CACHE_DIRECTORY", tmp_path)
    return tmp_path


def test_restored_detector_equals_new_detector(bundle, runtime):
    expected = Runtime(bundle.name, bundle.generate_sources()).trace_signal(SIGNALS[0])
    runtime.detect_events(SIGNALS[1:])
    np.testing.assert_equal(runtime.trace_signal(SIGNALS[0]), expected)


def test_outputs_do_not_depend_on_core_count(bundle, runtime, monkeypatch):
    corpus, results = create_corpus(MICROPHONE, [(0, s, "whole") for s in SIGNALS * 5]), []
    for core_count in (1, 5):
        monkeypatch.setattr(os, "process_cpu_count", lambda count=core_count: count)
        outputs = StreamingOutputs.from_corpus(corpus, bundle, runtime)
        results.append((outputs.logits, outputs.step_counts, outputs.window_steps))
    np.testing.assert_equal(*results)


def test_cached_traces_need_no_inference(bundle, runtime, cache_directory, monkeypatch):
    expected = [*map(runtime.trace_signal, SIGNALS)]
    np.testing.assert_equal([*map(CachingRuntime(bundle).trace_signal, SIGNALS)], expected)
    monkeypatch.delattr(Runtime, "trace_signal")
    np.testing.assert_equal([*map(CachingRuntime(bundle).trace_signal, SIGNALS)], expected)


@pytest.mark.parametrize("tail", [b"", b"\x55" * 100])
def test_corrupt_trace_is_recomputed(bundle, cache_directory, tail):
    caching_runtime = CachingRuntime(bundle)
    expected = caching_runtime.trace_signal(SIGNALS[0])
    (path,) = cache_directory.glob("*/*/*")
    path.write_bytes(path.read_bytes()[:-100] + tail)
    np.testing.assert_equal(caching_runtime.trace_signal(SIGNALS[0]), expected)


def test_new_model_replaces_cached_traces(bundle, cache_directory):
    CachingRuntime(bundle).trace_signal(SIGNALS[0])
    other_bundle = create_untrained_bundle(create_mel_params(), classes=list("abcd"))
    assert CachingRuntime(other_bundle).trace_signal(SIGNALS[0]).logits.shape[1] == 4
    assert len([*cache_directory.glob("*/*/*")]) == 1


@pytest.mark.parametrize(("window_count", "expected"), [(90, 90), (None, 111), (999, 111)])
def test_parity_counts_differences_by_kernels(bundle, runtime, monkeypatch, window_count, expected):
    def trace_with_host_error(signal, kernels):
        trace = Runtime.trace_signal(runtime, signal, kernels)
        return trace._replace(logits=~trace.logits) if kernels == Kernels.HOST else trace

    monkeypatch.setattr(runtime, "trace_signal", trace_with_host_error)
    parity = compare_windows(SIGNALS, bundle, runtime, window_count)
    assert (parity.windows, parity.host_differences) == (expected, expected)
    assert parity.portable_differences == parity.vector_differences == 0


def test_sample_of_negatives_keeps_every_target():
    corpus = create_corpus(MICROPHONE, [(label, SIGNALS[1], "whole") for label in (0, 1, 2) * 9])
    labels = [entry.label for entry in sample_negatives(corpus, 4).index.entries]
    assert np.bincount(labels).tolist() == [9, 9, 4]
