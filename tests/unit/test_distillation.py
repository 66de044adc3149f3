"""A small network that learns a backbone's embedding beside its labels."""

import numpy as np
import pytest
import torch

from pipeline.common.errors import PipelineError
from pipeline.experiments.search_space import apply_changes
from pipeline.networks.backbone_files import load_backbone
from pipeline.networks.classifier import Classifier
from pipeline.networks.speech_backbone import STRIDE, SpeechBackbone
from pipeline.params.sensors import Microphone
from pipeline.params.task import AugmentParams
from pipeline.training.batches import BatchBuilder
from pipeline.training.checkpoint import Checkpoint
from pipeline.training.classifier import train_classifier
from pipeline.training.sampler import ExampleSampler
from pipeline.training.teachers import speech
from support.bundles import MICROPHONE, create_corpus, load_scratch_task

CHANGES = {
    "train.teacher": "speech",
    "train.epochs": 2,
    "train.steps_per_epoch": 3,
    "train.batch": 8,
    "model.blocks": 2,
}
TASK = apply_changes(load_scratch_task(), CHANGES)


@pytest.fixture(scope="module")
def corpus():
    rng = np.random.default_rng(0)
    rows = [(label, rng.normal(0, 3000, 16000 * (3 + label)), "every") for label in range(3)]
    return create_corpus(MICROPHONE, rows)


@pytest.mark.parametrize("conv2d_stem", [[], [[8, 2]]])
def test_each_step_is_compared_with_the_embedding_at_its_center(corpus, monkeypatch, conv2d_stem):
    """The teacher gives its own frame's index, and the probe the index at each step's center."""

    def embed_frame_indices(_teacher, _front_end, frames):
        return (torch.arange(0, len(frames), STRIDE) + 0.5).expand(64, -1)

    monkeypatch.setattr(speech, "embed_frames", embed_frame_indices)
    task = apply_changes(TASK, {"model.conv2d_stem": conv2d_stem})
    model = Classifier.from_params(task, corpus.index)
    loss = speech.SpeechEmbeddingLoss(
        model.network, load_backbone("speech", SpeechBackbone), corpus, 0.02
    )
    sampler = ExampleSampler(corpus, model.front_end, {})
    frame_count = model.window_frame_count
    builder = BatchBuilder(sampler, MICROPHONE, model.front_end, frame_count, AugmentParams())
    batch = builder.build_batch(sampler.sample_examples(256))
    model.compute_logits(batch.features)
    receptive_field = 4 + 2 * (task.model.kernel_size - 1)  # of the stem and the first block
    centers = batch.positions.unfold(1, receptive_field, 2).mean(2)
    loss.probe.forward = lambda _: centers[:, None, :, None].expand(-1, 64, -1, -1)
    assert 0 < loss(batch, None) / speech.LOSS_WEIGHT < 2  # in squared frames; a step is 2 frames


def test_cropped_and_synthetic_frames_have_no_position(corpus):
    model = Classifier.from_params(TASK, corpus.index)
    sampler = ExampleSampler(corpus, model.front_end, {})

    def measure_missing_fraction(**params):
        builder = BatchBuilder(sampler, MICROPHONE, model.front_end, 50, AugmentParams(**params))
        examples = sampler.sample_examples(400, sampler.is_negative)
        return builder.build_batch(examples).positions.isnan().float().mean().item()

    assert measure_missing_fraction() == 0
    assert measure_missing_fraction(negative_crop_probability=1) > 0.6
    assert 0.4 < measure_missing_fraction(synthetic_negative_probability=0.5) < 0.6


def test_interrupted_distillation_resumes_to_the_same_weights(corpus, tmp_path):
    def interrupt(_metrics):
        raise KeyboardInterrupt

    expected = train_classifier(TASK, corpus, corpus)[0]
    checkpoint = Checkpoint(tmp_path / "checkpoint.pt")
    with pytest.raises(KeyboardInterrupt):
        train_classifier(TASK, corpus, corpus, interrupt, checkpoint)
    model = train_classifier(TASK, corpus, corpus, checkpoint=checkpoint)[0]
    states = model.network.state_dict(), expected.network.state_dict()
    torch.testing.assert_close(*states, rtol=0, atol=0)
    assert model.backbone_credits == load_backbone("speech", SpeechBackbone).description.credits


def test_teacher_of_another_sample_rate_is_refused(corpus):
    index = corpus.index.model_copy(update={"sensor": Microphone(kind="microphone", rate_hz=24000)})
    with pytest.raises(PipelineError, match="teacher needs a microphone with rate_hz 16000"):
        Classifier.from_params(TASK, index)
