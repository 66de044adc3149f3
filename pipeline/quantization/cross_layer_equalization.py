"""Equalizes the ranges of a depthwise layer's output channels, which have one int8 scale."""

from copy import deepcopy

import torch
from torch import Tensor

from pipeline.networks.layers import Network, SeparableConv


def _equalize_layer(layer: SeparableConv, inputs: tuple[Tensor]) -> None:
    peaks = layer.time(inputs[0]).abs().amax((0, 2, 3)) + 1e-6
    # The square root equalizes halfway, since full gains would unbalance the pointwise weights.
    gains = (peaks.max() / peaks).sqrt().clamp(max=16)
    for parameter in layer.time.parameters():
        parameter.mul_(gains.view(-1, *[1] * (parameter.ndim - 1)))
    layer.mix.conv.weight /= gains[:, None, None]


@torch.no_grad()
def equalize_channels(network: Network, calibration_inputs: Tensor) -> Network:
    """Return an equivalent copy of `network`, in evaluation mode, with smaller quantization error.

    Each depthwise channel gets a gain, which the following pointwise convolution divides out.
    """
    network = deepcopy(network).eval()
    layers = [layer for layer in network.modules() if isinstance(layer, SeparableConv)]
    hooks = [layer.register_forward_pre_hook(_equalize_layer) for layer in layers]
    network(calibration_inputs)
    for hook in hooks:
        hook.remove()
    return network
