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
    pictures = []
    for _, patient in patients[patients["predicted"] != ""].head(_MOST_CARDS).iterrows():
        own = predictions[(owners == patient[["source", "patient"]]).all(axis=1)]
        own = own[own["predicted"] != ""].sort_values(f"p_{patient['predicted']}", kind="stable")
        agrees = own["predicted"] == patient["predicted"]
        rows = own[agrees][::-1].head(_CELLS_IN_A_ROW), own[~agrees].head(_CELLS_IN_A_ROW)
        cells = iter(pixels_of(pd.concat(rows)))
        card = np.full((2 * _SIDE + _GAP, _CELLS_IN_A_ROW * (_SIDE + _GAP), 3), 255, np.uint8)
        for line, shown in enumerate(rows):
            for place in range(len(shown)):
                top, left = line * (_SIDE + _GAP), place * (_SIDE + _GAP)
                card[top : top + _SIDE, left : left + _SIDE] = _square(next(cells))
        known = f"{patient['label']}, " if patient["label"] else ""
        flag = f" Review: {patient['reason']}." if patient["review"] else ""
        caption = (
            f"{patient['patient']}: {known}{verdict(patient)}. {agrees.sum():,} of {len(own):,} "
            f"cells agree.{flag}"
        )
        pictures.append(("patients", card, caption))
    return pictures


def _square(pixels: np.ndarray) -> np.ndarray:
    side = min(pixels.shape[:2])
    top, left = ((length - side) // 2 for length in pixels.shape[:2])
    middle = pixels[top : top + side, left : left + side]
    return cv2.resize(middle, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
