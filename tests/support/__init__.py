"""Helpers, mocks and C drivers that tests share."""
