"""A pretrained network that converts a window of any sound to an embedding, and a classifier."""

from collections import OrderedDict
from typing import ClassVar

from torch import nn

from pipeline.networks.backbone import Backbone, InvertedBottleneck
from pipeline.networks.layers import Conv, MaxOverTime, Network
from pipeline.networks.streaming import build_conv2d_stem, fit_window
from pipeline.params.architecture import SoundBackboneParams
from pipeline.schemas.backbone import BackboneDescription


class SoundBackbone(Backbone):
    """Gives one embedding [batch, value, 1, 1] for a window of at least its receptive field."""

    kind, has_frequency_axis = "sound", True
    adaptable_keys: ClassVar[set[str]] = {"normalise", "time_constant_s"}

    def __init__(self, description: BackboneDescription) -> None:
        params = description.model
        assert isinstance(params, SoundBackboneParams)
        layers = OrderedDict(stem=build_conv2d_stem(params, description.frontend.bands))
        for index in range(params.blocks):
            layers[f"block{index + 1}"] = InvertedBottleneck(params, params.kernel_size // 2)
        layers["expand"] = Conv(params.channels, params.pooled_channels, relu=True)
        layers["pool"] = MaxOverTime()
        size = sum(params.embedding_size.values())
        layers["embedding"] = Conv(params.pooled_channels, size, batch_norm=False)
        super().__init__(layers, description)
        self.embedding_size = size

    def fit_window(self, max_frame_count: int) -> int:
        """Return the longest window, up to `max_frame_count`, that no stride truncates."""
        return fit_window(self, max_frame_count, "raise it")


class SoundTransferNetwork(Network):
    """A linear classifier of the embedding of a window of `window_frame_count` frames."""

    backbone: SoundBackbone
    logits: Conv
    has_frequency_axis = True

    def __init__(self, backbone: SoundBackbone, class_count: int, max_frame_count: int) -> None:
        logits = Conv(backbone.embedding_size, class_count, batch_norm=False)
        nn.init.zeros_(logits.conv.weight)  # so that its first errors do not distort the backbone
        super().__init__(OrderedDict[str, nn.Module](backbone=backbone, logits=logits))
        self.window_frame_count = backbone.fit_window(max_frame_count)
