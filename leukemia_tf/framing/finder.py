"""The one finder of white cells, in a crop or a field. Counting, framing and checking all ask it.

It first reads the magnification off the red cells, and then looks at the size it was trained for.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from leukemia_tf.framing.optics import background_of, to_density
from leukemia_tf.framing.windows import white_for_black
from leukemia_tf.models import finder
from leukemia_tf.storage import SHIPPED

ANGLES = 2 * np.pi * np.arange(finder.RAYS, dtype=np.float32) / finder.RAYS
SMUDGED_FROM, _FOUND_FROM = 0.7, 0.3
# Sides of a look, in the network's pixels: at the magnification, and at the cells.
_GLANCE, WIDEST_LOOK = 160, 512
_MOST_GLANCES, _CLOSE_ENOUGH = 4, 0.3
_MOST_CELLS = 2000


class Cells(NamedTuple):
    """Centres as (x, y), and the distances to the outline along ANGLES, in the image's pixels."""

    centres: tf.Tensor
    rays: tf.Tensor
    scores: tf.Tensor
    smudged: tf.Tensor


class Found(NamedTuple):
    """`image` has a bright ground, and `red_cell` is the width of one in its pixels."""

    image: tf.Tensor
    red_cell: tf.Tensor
    cells: Cells


def find_cells(pixels: tf.Tensor) -> Found:
    """In (height, width, 3) uint8. Of a wide field, only the middle is searched."""
    image = tf.ensure_shape(white_for_black(_brightened(pixels)), (None, None, 3))
    longest = tf.cast(tf.reduce_max(tf.shape(image)[:2]), tf.float32)

    def glance(red_cell: tf.Tensor, octaves: tf.Tensor, _: tf.Tensor) -> list[tf.Tensor]:
        red_cell = tf.clip_by_value(red_cell * 2**octaves, 4.0, tf.maximum(longest, 4.0))
        grid = _look(image, red_cell, _GLANCE)
        return [red_cell, _octaves(grid), grid]

    start = tf.minimum(longest / 5, 160.0), tf.constant(0.0), tf.zeros((0, 0, 6 + finder.RAYS))
    red_cell, octaves, grid = tf.while_loop(
        lambda _, octaves, grid: (tf.abs(octaves) > _CLOSE_ENOUGH) | tf.equal(tf.size(grid), 0),
        glance,
        list(start),
        [tf.TensorShape([]), tf.TensorShape([]), tf.TensorShape([None, None, 6 + finder.RAYS])],
        maximum_iterations=_MOST_GLANCES,
    )
    refined = red_cell * 2 ** tf.clip_by_value(octaves, -0.5, 0.5)
    saw_all = longest * finder.RED_CELL / red_cell <= _GLANCE
    grid, red_cell = tf.cond(
        saw_all, lambda: (grid, red_cell), lambda: (_look(image, refined, WIDEST_LOOK), refined)
    )
    cells = _cells(grid, *_middle(image, red_cell, WIDEST_LOOK))
    return Found(image, red_cell * 2 ** tf.clip_by_value(_octaves(grid), -0.5, 0.5), cells)


def swapped(pairs: tf.Tensor) -> tf.Tensor:
    """(row, column) as (x, y), or back."""
    return tf.reverse(tf.cast(pairs, tf.float32), [-1])


def cells_at(image: tf.Tensor, red_cell: tf.Tensor) -> Cells:
    """For a part of a field whose magnification is known."""
    return _cells(
        _look(image, red_cell, 2 * WIDEST_LOOK), *_middle(image, red_cell, 2 * WIDEST_LOOK)
    )


def centrality(found: Found) -> tf.Tensor:
    """Highest for the cell that a crop is meant to show."""
    middle = swapped(tf.shape(found.image)[:2]) / 2
    return found.cells.scores - tf.norm(found.cells.centres - middle, axis=1) / found.red_cell


@functools.cache
def _network() -> Callable[[tf.Tensor], tf.Tensor]:
    """With its weights as constants, so that tf.data and a SavedModel can hold it."""
    with tf.init_scope(), np.load(SHIPPED / "finder.npz") as stored:
        policy = keras.config.dtype_policy()
        keras.config.set_dtype_policy("float32")
        network, weights = finder.finder_network(), list(stored.values())
        keras.config.set_dtype_policy(policy)
    return tf.function(
        lambda density: network.stateless_call(list(map(tf.constant, weights)), [], density[None])[
            0
        ][0],
        [tf.TensorSpec((None, None, 3))],
        autograph=False,
    )


def _brightened(pixels: tf.Tensor) -> tf.Tensor:
    """Cells that were cut out onto black (C-NMC) are so dark that they would pass for dye."""
    step = tf.reduce_max(tf.shape(pixels)[:2]) // 32 + 1
    peaks = tf.cast(tf.reduce_max(pixels[::step, ::step], -1), tf.float32)
    lit = tf.reduce_mean(tf.cast(peaks >= 6, tf.float32))
    gain = tf.clip_by_value(190 * lit / (tf.reduce_mean(peaks) + 1e-6), 1.0, 2.5)
    return tf.cond(
        lit < 0.5,
        lambda: tf.saturate_cast(tf.cast(pixels, tf.float32) * gain, tf.uint8),
        lambda: pixels,
    )


def _middle(image: tf.Tensor, red_cell: tf.Tensor, side: int) -> tuple[tf.Tensor, tf.Tensor]:
    """The corner and the extent, rows first, of the part that gives the network `side`."""
    shape = tf.shape(image)[:2]
    extent = tf.minimum(shape, tf.cast(tf.math.ceil(side * red_cell / finder.RED_CELL), tf.int32))
    return (shape - extent) // 2, extent


def _look(image: tf.Tensor, red_cell: tf.Tensor, side: int) -> tf.Tensor:
    corner, extent = _middle(image, red_cell, side)
    part = tf.slice(image, tf.concat([corner, [0]], 0), tf.concat([extent, [3]], 0))
    steps = tf.round(
        tf.cast(extent, tf.float32) * finder.RED_CELL / red_cell / finder.SIDE_MULTIPLE
    )
    size = tf.maximum(tf.cast(steps, tf.int32), 1) * finder.SIDE_MULTIPLE
    view = tf.cond(
        red_cell > 1.5 * finder.RED_CELL,
        lambda: tf.image.resize(part, size, "area"),
        lambda: tf.image.resize(part, size),
    )
    view = tf.ensure_shape(view, (None, None, 3))
    return _network()(to_density(view, background_of(view[::3, ::3])))


def _octaves(grid: tf.Tensor) -> tf.Tensor:
    votes = tf.nn.softmax(tf.reshape(grid[..., finder.ZOOM_WEIGHT], [-1]))
    return tf.reduce_sum(votes * tf.reshape(grid[..., finder.LOG2_ZOOM], [-1]))


def _cells(grid: tf.Tensor, corner: tf.Tensor, extent: tf.Tensor) -> Cells:
    chances = tf.sigmoid(grid[..., finder.CENTRE])
    places = tf.where(chances >= _FOUND_FROM)
    proposals, scores = tf.gather_nd(grid, places), tf.gather_nd(chances, places)
    step = swapped(extent / tf.shape(grid)[:2])
    centres = (swapped(places) + 0.5 + proposals[:, finder.OFFSET]) * step
    centres += swapped(corner)
    stretch = tf.norm(np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]) * step, axis=1)
    rays = tf.exp(proposals[:, finder.LOG_RAYS]) * stretch * finder.RED_CELL / finder.STRIDE
    radii = tf.reduce_mean(rays, 1, keepdims=True)
    boxes = tf.concat([centres - radii, centres + radii], 1)
    kept = tf.image.non_max_suppression(boxes, scores, _MOST_CELLS, 0.3)
    smudged = tf.sigmoid(proposals[:, finder.SMUDGE])
    return Cells(*(tf.gather(part, kept) for part in (centres, rays, scores, smudged)))
