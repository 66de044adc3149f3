"""Scenes, their loss, and the training of a head on them."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pipeline.datasets.synthetic.espeak import open_espeak
from pipeline.datasets.synthetic.speech import VOICE_BY_SPEAKER, synthesize_utterance
from pipeline.experiments.search_space import apply_changes
from pipeline.features.audio import MelFrontEnd
from pipeline.networks.backbone_files import load_backbone
from pipeline.networks.speech_backbone import SpeechBackbone
from pipeline.params.task import AugmentParams
from pipeline.training import scene_data, transfer
from pipeline.training.checkpoint import Checkpoint
from pipeline.training.classifier import train_classifier
from pipeline.training.frames import FrameBank
from pipeline.training.keyword_scenes import KeywordScenes
from pipeline.training.scene_loss import compute_scene_loss
from pipeline.training.scenes import SceneRenderer, Segments
from pipeline.training.word_extents import find_word
from support.bundles import MICROPHONE, create_corpus, load_transfer_task

BACKBONE = load_backbone("speech", SpeechBackbone)
FRONT_END = MelFrontEnd(BACKBONE.description.frontend, 16000)
HOP_S, STRIDE = 0.02, 4


def synthesize_clips(texts):
    """Return a second of each text, each in another voice."""
    rng = np.random.default_rng(0)
    with open_espeak(0) as espeak:
        pairs = zip(VOICE_BY_SPEAKER, texts, strict=False)
        sounds = [synthesize_utterance(rng, espeak, *pair)[:14000] for pair in pairs]
    clips = [np.pad(sound, (1000, 15000 - len(sound))) for sound in sounds]
    return [8000 * clip / abs(clip).max() + rng.normal(0, 10, 16000) for clip in clips]


@given(st.lists(st.tuples(st.integers(-12, 12), st.booleans()), min_size=1, max_size=6))
def test_segments_play_in_order_and_end_where_stated(rows):
    torch.manual_seed(0)
    bank = FrameBank([np.ones((16000, 1), np.int16)] * 2, [16000] * 2, FRONT_END)
    lengths, is_audible = (torch.tensor([column]) for column in zip(*rows, strict=True))
    segments = Segments(lengths * 0 + 1, lengths * 0 + 20.0, lengths.float(), is_audible)
    renderer = SceneRenderer(bank, torch.tensor([0]), AugmentParams(), HOP_S)
    scenes = renderer.render_scenes(segments, 80)
    expected = [
        49 + 20 + np.sign(length) * offset if audible else np.nan
        for length, audible in rows
        for offset in range(1, abs(length) + 1)
    ]
    expected += [np.nan] * (80 - len(expected))
    np.testing.assert_array_equal(scenes.bank_positions[0], expected)
    assert (scenes.segment_ends - lengths.abs().cumsum(1)).abs().max() <= 1
    assert scenes.power.isfinite().all() and (scenes.power >= 0).all()


@pytest.mark.parametrize(
    ("label", "high_range_s", "is_correct"),
    [
        (0, (3.1, 3.6), True),
        (0, (3.3, 3.7), True),
        (1, (3.1, 3.6), False),  # another keyword
        (0, (0, 0), False),  # a miss
        (0, (3.1, 3.2), False),  # too brief to smooth
        (0, (3.5, 3.8), False),  # late
        (0, (2.5, 3.6), False),  # before the keyword has ended
        (0, (3.1, 4.2), False),  # so long that a repetition would give no second event
    ],
)
def test_loss_is_low_only_for_a_timely_event_of_the_keyword(label, high_range_s, is_correct):
    times_s = torch.arange(200, 500 + 1, STRIDE)[:, None] * HOP_S - 2  # the scene lasts 8 s
    logits = torch.tensor([-20.0, -20, 0]).repeat(len(times_s), 1)
    logits[:, [label]] += 40 * ((times_s > high_range_s[0]) & (times_s < high_range_s[1]))
    scenes = KeywordScenes(
        None,
        torch.zeros(1, 3, 400).bool(),
        torch.tensor([[0, -1]]),
        torch.tensor([[3.0, 6.0]]),
        None,
    )
    loss = compute_scene_loss(logits.T[None], scenes, 2, HOP_S, STRIDE).total
    assert loss < 0.01 if is_correct else loss > 3


def test_word_is_found_beside_a_louder_click():
    (clip,) = synthesize_clips(["lantern"])
    end = np.flatnonzero(abs(clip) > 200)[-1]
    signal = np.concatenate([np.random.default_rng(0).normal(0, 10, 16000), clip])
    signal[4000:4100] = 30000 * np.sin(np.arange(100))
    frames = FRONT_END.compute_frames(torch.tensor(signal).float()[:, None])
    extent_s = np.multiply(find_word(BACKBONE, FRONT_END, frames, 50).extent, HOP_S)
    np.testing.assert_allclose(extent_s, [17000 / 16000, 1 + end / 16000], atol=0.15)


@pytest.fixture(scope="module")
def corpora():
    others = [
        "table",
        "window",
        "seven",
        "banana",
        "engine",
        "carpet",
        "yellow",
        "mirror",
        "island",
        "rocket",
    ]
    texts = ["lantern", "compass"] * 11 + others * 2
    labels = [0, 1] * 11 + [2] * 20
    rows = [
        (label, clip, "whole") for label, clip in zip(labels, synthesize_clips(texts), strict=True)
    ]
    corpus = create_corpus(MICROPHONE, rows)
    entries = corpus.index.entries
    for entry in entries:  # a labeled window ends about 0.35 s after its word
        entry.centres = [int(np.flatnonzero(abs(corpus.read_signal(entry)) > 200)[-1]) - 2400]
    return corpus.select(entries[:6] + entries[22:32]), corpus.select(entries[6:22] + entries[32:])


def train_head(corpora, monkeypatch, steps, fine_tune_epochs=0, **arguments):
    monkeypatch.setattr(scene_data, "VALIDATION_SCENE_COUNT", 16)
    schedule = {
        "epochs": 1,
        "steps_per_epoch": steps,
        "batch": 8,
        "fine_tune_epochs": fine_tune_epochs,
    }
    changes = {f"train.{key}": value for key, value in schedule.items()}
    task = apply_changes(load_transfer_task(), changes)
    return train_classifier(task, *corpora, **arguments)


def test_three_clips_of_each_word_generalize_to_other_voices(corpora, monkeypatch):
    model, history = train_head(corpora, monkeypatch, 250)
    assert history[-1].validation_accuracy > 0.85
    torch.testing.assert_close(model.network.backbone.state_dict(), BACKBONE.state_dict())


@pytest.mark.parametrize("is_better", [False, True])
def test_fine_tuning_is_kept_only_if_validation_improves(corpora, monkeypatch, is_better):
    losses = iter([1, 0.5, 0.9 if is_better else 1.1, 1])  # frozen, tuned, blended, restored
    monkeypatch.setattr(transfer._Trainer, "run_validation", lambda _: (next(losses), 0))
    model, history = train_head(corpora, monkeypatch, 2, 1)
    backbone = model.network.backbone
    assert history[-1].validation_loss == (0.9 if is_better else 1)
    assert backbone.stem.conv.weight.equal(BACKBONE.stem.conv.weight) != is_better
    assert backbone.stem.norm.running_mean.equal(BACKBONE.stem.norm.running_mean)


def test_interrupted_fine_tuning_resumes_to_the_same_weights(corpora, monkeypatch, tmp_path):
    def interrupt(metrics):
        if metrics.epoch == 2:
            raise KeyboardInterrupt

    expected_model, expected_history = train_head(corpora, monkeypatch, 2, 2)
    checkpoint = Checkpoint(tmp_path / "checkpoint.pt")
    with pytest.raises(KeyboardInterrupt):
        train_head(corpora, monkeypatch, 2, 2, on_epoch=interrupt, checkpoint=checkpoint)
    model, history = train_head(corpora, monkeypatch, 2, 2, checkpoint=checkpoint)
    assert history == expected_history
    states = model.network.state_dict(), expected_model.network.state_dict()
    torch.testing.assert_close(*states, rtol=0, atol=0)
