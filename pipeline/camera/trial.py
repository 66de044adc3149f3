"""Benchmarks both methods: `python -m pipeline.camera.trial DIRECTORY...`

Each draw trains on ten random, unmodified images of each object, and tests on the others under
each perturbation. Each directory is a separate trial, and the tables give their means. The second
table is for the histogram method with only some of the objects taught.
"""

import sys
from collections.abc import Iterable, Mapping
from itertools import combinations
from pathlib import Path
from random import Random
from statistics import fmean
from typing import NamedTuple, get_args

import numpy as np

from pipeline.camera.images import list_object_images, read_frame
from pipeline.camera.learner import Features, Learner, Method, Pixels, extract_features
from pipeline.common.errors import PipelineError, exit_on_error

TRAINING_IMAGE_COUNT = 10  # per object
MAX_SUBSET_COUNT = 100  # more subsets than this are sampled


class Perturbation(NamedTuple):
    max_shift: float = 0  # as a fraction of each side
    gains: tuple[float, float, float] = (1, 1, 1)  # of red, green and blue

    def apply(self, pixels: Pixels, rng: np.random.Generator) -> Pixels:
        for axis, side in enumerate(pixels.shape[:2]):
            shift = round(rng.uniform(-self.max_shift, self.max_shift) * side)
            pixels = pixels.take(np.arange(side) - shift, axis, mode="clip")
        return np.asarray((pixels * self.gains).round().clip(0, 255), np.uint8)


PERTURBATIONS = {
    "None": Perturbation(),
    "Shifted": Perturbation(max_shift=0.15),
    "Dimmer": Perturbation(gains=(0.5, 0.5, 0.5)),
    "Warmer": Perturbation(gains=(1.2, 1, 0.8)),
    "All three": Perturbation(max_shift=0.15, gains=(0.6, 0.5, 0.4)),
}


class Draw(NamedTuple):
    """Each object's features, by label."""

    train: dict[str, list[Features]]
    test: dict[str, list[Features]]


class TrialMetrics(NamedTuple):
    """Fractions of test images. The last two leave each object out of training in turn."""

    error_rate: float  # the nearest object is another one
    miss_rate: float  # misclassified or rejected
    known_recall: float  # of the objects in training
    unknown_rejection_rate: float  # of the object that is left out


class SubsetMetrics(NamedTuple):
    """Means over subsets of taught objects. A rejection rate is NaN if no object is left out."""

    known_recall: float
    unknown_rejection_rate: float
    min_rejection_rate: float  # of any one unknown object, with any one subset


def sample_draws(
    frames_by_label: Mapping[str, list[Pixels]], perturbation: Perturbation, draw_count: int = 20
) -> list[Draw]:
    """Return random splits of each object's frames. Only the test frames are perturbed."""
    rng, original, perturbed = np.random.default_rng(0), {}, {}
    for label, frames in frames_by_label.items():
        original[label] = [extract_features(frame) for frame in frames]
        perturbed[label] = [extract_features(perturbation.apply(frame, rng)) for frame in frames]
    draws = [Draw({}, {}) for _ in range(draw_count)]
    for train, test in draws:
        for label, frames in frames_by_label.items():
            order = rng.permutation(len(frames))
            train[label] = [original[label][index] for index in order[:TRAINING_IMAGE_COUNT]]
            test[label] = [perturbed[label][index] for index in order[TRAINING_IMAGE_COUNT:]]
    return draws


def evaluate_subsets(
    draws: list[Draw], taught_count: int, method: Method = "histograms"
) -> SubsetMetrics:
    """Train on each subset of `taught_count` objects, and test on all objects."""
    labels = list(draws[0].train)
    subsets = list(combinations(labels, taught_count))
    recalls: list[float] = []
    rejection_rates: list[float] = []
    for subset in Random(0).sample(subsets, min(len(subsets), MAX_SUBSET_COUNT)):
        learners = [Learner({key: draw.train[key] for key in subset}, method) for draw in draws]
        for label in labels:
            expected_label = label if label in subset else None
            accuracy = fmean(
                learner.classify(features).label == expected_label
                for learner, draw in zip(learners, draws, strict=True)
                for features in draw.test[label]
            )
            (recalls if label in subset else rejection_rates).append(accuracy)
    rejection_rates = rejection_rates or [np.nan]
    return SubsetMetrics(fmean(recalls), fmean(rejection_rates), min(rejection_rates))


def _evaluate_method(draws: list[Draw], method: Method) -> TrialMetrics:
    is_error, is_miss = [], []
    for train, test in draws:
        learner = Learner(train, method)
        for label, queries in test.items():
            for prediction in map(learner.classify, queries):
                is_error.append(prediction.nearest_label != label)
                is_miss.append(prediction.label != label)
    recall, rejection_rate, _ = evaluate_subsets(draws, len(draws[0].train) - 1, method)
    return TrialMetrics(fmean(is_error), fmean(is_miss), recall, rejection_rate)


def run_trial(
    frames_by_label: Mapping[str, list[Pixels]], perturbation: Perturbation, draw_count: int = 20
) -> dict[Method, TrialMetrics]:
    """Return each method's mean metrics over random draws of the training images."""
    draws = sample_draws(frames_by_label, perturbation, draw_count)
    return {method: _evaluate_method(draws, method) for method in get_args(Method)}


def read_object_frames(root: Path) -> dict[str, list[Pixels]]:
    """Return each object's frames. Raises PipelineError if there are too few for a trial."""
    frames = {
        directory.name: list(map(read_frame, paths))
        for directory, paths in list_object_images(root).items()
    }
    if len(frames) < 2 or min(map(len, frames.values())) <= TRAINING_IMAGE_COUNT:
        raise PipelineError(
            f"{root} needs at least 2 objects with more than {TRAINING_IMAGE_COUNT} images each, "
            f"got image counts {[*map(len, frames.values())]}"
        )
    return frames


def _print_row(*cells: str | int, fractions: Iterable[float]) -> None:
    percentages = ("-" if np.isnan(fraction) else f"{fraction:.1%}" for fraction in fractions)
    print("|", *(f"{cell} |" for cell in (*cells, *percentages)))


def _print_method_table(datasets: list[dict[str, list[Pixels]]]) -> None:
    print("| Perturbation | Method | Error rate | Miss rate | Known recall | Unknown rejected |")
    print("|---|---|--:|--:|--:|--:|")
    for name, perturbation in PERTURBATIONS.items():
        trials = [run_trial(frames, perturbation) for frames in datasets]
        for method in get_args(Method):
            _print_row(name, method, fractions=np.mean([trial[method] for trial in trials], 0))


def _print_subset_table(datasets: list[dict[str, list[Pixels]]]) -> None:
    print("| Perturbation | Objects taught | Known recall | Unknown rejected | Worst case |")
    print("|---|--:|--:|--:|--:|")
    object_count = min(map(len, datasets))
    taught_counts = sorted({1, 2, min(3, object_count), object_count - 1, object_count})
    for name in "None", "All three":
        trials = [sample_draws(frames, PERTURBATIONS[name]) for frames in datasets]
        for taught_count in taught_counts:
            metrics = np.array([evaluate_subsets(draws, taught_count) for draws in trials])
            _print_row(name, taught_count, fractions=[*metrics.mean(0)[:2], metrics[:, 2].min()])


def main(directories: list[str]) -> None:
    if not directories:
        raise PipelineError("expected a directory with a subdirectory of images per object")
    datasets = [read_object_frames(Path(directory)) for directory in directories]
    _print_method_table(datasets)
    print()
    _print_subset_table(datasets)


if __name__ == "__main__":
    with exit_on_error():
        main(sys.argv[1:])
