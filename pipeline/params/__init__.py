"""The typed and validated contents of params.yaml, and its migrations."""
