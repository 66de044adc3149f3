"""Trains a head on a frozen backbone, then fine-tunes both if that is better on validation."""

import math
import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import dataclass

import torch
from torch import Tensor

from pipeline.datasets.corpus import Corpus
from pipeline.networks.classifier import Classifier
from pipeline.networks.transfer import TransferNetwork
from pipeline.params.task import TrainParams
from pipeline.training.checkpoint import Checkpoint
from pipeline.training.keyword_scenes import KeywordScenes
from pipeline.training.loop import EpochMetrics, run_epochs, select_device
from pipeline.training.optimizer import MuonAdamW
from pipeline.training.scene_data import RENDER_BATCH_SIZE, SceneData

SCENE_REUSE_COUNT = 10  # while the backbone is frozen, since its outputs cost the most
MAX_SCENE_COUNT = 8000  # about 500 MB of embeddings
PERTURBATION_STEP_COUNT = 3  # how long each random offset lasts
FINE_TUNE_BATCH_FRACTION, FINE_TUNE_RATE_FRACTION = 0.25, 0.08
# The result lies this far from the frozen weights to the fine-tuned ones, which are more accurate
# on the task's clips but lose robustness to noise (Wortsman and others, arXiv:2109.01903).
FINE_TUNED_FRACTION = 0.5


def _perturb_embeddings(embeddings: Tensor, scale: float) -> Tensor:
    """Vary each sound's direction and norm, as other speakers do, and blend in another scene."""
    values = embeddings[..., 0].mT
    count, step_count, size = values.shape
    shape = count, math.ceil(step_count / PERTURBATION_STEP_COUNT), size + 1
    noise = (scale * torch.randn(shape)).repeat_interleave(PERTURBATION_STEP_COUNT, 1)
    offsets, log_gains = torch.split(noise[:, :step_count].to(values.device), size, 2)
    values = values.addcmul(offsets, values.detach().norm(dim=2, keepdim=True), value=size**-0.5)
    weights = scale * torch.rand(count, 1, 1).to(values.device)
    return (
        (values * log_gains.exp())
        .lerp(values.roll(1, 0).flip(1), weights)[:, :, None]
        .permute(0, 3, 1, 2)
    )


@dataclass
class _Trainer:
    network: TransferNetwork
    data: SceneData

    def _embed_scenes(self, scenes: KeywordScenes) -> KeywordScenes:
        """Batch normalization keeps its pretrained statistics, since a task's data is narrow."""
        backbone = self.network.backbone.eval()
        scenes = scenes.to_device(select_device())
        return scenes._replace(inputs=backbone(backbone.arrange_input(scenes.inputs)))

    def _compute_loss(self, scenes: KeywordScenes, *, mine: bool = False) -> Tensor:
        head, embeddings, stride = self.network.head, scenes.inputs, self.network.stride
        if head.training:
            embeddings = _perturb_embeddings(
                embeddings, self.data.builder.renderer.params.embedding_noise
            )
        return self.data.compute_loss(head(embeddings)[..., 0], scenes, stride, mine=mine)

    def run_validation(self) -> tuple[float, float]:
        return self.data.run_validation(
            lambda scenes: self._compute_loss(self._embed_scenes(scenes))
        )

    def _render_embedded_scenes(self, count: int) -> KeywordScenes:
        """Only this thread draws random numbers, so the core count changes no result."""
        batches = (
            self.data.builder.build_scenes(RENDER_BATCH_SIZE)
            for _ in range(0, count, RENDER_BATCH_SIZE)
        )
        with ThreadPoolExecutor(os.process_cpu_count()) as pool:
            parts = [*pool.map(torch.no_grad()(self._embed_scenes), batches, buffersize=4)]
        return KeywordScenes(*map(torch.cat, zip(*parts, strict=True)))

    def train_head(
        self, params: TrainParams, checkpoint: Checkpoint | None
    ) -> Iterator[EpochMetrics]:
        use_count = params.epochs * params.steps_per_epoch * params.batch
        count = min(math.ceil(use_count / SCENE_REUSE_COUNT), MAX_SCENE_COUNT)
        head, scenes = self.network.head, self._render_embedded_scenes(count)

        def compute_batch_loss() -> Tensor:
            rows = torch.randint(count, [params.batch])
            return self._compute_loss(KeywordScenes(*(field[rows] for field in scenes)))

        optimizer = MuonAdamW(head, params)
        return run_epochs(
            head, optimizer, compute_batch_loss, self.run_validation, None, checkpoint
        )

    def fine_tune(
        self, params: TrainParams, checkpoint: Checkpoint | None
    ) -> Iterator[EpochMetrics]:
        scene_count = round(params.batch * FINE_TUNE_BATCH_FRACTION)

        def compute_batch_loss() -> Tensor:
            return self._compute_loss(
                self._embed_scenes(self.data.builder.build_scenes(scene_count)), mine=True
            )

        changes = {
            "epochs": params.fine_tune_epochs,
            "learning_rate": params.learning_rate * FINE_TUNE_RATE_FRACTION,
        }
        optimizer = MuonAdamW(self.network, params.model_copy(update=changes))
        sampler = self.data.builder.sampler
        return run_epochs(
            self.network, optimizer, compute_batch_loss, self.run_validation, sampler, checkpoint
        )

    def select_weights(
        self, frozen_state: Mapping[str, Tensor], frozen_loss: float
    ) -> tuple[float, float]:
        """Blend in the frozen weights, or restore them if they are better. Then validate."""
        for name, value in self.network.state_dict().items():
            if value.is_floating_point():
                value.lerp_(frozen_state[name], 1 - FINE_TUNED_FRACTION)
        loss, accuracy = self.run_validation()
        print(
            f"validation loss: {frozen_loss:.3f} frozen, {loss:.3f} fine-tuned; "
            f"keeping the {'fine-tuned' if loss < frozen_loss else 'frozen'} backbone"
        )
        if loss < frozen_loss:
            return loss, accuracy
        self.network.load_state_dict(frozen_state)
        return self.run_validation()


def fit_transfer_network(
    model: Classifier,
    train: Corpus,
    validation: Corpus,
    params: TrainParams,
    checkpoint: Checkpoint | None,
) -> Iterator[EpochMetrics]:
    """Train `model` in place, and yield each epoch's metrics."""
    network = model.network.to(select_device())
    assert isinstance(network, TransferNetwork)
    trainer = _Trainer(network, SceneData(model, network.backbone, train, validation, params))
    for frozen in trainer.train_head(params, checkpoint):
        yield frozen
    if not params.fine_tune_epochs:
        return
    frozen_state = deepcopy(network.state_dict())
    checkpoint = checkpoint and checkpoint.add_suffix("tuned")
    for tuned in trainer.fine_tune(params, checkpoint):
        if (
            tuned.epoch == params.fine_tune_epochs
        ):  # the last row describes the weights that are kept
            loss, accuracy = trainer.select_weights(frozen_state, frozen.validation_loss)
            tuned = tuned._replace(validation_loss=loss, validation_accuracy=accuracy)
        yield tuned._replace(epoch=params.epochs + tuned.epoch)
