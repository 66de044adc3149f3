"""Builds scenes of a task's keywords and negatives, and the classes that each step may give."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import max_pool1d, one_hot

from pipeline.features.base import FrontEnd
from pipeline.training.augmentation import mask_features
from pipeline.training.sampler import ExampleSampler, sample_uniform
from pipeline.training.scenes import SceneRenderer, Segments

SCENE_S, EXAMPLES_PER_SCENE = 10, 10
# These durations are in seconds.
EXCERPT_RANGE_S, CROP_RANGE_S, FILLER_RANGE_S = (1, 3), (0.3, 1), (0.15, 0.6)
MAX_LEADING_PAUSE_S, MAX_TRAILING_PAUSE_S = 0.8, 0.6
# A short word also occurs inside others, as "no" does in "nobody". It counts only between pauses,
# which are as long as it is shorter than DISTINCTIVE_DURATION_S.
DISTINCTIVE_DURATION_S, MAX_REQUIRED_PAUSE_S = 0.8, 0.45
SCORED_PAUSE_FRACTION = 0.3  # of the pause that counts as a part of the word, so that it is heard
MIN_ENFORCED_PAUSE_S = 0.3  # from this pause on, the word without it is a negative
PARTIAL_FRACTIONS = (0.3, 0.55)  # of a keyword, in a spliced negative
CROSSOVER_PROBABILITY = 0.3  # of joining the halves of two clips of one keyword


class KeywordScenes(NamedTuple):
    """A batch of scenes, with their labels."""

    inputs: Tensor  # features [scene, frame, band], or a backbone's output for them
    negative_classes: Tensor  # [scene, class, frame]: those in the window that ends at the frame
    keyword_labels: Tensor  # [scene, example]: the class, or -1 for a negative
    ends_s: Tensor  # [scene, example]
    frame_examples: Tensor  # [scene, frame]: an index into the sampler, or -1 in a spliced negative

    def to_device(self, device: torch.device) -> KeywordScenes:
        return KeywordScenes(*(field.to(device) for field in self))


@dataclass(frozen=True)
class KeywordSceneBuilder:
    sampler: ExampleSampler
    renderer: SceneRenderer
    front_end: FrontEnd
    extents: Tensor  # [example, 2]: the first frame and the end of a keyword in its recording
    class_count: int
    window_s: float

    @cached_property
    def _required_pauses_s(self) -> Tensor:
        """The minimum pause [class] around an isolated example. Negatives get the longest."""
        durations_s, labels = self.extents.diff()[:, 0] * self.renderer.hop_s, self.sampler.labels
        medians_s = [
            durations_s[labels == label].median() for label in range(self.sampler.target_count)
        ]
        pauses_s = (DISTINCTIVE_DURATION_S - torch.stack(medians_s).nan_to_num()).clamp(
            0, MAX_REQUIRED_PAUSE_S
        )
        return torch.cat([pauses_s, pauses_s.max().expand(self.class_count - len(pauses_s))])

    def _sample_frame_counts(self, range_s: tuple[float, float], shape: torch.Size) -> Tensor:
        return sample_uniform(*range_s, *shape) / self.renderer.hop_s

    def _cut_keywords(
        self, examples: Tensor, start: Tensor | float, end: Tensor | float
    ) -> Segments:
        """Return the part of each keyword between two fractions of its duration."""
        first, last = self.extents[examples].unbind(-1)
        recordings, length = self.sampler.recording_indices[examples], last - first
        is_audible = torch.ones_like(examples, dtype=torch.bool)
        return Segments(recordings, first + start * length, (end - start) * length, is_audible)

    def _cut_negatives(self, examples: Tensor, lengths: Tensor) -> Segments:
        """Return excerpts of at most `lengths`, near each example's center."""
        sampler, recordings = self.sampler, self.sampler.recording_indices[examples]
        shifts = sample_uniform(-0.5, 0.5, *examples.shape) * self.window_s / self.renderer.hop_s
        centers = sampler.centers[examples] + shifts * sampler.is_continuous[examples]
        lengths = lengths.minimum(frame_counts := sampler.bank.frame_counts[recordings])
        starts = (centers - lengths / 2).minimum(frame_counts - lengths).clamp(min=0)
        return Segments(recordings, starts, lengths, torch.ones_like(examples, dtype=torch.bool))

    def _sample_examples(self, shape: torch.Size, mask: Tensor | bool = True) -> Tensor:
        return self.sampler.sample_examples(shape.numel(), mask).view(shape)

    def _splice_negatives(self, shape: torch.Size) -> list[Segments]:
        """Return two consecutive parts that have a keyword's voice and microphone, but are not it.

        Otherwise only keywords would sound like the user, and any word of theirs would fire.
        """
        examples = self._sample_examples(shape, ~self.sampler.is_negative)
        fraction, kind = sample_uniform(*PARTIAL_FRACTIONS, *shape), torch.randint(8, shape)
        prefix = self._cut_keywords(examples, 0, fraction)
        suffix = self._cut_keywords(examples, 1 - fraction, 1)
        filler = self._cut_negatives(
            self._sample_examples(shape, self.sampler.is_negative),
            self._sample_frame_counts(FILLER_RANGE_S, shape),
        )
        needs_pause = self._required_pauses_s[self.sampler.labels[examples]] >= MIN_ENFORCED_PAUSE_S
        speech = self._cut_keywords(self._sample_examples(shape, ~self.sampler.is_negative), 0.8, 0)
        nothing = prefix._replace(lengths=torch.zeros(shape))
        pairs = [
            (prefix, nothing),
            (prefix, filler),
            (nothing, suffix),
            (filler, suffix),
            (self._cut_keywords(examples, 1, 0), nothing),  # backwards
            (suffix, self._cut_keywords(examples, 0, 1 - fraction)),
            (prefix.replace_where(needs_pause, self._cut_keywords(examples, 0, 0.95)), speech),
            (speech, suffix.replace_where(needs_pause, self._cut_keywords(examples, 0.05, 1))),
        ]
        parts = list(pairs[0])
        for index, pair in enumerate(pairs):
            parts = [
                old.replace_where(kind == index, new) for old, new in zip(parts, pair, strict=True)
            ]
        return parts

    def _cut_examples(self, examples: Tensor) -> list[Segments]:
        """Return two consecutive parts of each example.

        A keyword's parts can come from two clips, so that a splice does not imply a negative.
        """
        sampler, shape, partners = self.sampler, examples.shape, examples
        for label in range(sampler.target_count):
            candidates = self._sample_examples(shape, sampler.labels == label)
            partners = candidates.where(sampler.labels[examples] == label, partners)
        partners = partners.where(torch.rand(shape) < CROSSOVER_PROBABILITY, examples)
        fraction, is_negative = sample_uniform(0.3, 0.7, *shape), sampler.is_negative[examples]
        is_cropped = torch.rand(shape) < self.renderer.params.negative_crop_probability
        lengths = self._sample_frame_counts(CROP_RANGE_S, shape).where(
            is_cropped & sampler.is_continuous[examples],
            self._sample_frame_counts(EXCERPT_RANGE_S, shape),
        )
        negative = self._cut_negatives(examples, lengths)
        return [
            self._cut_keywords(examples, 0, fraction).replace_where(is_negative, negative),
            self._cut_keywords(partners, fraction, 1).replace_where(
                is_negative, negative._replace(lengths=torch.zeros(shape))
            ),
        ]

    def build_scenes(self, count: int) -> KeywordScenes:
        """Return `count` scenes, whose inputs are features."""
        sampler, params, hop_s = self.sampler, self.renderer.params, self.renderer.hop_s
        shape = torch.Size([count, EXAMPLES_PER_SCENE])
        examples = self._sample_examples(shape)
        is_spliced = torch.rand(shape) < params.synthetic_negative_probability
        parts = zip(self._cut_examples(examples), self._splice_negatives(shape), strict=True)
        first, second = (part.replace_where(is_spliced, spliced) for part, spliced in parts)
        labels = sampler.labels[examples].masked_fill(is_spliced, -1)
        is_keyword = ~sampler.is_negative[examples] & ~is_spliced

        # Around a keyword, the pauses play its recording, which has any breath and echo.
        is_isolated = is_spliced | (first.lengths < CROP_RANGE_S[1] / hop_s)
        required_s = self._required_pauses_s[sampler.labels[examples]] * is_isolated
        leading = (required_s + torch.rand(shape) ** 3 * MAX_LEADING_PAUSE_S) / hop_s
        trailing = (required_s + torch.rand(shape) ** 2 * MAX_TRAILING_PAUSE_S) / hop_s
        before = Segments(first.recordings, first.starts - leading, leading, is_keyword)
        after = Segments(second.recordings, second.starts + second.lengths, trailing, is_keyword)
        segments = Segments.interleave([before, first, second, after])
        scenes = self.renderer.render_scenes(segments, round(SCENE_S / hop_s))

        frame_labels = labels.gather(1, scenes.segment_indices // 4)
        classes = one_hot(frame_labels + 1, self.class_count + 1).mT.float()
        classes = classes[:, 1:] + classes[:, :1]  # a spliced negative fits any class
        classes[:, : sampler.target_count] = 0
        window_length = round(self.window_s / hop_s)
        padded = torch.nn.functional.pad(classes, (window_length - 1, 0))
        return KeywordScenes(
            mask_features(self.front_end.compute_features(scenes.power), params.mask),
            max_pool1d(padded, window_length, 1) > 0,
            labels.masked_fill(~is_keyword, -1),
            scenes.segment_ends[:, 2::4] * hop_s + SCORED_PAUSE_FRACTION * required_s,
            examples.masked_fill(is_spliced, -1).gather(1, scenes.segment_indices // 4).int(),
        )
