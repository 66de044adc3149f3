"""Readers of the file formats of recordings and of their labels."""
