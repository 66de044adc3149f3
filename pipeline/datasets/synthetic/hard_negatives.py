"""Negative texts for a keyword: phonetically similar ones, and unrelated speech."""

from collections.abc import Iterator

from numpy.random import Generator

from pipeline.datasets.synthetic.espeak import Espeak, Phonemes, format_phonemes
from pipeline.datasets.synthetic.speech import generate_sentence

VOWELS = "'i: 'I 'eI 'E 'a 'A: 'O: 'oU 'U 'u: 'V '3: 'aI 'aU 'OI"
ONSETS = "p b t d k g f v T D s z S tS dZ h m n l r w j"
CODAS = "p b t d k g f v T s z S tS m n N l s|t f|t n|d n|t k|s"
# Accents and microphones blur these, so a substitution within one set is still the keyword.
CONFUSABLE_SETS = (
    "m n N n-, s z T, t t# t2 ?, l @L, r r-, E a aa, oU O:, A: 0 O2, I i I2 I#, V @ @2 a#, 3 3:"
)
CANONICAL_PHONEMES = {
    phoneme: phonemes.split()[0]
    for phonemes in CONFUSABLE_SETS.split(", ")
    for phoneme in phonemes.split()
}
STRESS_MARKS = "',"


def _sample_phonemes(rng: Generator, choices: str) -> Phonemes:
    return tuple(str(rng.choice(choices.split())).split("|"))


def _is_vowel(phoneme: str) -> bool:
    return phoneme.lstrip(STRESS_MARKS)[0] in "aAeEiIoOuUV03@"


def _normalize_phonemes(phonemes: Phonemes) -> str:
    """Return a string for substring search, which is equal for confusable pronunciations."""
    unstressed = (phoneme.lstrip(STRESS_MARKS) for phoneme in phonemes if phoneme != " ")
    return "".join(f"<{CANONICAL_PHONEMES.get(phoneme, phoneme)}>" for phoneme in unstressed)


def substitute_phoneme(rng: Generator, phrase: Phonemes) -> Phonemes:
    """Replace one consonant or one stressed vowel."""
    candidates = [
        index
        for index, phoneme in enumerate(phrase)
        if phoneme != " " and (phoneme[0] in STRESS_MARKS or not _is_vowel(phoneme))
    ]
    index = rng.choice(candidates or [0])
    if _is_vowel(phrase[index]):
        replacement = _sample_phonemes(rng, VOWELS)
    else:
        is_onset = index + 1 < len(phrase) and _is_vowel(phrase[index + 1])
        replacement = _sample_phonemes(rng, ONSETS if is_onset else CODAS)
    return (*phrase[:index], *replacement, *phrase[index + 1 :])


def truncate_phrase(rng: Generator, phrase: Phonemes) -> Phonemes:
    """Return a prefix or a suffix of one third to three quarters of the phrase."""
    length = max(int(len(phrase) * rng.uniform(1 / 3, 3 / 4)), 1)
    return phrase[:length] if rng.random() < 0.5 else phrase[-length:]


def generate_rhyme(rng: Generator, phrase: Phonemes) -> Phonemes:
    """Replace everything before the last stressed vowel."""
    start = max((index for index, phoneme in enumerate(phrase) if phoneme[0] == "'"), default=0)
    prefix = (*_generate_syllable(rng), " ") if any(map(_is_vowel, phrase[:start])) else ()
    return (*prefix, *_sample_phonemes(rng, ONSETS), *phrase[start:])


def _generate_syllable(rng: Generator) -> Phonemes:
    onset = _sample_phonemes(rng, ONSETS) if rng.random() < 0.85 else ()
    coda = _sample_phonemes(rng, CODAS) if rng.random() < 0.6 else ()
    return (*onset, *_sample_phonemes(rng, VOWELS), *coda)


def _generate_fragment(rng: Generator, max_word_count: int) -> str:
    words = generate_sentence(rng, 2).replace(",", "")[:-1].split()
    return " ".join(words[rng.integers(len(words)) :][: rng.integers(max_word_count) + 1])


def generate_negative_texts(rng: Generator, espeak: Espeak, phrases: list[str]) -> Iterator[str]:
    """Yield eSpeak inputs endlessly, half of them hard negatives. None sounds like a phrase."""
    pronunciations = [espeak.transcribe_phonemes(phrase) for phrase in phrases]
    keywords = [*map(_normalize_phonemes, pronunciations)]
    while True:
        phrase = pronunciations[rng.integers(len(pronunciations))]
        candidates = (
            substitute_phoneme(rng, phrase),
            truncate_phrase(rng, phrase),
            generate_rhyme(rng, phrase),
            _generate_syllable(rng),
            espeak.transcribe_phonemes(_generate_fragment(rng, phrase.count(" ") + 3)),
        )
        negative = candidates[rng.choice(len(candidates), p=[0.3, 0.15, 0.05, 0.28, 0.22])]
        has_keyword = any(keyword in _normalize_phonemes(negative) for keyword in keywords)
        if any(map(_is_vowel, negative)) and not has_keyword:
            yield format_phonemes(negative)
