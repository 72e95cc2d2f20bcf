"""The commands that train the shipped weights from a random start."""
