"""Finds the white cells of a whole microscope field, at any magnification, and cuts them out."""

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from leukemia_tf.features import masks, stain
from leukemia_tf.features.cytoplasm import STAINED, Palette
from leukemia_tf.features.drawing import annotate
from leukemia_tf.features.field_sizes import nucleus_radius, red_cell_radius, weighted_median

__all__ = ["annotate", "crop_cell", "find_white_cells"]

# A first look at this size finds the magnification.
SURVEY_SIDE = 800
# The field is then resized, within LARGEST_SIDE, so that a typical nucleus has this radius.
RADIUS = 14
LARGEST_SIDE = 1600
# In red-cell widths: the largest platelet, and the span of one nucleus's lobes. Two whole nuclei
# side by side span more.
PLATELET, LOBES = 0.55, 1.9
# The share of a single-cell image's side that its cell spans, in the public data sets.
CELL_SHARE = 0.4


def find_white_cells(pixels: np.ndarray) -> np.ndarray:
    """The (n, 4) boxes x0, y0, x1, y1 of the white cells in uint8 RGB `pixels`, top to bottom.

    Nuclei are found by their stain and cytoplasm by being unlike the rest of the field. Touching
    cells are parted where their outline narrows. Sizes are judged against the field's own red
    cells and nuclei, so nothing depends on the magnification.
    """
    none = np.zeros((0, 4), int)
    side = min(SURVEY_SIDE, max(pixels.shape))
    density = stain.optical_density(stain.resize_to(pixels, side))
    nuclei = _nuclei(density, side / 40)
    radius = nucleus_radius(nuclei)
    if radius < 2:
        return none
    red_radius = red_cell_radius(density, away=masks.distance_from(nuclei) > radius)
    radius = max(radius, PLATELET * red_radius)
    zoom = min(RADIUS / radius, LARGEST_SIDE / side, max(pixels.shape) / side)
    radius, red_radius = radius * zoom, red_radius * zoom

    small = stain.resize_to(pixels, round(side * zoom))
    density = stain.optical_density(small)
    nuclei = _nuclei(density, radius)
    matter = stain.imaged(small) if stain.is_cut_out(small) else _matter(density, nuclei, radius)
    matter = masks.opened(matter, 0.4 * radius) | nuclei
    # Cells pressed together leave little of a neck, but each still has its own nucleus.
    depth = masks.distance_from(~matter) + masks.distance_from(~nuclei) / 2
    parts = _rejoin_convex(masks.split_at_necks(matter, 0.92, depth))

    areas = np.bincount(parts[nuclei], minlength=parts.max() + 1)[1:]
    held = np.flatnonzero(areas > 0.1 * radius**2)
    if not len(held):
        return none
    boxes, areas = _join_lobes(
        _boxes(parts)[held], _boxes(parts * nuclei)[held], areas[held], radius, red_radius
    )
    least_area = max(np.pi * (PLATELET * red_radius) ** 2, 0.15 * weighted_median(areas, areas))
    boxes = boxes[(areas >= least_area) & ~_mostly_out_of_view(boxes, parts.shape)]
    boxes = np.round(boxes * np.tile(np.divide(pixels.shape[1::-1], small.shape[1::-1]), 2))
    return boxes[np.lexsort((boxes[:, 0], boxes[:, 1]))].astype(int)


def _nuclei(density: np.ndarray, radius: float) -> np.ndarray:
    """Each nucleus is thresholded against its own depth of stain, since some cells are paler."""
    purple = cv2.GaussianBlur(stain.chromatin(density), (0, 0), 1)
    evidence = cv2.GaussianBlur(stain.nuclear_evidence(density), (0, 0), 1.5)
    level = cv2.dilate(cv2.blur(purple, (5, 5)), np.ones((2 * round(radius) + 1,) * 2, np.uint8))
    return masks.opened((evidence > stain.LEAST_EVIDENCE) & (purple > 0.55 * level), 1)


def _matter(density: np.ndarray, nuclei: np.ndarray, radius: float) -> np.ndarray:
    """The nuclei with their cytoplasm."""
    palette = Palette(density)
    stained = palette.depth > STAINED
    distance = masks.distance_from(masks.without_specks(nuclei, 0.3 * radius**2))
    near = (distance > 1.5) & (distance < 0.45 * radius + 1.5) & stained
    far = distance > min(1.6 * radius, masks.quantile(distance[::4, ::4], 0.7))
    cytoplasm = cv2.GaussianBlur(palette.log_odds(near, far), (0, 0), 1) > 0
    # Whatever is bluer than a red cell is cytoplasm too, however rare in this field.
    cytoplasm |= stain.nuclear_evidence(density) > stain.LEAST_EVIDENCE / 2
    matter = nuclei | (distance <= 1.5) | (cytoplasm & (distance < 1.5 * radius))
    return matter | (masks.without_holes(matter, radius**2) & stained)


def _rejoin_convex(parts: np.ndarray) -> np.ndarray:
    """Joins neighbouring parts that meet without a notch: those are lobes, not two cells."""
    beside = cv2.dilate(parts.astype(np.float32), masks.disc(1)).astype(parts.dtype)
    seams = (parts > 0) & (beside != parts)
    boxes, owner = _boxes(parts), np.arange(parts.max() + 1)
    for pair in np.unique(np.column_stack([parts[seams], beside[seams]]), axis=0):
        x0, y0, x1, y1 = _union(boxes[pair - 1])
        both = np.isin(parts[y0:y1, x0:x1], pair)
        if np.count_nonzero(both) > 0.95 * np.count_nonzero(masks.convex_hull(both)):
            owner[owner == owner[pair[1]]] = owner[pair[0]]
    return owner[parts]


def _join_lobes(
    boxes: np.ndarray, cores: np.ndarray, areas: np.ndarray, radius: float, red_radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """Joins the parts that are pieces of one cell, the nearest first.

    `boxes` hold the parts and `cores` their nuclei. Returns the cells' boxes and nuclear areas.
    """
    span = max(LOBES * 2 * red_radius, weighted_median(_sides(boxes).min(axis=1), areas))

    def one_cell(pair: np.ndarray) -> bool:
        sides = _sides(boxes[pair])
        overlap = sides.sum(axis=0) - _sides(_union(boxes[pair]))
        shared = overlap.clip(0).prod() / sides.prod(axis=1).min()
        if shared > 0.4 or (shared > 0.25 and _sides(_union(boxes[pair])).max() < 1.2 * span):
            return True
        extent = _apart(cores[pair]) + _sides(cores[pair]).mean()
        return bool(overlap.min() > -0.3 * radius and extent < span)

    owner = np.arange(len(areas))
    pairs = KDTree(_centres(cores)).query_pairs(2 * span, output_type="ndarray")
    for neighbours in pairs[np.argsort(_apart(cores[pairs]))]:
        kept, joined = pair = owner[neighbours]
        if kept != joined and one_cell(pair):
            cores[kept], boxes[kept] = _union(cores[pair]), _union(boxes[pair])
            areas[kept] += areas[joined]
            owner[owner == joined] = kept
    cells = np.unique(owner)
    return boxes[cells], areas[cells]


def _mostly_out_of_view(boxes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Slivers along the field's edge, which nobody could classify."""
    cut = (boxes[:, :2] == 0) | (boxes[:, 2:] == shape[::-1])
    return (cut & (_sides(boxes) < 0.45 * _sides(boxes)[:, ::-1])).any(axis=1)


def _centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def _apart(pairs: np.ndarray) -> np.ndarray:
    """The distance between the centres of each pair of boxes."""
    centres = _centres(pairs)
    return np.linalg.norm(centres[..., 0, :] - centres[..., 1, :], axis=-1)


def _boxes(labels: np.ndarray) -> np.ndarray:
    """A box for each label from 1; an empty one for a label that is absent."""
    absent = (slice(0, 0), slice(0, 0))
    windows = [window or absent for window in ndimage.find_objects(labels)]
    return np.array([[x.start, y.start, x.stop, y.stop] for y, x in windows])


def _sides(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., 2:] - boxes[..., :2]


def _union(boxes: np.ndarray) -> np.ndarray:
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])


def crop_cell(pixels: np.ndarray, box: np.ndarray) -> np.ndarray:
    """A square round the box, framed like the single-cell data sets.

    What lies beyond the field becomes bare slide: a mirror image would add a second nucleus.
    """
    box = np.asarray(box)
    side = round(_sides(box).max() / CELL_SHARE)
    x, y = (box[:2] + box[2:] - side) // 2
    seen = pixels[max(y, 0) : y + side, max(x, 0) : x + side]
    if seen.shape[:2] == (side, side):
        return seen.copy()
    crop = np.zeros((side, side, 3), np.uint8)
    if not stain.is_cut_out(pixels):
        crop[:] = stain.background_colour(seen)
    crop[max(-y, 0) :, max(-x, 0) :][: seen.shape[0], : seen.shape[1]] = seen
    return crop
