"""Recipes and the run folder's format. No TensorFlow."""
