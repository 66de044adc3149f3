"""The serial client behind `tinyml board`, for firmware on a board or built for the host."""
