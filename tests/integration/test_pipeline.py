"""The stages together under DVC, on a small demo."""

import json
import re
import shutil

import numpy as np
import pytest
import soundfile

from pipeline.datasets.synthetic.sources import generate_demo_sources
from pipeline.evaluation.group_counts import compute_group_contributions
from pipeline.project.demo import create_demo
from pipeline.schemas.metrics import GroupCounts
from support.gates import NO_GATES
from support.projects import STAGES, Project, find_untracked_code

TASKS = ("motion", "kws", "birds")
FROM_TRAIN = ("train", "quantize", "calibrate", "evaluate", "verify", "export")


@pytest.fixture(scope="module")
def built_project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("built") / "a project")
    create_demo(project.root, scale=0.15)
    project.convert_to_checkout()
    for task in TASKS:
        short_training = {
            "train.epochs": 2,
            "train.steps_per_epoch": 30,
            "quantize": {},
            "verify": dict(NO_GATES),
        }
        project.set_params({f"{task}.{key}": value for key, value in short_training.items()})
    (traces := project.root.parent / "traces").mkdir()
    assert len(project.trace_stages(traces).reproduce()) == 5 + 12 * 3 + 1
    project.commit()
    return project


@pytest.fixture
def project(built_project, tmp_path):
    return built_project.copy(tmp_path / "copy")


@pytest.mark.parametrize("stage", [*STAGES.split(), "explore", "report"])
def test_fingerprint_covers_all_code_that_a_stage_loads(built_project, stage):
    trace_path = built_project.root.parent / "traces" / stage
    assert find_untracked_code(trace_path, f"pipeline.stages.{stage}", built_project.root) == set()


@pytest.mark.parametrize("task", TASKS)
def test_budget_predicts_the_calibrated_cost(built_project, task):
    output = built_project.run("python", "-m", "pipeline.stages.budget", task).stdout
    predicted = [int(index.replace(",", "")) for index in re.findall(r"\d[\d,]*", output)]
    actual = built_project.read_json(f"reports/{task}/metrics.json")["device"]
    assert predicted == pytest.approx(list(actual.values()), rel=0.03)


def test_repeated_repro_runs_nothing_and_commits_no_recording(project):
    assert project.reproduce() == set()
    assert not project.run("git", "status", "--short").stdout
    assert not project.run("git", "ls-files", "data/raw", "*.wav", "reports/*.html").stdout


@pytest.mark.parametrize("task", TASKS)
def test_group_counts_sum_to_validation_metrics(built_project, task):
    counts = GroupCounts.load(built_project.root / f"reports/{task}/counts.json")
    metrics = built_project.read_json(f"reports/{task}/summary.json")[task]["validation"]
    assert len(metrics) == (1 if task == "motion" else 3)
    for metric_name, value in metrics.items():
        assert compute_group_contributions(counts, metric_name).sum() == pytest.approx(
            value, rel=1e-3, abs=1e-4
        )


@pytest.mark.parametrize("task", TASKS)
def test_int8_validation_accuracy_has_one_value(built_project, task):
    quantization = built_project.read_json(f"reports/{task}/quantization.json")
    accuracy = built_project.read_json(f"reports/{task}/metrics.json")["validation"]["accuracy"]
    assert quantization["int8_accuracy"] == accuracy
    assert f"{accuracy:.2%}" in (built_project.root / "reports/index.html").read_text("utf-8")


def test_metrics_name_the_classes_that_are_not_held_out(project):
    assert "not_held_out" not in project.read_json("reports/motion/metrics.json")
    data = project.read_json("reports/motion/data.json") | {"not_held_out": {"lift": "a reason"}}
    (project.root / "reports/motion/data.json").write_text(json.dumps(data))
    project.run_stages("pipeline.stages", "motion", "evaluate")
    assert project.read_json("reports/motion/metrics.json")["not_held_out"] == {"lift": "a reason"}


def test_changed_target_reruns_only_that_task_from_calibrate(project):
    project.set_params({"kws.calibrate.false_alarms_per_hour": 500})
    assert project.reproduce() == {"report", *(f"{s}@kws" for s in (*FROM_TRAIN[2:], "explore"))}


def test_comments_and_docstrings_rerun_nothing(project):
    for path in project.root.glob("pipeline/**/*.py"):
        path.write_text(f"# comment\n{path.read_text().replace('"""', '"""Edited. ', 1)}")
    with (project.root / "firmware/host/binding.c").open("a") as code:
        code.write("/* comment */\n")
    assert project.reproduce() == set()


@pytest.mark.parametrize(
    ("file", "line", "stages"),
    [
        ("pipeline/training/loop.py", "EDITED = 1", {"train@motion", "folds@motion"}),
        (
            "firmware/components/tinyml/src/detector/decision.c",
            "#define EDITED",
            {f"{s}@motion" for s in ("budget", *FROM_TRAIN[1:])},
        ),
        ("pipeline/cli/models.py", "EDITED = 1", set()),
    ],
)
def test_code_edit_reruns_dependent_stages(project, file, line, stages):
    with (project.root / file).open("a") as code:
        code.write(f"{line}\n")
    assert project.reproduce("export@motion") == stages


def test_task_reads_any_number_of_sources_and_fetches_no_others(project):
    shutil.rmtree(project.root / "data/raw/words")  # which has no download
    for index, path in enumerate(sorted(project.root.glob("data/raw/movements/idle/*"))[:5]):
        (directory := project.root / f"data/raw/extra{index}/idle").mkdir(parents=True)
        path.rename(directory / path.name)
        project.set_params(
            {
                f"sources.extra{index}": {"credit": {"by": "a", "licence": "b"}},
                f"motion.data.sources.extra{index}": {"windows": "every"},
            }
        )
    assert project.reproduce("check@motion") == {"check@motion"}
    (project.root / "data/raw/extra2/idle/empty.csv").touch()
    assert project.reproduce("check@motion") == {"check@motion"}
    recordings = project.read_json("data/motion/manifest.json")["recordings"]
    assert len({recording["source"] for recording in recordings}) == 6


def test_parity_covers_a_sample_or_every_window(project):
    assert project.read_json("reports/kws/verify.json")["model"]["windows"] == 500
    project.set_params({"kws.verify.parity_windows": "all"})
    project.run_stages("pipeline.stages", "kws", "verify")
    assert project.read_json("reports/kws/verify.json")["model"]["windows"] > 3000


def test_sampled_parity_finds_a_wrong_kernel(project):
    path = project.root / "pipeline/compiler/templates/run.jinja"
    path.write_text(path.read_text().replace("{{ call }}", "if (tick % 16 != 9) { {{ call }} }"))
    command = "python", "-m", "pipeline.stages.verify", "kws"
    assert "differs from TFLite Micro" in project.run(*command, fails=True).stderr


@pytest.mark.exhaustive
def test_new_recording_reruns_only_its_task_and_survives_dvc_checkout(project):
    new = project.root / "data/raw/calls/low_hooter/mine.wav"
    time = np.arange(64000) / 16000
    soundfile.write(new, 0.3 * np.sin(2 * np.pi * 600 * time) * np.sin(4 * time), 16000)
    content = new.read_bytes()

    output = project.run("dvc", "exp", "run", "--name", "more").stdout
    assert "Running stage 'check@birds'" in output
    assert not [
        line for line in output.splitlines() if re.match("Running stage '(check|train)@kws", line)
    ]
    assert "low_hooter/mine.wav" in (project.root / "data/birds/split.json").read_text()
    for command in (
        ["git", "checkout", "."],
        ["dvc", "checkout", "--force"],
        ["dvc", "exp", "apply", "more"],
        ["dvc", "checkout"],
    ):
        project.run(*command)
        assert new.read_bytes() == content


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param(["motion.model.channels=32"], marks=pytest.mark.exhaustive),
        [
            "motion.train.steps_per_epoch=1",
            "motion.model.channels=1",
            "+motion.verify.min_accuracy=0.9",
        ],
    ],
    ids=["wider", "poor"],
)
def test_experiments_are_recorded_and_compared(project, settings):
    before, passes = project.read_export("motion"), len(settings) == 1
    project.run("dvc", "exp", "run", "--name", "trial", *(f"-S{item}" for item in settings))
    assert "trial" in project.run("dvc", "exp", "list").stdout
    assert "device.flash_bytes" in project.run("dvc", "metrics", "diff").stdout
    assert (project.read_export("motion") != before) == passes
    assert ("Not exported" not in (project.root / "reports/index.html").read_text()) == passes
    if not passes:
        project.run("git", "restore", ".")
        project.run("dvc", "exp", "apply", "trial")
        for _ in range(2):
            assert "verify.min_accuracy" in project.run("dvc", "repro", fails=True).stderr


@pytest.mark.exhaustive
def test_seed_determines_headers_byte_for_byte(project):
    before = {task: project.read_export(task) for task in TASKS}
    for directory in ("models", "reports", "firmware/main/model", ".dvc/cache", "build"):
        shutil.rmtree(project.root / directory)
    project.run("dvc", "repro", "--force")
    assert {task: project.read_export(task) for task in TASKS} == before

    project.set_params({"motion.train.seed": 1})
    project.reproduce("export@motion")
    assert project.read_export("motion")["model_weights.h"] != before["motion"]["model_weights.h"]


def test_leakage_stops_run_and_keeps_export(project):
    before, words = project.read_export("kws"), project.root / "data/raw/words"
    clips = [
        r for r in project.read_json("data/kws/split.json")["recordings"] if r["label"] == "yes"
    ]
    trained, tested = (next(r for r in clips if r["split"] == split) for split in ("train", "test"))
    sound, rate_hz = soundfile.read(words / trained["file"])
    leaked_name = f"yes/{tested['group']}_nohash_99.flac"
    soundfile.write(words / leaked_name, sound[200:] / 2, rate_hz)

    error = project.run("dvc", "repro", fails=True).stderr
    assert all(part in error for part in ("leak", trained["file"], leaked_name))
    assert project.read_export("kws") == before


def test_missed_gate_stops_run_and_keeps_metrics_and_export(project):
    before = project.read_export("motion")
    project.set_params({"motion.train.steps_per_epoch": 1, "motion.verify": {"min_accuracy": 0.99}})
    error = project.run("dvc", "repro", fails=True).stderr
    assert "below the limit of 0.99" in error
    assert "verify.require_above_chance" in error
    assert project.read_json("reports/motion/metrics.json")["test"]["accuracy"] < 0.99
    assert "not exported" in project.run("tinyml", "headers", fails=True).stderr
    assert project.read_export("motion") == before


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"motion.model.channels": 512}, "board.flash_bytes"),
        ({"motion.model.kernel_size": 30}, "receptive field"),
        ({"motion.train.learning_rate": 1e30}, "the loss is not finite"),
    ],
)
def test_training_stops_with_the_cause(project, changes, message):
    project.set_params(changes)
    assert message in project.run("dvc", "repro", "train@motion", fails=True).stderr


@pytest.mark.exhaustive
def test_random_labels_score_at_chance(project, tmp_path):
    """A network can tell these recordings apart, so windows shared between splits would show."""
    generate_demo_sources(tmp_path / "raw", seed=1)
    movements, labels = (
        project.root / "data/raw/movements",
        ["idle", "lift", "maritime", "terrestrial"],
    )
    shutil.rmtree(movements)
    (project.root / "models/motion/groups.json").unlink()
    files = sorted((tmp_path / "raw/movements").rglob("*.csv"))
    for index, file in enumerate(np.random.default_rng(0).permutation(files)):
        (movements / labels[index % 4]).mkdir(parents=True, exist_ok=True)
        file.rename(movements / labels[index % 4] / f"{index}.csv")
    project.set_params(
        {"motion.train.steps_per_epoch": 500, "motion.train.augment": {}, "motion.split.test": 0.4}
    )
    project.reproduce("evaluate@motion")

    last_epoch = (project.root / "reports/motion/curves.csv").read_text().split()[-1]
    assert float(last_epoch.split(",")[1]) < 1.0  # it learned them: chance is a loss of 1.39
    test = project.read_json("reports/motion/metrics.json")["test"]
    assert test["accuracy_ci95"]["low"] <= 0.25 <= test["accuracy_ci95"]["high"] < 0.55


def test_source_table_edit_reruns_only_dependent_tasks(project):
    table = project.root / "data/sources/calls.csv"
    table.write_text("file,recordist,licence\n")
    project.set_params({"sources.calls.layout.table": "data/sources/calls.csv"})
    project.reproduce("check")
    table.write_text("file,recordist,licence\nlow_hooter/new.wav,Someone,CC0\n")
    assert {stage for stage in project.reproduce("check") if "check" in stage} == {"check@birds"}
