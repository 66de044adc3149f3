"""Isolated words and continuous speech, from one set of eSpeak voices."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from pipeline.datasets.synthetic.espeak import Espeak, open_espeak
from pipeline.datasets.synthetic.signals import (
    RATE_HZ,
    Recordings,
    Signal,
    generate_colored_noise,
    normalize_level,
    scale_count,
)

# Whispering, robotic and echoing variants are omitted, as are all but one of near-identical ones.
VARIANTS = (
    "Alex Alicia Andrea Andy Annie Denis Diogo Gene Henrique Hugo Jacky Lee Marco Mario Michael "
    "Mike Nguyen Storm adam anika antonio aunty belinda benjamin boris david ed edward f1 f2 f3 f4 "
    "f5 grandma grandpa gustave ian iven john kaukovalta klatt linda m1 m2 m3 m4 m5 m6 m7 m8 "
    "marcelo max michel miguel norbert pablo paul pedro quincy rob robert sandro shelby steph "
    "travis victor zac"
)
ACCENTS = "en en-us en-gb-scotland en-gb-x-rp en-029 en-us-nyc en-gb-x-gbclan en-gb-x-gbcwmd"
VOICE_BY_SPEAKER = {
    variant.lower(): f"{ACCENTS.split()[index % len(ACCENTS.split())]}+{variant}"
    for index, variant in enumerate(VARIANTS.split())
}
NEGATIVE_WORDS = "go now less left yet guess net so low new up down right stop on off one seven"
CLIP_COUNTS = {"yes": 400, "no": 400} | dict.fromkeys(NEGATIVE_WORDS.split(), 50)
WORD_ENDINGS = [".", ".", "?", "!", ","]  # punctuation varies the intonation
SENTENCE_COUNT = 225
SENTENCE_RANGE_S = (4, 10)

# No sentence from these sounds as if it contained "yes" or "no".
WORDS_BY_SLOT = {
    "person": "the baker, my sister, a tired pilot, our teacher, the old farmer, his cousin, "
    "a young doctor, the captain, her uncle, that painter, your guest, the driver, a stranger",
    "verb": "carried, painted, found, dropped, measured, borrowed, opened, followed, repaired, "
    "sold, counted, washed, wanted, pushed, chose, left, fetched, showed us, brought home",
    "quality": "yellow, heavy, small, broken, wooden, famous, cold, bright, empty, round, fresh, "
    "useless, golden, quiet, strange, thin, purple, expensive, slow, best",
    "thing": "basket, window, ladder, engine, letter, table, bicycle, mirror, jacket, boat, dress, "
    "kettle, rope, camera, chest, bottle, map, violin, pillow, clock, stone, net",
    "place": "near the river, behind the station, in the kitchen, under the bridge, at the market, "
    "across the road, on the hill, beside the church, in the yard, along the coast",
    "time": "last week, before dawn, after lunch, on Tuesday, a year ago, at seven, this morning, "
    "in the spring, every evening, just then, once again, during the storm",
    "link": "and, but, because, while, although, so, until, and then, unless",
}
CLAUSE_TEMPLATES = (
    "{person} {verb} the {quality} {thing}",
    "{person} {verb} the {thing} {place}",
    "{time} {person} {verb} this {thing}",
    "the {thing} {place} was {quality}",
    "there was one {quality} {thing} {place} {time}",
)


def generate_sentence(rng: Generator, clause_count: int) -> str:
    """Return a random English sentence, with final punctuation."""
    clauses = []
    for index in range(clause_count):
        words = {slot: rng.choice(choices.split(", ")) for slot, choices in WORDS_BY_SLOT.items()}
        clauses.append(
            (("{link} " if index else "") + rng.choice(CLAUSE_TEMPLATES)).format(**words)
        )
    return ", ".join(clauses) + str(rng.choice([".", ".", "?", "!"]))


def generate_words(rng: Generator, scale: float) -> Recordings:
    """Yield one-second clips, as <word>/<speaker>_nohash_<n>.wav like Speech Commands."""
    with open_espeak(int(rng.integers(2**31))) as espeak:
        for word, clip_count in CLIP_COUNTS.items():
            for speaker, index in _cycle_speakers(rng, scale_count(clip_count, scale)):
                text = word + str(rng.choice(WORD_ENDINGS))
                speech = synthesize_utterance(rng, espeak, speaker, text)[:RATE_HZ]
                yield f"{word}/{speaker}_nohash_{index}.wav", embed_in_noise(rng, speech, RATE_HZ)


def generate_speech(rng: Generator, scale: float) -> Recordings:
    """Yield sentences without a keyword, as <speaker>/<speaker>-<n>.wav."""
    min_length, max_length = (duration_s * RATE_HZ for duration_s in SENTENCE_RANGE_S)
    with open_espeak(int(rng.integers(2**31))) as espeak:
        for speaker, index in _cycle_speakers(rng, scale_count(SENTENCE_COUNT, scale)):
            length = 0
            while not min_length <= length <= max_length:
                text = generate_sentence(rng, int(rng.integers(2, 4)))
                speech = synthesize_utterance(rng, espeak, speaker, text)
                length = len(speech) + RATE_HZ // 4
            yield f"{speaker}/{speaker}-{index}.wav", embed_in_noise(rng, speech, length)


def _cycle_speakers(rng: Generator, utterance_count: int) -> Iterator[tuple[str, int]]:
    """Yield speakers round-robin in a random order, each with the index of its utterance."""
    speakers = rng.permutation(list(VOICE_BY_SPEAKER))
    for index in range(utterance_count):
        utterance_index, speaker_index = divmod(index, len(speakers))
        yield str(speakers[speaker_index]), utterance_index


def synthesize_utterance(rng: Generator, espeak: Espeak, speaker: str, text: str) -> Signal:
    """Return `text` at a random speed and pitch, without the surrounding silence."""
    speed, pitch, pitch_range = rng.integers([115, 30, 30], [200, 70, 85]).tolist()
    voice = VOICE_BY_SPEAKER[speaker]
    return trim_silence(espeak.synthesize_speech(text, voice, speed, pitch, pitch_range))


def trim_silence(sound: Signal) -> Signal:
    """Remove the leading and trailing samples that are below 0.5% of the peak."""
    audible = np.flatnonzero(abs(sound) > 0.005 * abs(sound).max())
    return sound[audible[0] : audible[-1] + 1]


def embed_in_noise(rng: Generator, speech: Signal, sample_count: int) -> Signal:
    """Add `speech` to faint noise of `sample_count` samples, at a random offset and level.

    Words and sentences both use this, so that the noise does not predict the class.
    """
    level_db = rng.uniform(-34, -20)
    slope, snr_db = rng.uniform(0, 2), rng.uniform(22, 42)
    clip = generate_colored_noise(rng, sample_count, slope, level_db - snr_db)
    start = rng.integers(sample_count - len(speech) + 1)
    clip[start : start + len(speech)] += normalize_level(speech, level_db)
    return clip
