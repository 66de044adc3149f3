"""Infers the layout of a dataset that is not yet in a project, and reports on its quality."""
