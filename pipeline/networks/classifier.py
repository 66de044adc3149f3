"""A task's front end and network together, and their weights on disk."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch

from pipeline.common.errors import PipelineError
from pipeline.datasets.corpus import Corpus
from pipeline.features.audio import MelFrontEnd
from pipeline.features.base import FrontEnd, WindowedFrontEnd
from pipeline.features.extraction import create_front_end
from pipeline.networks.backbone_files import load_backbone
from pipeline.networks.custom import build_custom_network
from pipeline.networks.layers import Network
from pipeline.networks.sound_backbone import SoundBackbone, SoundTransferNetwork
from pipeline.networks.speech_backbone import SpeechBackbone
from pipeline.networks.streaming import StreamingNetwork
from pipeline.networks.temporal import PoolingNetwork, TemporalNetwork
from pipeline.networks.transfer import TransferNetwork
from pipeline.networks.windowed import WindowedNetwork
from pipeline.params.architecture import CustomModelParams, WindowedModelParams
from pipeline.params.sensors import Microphone
from pipeline.params.sources import Credit
from pipeline.params.task import TaskParams
from pipeline.params.teachers import EnsembleTeacherParams, TfliteTeacherParams
from pipeline.schemas.corpus import CorpusEntry, CorpusIndex

MAX_FILTER_LENGTH = 256  # in frames


def limit_threads() -> None:
    """Use one thread unless OMP_NUM_THREADS is set, so that the core count changes no result."""
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(1)


def _list_teacher_credits(task: TaskParams, index: CorpusIndex) -> list[Credit]:
    """Raise PipelineError if the teacher does not fit the task."""
    match teacher := task.train.teacher:
        case None:
            return []
        case TfliteTeacherParams():
            return [teacher.credit]
        case EnsembleTeacherParams():
            member = Classifier.from_params(task.list_ensemble_tasks()[0], index)
            return member.backbone_credits or []
    description = load_backbone(teacher, SpeechBackbone).description
    if index.sensor != Microphone(kind="microphone", rate_hz=description.rate_hz):
        raise PipelineError(f"train.teacher needs a microphone with rate_hz {description.rate_hz}")
    return description.credits


def _require_frame_count(frame_count: int, stride: int) -> None:
    if not max(stride, 2) <= frame_count <= MAX_FILTER_LENGTH:
        raise PipelineError(
            f"prepare.window_s holds {max(frame_count, 0)} frames, expected 2 to "
            f"{MAX_FILTER_LENGTH}, and at least model.stride ({stride})"
        )


@dataclass(frozen=True)
class Classifier:
    """Its outputs are logits, a regression's standardized value, or anomaly features."""

    front_end: FrontEnd
    network: Network
    window_frame_count: int  # the front end's frames per window
    context_frame_count: int = 0  # the first of those, to which a window's label does not apply
    backbone_credits: list[Credit] | None = None  # of one that it contains, or learned from

    @classmethod
    def from_params(cls, task: TaskParams, index: CorpusIndex) -> Self:
        """Return an untrained classifier, initialized from PyTorch's global random generator.

        Raises:
            PipelineError: The network does not fit the window or the front end's output, or a
                custom network is invalid.
        """
        model = cls._build_network(task, index)
        credits = [*(model.backbone_credits or []), *_list_teacher_credits(task, index)]
        return replace(model, backbone_credits=[*dict.fromkeys(credits)] or None)

    @classmethod
    def _build_network(cls, task: TaskParams, index: CorpusIndex) -> Self:
        rate_hz, class_count = index.sensor.rate_hz, len(index.classes)
        front_end = create_front_end(task.frontend, index.sensor)
        feature_count = front_end.feature_count
        if isinstance(front_end, WindowedFrontEnd):
            assert isinstance(task.model, CustomModelParams | WindowedModelParams)
            windowed: Network
            if task.model.kind == "custom":
                sizes = feature_count, front_end.row_count, class_count
                windowed = build_custom_network(task.model, *sizes, stream=False)
            else:
                windowed = WindowedNetwork(
                    task.model, front_end.row_count, feature_count, class_count
                )
            return cls(front_end, windowed, front_end.window_frame_count)
        sample_count = round(index.window_s * rate_hz)
        frame_count = (sample_count - front_end.frame_length) // front_end.hop_length + 1
        if task.model.kind in ("pooling", "temporal"):
            _require_frame_count(frame_count, task.model.stride)
        if task.model.kind == "pooling":
            return cls(
                front_end, PoolingNetwork(task.model, feature_count, frame_count), frame_count
            )
        if task.model.kind == "temporal":
            temporal = TemporalNetwork(task.model, feature_count, class_count, frame_count)
            return cls(front_end, temporal, frame_count)
        if task.model.kind == "custom":
            sizes = feature_count, frame_count, class_count
            custom = build_custom_network(task.model, *sizes, stream=True)
            return cls(front_end, custom, custom.window_frame_count)
        if task.model.kind == "transfer":
            assert isinstance(front_end, MelFrontEnd)
            transfer = TransferNetwork(task.model, task.frontend, rate_hz, class_count)
            if task.model.bandwidth_hz:
                transfer.ignore_bands(front_end.band_centers_hz > task.model.bandwidth_hz)
            context_frame_count = max(transfer.window_frame_count - frame_count, 0)
            credits = transfer.backbone.description.credits
            return cls(
                front_end, transfer, transfer.window_frame_count, context_frame_count, credits
            )
        if task.model.kind == "sound_transfer":
            backbone = load_backbone(task.model.backbone, SoundBackbone)
            backbone.require_frontend(task.frontend, rate_hz)
            sound = SoundTransferNetwork(backbone, class_count, frame_count)
            return cls(front_end, sound, sound.window_frame_count, 0, backbone.description.credits)
        assert task.model.kind == "streaming"
        streaming = StreamingNetwork(task.model, feature_count, class_count, frame_count)
        return cls(front_end, streaming, streaming.window_frame_count)

    def extract_labeled_windows(
        self, corpus: Corpus, entries: list[CorpusEntry]
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the features [window, frame, feature] and class indices [window] of `entries`."""
        shift = self.context_frame_count * self.front_end.hop_length // 2
        windows = [
            self.front_end.extract_windows(
                corpus.read_signal(entry),
                [center - shift for center in entry.centres],
                self.window_frame_count,
            )
            for entry in entries
        ]
        labels = [entry.label for entry in entries for _ in entry.centres]
        return torch.cat(windows), torch.tensor(labels)

    def compute_logits(self, windows: torch.Tensor) -> torch.Tensor:
        """Convert features [batch, frame, feature] to logits [batch, class]."""
        return torch.flatten(self.network(self.network.arrange_input(windows)), 1)

    @torch.no_grad()
    def predict_logits(self, windows: torch.Tensor) -> torch.Tensor:
        """Run `compute_logits` in evaluation mode and in batches, with the result on the CPU."""
        self.network.eval()
        device = next(self.network.parameters()).device
        batches = torch.split(windows, 64)
        return torch.cat([self.compute_logits(batch.to(device)).cpu() for batch in batches])

    def save_weights(self, path: Path) -> None:
        """Write the network's state as an .npz file."""
        self.network.save_state(path)

    def load_weights(self, path: Path) -> Self:
        """Load the state that `save_weights` wrote, in place, and return the classifier."""
        with np.load(path) as arrays:
            self.network.load_state(arrays)
        return self
