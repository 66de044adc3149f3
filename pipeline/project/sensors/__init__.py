"""Chooses the parameters of a task for an IMU, a machine or any other sensor."""
