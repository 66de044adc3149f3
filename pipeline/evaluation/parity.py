"""Compares the C front end with the training libraries, and the C model with TFLite Micro."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from pipeline.compiler.reference_interpreter import ReferenceInterpreter
from pipeline.evaluation.parallel import map_in_threads
from pipeline.features.base import FrontEnd
from pipeline.features.extraction import create_front_end
from pipeline.params.architecture import FilterbankParams, FrontendParams
from pipeline.params.sensors import Sensor
from pipeline.runtime.bindings import Kernels, Runtime, Trace
from pipeline.runtime.bundle import Bundle
from pipeline.schemas.interface import Interface
from pipeline.schemas.verification import ModelParity

GAINS_DB = (0, -30)
MAX_WORKER_COUNT = 4  # each worker imports PyTorch
BATCH_WINDOW_COUNT = 256
type Signal = NDArray[np.int16]  # [time, channel]


def _create_librosa_front_end(params: FrontendParams, sensor: Sensor) -> FrontEnd:
    """Return the front end with its mel power computed by librosa instead of torchaudio."""
    import librosa

    assert isinstance(params, FilterbankParams)
    front_end = create_front_end(params, sensor)

    def compute_frames(signal: torch.Tensor) -> torch.Tensor:
        power = librosa.feature.melspectrogram(
            y=signal[..., 0].double().numpy(),
            sr=sensor.rate_hz,
            n_fft=params.fft,
            hop_length=front_end.hop_length,
            center=False,
            n_mels=params.bands,
            fmin=params.low_hz,
            fmax=params.high_hz,
            htk=True,
            norm=None,
        )
        return torch.from_numpy(power).float().mT

    front_end.compute_frames = compute_frames  # type: ignore[method-assign]
    return front_end


def measure_front_end_errors(
    signals: Sequence[Signal], interface: Interface, runtime: Runtime
) -> dict[str, int]:
    """Return the largest difference in any feature, in int8 steps, for each library and gain."""
    params, sensor = interface.frontend, interface.sensor
    front_end = create_front_end(params, sensor)
    references = {"torch": front_end}
    if isinstance(params, FilterbankParams):
        librosa_front_end = _create_librosa_front_end(params, sensor)
        references = {"torchaudio": front_end, "librosa": librosa_front_end}
    errors = {f"{library} at {gain_db} dB": 0 for library in references for gain_db in GAINS_DB}
    for signal in signals:
        for gain_db in GAINS_DB:
            scaled_signal = np.rint(signal * 10 ** (gain_db / 20)).astype(np.int16)
            actual = runtime.trace_signal(scaled_signal).columns.astype(int)
            for library, reference in references.items():
                expected = front_end.quantize_features(reference(scaled_signal))
                differences = np.abs(actual[: len(expected)] - expected[: len(actual)])
                key = f"{library} at {gain_db} dB"
                errors[key] = int(differences.max(initial=errors[key]))
    return errors


class _Batch(NamedTuple):
    tflite: bytes
    windows: NDArray[np.int8]  # [window, column, feature]
    logits: NDArray[np.int8]  # [kernels, window, class]


@cache
def _load_interpreter(tflite: bytes) -> ReferenceInterpreter:
    return ReferenceInterpreter(tflite)


def _count_differences(batch: _Batch) -> NDArray[np.int64]:
    """Return [kernels]: the number of windows whose logits differ from the interpreter's."""
    expected = _load_interpreter(batch.tflite).run_batch(batch.windows)
    return np.asarray((batch.logits != expected).any(axis=2).sum(axis=1))


def _divide_windows(step_counts: list[int], window_count: int) -> list[int]:
    """Return each signal's quota. Later signals receive what earlier ones cannot use."""
    quotas: list[int] = []
    for index, step_count in enumerate(step_counts):
        quotas.append(min(step_count, (window_count - sum(quotas)) // (len(step_counts) - index)))
    return quotas


def compare_windows(
    signals: Sequence[Signal], bundle: Bundle, runtime: Runtime, window_count: int | None
) -> ModelParity:
    """Compare every set of kernels with the reference interpreter.

    Args:
        window_count: The random windows to compare, divided evenly among `signals`. None is all.
    """
    signals = sorted(signals, key=len)
    quotas = [len(runtime.allocate_trace(len(signal)).logits) for signal in signals]
    if window_count:
        quotas = _divide_windows(quotas, window_count)

    def trace_kernels(signal: Signal) -> list[Trace]:
        return [runtime.trace_signal(signal, kernels) for kernels in Kernels]

    def generate_batches() -> Iterator[_Batch]:
        all_traces = map_in_threads(trace_kernels, signals, "parity")
        for signal, quota, traces in zip(signals, quotas, all_traces, strict=True):
            logits = np.array([trace.logits for trace in traces])
            rng = np.random.default_rng(list(signal[:16].tobytes()))
            steps = rng.permutation(logits.shape[1])[:quota]
            windows = bundle.extract_step_windows(traces[0].columns)
            for start in range(0, quota, BATCH_WINDOW_COUNT):
                batch_steps = steps[start : start + BATCH_WINDOW_COUNT]
                yield _Batch(bundle.tflite, windows[batch_steps], logits[:, batch_steps])

    # TFLite Micro holds the GIL, and only a comparison of all windows repays starting processes.
    with ProcessPoolExecutor(min(os.process_cpu_count() or 1, MAX_WORKER_COUNT)) as pool:
        results = (
            map(_count_differences, generate_batches())
            if window_count
            else pool.map(_count_differences, generate_batches(), buffersize=4 * MAX_WORKER_COUNT)
        )
        counts = sum(results, np.zeros(len(Kernels), int))
    return ModelParity(
        oracle=_load_interpreter(bundle.tflite).name,
        windows=sum(quotas),
        host_differences=counts[Kernels.HOST],
        portable_differences=counts[Kernels.PORTABLE],
        vector_differences=counts[Kernels.SIMD],
    )
