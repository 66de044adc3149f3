# The windowed designs that the defaults are compared with, on the same data, splits and windows.
motion.frontend: {kind: spectral, analysis_window_s: 2, step_ms: 200, fft: 16}
motion.model: {kind: conv1d, units: [20, 10]}
motion.train.epochs: 40
motion.calibrate.max_smoothing_ms: 0
motion.calibrate.anomaly_clusters: 32
motion.quantize: {}
motion.verify: {require_false_alarm_target: false, require_clip_target: false, require_anomaly_target: false}

kws.frontend:
  kind: spectrogram
  analysis_window_s: 1
  step_ms: 250
  fft: 256
  hop_ms: 20
  bands: 32
  low_hz: 80
  high_hz: 8000
  range_db: 80
  mfcc_count: 13
kws.model: {kind: conv1d, channels: [8, 16], dropout: 0.1}
kws.train.epochs: 20
kws.train.teacher: null
kws.train.hard_negative_boost: 0
kws.train.augment.end_offset_range_s: null
kws.train.augment.shift_s: 0.2
kws.calibrate.threshold: 0.8
kws.calibrate.max_smoothing_ms: 0
kws.calibrate.hangover_ms: [500]
kws.quantize: {}
kws.verify: {require_false_alarm_target: false, require_clip_target: false, require_anomaly_target: false}

birds.frontend:
  kind: spectrogram
  analysis_window_s: 3
  step_ms: 1000
  fft: 512
  hop_ms: 16
  bands: 40
  low_hz: 0
  high_hz: 8000
  range_db: 80
  centred: true
birds.model: {kind: conv2d, channels: [16, 32, 64, 64], units: [32], dropout: 0.1}
birds.board.ram_bytes: 327680
birds.train.epochs: 10
birds.train.steps_per_epoch: 400
birds.train.batch: 32
birds.train.augment.synthetic_negative_probability: 0
birds.calibrate.max_smoothing_ms: 0
birds.calibrate.votes: [2, 3]
birds.quantize: {}
birds.verify: {require_false_alarm_target: false, require_clip_target: false, require_anomaly_target: false}
