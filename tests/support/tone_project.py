"""A project that detects two tones, and trains in seconds."""

import contextlib
import importlib
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import soundfile

from pipeline.common.yaml_io import set_dotted_keys
from pipeline.params.task import load_params
from pipeline.project.presets import load_recipe
from pipeline.project.repository import initialize_project
from support.gates import NO_GATES
from support.projects import Project

RATE_HZ = 16000
FREQUENCIES_HZ = {"low": 500, "high": 2000}
STAGES = "check split prepare train quantize calibrate evaluate verify export"
PARAMS = {
    "sources.recordings.layout": {"group_pattern": r"/([a-z]+\d+)_"},
    "task.data": {
        "sensor": {"kind": "microphone", "rate_hz": RATE_HZ},
        "targets": list(FREQUENCIES_HZ),
        "sources": {"recordings": {"windows": "auto", "label_map": {"background": "background"}}},
    },
    "task.prepare": {"window_s": 0.8},
    "task.frontend.bands": 16,
    "task.model": {
        "kind": "streaming",
        "channels": 16,
        "downsample_layer_count": 2,
        "blocks": 1,
        "kernel_size": 3,
    },
    "task.train.epochs": 1,
    "task.train.steps_per_epoch": 60,
    "task.train.batch": 24,
    "task.train.learning_rate": 0.03,
    "task.train.augment": {"shift_s": 0.2},
    "task.calibrate.threshold": 0.6,
    "task.verify": NO_GATES | {"parity_windows": 1},
}


def write_sound(path, rng, duration_s=1, frequency_hz=None):
    """Write quiet noise, with a tone of `frequency_hz` in the middle of every second."""
    times_s = np.arange(duration_s * RATE_HZ) / RATE_HZ
    samples = rng.normal(0, 0.003, len(times_s))
    if frequency_hz:
        envelope = np.exp(-(((times_s % 1 - 0.5) / rng.uniform(0.08, 0.14)) ** 2))
        samples += 0.3 * envelope * np.sin(2 * np.pi * frequency_hz * rng.normal(1, 0.03) * times_s)
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, RATE_HZ)


def write_recordings(directory, groups, seed, labels=("low", "high", "background")):
    """Write one recording of each label for each group. The background is quiet noise."""
    rng = np.random.default_rng(seed)
    for group in groups:
        for label in labels:
            duration_s = 1 if label in FREQUENCIES_HZ else 4
            path = directory / label / f"{group}_1.wav"
            write_sound(path, rng, duration_s, FREQUENCIES_HZ.get(label))
    return directory


def use_threads_for_audit():
    """Return a context in which an audit starts no worker processes, which takes a second."""
    return mock.patch(
        "pipeline.datasets.audit.inspection.ProcessPoolExecutor", lambda **_: ThreadPoolExecutor(1)
    )


def build_task(project):
    """Run the stages in this process, and commit their outputs."""
    with contextlib.chdir(project.root):
        for stage in STAGES.split():
            importlib.import_module(f"pipeline.stages.{stage}").main(load_params(), "task")
    project.commit()


def create_tone_project(directory):
    """Return a built project with 10 groups, whose task is called `task`."""
    params = set_dotted_keys(load_recipe("shared"), load_recipe("clips"))
    initialize_project(directory, set_dotted_keys(params, PARAMS))
    write_recordings(directory / "data/raw/recordings", [f"speaker{i}" for i in range(10)], seed=0)
    build_task(project := Project(directory))
    return project
