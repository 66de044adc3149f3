# Overrides of the default keyword task, for a synthesized keyword.
tasks: [kws]

sources.spoken:
  layout: {group_pattern: '([^/]+)_nohash_'}
  credit:
    by: spoken by eSpeak NG, and by Piper's voices ljspeech and john
    licence: MIT; the voices learnt from public-domain recordings
    synthetic: true

kws.data.sources:
  spoken: {windows: whole, negative_class: unknown}
  librispeech: {windows: every, negative_class: unknown, auxiliary: speech, include_in_accuracy: false}
  mini_speech_commands: {windows: whole, negative_class: unknown, auxiliary: speech, include_in_accuracy: false}
  esc10: {windows: every, negative_class: noise, auxiliary: sounds}
kws.train.augment.stretch: 0.3
kws.train.negative_sampling_weights: {spoken: 1, librispeech: 2, mini_speech_commands: 0.5, esc10: 0.3}
kws.calibrate.clip_false_positive_rate: 0.15  # half of the negative clips are hard negatives
kws.verify: {}
