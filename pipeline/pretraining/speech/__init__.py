"""Pretrains the speech backbone."""
