"""Pretrains the sound backbone."""
