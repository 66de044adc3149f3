"""Projects of language models, through the commands that users type."""

import csv
import json
import shutil
import sys
from pathlib import Path

import pytest

from pipeline.common.errors import PipelineError
from pipeline.common.paths import PACKAGE_DIRECTORY
from pipeline.datasets.download.sources import read_download_table
from pipeline.language.evaluation import estimate_device_cost
from pipeline.language.export import require_within_budget
from pipeline.language.model_file import build_model_file
from pipeline.language.tokenization import build_vocabulary
from pipeline.params.language import (
    LanguageBoardParams,
    RecurrentParams,
    SamplingParams,
    TransformerParams,
    load_language_params,
)
from pipeline.project.creation import create_project
from pipeline.project.presets import LANGUAGE_PRESET_PATHS
from support.language_models import create_random_weights, generate_fables, write_llama2_files
from support.projects import Project, find_untracked_code

LANGUAGE_STAGES = "prepare budget train quantize evaluate export"
SMALL_MODEL = {"embedding": 24, "units": 32, "layers": 1, "context": 32}
SMALL_MODEL |= {"heads": 2, "kv_head_count": 1}
SHORT_TRAINING = {"epochs": 2, "steps_per_epoch": 150, "length": 32}
SHORT_TRAINING |= {"learning_rate": 0.02, "dropout": 0}
EXPORT_DIRECTORY = Path("firmware/language/model/fables")


def run_tinyml(project, *arguments, **options):
    return project.run(sys.executable, "-m", "pipeline.cli", *arguments, **options)


def run_generate(project, *arguments):
    return json.loads(run_tinyml(project, "generate", *arguments, "--json").stdout)


@pytest.fixture(scope="module")
def trained_project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("my own")
    (directory / "my fablés").mkdir()
    (directory / "my fablés/all.txt").write_text(generate_fables(0, 30), "utf-8")
    run_tinyml(Project(directory), "new", "project", "--text", "my fablés", "--task", "fables")
    project = Project(directory / "project")
    project.set_params({f"fables.model.{key}": value for key, value in SMALL_MODEL.items()})
    project.set_params({f"fables.train.{key}": value for key, value in SHORT_TRAINING.items()})
    (directory / "traces").mkdir()
    project.run("dvc", "repro", "--dry")
    stages_path = project.root / "dvc.yaml"  # without `tinyml`, which imports further modules
    stages_path.write_text(
        stages_path.read_text().replace("tinyml stage ", "python -m pipeline.stages.")
    )
    project.trace_stages(directory / "traces").reproduce()
    return project


@pytest.mark.parametrize("stage", LANGUAGE_STAGES.split())
def test_fingerprint_covers_all_code_that_a_stage_loads(trained_project, stage):
    trace_path = trained_project.root.parent / "traces" / stage
    module = f"pipeline.stages.language.{stage}"
    assert find_untracked_code(trace_path, module, PACKAGE_DIRECTORY.parent) == set()


def test_model_learns_the_grammar_of_a_text_directory(trained_project):
    metrics = trained_project.read_json("reports/fables/metrics.json")
    assert metrics["test"]["perplexity"] < 1.15 * metrics["ngram"]["test_perplexity"] < 2
    assert abs(metrics["test"]["quantization_rise"]) < 0.005
    assert 0 < metrics["copied"]["written"] < 1
    options = "--prompt", "The naïve f", "--greedy", "--tokens", "300"
    result = run_generate(trained_project, "fables", *options)
    assert result["text"].startswith("The naïve fox ")
    assert (len(result["text"]), result["tokens"]) == (311, 300)


def test_seed_determines_the_text(trained_project):
    first, same, other = (run_generate(trained_project, "fables", "--seed", seed) for seed in "112")
    assert first == same != other
    output = run_tinyml(trained_project, "generate", "fables", "--seed", "1").stdout
    assert output == first["text"] + "\n"


def test_export_is_reproducible_from_a_clone_and_its_partition_fits(trained_project, tmp_path):
    trained_project.commit()
    trained_project.run("git", "clone", "--quiet", ".", clone := tmp_path / "clone")
    shutil.rmtree(clone / EXPORT_DIRECTORY)
    run_tinyml(Project(clone), "headers")
    original = trained_project.root / EXPORT_DIRECTORY
    for name in ("model.bin", "partitions.csv", "MODEL_CARD.md"):
        assert (clone / EXPORT_DIRECTORY / name).read_bytes() == (original / name).read_bytes()
    *_, last_row = csv.reader((original / "partitions.csv").read_text().splitlines())
    assert last_row[0] == "model"
    assert 0 <= int(last_row[4], 16) - (original / "model.bin").stat().st_size < 0x10000


def test_missed_gate_does_not_retrain_and_keeps_the_last_export(trained_project, tmp_path):
    project, path = trained_project.copy(tmp_path / "copy"), EXPORT_DIRECTORY / "model.bin"
    project.set_params({"fables.quantize": {"bits": 4, "max_perplexity_rise": 1e-4}})
    assert "Running stage 'train" not in project.run("dvc", "exp", "run").stdout
    assert "quantization raises its perplexity" in project.run("dvc", "repro", fails=True).stderr
    assert (project.root / path).read_bytes() == (trained_project.root / path).read_bytes()


def test_checkpoint_generates_the_same_text_as_a_task_and_as_a_file(tmp_path):
    create_project(tmp_path / "p", presets=["stories"])
    project = Project(tmp_path / "p")
    (raw_directory := project.root / "data/raw/tinystories").mkdir(parents=True)
    checkpoint, tokenizer, _ = write_llama2_files(raw_directory)
    project.set_params({"stories.data": {"checkpoint": "model.bin", "tokenizer": "tok.bin"}})
    project.run_stages("pipeline.stages.language", "stories", LANGUAGE_STAGES)
    options = "--prompt", "thé", "--seed", "3", "--tokens", "50"
    expected = run_generate(Project(tmp_path), checkpoint, "--tokenizer", tokenizer, *options)
    assert run_generate(project, "stories", *options) == expected
    assert expected["tokens"] > 5
    for arguments, message in {
        (checkpoint,): "needs --tokenizer",
        ("story",): "expected one of: stories",
        ("stories", "--top-p", "0"): "top-p must be",
        ("stories", "--temperature", "nan"): "temperature must be",
        ("stories", "--prompt", "é" * 1025): "at most 2048 bytes",
    }.items():
        assert message in run_tinyml(project, "generate", *arguments, fails=True).stderr


@pytest.mark.parametrize("preset", LANGUAGE_PRESET_PATHS)
def test_preset_project_has_its_download_table(preset, tmp_path):
    create_project(tmp_path, presets=[preset])
    params = load_language_params(tmp_path / "params.yaml")
    assert read_download_table(tmp_path / params.sources[params.languages[preset]].download.table)


@pytest.mark.parametrize(
    ("presets", "message"),
    [
        (["stories"], "already trained"),
        (["hapt"], "one preset"),
        (["verne", "dogberry"], "one preset"),
    ],
)
def test_invalid_presets_create_no_project(presets, message, tmp_path):
    with pytest.raises(PipelineError, match=message):
        create_project(tmp_path / "p", presets=presets, text=tmp_path / "text")
    assert not (tmp_path / "p").exists()


LARGE_TRANSFORMER = TransformerParams(
    kind="transformer", embedding=256, units=688, layers=5, heads=4, kv_head_count=4, context=256
)
LARGE_MODELS = {  # the parameters, the vocabulary size and the minimum tokens per second
    "words": (RecurrentParams(kind="lstm", embedding=64, units=256), 4000, 20),
    "gru": (RecurrentParams(kind="gru", embedding=256, units=1024), 123, 9.2),
    "transformer": (LARGE_TRANSFORMER, 123, 8.6),
}


@pytest.mark.parametrize("name", LARGE_MODELS)
def test_large_model_meets_its_memory_and_speed_limits(name):
    params, vocabulary_size, min_tokens_per_second = LARGE_MODELS[name]
    text = " ".join(f"word{index}" for index in range(vocabulary_size))
    vocabulary = build_vocabulary(text, "words", vocabulary_size)
    weights = create_random_weights(params, vocabulary_size)
    model = build_model_file(weights, vocabulary, SamplingParams(), 4)
    cost = estimate_device_cost(model, weights, 4)
    assert weights.parameter_count > (1.6e6 if name == "words" else 3.9e6)
    assert cost.tokens_per_second > min_tokens_per_second
    assert cost.flash_bytes < (1.7e6 if name == "words" else 2.3e6)
    require_within_budget(cost, LanguageBoardParams(flash_bytes=8 << 20, psram_bytes=2 << 20))
    with pytest.raises(PipelineError, match="after the firmware"):
        require_within_budget(cost, LanguageBoardParams(flash_bytes=2 << 20, psram_bytes=2 << 20))
