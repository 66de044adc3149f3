"""A binding of eSpeak NG, which converts text to samples and to phonemes."""

import ctypes
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import espeakng_loader
import numpy as np
import soxr

from pipeline.common.errors import PipelineError
from pipeline.datasets.synthetic.signals import RATE_HZ, Signal

# Constants from the library's header, speak_lib.h.
SYNCHRONOUS, DONT_EXIT, UTF8, PHONEME_INPUT, IPA = 2, 0x8000, 1, 0x100, 2
RATE, VOLUME, PITCH, RANGE = 1, 2, 3, 4
Callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)
Phonemes = tuple[str, ...]  # eSpeak's names; the prefixes ' and , mark stress, and " " a word gap


def format_phonemes(phonemes: Phonemes) -> str:
    """Return the input text that makes eSpeak pronounce exactly `phonemes`."""
    return f"[[{'|'.join(phonemes).replace('| |', ' ')}]]"


class Espeak:
    """One instance of the library. Create it with `open_espeak`."""

    def __init__(self, library: ctypes.CDLL, data_directory: Path, seed: int) -> None:
        self._library = library
        self._chunks: list[bytes] = []
        self._callback = Callback(self._collect_samples)  # must outlive the library's calls to it
        self._rate_hz = library.espeak_Initialize(SYNCHRONOUS, 0, bytes(data_directory), DONT_EXIT)
        if self._rate_hz <= 0:
            raise PipelineError(
                "cannot initialize eSpeak NG; reinstall the espeakng-loader package"
            )
        library.espeak_SetSynthCallback(self._callback)
        library.espeak_ng_SetRandSeed(ctypes.c_long(seed))
        library.espeak_TextToPhonemes.restype = ctypes.c_char_p
        self._run_synthesis("")  # transcription accepts [[phonemes]] only after a synthesis

    def synthesize_speech(
        self, text: str, voice: str, words_per_minute: int, pitch: int, pitch_range: int
    ) -> Signal:
        """Return samples at RATE_HZ. `pitch` and `pitch_range` are 0 to 100, and 50 is normal."""
        self._select_voice(voice)
        volume = 40  # a higher one can clip
        settings = {RATE: words_per_minute, PITCH: pitch, RANGE: pitch_range, VOLUME: volume}
        for parameter, value in settings.items():
            self._library.espeak_SetParameter(parameter, value, 0)
        self._run_synthesis(text)
        samples = np.frombuffer(b"".join(self._chunks), np.int16) / 32768
        return np.asarray(soxr.resample(samples, self._rate_hz, RATE_HZ))

    def transcribe_ipa(self, text: str, voice: str) -> str:
        """Return the pronunciation of `text` in the International Phonetic Alphabet."""
        return self._transcribe_text(text, voice, IPA)

    def transcribe_phonemes(self, text: str) -> Phonemes:
        """Return the American English pronunciation of `text`."""
        transcription = self._transcribe_text(text, "en-us", ord("|") << 8).replace(" ", "| |")
        return tuple(name for name in transcription.split("|") if name and not name.startswith("_"))

    def _transcribe_text(self, text: str, voice: str, mode: int) -> str:
        self._select_voice(voice)
        cursor, clauses = ctypes.c_char_p(text.encode()), []
        while cursor.value:
            clauses.append(self._library.espeak_TextToPhonemes(ctypes.byref(cursor), UTF8, mode))
        return b" ".join(clauses).decode().strip()

    def _run_synthesis(self, text: str) -> None:
        self._chunks.clear()
        utf8 = text.encode()
        size, flags = ctypes.c_size_t(len(utf8) + 1), UTF8 | PHONEME_INPUT
        self._library.espeak_Synth(utf8, size, 0, 0, 0, flags, None, None)

    def _select_voice(self, voice: str) -> None:
        if self._library.espeak_SetVoiceByName(voice.encode()):
            raise PipelineError(f"eSpeak NG has no voice '{voice}'")

    def _collect_samples(self, samples: int | None, sample_count: int, events: int | None) -> int:
        if samples:
            self._chunks.append(ctypes.string_at(samples, 2 * sample_count))
        return 0


@contextmanager
def open_espeak(seed: int) -> Iterator[Espeak]:
    """Yield a synthesizer that returns the same samples for the same seed and calls.

    The library keeps oscillator state in static variables that no call resets, so each synthesizer
    loads a separate copy. The data is copied too, because its path is limited to 160 bytes.
    """
    with TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        library = ctypes.CDLL(shutil.copy(espeakng_loader.get_library_path(), directory))
        data_directory = Path(directory, "espeak-ng-data")
        shutil.copytree(espeakng_loader.get_data_path(), data_directory)
        espeak = Espeak(library, data_directory, seed)
        try:
            yield espeak
        finally:
            library.espeak_Terminate()
