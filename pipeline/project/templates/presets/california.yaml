# Eight Californian birds from Xeno-canto, with other birds, everyday sounds and speech as negatives. Set XENO_CANTO_KEY.
tasks: [birds]

sources.xeno_canto:
  download:
    species:
      american_crow: Corvus brachyrhynchos
      california_quail: Callipepla californica
      california_scrub_jay: Aphelocoma californica
      great_horned_owl: Bubo virginianus
      killdeer: Charadrius vociferus
      mourning_dove: Zenaida macroura
      red_tailed_hawk: Buteo jamaicensis
      western_meadowlark: Sturnella neglecta
    recordings_per_species: 60
    tags: q:A len:5-120
    lock_file: data/sources/xeno_canto.csv  # commit it, so that a rerun downloads the same recordings
  layout: {table: data/sources/xeno_canto.csv}
  credit: {by: Xeno-canto recordists, licence: "per recording; mostly non-commercial"}
sources.esc50:
  download:
    url: https://github.com/karolpiczak/ESC-50/archive/refs/heads/master.zip
    sha256: null  # GitHub regenerates this archive, so it has no stable checksum
    archive_subdirectory: ESC-50-master
  layout:
    manifest: meta/esc50.csv
    exclude: ["audio/*-9.wav", "audio/*-14.wav"]  # crows, and chirping birds
  credit: {by: "ESC-50: Karol Piczak, 2015", licence: CC BY-NC 3.0}

birds.data.targets:
  - american_crow
  - california_quail
  - california_scrub_jay
  - great_horned_owl
  - killdeer
  - mourning_dove
  - red_tailed_hawk
  - western_meadowlark
birds.data.sources:
  xeno_canto: {windows: loudest}
  bird_clips: {windows: whole, negative_class: background, auxiliary: sounds, include_in_accuracy: false}
  librispeech: {windows: every, negative_class: background, auxiliary: speech, include_in_accuracy: false}
  esc50: {windows: every, negative_class: background}
birds.frontend.low_hz: 100  # the owl and the dove sing below 500 Hz
birds.train.negative_sampling_weights: {esc50: 2}
birds.calibrate.false_alarms_per_hour: 10
birds.verify: {}
