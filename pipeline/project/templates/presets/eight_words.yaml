# All eight words of mini_speech_commands. Read speech and noise are negatives, excluded from accuracy.
tasks: [kws]

kws.data.targets: [down, go, left, "no", right, stop, up, "yes"]
kws.data.sources:
  mini_speech_commands: {windows: whole}
  librispeech: {windows: every, negative_class: noise, auxiliary: speech, include_in_accuracy: false}
  esc10: {windows: every, negative_class: noise, include_in_accuracy: false}
kws.model: {kind: streaming, conv2d_stem: [[16, 2], [24, 2]], channels: 64, downsample_layer_count: 1, blocks: 5, kernel_size: 4}
kws.train.epochs: 20
kws.train.label_smoothing: 0.05
kws.train.hard_negative_boost: 0
kws.train.augment.end_offset_range_s: [0.1, 0.55]
kws.train.augment.mask: 0.2
kws.train.augment.warp_bands: 1.5
kws.train.negative_sampling_weights: {esc10: 0.5}
kws.calibrate.false_alarms_per_hour: 20
kws.calibrate.max_smoothing_ms: 300
kws.verify: {}
