"""The search for wrong labels."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from pipeline.evaluation.error_analysis import (
    MAX_EXAMPLE_COUNT,
    ClassProbabilities,
    find_label_errors,
    select_worst_examples,
)
from pipeline.evaluation.label_errors import (
    RIDGE_PENALTY,
    LinearProbe,
    compute_probe_features,
    estimate_true_classes,
)
from pipeline.evaluation.streaming_inference import StreamingOutputs
from pipeline.runtime.bindings import Runtime
from pipeline.schemas.manifest import SPLITS
from support.bundles import MICROPHONE, create_corpus, create_mel_params, create_untrained_bundle

SWEEPS_HZ = [(500, 2000), (2000, 500), (1000, 1000)]  # by class; two differ only in time order


def create_sweep(label, rng):
    """Return a second of noise with a sweep of random pitch, duration and onset."""
    frequencies_hz = np.geomspace(*SWEEPS_HZ[label], rng.integers(5000, 8000))
    sweep = 3000 * np.sin(2 * np.pi * np.cumsum(frequencies_hz * rng.uniform(0.9, 1.1)) / 16000)
    signal, start = rng.normal(0, 100, 16000), rng.integers(3000, 6000)
    signal[start : start + len(sweep)] += sweep
    return signal


@pytest.mark.parametrize(("recording_count", "flip_count"), [(33, 0), (33, 2), (180, 9)])
def test_flipped_labels_are_found_in_every_split_despite_memorization(recording_count, flip_count):
    rng, bundle = np.random.default_rng(0), create_untrained_bundle(create_mel_params())
    runtime = Runtime(bundle.name, bundle.generate_sources())
    true_labels = np.arange(recording_count) // 3 % 3
    flipped = np.arange(flip_count) * 10
    labels = true_labels.copy()
    labels[flipped] = (labels[flipped] + 1) % 3
    pairs = zip(labels, true_labels, strict=True)
    corpus = create_corpus(MICROPHONE, [(a, create_sweep(b, rng), "whole") for a, b in pairs])
    splits = []
    for index, split in enumerate(SPLITS):
        subset = corpus.select(corpus.index.entries[index::3])
        outputs = StreamingOutputs.from_corpus(subset, bundle, runtime, keep_inputs=True)
        # The network repeats each training label, and knows nothing about other recordings.
        logits = np.repeat(np.eye(3, dtype=np.int8)[outputs.labels], outputs.step_counts, axis=0)
        outputs = replace(outputs, logits=logits * (127 if split == "train" else 0))
        splits.append(ClassProbabilities(split, outputs, bundle))
    examples = select_worst_examples(find_label_errors(splits), max_count=None)
    actual = {int(example.recording): (example.split, example.guess) for example in examples}
    assert actual == {index: (SPLITS[index % 3], true_labels[index]) for index in flipped}
    assert sum(example.has_media for example in examples) == min(flip_count, MAX_EXAMPLE_COUNT)


def test_closed_form_equals_refitting_without_each_row():
    rng = np.random.default_rng(0)
    features, targets = rng.normal(size=(12, 20)), rng.normal(size=(12, 2))
    design = np.column_stack([features, np.ones(12)])
    for row, actual in enumerate(LinearProbe(features).predict_leave_one_out(targets)):
        ridge = Ridge(RIDGE_PENALTY, fit_intercept=False)
        ridge.fit(np.delete(design, row, axis=0), np.delete(targets, row, axis=0))
        assert actual == pytest.approx(ridge.predict(design[[row]])[0])


@pytest.mark.parametrize("shape", [(3, 1, 1), (40, 1, 39), (40, 60, 4)])
@pytest.mark.parametrize("max_value", [0, 100])
def test_uninformative_features_contradict_few_labels(shape, max_value):
    windows = np.random.default_rng(0).integers(max_value + 1, size=shape, dtype=np.int8)
    labels, logits = np.arange(shape[0]) % 3, np.zeros((shape[0], 4))
    posteriors = estimate_true_classes(compute_probe_features(windows), labels, logits, labels > 0)
    assert posteriors.sum(axis=1) == pytest.approx(1)
    assert np.mean(posteriors.argmax(axis=1) != labels) < 0.05
    assert not posteriors[:, 3].any()  # no recording has that label
