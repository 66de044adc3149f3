"""Reduces the teacher's features to the embedding that the backbone learns.

The teacher's features also describe the speaker and the microphone, which a head with five
examples would mistake for the word. Linear discriminant analysis keeps the directions that
separate phonemes in context, and gives unit variance to the differences between speakers.
"""

from itertools import groupby

import numpy as np
import scipy.linalg
import torch
from torch import Tensor, nn
from torch.nn.functional import ctc_loss
from torch.nn.utils.rnn import pad_sequence
from torchaudio.functional import forced_align
from tqdm import trange

from pipeline.pretraining.speech.corpus import PretrainingCorpus
from pipeline.schemas.pretraining import Clip

BLANK, SILENCE, UNLABELED = 0, 0, -1
PROBE_STEP_COUNT, PROBE_BATCH_SIZE, PROBE_LEARNING_RATE = 1500, 16, 0.02
MAX_PHONEME_DISTANCE = 2  # in steps, from the step at which the alignment emits the phoneme
SILENCE_RANGE_DB = 30  # below a clip's loudest step
MIN_CLASS_STEP_COUNT = 10
SHRINKAGE = 1e-3  # of the within-class covariance
CHUNK_STEP_COUNT = 1 << 15


def _fit_phoneme_probe(features: Tensor, clips: list[Clip], transcripts: list[Tensor]) -> nn.Module:
    """Return a linear layer from features to log probabilities of phonemes, trained by CTC."""
    class_count = int(torch.cat(transcripts).max()) + 1
    probe = nn.Sequential(nn.Linear(features.shape[1], class_count), nn.LogSoftmax(-1))
    optimizer = torch.optim.Adam(probe.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, PROBE_LEARNING_RATE, PROBE_STEP_COUNT)
    weights = torch.tensor([clip.step_count**0.5 for clip in clips])
    for _ in trange(PROBE_STEP_COUNT, desc="align", disable=None):
        batch = weights.multinomial(PROBE_BATCH_SIZE, replacement=True).tolist()
        step_counts = [clips[index].step_count for index in batch]
        outputs = probe(torch.cat([features[clips[index].steps] for index in batch]).float())
        loss = ctc_loss(
            pad_sequence(outputs.split(step_counts)),
            torch.cat([transcripts[index] for index in batch]),
            torch.tensor(step_counts),
            torch.tensor([len(transcripts[index]) for index in batch]),
            reduction="sum",
            zero_infinity=True,
        )
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        schedule.step()
    return probe.requires_grad_(False)


def _label_steps(log_probabilities: Tensor, transcript: Tensor, power: Tensor) -> Tensor:
    """Return a number for the triphone at each step of a clip, or SILENCE or UNLABELED."""
    path = forced_align(log_probabilities[None], transcript[None], blank=BLANK)[0][0]
    onsets = (
        (path != BLANK) & (path != path.roll(1).index_fill(0, torch.tensor(0), BLANK))
    ).nonzero()
    distances, nearest = (torch.arange(len(path)) - onsets - 0.25).abs().min(0)
    padded, base = nn.functional.pad(transcript, (1, 1)), log_probabilities.shape[1]
    triphones = (padded[:-2] * base + padded[2:]) * base + transcript
    is_quiet = power < power.max() * 10 ** (-SILENCE_RANGE_DB / 10)
    pauses = torch.where(is_quiet, SILENCE, UNLABELED)
    return torch.where(distances < MAX_PHONEME_DISTANCE, triphones[nearest], pauses)


def align_triphones(corpus: PretrainingCorpus, features: Tensor) -> Tensor:
    """Return the class [step] of each step of `features`, by forced alignment."""
    # CTC needs a step per phoneme, and a few more let it choose an alignment.
    clips = [clip for clip in corpus.speech_clips if 0 < 1.2 * len(clip.phonemes) < clip.step_count]
    names = sorted({name for clip in clips for name in clip.phonemes})
    numbers = {name: number for number, name in enumerate(names, BLANK + 1)}
    transcripts = [
        torch.tensor([numbers[name] for name, _ in groupby(clip.phonemes)]) for clip in clips
    ]
    probe = _fit_phoneme_probe(features, clips, transcripts)
    labels = torch.full([len(features)], UNLABELED)
    for clip, transcript in zip(clips, transcripts, strict=True):
        power = torch.from_numpy(corpus.samples[clip.steps].var(1))
        labels[clip.steps] = _label_steps(probe(features[clip.steps].float()), transcript, power)
    return labels


def fit_discriminants(features: Tensor, labels: Tensor, dimension_count: int) -> Tensor:
    """Return the projection [feature, dimension] that best separates the classes in `labels`.

    A class weighs the square root of its size, so that a few frequent words do not dominate.
    """
    values, classes, counts = torch.unique(labels, return_inverse=True, return_counts=True)
    class_weights = counts.sqrt() * ((values != UNLABELED) & (counts >= MIN_CLASS_STEP_COUNT))
    class_weights /= class_weights.sum()
    step_weights = (class_weights / counts)[classes]
    sums = torch.zeros(len(values), features.shape[1])
    moments = torch.zeros(features.shape[1], features.shape[1], dtype=torch.float64)
    for steps in step_weights.nonzero()[:, 0].split(CHUNK_STEP_COUNT):
        chunk = features[steps].float()
        sums.index_add_(0, classes[steps], chunk)
        moments += (chunk.T * step_weights[steps]) @ chunk
    means = (sums / counts[:, None]).double()
    within = moments - (means.T * class_weights) @ means
    within += SHRINKAGE * within.diag().mean() * torch.eye(len(within))
    between = torch.cov(means.T, correction=0, aweights=class_weights.double())
    vectors = scipy.linalg.eigh(between.numpy(), within.numpy())[1]
    return torch.from_numpy(np.fliplr(vectors)[:, :dimension_count].astype(np.float32))


def compute_targets(corpus: PretrainingCorpus, features: Tensor, dimension_count: int) -> Tensor:
    """Return the embedding [step, dimension] of the corpus's speech. That of silence is zero."""
    labels = align_triphones(corpus, features)
    projection = fit_discriminants(features, labels, dimension_count)
    targets = torch.cat(
        [chunk.float() @ projection for chunk in torch.split(features, CHUNK_STEP_COUNT)]
    )
    return targets - targets[labels == SILENCE].mean(0)
