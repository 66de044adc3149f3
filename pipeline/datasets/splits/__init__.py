"""Assignment of groups of recordings to train, validation and test."""
