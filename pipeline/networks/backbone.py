"""What the pretrained networks share. Each converts mel features to an embedding."""

from collections import OrderedDict
from pathlib import Path
from typing import ClassVar

from torch import Tensor, nn

from pipeline.common.errors import PipelineError
from pipeline.networks.layers import Add, Conv, Crop, Network, SeparableConv
from pipeline.params.architecture import (
    FrontendParams,
    SoundBackboneParams,
    SpeechBackboneParams,
)
from pipeline.schemas.backbone import BackboneDescription


class InvertedBottleneck(nn.Module):
    """A residual block whose output describes the input `lookahead` steps before the newest."""

    def __init__(self, params: SpeechBackboneParams | SoundBackboneParams, lookahead: int) -> None:
        super().__init__()
        self.expand = SeparableConv(
            params.channels, params.kernel_size, relu=True, out_channels=params.hidden_channels
        )
        self.project = Conv(params.hidden_channels, params.channels)
        self.skip = Crop(((params.kernel_size - 1 - lookahead, lookahead), (0, 0)))
        self.add = Add(relu=False)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.add(self.project(self.expand(x)), self.skip(x))
        return y


class Backbone(Network):
    kind: ClassVar[str]
    adaptable_keys: ClassVar[set[str]] = set()  # of the front end, which a task may change

    def __init__(
        self, layers: OrderedDict[str, nn.Module], description: BackboneDescription
    ) -> None:
        super().__init__(layers)
        self.description = description

    def require_frontend(self, frontend: FrontendParams, rate_hz: int) -> None:
        """Raise PipelineError unless the backbone was trained on these features."""
        expected = self.description.frontend.model_dump(exclude=self.adaptable_keys)
        actual = frontend.model_dump(exclude=self.adaptable_keys)
        if (actual, rate_hz) != (expected, self.description.rate_hz):
            raise PipelineError(
                f"the backbone needs data.sensor.rate_hz {self.description.rate_hz} and the "
                f"frontend {expected}"
            )

    def save(self, path: Path) -> None:
        self.save_state(path, description=self.description.model_dump_json())
