# Settings for regression.
task.model:
  kind: temporal  # one filter over the window for each mixture of features
  channels: 16
  stride: 1  # frames between outputs
task.train:
  seed: 0
  epochs: 5
  steps_per_epoch: 100
  batch: 128
  learning_rate: 0.01  # the peak of the one-cycle schedule
  weight_decay: 0.2
  augment:
    feature_noise: 0.1  # the deviation of the noise that is added to each feature
task.calibrate: {}  # a regression gives values, and no events
