"""`tinyml compare` and `tinyml tune`: compare runs, and search for better parameters."""
