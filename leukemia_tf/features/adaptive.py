"""The `stain` segmenter: the central white cell of a crop, by thresholds on its nucleus's stain."""

import cv2
import numpy as np

from leukemia_tf.features import masks, stain
from leukemia_tf.features.cytoplasm import cell_outline
from leukemia_tf.features.masks import Failure, Masks, SegmentationError

# Images are analysed at this size, and lengths below are its pixels.
SIDE = 160
LEAST_NUCLEUS_AREA = np.pi * (0.04 * SIDE) ** 2


def segment(pixels: np.ndarray) -> Masks:
    """Segments uint8 RGB, or raises SegmentationError."""
    small = stain.resize_to(pixels, SIDE)
    density = stain.optical_density(small)
    purple = cv2.GaussianBlur(stain.chromatin(density), (0, 0), 1)
    nucleus, strangers = _central_nucleus(density, purple)

    if stain.is_cut_out(small):
        whole = masks.opened(stain.imaged(pixels), 0.02 * max(pixels.shape))
        cell = masks.central_object(whole)
        small_cell = stain.resize_to(cell.view(np.uint8), SIDE) > 0
    else:
        outline = cell_outline(density, nucleus, strangers)
        small_cell = masks.polygon(outline, nucleus.shape)
        scale = np.divide(pixels.shape[1::-1], small.shape[1::-1])
        cell = masks.polygon((outline + 0.5) * scale - 0.5, pixels.shape[:2])

    nucleus = nucleus_within(small_cell, purple, nucleus)
    # An erythroblast's nucleus is small too, but a crop is centred on it.
    least_area = LEAST_NUCLEUS_AREA * (1 if _offset(nucleus) < 0.12 * SIDE else 4)
    if np.count_nonzero(nucleus) < least_area:
        raise SegmentationError(Failure.TOO_SMALL)
    soft = cv2.GaussianBlur(nucleus.astype(np.float32), (0, 0), 0.8)
    return Masks(cell, cell & (cv2.resize(soft, pixels.shape[1::-1]) > 0.5))


def _central_nucleus(density: np.ndarray, purple: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rough masks of the central cell's nucleus, and of all other nuclei."""
    rows, columns = np.ogrid[: purple.shape[0], : purple.shape[1]]
    centre = (np.array(purple.shape) - 1) / 2
    offset = np.hypot(rows - centre[0], columns - centre[1])
    evidence = cv2.GaussianBlur(stain.nuclear_evidence(density), (0, 0), 2)
    likely = (evidence > stain.LEAST_EVIDENCE) & (offset < 0.3 * SIDE)
    if likely.sum() < LEAST_NUCLEUS_AREA / 2:
        raise SegmentationError(Failure.NO_NUCLEUS)

    level = masks.quantile(purple[likely], 0.85)
    stained = (purple > 0.55 * level) & (evidence > stain.LEAST_EVIDENCE / 2)
    stained = masks.opened(masks.without_holes(stained, 30), 2)
    parts = masks.split_at_necks(masks.without_specks(stained, 25), 0.7)
    pull = np.bincount(parts.ravel(), np.exp(-((offset / (0.2 * SIDE)) ** 2)).ravel())[1:]
    if not len(pull):
        raise SegmentationError(Failure.NO_NUCLEUS)

    first, *others = np.argsort(-pull) + 1
    nucleus = parts == first
    # Twice, since a lobe may be linked to the first only through a third.
    for lobe in [parts == label for label in others[:7]] * 2:
        if not nucleus[lobe].any() and _is_lobe(lobe, nucleus):
            nucleus |= lobe
    areas = np.bincount(parts.ravel())
    return nucleus, (areas > 0.15 * nucleus.sum()).take(parts) & (parts > 0) & ~nucleus


def _offset(mask: np.ndarray) -> float:
    """From the image's centre to that of the mask's bounding box."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    return np.hypot(x + (width - mask.shape[1]) / 2, y + (height - mask.shape[0]) / 2)


def _is_lobe(part: np.ndarray, nucleus: np.ndarray) -> bool:
    """A lobe lies close by and leaves the nucleus centred; a neighbour's nucleus drags it away."""
    both = nucleus | part
    room_for_two = max(both[masks.window(both)].shape) > 0.38 * SIDE
    if room_for_two and _offset(both) > max(_offset(nucleus), 0.15 * SIDE):
        return False
    area, known_area = np.count_nonzero(part), np.count_nonzero(nucleus)
    gap = masks.distance_from(nucleus)[part].min()
    # A crumb that stands apart is a platelet.
    return bool(gap < (2 if area < 0.1 * known_area else 0.9 * np.sqrt(min(area, known_area))))


def nucleus_within(cell: np.ndarray, purple: np.ndarray, rough: np.ndarray) -> np.ndarray:
    """Thresholds the cell's own pixels, which parts the nucleus from even a dark cytoplasm."""
    inner = ~masks.dilated(~cell, 2)
    if not inner.any():
        return rough
    values = purple[inner]
    threshold = masks.otsu(values)
    level = masks.quantile(values[values >= min(threshold, values.max())], 0.5)
    # In a cell that is nearly all nucleus, Otsu's threshold would cut the nucleus in two.
    threshold = np.clip(threshold, 0.45 * level, 0.64 * level)
    nucleus = masks.opened(cell & (purple > threshold), 1)
    # Nucleoli are pale but belong to it; the middle of a ring-shaped nucleus is larger.
    nucleus = masks.without_holes(nucleus, 0.1 * nucleus.sum())
    return masks.without_specks(masks.opened(nucleus, 2), 0.05 * nucleus.sum())
