"""Detection of unusable, flawed, duplicate and related recordings."""
