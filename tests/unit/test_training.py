"""Sampling, augmentation and the optimizer."""

import numpy as np
import pytest
import torch

from pipeline.features.audio import MelFrontEnd
from pipeline.features.imu import GravityFrontEnd
from pipeline.networks.classifier import Classifier
from pipeline.params.task import AugmentParams, load_params
from pipeline.training.augmentation import augment_motion
from pipeline.training.batches import BatchBuilder
from pipeline.training.optimizer import MuonAdamW
from pipeline.training.sampler import ExampleSampler
from support.bundles import GRAVITY, IMU, MICROPHONE, create_corpus, create_mel_params

FRONT_END = MelFrontEnd(create_mel_params(), 16000)
FRAME_COUNT = 41


@pytest.fixture
def corpus():
    """One clip of a target and four negatives, each with a tone at its center."""
    torch.manual_seed(0)
    times_s = np.arange(16000) / 16000
    tone = 8000 * np.sin(2 * np.pi * 1000 * times_s) * (abs(times_s - 0.5) < 0.1)
    rows = [(int(index > 0), tone, "whole") for index in range(5)]
    return create_corpus(MICROPHONE, rows, target_count=1)


def measure_frequencies(sampler):
    return (torch.bincount(sampler.sample_examples(50000)) / 50000).tolist()


def augment_first_example(corpus, count, **params):
    sampler = ExampleSampler(corpus, FRONT_END, {})
    builder = BatchBuilder(sampler, MICROPHONE, FRONT_END, FRAME_COUNT, AugmentParams(**params))
    return builder.build_batch(torch.zeros(count, dtype=torch.long))[:2]


def test_sampling_follows_source_weights_and_hard_negative_boost(corpus):
    sampler = ExampleSampler(corpus, FRONT_END, {"s": 4})
    assert measure_frequencies(sampler) == pytest.approx([0.2] * 5, abs=0.01)
    for _ in range(50):
        sampler.boost_hard_negatives(torch.arange(5), torch.tensor([1.0, 1, 0, 0, 0]), boost=4)
    assert measure_frequencies(sampler) == pytest.approx([0.2, 0.5, 0.1, 0.1, 0.1], abs=0.01)


def test_training_and_validation_windows_have_same_center(corpus):
    model = Classifier(FRONT_END, None, FRAME_COUNT)
    validation, _ = model.extract_labeled_windows(corpus, corpus.scored_entries)
    for windows in (augment_first_example(corpus, 20)[0], validation):
        levels = windows.amax(2)
        centers = (levels * torch.arange(FRAME_COUNT)).sum(1) / levels.sum(1)
        assert (centers - 20).abs().max() <= 1


def test_synthetic_negatives_have_negative_label_and_other_bands(corpus):
    windows, labels = augment_first_example(corpus, 400, synthetic_negative_probability=0.5)
    has_tone, peak_bands = windows.amax((1, 2)) > 10, windows.amax(1).argmax(1)
    assert labels.float().mean() == pytest.approx(0.5, abs=0.1)
    target_bands = set(peak_bands[labels == 0].tolist())
    assert target_bands.isdisjoint(peak_bands[has_tone & (labels == 1)].tolist())


def test_window_ends_within_end_offset_range(corpus):
    corpus.index.entries[0].sound_end = 9600
    windows, _ = augment_first_example(corpus, 200, end_offset_range_s=(0.1, 0.3), stretch=0.2)
    trailing_counts = (windows.amax(2) > 12).flip(1).int().argmax(1)  # of frames after the tone
    assert [trailing_counts.min(), trailing_counts.max()] == pytest.approx([5, 15], abs=1)


def test_tilt_rotates_by_at_most_tilt_deg():
    corpus = create_corpus(IMU, [(0, np.tile([0, 0, 1000, 0, 0, 1000], (200, 1)), "every")])
    sampler = ExampleSampler(corpus, GravityFrontEnd(GRAVITY, 50), {})
    examples, offsets = torch.zeros(500, dtype=int), torch.zeros(500, 400)
    means = augment_motion(sampler, examples, offsets, AugmentParams(tilt_deg=30)).mean(1)
    assert means[:, :3].norm(dim=1).tolist() == pytest.approx([1000] * 500, abs=3)
    assert (means[:, :3] - means[:, 3:]).abs().max() < 4  # both sensors have the same rotation
    assert 25 < means[:, :2].norm(dim=1).div(1000).asin().rad2deg().max() < 30.2


def test_optimizer_converges_on_ill_conditioned_loss():
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Conv2d(8, 8, 1), torch.nn.Conv2d(8, 8, 1))
    inputs = torch.randn(256, 8, 1, 1)
    schedule = {"epochs": 1, "steps_per_epoch": 400, "weight_decay": 0}
    params = load_params().get_task("motion").train.model_copy(update=schedule)
    optimizer = MuonAdamW(network, params)
    for _ in range(400):
        network.zero_grad()
        errors = network(inputs) - inputs.roll(1, 1)
        (errors * torch.logspace(-2, 0, 8)[:, None, None]).square().mean().backward()
        optimizer.step()
    assert errors.square().mean() < 0.01
