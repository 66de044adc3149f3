"""The layers that networks are built from, which are those that quantization can convert.

Activations are [batch, channel, time, frequency or 1]. The attribute names of submodules become
keys in weights.npz and tensor names in model.tflite.
"""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.common.files import write_file

type Margins = tuple[tuple[int, int], tuple[int, int]]  # (before, after) in time, then frequency


class Network(nn.Sequential):
    """A classifier whose output is logits [batch, class, 1, 1]."""

    has_frequency_axis = False  # if not, the features are the input's channels

    def arrange_input(self, features: Tensor) -> Tensor:
        """Reshape [batch, frame, feature] for the first layer, channels-last for speed."""
        axis = 3 if self.has_frequency_axis else 2
        return features.contiguous().unsqueeze(axis).permute(0, 3, 1, 2)

    def save_state(self, path: Path, **metadata: str) -> None:
        """Write the parameters and buffers as an .npz file, with a string for each keyword."""
        arrays = {name: value.cpu().numpy() for name, value in self.state_dict().items()}
        with io.BytesIO() as buffer:
            np.savez(buffer, allow_pickle=False, **arrays | metadata)
            write_file(path, buffer.getvalue())

    def load_state(self, arrays: Mapping[str, Any]) -> None:
        """Load the parameters and buffers from the arrays that `save_state` wrote."""
        self.load_state_dict({name: torch.from_numpy(arrays[name]) for name in self.state_dict()})


class Conv(nn.Module):
    """A convolution, with optional batch normalization (folded in on export) and ReLU."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: tuple[int, int] = (1, 1),
        strides: tuple[int, int] = (1, 1),
        *,
        same_padding: bool = False,
        depthwise: bool = False,
        batch_norm: bool = True,
        relu: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_size, self.strides, self.same_padding = kernel_size, strides, same_padding
        self.depthwise, self.relu = depthwise, relu
        self.conv = nn.Conv2d(
            in_channels,
            out_channels,
            kernel_size,
            strides,
            padding="same" if same_padding else "valid",
            groups=in_channels if depthwise else 1,
            bias=not batch_norm,
        )
        self.norm = nn.BatchNorm2d(out_channels) if batch_norm else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.norm(self.conv(x))
        return y.relu() if self.relu else y


class SeparableConv(nn.Module):
    """A depthwise convolution over time (`time`), then a pointwise convolution (`mix`)."""

    def __init__(
        self,
        channels: int,
        kernel_size: int,
        stride: int = 1,
        *,
        relu: bool,
        out_channels: int | None = None,
    ) -> None:
        super().__init__()
        self.time = Conv(
            channels, channels, (kernel_size, 1), (stride, 1), depthwise=True, batch_norm=False
        )
        self.mix = Conv(channels, out_channels or channels, relu=relu)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.mix(self.time(x))
        return y


class Crop(nn.Module):
    """Removes margins, such as the steps that an unpadded convolution loses on another branch."""

    def __init__(self, margins: Margins) -> None:
        super().__init__()
        self.margins = margins

    def forward(self, x: Tensor) -> Tensor:
        (top, bottom), (left, right) = self.margins
        return x[:, :, top : x.shape[2] - bottom, left : x.shape[3] - right]


class Pad(nn.Module):
    """Adds margins of zeros, for padding that differs from TFLite's SAME."""

    def __init__(self, margins: Margins) -> None:
        super().__init__()
        self.margins = margins

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.pad(x, (*self.margins[1], *self.margins[0]))


class Add(nn.Module):
    def __init__(self, *, relu: bool) -> None:
        super().__init__()
        self.relu = relu

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return (x + y).relu() if self.relu else x + y


class MaxOverTime(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.max_pool2d(x, (x.shape[2], 1))


class MaxPool(nn.Module):
    """Max pooling, by default without overlap. `same_padding` keeps a partial last window."""

    def __init__(
        self,
        kernel_size: tuple[int, int],
        strides: tuple[int, int] | None = None,
        *,
        same_padding: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_size, self.same_padding = kernel_size, same_padding
        self.strides = strides or kernel_size

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.max_pool2d(
            x, self.kernel_size, self.strides, ceil_mode=self.same_padding
        )


class GlobalAveragePool(nn.Module):
    """Averages over the whole of each of `axes`: 2 is time, and 3 is frequency."""

    def __init__(self, axes: tuple[int, ...] = (2, 3)) -> None:
        super().__init__()
        self.axes = axes

    def forward(self, x: Tensor) -> Tensor:
        return x.mean(self.axes, keepdim=True)
