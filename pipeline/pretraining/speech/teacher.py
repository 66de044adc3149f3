"""Runs Whisper's encoder over a pretraining corpus."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import avg_pool1d, gelu, layer_norm

from pipeline.common.errors import PipelineError
from pipeline.datasets.synthetic.signals import RATE_HZ
from pipeline.params.pretraining import WhisperParams
from pipeline.schemas.pretraining import Clip

MIN_PIECE_STEP_COUNT, MAX_PIECE_STEP_COUNT = 150, 750  # Whisper takes at most 30 s


class WhisperTeacher:
    """Gives the outputs of some encoder layers. Its input is not padded to 30 s, for speed."""

    def __init__(self, params: WhisperParams) -> None:
        try:
            from transformers import WhisperFeatureExtractor, WhisperModel
        except ImportError as error:
            raise PipelineError(
                "pretraining needs the package transformers, which the extra `pretraining` installs"
            ) from error
        try:
            model = WhisperModel.from_pretrained(params.model, revision=params.revision)
        except OSError as error:
            raise PipelineError(
                f"cannot load teacher.model {params.model!r}, expected a Whisper model on Hugging "
                "Face or in a directory; check the name and the connection"
            ) from error
        self._encoder, self._layers = model.encoder, params.layers
        self._extractor = WhisperFeatureExtractor(model.config.num_mel_bins)  # type: ignore[no-untyped-call]
        if max(params.layers) > (layer_count := len(self._encoder.layers)):
            raise PipelineError(f"teacher.layers is {params.layers}, expected 1 to {layer_count}")

    @torch.inference_mode()
    def encode_audio(self, samples: NDArray[np.int16]) -> Tensor:
        """Convert samples [step, sample] to features [step, feature], normalized per layer."""
        encoder, audio = self._encoder, samples.ravel() / np.float32(32768)
        inputs = self._extractor(
            audio, sampling_rate=RATE_HZ, padding="do_not_pad", return_tensors="pt"
        )
        hidden = gelu(encoder.conv2(gelu(encoder.conv1(inputs.input_features)))).mT
        hidden, outputs = hidden + encoder.embed_positions.weight[: hidden.shape[1]], []
        for number, layer in enumerate(encoder.layers[: max(self._layers)], 1):
            hidden = layer(hidden, None)
            if number in self._layers:
                outputs.append(layer_norm(hidden[0], hidden.shape[2:]))
        return avg_pool1d(torch.cat(outputs, 1).T, 2).T


def split_into_pieces(clips: list[Clip]) -> Iterator[slice]:
    """Yield consecutive ranges of steps, which end where a clip ends unless it is too long."""
    start = 0
    for clip in clips:
        stop = clip.steps.stop
        if stop - start >= MIN_PIECE_STEP_COUNT or clip is clips[-1]:
            for piece_start in range(start, stop, MAX_PIECE_STEP_COUNT):
                yield slice(piece_start, min(piece_start + MAX_PIECE_STEP_COUNT, stop))
            start = stop
