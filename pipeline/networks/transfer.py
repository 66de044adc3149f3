"""A pretrained backbone, followed by a small head that a task trains."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

from pipeline.networks.backbone_files import load_backbone
from pipeline.networks.layers import Add, Conv, Crop, MaxPool, Network
from pipeline.networks.speech_backbone import STRIDE, SpeechBackbone
from pipeline.params.architecture import FrontendParams, TransferModelParams

HEAD_STRIDE = 2  # in steps of the backbone
MAX_STATE_GAP = 3  # in steps of the head
# The head holds its strongest activations for this long. It must be shorter than the pause
# between two repetitions of a keyword, or they give one event.
HOLD_S = 0.48


def _create_state_scorer(embedding_size: int, channels: int) -> Conv:
    return Conv(embedding_size, channels, (HEAD_STRIDE, 1), (HEAD_STRIDE, 1), relu=True)


class _NextState(nn.Module):
    """Adds this state's score to the best total of the earlier states, at a recent step."""

    def __init__(self, embedding_size: int, channels: int, index: int) -> None:
        super().__init__()
        self.best = MaxPool((MAX_STATE_GAP + 1, 1), (1, 1))
        self.score = _create_state_scorer(embedding_size, channels)
        self.crop = Crop(((index * MAX_STATE_GAP, 0), (0, 0)))
        self.add = Add(relu=False)

    def forward(self, embedding: Tensor, total: Tensor) -> Tensor:
        y: Tensor = self.add(self.best(total), self.crop(self.score(embedding)))
        return y


class StateAlignment(nn.Module):
    """In each channel, scores the best alignment of a sequence of states that ends at this step.

    This is the Viterbi recursion of a left-to-right model. It tolerates changes of timing by
    construction, so a few clips need only show which sounds occur, and in what order.
    """

    def __init__(self, embedding_size: int, channels: int, state_count: int) -> None:
        super().__init__()
        self.first = _create_state_scorer(embedding_size, channels)
        self.others = nn.ModuleList(
            _NextState(embedding_size, channels, index) for index in range(1, state_count)
        )

    def forward(self, embedding: Tensor) -> Tensor:
        total: Tensor = self.first(embedding)
        for state in self.others:
            total = state(embedding, total)
        return total


class TransferNetwork(Network):
    """Classifies a window of `window_frame_count` frames, or every `stride`-th of a longer input.

    Raises:
        PipelineError: The backbone cannot be loaded, or was trained on other features.
    """

    backbone: SpeechBackbone
    head: Network
    stride = STRIDE * HEAD_STRIDE

    def __init__(
        self, params: TransferModelParams, frontend: FrontendParams, rate_hz: int, class_count: int
    ) -> None:
        backbone = load_backbone(params.backbone, SpeechBackbone)
        description, channels = backbone.description, params.channels
        backbone.require_frontend(frontend, rate_hz)
        hold_step_count = round(1000 * HOLD_S / description.frontend.hop_ms / self.stride)
        head = OrderedDict[str, nn.Module](
            states=StateAlignment(backbone.embedding_size, channels, params.state_count),
            mix=Conv(channels, channels, relu=True),
            pool=MaxPool((hold_step_count, 1), (1, 1)),
            logits=Conv(channels, class_count, batch_norm=False),
        )
        super().__init__(OrderedDict[str, nn.Module](backbone=backbone, head=Network(head)))
        step_count = (params.state_count - 1) * MAX_STATE_GAP + hold_step_count
        self.window_frame_count = backbone.receptive_field + step_count * self.stride - STRIDE

    @torch.no_grad()
    def ignore_bands(self, is_ignored: Tensor) -> None:
        """Zero the weights of some input bands, so that they cannot change the output."""
        stem, is_used = self.backbone.get_parameter("stem.conv.weight"), ~is_ignored[:, None, None]
        stem.mul_(is_used)
        stem.register_hook(lambda gradient: gradient * is_used.to(gradient.device))  # type: ignore[no-untyped-call]
