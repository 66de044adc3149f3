# The demo's overrides of the default parameters.
sources:
  movements:
    credit: {by: simulated by tinyml-pipeline, licence: MIT, synthetic: true}
  words:
    layout: {group_pattern: '([^/]+)_nohash_'}
    credit: {by: spoken by eSpeak NG, licence: MIT, synthetic: true}
  speech:
    layout: {group_pattern: '^([^/]+)/'}
    credit: {by: spoken by eSpeak NG, licence: MIT, synthetic: true}
  noise:
    credit: {by: synthesized by tinyml-pipeline, licence: MIT, synthetic: true}
  calls:
    layout: {group_pattern: '/(recordist\d+)_'}
    credit: {by: synthesized by tinyml-pipeline, licence: MIT, synthetic: true}

motion.data.sources:
  movements: {windows: every}
motion.train.epochs: 6
motion.verify: {min_accuracy: 0.8}

kws.data.sources:
  words: {windows: whole, negative_class: unknown}
  speech: {windows: every, negative_class: unknown, include_in_accuracy: false}
  noise: {windows: every, negative_class: noise}
kws.train.negative_sampling_weights: {words: 2, speech: 2, noise: 0.5}
kws.train.epochs: 6
kws.train.steps_per_epoch: 200
kws.train.batch: 64
kws.calibrate.false_alarms_per_hour: 20  # validation has 4 minutes of continuous negatives, which resolve 16
kws.calibrate.clip_false_positive_rate: 0.05  # validation has only about a hundred negative clips
kws.verify: {min_accuracy: 0.8}

birds.data.targets:
  [falling_piper, fast_ticker, low_hooter, rising_whistler, slow_triller, wavering_buzzer]
birds.data.sources:
  calls: {windows: loudest, negative_class: background}
  noise: {windows: every, negative_class: background}
birds.train.negative_sampling_weights: {calls: 2, noise: 1}
birds.train.epochs: 5
birds.train.steps_per_epoch: 150
birds.train.batch: 32
birds.calibrate.false_alarms_per_hour: 40  # validation has 95 s of negatives, which resolve 38
birds.verify: {min_accuracy: 0.7}
