# The recipe of the speech backbone that the package ships. docs/backbone.md explains the method.

format_version: 3  # of this file; `tinyml upgrade` migrates older versions

# The backbones to build. Each has a block below.
backbones: [speech]

# Every source allows commercial use.
sources:
  librispeech_train:
    download:
      url: https://www.openslr.org/resources/31/train-clean-5.tar.gz
      sha256: null  # its publisher gives only an MD5
      archive_subdirectory: LibriSpeech/train-clean-5
    layout: {group_pattern: '^(\d+)/'}
    credit: {by: "LibriSpeech: Panayotov, Chen, Povey and Khudanpur, 2015", licence: CC BY 4.0}
  speech_commands_v1:
    download:
      url: https://storage.googleapis.com/download.tensorflow.org/data/speech_commands_v0.01.tar.gz
      sha256: 743935421bb51cccdb6bdd152e04c5c70274e935c82119ad7faeec31780d811d
    layout:
      group_pattern: '([^/]+)_nohash_'
      split_rule: speech_commands  # only its training speakers are used, so tasks can test on the others
      # The words are held out for few-shot tests. Some copies add room responses, with no licence.
      exclude: [bird/*, happy/*, house/*, marvin/*, sheila/*, wow/*, _impulse_responses_/*]
    credit: {by: "Speech Commands: Pete Warden, 2017", licence: CC BY 4.0}

speech:
  kind: speech
  data:
    seed: 0
    sources:  # a recording's text is its LibriSpeech transcript, or else its label
      librispeech_train: {}
      speech_commands_v1: {max_clips_per_group: 16}
    skip_words: [alexander, alexandria]  # they contain a phrase of the few-shot tests
    synthetic_phrase_count: 3000  # of random words from the transcripts, in synthetic voices
  teacher:  # a Whisper model, on Hugging Face or in a directory
    model: openai/whisper-base
    revision: e37978b90ca9030d5170a5c07aadb050351a65bb
    credit: {by: "Whisper: Radford and others, OpenAI, 2022", licence: Apache-2.0}
    layers: [4, 6]  # the encoder layers whose outputs are concatenated
  frontend:
    kind: mel
    fft: 512
    hop_ms: 20
    bands: 40
    low_hz: 80
    high_hz: 7600
    normalise: peak
    time_constant_s: 4
  model:
    channels: 96
    hidden_channels: 288  # inside each block
    blocks: 6
    kernel_size: 5  # of each block's convolution over time
    lookahead_step_count: 4  # an output describes the sound this many steps of 40 ms ago
    embedding_size: 64
  train:
    seed: 0
    epochs: 40
    steps_per_epoch: 1000
    batch: 8  # scenes of 8 s
    learning_rate: 0.002
    weight_decay: 0.05
    sampling_weights: {sentence: 0.5, word: 0.3, synthetic: 0.2}  # of a scene's segments
    augment:
      stretch: 0.25
      gain_db: [-40, 15]
      noise_probability: 0.7
      snr_db: [1, 36]
      eq_db: 7
      warp_bands: 2
      reverb: 0.375
      mask: 0.1
