"""Cuts a square out of an image, and gives it the standard stain."""

import tensorflow as tf

from leukemia_tf.framing.optics import STANDARD_NUCLEUS, to_pixels


def white_for_black(image: tf.Tensor) -> tf.Tensor:
    """Cells that were cut out onto black (C-NMC) go onto the white of a bright field."""

    def share(mask: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(tf.cast(mask, tf.float32))

    def whitened() -> tf.Tensor:
        black = tf.reduce_max(image, -1, keepdims=True) < 6
        return tf.where(black & (share(black) > 0.15), tf.constant(255, tf.uint8), image)

    # A glance at some rows rules most images out, for a tenth of the work.
    glance = tf.gather(image, tf.range(0, tf.shape(image)[0], 5))
    return tf.cond(share(glance < 6) > 0.03, whitened, lambda: image)


def window_at(
    image: tf.Tensor,
    centre: tf.Tensor,
    side: tf.Tensor,
    background: tf.Tensor,
    size: int,
    kernel: str,
) -> tf.Tensor:
    """A square resampled once; what lies outside the image is background."""
    scale = size / side
    window = tf.raw_ops.ScaleAndTranslate(
        images=(tf.cast(image, tf.float32) - background)[None],
        size=(size, size),
        scale=tf.stack([scale, scale]),
        translation=size / 2 - centre * scale,
        kernel_type=kernel,
        antialias=True,
    )
    return window[0] + background


def standard_stain(density: tf.Tensor, nucleus: tf.Tensor) -> tf.Tensor:
    """Maps the background to white and the nucleus to the standard; hues keep their offset."""
    standard = tf.constant(STANDARD_NUCLEUS)
    # The floor keeps an empty frame empty instead of amplifying its noise into a "nucleus".
    strength = tf.maximum(nucleus[1], 0.25)
    gain = standard[1] / strength
    amount = density[..., 1:2] / strength
    return to_pixels(density * gain + amount * (standard * nucleus[1] / strength - nucleus * gain))
