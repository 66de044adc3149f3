"""`tinyml compare`, on revisions made with git alone, and on one real experiment."""

import hashlib
import http.server
import json
import shutil
import threading
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from ruamel.yaml import YAML

from pipeline.common.dvc_lock import DvcLock
from pipeline.common.errors import PipelineError
from pipeline.common.files import write_file
from pipeline.common.yaml_io import parse_yaml_mapping, set_dotted_keys
from pipeline.datasets.corpus import Corpus
from pipeline.datasets.synthetic.movements import generate_movements
from pipeline.datasets.synthetic.sources import write_source
from pipeline.evaluation.group_counts import (
    compute_corpus_digest,
)
from pipeline.evaluation.intervals import compute_poisson_interval
from pipeline.experiments.comparison import compare_revisions
from pipeline.experiments.formatting import format_comparison, render_comparison_page
from pipeline.params.base import FORMAT_VERSION
from pipeline.project.presets import load_preset_params, remove_unused_blocks
from pipeline.project.repository import initialize_project
from pipeline.report.axes import Axis
from pipeline.schemas.metrics import GroupCounts
from support.gates import NO_GATES
from support.paths import ROOT
from support.projects import ENVIRONMENT, Project

GROUP_COUNT = 20
PARAMS = {
    "format_version": FORMAT_VERSION,
    "tasks": ["kws", "motion"],
    "sources": {"words": {"layout": {"group_pattern": "a"}}, "moves": {"layout": {}}},
    "kws": {
        "model": {"channels": 64, "kernel_size": 5},
        "calibrate": {"false_alarms_per_hour": 2},
        "data": {"sources": {"words": {}}},
    },
    "motion": {
        "model": {"channels": 16, "kernel_size": 3},
        "calibrate": {"false_alarms_per_hour": 1},
        "data": {"sources": {"moves": {}}},
    },
}
KERNEL_CHANGE = {"kws.model.kernel_size": 9}


def create_lock_entry(path, content=None):
    content = content or Path(path).read_bytes()
    return {"path": path, "hash": "md5", "md5": hashlib.md5(content).hexdigest()}


class FakeProject(Project):
    """Writes what two stages and DVC would, for groups that have ten windows of one target."""

    def create_baseline(self):
        self.run("git", "init")
        self.params, self.stages = deepcopy(PARAMS), {}
        for task in PARAMS["tasks"]:
            self.run_train(task).run_evaluate(task)
        self.save_files().commit()
        self.baseline_state = deepcopy((self.params, self.stages))
        return self

    def edit_params(self, changes):
        set_dotted_keys(self.params, changes)
        return self

    def run_train(self, task="kws"):
        model = dict(self.params[task]["model"])
        self.stages[f"train@{task}"] = {
            "deps": [create_lock_entry("pipeline/stages/train.py", b"code")],
            "params": {"params.yaml": {f"{task}.model": model}},
            "outs": [create_lock_entry(f"models/{task}/weights.npz", str(model).encode())],
        }
        return self

    def run_evaluate(
        self,
        task="kws",
        correct_counts=(7,) * GROUP_COUNT,
        false_alarm_count=1,
        flash_bytes=2048,
        **digests,
    ):
        paths = [f"reports/{task}/{name}.json" for name in ("metrics", "counts")]
        accuracy = sum(correct_counts) / 10 / len(correct_counts)
        validation = {"accuracy": accuracy, "accuracy_ci95": {"low": 0, "high": 1}}
        if task == "kws":
            validation |= {"recall": accuracy, "false_alarms_per_hour": false_alarm_count}
            validation["false_alarms_per_hour_ci95"] = dict(
                compute_poisson_interval(false_alarm_count, 1)
            )
        test = validation | {"accuracy": 1 - accuracy}
        device = {"ram_bytes": 1024, "flash_bytes": flash_bytes, "instructions_per_second": 10**6}
        metrics = {"validation": validation, "test": test, "device": device}
        write_file(Path(paths[0]), json.dumps(metrics))
        GroupCounts(
            **{"train_digest": "a", "validation_digest": "b"} | digests,
            targets=1,
            windows=[(group, 0, 10, count, count) for group, count in enumerate(correct_counts)],
            false_alarms=[(group, 1, false_alarm_count) for group in range(len(correct_counts))],
        ).save(Path(paths[1]))
        self.stages[f"evaluate@{task}"] = {
            "deps": deepcopy(self.stages[f"train@{task}"]["outs"]),
            "params": {"params.yaml": {f"{task}.calibrate": dict(self.params[task]["calibrate"])}},
            "outs": [create_lock_entry(path) for path in paths],
        }
        return self

    def save_files(self):
        YAML().dump(self.params, Path("params.yaml"))
        YAML().dump({"schema": "2.0", "stages": self.stages}, Path("dvc.lock"))
        return self

    def commit_experiment(self, name):
        head = self.run("git", "rev-parse", "HEAD").stdout.strip()
        self.run("git", "add", "--all")
        self.run("git", "commit", "--allow-empty", "--message", "Experiment")
        self.run("git", "update-ref", f"refs/exps/{head[:2]}/{head[2:]}/{name}", "HEAD")
        self.run("git", "reset", "--hard", head)
        self.params, self.stages = deepcopy(self.baseline_state)

    def run_experiment(self, name, channels, **results):
        self.edit_params({"kws.model.channels": channels}).run_train().run_evaluate(**results)
        self.save_files().commit_experiment(name)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return FakeProject(tmp_path).create_baseline()


def get_rows(*names, **options):
    return {row.name: row for row in compare_revisions(names, **options).tasks["kws"].runs}


def get_output(*names):
    return " ".join(" ".join(format_comparison(compare_revisions(names))).split())


def test_fast_yaml_parser_matches_dvc_parser():
    content = (ROOT / "params.yaml").read_bytes() + b"odd: [yes, no, 1e-3, 1_000, ~, true, 1:30]\n"
    assert parse_yaml_mapping(content) == YAML(typ="safe", pure=True).load(content)


def test_lock_resolves_an_alias_between_stages():
    content = b"stages:\n  a:\n    params: &p {params.yaml: {x: 1}}\n  b:\n    params: *p\n"
    assert DvcLock.parse(content).stages["b"].params == {"params.yaml": {"x": 1}}


@pytest.mark.parametrize("values", [[100.0], [0.0], [0.115, 0.132], [3, 3], [7.3, 4000]])
def test_axis_encloses_its_values(values):
    axis = Axis.from_values("", values)
    assert 2 <= len(axis.ticks) <= 6
    assert all(0 <= axis.normalize(value) <= 1 for value in values)


def test_accuracy_axis_does_not_exceed_100_percent(project):
    project.run_evaluate(correct_counts=[10] * GROUP_COUNT).save_files()
    page = render_comparison_page(compare_revisions(["workspace"], ["kws"]))
    ticks = [float(part.partition("<")[0]) for part in page.split('text-anchor="end">')[1:]]
    assert min(ticks) < max(ticks) == 100


def test_runs_are_ranked_on_validation_and_tested(project):
    project.run_experiment(
        "worse", 8, correct_counts=[5] * GROUP_COUNT, false_alarm_count=0, flash_bytes=1024
    )
    project.run_experiment("noisy", 32, correct_counts=[9, 6] * 2 + [7] * 16, flash_bytes=8192)
    project.run_experiment("better", 96, correct_counts=[8] * GROUP_COUNT, flash_bytes=4096)
    comparison, rows = compare_revisions(), get_rows()
    assert [*rows] == ["better", "noisy", "HEAD", "worse"]
    assert [row.efficient for row in rows.values()] == [True, False, True, True]
    findings = {name: row.tests["accuracy"].finding for name, row in rows.items() if row.tests}
    assert findings == {"better": "better", "noisy": "noise", "worse": "worse"}
    assert rows["better"].tests["recall"].difference == 0.1
    assert rows["worse"].tests["false_alarms_per_hour"].finding == "better"
    assert rows["HEAD"].same_as == ["workspace"]
    assert comparison.tasks["kws"].params == ["model.channels"]
    assert comparison.unchanged == ["motion"]
    assert (
        "better has the highest validation balanced accuracy, with 80.0% against 70.0% for HEAD. "
        "The difference is significant"
    ) in get_output()
    assert "The difference is not significant" in get_output("HEAD", "noisy")
    page = render_comparison_page(comparison)
    assert (page.count("<svg"), page.count("<circle")) == (3, 12)
    assert not [word for word in ("http", "src=", "href=", "<script") if word in page]


def test_tasks_are_shown_if_they_differ_or_on_request(project):
    assert "No difference in kws, motion" in get_output()
    assert [*compare_revisions(include_unchanged=True).tasks] == ["kws", "motion"]
    comparison = compare_revisions(task_names=["motion"], ranking_metric="recall")
    assert comparison.tasks["motion"].ranked_on == "accuracy"
    project.edit_params({"sources.words.layout.group_pattern": "b"}).save_files()
    changed_keys = {name: task.params for name, task in compare_revisions().tasks.items()}
    assert changed_keys == {"kws": ["sources.words.layout.group_pattern"]}


def test_different_training_data_is_ranked_with_a_note(project):
    project.run_experiment("more", 16, correct_counts=[9] * GROUP_COUNT, train_digest="other")
    assert [(name, row.rank, row.data, bool(row.tests)) for name, row in get_rows().items()] == [
        ("more", 1, "different training", True),
        ("HEAD", 2, "same", False),
    ]
    assert "trained on different data" in get_output()


def test_different_validation_data_is_not_ranked_without_prepared_data(project):
    project.run_experiment("moved", 8, correct_counts=[10] * GROUP_COUNT, validation_digest="other")
    rows, output = get_rows(), get_output()
    assert rows["moved"].data == "different validation"
    assert not any(row.rank or row.efficient or row.tests for row in rows.values())
    assert "Nothing is ranked" in output and "dvc repro prepare@kws" in output
    assert "*" not in output and "<svg" not in render_comparison_page(compare_revisions())


def test_run_with_far_more_false_alarms_is_not_starred(project):
    results = {"correct_counts": [8] * GROUP_COUNT, "false_alarm_count": 90, "flash_bytes": 1024}
    project.run_experiment("eager", 8, **results)
    assert [(row.name, row.efficient) for row in get_rows().values()] == [
        ("eager", False),
        ("HEAD", True),
    ]
    assert "eager has far more false alarms than HEAD: 90 against 1 per hour" in get_output()


def test_run_that_detects_nothing_does_not_remove_a_star(project):
    project.run_experiment("silent", 8, correct_counts=[0] * GROUP_COUNT, false_alarm_count=0)
    project.run_experiment("eager", 16, false_alarm_count=90)
    row = get_rows("eager", "silent")["eager"]
    assert row.efficient and row.more_false_alarms_than == "silent"


@pytest.mark.parametrize(
    ("modify", "note"),
    [
        (lambda p: p.edit_params(KERNEL_CHANGE), "train@kws has not run since kws.model changed"),
        (
            lambda p: p.edit_params(KERNEL_CHANGE).run_train(),
            "evaluate@kws has not run since train@kws did",
        ),
        (
            lambda p: p.edit_params(KERNEL_CHANGE).run_evaluate(correct_counts=[10] * GROUP_COUNT),
            "train@kws has not run since kws.model changed",
        ),
        (lambda p: p.stages.pop("evaluate@kws"), "not the one that dvc.lock records"),
        (lambda p: Path("reports/kws/metrics.json").unlink(), "not built"),
        (lambda p: write_file(Path("reports/kws/metrics.json"), "<<<<"), "cannot be read"),
        (lambda p: p.params["tasks"].remove("kws"), "no such task"),
    ],
)
def test_stale_or_missing_metrics_are_omitted(project, modify, note):
    modify(project)
    project.save_files().commit_experiment("partial")
    row = get_rows()["partial"]
    assert (row.rank, row.validation, row.tests) == (None, None, {})
    assert note in get_output()
    assert get_rows("partial", "HEAD")["HEAD"].baseline


def test_task_is_stale_only_if_one_of_its_sources_changes(project):
    digests_entry = {"path": "data/kws/sources.json", "md5": "0"}
    locked_params = {"params.yaml": {"sources": deepcopy(PARAMS["sources"])}}
    project.stages["sources@kws"] = {"params": locked_params, "outs": [digests_entry]}
    project.stages["train@kws"]["deps"].append(dict(digests_entry))
    project.edit_params({"sources.moves.layout": {"group_pattern": "b"}}).save_files()
    assert get_rows(include_unchanged=True)["HEAD"].same_as == ["workspace"]
    project.edit_params({"sources.words.layout": {}}).save_files()
    assert "sources@kws has not run since sources.words changed" in get_output()


@pytest.mark.parametrize("version", [1, 2])
def test_older_params_format_is_neither_stale_nor_a_change(project, version):
    project.edit_params({"format_version": version, "kws.model": {"channels": 8, "taps": 5}})
    if version == 1:
        del project.params["format_version"]
        project.params["tasks"] = {"kws": ["words"], "motion": ["moves"]}
    project.run_train().run_evaluate().save_files().commit_experiment("old")
    row = get_rows()["old"]
    assert (row.changed, row.notes, row.tests["accuracy"].finding) == (
        ["model.channels"],
        [],
        "same",
    )


def test_earlier_release_is_ranked_but_not_tested(project):
    release_directory = ROOT / "tests/released/0.1.0"
    project.run("git", "rm", "-r", "reports", "dvc.lock")
    shutil.copytree(release_directory, project.root, dirs_exist_ok=True)
    project.commit_experiment("old")
    metrics = json.loads((release_directory / "reports/kws/metrics.json").read_text())
    for names in (["HEAD", "old"], ["old", "HEAD"]):
        rows = get_rows(*names)
        assert rows["old"].validation.accuracy == metrics["validation"]["accuracy"]
        assert not [row for row in rows.values() if row.tests]
        assert "cannot be tested, nor its data checked" in get_output(*names)


def test_revision_names_resolve_as_in_dvc(project):
    project.run_experiment("first", 8)
    project.run_experiment("twice", 16)
    for ref in ("stash", "exec/EXEC_HEAD", "celery/failed"):
        project.run("git", "update-ref", f"refs/exps/{ref}", "HEAD")
    project.run("git", "commit", "--allow-empty", "--message", "Later")
    project.run_experiment("twice", 32)
    assert compare_revisions().revisions == ["HEAD", "twice", "workspace"]
    assert compare_revisions(["first"]).revisions == ["first", "workspace"]
    assert get_rows("HEAD~1", "twice")["twice"].params == {"model.channels": 32}
    project.run("git", "commit", "--allow-empty", "--message", "Later still")
    with pytest.raises(PipelineError, match="several experiments are named 'twice'"):
        compare_revisions(["twice"])


def test_experiment_with_invalid_params_is_skipped(project):
    write_file(Path("params.yaml"), "tasks: [")
    project.commit_experiment("broken")
    assert "params.yaml of broken is not YAML, so it is skipped" in get_output()
    with pytest.raises(PipelineError, match="not YAML"):
        compare_revisions(["broken"])


def test_project_without_commits_shows_its_workspace(project):
    project.run("git", "update-ref", "-d", "HEAD")
    assert [*get_rows(include_unchanged=True)] == ["workspace"]


def test_user_text_is_escaped(project):
    project.run_experiment("<b>&é", "</div><script>\x1b[2J\x9b2J{{ 6 * 7 }}")
    page, output = render_comparison_page(compare_revisions()), get_output()
    assert "<b>&é" in output and "\x1b" not in output and "\x9b" not in output
    assert "&lt;b&gt;&amp;é" in page and "{{ 6 * 7 }}" in page
    assert "<script" not in page and "<b>&" not in page


@pytest.mark.parametrize(
    ("arguments", "missing_path", "message"),
    [
        (["workspac"], None, "did you mean 'workspace'?"),
        (["HEAD\nHEAD"], None, "no commit or experiment"),
        (["HEAD:params.yaml"], None, "no commit or experiment"),
        (["--task", "birds"], None, "only kws, motion"),
        ([], "params.yaml", "a project's root"),
        ([], ".git", "not a git repository"),
    ],
)
def test_invalid_input_gives_a_one_line_error(project, arguments, missing_path, message):
    if missing_path:
        Path(missing_path).rename("renamed")
    (line,) = project.run("tinyml", "compare", *arguments, fails=True).stderr.splitlines()
    assert message in line


@pytest.fixture
def mock_studio():
    """The URL of a mock DVC Studio on loopback, and the list of paths posted to it."""
    posted_paths = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            posted_paths.append(self.path)
            self.send_response(200)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}", posted_paths
        server.shutdown()


@pytest.mark.exhaustive
def test_real_dvc_experiment_is_compared(tmp_path, mock_studio):
    params = load_preset_params(["demo"])
    params["tasks"] = ["motion"]
    set_dotted_keys(params, {"motion.train.epochs": 2, "motion.train.steps_per_epoch": 30})
    set_dotted_keys(params, {"motion.quantize": {}, "motion.verify": NO_GATES})
    initialize_project(tmp_path, remove_unused_blocks(params))
    recordings = generate_movements(np.random.default_rng(0), 0.15)
    write_source(tmp_path / "data/raw/movements", recordings)
    url, posted_paths = mock_studio
    studio_variables = {"DVC_STUDIO_TOKEN": "x", "DVC_STUDIO_URL": url, "DVC_STUDIO_REPO_URL": "x"}
    studio_variables["DVC_EXP_NAME"] = "x"  # DVCLive posts only a run that has a name
    project = Project(tmp_path)
    dvc_yaml = project.run("git", "show", "HEAD:dvc.yaml").stdout.encode()
    Project(tmp_path, ENVIRONMENT | studio_variables).reproduce()
    project.commit()
    assert not posted_paths and (tmp_path / "dvc.yaml").read_bytes() == dvc_yaml
    assert not project.run("git", "for-each-ref", "refs/exps").stdout
    live_losses = np.loadtxt(tmp_path / "data/motion/live/plots/metrics/train_loss.tsv", skiprows=1)
    curves = np.loadtxt(tmp_path / "reports/motion/curves.csv", delimiter=",", skiprows=1)
    assert live_losses.tolist() == curves[:, :2].tolist() and len(live_losses) == 2
    assert (tmp_path / "data/motion/live/report.md").exists()

    options = ["-Smotion.model.channels=1", "-Smotion.train.steps_per_epoch=1"]
    options.append("-S+motion.verify.min_accuracy=0.99")
    project.run("dvc", "exp", "run", "--name", "poor", *options)
    result = json.loads(project.run("tinyml", "compare", "--json").stdout)
    head, run = result["tasks"]["motion"]["runs"]
    assert (run["name"], run["same_as"], run["data"]) == ("poor", ["workspace"], "same")
    assert run["changed"] == ["model.channels", "train.steps_per_epoch", "verify.min_accuracy"]
    assert run["missed_gates"] and head["missed_gates"] == []
    difference = run["validation"]["accuracy"] - head["validation"]["accuracy"]
    assert run["tests"]["accuracy"]["difference"] == pytest.approx(difference, abs=2e-4)
    assert "missed a gate" in (tmp_path / result["page"]).read_text("utf-8")
    diff = project.run("dvc", "metrics", "diff").stdout
    assert "motion.validation.accuracy" in diff and len(diff.strip().splitlines()) <= 5

    corpus = Corpus.open(tmp_path / "data/motion/prepared/validation")
    first, *others = corpus.index.entries
    variants = [
        corpus,
        corpus.select(others),
        corpus.select([first.model_copy(update={"group": "another"}), *others]),
        replace(corpus, signals={**corpus.signals, first.name: corpus.read_signal(first) + 1}),
    ]
    assert len({*map(compute_corpus_digest, variants)}) == len(variants)
