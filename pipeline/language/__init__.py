"""Tiny language models: from text or a llama2.c checkpoint to a model file for the C runtime."""
