"""Metrics, intervals, comparisons and the data audit. No TensorFlow."""
