"""The default segmenter: the finder's outline, refined on the image's own colours."""

import cv2
import numpy as np

from leukemia_tf.features import adaptive, masks, stain
from leukemia_tf.features.cytoplasm import cell_outline
from leukemia_tf.features.fields import central_outline
from leukemia_tf.features.masks import Masks

# The cell is analysed at this width, in a window of this many widths.
_WIDTH, _WINDOW = 70, 2.4


def segment(pixels: np.ndarray) -> Masks | None:
    """None if the finder sees no white cell, or there are no red cells to tell it from."""
    if stain.is_cut_out(pixels) or _has_bare_rim(pixels):
        return None
    if (outline := central_outline(pixels)) is None:
        return None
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
    if nucleus.sum() > 0.5 * prior.sum() and (wider := _with_pale_cytoplasm(pixels, outline)):
        return wider
    refined = cell_outline(density, nucleus, np.zeros_like(prior), prior)
    nucleus = adaptive.nucleus_within(masks.polygon(refined, prior.shape), purple, nucleus)
    found = Masks(np.zeros(pixels.shape[:2], bool), np.zeros(pixels.shape[:2], bool))
    found.cell[window] = masks.polygon((refined + 0.5) * scale - 0.5, part.shape[:2])
    soft = cv2.GaussianBlur(nucleus.astype(np.float32), (0, 0), 0.8)
    found.nucleus[window] = found.cell[window] & (cv2.resize(soft, part.shape[1::-1]) > 0.5)
    return found if masks.opened(found.nucleus, 1).sum() >= 12 else None


def _with_pale_cytoplasm(pixels: np.ndarray, outline: np.ndarray) -> Masks | None:
    """The stain's masks, if they agree on the nucleus and find more round it than the finder."""
    try:
        found = adaptive.segment(pixels)
    except masks.SegmentationError:
        return None
    inside = masks.polygon(outline - 0.5, pixels.shape[:2])
    agrees = (found.nucleus & inside).sum() >= 0.96 * found.nucleus.sum() > 0
    return found if agrees and 1.15 < found.cell.sum() / inside.sum() < 1.8 else None


def _has_bare_rim(pixels: np.ndarray) -> bool:
    green = stain.optical_density(stain.resize_to(pixels, 48))[..., 1]
    rim = np.ones(green.shape, bool)
    rim[5:-5, 5:-5] = False
    return bool((green[rim] > 0.17).mean() < 0.1)
