"""Averages a classifier's answer over turned and mirrored views: a cell has no upright."""

from typing import Any

import keras
import tensorflow as tf

# Each bit is a reflection. Neighbours in this order differ most, so that few views cover much.
_ORDER = (0b000, 0b011, 0b101, 0b110, 0b001, 0b010, 0b100, 0b111)


def _view(frames: tf.Tensor, index: int) -> tf.Tensor:
    if axes := [axis for axis in (1, 2) if index & axis]:
        frames = tf.reverse(frames, axes)
    return tf.transpose(frames, (0, 2, 1, 3)) if index & 0b100 else frames


class Views(keras.Layer):
    def __init__(self, network: keras.Model, views: int, below: float) -> None:
        super().__init__()
        self.network, self.views, self.below = network, views, below
        self.built = True

    def call(self, frames: tf.Tensor) -> dict[str, tf.Tensor]:
        if self.below == 1:
            sums = self._summed(frames, _ORDER[: self.views])
            return {name: total / self.views for name, total in sums.items()}
        first = self.network(frames)
        leading = tf.nn.softmax(tf.math.top_k(first["logits"], 2).values)[:, 0]
        doubtful = tf.where(leading < self.below)

        def with_the_others() -> dict[str, tf.Tensor]:
            sums = self._summed(tf.gather_nd(frames, doubtful), _ORDER[1 : self.views])
            return {
                name: tf.tensor_scatter_nd_update(
                    value, doubtful, (tf.gather_nd(value, doubtful) + sums[name]) / self.views
                )
                for name, value in first.items()
            }

        # oneDNN's convolutions fail on an empty batch.
        return tf.cond(tf.size(doubtful) > 0, with_the_others, lambda: dict(first))

    def _summed(self, frames: tf.Tensor, views: tuple[int, ...]) -> dict[str, tf.Tensor]:
        outputs = self.network(tf.concat([_view(frames, index) for index in views], 0))
        return {name: tf.add_n(tf.split(value, len(views))) for name, value in outputs.items()}

    def compute_output_spec(self, frames: Any) -> Any:
        return self.network.compute_output_spec(frames)


def with_views(network: keras.Model, views: int, below: float = 1.0) -> keras.Model:
    """`network` with its outputs averaged over `views` views.

    A frame gets only one if that gives its class a share of `below` against the runner-up.
    """
    if views == 1:
        return network
    frames = keras.Input(network.input_shape[1:], name="frames")
    return keras.Model(frames, Views(network, views, below)(frames), name="views")
