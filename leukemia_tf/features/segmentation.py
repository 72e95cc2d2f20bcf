"""Runs a segmenter by name, and refuses masks that cannot be a white cell."""

import numpy as np

from leukemia_tf.features import adaptive, masks, published, stain
from leukemia_tf.features.masks import Failure, Masks, SegmentationError

SEGMENTERS = {
    # Where the finder sees no cell.
    "default": adaptive.segment,
    "stain": adaptive.segment,
    "multiotsu": published.multiotsu,
    "entropy": published.entropy,
}
LEAST_SIDE = 16
LEAST_NUCLEUS_PIXELS = 12


def segment(pixels: np.ndarray, segmenter: str = "default") -> Masks:
    """The central white cell of uint8 RGB `pixels`, or a SegmentationError that says why not."""
    if min(pixels.shape[:2]) < max(LEAST_SIDE, max(pixels.shape) / 10):
        raise SegmentationError(Failure.NO_ROOM)
    if segmenter == "default":
        from leukemia_tf.features import outlined  # Imports TensorFlow.

        if outline := outlined.segment(pixels):
            return outline
    found = SEGMENTERS[segmenter](pixels)
    if np.count_nonzero(masks.opened(found.nucleus, 1)) < LEAST_NUCLEUS_PIXELS:
        raise SegmentationError(Failure.NO_CELL)
    if np.count_nonzero(found.cell) > 0.95 * found.cell.size:
        raise SegmentationError(Failure.RUNS_ON)
    if not _is_nuclear(
        pixels[::3, ::3].copy(), Masks(found.cell[::3, ::3], found.nucleus[::3, ::3])
    ):
        raise SegmentationError(Failure.NO_NUCLEUS)
    return found


def _is_nuclear(pixels: np.ndarray, found: Masks) -> bool:
    """A threshold finds something in any image, be it only a red cell or noise."""
    if not found.nucleus.any():
        return False
    density = stain.optical_density(pixels)
    evidence = masks.quantile(stain.nuclear_evidence(density[found.nucleus]), 0.9)
    # Among others as dark as itself, a faintly purple object is one more red cell.
    green = density[..., 1]
    peers = ~found.cell & (green > 0.7 * masks.quantile(green[found.nucleus], 0.5))
    return evidence > stain.LEAST_EVIDENCE * (2 if peers.mean() > 0.08 else 1)
