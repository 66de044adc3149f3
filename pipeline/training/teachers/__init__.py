"""The losses by which a network learns from a teacher, beside its labels."""
