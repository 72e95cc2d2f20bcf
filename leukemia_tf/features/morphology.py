"""The 16 features of Dasariraju et al. 2020: the nucleus's size, shape and ellipse, and colour."""

import cv2
import numpy as np
from skimage.measure import perimeter

from leukemia_tf.features import masks
from leukemia_tf.features.masks import Masks

# Each feature's dimension in pixels: 2 for an area, 1 for a length, 0 for a ratio or a colour.
DIMENSIONS = {
    "nucleus_area": 2,
    "nucleus_perimeter": 1,
    "area_to_perimeter": 1,
    "equivalent_diameter": 1,
    "nucleus_to_cytoplasm": 0,
    "circularity": 0,
    "solidity": 0,
    "compactness": 0,
    "eccentricity": 0,
    "minor_axis": 1,
    "major_axis": 1,
    "elongation": 0,
    "nucleus_b_mean": 0,
    "nucleus_b_sd": 0,
    "cytoplasm_b_mean": 0,
    "cytoplasm_b_sd": 0,
}
NAMES = tuple(DIMENSIONS)


def morphology(pixels: np.ndarray, found: Masks) -> dict[str, float]:
    """The features by name, in the image's pixels and in CIELAB b* units.

    The lobes of a nucleus count as one region. Perimeter, convex area and the ellipse of equal
    second moments are defined as in scikit-image's `regionprops`. Where a cell shows no cytoplasm,
    the three features that need it are NaN.
    """
    box = masks.window(found.cell)
    cell = Masks(found.cell[box], found.nucleus[box])
    nucleus = cell.nucleus[masks.window(cell.nucleus)]
    area, outline = np.count_nonzero(nucleus), perimeter(nucleus)
    minor, major = _axes(nucleus)
    b = cv2.cvtColor(pixels[box], cv2.COLOR_RGB2LAB)[..., 2].astype(np.float32) - 128
    in_nucleus, in_cytoplasm = b[cell.nucleus], b[cell.cytoplasm]
    bare = not in_cytoplasm.size
    return {
        "nucleus_area": area,
        "nucleus_perimeter": outline,
        "area_to_perimeter": area / outline,
        "equivalent_diameter": np.sqrt(4 * area / np.pi),
        "nucleus_to_cytoplasm": np.nan if bare else area / in_cytoplasm.size,
        "circularity": 4 * np.pi * area / outline**2,
        "solidity": area / _convex_area(nucleus),
        "compactness": outline**2 / area,
        "eccentricity": np.sqrt(1 - (minor / major) ** 2),
        "minor_axis": minor,
        "major_axis": major,
        "elongation": 1 - minor / major,
        "nucleus_b_mean": in_nucleus.mean(),
        "nucleus_b_sd": in_nucleus.std(),
        "cytoplasm_b_mean": np.nan if bare else in_cytoplasm.mean(),
        "cytoplasm_b_sd": np.nan if bare else in_cytoplasm.std(),
    }


def _axes(mask: np.ndarray) -> np.ndarray:
    """The minor and the major axis."""
    moments = cv2.moments(mask.astype(np.uint8), binaryImage=True)
    spread = np.array([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]])
    return 4 * np.sqrt(np.linalg.eigvalsh(spread / moments["m00"]).clip(0))


def _convex_area(mask: np.ndarray) -> int:
    """Counts, row by row, the pixel centres in the hull of the midpoints of the pixels' sides."""
    sides = np.array([[0.5, 0], [-0.5, 0], [0, 0.5], [0, -0.5]])
    points = (np.concatenate(masks.contours(mask)) + sides).reshape(-1, 2).astype(np.float32)
    start = cv2.convexHull(points)[:, 0].astype(float)
    step = np.roll(start, -1, axis=0) - start
    start, step = start[step[:, 1] != 0], step[step[:, 1] != 0]
    along = (np.arange(len(mask))[:, None] - start[:, 1]) / step[:, 1]
    crossings = np.where((along >= 0) & (along <= 1), start[:, 0] + along * step[:, 0], np.nan)
    left, right = np.nanmin(crossings, axis=1), np.nanmax(crossings, axis=1)
    return int((np.floor(right + 1e-9) - np.ceil(left - 1e-9) + 1).sum())
