# Settings for a few clips of spoken words. The blocks of the default keyword task are copied first.
task.train.fine_tune_epochs: 0
task.train.steps_per_epoch: 200
task.train.negative_sampling_weights: {recordings: 1, librispeech: 2, mini_speech_commands: 1, esc10: 0.3}
task.train.augment.stretch: 0.3
task.train.augment.warp_bands: 2
task.train.augment.reverb: 0.375
task.train.augment.negative_crop_probability: 0.5
task.train.augment.synthetic_negative_probability: 0.2
task.train.augment.embedding_noise: 0.3
task.calibrate.max_smoothing_ms: 240
