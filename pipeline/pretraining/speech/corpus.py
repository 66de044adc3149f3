"""Packs transcribed speech, synthetic phrases and noise into one signal, with their phonemes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from tqdm import tqdm

from pipeline.common.paths import RAW_DIRECTORY
from pipeline.datasets.catalog import (
    find_background_directory,
    find_utterances_with_words,
    read_transcripts,
)
from pipeline.datasets.corpus import INDEX_FILE_NAME, SAMPLES_FILE_NAME
from pipeline.datasets.formats.readers import to_int16
from pipeline.datasets.synthetic.espeak import Espeak, open_espeak
from pipeline.datasets.synthetic.hard_negatives import STRESS_MARKS
from pipeline.datasets.synthetic.keywords import simulate_recording
from pipeline.datasets.synthetic.noise import generate_noises
from pipeline.datasets.synthetic.speech import trim_silence
from pipeline.datasets.synthetic.voices import generate_voices
from pipeline.params.pretraining import SpeechDataParams
from pipeline.params.sources import SourceParams
from pipeline.pretraining.recordings import PEAK_LEVEL, list_training_recordings, read_recording
from pipeline.schemas.pretraining import Clip, ClipIndex, ClipKind

STEP_LENGTH = 640  # samples per frame of an embedding, which is 40 ms
WORD_RANGE_DB, WORD_MARGIN_STEP_COUNT = 25, 3
PHRASES_PER_VOICE, CLIPS_PER_PHRASE, MAX_WORDS_PER_PHRASE = 10, 2, 3
SYNTHETIC_NOISE_SCALE = 3


class _Utterance(NamedTuple):
    kind: ClipKind
    group: str
    text: str
    samples: NDArray[np.floating]


@dataclass(frozen=True)
class PretrainingCorpus:
    clips: list[Clip]  # noise comes last
    samples: NDArray[np.int16]  # [step, sample]

    @classmethod
    def open(cls, directory: Path) -> Self:
        samples = np.memmap(directory / SAMPLES_FILE_NAME, "<i2", "r").reshape(-1, STEP_LENGTH)
        return cls(ClipIndex.load(directory / INDEX_FILE_NAME).clips, samples)

    @property
    def speech_clips(self) -> list[Clip]:
        return [clip for clip in self.clips if clip.kind != "noise"]


def _read_source(
    rng: Generator, name: str, source: SourceParams, params: SpeechDataParams
) -> Iterator[_Utterance]:
    transcripts, usage = read_transcripts(RAW_DIRECTORY / name), params.sources[name]
    skipped_stems = find_utterances_with_words(params.skip_words, RAW_DIRECTORY / name)
    for recording in list_training_recordings(rng, name, source, usage, skipped_stems):
        file, group = PurePosixPath(recording.file), f"{name}/{recording.group}"
        samples = read_recording(recording)
        if find_background_directory(file):
            yield _Utterance("noise", group, "", samples)
        elif file.stem in transcripts:
            yield _Utterance("sentence", group, transcripts[file.stem], samples)
        else:
            yield _Utterance("word", group, recording.label, samples)


def _synthesize_phrases(
    rng: Generator, espeak: Espeak, words: list[str], phrase_count: int
) -> Iterator[_Utterance]:
    """Yield isolated phrases. Rare words are as likely as common ones, for phonetic variety."""
    voice_count = phrase_count // PHRASES_PER_VOICE
    voices = generate_voices(rng, espeak, voice_count) if voice_count and words else ()
    for voice in tqdm(voices, "synthesize", voice_count, unit="voice", disable=None):
        for _ in range(PHRASES_PER_VOICE):
            text = " ".join(rng.choice(words, rng.integers(MAX_WORDS_PER_PHRASE) + 1))
            for sound in voice.synthesize_variants(rng, text, CLIPS_PER_PHRASE):
                samples = simulate_recording(rng, trim_silence(sound))
                yield _Utterance("synthetic", voice.name, text, samples)


def _split_into_steps(utterance: _Utterance) -> NDArray[np.int16]:
    """Return samples [step, sample] at PEAK_LEVEL. Most of the silence around a word is removed."""
    samples = utterance.samples - utterance.samples.mean()
    samples = samples * (PEAK_LEVEL / max(abs(samples).max(), 1e-6))
    steps = samples[: len(samples) // STEP_LENGTH * STEP_LENGTH].reshape(-1, STEP_LENGTH)
    if utterance.kind == "word" and len(steps):
        power = np.diff(steps).var(1)  # the difference emphasizes faint fricatives
        first, last = np.flatnonzero(power >= power.max() * 10 ** (-WORD_RANGE_DB / 10))[[0, -1]]
        steps = steps[max(first - WORD_MARGIN_STEP_COUNT, 0) : last + WORD_MARGIN_STEP_COUNT + 1]
    return to_int16(steps)


def pack_pretraining_corpus(
    params: SpeechDataParams, sources: Mapping[str, SourceParams], output_directory: Path
) -> None:
    """Write the samples and the index that `PretrainingCorpus.open` reads.

    Raises:
        PipelineError: A recording is unreadable, or a voice cannot be downloaded.
    """
    rng = np.random.default_rng(params.seed)
    texts = [
        text for name in params.sources for text in read_transcripts(RAW_DIRECTORY / name).values()
    ]
    words = sorted(set(" ".join(texts).split()) - {word.casefold() for word in params.skip_words})
    with open_espeak(params.seed) as espeak:
        utterances = chain(
            *(_read_source(rng, name, sources[name], params) for name in params.sources),
            _synthesize_phrases(rng, espeak, words, params.synthetic_phrase_count),
            (
                _Utterance("noise", "synthetic", "", sound)
                for _, sound in generate_noises(rng, SYNTHETIC_NOISE_SCALE)
            ),
        )
        items = [
            (utterance.kind, utterance.group, espeak.transcribe_phonemes(utterance.text), steps)
            for utterance in utterances
            if len(steps := _split_into_steps(utterance))
        ]
    output_directory.mkdir(parents=True, exist_ok=True)
    clips, start_step = [], 0
    with (output_directory / SAMPLES_FILE_NAME).open("wb") as file:
        for kind, group, phonemes, steps in sorted(items, key=lambda item: item[0] == "noise"):
            file.write(steps.astype("<i2").tobytes())
            clip = Clip(
                kind=kind,
                group=group,
                start_step=start_step,
                step_count=len(steps),
                phonemes=[name.lstrip(STRESS_MARKS) for name in phonemes if name != " "],
            )
            clips.append(clip)
            start_step += len(steps)
    ClipIndex(clips=clips).save(output_directory / INDEX_FILE_NAME)
