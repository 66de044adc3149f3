"""Anomaly scores: their models, and their calibration and evaluation for each kind of task."""
