# Settings for anomaly detection from normal recordings alone.
task.model:
  kind: pooling  # each feature's mean over the window
  stride: 1  # frames between scores
task.train: {}  # calibration fits all that this task learns
task.calibrate:
  false_alarms_per_hour: 2  # the target on normal sessions that are held out of the fit
  anomaly_rate: 0.02  # the maximum fraction of their windows above the threshold
  hangover_ms: [1000]  # how long the score must stay below the threshold to end an event
