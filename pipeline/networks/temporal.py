"""The networks that summarize a whole window of a sensor's features with one filter each."""

from collections import OrderedDict

from torch import nn

from pipeline.networks.layers import Conv, Network, SeparableConv
from pipeline.params.architecture import PoolingModelParams, TemporalModelParams


class TemporalNetwork(Network):
    """Mixes the features, filters each mixture over the window, and applies two dense layers.

    A filter can learn a mean, a trend or a recent value, and so keeps the order of the frames.
    """

    def __init__(
        self, params: TemporalModelParams, feature_count: int, output_count: int, frame_count: int
    ) -> None:
        channels = params.channels
        layers: OrderedDict[str, nn.Module] = OrderedDict(
            stem=Conv(feature_count, channels),
            summary=SeparableConv(channels, frame_count, params.stride, relu=True),
            dense=Conv(channels, channels, relu=True),
            logits=Conv(channels, output_count, batch_norm=False),
        )
        super().__init__(layers)


class PoolingNetwork(Network):
    """Outputs each feature's mean over the window. It has nothing to train."""

    def __init__(self, params: PoolingModelParams, feature_count: int, frame_count: int) -> None:
        geometry = (frame_count, 1), (params.stride, 1)
        mean = Conv(feature_count, feature_count, *geometry, depthwise=True, batch_norm=False)
        for name, parameter in mean.conv.named_parameters():
            nn.init.constant_(parameter, 1 / frame_count if name == "weight" else 0)
        super().__init__(OrderedDict[str, nn.Module](mean=mean))
