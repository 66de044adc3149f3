# Overrides of clips.yaml or scenes.yaml, for spoken words with the preset smallest.
task.train.teacher: speech
task.calibrate.max_smoothing_ms: 240
task.calibrate.hangover_ms: [160]  # so that a repeated word gives a second event
