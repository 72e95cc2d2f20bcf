"""Small pictures of cells: for the rows of a table, and for a patient's card."""

from collections.abc import Callable

import cv2
import numpy as np
import pandas as pd

from leukemia_tf.catalogue.identity import patient_keys
from leukemia_tf.runs.predictions import cell_name, verdict

Pictures = list[tuple[str, np.ndarray, str]]
PixelsOf = Callable[[pd.DataFrame], list[np.ndarray]]

_MOST_CARDS, _CELLS_IN_A_ROW, _SIDE, _GAP = 100, 6, 150, 4


def thumbnails(rows: pd.DataFrame, pixels_of: PixelsOf) -> Pictures:
    names = [cell_name(row) for _, row in rows.iterrows()]
    return [("thumbnails", *pair) for pair in zip(pixels_of(rows), names, strict=True)]


def cards(patients: pd.DataFrame, predictions: pd.DataFrame, pixels_of: PixelsOf) -> Pictures:
    """Above, the cells that argue most for the patient's answer; below, those most against it."""
    predictions = predictions[predictions["patient"] != ""]
    owners = predictions.groupby(patient_keys(predictions))[["source", "patient"]].transform(
        "first"
    )
    captions, shown = [], []
    for _, patient in patients[patients["predicted"] != ""].head(_MOST_CARDS).iterrows():
        own = predictions[(owners == patient[["source", "patient"]]).all(axis=1)]
        own = own[own["predicted"] != ""].sort_values(f"p_{patient['predicted']}", kind="stable")
        agrees = own["predicted"] == patient["predicted"]
        shown += [own[agrees][::-1].head(_CELLS_IN_A_ROW), own[~agrees].head(_CELLS_IN_A_ROW)]
        known = f"{patient['label']}, " if patient["label"] else ""
        flag = f" Review: {patient['reason']}." if patient["review"] else ""
        captions.append(
            f"{patient['patient']}: {known}{verdict(patient)}. {agrees.sum():,} of {len(own):,} "
            f"cells agree.{flag}"
        )
    # Read together, since each reading passes over the records.
    cells = iter(pixels_of(pd.concat(shown)) if shown else ())
    lines = [_line([next(cells) for _ in range(len(rows))]) for rows in shown]
    return [
        ("patients", np.vstack(lines[2 * at : 2 * at + 2])[:-_GAP], caption)
        for at, caption in enumerate(captions)
    ]


def _line(cells: list[np.ndarray]) -> np.ndarray:
    line = np.full((_SIDE + _GAP, _CELLS_IN_A_ROW * (_SIDE + _GAP), 3), 255, np.uint8)
    for place, cell in enumerate(cells):
        line[:_SIDE, place * (_SIDE + _GAP) :][:, :_SIDE] = _square(cell)
    return line


def _square(pixels: np.ndarray) -> np.ndarray:
    side = min(pixels.shape[:2])
    top, left = ((length - side) // 2 for length in pixels.shape[:2])
    middle = pixels[top : top + side, left : left + side]
    return cv2.resize(middle, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
