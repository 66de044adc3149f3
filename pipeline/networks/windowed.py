"""The networks of the reference designs: convolutions with pooling, then dense layers."""

import math
from collections import OrderedDict

from torch import nn

from pipeline.common.errors import PipelineError
from pipeline.networks.layers import Conv, GlobalAveragePool, MaxPool, Network
from pipeline.params.architecture import WindowedModelParams


class WindowedNetwork(Network):
    """Classifies a whole window of `row_count` x `feature_count` features.

    `conv1d` flattens the output of its convolutions, and `conv2d` averages it. A dense layer is a
    convolution whose kernel covers its whole input.
    """

    def __init__(
        self, params: WindowedModelParams, row_count: int, feature_count: int, class_count: int
    ) -> None:
        self.has_frequency_axis = is_2d = params.kind == "conv2d"
        layers: OrderedDict[str, nn.Module] = OrderedDict()
        in_channels, kernel_size = (1, (3, 3)) if is_2d else (feature_count, (3, 1))
        if is_2d and min(row_count, feature_count) < (min_size := 2 ** (len(params.channels) - 1)):
            raise PipelineError(
                f"the features are {row_count} x {feature_count}, but the {len(params.channels)} "
                f"layers of model.channels need at least {min_size} x {min_size}"
            )
        for index, channels in enumerate(params.channels, 1):
            layers[f"conv{index}"] = Conv(
                in_channels, channels, kernel_size, same_padding=True, relu=True
            )
            if not is_2d:
                layers[f"pool{index}"] = MaxPool((2, 1), same_padding=True)
                layers[f"drop{index}"] = nn.Dropout(params.dropout)
            elif index < len(params.channels):
                layers[f"pool{index}"] = MaxPool((2, 2))
            in_channels, row_count = channels, math.ceil(row_count / 2)
        if is_2d:
            layers["average"], row_count = GlobalAveragePool(), 1
        for index, unit_count in enumerate(params.units, 1):
            layers[f"dense{index}"] = Conv(in_channels, unit_count, (row_count, 1), relu=True)
            layers[f"dense_drop{index}"] = nn.Dropout(params.dropout)
            in_channels, row_count = unit_count, 1
        layers["logits"] = Conv(in_channels, class_count, (row_count, 1), batch_norm=False)
        super().__init__(layers)
