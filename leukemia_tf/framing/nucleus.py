"""The framing of `--finder=thresholds`, on the nucleus's stain. Runs of format 1 need it."""

from typing import NamedTuple

import tensorflow as tf

from leukemia_tf.framing.optics import background_of, to_density
from leukemia_tf.framing.windows import standard_stain, white_for_black, window_at

# The frame's side, in radii of gyration of the nucleus. A cell spans about 3.5 of them.
_SIDE_IN_RADII = 5.0
# Platelets have no nucleus to go by; this keeps them small rather than blowing them up.
_SMALLEST_SIDE_SHARE, _SMALLEST_SIDE_PIXELS, _SMALLEST_SIDE_IN_FIELD = 0.42, 150.0, 32.0
# Nuclei absorb red and green; red cells absorb green and blue.
_NUCLEUS_CONTRAST = (1.0, 1.0, -0.6)
_CROP_MAP, _FIELD_MAP = 64, 256
_FIELD_PIXELS, MOST_TILES = 600, 8


class Found(NamedTuple):
    """An image on a bright field, its `_stain_map`, and a row of `_describe` for each cell."""

    image: tf.Tensor
    background: tf.Tensor
    density: tf.Tensor
    cells: tf.Tensor


def find_cells(pixels: tf.Tensor) -> Found:
    """The cells of a (height, width, 3) uint8 image.

    An image of 600 px or more whose nucleus is small in it is a field, and gives its most strongly
    stained cells. Any other gives the one nearest its centre.
    """
    image = white_for_black(pixels)
    background, density = _stain_map(image, _CROP_MAP)
    return Found(image, background, density, _cells(image, density))


def frame_cells(found: Found, size: int) -> tf.Tensor:
    """(cells, size, size, 3) float32 in 0..255."""

    def frame(cell: tf.Tensor) -> tf.Tensor:
        window = window_at(found.image, cell[:2], cell[2], found.background, size, "keyscubic")
        return standard_stain(to_density(window, found.background), cell[3:])

    return tf.map_fn(frame, found.cells)


def shows_cell(pixels: tf.Tensor, found: Found | None = None) -> tf.Tensor:
    """Whether the image shows a compact, purple nucleus on a bright field, in any stain."""
    image, background, density, cells = found or find_cells(pixels)
    _, _, side, red, green, blue = tf.unstack(cells[0])
    clear = tf.cast(tf.reduce_max(tf.abs(density), -1) < 0.15, tf.float32)
    # Something that fills the whole image has a radius of gyration of 0.41 of its side.
    compact = side / _SIDE_IN_RADII < 0.36 * _longest(image)
    purple = (green > 0.25) & (blue < 0.85 * green) & (0.2 * green < red) & (red < 1.15 * green)
    return compact & purple & (background[1] > 90) & (tf.reduce_mean(clear) > 0.08)


def _longest(image: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.reduce_max(tf.shape(image)[:2]), tf.float32)


def _cells(image: tf.Tensor, density: tf.Tensor) -> tf.Tensor:
    """A row of `_describe` for each cell to frame."""
    longest = _longest(image)
    central = _describe(_nucleus(_stain(density), _centre_weights(density)), density, longest)
    is_field = (longest >= _FIELD_PIXELS) & (central[2] < 0.5 * longest)
    cells = tf.cond(is_field, lambda: _field_cells(image, longest), lambda: central[None])
    shortest = tf.cast(tf.reduce_min(tf.shape(image)[:2]), tf.float32)
    smallest = tf.minimum(_SMALLEST_SIDE_SHARE * shortest, _SMALLEST_SIDE_PIXELS)
    sides = tf.maximum(cells[:, 2:3], tf.where(is_field, _SMALLEST_SIDE_IN_FIELD, smallest))
    return tf.concat([cells[:, :2], sides, cells[:, 3:]], 1)


def _stain_map(image: tf.Tensor, side: int) -> tuple[tf.Tensor, tf.Tensor]:
    """The background colour, and optical density on a grid whose longer side is `side`."""
    shape = tf.cast(tf.shape(image)[:2], tf.float32)
    grid = tf.maximum(tf.cast(tf.round(shape * side / tf.reduce_max(shape)), tf.int32), 1)
    small = tf.image.resize(image, grid, method="area")
    background = background_of(small)
    return background, to_density(small, background)


def _stain(density: tf.Tensor) -> tf.Tensor:
    return _smooth(tf.reduce_sum(density * _NUCLEUS_CONTRAST, -1), 3)


def _bands(grid: tf.Tensor, width: int) -> list[tf.Tensor]:
    """Matrices that sum `width` neighbouring rows, and columns. Pooling one channel is slower."""
    squares = (tf.ones((side, side), grid.dtype) for side in tf.unstack(tf.shape(grid), 2))
    return [
        tf.linalg.band_part(square, *[tf.minimum(width // 2, tf.shape(square)[0])] * 2)
        for square in squares
    ]


def _smooth(grid: tf.Tensor, width: int) -> tf.Tensor:
    # Doubles, which no device multiplies at a lower precision.
    grid = tf.cast(grid, tf.float64)
    rows, columns = _bands(grid, width)
    counts = tf.reduce_sum(rows, 1)[:, None] * tf.reduce_sum(columns, 0)
    return tf.cast(rows @ grid @ columns / counts, tf.float32)


def _positions(grid: tf.Tensor) -> tf.Tensor:
    """(rows, columns, 2) centres of the grid's squares, y then x."""
    axes = [tf.range(tf.cast(tf.shape(grid)[axis], tf.float32)) + 0.5 for axis in (0, 1)]
    return tf.stack(tf.meshgrid(*axes, indexing="ij"), -1)


def _centre_weights(grid: tf.Tensor) -> tf.Tensor:
    offsets = _positions(grid) / tf.cast(tf.shape(grid)[:2], tf.float32) - 0.5
    return tf.exp(-tf.reduce_sum(offsets**2, -1) / (2 * 0.25**2))


def _dilate(mask: tf.Tensor, width: int) -> tf.Tensor:
    rows, columns = _bands(mask, width)
    return tf.sign(rows @ mask @ columns)


def _nucleus(stain: tf.Tensor, preference: tf.Tensor) -> tf.Tensor:
    """Weights, 0 to 1, of the stained region around the best spot; near lobes are joined."""
    # Judged on a wider neighbourhood, so that a speck of dye does not set the level.
    bulk = _smooth(stain, 3)
    spot = tf.argmax(tf.reshape(tf.where(preference > 0, bulk * preference, -1e3), [-1]))
    seed = tf.reshape(tf.one_hot(spot, tf.size(stain)), tf.shape(stain))
    # A ramp, not a cut: where cytoplasm is nearly as dark, a cut makes the size jump.
    share = stain / tf.maximum(tf.reduce_sum(bulk * seed), 1e-3)
    weights = tf.maximum(tf.clip_by_value((share - 0.4) / 0.4, 0.0, 1.0), seed)
    stained = tf.sign(weights)
    grown, _ = tf.while_loop(
        lambda now, before: tf.reduce_sum(now) > tf.reduce_sum(before),
        lambda now, _: (_dilate(now, 7) * stained, now),
        (seed, tf.zeros_like(seed)),
        shape_invariants=(tf.TensorShape([None, None]),) * 2,
    )
    return grown * weights


def _describe(nucleus: tf.Tensor, density: tf.Tensor, longest: tf.Tensor) -> tf.Tensor:
    """Six numbers: the frame's centre (y, x) and side in image pixels, and the mean density."""
    weights = (nucleus / tf.reduce_sum(nucleus))[..., None]
    positions = _positions(nucleus) * longest / _longest(nucleus)
    centre = tf.reduce_sum(weights * positions, (0, 1))
    radius = tf.sqrt(tf.reduce_sum(weights * (positions - centre) ** 2))
    colour = tf.reduce_sum(weights * density, (0, 1))
    return tf.ensure_shape(tf.concat([centre, [_SIDE_IN_RADII * radius], colour], 0), [6])


def _field_cells(image: tf.Tensor, longest: tf.Tensor) -> tf.Tensor:
    """`_describe` for up to MOST_TILES nuclei, the most stained first."""
    _, density = _stain_map(image, _FIELD_MAP)
    stain = _stain(density)
    # Smoothing further makes platelets and specks of dye lose to nuclei.
    bulk = _smooth(stain, 5)
    candidates = tf.cast(
        bulk >= tf.minimum(0.7 * tf.reduce_max(bulk), tf.reduce_max(bulk)), "float32"
    )

    def add_cell(cells: tf.Tensor, left: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        nucleus = _nucleus(stain, left)
        cell = _describe(nucleus, density, longest)
        return tf.concat([cells, cell[None]], 0), left * (1 - _dilate(tf.sign(nucleus), 5))

    cells, _ = tf.while_loop(
        lambda _, left: tf.reduce_any(left > 0),
        add_cell,
        (tf.zeros((0, 6)), candidates),
        shape_invariants=(tf.TensorShape([None, 6]), tf.TensorShape([None, None])),
        maximum_iterations=MOST_TILES,
    )
    return cells
