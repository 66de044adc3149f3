"""The preset that rebuilds the speech backbone, with a tiny teacher and synthetic readers."""

import zlib
from itertools import count

import numpy as np
import pytest
import soundfile
import torch

from pipeline.common.errors import PipelineError
from pipeline.common.files import hash_file
from pipeline.datasets.synthetic.espeak import open_espeak
from pipeline.datasets.synthetic.speech import (
    VOICE_BY_SPEAKER,
    generate_sentence,
    synthesize_utterance,
)
from pipeline.networks.backbone_files import load_backbone
from pipeline.networks.speech_backbone import SpeechBackbone
from pipeline.params.architecture import BackboneReference
from pipeline.pretraining.speech.distillation import VALIDATION_GROUP_PERIOD
from pipeline.pretraining.speech.targets import fit_discriminants
from pipeline.project.creation import create_project
from support.projects import Project

PRESET = "speech-backbone"


def test_discriminants_ignore_a_larger_variation_within_classes():
    torch.manual_seed(0)
    labels = torch.arange(4000) % 8
    features = torch.randn(4000, 3) * torch.tensor([5, 0.5, 1])
    features[:, 1] += labels
    (projection,) = fit_discriminants(features, labels, 1).T
    values = features @ projection
    assert torch.corrcoef(torch.stack([values, labels]))[0, 1].abs() > 0.95
    assert values[labels == 0].std() == pytest.approx(1, abs=0.1)


def test_preset_takes_no_other_option(tmp_path):
    with pytest.raises(PipelineError, match="takes no other option"):
        create_project(tmp_path / "new", presets=[PRESET, "smallest"])


def write_speech(raw_directory):
    """Write five readers, of whom the first validates, and a word of a test speaker."""
    validation_reader = next(
        reader
        for reader in count(10)
        if zlib.crc32(f"librispeech_train/{reader}".encode()) % VALIDATION_GROUP_PERIOD == 0
    )
    rng = np.random.default_rng(0)
    with open_espeak(0) as espeak:

        def write_text(name, voice, text):
            (path := raw_directory / name).parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(path, synthesize_utterance(rng, espeak, voice, text), 16000)

        for reader, voice in zip([validation_reader, 1, 2, 3, 4], VOICE_BY_SPEAKER, strict=False):
            texts = [generate_sentence(rng, 1) for _ in range(12)]
            for index, text in enumerate(texts):
                write_text(f"librispeech_train/{reader}/{reader}-{index}.wav", voice, text)
            lines = (f"{reader}-{index} {text}\n" for index, text in enumerate(texts))
            (raw_directory / f"librispeech_train/{reader}/1.trans.txt").write_text("".join(lines))
        for word in ("go", "marvin"):
            for speaker in ("0132a06d", "0c40e715"):  # train and test
                write_text(f"speech_commands_v1/{word}/{speaker}_nohash_0.wav", "adam", word)


@pytest.mark.exhaustive
def test_preset_builds_a_backbone_without_held_out_speakers_or_words(tmp_path):
    from transformers import WhisperConfig, WhisperModel

    torch.manual_seed(0)
    heads = {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
    config = WhisperConfig(d_model=32, encoder_layers=1, decoder_layers=1, init_std=0.2, **heads)
    WhisperModel(config).save_pretrained(tmp_path / "teacher")
    create_project(tmp_path / "project", presets=[PRESET])
    project = Project(tmp_path / "project")
    write_speech(project.root / "data/raw")
    changes = {
        "data.synthetic_phrase_count": 0,
        "teacher.model": str(tmp_path / "teacher"),
        "teacher.layers": [1],
        "model.blocks": 2,
        "model.embedding_size": 8,
        "train.epochs": 2,
        "train.steps_per_epoch": 100,
        "train.learning_rate": 0.006,
    }
    project.set_params({f"speech.{key}": value for key, value in changes.items()})
    project.reproduce()

    clips = project.read_json("data/speech/corpus/index.json")["clips"]
    words = [(clip["group"], clip["phonemes"]) for clip in clips if clip["kind"] == "word"]
    assert words == [("speech_commands_v1/0132a06d", ["g", "oU"])]
    curves = np.loadtxt(project.root / "reports/speech/curves.csv", delimiter=",", skiprows=1)
    assert curves[-1, -1] > 0.05  # of the variance, for a reader whom it did not train on
    directory = project.root / "models/speech"
    sha256 = hash_file(directory / "backbone.npz")
    assert sha256 in (directory / "MODEL_CARD.md").read_text()
    backbone = load_backbone(BackboneReference(directory=directory, sha256=sha256), SpeechBackbone)
    assert backbone.description.model.blocks == 2
