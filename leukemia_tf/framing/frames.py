"""Turns an image of any size into the square frames that a network sees.

Training, `predict` and the SavedModel all call this one implementation.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from leukemia_tf.framing import cell, finder, nucleus


@dataclasses.dataclass(frozen=True)
class Framing:
    """`whole` fits the image inside the frame, `centre` its middle, and `cell` each white cell."""

    size: int
    kind: str = "whole"
    finder: str = "learned"

    def __call__(self, pixels: tf.Tensor) -> tf.Tensor:
        """(height, width, 3) uint8 to (tiles, size, size, 3) uint8; one tile, except in a field."""
        if self.kind == "cell":
            return self.inspect(pixels)[0]
        return self._bytes(
            _frame_whole(_middle(pixels) if self.kind == "centre" else pixels, self.size)[None]
        )

    def inspect(self, pixels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The frames and `signs_of`, from one search."""
        found, signs = _search(self.finder, pixels)
        if self.kind != "cell":
            return self(pixels), signs
        frame_cells: Callable = (
            cell.frame_cells if self.finder == "learned" else nucleus.frame_cells
        )
        return self._bytes(frame_cells(found, self.size)), signs

    def _bytes(self, frames: tf.Tensor) -> tf.Tensor:
        frames = tf.saturate_cast(tf.round(frames), tf.uint8)
        return tf.ensure_shape(frames, (None, self.size, self.size, 3))


def signs_of(which_finder: str, pixels: tf.Tensor) -> tf.Tensor:
    """`cell.signs`. The thresholds know only the first."""
    return _search(which_finder, pixels)[1]


def _search(which_finder: str, pixels: tf.Tensor) -> tuple[Any, tf.Tensor]:
    if which_finder == "learned":
        found = finder.find_cells(pixels)
        return found, cell.signs(found)
    stained = nucleus.find_cells(pixels)
    return stained, tf.cast(nucleus.shows_cell(pixels, stained), tf.float32) * tf.one_hot(0, 4)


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
