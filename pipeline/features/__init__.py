"""The front ends in PyTorch, for training, and the tables for their implementations in C."""
