# Edge Impulse's dataset of yes, no, unknown and noise, split by speaker.
tasks: [kws]

sources.keywords2:
  download:
    url: https://cdn.edgeimpulse.com/datasets/keywords2.zip
    sha256: ab2375ceb0e5add85e47419bd2edf2b8d4378fc5513079044eef73850a39a918
  layout:
    label_pattern: '([^/]+)/[^/]+$'
    group_pattern: '([0-9a-f]{8})_nohash_'
    group_by_similarity: true  # its noise clips were cut from a few long recordings
  credit: {by: "Edge Impulse, from Speech Commands: Pete Warden, 2018", licence: CC BY 4.0}

kws.data.sources:
  librispeech: {windows: every, negative_class: unknown, auxiliary: speech, include_in_accuracy: false}
  esc10: {windows: every, negative_class: noise, auxiliary: sounds, include_in_accuracy: false}
  keywords2: {windows: whole, negative_class: unknown, label_map: {noise: noise}}
kws.train.negative_sampling_weights: {keywords2: 1.5}
kws.train.hard_negative_boost: 0
kws.train.epochs: 20
kws.calibrate.false_alarms_per_hour: 40  # the negatives are clips, so they contain a sound every second
kws.verify: {}
