"""Small untrained tasks and corpora."""

import numpy as np
import torch

from pipeline.common.yaml_io import set_dotted_keys
from pipeline.compiler.tflite import write_tflite
from pipeline.datasets.corpus import Corpus
from pipeline.features.extraction import create_front_end
from pipeline.networks.streaming import StreamingNetwork
from pipeline.networks.windowed import WindowedNetwork
from pipeline.params.architecture import (
    FilterbankParams,
    GravityParams,
    MelParams,
    SpectralParams,
    SpectrogramParams,
    StreamingModelParams,
    WindowedModelParams,
    WindowedParams,
)
from pipeline.params.sensors import Imu, Microphone
from pipeline.params.task import TaskParams
from pipeline.project.presets import load_preset_params, load_recipe
from pipeline.quantization.conversion import convert_to_int8
from pipeline.runtime.bundle import Bundle
from pipeline.schemas.corpus import CorpusEntry, CorpusIndex
from pipeline.schemas.decision import Decision, DecisionRule
from pipeline.schemas.interface import FEATURE_SCALE, Interface

MICROPHONE = Microphone(kind="microphone", rate_hz=16000)
IMU = Imu(kind="imu", rate_hz=50, acc_range_g=16, gyro_range_dps=2000)
GRAVITY = GravityParams(kind="gravity", acc_knee_mg=100, gyro_knee_dps=15, time_constant_s=2)
SPECTRAL = SpectralParams(kind="spectral", analysis_window_s=2, step_ms=200, fft=16)
SMALL_MODEL = StreamingModelParams(
    kind="streaming", channels=8, downsample_layer_count=1, blocks=1, kernel_size=3
)


def create_mel_params(**overrides):
    defaults = {"fft": 512, "hop_ms": 20, "bands": 32, "low_hz": 100, "high_hz": 7600}
    return MelParams(kind="mel", time_constant_s=1, **defaults | {"normalise": "peak"} | overrides)


def create_spectrogram_params(**overrides):
    defaults = {"analysis_window_s": 1, "step_ms": 250, "low_hz": 0, "high_hz": 8000}
    return SpectrogramParams(kind="spectrogram", **defaults | {"range_db": 80} | overrides)


def create_untrained_bundle(frontend, classes=("a", "b", "c"), thresholds=(40000, 40000)):
    """Return a task named "trial" with random weights, and one target per threshold."""
    torch.manual_seed(0)
    sensor = MICROPHONE if isinstance(frontend, FilterbankParams) else IMU
    front_end = create_front_end(frontend, sensor)
    if isinstance(frontend, WindowedParams):
        row_count, params = front_end.row_count, WindowedModelParams(kind="conv1d", channels=[4])
        network = WindowedNetwork(params, row_count, front_end.feature_count, len(classes))
    else:
        network = StreamingNetwork(SMALL_MODEL, front_end.feature_count, len(classes), 20)
        row_count = network.window_frame_count
    inputs = network.arrange_input(4 * torch.rand(16, row_count, front_end.feature_count))
    interface = Interface(
        sensor=sensor,
        classes=classes,
        targets=len(thresholds),
        frontend=frontend,
        frame=front_end.framing[0],
        hop=front_end.framing[1],
        tables=front_end.build_tables(),
    )
    rule = DecisionRule(
        thresholds=thresholds, classes=len(classes), targets=len(thresholds), sharpness=9000
    )
    tflite = write_tflite(convert_to_int8(network, inputs, FEATURE_SCALE, front_end.zero_point))
    return Bundle("trial", tflite, interface, Decision(rule=rule))


def load_scratch_task():
    """Return the keyword task that trains from scratch, with no teacher."""
    params = set_dotted_keys(load_preset_params([]), load_recipe("from_scratch"))
    return TaskParams.model_validate(params["kws"])


def load_transfer_task():
    """Return the keyword task that has the speech backbone."""
    return TaskParams.model_validate(load_preset_params([])["kws"])


def create_corpus(sensor, rows, target_count=2):
    """Return a corpus from (label, signal, window mode) rows. Each second is one window."""
    entries, signals = [], {}
    for index, (label, signal, window_mode) in enumerate(rows):
        name = str(index)
        signals[name] = np.rint(signal).astype(np.int16).reshape(len(signal), -1)
        entry = CorpusEntry(
            name=name,
            group=name,
            source="s",
            label=label,
            start=0,
            length=len(signal),
            windows=window_mode,
            centres=list(range(sensor.rate_hz // 2, len(signal), sensor.rate_hz)),
            scored=True,
        )
        entries.append(entry)
    corpus_index = CorpusIndex(
        sensor=sensor, classes=list("abc"), targets=target_count, window_s=1, entries=entries
    )
    return Corpus(corpus_index, signals)
