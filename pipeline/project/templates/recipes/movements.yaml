# Settings for IMU recordings.
task.frontend:
  kind: gravity  # motion parallel and perpendicular to gravity, invariant to mounting orientation
  acc_knee_mg: 100  # features are linear below each knee, and logarithmic above it
  gyro_knee_dps: 15
  time_constant_s: 2  # of the running mean that estimates gravity and the gyroscope's bias
  include_orientation: false  # true adds each axis and gravity's direction, for classes that differ in direction
task.model:
  kind: streaming
  channels: 32
  downsample_layer_count: 3  # n layers of stride 2 give one output every 2^n samples
  blocks: 2
  kernel_size: 3
task.train.steps_per_epoch: 200
task.train.learning_rate: 0.01
task.train.augment:
  shift_s: 1.0  # the maximum random time shift of a window
  stretch: 0.3  # the maximum relative change in speed
  gain_db: [-6, 4]
  tilt_deg: 180  # the maximum random rotation
task.calibrate.anomaly_rate: 0.01  # the target fraction of normal windows above the anomaly threshold
