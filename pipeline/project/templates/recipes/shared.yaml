# The settings of `dvc repro`. Changing a value reruns only the stages that use it.

format_version: 3  # of this file; `tinyml upgrade` migrates older versions

# The tasks to build. Each has a block below, which lists its sources in `data.sources`.
tasks: [task]

# Each source is a directory in data/raw/. You can add recordings there at any time.
sources:
  recordings:
    layout: {}  # how to find each file's label and group
    credit: {by: not stated, licence: not stated}  # shown in the model card

task:
  data:
    sensor: {}  # the firmware configures the sensor from this, and recordings are resampled to match
    targets: []  # the labels that give events
    sources: {}  # labels that are not targets go to a source's `negative_class`, or else are skipped
  check:
    max_unreadable: 0.05  # the maximum fraction of unreadable or silent files
  split: {validation: 0.2, test: 0.2, seed: 0}  # add `folds: 5` to cross-validate as well
  prepare: {}  # window_s is the duration of the network's input window
  frontend: {}
  model: {}
  board:  # a network over this budget is rejected before training
    ram_bytes: 65536
    flash_bytes: 262144
    instructions_per_second: 24000000  # a tenth of a core
  train:
    seed: 0
    epochs: 10
    steps_per_epoch: 100
    batch: 64
    learning_rate: 0.006  # the peak of the one-cycle schedule
    weight_decay: 0.2
    label_smoothing: 0.05
    augment: {}
  quantize: {}  # max_accuracy_drop sets a gate on the accuracy drop from float to int8
  calibrate:
    false_alarms_per_hour: 20  # the target on validation, summed over all classes
    max_smoothing_ms: 1000  # calibration selects the smoothing length, up to this limit
    hangover_ms: [1000]  # candidates for how long a score must stay below the threshold to end an event
  verify: {}  # the default gates apply; add min_accuracy (balanced), min_recall or max_false_alarms_per_hour
