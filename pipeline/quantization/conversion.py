"""Traces a network with torch.fx, and converts each layer to an int8 operator."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import fx, nn

from pipeline.common.errors import PipelineError
from pipeline.compiler.graph import Graph, Operator, Tensor
from pipeline.networks.layers import Add, Conv, Crop, GlobalAveragePool, MaxOverTime, MaxPool, Pad

OUTLIER_FRACTION = 1e-5  # of a layer's values may lie outside its range, at each end
MAX_RANGE_SAMPLE_COUNT = 10_000_019  # a range is estimated from at most this many values
SUPPORTED_LAYERS = (Conv, Crop, Pad, Add, MaxOverTime, MaxPool, GlobalAveragePool)


class _Activation(NamedTuple):
    tensor: Tensor
    values: torch.Tensor  # in float, on the calibration inputs


class _Tracer(fx.Tracer):
    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return isinstance(m, SUPPORTED_LAYERS) or super().is_leaf_module(m, module_qualified_name)


def _get_nhwc_shape(values: torch.Tensor) -> tuple[int, ...]:
    return 1, *values.shape[2:], values.shape[1]


def _calibrate_tensor(name: str, values: torch.Tensor) -> Tensor:
    """Return a tensor whose range includes zero, and all `values` except outliers."""
    sample = values.flatten()[:: 1 + values.numel() // MAX_RANGE_SAMPLE_COUNT].numpy()
    low, high = np.quantile(sample, [OUTLIER_FRACTION, 1 - OUTLIER_FRACTION])
    low, high = min(low, 0), max(high, 1e-3)
    scale = (high - low) / 255
    zero_point = round(-128 - low / scale)
    return Tensor(name, _get_nhwc_shape(values), np.array([scale], np.float32), zero_point)


def _fold_batch_norm(layer: Conv) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return the weights [output, row, column, input] and the bias [output]."""
    conv = layer.conv
    if isinstance(layer.norm, nn.BatchNorm2d):
        conv = nn.utils.fuse_conv_bn_eval(conv, layer.norm)
    bias = torch.zeros(conv.out_channels) if conv.bias is None else conv.bias
    return conv.weight.detach().permute(0, 2, 3, 1).numpy(), bias.detach().numpy()


def _convert_conv(layer: Conv, source: _Activation, output: Tensor) -> Operator:
    weights, bias = _fold_batch_norm(layer)
    # A channel whose weights are near zero needs a scale at which its bias still fits in int32.
    min_scales = np.abs(bias) / source.tensor.scale / 2**24 + 1e-12
    scales = np.maximum(np.abs(weights).max(axis=(1, 2, 3)) / 127, min_scales).astype(np.float32)
    int8_weights = np.rint(weights / scales[:, None, None, None]).astype(np.int8)
    # Bias correction cancels the weights' rounding error on the mean calibration input.
    errors = (int8_weights * scales[:, None, None, None] - weights).sum(axis=(1, 2))
    input_means = source.values.mean((0, 2, 3)).numpy()
    bias = bias - (errors[:, 0] * input_means if layer.depthwise else errors @ input_means)
    if layer.depthwise:
        int8_weights = int8_weights.transpose(3, 1, 2, 0)
    bias_scales = scales * source.tensor.scales
    int32_bias = np.rint(bias / bias_scales).astype(np.int32)
    inputs = (
        source.tensor,
        Tensor(f"{output.name}.weights", int8_weights.shape, scales, data=int8_weights),
        Tensor(f"{output.name}.bias", bias.shape, bias_scales, data=int32_bias),
    )
    kind = "DEPTHWISE_CONV_2D" if layer.depthwise else "CONV_2D"
    geometry = layer.kernel_size, layer.strides, layer.same_padding
    return Operator(kind, inputs, output, *geometry, "RELU" if layer.relu else "NONE")


def _create_index_tensor(name: str, indices: ArrayLike) -> Tensor:
    data = np.array(indices, np.int32)
    return Tensor(name, data.shape, np.zeros(0, np.float32), data=data)


def _convert_crop(layer: Crop, source: Tensor, output: Tensor) -> Operator:
    row_count, bin_count, channel_count = source.hwc_shape
    (top, bottom), (left, right) = layer.margins
    constants = (
        _create_index_tensor(f"{output.name}.begin", [0, top, left, 0]),
        _create_index_tensor(
            f"{output.name}.end", [1, row_count - bottom, bin_count - right, channel_count]
        ),
        _create_index_tensor(f"{output.name}.strides", [1, 1, 1, 1]),
    )
    return Operator("STRIDED_SLICE", (source, *constants), output)


def _convert_layer(
    name: str, layer: nn.Module, inputs: list[_Activation], output_values: torch.Tensor
) -> Operator:
    source = inputs[0].tensor
    # Slicing, padding and max pooling keep the scale and zero point of their input.
    output = Tensor(name, _get_nhwc_shape(output_values), source.scales, source.zero_point)
    match layer:
        case Conv():
            return _convert_conv(layer, inputs[0], _calibrate_tensor(name, output_values))
        case Add():
            addends, output = (source, inputs[1].tensor), _calibrate_tensor(name, output_values)
            return Operator("ADD", addends, output, activation="RELU" if layer.relu else "NONE")
        case Pad():
            margins = _create_index_tensor(f"{name}.margins", [(0, 0), *layer.margins, (0, 0)])
            return Operator("PAD", (source, margins), output)
        case Crop():
            return _convert_crop(layer, source, output)
        case MaxOverTime():
            return Operator("MAX_POOL_2D", (source,), output, (source.hwc_shape[0], 1))
        case MaxPool():
            geometry = layer.kernel_size, layer.strides, layer.same_padding
            return Operator("MAX_POOL_2D", (source,), output, *geometry)
        case GlobalAveragePool():
            axes = _create_index_tensor(f"{name}.axes", [axis - 1 for axis in layer.axes])
            return Operator("MEAN", (source, axes), _calibrate_tensor(name, output_values))
    raise PipelineError(f"layer {name} is a {type(layer).__name__}, which has no int8 operator")


@torch.no_grad()
def convert_to_int8(
    network: nn.Module, calibration_inputs: torch.Tensor, scale: float, zero_point: int
) -> Graph:
    """Return `network` as an int8 graph. This puts `network` in evaluation mode.

    Args:
        calibration_inputs: A batch, shaped for the first layer, that sets each activation's range.
        scale: Of the graph's input tensor.
        zero_point: Of the graph's input tensor.

    Raises:
        PipelineError: An operation is neither dropout nor in SUPPORTED_LAYERS.
    """
    shape = _get_nhwc_shape(calibration_inputs)
    input_tensor = Tensor("input", shape, np.array([scale], np.float32), zero_point)
    activations: dict[Any, _Activation] = {}
    operators = []
    for node in _Tracer().trace(network.eval()).nodes:
        if node.op == "placeholder":
            activations[node] = _Activation(input_tensor, calibration_inputs)
        elif node.op == "call_module":
            layer = network.get_submodule(node.target)
            inputs = [activations[argument] for argument in node.args]
            if isinstance(layer, nn.Dropout | nn.Dropout2d):
                activations[node] = inputs[0]
                continue
            values = layer(*(activation.values for activation in inputs))
            operators.append(_convert_layer(node.target, layer, inputs, values))
            activations[node] = _Activation(operators[-1].output, values)
        elif node.op != "output":
            raise PipelineError(f"operation {node.name} is not a layer that has an int8 operator")
    return Graph.from_operators(input_tensor, operators)
