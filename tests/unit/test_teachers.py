"""Networks that learn from a .tflite model of audio, or from an ensemble."""

from pathlib import Path

import numpy as np
import pytest
import torch

from pipeline.common.errors import PipelineError
from pipeline.experiments.search_space import apply_changes
from pipeline.networks.classifier import Classifier
from pipeline.networks.tflite_teacher import PEAK_LEVEL, TfliteTeacher
from pipeline.params.task import load_params
from pipeline.params.teachers import TfliteTeacherParams
from pipeline.training import classifier
from pipeline.training.checkpoint import Checkpoint
from pipeline.training.classifier import train_classifier
from pipeline.training.teachers.embeddings import reduce_embeddings
from pipeline.training.teachers.tflite import embed_windows
from support.bundles import IMU, MICROPHONE, create_corpus, load_scratch_task, load_transfer_task
from support.teachers import FREQUENCIES_HZ, build_teacher, write_teacher

SHORT_SCHEDULE = {"train.epochs": 2, "train.steps_per_epoch": 30, "train.batch": 16}
SMALL_MODEL = {"channels": 16, "blocks": 1, "kernel_size": 3, "downsample_layer_count": 1}
AUDIO_TASK = apply_changes(
    load_scratch_task(),
    SHORT_SCHEDULE | {f"model.{key}": value for key, value in SMALL_MODEL.items()},
)


def generate_tone(frequency_hz, duration_s, level=3000):
    return level * np.sin(2 * np.pi * frequency_hz * np.arange(round(16000 * duration_s)) / 16000)


def load_teacher(params):
    return TfliteTeacher(TfliteTeacherParams(**params))


@pytest.fixture
def teacher(tmp_path):
    return write_teacher(tmp_path / "teacher.tflite")


@pytest.fixture(scope="module")
def corpus():
    rng = np.random.default_rng(0)
    tones_hz = [(0, 400), (0, 800), (1, 1200), (1, 1600), (2, 2000), (2, 2400)]
    rows = [
        (label, generate_tone(hz, 2) + rng.normal(0, 30, 32000), "every") for label, hz in tones_hz
    ]
    return create_corpus(MICROPHONE, rows)


@pytest.mark.parametrize(("duration_s", "level"), [(0.2, 30000), (1, 100), (0.1, 3000)])
def test_audio_is_resampled_normalized_and_cut_or_padded_to_the_input(teacher, duration_s, level):
    samples = generate_tone(1000, duration_s, level).round().astype(np.int16)
    expected = (FREQUENCIES_HZ == 1000) * PEAK_LEVEL * min(duration_s / 0.2, 1)
    embedding = load_teacher(teacher).embed_audio(samples, 16000)
    np.testing.assert_allclose(embedding, expected, atol=0.06)
    (output,) = load_teacher(teacher | {"tensor": None}).embed_audio(samples, 16000)
    assert output == pytest.approx(embedding.sum())


@pytest.mark.parametrize(
    ("content", "changes", "message"),
    [
        (None, {"sha256": "0" * 64}, "has SHA-256"),
        (None, {"path": "absent.tflite"}, "which is not a file"),
        (None, {"tensor": "embedding"}, "no tensor named 'embedding'"),
        (b"", {}, "cannot be a teacher"),
        (b"version https://git-lfs.github.com/spec/v1", {}, "cannot be a teacher"),
        (build_teacher((1, 96, 64)), {}, "float32 samples of a fixed count"),
        (build_teacher((1, 40)), {}, "float32 samples of a fixed count"),
    ],
    ids=range(7),
)
def test_unsuitable_files_are_refused(tmp_path, content, changes, message):
    with pytest.raises(PipelineError, match=message):
        load_teacher(write_teacher(tmp_path / "teacher.tflite", content) | changes)


def test_reduced_embeddings_keep_the_largest_variation():
    torch.manual_seed(0)
    embeddings = 7 + torch.randn(500, 4) * torch.tensor([0.1, 9, 0.1, 1])
    components = reduce_embeddings(embeddings, 2)
    correlations = torch.corrcoef(torch.cat([components, embeddings[:, 1::2]], 1).T)[:2, 2:]
    torch.testing.assert_close(correlations.abs(), torch.eye(2), atol=0.1, rtol=0)
    assert components[:, 0].std() / components[:, 1].std() == pytest.approx(3, rel=0.1)
    for degenerate in (embeddings[:2], torch.ones(3, 4)):
        assert reduce_embeddings(degenerate, 8).isfinite().all()


def test_student_learns_what_only_the_teacher_distinguishes(corpus, teacher, monkeypatch):
    """Each class has two tones, so its labels would not let a probe predict the teacher."""
    losses, loss_type = [], classifier.WindowEmbeddingLoss
    forward = loss_type.forward
    monkeypatch.setattr(
        loss_type, "forward", lambda *args: losses.append(forward(*args)) or losses[-1]
    )
    task = apply_changes(
        AUDIO_TASK, {"train.teacher": teacher, "train.augment": {}, "train.epochs": 8}
    )
    model, epochs = train_classifier(task, corpus, corpus)
    peaks_hz = FREQUENCIES_HZ[embed_windows(load_teacher(teacher), corpus).argmax(1)]
    assert peaks_hz.tolist() == np.repeat(range(400, 2401, 400), 2).tolist()
    assert losses[-1] < 0.3 * losses[0]
    assert epochs[-1].validation_accuracy == 1
    assert [credit.by for credit in model.backbone_credits] == ["A. Teacher"]


@pytest.mark.parametrize("member", [None, {"kind": "streaming", **SMALL_MODEL}])
def test_student_of_an_imu_task_follows_its_ensemble_rather_than_its_labels(monkeypatch, member):
    def train_on_swapped_labels(task, train, validation, checkpoint):
        entries = [e.model_copy(update={"label": 2 - e.label}) for e in train.index.entries]
        seeds.append(task.train.seed)
        return train_classifier(task, train.select(entries), validation)

    seeds, rng = [], np.random.default_rng(0)
    rows = [(label, rng.normal(0, 10 * 12**label, (400, 6)), "every") for label in range(3)]
    corpus = create_corpus(IMU, rows, target_count=3)
    changes = {"train.teacher": {"member_count": 2, "model": member}, "model.blocks": 1}
    task = apply_changes(load_params().get_task("motion"), SHORT_SCHEDULE | changes)
    monkeypatch.setattr(classifier, "train_classifier", train_on_swapped_labels)
    model, _ = train_classifier(task, corpus, corpus)
    windows, labels = model.extract_labeled_windows(corpus, corpus.index.entries)
    assert (model.predict_logits(windows).argmax(1) == 2 - labels).float().mean() > 0.8
    assert seeds == [1, 2]


def test_interrupted_training_with_an_ensemble_resumes_to_the_same_weights(corpus, tmp_path):
    def interrupt(_metrics):
        raise KeyboardInterrupt

    changes = {"train.teacher": {"member_count": 2}, "train.steps_per_epoch": 3}
    task, checkpoint = apply_changes(AUDIO_TASK, changes), Checkpoint(tmp_path / "checkpoint.pt")
    expected = train_classifier(task, corpus, corpus)[0]
    with pytest.raises(KeyboardInterrupt):
        train_classifier(task, corpus, corpus, interrupt, checkpoint)
    assert len([*tmp_path.iterdir()]) == 3
    model = train_classifier(task, corpus, corpus, checkpoint=checkpoint)[0]
    states = model.network.state_dict(), expected.network.state_dict()
    torch.testing.assert_close(*states, rtol=0, atol=0)


def test_student_depends_on_and_credits_the_backbone_of_its_ensemble(corpus):
    birds = load_params().get_task("birds")
    member = {"member_count": 1, "model": birds.model.model_dump()}
    task = apply_changes(
        birds.model_copy(update={"model": AUDIO_TASK.model}), {"train.teacher": member}
    )
    index = corpus.index.model_copy(update={"window_s": 3})
    credits = Classifier.from_params(birds, index).backbone_credits
    assert Classifier.from_params(task, index).backbone_credits == credits
    assert [path.parent.name for path in task.network_paths] == ["sound"]


def test_teachers_that_do_not_fit_the_task_are_refused(teacher):
    motion, keywords = load_params(Path("params.yaml")).get_task("motion"), load_transfer_task()
    for task, value, message in [
        (motion, teacher, "needs a microphone"),
        (motion, {"member_count": 1, "model": {"kind": "conv1d"}}, "conv1d model cannot follow"),
        (motion, {"member_count": 2, "modle": None}, "did you mean 'model'"),
        (keywords, {"member_count": 2}, "does not apply to a transfer model"),
        (AUDIO_TASK, teacher | {"url": "file"}, "either url or path"),
        (AUDIO_TASK, "birdnet", "should be 'speech'"),
    ]:
        with pytest.raises(PipelineError, match=message):
            apply_changes(task, {"train.teacher": value})
