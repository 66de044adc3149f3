"""Listing a source's recordings with their labels and groups, and auditing them."""

import numpy as np
import pytest
import soundfile

from pipeline.common.errors import PipelineError
from pipeline.datasets.audit.checks import audit_recordings, require_usable_recordings
from pipeline.datasets.catalog import list_recordings
from pipeline.params.sources import LayoutParams
from pipeline.params.task import CheckParams, DataParams, SourceUsage
from support.bundles import MICROPHONE


def create_data_params(**usage):
    sources = {"s": SourceUsage(windows="whole", **usage)}
    return DataParams(sensor=MICROPHONE, targets=["Cat", "dog"], sources=sources)


def create_catalog(raw_directory, files, layout=None, **usage):
    for file in files:
        (raw_directory / "s" / file).parent.mkdir(parents=True, exist_ok=True)
        (raw_directory / "s" / file).touch()
    layouts = {"s": layout or LayoutParams()}
    return list_recordings(raw_directory, create_data_params(**usage), layouts)


def test_catalog_labels_recordings_and_skips_other_files(tmp_path):
    other_files = [".DS_Store", "cat/._a.wav", "__MACOSX/cat/a.wav", "cat/notes.txt"]
    files = ["cat/a b.WAV", "dog.1.wav", "fox/a.wav", "testing/Dog.2.wav", *other_files]
    catalog = create_catalog(tmp_path, files)
    assert [(item.file, item.label, len(item.allowed)) for item in catalog.recordings] == [
        ("cat/a b.WAV", "Cat", 3),
        ("dog.1.wav", "dog", 3),
        ("testing/Dog.2.wav", "dog", 1),
    ]
    assert catalog.skipped_counts == {
        "s: labelled 'fox', which is not a target": 1,
        "s: .txt is no recording": 1,
    }


def test_test_only_label_is_usable_only_in_test_split(tmp_path):
    usage = {"negative_class": "other", "test_only_labels": ["fox"]}
    data = create_data_params(**usage)
    fox, owl = create_catalog(tmp_path, ["Fox/a.wav", "owl/a.wav"], **usage).recordings
    for split, expected in (("train", False), ("validation", False), ("test", True)):
        fox.split = owl.split = split
        assert (fox.is_usable_in_split(data), owl.is_usable_in_split(data)) == (expected, True)
    with pytest.raises(PipelineError, match=r"s\.test_only_labels has \['fix'\]"):
        create_catalog(tmp_path, [], negative_class="other", test_only_labels=["fix"])


def test_recordist_spellings_form_one_group(tmp_path):
    names = ["José  Lane", "jose lane ", "JOSÉLANE", "Pepe Lane", "Ann Other"]
    rows = "".join(f"cat/{index}.mp3,{name},\n" for index, name in enumerate(names))
    table_path = tmp_path / "table.csv"
    table_path.write_text(f"file,recordist,licence\n{rows}", "utf-8-sig")
    layout = LayoutParams(table=table_path, group_aliases={"Pepe Lane": "José Lane"})
    catalog = create_catalog(tmp_path, [f"cat/{index}.wav" for index in range(6)], layout)
    groups = [recording.group for recording in catalog.recordings]
    assert groups == ["joselane"] * 4 + ["annother", "s/cat/5.wav"]


@pytest.mark.parametrize(
    "text",
    [
        "File;Recordist;Licence\r\n;;\r\ncat/0.wav;Zoë;CC0",
        "file, recordist , licence\ncat/0.wav, Zoë, CC0\n",
    ],
)
def test_spreadsheet_table_is_read_only_as_utf8(tmp_path, text):
    (table_path := tmp_path / "table.csv").write_text(text, "utf-8")
    layout = LayoutParams(table=table_path)
    (recording,) = create_catalog(tmp_path, ["cat/0.wav"], layout).recordings
    assert (recording.recordist, recording.licence) == ("Zoë", "CC0")
    table_path.write_text(text, "cp1252")
    with pytest.raises(PipelineError, match="save it as CSV UTF-8"):
        create_catalog(tmp_path, [], layout)


def test_table_labels_select_and_label_the_files(tmp_path):
    (table_path := tmp_path / "table.csv").write_text(
        "file,label,recordist,licence\nclips/0.wav,cat,Ann,\nclips/1.wav,,Ann,\n"
    )
    layout = LayoutParams(table=table_path, table_labels=True)
    catalog = create_catalog(tmp_path, [f"clips/{index}.wav" for index in range(3)], layout)
    assert [(item.file, item.kind) for item in catalog.recordings] == [("clips/0.wav", "cat")]
    with pytest.raises(ValueError, match="table_labels needs a table"):
        LayoutParams(table_labels=True)


def test_skip_words_match_whole_words_of_transcripts(tmp_path):
    (tmp_path / "s").mkdir()
    (tmp_path / "s/1.trans.txt").write_text("1-0 OH NO SIR\n1-1 NOT NOW\n")
    files = ["1-0.flac", "1-1.flac"]
    catalog = create_catalog(tmp_path, files, negative_class="talk", skip_words=["no"])
    assert [recording.file for recording in catalog.recordings] == ["1-1.flac"]


def test_audit_reports_every_problem_category(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.05, (3, 32000))
    sounds = {
        "cat/good.wav": noise[0],
        "cat/quieter copy.wav": noise[0, 777:] / 3,
        "cat/clipped.wav": (40 * noise[1]).clip(-1, 1),
        "dog/silent.wav": 0 * noise[2],
        "dog/short.wav": noise[2, :100],
    }
    catalog = create_catalog(tmp_path, [*sounds, "dog/empty.wav"])
    for file, sound in sounds.items():
        soundfile.write(tmp_path / "s" / file, sound, 16000)
    manifest, audit = audit_recordings(catalog, tmp_path, MICROPHONE, {"s": LayoutParams()})

    assert len(manifest.recordings) == 3
    assert audit.duplicates == [["s/cat/good.wav", "s/cat/quieter copy.wav"]]
    assert {problem.file: problem.reason.partition(":")[0] for problem in audit.problems} == {
        "s/cat/clipped.wav": "clipped",
        "s/dog/empty.wav": "the file is empty",
        "s/dog/short.wav": "too short",
        "s/dog/silent.wav": "silent",
    }
    with pytest.raises(
        PipelineError, match=r"3 of 6 recordings .* s/dog/empty.wav: the file is empty"
    ):
        require_usable_recordings(audit, CheckParams(max_unreadable=0.05), ["Cat", "dog"])
    with pytest.raises(PipelineError, match="no usable recording of dog"):
        require_usable_recordings(audit, CheckParams(max_unreadable=1), ["Cat", "dog"])


def classify_directories(raw_directory, targets, names):
    """Return the class of a recording in each of the directories `names`."""
    for name in names:
        (raw_directory / "s" / name).mkdir(parents=True)
        (raw_directory / "s" / name / "a.wav").touch()
    data = create_data_params(negative_class="other").model_copy(update={"targets": targets})
    recordings = list_recordings(raw_directory, data, {"s": LayoutParams()}).recordings
    labels = {recording.file.partition("/")[0]: recording.label for recording in recordings}
    return [labels[name] for name in names]


def test_labels_are_distinguished_by_accent_and_sign(tmp_path):
    targets = ["sí", "かき", "5", "turn left"]
    names = ["SI\N{COMBINING ACUTE ACCENT}", "かき", "5", "Turn-Left", "si", "かぎ", "-5"]
    assert classify_directories(tmp_path, targets, names) == [*targets, *["other"] * 3]


def test_label_matches_firmware_directory_name(tmp_path):
    targets, names = ['say "hi"', "on/off", "a<b", "a>b"], ["say _hi_", "on_off", "a_b"]
    assert classify_directories(tmp_path, targets, names) == [*targets[:2], "other"]


@pytest.mark.parametrize("label", ["${oc.env:HOME}", "two\nlines", "\x1b[2J"])
def test_label_with_interpolation_or_control_character_is_rejected(label):
    with pytest.raises(ValueError, match="rename the class"):
        DataParams(**dict(create_data_params()) | {"targets": [label, "dog"]})
