"""Stores a teacher's features in shards, which an interrupted run keeps."""

import io
import os
import shutil
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from pipeline.common.files import write_file

PIECES_PER_SHARD = 200


def write_teacher_features[Piece](
    encode: Callable[[Piece], Tensor],
    pieces: Iterable[Piece],
    work_directory: Path,
    output_directory: Path,
) -> None:
    """Write the features of each piece of audio, for `read_teacher_features`.

    Args:
        encode: Returns a piece's features [row, feature]. It is called from several threads.
        work_directory: It holds the finished shards until the last one is written. Its name must
            identify the audio and the teacher.
    """
    shards = list(batched(pieces, PIECES_PER_SHARD, strict=False))
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        for index, shard in enumerate(tqdm(shards, "teacher", unit="shard", disable=None)):
            if not (path := work_directory / f"{index:05}.npy").exists():
                features = torch.cat([*pool.map(encode, shard)])
                with io.BytesIO() as buffer:
                    np.save(buffer, features.half().contiguous().numpy())
                    write_file(path, buffer.getvalue())
    shutil.rmtree(output_directory, ignore_errors=True)
    work_directory.rename(output_directory)


def read_teacher_features(directory: Path) -> Tensor:
    """Return float16 features [row, feature]."""
    shards = [np.load(path, mmap_mode="r") for path in sorted(directory.glob("*.npy"))]
    return torch.from_numpy(np.concatenate(shards))
