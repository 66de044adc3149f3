"""The labels, groups and splits that manifests and annotation files state."""

import csv
import io
import json
from collections import Counter
from math import inf

import numpy as np
import pytest

from pipeline.common.errors import PipelineError
from pipeline.datasets.catalog import list_recordings, list_source
from pipeline.params.sources import LayoutParams
from pipeline.params.task import DataParams, SourceUsage
from pipeline.project.audit.layout_detection import list_dataset, require_used_tables
from support.bundles import MICROPHONE
from support.listings import (
    get_groups,
    get_labels,
    get_problems,
    get_spans,
    list_with_stored_layout,
    write_files,
)

CLIP_LABELS = {f"audio/{index}.wav": ("bark", "bell")[index % 2] for index in range(8)}
CLASS_FILES = [f"{label}/{label}{index}.wav" for label in ("bark", "bell") for index in range(3)]
RAVEN_HEADER = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)"
EVENTS = [("yard.wav", (1.85, 3.15), "bark"), ("yard.wav", (5.85, 7.15), "bell")]
REGIONS = [{"start": 2, "end": 3, "labels": ["bark"]}, {"start": 6, "end": 7, "labels": ["bell"]}]
UPLOAD_URL = "/data/upload/3/0a1b2c3d-yard.wav"


def format_clip_table(header, row, indices=range(8)):
    """Fill in the template `row` for each clip: `n` is its number, and `p` its speaker's."""
    rows = [
        row.format(n=n, p=n // 2, label=("bark", "bell")[n % 2], code=n % 2) + "\n" for n in indices
    ]
    return (f"{header}\n" if header else "") + "".join(rows)


def format_csv(*rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


def format_raven_table(headings, *rows):
    lines = [f"{number}\tSpectrogram 1\t1\t{row}\n" for number, row in enumerate(rows, 1)]
    return f"{RAVEN_HEADER}\t{headings}\n{''.join(lines)}"


def build_task(url, *results, **annotation):
    results = [{"from_name": "sound", "to_name": "audio", "value": value} for value in results]
    annotations = [{"id": 1, "result": results, **annotation}]
    return {"id": 1, "data": {"audio": url}, "annotations": annotations}


def get_splits(listing):
    return {recording.file: recording.allowed[0] for recording in listing.catalog.recordings}


# ---- Manifests ----


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("list.csv", "file,label,speaker_name,speaker_age", "audio/{n}.wav,{label},p{p},30"),
        ("list.csv", "file,session,label,Participant ID", "{n}.wav,1,{label},p{p}"),
        (
            "meta/esc50.csv",
            "filename,fold,target,category,src_file",
            "{n}.wav,1,{code},{label},p{p}",
        ),
        ("validated.tsv", "client_id\tpath\tsentence\tage", 'p{p}\t{n}.mp3\t{label}\t"old'),
        ("dev.csv", "fname,labels,mids,uploader", "{n},{label},/m/0{code},p{p}"),
        ("meta.csv", "filename\tscene_label\tidentifier", "audio/{n}.wav\t{label}\tp{p}"),
        ("train.csv", ",ID,fold,Class,User", "1{n},{n},{p},{label},p{p}"),
        (
            "train_metadata.csv",
            "primary_label,secondary_labels,type,author,filename",
            "{label},[],\"['call', 'song']\",p{p},{n}.ogg",
        ),
        ("list.csv", "audio_path,labels,spk", "/home/me/wavs/{n}.wav,['{label}'],p{p}"),
        ("list.csv", "Aufnahme;class;speaker", "{n}.wav;{label};p{p}"),
        ("list.csv", "file,label,note,speaker", '{n}.wav,{label},"two\nlines",p{p}'),
        (
            "audio/metadata.jsonl",
            "",
            '{{"file_name": "{n}.wav", "label": "{label}", "speaker_id": "p{p}"}}',
        ),
    ],
)
def test_manifest_columns_give_labels_and_speakers(tmp_path, name, header, row):
    write_files(tmp_path, CLIP_LABELS, {name: format_clip_table(header, row)})
    listing = list_with_stored_layout(tmp_path)
    assert {item.relative_path: item.label for item in listing.catalog.recordings} == CLIP_LABELS
    assert (get_groups(listing), get_problems(listing)) == ({"p0", "p1", "p2", "p3"}, [])


@pytest.mark.parametrize(
    ("name", "row"), [("list.csv", "{n}.wav,{label}"), ("meta.txt", "audio/{n}.wav\t{label}")]
)
def test_manifest_needs_no_header(tmp_path, name, row):
    write_files(tmp_path, CLIP_LABELS, {name: format_clip_table("", row)})
    assert get_labels(list_with_stored_layout(tmp_path)) == CLIP_LABELS


def test_unknown_columns_are_named_by_options(tmp_path):
    table = format_clip_table("file,Klasse,Wer", "{n}.wav,{label},p{p}")
    write_files(tmp_path, CLIP_LABELS, {"list.csv": table})
    with pytest.raises(PipelineError, match=r"list\.csv: .*\(file, Klasse, Wer\).*--label-column"):
        list_dataset(tmp_path)
    with pytest.raises(PipelineError, match=r"--group-column is 'who', but .*: file, Klasse, Wer"):
        list_dataset(tmp_path, None, {"label_column": "Klasse", "group_column": "who"})
    listing = list_with_stored_layout(tmp_path, label_column="klasse", group_column="Wer")
    assert (get_labels(listing), len(get_groups(listing))) == (CLIP_LABELS, 4)


def test_column_that_contradicts_class_directories_needs_option(tmp_path):
    rows = "".join(
        f"{name},{('calm', 'angry')[n % 2]},p{n % 3}\n" for n, name in enumerate(CLASS_FILES)
    )
    write_files(tmp_path, CLASS_FILES, {"list.csv": f"file,emotion,speaker\n{rows}"})
    with pytest.raises(PipelineError, match=r"column emotion of list\.csv, or each file's dir"):
        list_dataset(tmp_path)
    by_column = list_with_stored_layout(tmp_path, label_column="emotion")
    by_path = list_with_stored_layout(tmp_path, label_pattern="([^/]+)/[^/]+$")
    assert set(get_labels(by_column).values()) == {"calm", "angry"}
    assert (set(get_labels(by_path).values()), len(get_groups(by_path))) == ({"bark", "bell"}, 3)


def test_damaged_edge_impulse_entry_costs_only_its_file(tmp_path):
    entries = [{"path": "a.1.wav"}, {"path": "b.1.wav", "label": {"type": "label", "label": "up"}}]
    write_files(tmp_path, ["a.1.wav", "b.1.wav"], {"info.labels": json.dumps({"files": entries})})
    listing = list_with_stored_layout(tmp_path)
    assert get_labels(listing) == {"b.1.wav": "up"}
    assert get_problems(listing) == ["info.labels: damaged row: entry 1: KeyError('label')"]


def test_sentences_that_do_not_repeat_are_no_labels(tmp_path):
    table = format_clip_table("client_id\tpath\tsentence", "p{p}\t{n}.wav\tSentence {n}.")
    with pytest.raises(PipelineError, match=r"cannot infer the files' labels.*--label-column"):
        list_dataset(write_files(tmp_path, CLIP_LABELS, {"validated.tsv": table}))


@pytest.mark.parametrize(("start_s", "is_whole"), [(0.75, True), (12, True), (0.25, False)])
def test_times_in_source_recording_leave_clips_whole(tmp_path, start_s, is_whole):
    end_s = start_s + (1 if is_whole else 0.5)
    header = "slice_file_name,fsID,start,end,classID,class"
    table = format_clip_table(header, "{n}.wav,{p},0,1,{code},{label}", range(6))
    table += format_clip_table("", f"{{n}}.wav,{{p}},{start_s},{end_s},{{code}},{{label}}", (6, 7))
    write_files(tmp_path, CLIP_LABELS, {"metadata/all.csv": table}, duration_s=1)
    listing = list_with_stored_layout(tmp_path)
    assert get_labels(listing) == CLIP_LABELS
    assert listing.catalog.recordings[-1].span_s == (None if is_whole else (0.25, 0.75))


@pytest.mark.parametrize(
    ("header", "times"),
    [("onset,offset", "2,3"), ("offset,duration", "2,1"), ("start_time_ms,end_time_ms", "2e3,3e3")],
)
def test_time_columns_give_same_span(tmp_path, header, times):
    table = f"filename,{header},event_label\nyard.wav,{times},bark\n"
    listing = list_with_stored_layout(write_files(tmp_path, ["yard.wav"], {"list.csv": table}))
    assert get_spans(listing) == [("yard.wav", (2, 3), "bark")]


@pytest.mark.parametrize(
    "texts",
    [
        {"train.csv": ("file,label", range(6)), "test.csv": ("file,label", (6, 7))},
        {"dev.csv": ("fname,labels", range(6)), "eval.csv": ("fname,labels", (6, 7))},
        {"meta.csv": ("file,label", range(8)), "setup/fold1_test.csv": ("file,x", (6, 7))},
        {
            "validated.tsv": ("path,sentence", range(8)),
            "train.tsv": ("path,sentence", range(6)),
            "test.tsv": ("path,sentence", (6, 7)),
        },
    ],
)
def test_manifests_named_after_splits_define_them(tmp_path, texts):
    texts = {
        name: format_clip_table(header, "{n}.wav,{label}", indices)
        for name, (header, indices) in texts.items()
    }
    texts["sample_submission.csv"] = texts["invalidated.tsv"] = "path,label\n0.wav,wrong\n"
    listing = list_with_stored_layout(write_files(tmp_path, CLIP_LABELS, texts))
    assert (get_labels(listing), get_problems(listing)) == (CLIP_LABELS, [])
    allowed = [recording.allowed for recording in listing.catalog.recordings]
    assert allowed == [("train", "validation")] * 6 + [("test",)] * 2


def test_audiofolder_has_manifest_in_each_split(tmp_path):
    texts = {
        f"data/{name}/metadata.csv": f"file_name,label\n0.wav,{name}ed\n"
        for name in ("train", "test")
    }
    write_files(tmp_path, ["data/train/0.wav", "data/test/0.wav"], texts)
    listing = list_with_stored_layout(tmp_path)
    assert get_labels(listing) == {"test/0.wav": "tested", "train/0.wav": "trained"}
    assert get_splits(listing) == {"test/0.wav": "test", "train/0.wav": "train"}


def test_tables_without_labels_give_groups_and_splits(tmp_path):
    speakers = "".join(f"{name},p{index % 3}\n" for index, name in enumerate(CLASS_FILES))
    texts = {"speakers.csv": f"file,speaker\n{speakers}", "testing_list.txt": "bark/bark0.wav\n"}
    listing = list_with_stored_layout(write_files(tmp_path, CLASS_FILES, texts))
    assert get_labels(listing) == {name: name[:4] for name in CLASS_FILES}
    assert get_groups(listing) == {"p0", "p1", "p2"}
    assert Counter(get_splits(listing).values()) == {"test": 1, "train": 5}


def test_file_with_several_labels_is_reported_and_skipped(tmp_path):
    table = format_clip_table("fname,labels", "{n},{label}", range(7)) + '7,"bark,bell"\n'
    listing = list_with_stored_layout(write_files(tmp_path, CLIP_LABELS, {"dev.csv": table}))
    assert get_problems(listing) == ["audio/7.wav: several labels: bark, bell"]
    assert len(get_labels(listing)) == 7
    write_files(tmp_path, texts={"dev.csv": format_clip_table("fname,labels", '{n},"{label},dog"')})
    with pytest.raises(PipelineError, match=r"8 files, .* several labels: bark, dog.*--label-col"):
        list_dataset(tmp_path)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a.wav,cat,soon,2", "'soon' is not a time"),
        ("a.wav,cat,3,2", "the span ends at 2, before its start at 3"),
        ("a.wav,cat,0,5,1,5", "6 values under 4 columns"),
        ("a.wav,,,", "expected a label under label"),
        ("a.wav,NA,,", "expected a label under label"),
        (",cat,,", "expected a file name"),
        ('a.wav,"cat,,', "not readable as CSV"),
        ("twin.wav,cat,,", "twin.wav could be x/twin.wav or y/twin.wav"),
    ],
)
def test_damaged_manifest_row_costs_only_that_row(tmp_path, row, cause):
    table = f'file,label,start,end\nb.wav,dog,,\n{row}\nc.wav,"cat",,\n'
    names = ["a.wav", "b.wav", "c.wav", "x/twin.wav", "y/twin.wav"]
    listing = list_with_stored_layout(write_files(tmp_path, names, {"list.csv": table}))
    assert get_labels(listing) == {"b.wav": "dog", "c.wav": "cat"}
    (problem,) = get_problems(listing)
    assert problem.startswith(f"list.csv: damaged row: line 3: {cause}")


def test_manifest_truncated_anywhere_gives_no_wrong_label(tmp_path):
    table = format_clip_table("file,label", "audio/{n}.wav,{label}")
    write_files(tmp_path, CLIP_LABELS)
    for length in range(table.index("audio/6"), len(table)):
        labels = get_labels(list_dataset(write_files(tmp_path, texts={"list.csv": table[:length]})))
        assert len(labels) >= 6
        assert labels.items() <= CLIP_LABELS.items()


def test_shuffled_columns_and_rows_give_same_labels(tmp_path):
    rng = np.random.default_rng(0)
    write_files(tmp_path, CLIP_LABELS)
    text = format_clip_table("id,file,label,speaker_name,note", "{p},{n}.wav,{label},p{p},x")
    header, *rows = np.array([line.split(",") for line in text.splitlines()])
    for delimiter in ",;\t|" * 3:
        lines = np.array([header, *rng.permutation(rows)])[:, rng.permutation(5)]
        write_files(tmp_path, texts={"list.csv": "\r\n".join(map(delimiter.join, lines))})
        listing = list_dataset(tmp_path)
        assert (get_labels(listing), len(get_groups(listing))) == (CLIP_LABELS, 4)


def test_background_directory_is_used_beside_manifest(tmp_path):
    table = format_clip_table("file,label", "{n}.wav,{label}") + "hum.wav,noise\n"
    write_files(tmp_path / "s", [*CLIP_LABELS, "audio/hum.wav"], {"list.csv": table})
    layouts = {"s": LayoutParams(**list_dataset(tmp_path / "s").layout)}
    write_files(tmp_path / "s", ["background/room.wav", "audio/unlisted.wav"])
    sources = {"s": SourceUsage(windows="auto", label_map={"noise": "background"})}
    data = DataParams(sensor=MICROPHONE, targets=["bark", "bell"], sources=sources)
    catalog = list_recordings(tmp_path, data, layouts)
    negatives = [item.file for item in catalog.recordings if item.label == "background"]
    assert negatives == ["audio/hum.wav", "background/room.wav"]
    assert catalog.skipped_counts == {"s: no label": 1}


def test_layout_of_earlier_release_keeps_its_groups(tmp_path):
    table = format_clip_table("file,label,speaker_name,session", "{n}.wav,{label},p{p},s{code}")
    write_files(tmp_path, CLIP_LABELS, {"list.csv": table})
    catalog = list_source(tmp_path, "", LayoutParams(manifest="list.csv"), "microphone")
    assert {recording.group for recording in catalog.recordings} == {"s0", "s1"}


# ---- Annotation files ----


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("annotations/yard.txt", "2.0\t3.0\tbark\n\\\t90\t400\n6\t7\tbell\n"),
        ("audio/Label Track.txt", "2\t3\tbark\n6\t7\tbell\n"),
        ("meta/yard.ann", "2.0\t3.0\tbark\n6.0\t7.0\tbell\n"),
        ("audio/yard.csv", "2.0,3.0,bark\n6.0,7.0,bell\n"),
        ("labels/yard.tsv", "onset\toffset\tevent_label\n2\t3\tbark\n6\t7\tbell\n"),
        (
            "tables/yard.Table.1.selections.txt",
            format_raven_table("Species\tAnnotation", "2\t3\tbark\tfaint", "6\t7\tbell\t"),
        ),
        (
            "audio/yard.Table.1.selections.txt",
            format_raven_table("Species\tAnnotation", "2\t3\t\tbark", "6\t7\t\tbell"),
        ),
        (
            "audio/yard.Table.1.selections.txt",
            format_raven_table("Begin File\tClass", "2\t3\told.wav\tbark", "6\t7\told.wav\tbell"),
        ),
        (
            "audio/yard.BirdNET.results.csv",
            "Start (s),End (s),Scientific name,Common name,Confidence\n"
            "2.0,3.0,Canis,bark,0.9\n6.0,7.0,Campana,bell,0.8\n",
        ),
        (
            "out/BirdNET_CombinedTable.csv",
            "Start (s),End (s),Scientific name,Common name,Confidence,File\n"
            "2,3,Canis,bark,0.9,D:\\field\\yard.wav\n6,7,Campana,bell,0.8,D:\\field\\yard.wav\n",
        ),
        (
            "BirdNET_Kaleidoscope.csv",
            "INDIR,FOLDER,IN FILE,OFFSET,DURATION,scientific_name,common_name,confidence\n"
            "/a,b,yard.wav,2,1,Canis,bark,0.9\n/a,b,yard.wav,6,1,Campana,bell,0.8\n",
        ),
        (
            "export.csv",
            format_csv(
                ["annotator", "audio", "id", "sound"], [1, UPLOAD_URL, 1, json.dumps(REGIONS)]
            ),
        ),
        (
            "export.json",
            json.dumps([{"audio": "/data/local-files/?d=my%20set/yard.wav", "sound": REGIONS}]),
        ),
        (
            "export.json",
            json.dumps(
                [
                    build_task(UPLOAD_URL, *REGIONS),
                    build_task(UPLOAD_URL, REGIONS[0] | {"end": 5}, was_cancelled=True),
                ],
                indent=2,
            ),
        ),
    ],
    ids=lambda value: value if len(value) < 40 and "\n" not in value else "",
)
def test_annotation_formats_give_same_events(tmp_path, name, text):
    listing = list_with_stored_layout(write_files(tmp_path, ["audio/yard.wav"], {name: text}))
    assert (get_spans(listing), get_problems(listing)) == (EVENTS, [])
    background = [span_s for _, span_s, _ in get_spans(listing, background=True)]
    assert background == [(0, 1.7), (3.3, 5.7), (7.3, inf)]


def test_label_studio_choices_label_whole_files(tmp_path):
    tasks = [
        build_task(f"s3://bucket/{n}.wav", {"choices": [label]})
        for n, label in enumerate(CLIP_LABELS.values())
    ]
    table = format_clip_table("annotation_id,audio,id,lead_time,topic", "1,{n}.wav,{p},2.5,{label}")
    for name, text in {"export.json": json.dumps(tasks), "export.csv": table}.items():
        directory = write_files(tmp_path / name, CLIP_LABELS, {name: text})
        assert get_labels(list_with_stored_layout(directory)) == CLIP_LABELS


def test_two_full_raven_columns_need_option(tmp_path):
    rows = "2\t3\tbark\tfaint", "6\t7\tbell\tfaint"
    write_files(
        tmp_path, ["yard.wav"], {"yard.txt": format_raven_table("Species\tAnnotation", *rows)}
    )
    with pytest.raises(PipelineError, match="Annotation or Species: choose with --label-column"):
        list_dataset(tmp_path)
    assert get_spans(list_with_stored_layout(tmp_path, label_column="Species")) == EVENTS


def test_raven_table_covers_several_files(tmp_path):
    rows = (
        "0.5\t1\tpond1.wav\t0.5\tfrog",
        "4\t4.5\tpond2.wav\t1\twren",
        "5.25\t6\tpond2.wav\t2.25\tfrog",
    )
    table = format_raven_table("Begin File\tFile Offset (s)\tSpecies", *rows)
    write_files(tmp_path, ["pond1.wav", "pond2.wav"], {"pond1.Table.1.selections.txt": table})
    assert get_spans(list_with_stored_layout(tmp_path)) == [
        ("pond1.wav", (0.35, 1.15), "frog"),
        ("pond2.wav", (0.85, 1.65), "wren"),
        ("pond2.wav", (2.1, 3.15), "frog"),
    ]
    write_files(tmp_path, texts={"pond1.Table.1.selections.txt": table.replace("File Offset", "X")})
    with pytest.raises(PipelineError, match=r"selections\.txt: .*the column File Offset"):
        list_dataset(tmp_path)


def test_birdnet_recording_without_detections_is_background(tmp_path):
    texts = {
        "owl.BirdNET.selection.table.txt": format_raven_table("Common Name", "0\t3\tTawny Owl"),
        "night.BirdNET.selection.table.txt": format_raven_table("Common Name", "0\t3\tnocall"),
        "rain.BirdNET.results.csv": "Start (s),End (s),Scientific name,Common name,Confidence\n",
    }
    listing = list_with_stored_layout(
        write_files(tmp_path, ["owl.wav", "night.wav", "rain.wav"], texts)
    )
    assert get_spans(listing) == [("owl.wav", (0, 3.15), "Tawny Owl")]
    assert get_spans(listing, background=True)[::2] == [
        (name, (0, inf), "background") for name in ("night.wav", "rain.wav")
    ]


def test_damaged_event_is_reported_and_is_not_background(tmp_path):
    text = "2\t3\tbark\n4.#\t5\tbark\n6\t7\tbell\n"
    listing = list_with_stored_layout(write_files(tmp_path, ["yard.wav"], {"yard.txt": text}))
    assert get_spans(listing) == EVENTS
    assert [span_s for _, span_s, _ in get_spans(listing, True)] == [(0, 1.7), (7.3, inf)]
    assert get_problems(listing)[0].startswith("yard.txt: damaged row: line 2: '4.#' is not a time")


def test_recordings_without_label_file_get_no_directory_name(tmp_path):
    names = ["marsh/yard.wav", "marsh/a.wav", "site2/b.wav", "owl/c.wav", "background/d.wav"]
    listing = list_with_stored_layout(
        write_files(tmp_path, names, {"marsh/yard.txt": "2\t3\tbark\n"})
    )
    assert set(get_labels(listing)) == {"marsh/yard.wav", "owl/c.wav", "background/d.wav"}
    layout = LayoutParams(**listing.layout)
    write_files(tmp_path, texts={"labels/b.txt": "2\t3\tbark\n"})
    recordings = list_source(tmp_path, "", layout, "microphone", ["marsh"]).recordings
    assert {("marsh/a.wav", "marsh"), ("site2/b.wav", "bark")} < {
        (i.file, i.label) for i in recordings
    }


# ---- Unused tables ----


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("notes.csv", "day,weather\n1,rain\n", "no column names the recordings"),
        ("list.csv", "file,quality\nbark0.wav,good\n", "name one with --label-column"),
        ("list.csv", "file,label\nlost.wav,bark\n", "such as 'lost.wav', and none exists"),
        ("list.csv", "file,label\nbark0.wav,é\n".encode("cp1252"), "save it as CSV UTF-8"),
        ("list.csv", "file,label\nbark0.wav,é\n".encode("utf-16"), "save it as CSV UTF-8"),
        ("labels [1].xlsx", "PK", "its format is not supported"),
        ("bark/bark0.TextGrid", "File type", "its format is not supported"),
        ("export.json", '[{"audio": "bark0.wav", "lab', "not valid JSON"),
        ("lost.txt", "2\t3\tbark\n", "does not start with a recording's"),
        ("bark/bark0.txt", format_raven_table("Call", "2\t3\tbark"), "--label-column"),
    ],
)
def test_unused_table_stops_new_until_it_is_excluded(tmp_path, name, text, cause):
    listing = list_dataset(write_files(tmp_path / "data", CLASS_FILES, {name: text}).parent)
    assert Counter(get_labels(listing).values()) == {"bark": 3, "bell": 3}
    with pytest.raises(PipelineError, match=cause) as error:
        require_used_tables(listing)
    assert str(error.value).startswith(f"cannot use data/{name}: ")
    pattern = str(error.value).rpartition("--exclude ")[2].strip("'")
    assert get_problems(list_with_stored_layout(tmp_path, exclude=[pattern])) == []


def test_notes_and_transcripts_are_no_tables(tmp_path):
    texts = {
        "README.txt": "Recorded in\n2019 2020 and later\nSee bark0.wav\nName, file, label\n",
        "bark/bark0.txt": "A dog barks twice.\n",
        "bark/notes.txt": "",
        "dataset_info.json": '{"name": "dogs"}',
    }
    listing = list_with_stored_layout(write_files(tmp_path, CLASS_FILES, texts))
    assert (len(get_labels(listing)), get_problems(listing)) == (6, [])
