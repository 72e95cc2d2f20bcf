"""Averages a classifier's answer over turned and mirrored views: a cell has no upright."""

import keras
from keras import KerasTensor, ops


class View(keras.layers.Layer):
    """One of the eight symmetries of a square. Each bit of `index` is a reflection."""

    # Neighbours in this order differ most, so that few views already cover much.
    ORDER = (0b000, 0b011, 0b101, 0b110, 0b001, 0b010, 0b100, 0b111)

    def __init__(self, index: int) -> None:
        super().__init__()
        self.index = index

    def call(self, frames: KerasTensor) -> KerasTensor:
        if self.index & 0b001:
            frames = ops.flip(frames, 1)
        if self.index & 0b010:
            frames = ops.flip(frames, 2)
        return ops.transpose(frames, (0, 2, 1, 3)) if self.index & 0b100 else frames


def with_views(network: keras.Model, views: int) -> keras.Model:
    """`network` with its logits and embedding averaged over `views` views."""
    if views == 1:
        return network
    frames = keras.Input(network.input_shape[1:], name="frames")
    outputs = network(ops.concatenate([View(index)(frames) for index in View.ORDER[:views]]))
    averaged = {
        name: ops.mean(ops.reshape(value, (views, -1, value.shape[-1])), 0)
        for name, value in outputs.items()
    }
    return keras.Model(frames, averaged, name="views")
