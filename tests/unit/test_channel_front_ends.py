"""The front ends for any sensor and the conversion of readings, in C and in Python."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from pipeline.compiler.tflite import write_tflite
from pipeline.evaluation.parity import measure_front_end_errors
from pipeline.features.extraction import create_front_end
from pipeline.networks.classifier import Classifier
from pipeline.networks.temporal import PoolingNetwork
from pipeline.params.architecture import FrontendParams, PoolingModelParams
from pipeline.params.sensors import Channel, ChannelSensor
from pipeline.project.sensors.designs import Design
from pipeline.quantization.conversion import convert_to_int8
from pipeline.quantization.tflite_export import build_interface
from pipeline.runtime.bindings import Kernels, Runtime
from pipeline.runtime.bundle import Bundle
from pipeline.schemas.corpus import CorpusIndex
from pipeline.schemas.interface import FEATURE_SCALE
from pipeline.schemas.verification import FRONT_END_TOLERANCE


def create_sensor(channel_count, rate_hz):
    channels = [Channel(name=f"c{index}", step=1) for index in range(channel_count)]
    return ChannelSensor(kind="channels", rate_hz=rate_hz, channels=channels)


def create_params(design):
    keys = design.build_frontend_keys([300.0] * design.sensor.channel_count)
    return TypeAdapter(FrontendParams).validate_python({"kind": design.kind, **keys})


@cache
def build_task(kind, channel_count, rate_hz):
    design = Design.create_default(kind, create_sensor(channel_count, rate_hz), "anomaly", 100)
    params = create_params(design)
    front_end = create_front_end(params, design.sensor)
    network = PoolingNetwork(PoolingModelParams(kind="pooling"), front_end.feature_count, 2)
    signal = np.random.default_rng(0).normal(0, 300, (2 * design.frame_length, channel_count))
    inputs = network.arrange_input(front_end(np.int16(signal))[None, :2])
    index = CorpusIndex(
        sensor=design.sensor, objective="anomaly", classes=[], targets=0, window_s=1, entries=[]
    )
    interface = build_interface(Classifier(front_end, network, 2), params, index)
    tflite = write_tflite(convert_to_int8(network, inputs, FEATURE_SCALE, 0))
    bundle = Bundle.create_uncalibrated("trial", tflite, interface)
    return interface, Runtime("trial", bundle.generate_sources())


@pytest.mark.parametrize(
    "task",
    [("levels", 5, 1), ("levels", 1, 999), ("vibration", 3, 2000), ("vibration", 32, 50)],
    ids=str,
)
@given(
    seed=st.integers(0, 2**16),
    amplitude=st.sampled_from([0, 2, 300, 8000, 10**6]),
    offset=st.sampled_from([0, -32768, 20000]),
)
def test_c_matches_torch_and_simd_matches_portable(task, seed, amplitude, offset):
    interface, runtime = build_task(*task)
    rng, shape = np.random.default_rng(seed), (3 * interface.frame + 7, task[1])
    tone = np.sin(np.arange(shape[0])[:, None] * rng.uniform(0, np.pi, shape[1]))
    values = offset + amplitude * (tone + rng.normal(0, 0.1, shape))
    signal = np.int16(values.clip(-32768, 32767))
    errors = measure_front_end_errors([signal], interface, runtime)
    assert max(errors.values()) <= FRONT_END_TOLERANCE
    portable, vector = (runtime.trace_signal(signal, k) for k in (Kernels.PORTABLE, Kernels.SIMD))
    np.testing.assert_array_equal(portable.columns, vector.columns)
    assert len(portable.columns) >= 3


def test_envelope_bands_show_the_rate_of_impacts():
    interface, runtime = build_task("vibration", 3, 2000)
    times_s, params = np.arange(8000)[:, None] / 2000, interface.frontend
    carrier = np.random.default_rng(0).normal(0, 500, (8000, 3))
    steady, modulated = (
        runtime.trace_signal(np.int16(carrier * gain)).columns.mean(0)[3:].reshape(3, -1)
        for gain in (1, (1 + np.sin(2 * np.pi * 80 * times_s)) / 1.5**0.5)
    )
    bands, envelope_bands, _ = np.split((modulated - steady).mean(0), [params.bands, -1])
    assert np.abs(bands).max() < 3
    assert (envelope_bands.argmax(), envelope_bands.max() > 12) == (1, True)  # centered on 80 Hz


@given(
    channel_count=st.integers(1, 32),
    rate_hz=st.integers(1, 32000) | st.integers(1, 300),
    objective=st.sampled_from(["anomaly", "classification", "regression"]),
    sample_count=st.integers(2, 10**6) | st.integers(2, 600),
)
def test_every_feasible_design_has_a_valid_front_end(
    channel_count, rate_hz, objective, sample_count
):
    sensor = create_sensor(channel_count, rate_hz)
    for kind in ("levels", "vibration"):
        design = Design.create_default(kind, sensor, objective, sample_count / rate_hz)
        if design.is_feasible(objective):
            (params := create_params(design)).require_sensor(sensor)
            signal = np.zeros((design.sample_count, channel_count), np.int16)
            assert len(create_front_end(params, sensor)(signal)) == design.frame_count >= 2
            assert 1 <= design.select_network("anomaly")[1]["stride"] <= design.frame_count
