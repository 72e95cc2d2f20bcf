"""A field's magnification, read from its own nuclei and red cells."""

import cv2
import numpy as np

from leukemia_tf.features import masks
from leukemia_tf.features.cytoplasm import STAINED


def weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def nucleus_radius(nuclei: np.ndarray) -> float:
    """The radius of a disc as large as a typical nucleus, or 0. Many platelets do not sway it."""
    areas = np.bincount(masks.split_at_necks(nuclei, 0.5).ravel())[1:]
    return np.sqrt(weighted_median(areas, areas**1.5) / np.pi) if areas.any() else 0


def red_cell_radius(density: np.ndarray, away: np.ndarray) -> float:
    """The radius of the red cells in the region `away` from nuclei, or 0 if there are too few."""
    if not away.any():
        return 0
    green = cv2.GaussianBlur(density[..., 1], (0, 0), 1)
    red = away & (green > max(masks.otsu(green[away][::7].clip(0, 0.5)), 1.5 * STAINED))
    if red.mean() < 0.04:
        return 0
    outlines, _ = cv2.findContours(red.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    areas = np.array([cv2.contourArea(outline) for outline in outlines])
    circles = np.array([np.pi * cv2.minEnclosingCircle(outline)[1] ** 2 for outline in outlines])
    alone = areas[(areas > 0.65 * circles) & (areas < 0.15 * red.size)]
    if alone.sum() > 0.01 * red.size:
        return np.sqrt(weighted_median(alone, alone) / np.pi)
    # All lie in chains one cell wide, where few pixels are deeper than 0.7 of a radius.
    return masks.quantile(masks.distance_from(~red)[red], 0.95) / 0.7
