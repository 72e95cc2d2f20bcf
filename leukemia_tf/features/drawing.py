"""Pictures of what was found: outlines on a cell, boxes on a field."""

from collections.abc import Sequence

import cv2
import numpy as np

from leukemia_tf.features import masks, stain
from leukemia_tf.features.masks import Masks

GREEN, YELLOW, ORANGE, WHITE = (0, 140, 70), (255, 235, 0), (215, 85, 0), (255, 255, 255)


def overlay(pixels: np.ndarray, found: Masks | None, side: int) -> np.ndarray:
    """The image at `side` pixels, with the cell outlined in green and the nucleus in yellow."""
    picture = stain.resize_to(pixels, side)
    if found is not None:
        for mask, colour in ((found.cell, GREEN), (found.nucleus, YELLOW)):
            outlines = masks.contours(stain.resize_to(mask * np.uint8(255), side) > 127)
            cv2.drawContours(picture, outlines, -1, colour, 1 + side // 200, cv2.LINE_AA)
    return picture


def write_tag(
    picture: np.ndarray, text: str, corner: tuple[int, int], colour: tuple[int, ...], size: float
) -> None:
    """Draws white text on a coloured tag above `corner`, moved where needed to stay in view."""
    (width, height), below = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, size, 1)
    x = max(0, min(corner[0], picture.shape[1] - width - 4))
    y = max(corner[1], height + below + 2)
    cv2.rectangle(picture, (x, y - height - below - 2), (x + width + 4, y), colour, cv2.FILLED)
    cv2.putText(
        picture, text, (x + 2, y - below), cv2.FONT_HERSHEY_SIMPLEX, size, WHITE, 1, cv2.LINE_AA
    )


def annotate(
    pixels: np.ndarray, boxes: np.ndarray, labels: Sequence[str], flagged: Sequence[bool]
) -> np.ndarray:
    """The field with a labelled box on each cell: orange and "?" where flagged.

    A small field is enlarged, and long labels are cut, so that they hide no cell.
    """
    picture = stain.resize_to(pixels, 1280)
    for box, label, doubtful in zip(boxes, labels, flagged, strict=True):
        x0, y0, x1, y1 = (box * 1280 / max(pixels.shape)).astype(int).tolist()
        colour, text = (ORANGE, "?") if doubtful else (GREEN, "")
        cv2.rectangle(picture, (x0, y0), (x1 - 1, y1 - 1), colour, 2)
        write_tag(picture, label[: max((x1 - x0) // 12, 3)] + text, (x0, y0), colour, 0.7)
    return picture
