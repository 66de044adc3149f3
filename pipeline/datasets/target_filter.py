"""Finds the recordings of an auxiliary source that contain a target, and so are not negatives."""

import re
import unicodedata
from collections.abc import Collection, Sequence

# The patterns are searched for in the result of `split_words`.
SPEECH_LABEL = re.compile(
    r"\b(speech|speaking|spoken|talking|conversation|voices|chatter|babble|sprache|habla|parole)"
    r"|语音|人声|話し声|речь"
    r"|^((an?|the|my|adult) )?((child(ren)?|(fe)?male|humans?|people|person|(wo)?m[ae]n|talk"
    r"|vocals?|voice|stimmen?|voz|voix|voce|голос) ?)+\d*$"
)
# Each pattern matches the starts of the words that name one kind of sound. They cover ESC-10.
SOUND_NAMES = [
    re.compile(rf"\b({prefixes})|{characters}")
    for prefixes, characters in [
        ("dog|bark|pupp|woof|animal|hund|perro|chien|cane|cachorro|собак", "[犬狗]"),
        ("rain|drizzle|storm|thunder|water|regen|lluvia|pluie|pioggia|chuva|дожд", "雨"),
        (r"sea\b|wave|ocean|surf\b|water|meer|olas|vagues|мор[ея]", "[海波浪]"),
        ("bab[yi]|infant|cry|cries|bebe|llanto|pleur|плач", "[婴哭泣]"),
        ("clock|tick|uhr|reloj|horloge|orologio|часы", "[钟計]"),
        ("sneez|nies|estornud|eternu|starnut|чих", "嚏|くしゃみ"),
        ("helico|helikop|chopper|aircraft|hubschrauber|elicotter|вертол", "直升机|ヘリ"),
        (r"chain ?saw|saw(s|ing)?\b|kettensage|motosierra|tronconneuse|бензопил", "锯"),
        (r"rooster|cock|chicken|crowing|birds?\b|animal|hahn|gallo|coq|петух", "[鸡鶏]"),
        ("(camp|bon|wild)?fire|crackl|flame|feuer|fuego|feu|fuoco|огонь", "火"),
    ]
]
# A label's language is unknown, so it is pronounced by each of these eSpeak voices.
LABEL_VOICES = ("en-us", "de", "fr", "es", "it", "pt", "nl", "ru")
MAX_WORD_FRACTION = 0.1  # of the texts; a word that is in more is too common to be a keyword
# These sounds differ mostly by accent. Marks of stress and length are removed.
PHONEME_MERGES = str.maketrans("ɑɒɔɛɹɾʁ", "oooerrr", "ˈˌːʲ")


def split_words(label: str) -> list[str]:
    """Return lower-case words and numbers without Latin accents: "HeyLéa_2" has hey, lea and 2."""
    letters = re.sub(r"(?<=[a-zA-Z])[\u0300-\u036f]+", "", unicodedata.normalize("NFKD", label))
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFC", letters))
    return re.findall(r"\d+|[^\W\d_]+(?:'[^\W\d_]+)*", text.casefold())


def is_speech_label(label: str) -> bool:
    """Return whether `label` names speech in general, as "human voice" does, and not a phrase."""
    return bool(SPEECH_LABEL.search(" ".join(split_words(label))))


def find_target_sounds(labels: Collection[str], targets: Sequence[str]) -> set[str]:
    """Return those of `labels`, such as "001 - Dog bark", that name the sound of a target."""
    target_names = [" ".join(split_words(target)) for target in targets]
    patterns = [pattern for pattern in SOUND_NAMES if any(map(pattern.search, target_names))]
    patterns += [re.compile(rf"\b{re.escape(name)}\b") for name in target_names if name]
    return {
        label
        for label in labels
        if any(pattern.search(" ".join(split_words(label))) for pattern in patterns)
    }


def _simplify_ipa(ipa: str) -> str:
    """eSpeak marks a change of language in parentheses."""
    phonemes = re.sub(r"\([\w-]+\)", "", ipa).translate(PHONEME_MERGES)
    return re.sub(r"(.)\1", r"\1", phonemes.replace("oʊ", "o"))


def _compile_sequence_pattern(sequences: Collection[str]) -> re.Pattern[str]:
    """Match whole words that join to one of `sequences`, wherever their spaces are."""
    patterns = [" ?".join(map(re.escape, text.replace(" ", ""))) for text in sequences if text]
    return re.compile(rf"(?<!\S)(?:{'|'.join(patterns) or '(?!)'})(?!\S)")


def find_target_texts(texts: Collection[str], targets: Sequence[str]) -> set[str]:
    """Return those of the English `texts` in which a target is spoken, by spelling or by sound.

    Only one word of a label may be the keyword, as in cmd_stop. So each word counts too, unless it
    is as common in sentences as "the" or "on".
    """
    from pipeline.datasets.synthetic.espeak import open_espeak

    if any(map(is_speech_label, targets)):
        return set(texts)
    phrases = {" ".join(split_words(target)) for target in targets}
    names = phrases.union(*map(str.split, phrases))
    with open_espeak(0) as espeak:
        text_sounds = {
            text: _simplify_ipa(espeak.transcribe_ipa(text.casefold(), "en-us")) for text in texts
        }
        name_sounds = {
            name: {_simplify_ipa(espeak.transcribe_ipa(name, voice)) for voice in LABEL_VOICES}
            for name in names
        }
    matches = set()
    for name in names:
        spelling, sound = map(_compile_sequence_pattern, ([name], name_sounds[name]))
        found = {t for t in texts if spelling.search(t.casefold()) or sound.search(text_sounds[t])}
        is_common = name not in phrases and len(found) > MAX_WORD_FRACTION * len(texts)
        matches |= {text for text in found if not (is_common and " " in text)}
    return matches
