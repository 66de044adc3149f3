"""The default network: a strided stem, residual separable blocks, and max pooling over time.

No layer is padded in time, so a layer's newest column does not depend on where the window starts,
and the device computes only that column.
"""

from collections import OrderedDict

from torch import Tensor, nn

from pipeline.common.errors import PipelineError
from pipeline.networks.layers import (
    Add,
    Conv,
    Crop,
    MaxOverTime,
    MaxPool,
    Network,
    SeparableConv,
)
from pipeline.params.architecture import ConvolutionParams, StreamingModelParams

DOWNSAMPLE_KERNEL_SIZE = 4


class ResidualBlock(nn.Module):
    def __init__(self, channels: int, kernel_size: int) -> None:
        super().__init__()
        self.body = SeparableConv(channels, kernel_size, relu=False)
        self.skip = Crop(((kernel_size // 2, (kernel_size - 1) // 2), (0, 0)))
        self.add = Add(relu=True)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.add(self.body(x), self.skip(x))
        return y


def build_conv2d_stem(params: ConvolutionParams, band_count: int) -> nn.Module:
    """Return 2-D convolutions, which tolerate shifts in pitch, then one that covers all bands.

    The first layer reduces the frequency axis by its stride, and the others by max pooling.
    """
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    in_channels, bin_count = 1, band_count
    for index, (channels, reduction) in enumerate(params.conv2d_stem):
        downsamples = index < params.downsample_layer_count
        time_size, time_stride = (DOWNSAMPLE_KERNEL_SIZE, 2) if downsamples else (3, 1)
        bin_size, bin_stride, pool_size = (3, 1, reduction) if index else (5, reduction, 1)
        layers[f"conv{index + 1}"] = Conv(
            in_channels, channels, (time_size, bin_size), (time_stride, bin_stride), relu=True
        )
        if pool_size > 1:
            layers[f"pool{index + 1}"] = MaxPool((1, pool_size))
        in_channels, bin_count = channels, ((bin_count - bin_size) // bin_stride + 1) // pool_size
        if bin_count < 1:
            raise PipelineError(
                f"model.conv2d_stem[{index}] reduces the frequency axis to 0 bins; "
                f"raise frontend.bands ({band_count})"
            )
    layers["mix"] = Conv(in_channels, params.channels, (1, bin_count), relu=True)
    return nn.Sequential(layers)


def fit_window(network: nn.Module, max_frame_count: int, remedy: str) -> int:
    """Return the most frames, up to `max_frame_count`, of which no stride leaves a remainder.

    Raises:
        PipelineError: The network's receptive field is longer. The message ends with `remedy`.
    """
    receptive_field = stride = 1
    for conv in (module for module in network.modules() if isinstance(module, Conv)):
        receptive_field += (conv.kernel_size[0] - 1) * stride
        stride *= conv.strides[0]
    if receptive_field > max_frame_count:
        raise PipelineError(
            f"the network's receptive field is {receptive_field} frames, but prepare.window_s "
            f"holds {max_frame_count}: {remedy}"
        )
    return max_frame_count - (max_frame_count - receptive_field) % stride


class StreamingNetwork(Network):
    """Classifies a window of `window_frame_count` frames, which is at most `max_frame_count`."""

    def __init__(
        self,
        params: StreamingModelParams,
        feature_count: int,
        class_count: int,
        max_frame_count: int,
    ) -> None:
        channels, self.stride = params.channels, 2**params.downsample_layer_count
        self.has_frequency_axis = bool(params.conv2d_stem)
        layers: OrderedDict[str, nn.Module] = OrderedDict()
        if params.conv2d_stem:
            layers["stem"] = build_conv2d_stem(params, feature_count)
        else:
            kernel_size = DOWNSAMPLE_KERNEL_SIZE, 1
            layers["stem"] = Conv(feature_count, channels, kernel_size, (2, 1), relu=True)
        for index in range(len(params.conv2d_stem) or 1, params.downsample_layer_count):
            layers[f"halve{index}"] = SeparableConv(channels, DOWNSAMPLE_KERNEL_SIZE, 2, relu=True)
        for index in range(params.blocks):
            layers[f"block{index + 1}"] = ResidualBlock(channels, params.kernel_size)
        layers["pool"] = MaxOverTime()
        layers["logits"] = Conv(channels, class_count, batch_norm=False)
        super().__init__(layers)
        remedy = (
            "raise it, or lower model.downsample_layer_count, model.blocks or model.kernel_size"
        )
        self.window_frame_count = fit_window(self, max_frame_count, remedy)
