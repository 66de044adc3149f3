"""The labels and groups that are inferred from file paths alone."""

import re
from contextlib import suppress
from itertools import product
from pathlib import PurePosixPath

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from pipeline import audit_dataset
from pipeline.common.errors import PipelineError
from pipeline.datasets.catalog import extract_match, list_source
from pipeline.datasets.formats.source_contents import read_source_contents
from pipeline.params.sources import LayoutParams
from pipeline.project.audit.group_rules import LabeledFile, infer_group_rules, join_rules
from pipeline.project.audit.label_rules import infer_label_rule
from pipeline.project.audit.layout_detection import list_dataset
from support.listings import get_groups, get_labels, list_with_stored_layout, write_files

SPEAKERS = ["anna", "bo", "chen", "dévi"]


def format_names(template, words=("yes", "no", "go")):
    """Return the word and the speaker's index of each name, for three takes of each."""
    return {
        template.format(
            word=word,
            speaker=SPEAKERS[index],
            id=index,
            initial="ABCD"[index],
            n=n,
            letter=" ABC"[n],
            load=("light", "medium", "heavy")[n - 1],
            color=("red", "green", "blue")[n - 1],
        ): (word, index)
        for word, index, n in product(words, range(4), (1, 2, 3))
    }


@pytest.mark.parametrize(
    "template",
    [
        "{word}/{speaker}_nohash_{n}.wav",
        "{word}.{speaker}_nohash_{n}.wav",
        "{word}_{speaker}_{n}.wav",
        "{word}/{speaker}/{n}.wav",
        "{word}/{speaker} {n}.wav",
        "{word}/{speaker}{n}.wav",
        "{word}/{word}-{n}-{speaker}.wav",
        "{word}/take_{speaker}_{n}.flac",
        "{word}/10{id}-{letter}.ogg",
        "train/{word}/{speaker}_{n}.wav",
        "{word}/{speaker}_segment_{n}.wav",
        "{word}/XC10{id} - A bird_segment_{n}.mp3",
        "subject{id}/{word}/{n}.wav",
        "{word}/{initial}-{word}-{load}.csv",
        "{word}/{initial}-{word}-{color}.csv",
        "{word}/{load}_{speaker}.csv",
        "{word}/rep{n}_{speaker}.csv",
        "{word}/{color}_P0{id}.wav",
        "{word}/sub_{id}_{n}.csv",
        "{word}/2025-03-1{id}_10-0{n}-00.wav",
        "{word}/2025031{id}_100{n}00.wav",
        "{initial}-{word}_2025-03-01T10.1{n}.05.csv",
        "{initial}-{word}-{load}2-rpe8_MetaWear_2019-01-1{id}T16.1{n}.08.270_C427_12.500Hz_1.4.4.csv",
        "{word}_{speaker}_2025-03-01T10.10.0{n}.csv",
        "subject{id}_{word}_{n}.csv",
        "P{id}/{word}/{n}.csv",
        "train/audio/{word}/{speaker}_{n}.wav",
        "audio/fold{n}/{word}/{speaker}_{n}.wav",
        "clips/{word}_{speaker}_{n}.wav",
        "{word}/100{id}_{color}_XX.wav",
        "{word}/{word}_{id}_{n}_annotated.csv",
        "{word}/{speaker}_{n}m_mic{n}.wav",
        "fan/id_0{id}/{word}/{n}.wav",
        "{initial}/{word}_{n}.csv",
        "{word}-2025-03-1{id}_10-0{n}-00/Accelerometer.csv",
    ],
)
def test_paths_give_labels_and_people(tmp_path, template):
    clips = format_names(template)
    listing = list_with_stored_layout(write_files(tmp_path, clips))
    recordings = listing.catalog.recordings
    assert [item.label for item in recordings] == [clips[i.relative_path][0] for i in recordings]
    assert len(recordings) == len(clips)
    assert len({(clips[item.relative_path][1], item.group) for item in recordings}) == 4
    assert len(get_groups(listing)) == 4


def test_split_edge_impulse_samples_are_grouped(tmp_path):
    clips = format_names("{word}.{speaker}.ingestion-7f-x.s{n}.wav")
    listing = list_with_stored_layout(write_files(tmp_path, clips))
    assert (set(get_labels(listing).values()), len(get_groups(listing))) == (
        {"yes", "no", "go"},
        12,
    )


@pytest.mark.parametrize(
    "template",
    [
        *("{}_{:02}.csv", "{}{}.wav", "{} ({}).wav", "{0}/{0}_{1}.wav", "{}/audio_{}.wav"),
        *("{}/rep{}.csv", "{}/take{}/log.csv", "{}_{}/log.csv", "{}_2025-03-01T10.10.0{}.csv"),
    ],
)
def test_sequence_number_is_neither_label_nor_group(tmp_path, template):
    words = ["turn_left", "turn_right", "swipe_left", "swipe_right", "idle"]
    labels = {template.format(word, index): word for word, index in product(words, range(8))}
    listing = list_with_stored_layout(write_files(tmp_path, labels))
    assert (get_labels(listing), get_groups(listing)) == (labels, set())


@pytest.mark.parametrize("name", ["rep{n}", "{word}{n}", "trial_{n}_imu", "{n}_left", "{load}_1"])
def test_counter_that_restarts_in_test_split_is_no_group(tmp_path, name):
    names = [
        *format_names(f"train/{{word}}/{name}.csv"),
        *format_names(f"test/{{word}}/{name}.csv"),
    ]
    assert get_groups(list_with_stored_layout(write_files(tmp_path, names))) == set()


def test_two_speakers_are_not_part_of_label(tmp_path):
    names = [
        f"{word}_{name}_{n}.wav" for word, name, n in product(["up", "go"], SPEAKERS[:2], "12")
    ]
    listing = list_with_stored_layout(write_files(tmp_path, names))
    assert (set(get_labels(listing).values()), get_groups(listing)) == (
        {"up", "go"},
        {"anna", "bo"},
    )


@pytest.mark.parametrize(
    ("template", "words", "key"),
    [
        ("{word}/{color}_{speaker}.wav", ("yes", "no"), "group_pattern"),
        ("{speaker}_{word}_{n}.wav", ("yes", "no"), "label_pattern"),
        ("{speaker}/{word}/{n}.wav", ("yes", "no"), "label_pattern"),
        ("{speaker}/{word}_{n}.csv", ("walk", "sit"), "label_pattern"),
        ("data/{initial}_{word}_{n}.wav", ("wobble", "twirl"), "label_pattern"),
    ],
)
def test_ambiguous_path_error_gives_pattern_that_resolves_it(tmp_path, template, words, key):
    write_files(tmp_path, format_names(template, words))
    with pytest.raises(PipelineError, match="is ambiguous: add --") as error:
        list_dataset(tmp_path)
    _, pattern = re.findall(r"--[\w-]+ '([^']+)'", str(error.value))
    listing = list_with_stored_layout(tmp_path, **{key: pattern})
    assert (set(get_labels(listing).values()), len(get_groups(listing))) == (set(words), 4)


def test_expected_classes_resolve_ambiguous_label(tmp_path):
    write_files(tmp_path, format_names("{initial}_{word}_{n}.wav", ("wobble", "twirl")))
    listing = list_dataset(tmp_path, expected_classes=["wobble"])
    assert set(get_labels(listing).values()) == {"wobble", "twirl"}


@pytest.mark.parametrize(
    "template",
    [
        *("audio/clip{id}{n}.wav", "clips/{id}{n}.wav", "fold{n}/{id}.wav", "audio_train/{id}.wav"),
        *("2025030{id}_10000{n}.wav", "Actor_0{id}/03-01-0{n}-01.wav", "subject{id}_{n}.csv"),
    ],
)
@pytest.mark.parametrize("other_names", [[], ["background/room.wav"]])
def test_names_without_labels_are_rejected(tmp_path, template, other_names):
    write_files(tmp_path, [*format_names(template), *other_names])
    with pytest.raises(PipelineError, match=r"cannot infer the files' labels: .*--label-pattern"):
        list_dataset(tmp_path)


def test_only_directory_is_class_if_it_is_expected(tmp_path):
    write_files(tmp_path, format_names("yes/{speaker}_{n}.wav"))
    assert set(get_labels(list_dataset(tmp_path, expected_classes=["yes"])).values()) == {"yes"}


def test_file_per_class_is_labeled_by_its_stem(tmp_path):
    listing = list_with_stored_layout(write_files(tmp_path, ["lift.csv", "wobble.csv"]))
    assert get_labels(listing) == {"lift.csv": "lift", "wobble.csv": "wobble"}


def test_background_directory_is_added_to_labels_in_file_names(tmp_path):
    listing = list_dataset(write_files(tmp_path, format_names("{word}_{speaker}_{n}.wav")))
    write_files(tmp_path, ["background/room_1.wav"])
    first, *_ = list_source(tmp_path, "", LayoutParams(**listing.layout), "microphone").recordings
    assert (first.file, first.label) == ("background/room_1.wav", "background")
    assert get_labels(list_dataset(tmp_path)) == get_labels(listing) | {first.file: "background"}


def test_background_directory_beside_splits_keeps_them(tmp_path):
    names = ["background/room.wav", "test/no/1.wav", "train/no/1.wav", "train/yes/1.wav"]
    recordings = list_with_stored_layout(write_files(tmp_path, names)).catalog.recordings
    assert [(item.label, len(item.allowed)) for item in recordings] == [
        ("background", 3),
        ("no", 1),
        ("no", 2),
        ("yes", 2),
    ]


@given(st.lists(st.text("ab1 _.-()/é", min_size=1, max_size=12), min_size=1, max_size=12))
def test_arbitrary_names_give_valid_patterns_or_an_error(stems):
    items = [LabeledFile(PurePosixPath(f"x{stem}.wav"), frozenset(stem[0])) for stem in stems]
    files = [item.file for item in items]
    with suppress(PipelineError):
        rule, group_pattern = infer_label_rule(files), join_rules(infer_group_rules(items))
        layout = LayoutParams(label_pattern=rule and rule.pattern, group_pattern=group_pattern)
        assert all(extract_match(layout.group_pattern, file) in str(file) for file in files)


@pytest.mark.parametrize("label", ["yes", "hey_lantern"])
@pytest.mark.parametrize("depth", range(4))
def test_sessions_of_one_recorded_class_are_not_classes(tmp_path, label, depth):
    directories = [tmp_path / "recordings/kws" / label]
    directories += directories[0].parents
    directories[0].mkdir(parents=True)
    for index in range(9):
        samples = np.random.default_rng(index).normal(0, 0.1, 8000)
        name = f"{label}.sitting00{index % 3}048307.{index:04}.wav"
        soundfile.write(directories[0] / name, samples, 16000)
    assert audit_dataset(directories[depth])["classes"] == {label: 9}


def test_skipped_files_are_reported_in_path_order(tmp_path):
    suffixes = [f".x{letter}" for letter in "abcdefgh"]
    for suffix in suffixes:
        (tmp_path / f"notes{suffix}").touch()
    counts = read_source_contents(tmp_path, LayoutParams(), "microphone").skipped_counts
    assert list(counts) == [f"{suffix} is no recording" for suffix in suffixes]
