"""Checks before training that a network will fit the board's budget."""

from dataclasses import replace

import torch
from torch import nn

from pipeline.common.errors import PipelineError
from pipeline.compiler.flash_reads import MAX_READ_BYTES_PER_SECOND
from pipeline.compiler.tflite import write_tflite
from pipeline.features.base import WindowedFrontEnd
from pipeline.networks.classifier import Classifier
from pipeline.params.task import BoardParams, CalibrateParams, TaskParams
from pipeline.quantization.conversion import convert_to_int8
from pipeline.quantization.tflite_export import build_interface
from pipeline.runtime.bindings import Runtime
from pipeline.runtime.bundle import Bundle
from pipeline.runtime.cost import estimate_device_cost
from pipeline.schemas.corpus import CorpusIndex
from pipeline.schemas.decision import AnomalyModel
from pipeline.schemas.interface import FEATURE_SCALE
from pipeline.schemas.metrics import DeviceCost


def _require_within_limit(board: BoardParams, key: str, value: int) -> None:
    if (limit := getattr(board, key)) is not None and value > limit:
        raise PipelineError(f"the model needs about {value} {key}, but board.{key} is {limit}")


def _add_placeholder_anomaly_model(bundle: Bundle, params: CalibrateParams) -> Bundle:
    """Return `bundle` with anomaly tables of the sizes that calibration will give a classifier."""
    if not params.anomaly_rate or bundle.interface.objective == "anomaly":
        return bundle
    row, class_count = [0] * bundle.anomaly_feature_count, len(bundle.interface.classes)
    if params.anomaly_clusters:
        model = AnomalyModel(centres=[row] * params.anomaly_clusters, scales=row)
    else:
        matrix = [row] * len(row)
        model = AnomalyModel(centres=[row] * class_count, whiteners=[matrix] * class_count)
    return replace(bundle, decision=bundle.decision.model_copy(update={"anomaly": model}))


def require_within_budget(name: str, task: TaskParams, index: CorpusIndex) -> DeviceCost:
    """Compile the network with random weights, distributed like trained ones, and return its cost.

    Raises:
        PipelineError: The cost exceeds a limit in `task.board`, or the flash's bandwidth.
    """
    torch.manual_seed(0)
    model = Classifier.from_params(task, index)
    front_end, network = model.front_end, model.network
    weights = [layer.weight for layer in network.modules() if isinstance(layer, nn.Conv2d)]
    # A very large network fails here, before the slow conversion.
    _require_within_limit(task.board, "flash_bytes", sum(map(torch.numel, weights)))
    for weight in weights:
        nn.init.kaiming_normal_(weight)
    row_count = (
        front_end.row_count if isinstance(front_end, WindowedFrontEnd) else model.window_frame_count
    )
    inputs = network.arrange_input(torch.randn(4, row_count, front_end.feature_count))
    tflite = write_tflite(convert_to_int8(network, inputs, FEATURE_SCALE, front_end.zero_point))
    bundle = Bundle.create_uncalibrated(name, tflite, build_interface(model, task.frontend, index))
    runtime = Runtime(name, bundle.generate_sources())
    cost = estimate_device_cost(_add_placeholder_anomaly_model(bundle, task.calibrate), runtime)
    for key, _ in task.board:
        _require_within_limit(task.board, key, getattr(cost, key))
    if (read_rate := cost.flash_read_bytes_per_second or 0) > MAX_READ_BYTES_PER_SECOND:
        raise PipelineError(
            f"the model is too large for internal RAM and would read about {read_rate:,} bytes "
            f"per second from flash, expected at most {MAX_READ_BYTES_PER_SECOND:,}: "
            "use fewer weights, or a longer step"
        )
    return cost
