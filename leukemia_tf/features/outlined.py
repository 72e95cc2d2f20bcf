"""The default segmenter: the finder's outline, refined on the image's own colours."""

import contextlib

import cv2
import numpy as np

from leukemia_tf.features import adaptive, masks, stain
from leukemia_tf.features.cytoplasm import cell_outline
from leukemia_tf.features.fields import central_outline
from leukemia_tf.features.masks import Masks

# The cell is analysed at this width, in a window of this many widths.
_WIDTH, _WINDOW = 70, 2.4
_AGREED = 0.9


def segment(pixels: np.ndarray) -> Masks | None:
    """None if the finder sees no white cell, or the cell is already cut out."""
    if stain.is_cut_out(pixels) or (outline := central_outline(pixels)) is None:
        return None
    with contextlib.suppress(masks.SegmentationError):
        by_stain, inside = adaptive.segment(pixels), masks.polygon(outline - 0.5, pixels.shape[:2])
        # Where the stain's thresholds hold, they follow the edge a little more closely.
        if 2 * (by_stain.cell & inside).sum() >= _AGREED * (by_stain.cell.sum() + inside.sum()):
            return by_stain
    width = np.ptp(outline, axis=0).mean()
    start, end = (
        (outline.mean(axis=0) + side * _WINDOW * width / 2).clip(0).astype(int) for side in (-1, 1)
    )
    window = np.s_[start[1] : end[1], start[0] : end[0]]
    part = pixels[window]
    if min(part.shape[:2]) < 4:
        return None
    small = stain.resize_to(part, round(max(part.shape[:2]) * _WIDTH / width))
    scale = np.divide(part.shape[1::-1], small.shape[1::-1])
    density = stain.optical_density(small)
    purple = cv2.GaussianBlur(stain.chromatin(density), (0, 0), 1)
    prior = masks.polygon((outline - start) / scale - 0.5, small.shape[:2])
    nucleus = adaptive.nucleus_within(prior, purple, prior) & ~masks.dilated(~prior, 1)
    if not nucleus.any():
        return None
    refined = cell_outline(density, nucleus, np.zeros_like(prior), prior)
    nucleus = adaptive.nucleus_within(masks.polygon(refined, prior.shape), purple, nucleus)
    found = Masks(np.zeros(pixels.shape[:2], bool), np.zeros(pixels.shape[:2], bool))
    found.cell[window] = masks.polygon((refined + 0.5) * scale - 0.5, part.shape[:2])
    soft = cv2.GaussianBlur(nucleus.astype(np.float32), (0, 0), 0.8)
    found.nucleus[window] = found.cell[window] & (cv2.resize(soft, part.shape[1::-1]) > 0.5)
    return found if masks.opened(found.nucleus, 1).sum() >= 12 else None
