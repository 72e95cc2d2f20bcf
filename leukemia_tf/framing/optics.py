"""Optical density, in which stains add up (the Beer-Lambert law)."""

import tensorflow as tf

WHITE = 240.0
# The density (red, green, blue) that cell framing gives to the mean nucleus.
STANDARD_NUCLEUS = (1.0, 1.5, 0.55)
# Stands for stray light, and keeps the darkest pixels' noise out of the logarithm.
_FLARE = 24.0


def to_density(pixels: tf.Tensor, background: tf.Tensor | float = WHITE) -> tf.Tensor:
    return tf.math.log((background + _FLARE) / (tf.maximum(pixels, 0.0) + _FLARE))


def to_pixels(density: tf.Tensor) -> tf.Tensor:
    return tf.clip_by_value((WHITE + _FLARE) * tf.exp(-density) - _FLARE, 0.0, 255.0)
