"""Finds what software drew: a scale bar, an arrow, a caption, or the whole of a mask.

A lens blurs every edge, and a stain gives only some colours. Drawing keeps to neither rule.
"""

import cv2
import numpy as np

FEATURES = 6
_LONGEST_SIDE = 1400
# The range of any colour within 3 x 3 pixels.
_SHARP_FROM = 60
_LEAST_PIXELS = 10
_SQUARE = np.ones((3, 3), np.uint8)


def mark_features(pixels: np.ndarray) -> np.ndarray:
    """uint8: how much is drawn, where, and in what colour, all coarsely. 0 if nothing is."""
    step = -(-max(pixels.shape[:2]) // _LONGEST_SIDE)
    pixels = np.ascontiguousarray(pixels[::step, ::step])
    rows, columns = _drawn(pixels)
    if len(rows) < _LEAST_PIXELS:
        return np.zeros(FEATURES, np.uint8)
    place = 15 * rows.mean() / pixels.shape[0], 15 * columns.mean() / pixels.shape[1]
    colour = pixels[rows, columns].mean(axis=0) // 32
    return np.array([2 * np.log2(len(rows)), *place, *colour], np.uint8)


def is_mask(pixels: np.ndarray) -> bool:
    """Whether the picture is flat patches of grey on black, with none of a camera's noise."""
    rows = pixels[:: max(len(pixels) // 32, 1)]
    if (rows != rows[..., :1]).any() or rows.min() > 0:
        return False
    grey = pixels[..., 0]
    patches = (grey[:, 1:] > 0) & (grey[:, :-1] > 0)
    return bool((patches & (grey[:, 1:] != grey[:, :-1])).sum() <= 0.05 * patches.sum())


def _drawn(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of pixels on a sharp edge that have a colour of ink."""
    ranges = cv2.split(cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, _SQUARE))
    at = np.nonzero(cv2.max(cv2.max(ranges[0], ranges[1]), ranges[2]) >= _SHARP_FROM)
    red, green, blue = colours = pixels[at].T.astype(int)
    high, low = colours.max(axis=0), colours.min(axis=0)
    background = np.percentile(pixels[::8, ::8].min(axis=2), 90)
    black = (high - low < 24) & (high < 112) & (green + 8 > (red + blue) / 2)
    white = (high - low < 24) & (low > background + max(12, (255 - background) / 2))
    coloured = (green > blue + 135) | (green > red + 110) | (red > np.maximum(green, blue) + 100)
    coloured |= (blue > 200) & (np.maximum(red, green) < 30)
    for ink, lowest, highest in ((black, 0, 24), (white, 248, 255)):
        if ink.any():
            ink &= ~_near_fill(cv2.inRange(pixels, (lowest,) * 3, (highest,) * 3))[at]
    drawn = black | white | coloured
    return at[0][drawn], at[1][drawn]


def _near_fill(mask: np.ndarray) -> np.ndarray:
    """The surround of a cut-out cell, and the corners of a turned picture, reach the edge."""
    framed = cv2.copyMakeBorder(mask, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=255)
    cv2.floodFill(framed, None, (0, 0), 1)
    return cv2.dilate(np.uint8(framed == 1), _SQUARE, iterations=4)[1:-1, 1:-1] > 0
