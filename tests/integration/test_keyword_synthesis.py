"""Keyword synthesis. eSpeak replaces the neural voices, so that nothing is downloaded."""

import json
import re
import shutil
from itertools import islice
from types import SimpleNamespace

import librosa
import numpy as np
import pytest
import soundfile

from pipeline.common.errors import PipelineError
from pipeline.datasets.synthetic import hard_negatives, keywords, voices
from pipeline.datasets.synthetic.espeak import format_phonemes, open_espeak
from pipeline.datasets.synthetic.signals import RATE_HZ, generate_tone
from pipeline.datasets.synthetic.vocoder import convert_voice
from pipeline.params.task import load_params
from pipeline.project.creation import create_project

PHRASES = ["Hey, Lantern!", "no", "turn on the light"]


def synthesize_small_source(phrases, directory, seed=0):
    """Return the path of each clip, by its name relative to `directory`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(voices, "PIPER_PITCHES_HZ", {})
        patch.setattr(keywords, "CLIPS_PER_UTTERANCE", 1)
        keywords.synthesize_keywords(phrases, directory, seed, scale=0)
    return {path.relative_to(directory).as_posix(): path for path in directory.glob("*/*")}


@pytest.fixture(scope="module")
def espeak():
    with open_espeak(0) as instance:
        yield instance


@pytest.fixture(scope="module")
def clip_paths(tmp_path_factory):
    return synthesize_small_source(PHRASES, tmp_path_factory.mktemp("raw") / "spoken")


@pytest.mark.parametrize(
    ("phrase", "label"),
    [("Hey, Lantern!", "hey_lantern"), ("what\u2019s up", "whats_up"), ("..Café 42", "cafe_42")],
)
def test_label_is_safe_file_name(phrase, label):
    assert keywords.make_label(phrase) == keywords.make_label(label) == label


def test_every_voice_speaks_every_label(clip_paths):
    pairs = {re.fullmatch(r"(\w+)/(\w+)_nohash_\d+\.wav", name).groups() for name in clip_paths}
    assert {label for label, _ in pairs} == {"hey_lantern", "no", "turn_on_the_light", "other"}
    assert len(pairs) == 4 * len({voice for _, voice in pairs}) == 24
    for path in clip_paths.values():
        samples, rate_hz = soundfile.read(path)
        assert rate_hz == RATE_HZ
        assert 0.005 < abs(samples).max() < 0.96


def test_window_grows_with_longest_phrase():
    assert keywords.choose_window_s(["no"]) == 1.2 < keywords.choose_window_s(PHRASES) < 2.5


def test_seed_determines_clips(tmp_path):
    def synthesize_contents(directory_name, seed):
        paths = synthesize_small_source(["go"], tmp_path / directory_name, seed)
        return {name: path.read_bytes() for name, path in paths.items()}

    assert synthesize_contents("a", 0) == synthesize_contents("b", 0) != synthesize_contents("c", 1)


@pytest.mark.parametrize(
    ("phrases", "message"),
    [
        ([], "at least one"),
        (["..."], "cannot synthesize"),
        (["../lantern"], "cannot synthesize"),
        (["привет\nlantern"], "cannot synthesize"),
        (["[[h@l'oU]]"], "cannot synthesize"),
        (["one two three four five"], "too long"),
        (["Other"], "is reserved"),
        (["no", "know"], "same pronunciation"),
    ],
)
def test_invalid_phrase_is_rejected_in_one_line(tmp_path, phrases, message):
    with pytest.raises(PipelineError, match=message) as error:
        synthesize_small_source(phrases, tmp_path / "spoken")
    assert "\n" not in str(error.value)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("phrase", ["no", "a", "hey lantern", "what's up", "the red button"])
def test_negative_texts_are_varied_and_exclude_phrase(espeak, phrase):
    texts = hard_negatives.generate_negative_texts(np.random.default_rng(0), espeak, [phrase])
    keyword, *negatives = (
        espeak.transcribe_ipa(text, "en-us") for text in [phrase, *islice(texts, 300)]
    )
    assert len(set(negatives)) > 150
    assert all(negative and keyword not in negative for negative in negatives)


@pytest.mark.parametrize(
    ("transform", "phrase", "expected"),
    [
        (hard_negatives.substitute_phoneme, "no", ["go", "knee", "now"]),
        (hard_negatives.substitute_phoneme, "hey lantern", ["pay lantern", "high lantern"]),
        (hard_negatives.truncate_phrase, "hey lantern", ["lantern"]),
        (hard_negatives.generate_rhyme, "stop", ["hop", "shop"]),
    ],
)
def test_hard_negatives_include_real_words(espeak, transform, phrase, expected):
    rng, phonemes = np.random.default_rng(0), espeak.transcribe_phonemes(phrase)
    texts = (format_phonemes(transform(rng, phonemes)) for _ in range(600))
    pronunciations = {espeak.transcribe_ipa(text, "en-us") for text in texts}
    assert {espeak.transcribe_ipa(word, "en-us") for word in expected} <= pronunciations


@pytest.mark.parametrize("pitch_hz", [100, 240])
def test_vocoder_produces_target_pitch(pitch_hz):
    rng, source = np.random.default_rng(0), generate_tone(np.full(RATE_HZ // 2, 150.0), 20, 0.7)
    sound = np.concatenate([convert_voice(rng, source, 150, pitch_hz) for _ in range(20)])
    measured_hz = librosa.yin(sound, fmin=60, fmax=450, sr=RATE_HZ, frame_length=800)
    assert np.median(measured_hz) == pytest.approx(pitch_hz, rel=0.12)


def test_piper_pads_known_phonemes_and_resamples(tmp_path, monkeypatch):
    ids = {symbol: [index] for index, symbol in enumerate("_^$no")}
    config_path = tmp_path / "voice.json"
    config_path.write_text(json.dumps({"phoneme_id_map": ids, "audio": {"sample_rate": 22_050}}))

    def run_session(_, inputs):
        assert inputs["input"].tolist() == [[1, 0, 3, 0, 4, 0, 2]]
        return [np.ones((1, 1, 22_050), np.float32)]

    session = SimpleNamespace(run=run_session)
    monkeypatch.setattr(voices, "hf_hub_download", lambda *_, revision: config_path)
    monkeypatch.setattr(voices.onnxruntime, "InferenceSession", lambda *_: session)
    assert len(voices.Piper("en_US-john-medium", 0).synthesize_speech("n?o", 1, 0.7)) == RATE_HZ


def test_failed_voice_download_names_voice_and_writes_nothing(tmp_path, monkeypatch):
    def fail_download(*_, revision):
        raise ConnectionError("two\nlines")

    monkeypatch.setattr(voices, "hf_hub_download", fail_download)
    with pytest.raises(
        PipelineError, match=r"^cannot download the voice en_US-\w+-medium .*again$"
    ):
        keywords.synthesize_keywords(["no"], tmp_path / "spoken")
    assert not any(tmp_path.iterdir())


def test_project_from_phrase_needs_no_recordings(tmp_path):
    create_project(tmp_path, say=["Hey, Lantern!"])
    params = load_params(tmp_path / "params.yaml")
    data = params.get_task("kws").data
    assert set(params.sources) == {"spoken", "esc10", "librispeech", "mini_speech_commands"}
    assert params.sources["spoken"].download.generate == ["Hey, Lantern!"]
    assert (data.targets, data.sources["librispeech"].skip_words) == (["hey_lantern"], ["lantern"])


def test_project_combines_real_and_synthetic_recordings(tmp_path, clip_paths):
    audio_directory, project_directory = tmp_path / "audio", tmp_path / "project"
    (label_directory := audio_directory / "Hey lantern").mkdir(parents=True)
    names = sorted(name for name in clip_paths if name.startswith("hey_lantern/"))
    for index, name in enumerate(names[::5]):
        speaker = ["ann", "bo", "cy"][index % 3]
        shutil.copyfile(clip_paths[name], label_directory / f"{speaker}_{index}.wav")
    with pytest.raises(PipelineError, match="no recording is labelled stop"):
        create_project(project_directory, say=["stop"], audio=audio_directory)
    create_project(project_directory, say=["Hey, Lantern!"], audio=audio_directory, task="wake")
    params = load_params(project_directory / "params.yaml")
    assert params.tasks == ["wake"]
    sources = params.get_task("wake").data.sources
    assert list(sources) == ["spoken", "librispeech", "mini_speech_commands", "esc10", "recordings"]
    assert len(list(project_directory.glob("data/raw/recordings/Hey lantern/*.wav"))) == 6
