# Settings for classes of a steady signal, such as the faults of a machine.
task.model:
  kind: temporal  # one filter over the window for each mixture of features
  channels: 32
  stride: 1  # frames between outputs
task.train.learning_rate: 0.01
task.train.augment:
  shift_s: 0.5  # the maximum random time shift of a window
  feature_noise: 0.1  # the deviation of the noise that is added to each feature
task.calibrate.anomaly_rate: 0.01  # the target fraction of normal windows above the anomaly threshold
