# Settings for longer recordings of sustained or intermittent sounds: animals, machines, alarms.
task.frontend:
  kind: mel
  fft: 512  # the frame length, in samples
  hop_ms: 20
  bands: 48
  low_hz: 100
  high_hz: 7800  # at most the recordings' bandwidth
  normalise: peak  # invariant to gain; band_mean also removes any stationary sound
  time_constant_s: 4
task.model:
  kind: streaming
  conv2d_stem: [[16, 2], [24, 2], [32, 4]]  # 2-D convolutions, each as [channels, frequency stride]
  channels: 64
  downsample_layer_count: 2  # n layers of stride 2 give one output every 2^n frames
  blocks: 1
  kernel_size: 5
task.train.batch: 48
task.train.epochs: 10
task.train.steps_per_epoch: 300
task.train.augment:
  shift_s: 0.6  # the maximum random time shift of a window
  stretch: 0.15  # the maximum relative change in speed
  gain_db: [-30, 6]
  noise_probability: 0.5  # of mixing in a negative recording, and separately of adding stationary noise
  snr_db: [3, 25]
  eq_db: 6  # the gain range of a random equalizer, which simulates other microphones
  warp_bands: 1.5  # the range of a random frequency warp, in mel bands
  reverb: 0.3  # the fraction of windows that get simulated reverberation
  mask: 0.2  # the maximum fraction of the bands, and of the frames, that is masked
task.calibrate.hangover_ms: [1000, 2000]
