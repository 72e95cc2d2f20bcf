"""Keras layers and functional models. Imports `keras` only, so any backend runs them."""
