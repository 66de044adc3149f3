"""Interrupted training resumes after its last epoch, and reaches the same weights."""

import errno
import resource
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
import torch

from pipeline.common.files import write_file
from pipeline.language.networks import create_network
from pipeline.language.tokenization import Tokenizer, build_vocabulary
from pipeline.language.training import fit_language_model
from pipeline.networks.classifier import Classifier
from pipeline.params.language import LanguageTrainParams
from pipeline.params.task import load_params
from pipeline.schemas.language import Passage, Passages
from pipeline.training.checkpoint import Checkpoint
from pipeline.training.classifier import create_checkpoint, fit_classifier
from support.bundles import MICROPHONE, create_corpus, load_scratch_task
from support.language_models import MODEL_PARAMS, generate_fables

SHORT_SCHEDULE = {"epochs": 3, "steps_per_epoch": 5, "batch": 8}


def start_classifier_training(checkpoint):
    task, rng = load_scratch_task(), np.random.default_rng(0)
    rows = [(index % 3, rng.normal(0, 999, 16000), "whole") for index in range(9)]
    corpus = create_corpus(MICROPHONE, rows)
    model = Classifier.from_params(task, corpus.index.model_copy(update={"window_s": 2}))
    params = task.train.model_copy(update=SHORT_SCHEDULE | {"hard_negative_boost": 5})
    task = task.model_copy(update={"train": params})
    return model.network, fit_classifier(model, corpus, corpus, task, checkpoint)


def start_language_training(kind, checkpoint):
    vocabulary = build_vocabulary(text := generate_fables(0, 1), "characters", 100)
    tokens = Tokenizer(vocabulary).encode(text)
    passages = Passages(each=[Passage(text="", tokens=tokens, favoured=[])])
    params = LanguageTrainParams(
        **SHORT_SCHEDULE, seed=0, learning_rate=0.01, weight_decay=0.1, length=9, dropout=0.2
    )
    network = create_network(MODEL_PARAMS[kind], vocabulary.size, params.dropout)
    return network, fit_language_model(network, passages, passages, params, checkpoint)


@pytest.mark.parametrize(
    "start_training",
    [start_classifier_training, *(partial(start_language_training, kind) for kind in MODEL_PARAMS)],
    ids=["kws", *MODEL_PARAMS],
)
def test_resumed_training_matches_uninterrupted_training(start_training, tmp_path, capsys):
    def train_epochs(checkpoint, epoch_count):
        torch.manual_seed(0)
        network, epochs = start_training(checkpoint)
        return [next(epochs) for _ in range(epoch_count)], network.state_dict()

    expected_history, expected_weights = train_epochs(None, 3)
    for epoch_count in (1, 2, 3, 3):
        history, weights = train_epochs(Checkpoint(tmp_path / "checkpoint.pt"), epoch_count)
    assert history == expected_history
    torch.testing.assert_close(weights, expected_weights, rtol=0, atol=0)
    assert capsys.readouterr().out.split("resuming after epoch ")[1:] == ["1\n", "2\n", "3\n"]


def test_checkpoint_path_depends_on_data_and_training_params_only(tmp_path):
    task = load_params().get_task("kws")
    (tmp_path / "samples").write_bytes(b"one")
    original = create_checkpoint(task, tmp_path, [tmp_path])
    without_gates = task.model_copy(update={"verify": None})
    assert create_checkpoint(without_gates, tmp_path, [tmp_path]) == original
    more_epochs = task.model_copy(update={"train": task.train.model_copy(update={"epochs": 99})})
    assert create_checkpoint(more_epochs, tmp_path, [tmp_path]) != original
    (tmp_path / "samples").write_bytes(b"two")
    assert create_checkpoint(task, tmp_path, [tmp_path]) != original


@contextmanager
def limit_file_size(max_bytes):
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, original_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)


def test_failed_write_names_file_and_preserves_old_content(tmp_path):
    write_file(tmp_path / "output", "old")
    with pytest.raises(OSError, match="output'") as raised, limit_file_size(10):
        write_file(tmp_path / "output", "new" * 10)
    assert raised.value.errno == errno.EFBIG
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"output": "old"}
