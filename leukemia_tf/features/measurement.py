"""Segments a cell and takes every feature of it."""

from pathlib import Path

import cv2
import numpy as np

from leukemia_tf.catalogue.images import UnreadableImage, read_image
from leukemia_tf.features import morphology, texture
from leukemia_tf.features.masks import Failure, Masks, SegmentationError
from leukemia_tf.features.segmentation import segment

NAMES = (*morphology.NAMES, *texture.NAMES)
# Classifiers see sizes as if the image had this many pixels a side, as those of the paper do.
STANDARD_SIDE = 400
_REASONS = np.array(["", *(f"not segmented: {failure.value}" for failure in Failure)], object)


def features(pixels: np.ndarray, found: Masks) -> dict[str, float]:
    """All of NAMES, in the image's own pixels."""
    return morphology.morphology(pixels, found) | texture.texture(pixels, found.cell)


def packed_row(pixels: np.ndarray, segmenter: str) -> np.ndarray:
    """A cell's features at the standard size, or why it has none, as one array to cache."""
    try:
        values = features(pixels, segment(pixels, segmenter))
    except SegmentationError as error:
        return np.array([1 + list(Failure).index(error.failure), *[np.nan] * len(NAMES)])
    scale = STANDARD_SIDE / np.sqrt(pixels.shape[0] * pixels.shape[1])
    return np.array([0, *(values[n] * scale ** morphology.DIMENSIONS.get(n, 0) for n in NAMES)])


def unpack(rows: list[np.ndarray], names: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The (n, names) features of packed rows, and for each the reason why it has none, or ""."""
    table = np.reshape(rows, (len(rows), 1 + len(NAMES)))
    return table[:, [1 + NAMES.index(name) for name in names]], _REASONS[table[:, 0].astype(int)]


def measure_file(
    image: Path, mask_file: Path, segmenter: str, bit_depth: int
) -> dict[str, float | str] | UnreadableImage:
    """Writes the image's mask, empty if no cell is found, and returns its row of features.csv."""
    try:
        pixels = read_image(image, bit_depth)
    except UnreadableImage as error:
        return error
    row: dict[str, float | str] = {"height": pixels.shape[0], "width": pixels.shape[1]}
    try:
        found = segment(pixels, segmenter)
    except SegmentationError as error:
        row |= {"review": 1, "reason": str(error)}
        picture = np.zeros(pixels.shape[:2], np.uint8)
    else:
        row |= {"review": 0, "reason": "", "cell_area": int(found.cell.sum())}
        row |= features(pixels, found)
        picture = found.picture()
    mask_file.parent.mkdir(parents=True, exist_ok=True)
    mask_file.write_bytes(cv2.imencode(".png", picture)[1].tobytes())
    return row
