# Overrides of the default audio tasks, for small networks without a backbone.
# Every preset but california starts from them.
kws.frontend:
  kind: mel
  fft: 512  # the frame length, in samples
  hop_ms: 20
  bands: 32
  low_hz: 100
  high_hz: 7600
  normalise: peak  # levels are relative to the recent peak, so features are invariant to gain
  time_constant_s: 4  # the peak decays by 48 dB in this time
kws.model: {kind: streaming, channels: 64, downsample_layer_count: 1, blocks: 6, kernel_size: 5}
kws.board: {ram_bytes: 65536, flash_bytes: 262144, instructions_per_second: 24000000}
kws.train:
  seed: 0
  epochs: 32
  steps_per_epoch: 500
  batch: 96
  learning_rate: 0.006
  weight_decay: 0.2
  label_smoothing: 0.001
  # The sampling weight of each source's negatives, where each target class has weight 1.
  negative_sampling_weights: {mini_speech_commands: 2, librispeech: 4, esc10: 0.7}
  hard_negative_boost: 50  # a negative's sampling weight is multiplied by 1 + this * its target probability
  augment:
    end_offset_range_s: [0, 0.48]  # a clip's window ends a random time in this range after its sound
    stretch: 0.2
    gain_db: [-30, 12]
    noise_probability: 0.4  # of mixing in a negative recording, and separately of adding stationary noise
    snr_db: [5, 30]
    eq_db: 6  # the gain range of a random equalizer, which simulates other microphones
    warp_bands: 1.0  # the range of a random frequency warp, in mel bands
    reverb: 0.2  # the fraction of windows that get simulated reverberation
    negative_crop_probability: 0.05  # of cropping a continuous negative to a short segment
    mask: 0.05  # the maximum fraction of the bands, and of the frames, that is masked
kws.calibrate:
  false_alarms_per_hour: 2  # on continuous negative audio
  clip_false_positive_rate: 0.01  # the target fraction of whole negative clips that give an event
  max_smoothing_ms: 320  # longer smoothing is more stable, but adds detection latency
  hangover_ms: [160]
kws.verify: {min_accuracy: 0.95}

birds.frontend:
  kind: mel
  fft: 512
  hop_ms: 20
  bands: 48
  low_hz: 500
  high_hz: 7800
  normalise: band_mean  # levels are relative to each band's running mean, which removes stationary noise
  time_constant_s: 4
birds.model:
  kind: streaming
  # Convolutions over time and frequency, which recognize a call at any pitch. Each entry is
  # [channels, frequency stride].
  conv2d_stem: [[16, 2], [24, 2], [32, 4]]
  channels: 64
  downsample_layer_count: 2
  blocks: 1
  kernel_size: 5
birds.board: {ram_bytes: 65536, flash_bytes: 262144, instructions_per_second: 24000000}
birds.train.epochs: 20
birds.train.learning_rate: 0.006
birds.train.weight_decay: 0.2
birds.train.augment.warp_bands: 1.5
