# Speech Commands v2, with its standard twelve classes: ten words, the other 25, and silence.
tasks: [kws]

sources.speech_commands:
  download:
    url: https://storage.googleapis.com/download.tensorflow.org/data/speech_commands_v0.02.tar.gz
    sha256: af14739ee7dc311471de98f5f9d2c9191b18aedfe957f4a6ff791c709868ff58
  layout:
    group_pattern: '([^/]+)_nohash_'
    split_rule: speech_commands
    on_leakage: drop  # a few clips appear under two speakers
  credit: {by: "Speech Commands: Pete Warden, 2018, arXiv:1804.03209", licence: CC BY 4.0}

kws.data.targets: ["yes", "no", up, down, left, right, "on", "off", stop, go]
kws.data.sources:
  librispeech: {windows: every, negative_class: unknown, auxiliary: speech, include_in_accuracy: false}
  esc10: {windows: every, negative_class: silence, auxiliary: sounds, include_in_accuracy: false}
  speech_commands: {windows: auto, negative_class: unknown, label_map: {_background_noise_: silence}}
kws.model: {kind: streaming, conv2d_stem: [[16, 2], [24, 2]], channels: 64, downsample_layer_count: 1, blocks: 5, kernel_size: 4}
kws.train.epochs: 40
kws.train.label_smoothing: 0.05
kws.train.hard_negative_boost: 0
kws.train.augment.end_offset_range_s: [0.1, 0.55]
kws.train.negative_sampling_weights: {speech_commands: 1.5}
kws.calibrate.false_alarms_per_hour: 20
kws.calibrate.clip_false_positive_rate: 0.02
kws.calibrate.max_smoothing_ms: 300
kws.verify: {}
