"""What `tinyml check` and `tinyml new` infer from datasets in the layouts that users have."""

import json
import shutil
import unicodedata
from itertools import product

import cbor2
import numpy as np
import pytest
import soundfile
from scipy.signal import lfilter

from pipeline.common.errors import PipelineError
from pipeline.datasets.splits.group_assignment import assign_splits
from pipeline.params.task import SplitParams, load_params
from pipeline.project.audit.dataset_inspection import inspect_dataset
from pipeline.project.audit.layout_detection import open_dataset
from pipeline.project.audit.report import audit_dataset, format_report, generate_recommendations
from pipeline.project.creation import create_project
from support.projects import Project

SPEAKERS = ["anna", "bo", "chen", "dévi", "eli"]
SPLIT_PARAMS = SplitParams(validation=0.2, test=0.2, seed=0)
GRAVITY_VECTOR = np.array([0, 0, 9.8])
RAVEN_HEADER = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tAnnotation\n"


def generate_noise(seed, duration_s=1.0):
    """Return noise whose spectrum and level depend on `seed`."""
    rng = np.random.default_rng(seed)
    poles = 0.9 * np.exp(1j * rng.uniform(0.05, 1.4, 3))
    denominator = np.poly([*poles, *poles.conj()]).real
    noise = lfilter([1], denominator, rng.normal(size=round(16000 * duration_s)))
    return noise / noise.std() * 10 ** rng.uniform(-2.3, -0.9)


def write_dataset(directory, files):
    """Write a dict of samples, text or bytes by name, or distinct noise for a list of names."""
    if not isinstance(files, dict):
        files = {name: generate_noise(list(name.encode())) for name in files}
    for name, content in files.items():
        (path := directory / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            soundfile.write(path, content, 16000)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return directory


def format_motion_table(values):
    rows = (",".join(map(str, [20 * index, *row])) for index, row in enumerate(values.round(3)))
    return "\n".join(["time,ax,ay,az", *rows])


def list_clip_names(speakers, words=("yes", "no"), prefix=""):
    clips = product(words, speakers, "123")
    return [f"{prefix}{word}/{speaker}_{number}.wav" for word, speaker, number in clips]


def get_labels_and_groups(inspection):
    recordings = inspection.manifest.recordings
    return {recording.name: (recording.label, recording.group) for recording in recordings}


def count_splits_per_origin(directory, origins_by_file):
    """Return the distinct numbers of splits that the clips of one source recording are in."""
    manifest, _ = assign_splits(inspect_dataset(directory).manifest, SPLIT_PARAMS, None)
    splits_by_origin = {origin: set() for origin in origins_by_file.values()}
    for recording in manifest.recordings:
        splits_by_origin[origins_by_file[recording.file]].add(recording.split)
    return {len(splits) for splits in splits_by_origin.values()}


LEAKING_FILES = list_clip_names(SPEAKERS, prefix="train/") + [
    f"test/yes/{speaker}_9.wav" for speaker in SPEAKERS
]


def test_macos_zip_with_wrapper_directory_matches_plain_directory(tmp_path):
    clips = product(["café", "thé"], SPEAKERS, "12")
    files = [f"{word}/{speaker} {number}.wav" for word, speaker, number in clips]
    expected = get_labels_and_groups(inspect_dataset(write_dataset(tmp_path / "plain", files)))
    contents = {"my data/.DS_Store": "x", "my data/._anna 1.wav": "x"}
    for name in files:
        decomposed_name = unicodedata.normalize("NFD", f"my data/{name}")
        contents[decomposed_name] = (tmp_path / "plain" / name).read_bytes()
        contents[f"__MACOSX/{decomposed_name}"] = "x"
    shutil.make_archive(tmp_path / "archive", "zip", write_dataset(tmp_path / "mac", contents))
    with open_dataset(tmp_path / "archive.zip") as directory:
        inspection = inspect_dataset(directory)
    assert sorted(get_labels_and_groups(inspection).values()) == sorted(expected.values())
    assert (inspection.audit.classes, inspection.audit.problems) == ({"café": 10, "thé": 10}, [])


def test_audit_dataset_accepts_directory_or_zip_as_str_or_path(tmp_path):
    directory = write_dataset(tmp_path / "dataset", list_clip_names(SPEAKERS[:2]))
    archive_name = shutil.make_archive(tmp_path / "archive", "zip", directory)
    expected = audit_dataset(directory)
    assert expected["classes"] == {"no": 6, "yes": 6}
    assert expected["amounts"]["yes"]["groups"] == 2
    assert audit_dataset(str(directory)) == audit_dataset(archive_name) == expected
    assert all(f"`{key}`" in audit_dataset.__doc__ for key in expected)
    with pytest.raises(PipelineError, match=r"no directory or zip file at .*missing"):
        audit_dataset(tmp_path / "missing")


@pytest.mark.parametrize(
    "text",
    [
        "file,label,group,start,end\nlong/A.wav,cat,ann,0.5,1.5\nlong/A.wav,dog,bo,2,\nb.wav,dog,,,\n",
        "\ufeffMy list\r\n\r\nSpeaker;File name;Class;Start (s);End (s)\r\n"
        "ann;C:\\data\\long\\a.WAV;cat;0,5;1,5\r\n"
        ";;;;\r\nbo;A;dog;0:02;\r\n;./b.wav; dog \r\n",
        'path\tlabel\tsubject\tstart_ms\tend_ms\nA.wav\t"cat"\tAnn\t500\t1500\nA.wav\tdog\tbo\t2000\t4000\nb\tdog',
    ],
)
def test_manifest_dialects_give_same_recordings(tmp_path, text):
    sounds = {
        "long/A.wav": generate_noise(0, 4),
        "b.wav": generate_noise(1),
        "c.wav": generate_noise(2),
    }
    inspection = inspect_dataset(write_dataset(tmp_path, sounds | {"list.csv": text}))
    assert get_labels_and_groups(inspection) == {
        "b.wav": ("dog", "b.wav"),
        "long/A.wav at 0.5 s": ("cat", "ann"),
        "long/A.wav at 2 s": ("dog", "bo"),
    }
    assert [recording.seconds for recording in inspection.manifest.recordings] == [1, 1, 2]
    assert inspection.audit.left_out == {"no label": 1}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("dawn.txt", "2.0\t3.0\tgreat tit\n\\\t900\t4000\n6.5\t6.5\twren\n"),
        ("dawn_labels.txt", "\ufeff2,000\t3,000\tgreat tit\r\n\r\n6,5\t6,5\twren"),
        (
            "dawn.Table.1.selections.txt",
            f"{RAVEN_HEADER}1\tWaveform 1\t1\t2.0\t3.0\t900\tgreat tit\n"
            "1\tSpectrogram 1\t1\t2.0\t3.0\t900\tgreat tit\n"
            "2\tSpectrogram 1\t1\t6.5\t6.5\t900\twren\n",
        ),
    ],
)
def test_label_file_segments_long_recording(tmp_path, name, text):
    files = {"dawn.wav": generate_noise(0, 10), name: text, "dusk.wav": generate_noise(1)}
    inspection = inspect_dataset(write_dataset(tmp_path, files))
    segments = inspection.manifest.recordings
    assert sorted((segment.span_s, segment.label, segment.group) for segment in segments) == [
        ((0, 1.7), "background", "dawn.wav"),
        ((1.85, 3.15), "great tit", "dawn.wav"),
        ((3.3, 5.85), "background", "dawn.wav"),
        ((6, 7), "wren", "dawn.wav"),
        ((7.15, 10), "background", "dawn.wav"),
    ]
    assert inspection.audit.left_out == {"no label": 1}


def test_short_remainder_after_last_event_is_no_background(tmp_path):
    files = {
        "audio/street.wav": generate_noise(0, 3),
        "labels/street.txt": "0.5\t1\thorn\n2\t2.5\tsiren\n",
    }
    assert inspect_dataset(write_dataset(tmp_path, files)).audit.classes == {"horn": 1, "siren": 1}


def test_edge_impulse_label_file_overrides_file_names(tmp_path):
    def encode_recording(seed):
        values = (np.random.default_rng(seed).normal(0, 1, (250, 3)) + GRAVITY_VECTOR).tolist()
        sensors = [{"name": f"acc{axis}", "units": "m/s2"} for axis in "XYZ"]
        return cbor2.dumps({"payload": {"interval_ms": 16, "sensors": sensors, "values": values}})

    segments = [
        {"label": "sit", "startIndex": 0, "endIndex": 124},
        {"label": "run", "startIndex": 125, "endIndex": 249},
    ]
    entries = [
        {
            "path": "training/old.1.cbor",
            "category": "training",
            "label": {"type": "label", "label": "run"},
            "metadata": {"Subject": "Bo"},
        },
        {
            "path": "testing/both.1.cbor",
            "category": "testing",
            "label": {"type": "multi-label", "labels": segments},
        },
        {
            "path": "testing/lost.1.cbor",
            "category": "testing",
            "label": {"type": "label", "label": "sit"},
        },
    ]
    files = {entry["path"]: encode_recording(seed) for seed, entry in enumerate(entries[:2])}
    files["info.labels"] = json.dumps({"files": entries})
    inspection = inspect_dataset(write_dataset(tmp_path, files))
    assert [
        (recording.name, recording.label, recording.group, recording.allowed[0])
        for recording in inspection.manifest.recordings
    ] == [
        ("testing/both.1.cbor at 0 s", "sit", "testing/both.1.cbor", "test"),
        ("testing/both.1.cbor at 2 s", "run", "testing/both.1.cbor", "test"),
        ("training/old.1.cbor", "run", "bo", "train"),
    ]
    assert [(problem.file, problem.reason) for problem in inspection.audit.problems] == [
        ("testing/lost.1.cbor", "listed, but missing")
    ]
    assert inspection.sensor.gyro_range_dps == 0


@pytest.mark.parametrize(
    ("hop_s", "is_shuffled"), [(1, False), (0.6, True)], ids=["numbered", "overlapping"]
)
def test_audio_clips_from_one_recording_stay_in_one_split(tmp_path, hop_s, is_shuffled):
    numbers = iter(np.random.default_rng(0).permutation(999) if is_shuffled else range(999))
    # For overlapping clips, the level varies so that only the overlap can link them.
    envelope, origins = np.repeat(0.2 ** (np.arange(20) % 3 * is_shuffled), 6400), {}
    for label, seed in product("ab", range(7)):
        signal = generate_noise([seed, ord(label)], 8) * envelope
        for start in range(0, len(signal) - 15999, round(16000 * hop_s)):
            origins[name := f"{label}/{next(numbers)}.wav"] = label, seed
            write_dataset(tmp_path, {name: signal[start : start + 16000]})
    assert count_splits_per_origin(tmp_path, origins) == {1}


def test_motion_clips_from_one_recording_stay_in_one_split(tmp_path):
    rng, origins = np.random.default_rng(0), {}
    for label, seed in product("ab", range(6)):
        motion = lfilter([0.02], [1, -1.8, 0.82], rng.normal(0, 8, (700, 3)), axis=0)[100:]
        for clip in np.split(motion + GRAVITY_VECTOR, 6):
            origins[name := f"{label}/{len(origins)}.csv"] = label, seed
            write_dataset(tmp_path, {name: format_motion_table(clip)})
    assert count_splits_per_origin(tmp_path, origins) == {1}


def test_check_reports_each_problem_and_changes_no_file(tmp_path):
    clips = product(["up", "go"], SPEAKERS[:4], "12")
    files = [f"train/{word}/{speaker}_{number}.wav" for word, speaker, number in clips]
    files += ["test/up/eli_1.wav", "test/go/anna_7.wav"]
    directory = write_dataset(tmp_path / "my data", files)
    defects = {
        "empty": b"",
        "cut": (directory / files[2]).read_bytes()[:20000],
        "loud": 0.99999 * np.sign(generate_noise(1)),
        "late": generate_noise(2) * np.repeat([0.001, 1], 8000),
    }
    write_dataset(directory, {f"train/up/bo_{name}.wav": defects[name] for name in defects})
    original_contents = {path: path.read_bytes() for path in directory.rglob("*.wav")}

    report = json.loads(Project(tmp_path).run("tinyml", "check", "my data", "--json").stdout)
    assert report == audit_dataset(directory)
    assert (report["files"], report["classes"]) == (22, {"go": 9, "up": 12})
    assert report["duplicates"] == [["train/up/bo_1.wav", "train/up/bo_cut.wav"]]
    assert {problem["file"][6:]: problem["reason"][:12] for problem in report["problems"]} == {
        "up/bo_empty.wav": "the file is ",
        "up/bo_cut.wav": "truncated: i",
        "up/bo_late.wav": "cut off: its",
        "up/bo_loud.wav": "clipped: 100",
        **{f"{word}/anna_{number}.wav": "leak: it has" for word in ("up", "go") for number in "12"},
    }
    assert "named background" in Project(tmp_path).run("tinyml", "check", "my data").stdout
    assert {path: path.read_bytes() for path in directory.rglob("*.wav")} == original_contents


def test_recommendations_identify_single_session(tmp_path):
    clips = np.split(generate_noise(0, 60), 60)
    files = {f"{'ab'[index // 30]}/{index}.wav": clip for index, clip in enumerate(clips)}
    messages = generate_recommendations(inspect_dataset(write_dataset(tmp_path, files)))
    assert any("a, b seem to be from one session" in message for message in messages)


def test_report_aligns_columns_with_wide_characters(tmp_path):
    files = [f"{label}/{index}.wav" for label in ("布谷鸟", "cuckoo") for index in range(3)]
    lines = format_report(inspect_dataset(write_dataset(tmp_path, files)))
    rows = [line for line in lines if line.startswith(("布", "cuckoo "))]
    assert [row.index("3") for row in rows[:2]] == [17, 14]


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        (
            list_clip_names(SPEAKERS[:2]) + list_clip_names(SPEAKERS, ["up"]),
            {},
            r"only 2 group.*--group file",
        ),
        (LEAKING_FILES, {}, "--resplit"),
        (list_clip_names(SPEAKERS, ["noise"]), {}, "too few classes"),
        (["a.wav", "b.wav", "c.wav"], {}, "cannot infer the files' labels"),
        ({"notes.txt": "hello"}, {}, "found no audio files"),
        ({"a/1.csv": "t,x,y,z"}, {}, "try --motion"),
        (list_clip_names(SPEAKERS), {"task": "My task"}, "--task is 'My task', expected"),
        (list_clip_names(SPEAKERS), {"group": "("}, "regular expression"),
    ],
)
def test_create_project_error_gives_remedy_and_creates_nothing(tmp_path, files, options, message):
    with pytest.raises(PipelineError, match=message):
        create_project(tmp_path / "new", audio=write_dataset(tmp_path / "data", files), **options)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("files", "options"),
    [
        (list_clip_names(SPEAKERS[:2]), {"group": "file"}),
        (LEAKING_FILES, {"resplit": True}),
        ([f"doorbell/clip {index}.wav" for index in range(15)], {}),
    ],
)
def test_create_project_succeeds_with_suggested_option(tmp_path, files, options):
    create_project(tmp_path / "new", audio=write_dataset(tmp_path / "data", files), **options)
    project = Project(tmp_path / "new")
    for stage in ("sources sound", "check sound", "split sound"):
        project.run("tinyml", "stage", *stage.split())
    assert project.read_json("reports/sound/data.json")["classes"]["background"]


def test_predefined_test_split_is_kept_and_leaking_groups_are_dropped(tmp_path):
    words = ["yes", "no", "Noise"]
    test_files = [*list_clip_names(["zed"], words, "testing/"), "testing/yes/anna_9.wav"]
    files = list_clip_names([*SPEAKERS, "fay", "gus"], words, "training/") + test_files
    create_project(tmp_path / "new", audio=write_dataset(tmp_path / "data", files), task="door")
    project = Project(tmp_path / "new")
    for stage in ("check", "split"):
        project.run("tinyml", "stage", stage, "door")
    records = project.read_json("data/door/split.json")["recordings"]
    assert {record["file"] for record in records if record["split"] == "test"} == set(test_files)
    other_groups = {record["group"] for record in records if record["split"] != "test"}
    assert other_groups == {"bo", "chen", "devi", "eli", "fay", "gus"}
    task = load_params(project.root / "params.yaml").get_task("door")
    assert task.data.classes == ["no", "yes", "background"]


@pytest.mark.parametrize(("axes", "expected"), [((0, 1), True), ((0, 2), False)])
def test_orientation_is_included_only_if_it_separates_classes(tmp_path, axes, expected):
    rng = np.random.default_rng(0)
    for axis, person in product(axes, range(10)):
        values = rng.normal(0, 0.2, (200, 3)) + GRAVITY_VECTOR
        amplitude, frequency = rng.uniform(2, 4), rng.uniform(0.15, 0.3)
        values[:, axis] += amplitude * np.sin(np.arange(200) * frequency + person)
        name = f"along{axis}/person{person}.csv"
        write_dataset(tmp_path / "data", {name: format_motion_table(values)})
    create_project(tmp_path / "new", motion=tmp_path / "data")
    task = load_params(tmp_path / "new/params.yaml").get_task("motion")
    assert (task.frontend.include_orientation, task.prepare.rotate) == (expected, not expected)
