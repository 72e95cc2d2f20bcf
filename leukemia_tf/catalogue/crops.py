"""A part of a file as an image of its own."""

import functools
from typing import NamedTuple

import numpy as np

from leukemia_tf.catalogue.images import UnreadableImage, decode_image

# The share of a single-cell image's side that its cell spans, in the public data sets.
CELL_SHARE = 0.4


class Box(NamedTuple):
    """With `of_cell` it lies tight round a cell, whose surroundings are cut out with it."""

    x0: int
    y0: int
    x1: int
    y1: int
    of_cell: bool = False


def decode_part(data: bytes, name: str, bit_depth: int, box: Box | None) -> np.ndarray:
    if box is None:
        return decode_image(data, name, bit_depth)
    pixels = _field(data, name, bit_depth)
    if box.of_cell:
        if box.x0 >= pixels.shape[1] or box.y0 >= pixels.shape[0]:
            raise UnreadableImage(
                name, f"the box lies outside its {pixels.shape[1]}x{len(pixels)} pixels"
            )
        return crop_cell(pixels, np.minimum(box[:4], pixels.shape[1::-1] * 2))
    width, height = box.x1 - box.x0, box.y1 - box.y0
    left = max(min(box.x0, pixels.shape[1] - width), 0)
    top = max(min(box.y0, pixels.shape[0] - height), 0)
    return np.ascontiguousarray(pixels[top : top + height, left : left + width])


def crop_cell(pixels: np.ndarray, box: np.ndarray) -> np.ndarray:
    """A square round the box, framed like the single-cell data sets.

    What lies beyond the field becomes bare slide: a mirror image would add a second nucleus.
    """
    box = np.asarray(box)
    side = round((box[2:] - box[:2]).max() / CELL_SHARE)
    x, y = (box[:2] + box[2:] - side) // 2
    seen = pixels[max(y, 0) : y + side, max(x, 0) : x + side]
    if seen.shape[:2] == (side, side):
        return seen.copy()
    colours = seen[:: side // 64 + 1, :: side // 64 + 1].reshape(-1, 3)
    is_cut_out = (colours.max(axis=1) <= 10).mean() > 0.3
    bare = 0 if is_cut_out else colours[np.argsort(colours[:, 1])[len(colours) * 9 // 10]]
    crop = np.full((side, side, 3), bare, np.uint8)
    crop[max(-y, 0) :, max(-x, 0) :][: seen.shape[0], : seen.shape[1]] = seen
    return crop


_field = functools.lru_cache(4)(decode_image)
