"""The cell finder's network: an optical density image to a grid of proposals for white cells.

It expects red cells of about RED_CELL pixels, and says by how much they are off.
"""

import keras
from keras import KerasTensor, layers

RED_CELL = 16
STRIDE = 4
SIDE_MULTIPLE = 8
RAYS = 16
# The channels of a proposal. Ray k points k / RAYS of a turn from the x axis toward the y axis.
CENTRE, SMUDGE, OFFSET, LOG_RAYS = 0, 1, slice(2, 4), slice(4, 4 + RAYS)
LOG2_ZOOM, ZOOM_WEIGHT = 4 + RAYS, 5 + RAYS


def finder_network(batch_norm: bool = False) -> keras.Model:
    """With `batch_norm` for training; `folded` then gives the plain network's weights."""

    def convolve(x: KerasTensor, filters: int, size: int = 3, strides: int = 1) -> KerasTensor:
        x = layers.Conv2D(filters, size, strides, "same", use_bias=not batch_norm)(x)
        return layers.ReLU()(layers.BatchNormalization(momentum=0.95)(x) if batch_norm else x)

    density = keras.Input((None, None, 3))
    fine = convolve(convolve(convolve(convolve(density, 16, 3, 2), 16), 32, 3, 2), 32)
    coarse = convolve(fine, 64, 3, 2)
    for _ in range(2):
        coarse = coarse + convolve(convolve(coarse, 64), 64)
    joined = fine + layers.UpSampling2D()(convolve(coarse, 32, 1))
    hidden = convolve(convolve(joined, 32), 48)
    return keras.Model(density, layers.Conv2D(6 + RAYS, 1, dtype="float32")(hidden), name="finder")
