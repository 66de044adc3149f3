"""The classifier on the sound backbone, the choice between the backbones, and weak labels."""

import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st

from pipeline.common.errors import PipelineError
from pipeline.common.files import hash_file
from pipeline.common.paths import BUNDLED_BACKBONE_DIRECTORY
from pipeline.datasets.catalog import list_source
from pipeline.datasets.synthetic.random_calls import synthesize_random_call
from pipeline.experiments.search_space import apply_changes, build_search_space
from pipeline.networks.classifier import Classifier
from pipeline.params.sources import DEFAULT_LAYOUT
from pipeline.params.task import load_params
from pipeline.project.backbone_choice import BackboneEvidence, measure_backbone_evidence
from pipeline.training.classifier import train_classifier
from pipeline.training.weak_labels import select_windows
from support.bundles import MICROPHONE, create_corpus, load_scratch_task
from support.paths import ROOT

BIRDS = load_params(ROOT / "params.yaml").get_task("birds")
SPEECH_PATH = BUNDLED_BACKBONE_DIRECTORY / "speech/backbone.npz"


def create_classifier(changes, window_s=3):
    index = create_corpus(MICROPHONE, []).index.model_copy(update={"window_s": window_s})
    return Classifier.from_params(apply_changes(BIRDS, changes), index)


@pytest.mark.parametrize(
    ("changes", "window_s", "message"),
    [
        ({"frontend.bands": 48}, 3, "backbone needs .* 'bands': 64"),
        ({}, 1.4, "receptive field is 70 frames, but prepare.window_s holds 69: raise it$"),
        ({"model.backbone": "speech"}, 3, "should be 'sound'"),
        (
            {"model.backbone": {"directory": SPEECH_PATH.parent, "sha256": hash_file(SPEECH_PATH)}},
            3,
            "is a speech backbone, expected a sound backbone",
        ),
        ({"train.fine_tune_epochs": 1}, 3, "does not apply to a sound_transfer"),
    ],
)
def test_settings_that_conflict_with_the_backbone_are_refused(changes, window_s, message):
    with pytest.raises(PipelineError, match=message):
        create_classifier(changes, window_s)


@pytest.mark.parametrize("normalise", ["peak", "band_mean"])
def test_shortest_window_works_with_either_normalization(normalise):
    model = create_classifier({"frontend.normalise": normalise}, 1.5)
    assert model.predict_logits(torch.rand(2, model.window_frame_count, 64)).shape == (2, 3)


def test_search_leaves_the_backbone_and_its_front_end_unchanged():
    assert set(build_search_space(BIRDS)) == {"train.learning_rate", "train.weight_decay"}


def test_model_card_states_the_checksum_of_the_bundled_backbone():
    card = (BUNDLED_BACKBONE_DIRECTORY / "sound/MODEL_CARD.md").read_text("utf-8")
    assert hash_file(BUNDLED_BACKBONE_DIRECTORY / "sound/backbone.npz") in card


def test_calls_are_separated_by_the_sound_backbone_and_are_not_words(tmp_path):
    rng = np.random.default_rng(0)
    for species in range(4):
        call = synthesize_random_call(np.random.default_rng(species), 48000)
        (directory := tmp_path / f"calls/species_{'abcd'[species]}").mkdir(parents=True)
        for index in range(4):
            samples = np.roll(call / abs(call).max() / 4, rng.integers(-8000, 8000))
            soundfile.write(directory / f"{index}.wav", rng.normal(samples, 0.02), 16000)
    recordings = list_source(tmp_path, "calls", DEFAULT_LAYOUT, "microphone").recordings
    evidence = measure_backbone_evidence(recordings, tmp_path)
    assert evidence.sound_accuracy == 1
    assert not evidence.favors_speech


@pytest.mark.parametrize(
    ("speech_accuracy", "sound_accuracy", "expected"),
    [(0.9, 1, True), (0.75, 0.6, True), (0.75, 1, False), (0.6, 0.5, False)],
)
def test_speech_is_chosen_unless_it_is_near_chance_or_far_less_accurate(
    speech_accuracy, sound_accuracy, expected
):
    assert BackboneEvidence(6, 0.8, speech_accuracy, sound_accuracy, 2).favors_speech == expected


@given(st.lists(st.tuples(st.integers(0, 2), st.booleans()), min_size=1), st.floats(0, 0.8))
def test_each_class_skips_its_fraction_of_weak_windows_with_the_lowest_scores(rows, fraction):
    torch.manual_seed(0)
    labels, is_weak = map(torch.tensor, zip(*rows, strict=True))
    is_kept = select_windows(logits := torch.randn(len(rows), 3), labels, is_weak, fraction)
    assert is_kept[~is_weak].all()
    for label in range(3):
        is_member = is_weak & (labels == label)
        ranked = is_kept[is_member][logits.softmax(1)[is_member, label].argsort()].tolist()
        assert ranked == sorted(ranked)
        assert abs(ranked.count(False) - fraction * len(ranked)) <= 1


def test_silent_windows_of_a_target_teach_the_target_unless_they_are_skipped():
    """Half of each target's windows hold only noise, like the background's."""
    rng, times_s = np.random.default_rng(0), np.arange(16 * 16000) / 16000
    tones = [3000 * np.sin(2 * np.pi * hz * times_s) * (times_s > 8) for hz in (500, 2000, 0)]
    noise = rng.normal(0, 100, len(times_s))  # it is shared, so that it cannot be memorized
    rows = [(label, tone + noise, "every") for label, tone in enumerate(tones)]
    corpus = create_corpus(MICROPHONE, rows)
    changes = {
        "model.blocks": 1,
        "train.epochs": 1,
        "train.steps_per_epoch": 160,
        "train.batch": 64,
    }
    changes |= {
        "train.negative_sampling_weights": {},
        "train.augment": {},
        "train.hard_negative_boost": 0,
    }

    def compute_background_probabilities(fraction):
        task = apply_changes(
            load_scratch_task(), changes | {"train.weak_label_skip_fraction": fraction}
        )
        model, _ = train_classifier(task, corpus, corpus)
        windows, _ = model.extract_labeled_windows(corpus, corpus.index.entries[:1])
        return model.predict_logits(windows[[5, 14]]).softmax(1)[:, 2]

    assert compute_background_probabilities(0)[0] < 0.65
    without_tone, with_tone = compute_background_probabilities(0.7)
    assert without_tone > 0.8 and with_tone < 0.2
