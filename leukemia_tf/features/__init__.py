"""Segmentation, cell finding, morphology and GLCM texture. No TensorFlow."""
