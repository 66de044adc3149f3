"""Holds the training split in memory as frames, and samples examples from it."""

from collections import Counter
from collections.abc import Mapping

import torch
from torch import Tensor

from pipeline.datasets.corpus import Corpus
from pipeline.features.base import FrontEnd
from pipeline.training.frames import FrameBank

HARDNESS_UPDATE_RATE = 0.2


def sample_uniform(low: float, high: float, *shape: int) -> Tensor:
    return low + (high - low) * torch.rand(shape)


class ExampleSampler:
    """Samples examples, which are labeled windows, by their indices.

    Frames are computed once, and augmentation changes them instead of the signal, so that most of
    the training time goes to the network. Each stratum, a pair of source and class, is sampled in
    proportion to its weight. Within it, a recording weighs the square root of its window count.

    Args:
        negative_weights: By source, the weight of its negative classes. Any other weight is 1.
    """

    def __init__(self, corpus: Corpus, front_end: FrontEnd, negative_weights: dict[str, float]):
        frame_length, hop_length = front_end.frame_length, front_end.hop_length
        entries, self.target_count = corpus.index.entries, corpus.index.targets
        self.bank = FrameBank.from_corpus(corpus, front_end)

        # These tensors are indexed by example, and their positions are in frames.
        examples = [(entry, center) for entry in entries for center in entry.centres]
        self.recording_indices = torch.tensor(
            [index for index, entry in enumerate(entries) for _ in entry.centres]
        )
        self.centers = torch.tensor(
            [(center - frame_length / 2) / hop_length for _, center in examples]
        )
        self.labels = torch.tensor([entry.label for entry, _ in examples])
        self.is_negative = self.labels >= self.target_count
        self.is_continuous = torch.tensor([entry.windows == "every" for entry, _ in examples])
        self.is_whole_clip = torch.tensor([entry.windows == "whole" for entry, _ in examples])
        ends = [entry.sound_end - center if entry.sound_end else 0 for entry, center in examples]
        self.sound_end_offsets = torch.tensor(ends) / hop_length  # from a whole clip's center

        stratum_sizes: Counter[tuple[str, int]] = Counter()
        for entry in entries:
            stratum_sizes[entry.source, entry.label] += len(entry.centres) ** 0.5
        self.hardness = torch.zeros(len(examples))  # the recent probability of a target class
        self.weights = self.base_weights = torch.tensor(
            [
                (negative_weights.get(entry.source, 1) if entry.label >= self.target_count else 1)
                / (len(entry.centres) ** 0.5 * stratum_sizes[entry.source, entry.label])
                for entry, _ in examples
            ]
        )

    def sample_examples(self, count: int, mask: Tensor | bool = True) -> Tensor:
        """Return `count` indices, sampled with replacement from the examples where `mask` holds."""
        cumulative = (self.weights * mask).cumsum(0)
        return torch.searchsorted(cumulative, sample_uniform(1e-6, 1, count) * cumulative[-1])

    def boost_hard_negatives(self, examples: Tensor, probabilities: Tensor, boost: float) -> None:
        """Raise the weights of negatives that resemble a target, keeping the negatives' total.

        Args:
            probabilities: For each of `examples`, the predicted probability of any target class.
            boost: A negative's weight is multiplied by 1 + boost * hardness.
        """
        self.hardness[examples] = self.hardness[examples].lerp(probabilities, HARDNESS_UPDATE_RATE)
        base = self.base_weights * self.is_negative
        boosted = base * (1 + boost * self.hardness)
        self.weights = torch.where(
            self.is_negative, boosted * (base.sum() / boosted.sum()), self.base_weights
        )

    def state_dict(self) -> dict[str, Tensor]:
        return {"hardness": self.hardness, "weights": self.weights}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self.hardness, self.weights = state["hardness"], state["weights"]

    def compute_class_prior(self) -> Tensor:
        """Return the probability [class] of sampling each class."""
        return torch.bincount(self.labels, self.weights) / self.weights.sum()

    def sample_background(self, examples: Tensor, frame_count: int) -> Tensor:
        """Return the stationary noise [example, frame, value] of each example's recording."""
        recordings = self.recording_indices[examples, None].expand(-1, frame_count)
        return self.bank.gather_frames(self.bank.sample_quiet_indices(recordings))

    def read_audio(self, examples: Tensor, offsets: Tensor, mask: Tensor | bool = True) -> Tensor:
        """Return `FrameBank.read_audio` at `offsets` from each example's center."""
        recordings = self.recording_indices[examples, None].expand_as(offsets)
        return self.bank.read_audio(recordings, self.centers[examples, None] + offsets, mask)

    def read_motion(self, examples: Tensor, offsets: Tensor) -> Tensor:
        """Return samples [example, frame, axis] at `offsets` from each example's center.

        They are interpolated linearly, and a recording is reflected at its ends.
        """
        bank, recordings = self.bank, self.recording_indices[examples, None]
        last = bank.frame_counts[recordings] - 1.001
        positions = last - ((self.centers[examples, None] + offsets) % (2 * last) - last).abs()
        indices = bank.frame_starts[recordings] + positions.long()
        fractions = positions.frac()[..., None]
        return bank.gather_frames(indices).lerp(bank.gather_frames(indices + 1), fractions)
