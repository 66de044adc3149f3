"""`tinyml evaluate`, `detect` on directories, and `compare` across data, on one small project."""

import csv
import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import pipeline
from pipeline.cli.__main__ import app
from pipeline.common.errors import PipelineError
from pipeline.experiments.comparison import compare_revisions
from pipeline.experiments.formatting import format_comparison, render_comparison_page
from pipeline.project.evaluation.formatting import format_evaluation
from pipeline.project.evaluation.label_mapping import LabelMapper
from pipeline.project.evaluation.task import ExportedTask
from pipeline.schemas.manifest import Manifest
from pipeline.schemas.metrics import SplitMetrics
from support.paths import ROOT
from support.projects import Project
from support.tone_project import (
    build_task,
    create_tone_project,
    use_threads_for_audit,
    write_recordings,
    write_sound,
)

RECORDINGS_DIRECTORY = Path("data/raw/recordings")
GROUP_PATTERN = r"/([a-z]+\d+)_"


@pytest.fixture(scope="module", autouse=True)
def audit_in_threads():
    with use_threads_for_audit():
        yield


@pytest.fixture(scope="module")
def project(tmp_path_factory, audit_in_threads):
    return create_tone_project(tmp_path_factory.mktemp("tones") / "project")


@pytest.fixture
def clone(project, tmp_path):
    """The committed files only, and the compiled C to save time."""
    project.run("git", "clone", "--quiet", ".", tmp_path / "clone")
    shutil.copytree(project.root / "build/runtime", tmp_path / "clone/build/runtime")
    return Project(tmp_path / "clone")


def list_files(project, split):
    recordings = Manifest.load(project.root / "data/task/split.json").recordings
    return [Path(recording.file) for recording in recordings if recording.split == split]


def copy_recording(project, file, output_path):
    output_path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(project.root / RECORDINGS_DIRECTORY / file, output_path)


def run_command(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


def assert_equals_test_metrics(evaluation, project):
    assert evaluation.subset == "held_out"
    expected = pipeline.load_metrics("task", project.root).test
    assert SplitMetrics(**dict(evaluation)) == expected and expected.recall > 0.5
    assert (
        evaluation.confusion.counts == project.read_json("reports/task/details.json")["confusion"]
    )


def test_source_of_the_project_gives_its_test_metrics(project):
    evaluation = pipeline.evaluate_detector(
        "task", project.root / RECORDINGS_DIRECTORY, project.root
    )
    assert_equals_test_metrics(evaluation, project)
    assert evaluation.seen_files == {
        str(file): split for split in ("train", "validation") for file in list_files(project, split)
    }
    assert evaluation.other_subsets["seen"].recording_count == len(evaluation.seen_files) == 24


def test_clone_recognizes_renamed_files_in_a_zip(project, clone, tmp_path):
    files = [*list_files(project, "test"), list_files(project, "train")[0]]
    for index, file in enumerate(files):
        copy_recording(project, file, tmp_path / "new" / file.parent / f"{index}.wav")
    zip_path = shutil.make_archive(tmp_path / "new", "zip", tmp_path / "new")
    evaluation = pipeline.evaluate_detector("task", zip_path, clone.root)
    assert_equals_test_metrics(evaluation, project)
    assert evaluation.seen_files == {f"{files[-1].parent}/6.wav": "train"}


def test_command_reports_each_subset_and_writes_the_table(project, clone, tmp_path, monkeypatch):
    directory = write_recordings(tmp_path / "new", ["guest1", "guest2"], seed=1)
    trained = next(file for file in list_files(project, "train") if file.parent.name == "low")
    rng = np.random.default_rng(0)
    write_sound(directory / "high" / trained.name, rng, 1, 2000)
    copy_recording(project, trained, directory / "low/copy1_1.wav")
    write_sound(directory / "=traffic/guest3_1.wav", rng, 4, 500)
    (directory / "low/guest4_1.wav").write_text("not audio")
    monkeypatch.chdir(clone.root)

    output = run_command("evaluate", "task", directory, "--group", GROUP_PATTERN, "--json")
    result = json.loads(output.stdout)
    with Path(result["table"]).open(encoding="utf-8") as file:
        rows = {row["file"]: row for row in csv.DictReader(file)}
    assert (result["recall"], result["recording_count"], result["group_count"]) == (1, 7, 3)
    assert result["negative_hours"] == round(12 / 3600, 3)
    assert result["classes_by_label"]["=traffic"] == ["background"]
    assert "scored as negatives: '=traffic'" in output.stderr
    assert result["false_alarms"] == int(rows["'=traffic/guest3_1.wav"]["false_alarm_count"]) > 0
    assert [*result["other_subsets"]] == ["same_group", "seen"]
    assert Path(result["table"]).is_relative_to("build") and len(rows) == 10
    assert [
        (rows[file]["predicted"], rows[file]["subset"], rows[file]["content_in"])
        for file in ("low/guest1_1.wav", f"high/{trained.name}", "low/copy1_1.wav")
    ] == [("low", "held_out", ""), ("high", "same_group", ""), ("low", "seen", "train")]
    assert rows["low/guest4_1.wav"]["problem"] and "low/guest4_1.wav" in output.stderr
    text = run_command("evaluate", "task", directory, "--group", GROUP_PATTERN).stdout
    assert "trained on 1 file: low/copy1_1.wav" in text and "Held out: 7 recordings" in text


@pytest.mark.parametrize("is_flat", [False, True])
@pytest.mark.parametrize("label", ["low", "background"])
def test_single_class_is_scored(project, tmp_path, label, is_flat):
    directory = write_recordings(tmp_path / "new", ["guest1", "guest2", "guest3"], 2, [label])
    path = directory / label if is_flat else directory
    result = pipeline.evaluate_detector("task", path, project.root)
    expected = (1, 0, 0) if label == "low" else (None, 0, round(12 / 3600, 3))
    assert (result.recall, result.false_alarms, result.negative_hours) == expected
    assert result.confusion.actual == [label] and not result.warnings
    assert "not measured" in "".join(format_evaluation(result))


def test_class_directory_outranks_a_word_in_file_names(project, tmp_path):
    rng = np.random.default_rng(5)
    for name in ("low_hum_1", "low_hum_2", "fan_room_1", "fan_room_2"):
        write_sound(tmp_path / f"background/{name}.wav", rng, 2)
    result = pipeline.evaluate_detector("task", tmp_path / "background", project.root)
    assert result.classes_by_label == {"background": ["background"]}


def test_wildcard_gives_a_class_to_files_without_labels(project, tmp_path):
    write_sound(tmp_path / "take.wav", np.random.default_rng(6), 1, 500)
    with pytest.raises(PipelineError, match="--label-map"):
        pipeline.evaluate_detector("task", tmp_path, project.root)
    result = pipeline.evaluate_detector("task", tmp_path, project.root, label_map={"*": "low"})
    assert result.recall == 1


def test_training_files_alone_are_not_called_held_out(project, tmp_path):
    for file in list_files(project, "validation"):
        copy_recording(project, file, tmp_path / file)
    result = pipeline.evaluate_detector("task", tmp_path, project.root)
    assert result.subset == "seen" and "No recording is held out" in result.warnings[0]
    assert "Held out" not in "".join(format_evaluation(result))


def test_earlier_release_says_what_it_cannot_know(project, clone, tmp_path):
    groups = clone.read_json("models/task/groups.json")
    del groups["digests"]
    (clone.root / "models/task/groups.json").write_text(json.dumps(groups))
    trained = list_files(project, "train")[0]
    for file in (trained, trained.with_name("renamed.wav")):
        copy_recording(
            project, list_files(project, "train")[file == trained], tmp_path / "new" / file
        )
    result = pipeline.evaluate_detector("task", tmp_path / "new", clone.root, group=GROUP_PATTERN)
    assert (result.subset, [*result.other_subsets]) == ("unverified", ["same_group"])
    assert "no digests" in result.warnings[0]


def test_split_that_ran_after_training_is_reported(clone, tmp_path):
    tflite_path = "models/task/model.tflite"
    md5 = hashlib.md5((clone.root / tflite_path).read_bytes()).hexdigest()
    stages = {
        "split@task": {"outs": [{"path": "split.json", "md5": "new"}]},
        "train@task": {
            "deps": [{"path": "split.json", "md5": "old"}],
            "outs": [{"path": tflite_path, "md5": md5}],
        },
    }
    (clone.root / "dvc.lock").write_text(json.dumps({"stages": stages}))
    directory = write_recordings(tmp_path / "new", ["guest1"], seed=7)
    result = pipeline.evaluate_detector("task", directory, clone.root)
    assert result.subset == "unverified"
    assert "train@task has not run since split@task did" in result.warnings[0]


def test_model_that_was_not_exported_is_rejected(clone, tmp_path):
    decision = clone.read_json("models/task/decision.json")
    decision["rule"]["thresholds"][0] -= 1
    (clone.root / "models/task/decision.json").write_text(json.dumps(decision))
    with pytest.raises(PipelineError, match="is not the export of"):
        pipeline.evaluate_detector("task", tmp_path, clone.root)


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (["cat", "dog"], {}, "none of the labels .'cat', 'dog'."),
        (["lows", "high"], {}, "may mean 'low'"),
        (["positive", "negative"], {}, "'positive' is no class"),
        (["low"], {"label_map": {"low": "lwo"}}, "expected one of low, high, background"),
    ],
)
def test_mistaken_labels_are_rejected(project, tmp_path, labels, options, message):
    write_recordings(tmp_path, ["guest1"], 3, labels)
    with pytest.raises(PipelineError, match=message):
        pipeline.evaluate_detector("task", tmp_path, project.root, **options)


def test_table_is_not_written_into_the_dataset(project, tmp_path):
    with pytest.raises(PipelineError, match="is inside"):
        pipeline.evaluate_detector("task", tmp_path, project.root, output_path=tmp_path / "a.csv")


def test_labels_map_to_classes_as_documented():
    mapper = LabelMapper(ExportedTask.load("kws", ROOT), {"ja": "yes", "nein": "negative"})
    expected = {"YES": "yes", "ja": "yes", "nein": "(negative)", "noise": "noise", "go": "unknown"}
    expected |= {"002 - Rain": "noise", "background": "(negative)", "piano": None}
    assert {label: mapper.find_class(label, None) for label in expected} == expected
    assert mapper.find_class("1089", "librispeech") == "unknown"
    assert mapper.resolve_unmatched(["now", "piano"], {"yes"}) == "(negative)"


def write_still_table(
    path, seed, header="ax (m/s2),ay (m/s2),az (m/s2),gx (dps),gy (dps),gz (dps)"
):
    path.parent.mkdir(parents=True, exist_ok=True)
    values = np.random.default_rng(seed).normal([0, 0, 9.81, 0, 0, 0], 0.01, (500, 6))
    np.savetxt(path, values, "%.3f", ",", header=header, comments="")


def test_task_without_negatives_scores_tables_with_options(tmp_path):
    for seed, label in enumerate(["idle", "lift", "background", "walking"]):
        write_still_table(tmp_path / label / "1.csv", seed)
    result = pipeline.evaluate_detector("motion", tmp_path, ROOT, rate_hz=50)
    assert {name: item.recall for name, item in result.recall_by_class.items()} == {
        "idle": 1,
        "lift": 0,
    }
    assert (result.recall, result.false_alarms, result.classes_by_label["walking"]) == (0.5, 1, [])
    with pytest.raises(PipelineError, match="--rate-hz"):
        pipeline.evaluate_detector("motion", tmp_path, ROOT)


def test_detect_reads_directories_in_sorted_order_with_options(tmp_path):
    files = ["a/deep/1.csv", "a/z.csv", "b.csv"]
    for seed, file in enumerate(files):
        write_still_table(tmp_path / file, seed, header="")
    (tmp_path / "README.md").write_text("Notes")
    (tmp_path / "labels.csv").write_text("file,label\nb.csv,idle\n")
    lines = (tmp_path / "b.csv").read_text().splitlines()
    (tmp_path / "b.csv").write_text("\n".join([*lines[:99], "0.1,?", *lines[100:], ""]))
    columns = "acc_x,acc_y,acc_z,gyro_x,gyro_y,gyro_z"
    options = ["--rate-hz", 100, "--columns", columns, "--units", "m/s2,deg/s", "--json"]
    output = run_command("detect", "motion", tmp_path, *options)
    results = [*map(json.loads, output.stdout.splitlines())]
    assert [result["file"] for result in results] == [str(tmp_path / file) for file in files]
    assert {(round(item["seconds"]), item["events"][0]["label"]) for item in results} == {
        (5, "idle")
    }
    assert output.exit_code == 0 and "b.csv: damaged row: line 100" in output.stderr
    output = run_command("detect", "kws", tmp_path)
    assert output.exit_code == 1 and "has no audio files" in output.stderr


def test_detect_reads_json_recordings_and_continues_after_an_error(tmp_path):
    sensors = [{"name": f"acc{axis}", "units": "m/s2"} for axis in "XYZ"]
    sensors += [{"name": f"gyr{axis}", "units": "deg/s"} for axis in "XYZ"]
    values = np.random.default_rng(0).normal([0, 0, 9.81, 0, 0, 0], 0.01, (250, 6)).tolist()
    payload = {"interval_ms": 20, "sensors": sensors, "values": values}
    (tmp_path / "a.csv").write_text("")
    (tmp_path / "b.json").write_text(json.dumps({"payload": payload}))
    output = run_command("detect", "motion", tmp_path)
    assert output.exit_code == 1 and "a.csv" in output.stderr
    assert "b.json: 5 s, 1 event" in output.stdout


@pytest.fixture(scope="module")
def retrained(project, tmp_path_factory):
    """The project after its user added recordings of beeps to the background, and rebuilt it."""
    retrained = project.copy(tmp_path_factory.mktemp("retrained") / "project")
    rng = np.random.default_rng(4)
    for index in range(20):
        path = retrained.root / RECORDINGS_DIRECTORY / f"background/room{index}_1.wav"
        write_sound(path, rng, 8, [640, 2400][index % 2])
    build_task(retrained)
    return retrained


def get_output(comparison):
    return " ".join(" ".join(format_comparison(comparison)).split())


def test_compare_scores_old_model_on_the_added_background(retrained, monkeypatch):
    monkeypatch.chdir(retrained.root)
    stored = json.loads(retrained.run("git", "show", "HEAD~:reports/task/metrics.json").stdout)
    assert stored["validation"]["false_alarms_per_hour"] == 0
    comparison = compare_revisions(["HEAD~", "HEAD"])
    new, old = comparison.tasks["task"].runs
    assert (new.name, new.efficient, old.name, old.efficient) == ("HEAD", True, "HEAD~", False)
    assert old.validation.false_alarms_per_hour > 2 * new.validation.false_alarms_per_hour
    assert new.validation == pipeline.load_metrics("task").validation
    assert new.tests["false_alarms_per_hour"].difference < 0
    recording_count = len(list_files(retrained, "validation"))
    for text in (get_output(comparison), render_comparison_page(comparison)):
        assert f"scored on the same {recording_count} current recordings" in text

    monkeypatch.setattr("pipeline.experiments.rescoring._score_model", None)
    assert compare_revisions(["HEAD~", "HEAD"]) == comparison


@pytest.mark.parametrize("has_digests", [True, False])
def test_compare_excludes_groups_that_any_model_trained_on(
    retrained, tmp_path, monkeypatch, has_digests
):
    copy = retrained.copy(tmp_path / "copy")
    monkeypatch.chdir(copy.root)
    groups = copy.read_json("models/task/groups.json")
    splits = groups["digests"]["recordings"]
    speakers = [group for group in splits["validation"] if group.startswith("speaker")]

    def compare_after_training_on(group):
        groups["splits"][group] = "train"
        splits["train"][f"renamed{group}"] = splits["validation"].pop(group)
        stored = groups if has_digests else groups | {"digests": None}
        Path("models/task/groups.json").write_text(json.dumps(stored))
        return compare_revisions(["HEAD~"]).tasks["task"]

    group_count = len(splits["validation"])
    assert compare_after_training_on(speakers[0]).common_data.group_count == group_count - 1
    task = compare_after_training_on(speakers[1])
    assert "has a target" in task.unranked_reason
    assert not any(row.rank or row.efficient or row.tests for row in task.runs)


@pytest.mark.exhaustive
def test_compare_handles_other_classes_and_another_sample_rate(retrained, tmp_path, monkeypatch):
    copy = retrained.copy(tmp_path / "copy")
    monkeypatch.chdir(copy.root)
    copy.set_params(
        {
            "task.data.sensor.rate_hz": 8000,
            "task.frontend.high_hz": 3800,
            "task.data.targets": ["high"],
            "task.data.sources.recordings.negative_class": "other",
        }
    )
    build_task(copy)
    task = compare_revisions(["HEAD~2", "HEAD~", "HEAD"]).tasks["task"]
    assert task.common_data.omitted_targets == ["low"]
    assert task.runs[-1].name == "HEAD~2"
    assert {(row.validation.recall, row.validation.negative_hours) for row in task.runs} == {
        (1, task.runs[0].validation.negative_hours)
    }
