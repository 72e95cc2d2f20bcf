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


def background_of(pixels: tf.Tensor) -> tf.Tensor:
    """The colour of bare slide in (..., height, width, 3): bright in green, which stains absorb."""
    colours = tf.reshape(pixels, tf.concat([tf.shape(pixels)[:-3], [-1, 3]], 0))
    brightest = tf.math.top_k(
        colours[..., 1], tf.shape(colours)[-2] // 10 + 1, sorted=False
    ).indices
    return tf.reduce_mean(tf.gather(colours, brightest, batch_dims=pixels.shape.rank - 3), -2)
