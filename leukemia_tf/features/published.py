"""The two papers' segmenters. docs/interpretable.md lists our choices where they are silent."""

import cv2
import numpy as np
from scipy.special import entr
from skimage.filters import threshold_multiotsu

from leukemia_tf.features import masks
from leukemia_tf.features.masks import Failure, Masks, SegmentationError


def multiotsu(pixels: np.ndarray) -> Masks:
    """Dasariraju et al. 2020, whose lengths are for 400 x 400 pixels."""
    scale = np.sqrt(pixels[..., 0].size) / 400
    blueness = 255 - cv2.cvtColor(pixels, cv2.COLOR_RGB2LAB)[..., 2]
    stained = masks.closed(blueness > _multiotsu(blueness, classes=4)[1], 3 * scale)
    cell = masks.central_object(masks.without_specks(stained, 2000 * scale**2))
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    return Masks(cell, cell & masks.central_object(grey <= _multiotsu(grey, classes=3)[0]))


def _multiotsu(channel: np.ndarray, classes: int) -> np.ndarray:
    if np.count_nonzero(np.bincount(channel.ravel())) < classes:
        raise SegmentationError(Failure.NO_NUCLEUS)
    return threshold_multiotsu(channel, classes)


def entropy(pixels: np.ndarray) -> Masks:
    """The GLCM paper's, whose lengths are for 257 x 257 pixels.

    It finds the cell only. The nucleus here is the darker of the cell's two Otsu classes.
    """
    low, high = np.percentile(pixels, [1, 99], axis=(0, 1))
    stretched = ((pixels - low) * (255 / np.maximum(high - low, 1))).clip(0, 255).astype(np.uint8)
    hue = cv2.medianBlur(cv2.cvtColor(stretched, cv2.COLOR_RGB2HSV_FULL)[..., 0].copy(), 5)
    above = hue > local_entropy_threshold(hue)
    # Hue is an angle, so the cell may lie on either side: it is the side that fills the middle.
    height, width = hue.shape
    middle = above[2 * height // 5 : 3 * height // 5 + 1, 2 * width // 5 : 3 * width // 5 + 1]
    cell = masks.without_specks(above == (middle.mean() >= 0.5), 125 * hue.size / 257**2)
    if not cell.any():
        raise SegmentationError(Failure.NO_CELL)
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    return Masks(cell, cell & (grey < masks.otsu(grey[cell])))


def local_entropy_threshold(channel: np.ndarray) -> int:
    """Pal and Pal's threshold of a uint8 channel.

    A threshold cuts the matrix of right and lower neighbours' levels into quadrants. The best one
    has the most entropy in the two whose pairs stay on one side of it.
    """
    first = np.concatenate([channel[:, :-1].ravel(), channel[:-1].ravel()]).astype(np.intp)
    second = np.concatenate([channel[:, 1:].ravel(), channel[1:].ravel()])
    counts = np.bincount(first * 256 + second, minlength=256**2).reshape(256, 256)

    def growing_quadrant(matrix: np.ndarray) -> np.ndarray:
        total = np.maximum(matrix.cumsum(0).cumsum(1).diagonal(), 1)
        return entr(matrix).cumsum(0).cumsum(1).diagonal() / total + np.log(total)

    below, above = growing_quadrant(counts), growing_quadrant(counts[::-1, ::-1])[::-1]
    return int((below[:-1] + above[1:]).argmax())
