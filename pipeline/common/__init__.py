"""Errors, paths, files, YAML, hashing, templates and native builds. Every layer may use them."""
