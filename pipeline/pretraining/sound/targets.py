"""Reduces the teachers' features of each scene to the embedding that the backbone learns."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from pipeline.pretraining.shards import read_teacher_features
from pipeline.training.teachers.embeddings import reduce_embeddings


def compute_scene_targets(teacher_directory: Path, sizes: Mapping[str, int]) -> Tensor:
    """Return the embedding [scene, value], with `sizes` values from each teacher."""
    parts = [
        reduce_embeddings(read_teacher_features(teacher_directory / name).float(), size)
        for name, size in sizes.items()
    ]
    return torch.cat(parts, 1)
