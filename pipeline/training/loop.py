"""The training loop that classifiers and language models share."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from tqdm import tqdm

from pipeline.common.errors import PipelineError
from pipeline.training.checkpoint import Checkpoint, Stateful
from pipeline.training.optimizer import MuonAdamW


class EpochMetrics(NamedTuple):
    """A row of curves.csv."""

    epoch: int  # from 1
    train_loss: float
    validation_loss: float
    validation_accuracy: float


def select_device() -> torch.device:
    """Return the GPU if there is one, and otherwise the CPU. Make cuDNN deterministic."""
    torch.backends.cudnn.deterministic = True
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def run_epochs(
    network: nn.Module,
    optimizer: MuonAdamW,
    compute_batch_loss: Callable[[], Tensor],
    run_validation: Callable[[], tuple[float, float]],
    data_state: Stateful | None,
    checkpoint: Checkpoint | None,
) -> Iterator[EpochMetrics]:
    """Train `network` in place, and yield each epoch's metrics, including restored ones.

    Args:
        compute_batch_loss: Returns the loss of the next batch.
        run_validation: Returns the validation loss and accuracy. They are only reported: the
            weights of the last epoch are kept.
        data_state: Any other state that `compute_batch_loss` changes, for the checkpoint.

    Raises:
        PipelineError: The loss is not finite.
    """
    components: list[Stateful] = [network, optimizer, *([data_state] if data_state else [])]
    params = optimizer.params
    restored_rows = checkpoint.restore_state(components) if checkpoint else []
    history = [EpochMetrics(*row) for row in restored_rows]
    yield from history
    step_count = params.steps_per_epoch

    def run_step() -> float:
        if not (loss := compute_batch_loss()).isfinite():
            raise PipelineError(
                f"the loss is not finite: lower train.learning_rate ({params.learning_rate:g})"
            )
        network.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        progress.update()
        return loss.item()

    with tqdm(None, "train", params.epochs * step_count, unit="step", disable=None) as progress:
        progress.update(len(history) * step_count)
        for epoch in range(len(history) + 1, params.epochs + 1):
            network.train()
            loss = sum(run_step() for _ in range(step_count)) / step_count
            metrics = EpochMetrics(epoch, loss, *run_validation())
            history.append(metrics)
            if checkpoint:
                rows = [(row.epoch, *map(float, row[1:])) for row in history]
                checkpoint.save_state(components, rows)
            accuracy = metrics.validation_accuracy
            progress.set_postfix(loss=f"{loss:.3f}", validation=f"{accuracy:.1%}")
            yield metrics
