"""Data set readers, label sheets, image reading, duplicates and splits. No TensorFlow."""
