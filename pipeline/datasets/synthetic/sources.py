"""Writes the synthetic sources, in the same layout as downloaded ones."""

import io
import shutil
from pathlib import Path

import numpy as np
import soundfile
from tqdm import tqdm

from pipeline.common.files import write_file
from pipeline.datasets.synthetic.birds import generate_bird_calls
from pipeline.datasets.synthetic.movements import CSV_HEADER, generate_movements
from pipeline.datasets.synthetic.noise import generate_noises
from pipeline.datasets.synthetic.signals import RATE_HZ, Recordings, Signal
from pipeline.datasets.synthetic.speech import generate_speech, generate_words

GENERATORS = {
    "words": generate_words,
    "speech": generate_speech,
    "noise": generate_noises,
    "calls": generate_bird_calls,
    "movements": generate_movements,
}


def generate_demo_sources(raw_directory: Path, seed: int = 0, scale: float = 1.0) -> None:
    """Write a subdirectory for each of GENERATORS. `scale` multiplies the number of recordings."""
    rngs = np.random.default_rng(seed).spawn(len(GENERATORS))
    for name, rng in zip(tqdm(GENERATORS, "synthetic data", unit="source"), rngs, strict=True):
        write_source(raw_directory / name, GENERATORS[name](rng, scale))


def generate_source(name: str, output_directory: Path) -> None:
    """Write one of GENERATORS, with seed 0 and twice the default number of recordings."""
    write_source(output_directory, GENERATORS[name](np.random.default_rng(0), 2))


def write_source(output_directory: Path, recordings: Recordings) -> None:
    """Create `output_directory` atomically, as a download does, unless it already has content."""
    if any(output_directory.glob("*")):
        return
    partial_directory = output_directory.with_name(f".{output_directory.name}.partial")
    shutil.rmtree(partial_directory, ignore_errors=True)
    for file, samples in recordings:
        _write_recording(partial_directory / file, samples)
    partial_directory.replace(output_directory)


def _write_recording(path: Path, samples: Signal) -> None:
    with io.BytesIO() as content:  # libsndfile does not report why a write to a file failed
        if path.suffix == ".csv":
            formats = ["%.0f"] + ["%.3f"] * 6
            np.savetxt(content, samples, formats, ",", header=CSV_HEADER, comments="")
        else:
            unclipped = samples / max(1, abs(samples).max() / 0.95)
            soundfile.write(content, unclipped, RATE_HZ, "PCM_16", format="WAV")
        write_file(path, content.getvalue())
