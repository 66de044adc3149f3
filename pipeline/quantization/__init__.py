"""Post-training quantization, from PyTorch to a full-int8 .tflite file."""
