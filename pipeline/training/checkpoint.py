"""Resumes interrupted training after its last complete epoch, with an identical result."""

import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self

import torch

from pipeline.common.files import compute_cache_key, write_file
from pipeline.common.fingerprints import compute_fingerprint


class Stateful(Protocol):
    def state_dict(self) -> dict[str, Any]: ...
    def load_state_dict(self, state: Mapping[str, Any], /) -> Any: ...


@dataclass(frozen=True)
class Checkpoint:
    path: Path

    @classmethod
    def from_inputs(
        cls, directory: Path, module: str, params: Iterable[object], data_paths: Iterable[Path]
    ) -> Self:
        """Name a checkpoint by a digest of the training's inputs, so that no other run resumes it.

        Args:
            module: The name of the module that trains. Its code and its imports' are inputs.
            params: The values whose `repr` is an input.
            data_paths: The files whose contents are inputs.
        """
        settings = [torch.__version__, compute_fingerprint(module), *params]
        return cls(directory / f"{compute_cache_key(settings, data_paths)}.pt")

    def add_suffix(self, suffix: str) -> Self:
        """Return the checkpoint of another phase of the same training."""
        return type(self)(self.path.with_stem(f"{self.path.stem}-{suffix}"))

    def save_state(self, components: Sequence[Stateful], history: list[tuple[float, ...]]) -> None:
        """Store the components, the random generators and the metrics of each complete epoch."""
        states = [component.state_dict() for component in components]
        rng_states = torch.get_rng_state(), torch.cuda.get_rng_state_all()
        with io.BytesIO() as buffer:
            torch.save((history, states, *rng_states), buffer)
            write_file(self.path, buffer.getvalue())

    def restore_state(self, components: Sequence[Stateful]) -> list[tuple[Any, ...]]:
        """Restore what `save_state` stored and return its history, or [] if there is no file."""
        if not self.path.exists():
            return []
        history, states, cpu_rng, gpu_rngs = torch.load(self.path, "cpu", weights_only=True)
        for component, state in zip(components, states, strict=True):
            component.load_state_dict(state)
        torch.set_rng_state(cpu_rng)
        torch.cuda.set_rng_state_all(gpu_rngs)
        print(f"resuming after epoch {len(history)}")
        return list(history)
