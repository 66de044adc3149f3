"""Renders stored results as the HTML report and the model cards. It runs no model."""
