"""Recordings: downloading, reading, auditing, splitting and packing them."""
