"""A tiny imitation of the public negatives, which every test finds in TINYML_DATA_DIR."""

import numpy as np
import soundfile

RATE_HZ = 16000
UTTERANCES = ["I DO NOT KNOW", "SEVEN LANTERNS WERE LIT", "HEY LANTERN", "NOBODY CAME"]
READER_IDS = [61, 121, 237, 260, 672]
WORDS = ["go", "no", "right", "stop"]
SPEAKER_IDS = ["0132a06d", "0137b3f4", "099d52ad", "0c40e715"]  # train, train, validation, test
SOUNDS = ["001 - Dog bark", "002 - Rain", "008 - Chainsaw"]


def write_public_sources(directory):
    """Write a distinct burst of noise for each file, in the layouts of the real sources."""
    rng = np.random.default_rng(0)

    def write_noise(name, duration_s):
        (path := directory / name).parent.mkdir(parents=True, exist_ok=True)
        envelope = np.hanning(duration_s * RATE_HZ)
        soundfile.write(path, envelope * rng.normal(0, 0.05, len(envelope)), RATE_HZ)

    for reader in READER_IDS:
        chapter = f"librispeech/{reader}/1/{reader}-1"
        for index in range(len(UTTERANCES)):
            write_noise(f"{chapter}-{index}.wav", 2)
        lines = (f"{reader}-1-{index} {text}\n" for index, text in enumerate(UTTERANCES))
        (directory / f"{chapter}.trans.txt").write_text("".join(lines))
    for word in WORDS:
        for speaker in SPEAKER_IDS:
            write_noise(f"mini_speech_commands/{word}/{speaker}_nohash_0.wav", 1)
    for sound_index, sound in enumerate(SOUNDS):
        for clip in range(3):
            write_noise(f"esc10/{sound}/1-{sound_index}{clip}-A.wav", 2)
