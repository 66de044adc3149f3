"""Calibration, metrics, error analysis, parity checks and gates, all through the C runtime."""
