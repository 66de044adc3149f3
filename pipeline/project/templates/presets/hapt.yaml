# Six activities from a phone worn at the waist, tested on the dataset's nine test subjects.
tasks: [motion]

sources.hapt:
  download:
    url: https://archive.ics.uci.edu/static/public/341/smartphone+based+recognition+of+human+activities+and+postural+transitions.zip
    sha256: 4ac4ae064227c07045a99551876b54d204837e995e298b6488559e209b3deb09
  layout: {format: hapt}
  credit: {by: "HAPT: Reyes-Ortiz, Oneto, Samà, Parra and Anguita, 2015", licence: non-commercial}

motion.data.targets: [walking, walking_upstairs, walking_downstairs, sitting, standing, laying]
motion.data.sources:
  hapt: {windows: every}
motion.split.validation: 0.12
motion.prepare: {window_s: 2.56, rotate: false}  # the phone always has the same orientation
motion.frontend: {kind: gravity, acc_knee_mg: 20, gyro_knee_dps: 2, time_constant_s: 2, include_orientation: true}
motion.model: {kind: streaming, channels: 32, downsample_layer_count: 2, blocks: 4, kernel_size: 5}
motion.train.epochs: 20
motion.train.steps_per_epoch: 400
motion.train.augment: {shift_s: 1.0, stretch: 0.3, gain_db: [-5, 5], tilt_deg: 40}
motion.calibrate.false_alarms_per_hour: 100
motion.verify: {}
