"""A pretrained streaming network that converts speech to an embedding of its sounds."""

from collections import OrderedDict

from torch import nn

from pipeline.networks.backbone import Backbone, InvertedBottleneck
from pipeline.networks.layers import Conv
from pipeline.params.architecture import (
    SpeechBackboneParams,
)
from pipeline.schemas.backbone import BackboneDescription

STEM_KERNEL_SIZE, STRIDE = 4, 2  # in frames


class SpeechBackbone(Backbone):
    """Gives an embedding [batch, value, step, 1] at every STRIDE frames, with no padding."""

    kind = "speech"

    def __init__(self, description: BackboneDescription) -> None:
        params, band_count = description.model, description.frontend.bands
        assert isinstance(params, SpeechBackboneParams)
        layers: OrderedDict[str, nn.Module] = OrderedDict(
            stem=Conv(band_count, params.channels, (STEM_KERNEL_SIZE, 1), (STRIDE, 1), relu=True)
        )
        remaining = params.lookahead_step_count  # the first blocks use it, for the later ones' sake
        for index in range(params.blocks):
            remaining -= (lookahead := min(remaining, params.kernel_size // 2))
            layers[f"block{index + 1}"] = InvertedBottleneck(params, lookahead)
        layers["embedding"] = Conv(params.channels, params.embedding_size, batch_norm=False)
        super().__init__(layers, description)
        self.embedding_size = params.embedding_size
        step_count = params.blocks * (params.kernel_size - 1)
        self.receptive_field = STEM_KERNEL_SIZE + STRIDE * step_count  # in frames
        # The second of the two frames that the first output describes.
        self.first_frame = STRIDE * (step_count - params.lookahead_step_count) + 2
