"""Frames a white cell the same way whatever the lab: centred, alone, and in one stain.

The frame is a fixed number of red cells wide, so the cell's size in it is evidence.
"""

import numpy as np
import tensorflow as tf

from leukemia_tf.framing import finder
from leukemia_tf.framing.finder import Found, swapped
from leukemia_tf.framing.optics import background_of, to_density
from leukemia_tf.framing.windows import standard_stain, window_at

_SIDE_IN_RED_CELLS = 2.9
# Where the red cells mislead or are absent, the cell still fills between these shares of the side.
_LEAST_FILL, _MOST_FILL = 0.3, 0.85
# In red cells.
_USUAL_CELL, _USUAL_CROP = 1.7, 3.8
# A density, and a share of the slide.
_STAINED_FROM, _FEWEST_RED_CELLS = 0.17, 0.1
FIELD_FROM_RED_CELLS, MOST_TILES = 9.0, 8
# The places in `signs`.
SHOWS_CELL, EXTENT, OFFSET, SMUDGED = range(4)


def signs(found: Found) -> tf.Tensor:
    """Whether there is a white cell; the image's side in red cells; the central cell's distance
    from the middle, as a share of that side; and whether that cell is smudged."""
    shape = swapped(tf.shape(found.image)[:2])
    central = tf.argsort(-finder.centrality(found))[:1]
    offset = tf.norm(tf.gather(found.cells.centres, central) - shape / 2) / tf.reduce_max(shape)
    smudged = tf.reduce_any(tf.gather(found.cells.smudged, central) >= finder.SMUDGED_FROM)
    extent = tf.reduce_max(shape) / found.red_cell
    return tf.stack(
        [tf.cast(tf.size(central), tf.float32), extent, offset, tf.cast(smudged, tf.float32)]
    )


def frame_cells(found: Found, size: int) -> tf.Tensor:
    """(cells, size, size, 3) float32: the central cell, or in a field the clearest ones."""
    image, red_cell, cells = found
    shape = swapped(tf.shape(image)[:2])
    is_field = tf.reduce_max(shape) > FIELD_FROM_RED_CELLS * red_cell
    central = tf.argsort(-finder.centrality(found))[:1]
    chosen = tf.cond(
        is_field, lambda: tf.range(tf.minimum(tf.size(cells.scores), MOST_TILES)), lambda: central
    )
    # Without a cell, whatever lies in the middle is shown: a platelet, for one.
    rows = tf.concat([tf.gather(cells.centres, chosen), tf.gather(cells.rays, chosen)], 1)
    middle = tf.concat([shape / 2, tf.fill([len(finder.ANGLES)], 0.8 * red_cell)], 0)
    rows = tf.concat([rows, middle[None]], 0)[: tf.maximum(tf.size(chosen), 1)]
    step = tf.reduce_max(tf.shape(image)[:2]) // 40 + 1
    sample = tf.ensure_shape(tf.cast(image[::step, ::step], tf.float32), (None, None, 3))
    background = background_of(sample)
    # Without red cells the magnification is a guess, half from the cell and half from its crop.
    width = 2 * tf.reduce_mean(rows[0, 2:])
    guess = tf.sqrt(width / _USUAL_CELL * tf.reduce_max(shape) / _USUAL_CROP)
    stained = to_density(sample, background)[..., 1] > _STAINED_FROM
    is_bare = _share_beyond(stained, rows[0] / tf.cast(step, tf.float32)) < _FEWEST_RED_CELLS
    red_cell = tf.where(is_bare & ~is_field & (tf.size(chosen) > 0), guess, red_cell)
    return tf.map_fn(lambda row: _frame(image, background, red_cell, row[:2], row[2:], size), rows)


def _share_beyond(mask: tf.Tensor, cell: tf.Tensor) -> tf.Tensor:
    """Of the places outside a cell, given as its centre and rays."""
    y, x = (tf.cast(tf.range(tf.shape(mask)[axis]), tf.float32) for axis in (0, 1))
    beyond = (x - cell[0]) ** 2 + (y[:, None] - cell[1]) ** 2 > (
        1.2 * tf.reduce_mean(cell[2:])
    ) ** 2
    return tf.math.count_nonzero(mask & beyond) / (tf.math.count_nonzero(beyond) + 1)


def _frame(
    image: tf.Tensor,
    background: tf.Tensor,
    red_cell: tf.Tensor,
    centre: tf.Tensor,
    rays: tf.Tensor,
    size: int,
) -> tf.Tensor:
    width = 2 * tf.reduce_mean(rays)
    side = tf.clip_by_value(_SIDE_IN_RED_CELLS * red_cell, width / _MOST_FILL, width / _LEAST_FILL)
    # Only the part near the cell is converted, which in a large field is most of the work.
    corner = tf.cast(
        tf.clip_by_value(
            swapped(centre) - 0.52 * side, 0, tf.cast(tf.shape(image)[:2] - 1, tf.float32)
        ),
        tf.int32,
    )
    end = corner + tf.cast(1.04 * side, tf.int32) + 2
    part = image[corner[0] : end[0], corner[1] : end[1]]
    window = window_at(
        part, swapped(centre) - tf.cast(corner, tf.float32), side, background, size, "triangle"
    )
    density = to_density(window, background)

    y, x = (np.mgrid[:size, :size] + 0.5) / size - 0.5
    turns = np.abs((np.arctan2(y, x)[..., None] - finder.ANGLES + np.pi) % (2 * np.pi) - np.pi)
    between = np.float32(np.clip(1 - turns / finder.ANGLES[1], 0, 1))
    beyond = np.float32(np.hypot(y, x)) - tf.linalg.matvec(between, rays) / side
    inside = tf.cast(beyond < 0, tf.float32)
    # The darker half of the cell's range stands for its nucleus.
    green = density[..., 1] * inside
    nucleus = (tf.nn.relu(green - 0.55 * tf.reduce_max(green)) + 1e-9)[..., None]
    colour = tf.reduce_sum(density * nucleus, (0, 1)) / tf.reduce_sum(nucleus)
    return standard_stain(density * tf.sigmoid((0.05 - beyond) / 0.012)[..., None], colour)
