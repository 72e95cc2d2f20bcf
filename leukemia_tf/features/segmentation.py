"""Runs a segmenter by name, and refuses masks that cannot be a white cell."""

import numpy as np

from leukemia_tf.features import adaptive, masks, published, stain
from leukemia_tf.features.masks import Failure, Masks, SegmentationError

SEGMENTERS = {
    "default": adaptive.segment,
    "multiotsu": published.multiotsu,
    "entropy": published.entropy,
}
LEAST_SIDE = 16
LEAST_NUCLEUS_PIXELS = 12


def segment(pixels: np.ndarray, segmenter: str = "default") -> Masks:
    """The central white cell of uint8 RGB `pixels`, or a SegmentationError that says why not."""
    if min(pixels.shape[:2]) < max(LEAST_SIDE, max(pixels.shape) / 10):
        raise SegmentationError(Failure.NO_ROOM)
    found = SEGMENTERS[segmenter](pixels)
    if np.count_nonzero(masks.opened(found.nucleus, 1)) < LEAST_NUCLEUS_PIXELS:
        raise SegmentationError(Failure.NO_CELL)
    if np.count_nonzero(found.cell) > 0.95 * found.cell.size:
        raise SegmentationError(Failure.RUNS_ON)
    # A threshold finds something in any image, be it only a red cell or noise.
    evidence = stain.nuclear_evidence(stain.optical_density(pixels[::3, ::3].copy()))
    sample = evidence[found.nucleus[::3, ::3]]
    if not sample.size or masks.quantile(sample, 0.75) < stain.LEAST_EVIDENCE:
        raise SegmentationError(Failure.NO_NUCLEUS)
    return found
