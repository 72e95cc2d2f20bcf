"""Grey, LBP and HOG images as batched layers, in float32 under any dtype policy.

They use plain tensor operations only, so they export to a SavedModel that stock TF Serving runs.
All of them give (batch, height, width): slicing is several times slower with a last axis of one.
"""

import functools
from typing import Any

import keras
import numpy as np
from keras import ops
from skimage import draw

CELL = 8
ORIENTATIONS = 9
# (row, column) of each neighbour in the order of its bit: from the east, anticlockwise.
NEIGHBOURS = ((0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1))
# arctan(rise / run) lies in -90..90 degrees, which meets ten bins of 20: the two half bins at
# its ends are the same orientation.
_SLOTS = ORIENTATIONS + 1


class _Texture(keras.Layer):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return tuple(input_shape[:3])


class GreyImage(_Texture):
    """RGB in 0..255 to whole grey levels, equal to Pillow's `convert("L")`.

    Every step is exact in float32. One level's difference between training and serving would
    flip LBP bits.
    """

    def call(self, frames: Any) -> Any:
        red, green, blue = ops.unstack(ops.round(frames), axis=-1)
        return ops.floor((red * 19595.0 + green * 38470.0 + blue * 7471.0 + 32768.0) * 2.0**-16)


class LbpImage(_Texture):
    """Local binary patterns of whole grey levels, 0..255.

    Bit k is set where neighbour k of `NEIGHBOURS` is brighter than the centre. Beyond the edge
    the image is black.
    """

    def call(self, grey: Any) -> Any:
        _, height, width = grey.shape
        # Arithmetic on bytes is not vectorised, so bits are set in four pixels to a word.
        wide = width + -width % 4
        padded = ops.pad(ops.cast(grey, "uint8"), ((0, 0), (1, 1), (1, 1 + wide - width)))
        centre, *neighbours = (
            padded[:, 1 + row : 1 + row + height, 1 + column : 1 + column + wide]
            for row, column in ((0, 0), *NEIGHBOURS)
        )
        bits = (
            ops.left_shift(ops.view(ops.cast(neighbour > centre, "uint8"), "uint32"), place)
            for place, neighbour in enumerate(neighbours)
        )
        codes = ops.view(functools.reduce(ops.bitwise_or, bits), "uint8")
        return ops.cast(ops.reshape(codes, (-1, height, wide))[:, :, :width], "float32")


class HogImage(_Texture):
    """scikit-image's HOG visualisation of whole grey levels: 9 orientations, 8x8 cells.

    Each cell draws a line for each orientation, as bright as the mean gradient magnitude that
    fell in it. Pixels beyond the last whole cell are black.
    """

    def call(self, grey: Any) -> Any:
        _, height, width = grey.shape
        rows, columns = height // CELL, width // CELL
        rise = ops.pad(grey[:, 2:] - grey[:, :-2], ((0, 0), (1, 1), (0, 0)))
        run = ops.pad(grey[:, :, 2:] - grey[:, :, :-2], ((0, 0), (0, 0), (1, 1)))
        rise, run = (change[:, : rows * CELL, : columns * CELL] for change in (rise, run))

        magnitude = ops.sqrt(rise * rise + run * run)
        # arctan is vectorised and arctan2 is not. The tiny term only keeps a zero run finite.
        angle = ops.arctan(rise / (run + 1e-20))
        slot = ops.cast(angle * (ORIENTATIONS / np.pi) + _SLOTS / 2, "int32")

        count, size = ops.shape(grey)[0], rows * columns * _SLOTS
        cell_row, cell_column = np.indices((rows * CELL, columns * CELL), dtype="int32") // CELL
        place = slot + (cell_row * columns + cell_column) * _SLOTS
        place = place + ops.reshape(ops.arange(count, dtype="int32") * size, (-1, 1, 1))
        sums = ops.segment_sum(ops.ravel(magnitude), ops.ravel(place), count * size)

        cells = ops.matmul(ops.reshape(sums, (-1, _SLOTS)), _lines())
        cells = ops.transpose(ops.reshape(cells, (-1, columns, CELL, CELL)), (0, 2, 1, 3))
        image = ops.reshape(cells, (-1, rows * CELL, columns * CELL))
        return ops.pad(image, ((0, 0), (0, height % CELL), (0, width % CELL)))


def _lines() -> np.ndarray:
    """(slots, pixels of a cell): what a unit of summed magnitude draws."""
    lines = np.zeros((_SLOTS, CELL, CELL), "float32")
    centre, radius = CELL // 2, CELL // 2 - 1
    for slot, line in enumerate(lines):
        angle = np.pi * ((slot - _SLOTS // 2) % ORIENTATIONS + 0.5) / ORIENTATIONS
        down, across = radius * np.cos(angle), radius * np.sin(angle)
        ends = (centre - down, centre + across, centre + down, centre - across)
        line[draw.line(*map(int, ends))] = 1 / CELL**2
    return lines.reshape(_SLOTS, -1)
