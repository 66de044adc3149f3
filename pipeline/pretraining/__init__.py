"""Pretrains the speech backbone, by distillation from a speech recognizer."""
