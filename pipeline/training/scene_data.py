"""A task's training and validation splits, as scenes."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad

from pipeline.common.accuracy import compute_balanced_accuracy
from pipeline.datasets.corpus import Corpus
from pipeline.features.base import FrontEnd
from pipeline.networks.classifier import Classifier
from pipeline.networks.speech_backbone import SpeechBackbone
from pipeline.params.task import TrainParams
from pipeline.training.keyword_scenes import KeywordSceneBuilder, KeywordScenes
from pipeline.training.sampler import ExampleSampler
from pipeline.training.scene_loss import compute_scene_loss
from pipeline.training.scenes import SceneRenderer
from pipeline.training.word_extents import embed_frames, find_word

RENDER_BATCH_SIZE, VALIDATION_SCENE_COUNT = 16, 192
NOISE_CANDIDATE_COUNT, NOISE_FRAME_COUNT, NOISE_QUANTILE = 600, 150, 0.15
ALARM_DELAY_S = 0.45  # from the middle of a sound to the step at which its score peaks


def _select_noise_recordings(
    sampler: ExampleSampler, backbone: SpeechBackbone, front_end: FrontEnd
) -> Tensor:
    """Return the negative recordings that sound least like speech.

    Speech in the background would fill the pauses that distinguish a short keyword.
    """
    is_noise = sampler.is_negative & sampler.is_continuous
    examples = (is_noise if is_noise.any() else sampler.is_negative).nonzero()[:, 0]
    recordings: Tensor = torch.unique(sampler.recording_indices[examples])
    recordings = recordings[torch.randperm(len(recordings))[:NOISE_CANDIDATE_COUNT]]
    excerpts = (
        sampler.bank.get_recording(index)[:NOISE_FRAME_COUNT] for index in recordings.tolist()
    )
    norms = torch.stack(
        [embed_frames(backbone, front_end, frames).norm(dim=0).mean() for frames in excerpts]
    )
    return recordings[norms <= norms.quantile(NOISE_QUANTILE)]


def _create_scene_builder(
    model: Classifier, backbone: SpeechBackbone, corpus: Corpus, params: TrainParams
) -> KeywordSceneBuilder:
    index, front_end = corpus.index, model.front_end
    sampler = ExampleSampler(corpus, front_end, params.negative_sampling_weights)
    bank, extents = sampler.bank, torch.zeros(len(sampler.labels), 2)
    for example in (~sampler.is_negative).nonzero()[:, 0].tolist():
        frames = bank.get_recording(int(sampler.recording_indices[example]))
        center = float(sampler.centers[example])
        extents[example] = torch.tensor(find_word(backbone, front_end, frames, center).extent)
    noise = _select_noise_recordings(sampler, backbone, front_end)
    hop_s = front_end.hop_length / index.sensor.rate_hz
    renderer = SceneRenderer(bank, noise, params.augment, hop_s)
    return KeywordSceneBuilder(
        sampler, renderer, front_end, extents, len(index.classes), index.window_s
    )


class SceneData:
    """Holds a builder of training scenes, and fixed scenes and windows for validation.

    Args:
        backbone: It locates the keywords in their recordings.
    """

    def __init__(
        self,
        model: Classifier,
        backbone: SpeechBackbone,
        train: Corpus,
        validation: Corpus,
        params: TrainParams,
    ) -> None:
        builder = _create_scene_builder(model, backbone, validation, params)
        batch_count = VALIDATION_SCENE_COUNT // RENDER_BATCH_SIZE
        self._scenes = [builder.build_scenes(RENDER_BATCH_SIZE) for _ in range(batch_count)]
        self._windows = model.extract_labeled_windows(validation, validation.scored_entries)
        self._model, self.builder = model, _create_scene_builder(model, backbone, train, params)
        sampler = self.builder.sampler
        # Logit adjustment, so that the network does not learn how often each negative class occurs.
        prior = sampler.compute_class_prior().float()[sampler.target_count :]
        self._log_prior = pad((prior / prior.sum()).log(), (sampler.target_count, 0))[:, None]
        self._boost = params.hard_negative_boost

    def compute_loss(
        self, logits: Tensor, scenes: KeywordScenes, stride: int, *, mine: bool = False
    ) -> Tensor:
        """Return the total of `compute_scene_loss` for this task.

        Args:
            mine: Whether to sample the cause of each scene's worst false alarm more often.
        """
        sampler, hop_s = self.builder.sampler, self.builder.renderer.hop_s
        logits = logits + self._log_prior.to(logits.device)
        loss = compute_scene_loss(logits, scenes, sampler.target_count, hop_s, stride)
        if mine and self._boost:
            frames = loss.alarm_frames[:, None] - round(ALARM_DELAY_S / hop_s)
            examples = scenes.frame_examples.gather(1, frames)[:, 0].long().cpu()
            scores = loss.alarm_scores.cpu()[examples >= 0]
            sampler.boost_hard_negatives(examples[examples >= 0], scores, self._boost)
        return loss.total

    @torch.no_grad()
    def run_validation(
        self, compute_loss: Callable[[KeywordScenes], Tensor]
    ) -> tuple[float, float]:
        """Return the scenes' mean loss and the windows' balanced accuracy, in evaluation mode."""
        windows, labels = self._windows
        predictions = self._model.predict_logits(windows).argmax(1)
        loss = torch.stack([*map(compute_loss, self._scenes)]).mean().item()
        return loss, compute_balanced_accuracy(labels.numpy(), predictions.numpy())
