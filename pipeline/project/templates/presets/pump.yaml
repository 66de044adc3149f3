# Anomaly detection on a water pump, from its normal operation. Closed valves are the faults to test on.
tasks: [pump]

sources.pump:
  download:
    url: https://github.com/waico/SKAB/archive/b2c0d46c2971dcbfe71e26087b6d231998bb91c2.zip
    sha256: null  # GitHub regenerates this archive, so it has no stable checksum
    archive_subdirectory: SKAB-b2c0d46c2971dcbfe71e26087b6d231998bb91c2/data
  layout:
    label_column: anomaly
    exclude: ["other/*", "anomaly-free/*"]  # the rig is set up differently in those
  credit: {by: "SKAB: Iurii Katser and Vyacheslav Kozitsin, 2020", licence: GPL-3.0}

pump:
  data:
    sensor:
      kind: channels
      rate_hz: 1
      channels:  # a reading is stored as offset + step * an int16, and clamped beyond that
        - {name: Accelerometer1RMS, unit: g, offset: 0.0273601, step: 0.000001}
        - {name: Accelerometer2RMS, unit: g, offset: 0.040306, step: 0.000003}
        - {name: Current, unit: A, offset: 0.9723, step: 0.0006}
        - {name: Pressure, unit: bar, offset: 0.0615, step: 0.0006}
        - {name: Temperature, unit: °C, offset: 70.123, step: 0.005}
        - {name: Thermocouple, unit: °C, offset: 24.9051, step: 0.001}
        - {name: Voltage, unit: V, offset: 230.77, step: 0.03}
        - {name: Volume Flow RateRMS, unit: l/min, offset: 32.196, step: 0.004}
    normal: ["0.0"]  # any other label is a fault, which only the test uses
    sources:
      pump: {windows: every}
  check: {max_unreadable: 0.05}
  split: {validation: 0.2, test: 0.2, seed: 0}
  prepare: {window_s: 20}
  frontend:
    kind: levels
    knees: [0.000516, 0.00118, 0.272, 0.258, 2.73, 0.522, 10.7, 0.477]  # each channel's usual deviation
  model: {kind: pooling, stride: 5}  # each feature's mean over the window, every 5 samples
  board: {ram_bytes: 65536, flash_bytes: 262144}
  train: {}  # calibration fits all that this task learns
  quantize: {}
  calibrate:
    false_alarms_per_hour: 2  # the target on normal sessions that are held out of the fit
    anomaly_rate: 0.02  # the maximum fraction of their windows above the threshold
    hangover_ms: [60000]  # how long the score must stay below the threshold to end an event
  verify: {min_auroc: 0.9}
