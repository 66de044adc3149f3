"""The classifiers' network architectures, in PyTorch."""
