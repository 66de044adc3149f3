"""Writes a task's C into the firmware, and as an ESP-IDF component and an Arduino library."""
