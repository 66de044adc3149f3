"""Runs a large audio model, such as BirdNET or YAMNet, for a small network to learn from."""

import math
import threading
from pathlib import Path

import numpy as np
import soxr
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.schema_py_generated import Model
from numpy.typing import NDArray

from pipeline.common.errors import PipelineError
from pipeline.common.files import hash_file
from pipeline.datasets.download.cache import get_cache_directory
from pipeline.datasets.download.http_download import HttpDownload, UnavailableError
from pipeline.params.teachers import TfliteTeacherParams

PEAK_LEVEL = 0.5
MIN_INPUT_DURATION_S = 0.1  # a shorter input is a frame of features, not a waveform


def _locate_model(params: TfliteTeacherParams) -> Path:
    path = params.path or get_cache_directory() / f"teachers/{params.sha256}.tflite"
    if params.url and not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            HttpDownload(params.url, params.sha256, path).download_file()
        except UnavailableError as error:
            raise PipelineError(
                f"cannot download the teacher from {error}; try again, or save it as {path}"
            ) from error
    if not path.is_file():
        raise PipelineError(f"the teacher's path is {path}, which is not a file")
    if (sha256 := hash_file(path)) != params.sha256:
        raise PipelineError(f"{path} has SHA-256 {sha256}, but the teacher's is {params.sha256}")
    return path


def _redirect_output(model: bytes, tensor_name: str) -> bytes:
    """Return `model` with that tensor as its first output, so that no later layer overwrites it."""
    graph = Model.GetRootAs(buffer := bytearray(model)).Subgraphs(0)
    names = [graph.Tensors(index).Name() for index in range(graph.TensorsLength())]
    if tensor_name.encode() not in names:
        raise ValueError(f"it has no tensor named {tensor_name!r}")
    graph.OutputsAsNumpy()[0] = names.index(tensor_name.encode())
    return bytes(buffer)


class TfliteTeacher:
    """Converts audio to an embedding. Each thread gets its own interpreter.

    Raises:
        PipelineError: The file is unavailable, has another checksum, or takes no waveform.
    """

    def __init__(self, params: TfliteTeacherParams) -> None:
        path = _locate_model(params)
        self._rate_hz, self._model = params.rate_hz, path.read_bytes()
        self._thread_state = threading.local()
        try:
            inputs = Interpreter(model_content=self._model).get_input_details()
            self._input_shape = inputs[0]["shape"]
            self._input_length = int(self._input_shape.max(initial=0))
            is_waveform = self._input_shape.prod() == self._input_length
            is_waveform &= self._input_length >= MIN_INPUT_DURATION_S * params.rate_hz
            if len(inputs) > 1 or inputs[0]["dtype"] != np.float32 or not is_waveform:
                raise ValueError("expected its only input to be float32 samples of a fixed count")
            if params.tensor:
                self._model = _redirect_output(self._model, params.tensor)
            self._run_model(np.zeros(self._input_length, np.float32))
        except (RuntimeError, ValueError) as error:
            raise PipelineError(f"{path} cannot be a teacher: {error}") from error

    def _run_model(self, samples: NDArray[np.float32]) -> NDArray[np.float32]:
        if not (interpreter := getattr(self._thread_state, "interpreter", None)):
            interpreter = Interpreter(model_content=self._model, num_threads=1)
            interpreter.allocate_tensors()
            self._thread_state.interpreter = interpreter
        input_index = interpreter.get_input_details()[0]["index"]
        interpreter.set_tensor(input_index, samples.reshape(self._input_shape))
        interpreter.invoke()
        output = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
        return np.asarray(output, np.float32).ravel()

    def embed_audio(self, samples: NDArray[np.int16], rate_hz: int) -> NDArray[np.float32]:
        """Return the mean embedding of evenly spaced inputs. Shorter audio is padded with zeros."""
        audio = soxr.resample(samples.astype(np.float32), rate_hz, self._rate_hz)
        audio *= PEAK_LEVEL / max(abs(audio).max(), 1)
        padding = math.ceil(max(self._input_length - len(audio), 0) / 2)
        audio, length = np.pad(audio, padding), self._input_length
        starts = np.linspace(0, len(audio) - length, round(len(audio) / length), dtype=int)
        return np.stack([self._run_model(audio[start:][:length]) for start in starts]).mean(0)
