"""The white cells of a whole microscope field, at any magnification."""

import dataclasses
import functools
import itertools
from collections.abc import Callable

import cv2
import numpy as np
import tensorflow as tf

from leukemia_tf.framing import finder
from leukemia_tf.models.finder import RED_CELL

SMUDGED, CUT = "smudged", "cut"
# A cell of which less than this share is in view cannot be classified.
_LEAST_IN_VIEW = 0.6
# In red cells: the side of the parts in which a large field is searched, and their overlap.
_PART, _OVERLAP = 56, 3
_DIRECTIONS = np.column_stack([np.cos(finder.ANGLES), np.sin(finder.ANGLES)])
_DISC = np.concatenate([0.25 * _DIRECTIONS, 0.5 * _DIRECTIONS])
# Scores from which a proposal counts whatever its colour, and where there is none such.
_SURE_FROM, _ALONE_FROM = 0.5, 0.4
_IMAGE = tf.TensorSpec((None, None, 3), tf.uint8)


@dataclasses.dataclass(frozen=True)
class FieldCells:
    """Top to bottom. `set_aside` is SMUDGED or CUT for a cell that is not counted, and else ""."""

    boxes: np.ndarray
    outlines: np.ndarray
    set_aside: np.ndarray


def find_white_cells(pixels: np.ndarray) -> np.ndarray:
    """The (n, 4) boxes x0, y0, x1, y1 of the countable white cells in uint8 RGB, top to bottom."""
    cells = search_field(pixels)
    return cells.boxes[cells.set_aside == ""]


def search_field(pixels: np.ndarray) -> FieldCells:
    found = _graphs()[0](pixels)
    red_cell, cells = float(found.red_cell), [np.asarray(part) for part in found.cells]
    if max(pixels.shape) > 0.7 * red_cell * finder.WIDEST_LOOK / RED_CELL:
        cells = _in_parts(found.image.numpy(), red_cell)
    kept = _credible(pixels, *cells[:3])
    centres, rays, _, smudged = (part[kept] for part in cells)
    outlines = centres[:, None] + rays[..., None] * _DIRECTIONS
    seen = outlines.clip(0, pixels.shape[1::-1])
    # A little beyond the outline, as people draw boxes.
    margin = 0.06 * rays.mean(axis=1, keepdims=True)
    boxes = np.hstack([seen.min(axis=1) - margin, seen.max(axis=1) + margin]).round()
    boxes = boxes.clip(0, pixels.shape[1::-1] * 2).astype(int)
    is_cut = _areas(seen) < _LEAST_IN_VIEW * _areas(outlines)
    set_aside = np.select([is_cut, smudged >= finder.SMUDGED_FROM], [CUT, SMUDGED], "")
    order = np.lexsort((boxes[:, 0], boxes[:, 1]))
    order = order[(boxes[order, 2:] > boxes[order, :2]).all(axis=1)]
    return FieldCells(boxes[order], outlines[order], set_aside[order])


def central_outline(pixels: np.ndarray) -> np.ndarray | None:
    """The (points, 2) outline x, y of the cell that a crop is meant to show, if it has one."""
    found = _graphs()[0](pixels)
    if not len(found.cells.scores):
        return None
    best = int(np.argmax(finder.centrality(found)))
    return found.cells.centres.numpy()[best] + found.cells.rays.numpy()[best, :, None] * _DIRECTIONS


@functools.cache
def _graphs() -> tuple[Callable, Callable]:
    return (
        tf.function(finder.find_cells, [_IMAGE], autograph=False),
        tf.function(finder.cells_at, [_IMAGE, tf.TensorSpec(())], autograph=False),
    )


def _in_parts(image: np.ndarray, red_cell: float) -> list[np.ndarray]:
    """Each part gives the cells whose centres lie in it, and sees beyond itself."""
    counts = [int(np.ceil(side / (_PART * red_cell))) for side in image.shape[:2]]
    rows, columns = (
        np.linspace(0, side, n + 1).astype(int)
        for side, n in zip(image.shape, counts, strict=False)
    )
    margin, parts = int(_OVERLAP * red_cell), []
    for (top, bottom), (left, right) in itertools.product(
        *map(itertools.pairwise, (rows, columns))
    ):
        y, x = max(top - margin, 0), max(left - margin, 0)
        cells = _graphs()[1](image[y : bottom + margin, x : right + margin], np.float32(red_cell))
        centres, *rest = (np.asarray(part) for part in cells)
        centres = centres + np.array([x, y])
        # With some slack, so that no cell on a seam is lost; twins are dropped below.
        own = (np.abs(centres - centres.clip((left, top), (right, bottom))) < red_cell / 4).all(
            axis=1
        )
        parts.append([part[own] for part in (centres, *rest)])
    centres, rays, scores, smudged = map(np.concatenate, zip(*parts, strict=True))
    radii = rays.mean(axis=1, keepdims=True)
    boxes = np.float32(np.hstack([centres - radii, centres + radii]))
    kept = tf.image.non_max_suppression(boxes, scores, len(scores), 0.3).numpy()
    return [part[kept] for part in (centres, rays, scores, smudged)]


def _credible(
    pixels: np.ndarray, centres: np.ndarray, rays: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    """The network allows for any stain, and a field has only one. So a doubtful proposal counts
    if it is like the field's sure ones in size, and nearer to them in colour than to red cells."""
    sure, radii = scores >= _SURE_FROM, rays.mean(axis=1)
    if sure.all() or not sure.any():
        return sure | (scores >= _ALONE_FROM)
    points = centres[:, None] + _DISC * radii[:, None, None]
    x, y = np.moveaxis(points.astype(int).clip(0, np.subtract(pixels.shape[1::-1], 1)), 2, 0)
    step = max(pixels.shape) // 128 + 1
    sample, taken = pixels[::step, ::step], np.zeros(pixels[::step, ::step].shape[:2], np.uint8)
    for centre, radius in zip(centres[sure] / step, radii[sure] / step, strict=True):
        cv2.circle(taken, centre.astype(int).tolist(), int(1.2 * radius) + 1, 1, -1)
    if taken.all():
        return sure
    around = sample[taken == 0]
    shades = np.quantile(around[:, 1], [0.03, 0.2])
    red = np.median(around[(shades[0] <= around[:, 1]) & (around[:, 1] <= shades[1])], axis=0)
    colours = np.median(pixels[y, x], axis=1) - red
    white = np.median(colours[sure], axis=0)
    return sure | (colours @ white > 0.55 * white @ white) & (radii > 0.6 * np.median(radii[sure]))


def _areas(outlines: np.ndarray) -> np.ndarray:
    x, y = outlines[..., 0], outlines[..., 1]
    return np.abs((x * np.roll(y, 1, axis=1) - y * np.roll(x, 1, axis=1)).sum(axis=1)) / 2
