"""A segmented cell, and the operations on masks that the segmenters share."""

import dataclasses
import enum

import cv2
import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed


class Failure(enum.Enum):
    """Why an image has no masks, in words for the user."""

    NO_NUCLEUS = "no stained nucleus near the centre"
    TOO_SMALL = "the stained object is too small for a nucleus: a platelet or dirt"
    NO_CELL = "no cell round the nucleus"
    RUNS_ON = "the cell was not told from its surroundings"
    NO_ROOM = "the image is too small or too narrow to hold a cell"


class SegmentationError(Exception):
    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.value)
        self.failure = failure


@dataclasses.dataclass(frozen=True)
class Masks:
    """Boolean masks of the image's size. The nucleus lies inside the cell."""

    cell: np.ndarray
    nucleus: np.ndarray

    @property
    def cytoplasm(self) -> np.ndarray:
        return self.cell & ~self.nucleus

    def picture(self) -> np.ndarray:
        """uint8: 0 outside, 128 cytoplasm, 255 nucleus."""
        return self.cell * np.uint8(128) + self.nucleus * np.uint8(127)


def disc(radius: float) -> np.ndarray:
    side = 2 * round(radius) + 1
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))


def opened(mask: np.ndarray, radius: float) -> np.ndarray:
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, disc(radius)).view(bool)


def closed(mask: np.ndarray, radius: float) -> np.ndarray:
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_CLOSE, disc(radius)).view(bool)


def dilated(mask: np.ndarray, radius: float) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), disc(radius)).view(bool)


def distance_from(mask: np.ndarray) -> np.ndarray:
    """Each pixel's distance to the nearest true one."""
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 5)


def polygon(corners: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The mask inside corners x, y that need not be whole pixels."""
    mask = np.zeros(shape, np.uint8)
    cv2.fillPoly(mask, [np.round(corners * 16).astype(np.int32)], 1, shift=4)
    return mask.view(bool)


def contours(mask: np.ndarray) -> tuple[np.ndarray, ...]:
    return cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]


def convex_hull(mask: np.ndarray) -> np.ndarray:
    return polygon(cv2.convexHull(np.concatenate(contours(mask))), mask.shape)


def window(mask: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns of the mask's bounding box."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    return slice(y, y + height), slice(x, x + width)


def components(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Labels from 1, and the area of each label; that of label 0, the ground, is given as 0."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    areas = stats[:, cv2.CC_STAT_AREA]
    areas[0] = 0
    return labels, areas


def without_specks(mask: np.ndarray, least_area: float) -> np.ndarray:
    labels, areas = components(mask)
    return (areas >= max(least_area, 1)).take(labels)


def without_holes(mask: np.ndarray, largest_area: float) -> np.ndarray:
    return ~without_specks(~mask, largest_area)


def central_object(mask: np.ndarray) -> np.ndarray:
    """The object at the image's centre, or else the one nearest to it."""
    rows, columns = np.nonzero(mask)
    if not len(rows):
        return mask
    nearest = np.hypot(rows - mask.shape[0] // 2, columns - mask.shape[1] // 2).argmin()
    labels, _ = components(mask)
    return labels == labels[rows[nearest], columns[nearest]]


def quantile(values: np.ndarray, share: float) -> float:
    """The nearest-rank quantile, at a tenth of the cost of NumPy's."""
    rank = int(share * (values.size - 1))
    return float(np.partition(values, rank, axis=None)[rank])


def otsu(values: np.ndarray) -> float:
    """Otsu's threshold of real numbers."""
    low, span = values.min(), np.ptp(values) + 1e-9
    levels = ((values - low) * (255 / span)).astype(np.uint8)
    return float(low + (cv2.threshold(levels, 0, 1, cv2.THRESH_OTSU)[0] + 1) * span / 255)


def split_at_necks(
    mask: np.ndarray, narrowing: float, depth: np.ndarray | None = None
) -> np.ndarray:
    """Labels the mask's bulges: a part ends where it narrows to `narrowing` of its own width.

    Width is read from `depth`, by default the distance to the mask's edge.
    """
    depth = distance_from(~mask) if depth is None else depth
    labels, areas = components(mask)
    count = len(areas)
    for label, box in enumerate(ndimage.find_objects(labels), start=1):
        own = labels[box] == label
        cores = _cores(depth[box] * own, narrowing)
        if cores.max() > 1:
            parts = watershed(-depth[box], cores, mask=own, connectivity=2)
            labels[box] = np.where(parts > 1, parts + count - 2, labels[box])
            count += cores.max() - 1
    return labels


def _cores(depth: np.ndarray, narrowing: float) -> np.ndarray:
    """Labels the peaks from which no higher ground is reached without that much of a descent."""
    cores = np.zeros(depth.shape, np.int32)
    peaks = (depth == cv2.dilate(depth, np.ones((5, 5), np.uint8))) & (depth > 0.3 * depth.max())
    rows, columns = np.nonzero(peaks)
    claimed = np.zeros(depth.shape, bool)
    for peak in sorted(zip(rows, columns, strict=True), key=lambda at: -depth[at]):
        if claimed[peak]:
            continue
        _, labels = cv2.connectedComponents((depth > narrowing * depth[peak]).view(np.uint8))
        summit = labels == labels[peak]
        if not cores[summit].any():
            cores[summit] = cores.max() + 1
        claimed |= summit
    return cores
