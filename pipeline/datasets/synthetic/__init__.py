"""Synthetic recordings: the demo data, which needs no network, and new keywords."""
