"""The public Python API, as a notebook outside any project uses it."""

import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile

import pipeline
from pipeline.datasets.synthetic.sources import generate_source
from support.paths import ROOT
from support.projects import Project


@pytest.fixture(autouse=True)
def outside_any_project(repository_as_working_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_import_is_lazy_and_every_name_is_documented():
    code = "import sys, pipeline; print({'numpy', 'pydantic'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"set()\n"
    manual = (ROOT / "docs/python.md").read_text("utf-8")
    for name in dir(pipeline):
        assert getattr(pipeline, name).__doc__ and name in manual
    assert not hasattr(pipeline, "unknown")
    assert (ROOT / "pipeline/py.typed").exists()


def test_detector_gives_events_of_cli_for_path_and_array(signals):
    detector = pipeline.load_detector("kws", str(ROOT))
    result = Project(ROOT).run("tinyml", "detect", "kws", signals["kws"], "--json")
    expected = json.loads(result.stdout)["events"]
    samples, rate_hz = soundfile.read(signals["kws"])
    assert expected == [event._asdict() for event in detector.detect_events(str(signals["kws"]))]
    assert expected == [event._asdict() for event in detector.detect_events(samples, rate_hz)]
    assert len(expected) > 0
    np.testing.assert_allclose(detector.compute_scores(samples).scores.sum(axis=1), 1, atol=1e-3)


def test_audit_and_created_project_agree(tmp_path):
    generate_source("movements", tmp_path / "recordings")
    script = "import pipeline\nprint(*pipeline.audit_dataset('recordings')['classes'])"
    (tmp_path / "script.py").write_text(script)  # with no `__main__` guard
    classes = Project(tmp_path).run(sys.executable, "script.py").stdout.split()
    notes = pipeline.create_project("project", motion="recordings", task="box")
    assert len(classes) == 4 and any("axes" in note for note in notes)
    assert all(name in (tmp_path / "project/params.yaml").read_text() for name in classes)
    with pytest.raises(pipeline.PipelineError, match="dvc repro"):
        pipeline.load_metrics("box", "project")
    with pytest.raises(pipeline.PipelineError, match="expected a list"):
        pipeline.create_project("other", say="hey lantern")


def test_metrics_and_compiler_take_strings(tmp_path):
    expected = json.loads((ROOT / "reports/kws/metrics.json").read_text())["test"]["recall"]
    assert pipeline.load_metrics("kws", str(ROOT)).test.recall == expected
    cost = pipeline.compile_model(f"{ROOT}/models/motion/model.tflite", "output", "box")
    assert cost.macs > 0 and (tmp_path / "output/box.c").exists()
