"""Converts Keras models and SavedModels to .tflite, and quantizes float32 models."""
