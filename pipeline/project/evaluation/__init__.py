"""`tinyml evaluate`: scores an exported detector on a labeled directory."""
