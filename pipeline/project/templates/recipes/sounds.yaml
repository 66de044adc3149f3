# Settings for sounds other than words, on the pretrained sound backbone.
task.frontend:  # the backbone needs exactly these values, except for the last two
  kind: mel
  fft: 512  # the frame length, in samples
  hop_ms: 20
  bands: 64
  low_hz: 100
  high_hz: 7800
  normalise: peak  # invariant to gain; band_mean also removes any stationary sound
  time_constant_s: 4
task.model: {kind: sound_transfer, backbone: sound}  # training fine-tunes the whole backbone
task.board.flash_bytes: 524288
task.train.batch: 48
task.train.epochs: 6
task.train.steps_per_epoch: 100
task.train.learning_rate: 0.001
task.train.weight_decay: 0.05
task.train.augment:
  shift_s: 0.6  # the maximum random time shift of a window
  stretch: 0.15  # the maximum relative change in speed
  gain_db: [-30, 6]
  noise_probability: 0.5  # of mixing in a negative recording, and separately of adding stationary noise
  snr_db: [3, 25]
  eq_db: 6  # the gain range of a random equalizer, which simulates other microphones
  warp_bands: 2  # the range of a random frequency warp, in mel bands
  reverb: 0.3  # the fraction of windows that get simulated reverberation
  mask: 0.2  # the maximum fraction of the bands, and of the frames, that is masked
task.calibrate.hangover_ms: [1000, 2000]
