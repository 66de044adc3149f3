"""The public negatives of a new audio project, and projects of only a few clips."""

import os
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile

from pipeline.common.errors import PipelineError
from pipeline.datasets import packing, result_cache
from pipeline.datasets.audit import inspection
from pipeline.datasets.target_filter import find_target_sounds, find_target_texts, is_speech_label
from pipeline.params.task import load_params
from pipeline.project.audit.report import audit_dataset
from pipeline.project.creation import create_project
from pipeline.schemas.manifest import SPLITS, DataSummary, Manifest
from pipeline.stages import check, prepare, sources, split
from support.projects import Project
from support.public_sources import SOUNDS, SPEAKER_IDS, UTTERANCES, WORDS
from support.tone_project import use_threads_for_audit, write_sound

PUBLIC_SOURCES = {"librispeech", "mini_speech_commands", "esc10"}
SENTENCES = [text.lower() for text in UTTERANCES]


@pytest.fixture(autouse=True)
def outside_any_project(repository_as_working_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with use_threads_for_audit():
        yield


def write_clips(pattern, labels=("alexa",), count=5, duration_s=1):
    rng = np.random.default_rng(0)
    for label_index, label in enumerate(labels):
        for index in range(count):
            path = Path("data", pattern.format(label=label, index=index))
            write_sound(path, rng, duration_s, 400 + 900 * label_index + 70 * index)


def run_stages(stages=(sources, check, split)):
    """Run `stages` in ./project, and return its recordings with their splits, and its summary."""
    os.chdir("project")
    try:
        for stage in stages:
            stage.main(load_params(), "sound")
        recordings = Manifest.load(Path("data/sound/split.json")).recordings
        return recordings, DataSummary.load(Path("reports/sound/data.json"))
    finally:
        os.chdir("..")


def load_task():
    return load_params(Path("project/params.yaml")).get_task("sound")


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("no", {"no", "i do not know"}),
        ("7", {"seven lanterns were lit"}),
        ("HeyLantern", {"hey lantern"}),
        ("write", {"right"}),
        ("cmd_stop", {"stop"}),
        ("стоп", {"stop"}),
        ("是", set()),
        ("human voice", {*WORDS, *SENTENCES}),
    ],
)
def test_texts_that_sound_like_a_target_are_found(target, expected):
    assert find_target_texts([*WORDS, *SENTENCES], [target]) == expected


def test_sounds_and_speech_are_recognized_by_label():
    assert find_target_sounds(SOUNDS, ["Barking", "lluvia"]) == set(SOUNDS[:2])
    assert find_target_sounds(SOUNDS, ["train", "alexa", "1"]) == set()
    assert all(map(is_speech_label, ["speech", "Male_Voice", "people talking", "人声"]))
    assert not any(map(is_speech_label, ["hey man", "voice on", "7", "a", "my"]))


def test_every_split_has_real_negatives_without_the_targets():
    write_clips("{label}/speaker{index}.wav", ["no", "dog"])
    write_clips("{label}/speaker0.wav", ["ambient"], 1)  # too few groups to split
    create_project("project", audio="data")
    recordings, summary = run_stages()
    negatives = [item for item in recordings if item.source in PUBLIC_SOURCES]
    assert len({(item.source, item.split) for item in negatives}) == 3 * len(SPLITS)
    assert {item.label for item in negatives} == {"background"}
    assert {item.kind for item in negatives}.isdisjoint({"no", "001 - Dog bark"})
    assert not any(item.file.endswith("-1-0.wav") for item in negatives)  # "know"
    assert summary.not_held_out == {}
    task = load_task()
    scored = [name for name, usage in task.data.sources.items() if usage.include_in_accuracy]
    weights = task.train.negative_sampling_weights
    assert scored == [max(weights, key=weights.get)] == ["recordings"]


def test_speech_target_gets_only_everyday_sounds():
    write_clips("{label}/speaker{index}.wav", ["speech"])
    assert any(
        "Speech is not a negative" in note for note in create_project("project", audio="data")
    )
    assert set(load_params(Path("project/params.yaml")).sources) == {"recordings", "esc10"}


def test_renamed_copies_of_public_clips_do_not_leak():
    """Four clips are quieter copies from all three published splits."""
    write_clips("{label}/{index}.wav", count=1)
    directory = Path(os.environ["TINYML_DATA_DIR"], "mini_speech_commands/go")
    for index, path in enumerate(sorted(directory.iterdir()), 1):
        soundfile.write(f"data/alexa/{index}.wav", soundfile.read(path)[0] / 2, 16000)
    create_project("project", audio="data")
    counts = Counter(item.source for item in run_stages()[0])
    assert (counts["recordings"], counts["mini_speech_commands"]) == (5, 0)


def test_shared_speaker_is_removed_from_the_negatives():
    write_clips(f"{{label}}/{SPEAKER_IDS[3]}_nohash_{{index}}.wav", count=2)
    write_clips("{label}/{index}_nohash_0.wav", duration_s=2)
    create_project("project", audio="data")
    groups = {item.group for item in run_stages()[0] if item.source == "mini_speech_commands"}
    assert groups == set(SPEAKER_IDS[:3])


def test_negatives_do_not_hide_unusable_recordings():
    write_clips("{label}/speaker{index}.wav")
    Path("data/alexa/speaker9.wav").touch()
    create_project("project", audio="data")
    with pytest.raises(PipelineError, match=r"max_unreadable.* 1 of 6 recordings"):
        run_stages()


@pytest.mark.parametrize(
    ("pattern", "labels"),
    [
        ("{label}/anna_nohash_{index}.wav", ["alexa"]),
        ("{label}_anna_{index}.wav", ["no", "yes"]),
        ("{label}_{index}.wav", ["hey_lantern"]),
    ],
)
def test_five_clips_of_one_speaker_are_split_and_the_limits_stated(pattern, labels):
    write_clips(pattern, labels)
    notes = create_project("project", audio="data")
    recordings, summary = run_stages()
    assert load_task().data.targets == labels
    for label in labels:
        counts = Counter(item.split for item in recordings if item.label == label)
        assert counts == {"train": 3, "validation": 1, "test": 1}
    topics = ["Recall on other speakers", "Recall, beyond", "False alarms on your own"]
    assert all(any(text.startswith(topic) for text in summary.not_measured) for topic in topics)
    assert notes[-len(summary.not_measured) :] == [
        f"Not measured. {text}" for text in summary.not_measured
    ]


def test_numbered_files_are_labeled_by_their_directory():
    write_clips("{label}/{index}.wav")
    assert audit_dataset("data/alexa")["classes"] == {"alexa": 5}


@pytest.mark.parametrize(("hum_level", "expected_mode"), [(0, "whole"), (0.3, "loudest")])
def test_short_sound_in_a_longer_silence_is_a_clip(hum_level, expected_mode):
    write_clips("{label}/speaker{index}.wav")
    rng, hum = np.random.default_rng(1), hum_level * np.sin(np.arange(88000) / 9)
    for path in Path("data/alexa").iterdir():
        samples = np.pad(soundfile.read(path)[0], 36000) + rng.normal(0, 0.003, 88000) + hum
        soundfile.write(path, samples, 16000)
    create_project("project", audio="data")
    run_stages((sources, check, split, prepare))
    entries = Project(Path("project")).read_json("data/sound/prepared/test/index.json")["entries"]
    assert [item["windows"] for item in entries if item["source"] == "recordings"] == [
        expected_mode
    ]


def test_cached_results_equal_computed_ones_and_exclude_the_users_files(tmp_path, monkeypatch):
    def build_outputs():
        shutil.rmtree("project", ignore_errors=True)
        create_project("project", audio="data")
        run_stages((sources, check, split, prepare))
        paths = Path("project/data/sound").rglob("*.*")
        return {path: path.read_bytes() for path in paths}

    def read_segments(path, *arguments):
        decoded_paths.append(path)
        return original_read_segments(path, *arguments)

    monkeypatch.setattr(result_cache, "RESULT_DIRECTORY", tmp_path / "results")
    write_clips("{label}/speaker{index}.wav")
    expected, decoded_paths, original_read_segments = build_outputs(), [], packing.read_segments
    for module in (packing, inspection.readers):
        monkeypatch.setattr(module, "read_segments", read_segments)
    assert build_outputs() == expected
    assert {path.parent.name for path in decoded_paths} == {"alexa"}
    assert len(result_cache._open_store(tmp_path / "results", os.getpid())) == 2 * (20 + 16 + 9)
