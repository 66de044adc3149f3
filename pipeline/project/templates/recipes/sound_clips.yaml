# Overrides of sounds.yaml, for short sounds, one per file, such as knocks and claps.
task.train.augment.end_offset_range_s: [0.3, 1.1]  # a clip's window ends this long after its sound
task.train.augment.negative_crop_probability: 0.05  # of cropping a continuous negative to a short segment
task.calibrate.max_smoothing_ms: 480
task.calibrate.hangover_ms: [500]
