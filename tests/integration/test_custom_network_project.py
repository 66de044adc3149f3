"""The example in docs/custom-networks.md, in a project under DVC."""

import json

import pytest

from pipeline.datasets.synthetic.sources import generate_source
from pipeline.project.creation import create_project
from support.custom_networks import read_documented_example
from support.gates import NO_GATES
from support.projects import Project


def run_search(project, *options):
    command = "tinyml", "tune", "motion", "--json", "--trials=1", "--experiments=0", *options
    return json.loads(project.run(*command).stdout)


@pytest.mark.exhaustive
def test_custom_network_exports_and_retrains_only_after_a_code_edit(tmp_path):
    generate_source("movements", tmp_path / "recordings")
    create_project(tmp_path / "project", motion=tmp_path / "recordings")
    project, (source, model) = Project(tmp_path / "project"), read_documented_example()
    changes = {"model": model, "train.epochs": 2, "train.steps_per_epoch": 30, "split.folds": 3}
    changes |= {"quantize": {}, "verify": NO_GATES}
    project.set_params({f"motion.{key}": value for key, value in changes.items()})
    (path := project.root / model["path"]).parent.mkdir()

    path.write_text(source.replace("nn.ReLU()", "nn.GELU()"))
    error = project.run("dvc", "repro", "train@motion", fails=True).stderr
    assert "networks/my_network.py: unsupported layers: stem.2 (GELU); supported:" in error
    assert "budget@motion" in error

    path.write_text(source)
    assert {"train@motion", "folds@motion", "export@motion", "report"} <= project.reproduce()
    assert b"blocks_1_body_0" in project.read_export("motion")["model.c"]
    assert project.read_json("reports/motion/quantization.json")["int8_accuracy"] > 0.5
    error = project.run("tinyml", "tune", "motion", fails=True).stderr
    assert "git add networks/my_network.py" in error
    search = run_search(project)
    assert search["trained"] == 1

    path.write_text(f'"""A docstring."""\n# A comment.\n{source}')
    assert project.reproduce() == set()

    path.write_text(source.replace(".mean(dim=2)", ".amax(dim=2)"))
    assert project.reproduce("quantize@motion") == {
        "budget@motion",
        "train@motion",
        "quantize@motion",
    }
    assert "folds@motion" in project.run("dvc", "status").stdout
    assert run_search(project)["study"] != search["study"]
