# Overrides of keywords.yaml, for hundreds of clips.
task.model.channels: 96
task.train.epochs: 8
task.train.fine_tune_epochs: 4
task.train.negative_sampling_weights.librispeech: 6
task.train.augment.negative_crop_probability: 0.15
task.train.augment.synthetic_negative_probability: 0.07
