"""Drawn slides whose true masks and boxes are known."""

import cv2
import numpy as np

from leukemia_tf.features.masks import Masks

GLASS, RED, CYTOPLASM, NUCLEUS = (240, 232, 225), (205, 150, 150), (175, 170, 215), (85, 40, 140)
# The centres and the radius of a nucleus's lobes, in cell radii.
ROUND, LOBED = ([(0, 0)], 0.7), ([(-0.42, -0.2), (0.42, -0.2), (0, 0.45)], 0.3)


def slide(width=300, height=300, red_cells=(), red_radius=32):
    pixels = np.full((height, width, 3), GLASS, np.uint8)
    for centre in red_cells:
        cv2.circle(pixels, tuple(map(int, centre)), red_radius, RED, -1)
    return pixels


def add_cell(pixels, centre=(150, 150), radius=60, shape=ROUND):
    """Draws a white cell, and returns its masks."""
    rows, columns = np.indices(pixels.shape[:2])
    x, y = (columns - centre[0]) / radius, (rows - centre[1]) / radius
    cell = np.hypot(x, y) <= 1
    nucleus = np.any([np.hypot(x - a, y - b) <= shape[1] for a, b in shape[0]], axis=0)
    pixels[cell], pixels[nucleus] = CYTOPLASM, NUCLEUS
    return Masks(cell, nucleus)


def photographed(pixels, seed=0):
    noise = np.random.default_rng(seed).normal(0, 2, pixels.shape)
    return (cv2.GaussianBlur(pixels, (0, 0), 0.8) + noise).clip(0, 255).astype(np.uint8)


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())
