"""Compiles an int8 .tflite model to C."""
