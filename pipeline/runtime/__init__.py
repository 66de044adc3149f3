"""Generates a task's C, builds it for the host, and calls it."""
