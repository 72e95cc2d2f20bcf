"""Turns an image of any size into the square frames that a network sees.

Training, `predict` and the SavedModel all call this one implementation.
"""

import dataclasses

import tensorflow as tf

from leukemia_tf.framing.cell import Found, find_cells, frame_cells, shows_cell


@dataclasses.dataclass(frozen=True)
class Framing:
    """`whole` fits the image inside the frame, `centre` its middle, and `cell` each white cell."""

    size: int
    kind: str = "whole"

    def __call__(self, pixels: tf.Tensor, found: Found | None = None) -> tf.Tensor:
        """(height, width, 3) uint8 to (tiles, size, size, 3) uint8; one tile, except in a field."""
        if self.kind == "cell":
            frames = frame_cells(found or find_cells(pixels), self.size)
        else:
            frames = _frame_whole(_middle(pixels) if self.kind == "centre" else pixels, self.size)[
                None
            ]
        frames = tf.saturate_cast(tf.round(frames), tf.uint8)
        return tf.ensure_shape(frames, (None, self.size, self.size, 3))

    def inspect(self, pixels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The frames and `shows_cell`, from one search for the nucleus."""
        found = find_cells(pixels)
        return self(pixels, found), shows_cell(pixels, found)


def _middle(pixels: tf.Tensor) -> tf.Tensor:
    """The square that holds the cell in an analyser's crop. A tighter crop is kept whole."""
    shape = tf.shape(pixels)[:2]
    shortest = tf.reduce_min(shape)
    side = tf.minimum(shortest, tf.maximum(shortest * 62 // 100, 224))
    top, left = tf.unstack((shape - side) // 2)
    return pixels[top : top + side, left : left + side]


def _frame_whole(pixels: tf.Tensor, size: int) -> tf.Tensor:
    """Keeps the aspect ratio, as cell shape is evidence, and pads with the mean edge colour."""
    shape = tf.cast(tf.shape(pixels)[:2], tf.float32)
    fitted = tf.maximum(tf.cast(tf.round(shape * size / tf.reduce_max(shape)), tf.int32), 1)
    image = tf.image.resize(pixels, fitted, antialias=True)
    edge = tf.reduce_mean(tf.concat([image[0], image[-1], image[:, 0], image[:, -1]], 0), 0)
    before = (size - fitted) // 2
    padding = tf.concat([tf.stack([before, size - fitted - before], 1), [[0, 0]]], 0)
    return tf.pad(image - edge, padding) + edge
