# Settings for classes that differ in the shape of any sensor's signal.
task.model:
  kind: streaming
  channels: 32
  downsample_layer_count: 3  # n layers of stride 2 give one output every 2^n frames
  blocks: 2
  kernel_size: 3
task.train.learning_rate: 0.01
task.train.augment:
  shift_s: 0.5  # the maximum random time shift of a window
  feature_noise: 0.1  # the deviation of the noise that is added to each feature
task.calibrate.anomaly_rate: 0.01  # the target fraction of normal windows above the anomaly threshold
