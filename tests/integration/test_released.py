"""What each release stored still opens. tests/released/ holds those files as they were."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from pipeline.common.errors import PipelineError
from pipeline.common.files import write_file
from pipeline.export.exporter import export_task
from pipeline.params.language import load_language_params
from pipeline.params.migrations import migrate_params
from pipeline.params.task import load_params
from pipeline.project.presets import LANGUAGE_PRESET_PATHS
from pipeline.project.upgrade import upgrade_project
from pipeline.runtime.detector import load_detector
from pipeline.schemas.manifest import GroupAssignment
from support.paths import ROOT
from support.projects import Project

RELEASED = ROOT / "tests/released"
STILL = np.tile(np.int16([0, 1000, 0, 0, 0, 0]), (300, 1))


def read_files(directory, pattern="**/*"):
    paths = (path for path in directory.glob(pattern) if path.is_file())
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Made and built at ac5043e by `tinyml new`. It has comments, a table and added recordings."""
    shutil.unpack_archive(RELEASED / "ac5043e.tar.xz", tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    project = Project(tmp_path)
    project.run("git", "init")
    project.commit()
    return project


def test_upgrade_keeps_comments_recordings_and_split_assignments(project):
    recordings, before = read_files(project.root, "data/raw/**/*"), Path("params.yaml").read_text()
    groups, table = (
        project.read_json("models/box/groups.json"),
        Path("sources/people.csv").read_text(),
    )
    assert "tinyml upgrade" in project.run("dvc", "repro", fails=True).stderr

    changed = json.loads(project.run("tinyml", "upgrade", "--json").stdout)["changed"]
    assert {"params.yaml", "dvc.yaml", "data/sources/people.csv", ".gitignore"} <= set(changed)
    after = Path("params.yaml").read_text()
    (lost,) = set(re.findall("#.*", before)) - set(re.findall("#.*", after))
    assert "a lone source twice" in lost
    assert "    # Ten epochs gained nothing.\n    epochs: 2\n" in after
    assert "    kernel_size: 3\n" in after
    assert Path("data/sources/people.csv").read_text() == table
    assert "/notes/" in Path(".gitignore").read_text()
    assert upgrade_project(project.root) == []

    project.run("tinyml", "headers")
    assert [event.label for event in load_detector("box").runtime.detect_events([STILL])[0]] == [
        "idle"
    ]
    assert "split@box" in project.reproduce("split@box")
    project.run("dvc", "checkout", "--force", "split@box")
    assert project.read_json("models/box/groups.json").items() >= groups.items()
    assert read_files(project.root, "data/raw/**/*") == recordings
    project.commit()
    tracked = project.run("git", "ls-files", "data").stdout
    assert tracked == "data/sources/people.csv\n"

    comparison = json.loads(
        project.run("tinyml", "compare", "HEAD~", "HEAD", "--all", "--json").stdout
    )
    assert not [run["changed"] for run in comparison["tasks"]["box"]["runs"] if run["changed"]]


@pytest.mark.parametrize(
    ("path", "content", "message"),
    [
        ("dvc.yaml", "stages: {}", "both you and the upgrade changed dvc.yaml"),
        ("data/sources/people.csv", "other", "cannot move sources/people.csv"),
        ("params.yaml", "format_version: 99", "format_version is 99, expected 3"),
        ("params.yaml", "tasks: [", "params.yaml: "),
        ("params.yaml", '{"tasks": {"box": ["a", "a"]}}', "one top-level key per line"),
        ("params.yaml", "tasks: {}".encode("utf-16"), "UTF-8"),
    ],
)
def test_refused_upgrade_changes_nothing(project, path, content, message):
    write_file(Path(path), content)
    before = read_files(project.root)
    with pytest.raises(PipelineError, match=message):
        upgrade_project(project.root)
    assert read_files(project.root) == before


def test_upgrade_of_checkout_leaves_code_to_git(project):
    Path(".tinyml.json").rename("pyproject.toml")
    assert upgrade_project(project.root) == [".gitignore", "data/sources/people.csv", "params.yaml"]


def test_project_of_first_release_is_told_to_upgrade_and_then_runs(tmp_path, monkeypatch):
    shutil.copytree(RELEASED / "0.1.0", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    code = "pipeline/cli.py", "firmware/components/tinyml/a.c", "firmware/main/model/kws/task.c"
    for path in code:
        write_file(Path(path), "old")
    with pytest.raises(PipelineError, match=r"another runtime.*`tinyml upgrade`.*`tinyml headers`"):
        load_detector("kws")

    upgrade_project(tmp_path)
    assert read_files(tmp_path / "before-upgrade") == dict.fromkeys(code, b"old")
    assert load_params().sources["birds"].layout.table == Path("data/sources/birds.csv")
    groups = GroupAssignment.load(Path("models/motion/groups.json"))
    assert groups.params == load_params().get_task("motion").split
    for task in ("motion", "kws"):
        export_task(task)
    assert [event.label for event in load_detector("motion").runtime.detect_events([STILL])[0]] == [
        "idle"
    ]
    assert load_detector("kws").runtime.detect_events([np.zeros((16000, 1), np.int16)]) == (
        [],
        16000,
    )


def test_language_parameters_migrate(tmp_path):
    current = LANGUAGE_PRESET_PATHS["verne"].read_text("utf-8")
    old = re.sub("format_version.*\n\n", "", current).replace("data/sources/", "sources/")
    old = old.replace("tie_embeddings", "tied").replace("kv_head_count", "key_heads")
    write_file(tmp_path / "params.yaml", migrate_params(old.encode()))
    assert load_language_params(tmp_path / "params.yaml").languages == {"verne": "novels"}
    assert (tmp_path / "params.yaml").read_text("utf-8") == current


TASKS = [
    "tasks:\n  a: [x, x]  # one\n  b: [x, y]\n# two\n",
    "tasks:  # one\n  a:\n    - x  # two\n    - x\n\n  'b':\n  - x\n  - y\n",
    "tasks: {a: [x, x], b: [x, y]}  # one\n# two\n",
    "# one\ntasks: {\n    a: [x,\n      x],  # two\n    b: [x, y]\n  }\n",
]
SOURCES = [
    "sources:\n  x: {download: {table: PATH}, layout: {table: PATH}}  # é sources/\n  y: {}\n",
    "sources:\n  x:\n    download: &é\n      table: PATH\n    layout: *é\n  y: {}\n".replace(
        "é", "t"
    ),
    "sources:\n  x: {credit: {by: é sources/}, download: {table: PATH}, layout: {table: PATH}}\n",
]
PATHS = {
    "sources/a.csv": "data/sources/a.csv",
    '"./sources/a b/sources/c.csv"': "data/sources/a b/sources/c.csv",
    "'mine/sources/a.csv'": "mine/sources/a.csv",
}


@given(
    blocks=st.tuples(st.sampled_from(TASKS), st.sampled_from(SOURCES)).flatmap(st.permutations),
    path=st.sampled_from(list(PATHS)),
    start=st.sampled_from(["", "\ufeff", "---\n", "# heading\n\n"]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    strip=st.booleans(),
)
def test_migration_accepts_any_layout(blocks, path, start, line_end, strip):
    text = start + "".join(blocks).replace("PATH", path)
    migrated = migrate_params((text.rstrip() if strip else text).replace("\n", line_end).encode())
    expected = YAML(typ="safe").load(text) | {"format_version": 3, "tasks": ["a", "b"]}
    for block in ("download", "layout"):
        expected["sources"]["x"][block]["table"] = PATHS[path]
    assert YAML(typ="safe").load(migrated) == expected
    assert set(re.findall("#.*", text)) <= set(re.findall("#.*", migrated))
    assert migrate_params(migrated.encode()) == migrated


VERSION_2 = """\
format_version: 2  # comment on taps
sources:
  taps: {layout: {split_rule: "afresh", leaks: drop, same_group: {leaks: afresh}}}
mix:
  data: {sources: {others: {"others": a, apart: {scored: others}, scored: false}}}
  model: &model {taps: 3, halvings: 1}
other:
  model:
    <<: *model
    taps: 5
"""
VERSION_3 = """\
format_version: 3  # comment on taps
sources:
  taps: {layout: {split_rule: "resplit", on_leakage: drop, group_aliases: {leaks: afresh}}}
mix:
  data: {sources: {others: {"negative_class": a, label_map: {scored: others}, INCLUDED}}}
  model: &model {kernel_size: 3, downsample_layer_count: 1}
other:
  model:
    <<: *model
    kernel_size: 5
""".replace("INCLUDED", "include_in_accuracy: false")


def test_migration_renames_keys_and_not_user_chosen_names():
    assert migrate_params(VERSION_2.encode()) == VERSION_3
