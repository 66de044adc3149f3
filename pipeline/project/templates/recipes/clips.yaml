# Settings for short sounds, one per file, such as words, knocks and claps.
task.frontend:
  kind: mel
  fft: 512  # the frame length, in samples
  hop_ms: 20
  bands: 32
  low_hz: 100
  high_hz: 7600  # at most the recordings' bandwidth
  normalise: peak  # levels are relative to the recent peak, so features are invariant to gain
  time_constant_s: 4
task.model:
  kind: streaming
  conv2d_stem: [[16, 2], [24, 2]]  # 2-D convolutions, each as [channels, frequency stride]
  channels: 48
  downsample_layer_count: 1  # n layers of stride 2 give one output every 2^n frames
  blocks: 5
  kernel_size: 4
task.train.epochs: 10
task.train.steps_per_epoch: 300
task.train.augment:
  end_offset_range_s: [0.1, 0.55]  # a clip's window ends a random time in this range after its sound
  stretch: 0.25  # the maximum relative change in speed
  gain_db: [-30, 12]
  noise_probability: 0.4  # of mixing in a negative recording, and separately of adding stationary noise
  snr_db: [5, 30]
  eq_db: 6  # the gain range of a random equalizer, which simulates other microphones
  warp_bands: 1.5  # the range of a random frequency warp, in mel bands
  reverb: 0.2  # the fraction of windows that get simulated reverberation
  negative_crop_probability: 0.05  # of cropping a continuous negative to a short segment
  mask: 0.2  # the maximum fraction of the bands, and of the frames, that is masked
task.calibrate.max_smoothing_ms: 300
task.calibrate.hangover_ms: [500]
