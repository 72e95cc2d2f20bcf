"""The columns of predictions.csv."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

UNCERTAIN = "uncertain"
UNLIKE = "unlike the training images"
NO_CELL = f"{UNLIKE}: no stained white cell"
FIELD = f"{UNLIKE}: it looks like a whole field; give --fields"
SMUDGE = f"{UNLIKE}: a smudge cell"
POSSIBLE = "possible"
TOO_FEW = "too few cells"
UNLIKE_PATIENTS = "unlike the training patients"

_ABOUT_THE_IMAGE = ("image", "label", "patient", "source", "fold")


def answers_table(
    classes: Sequence[str],
    probabilities: np.ndarray,
    predicted: Sequence[str] | np.ndarray,
    reasons: Sequence[str] | np.ndarray,
) -> pd.DataFrame:
    """A model's answers. An image without an answer has "" for `predicted`, and confidence 0."""
    probabilities = np.asarray(probabilities, float).round(7)
    chosen = np.array(predicted, dtype=object)[:, None] == np.array(classes, dtype=object)
    return pd.DataFrame(
        {
            "predicted": pd.Series(predicted, dtype=str),
            "confidence": (probabilities * chosen).sum(1),
            "review": np.array([bool(reason) for reason in reasons], int),
            "reason": pd.Series(reasons, dtype=str),
        }
        | {f"p_{name}": probabilities[:, column] for column, name in enumerate(classes)}
    )


def predictions_table(
    images: pd.DataFrame, answers: pd.DataFrame, **constants: Any
) -> pd.DataFrame:
    """The answers beside what is known of their images, row for row, in the file's order."""
    about = images.reset_index(drop=True).assign(**constants)
    first = about.reindex(columns=_ABOUT_THE_IMAGE, fill_value="")
    last = [
        name for name in ("x0", "y0", "x1", "y1", "group", "level", "protocol") if name in about
    ]
    return pd.concat([first, answers.reset_index(drop=True), about[last]], axis=1)


def patients_table(
    predictions: pd.DataFrame, keys: np.ndarray, answers: pd.DataFrame
) -> pd.DataFrame:
    """patients.csv. `answers` has a row for each of `keys`, which count up from 0."""
    about = predictions.groupby(keys).first().assign(images=np.bincount(keys))
    last = [name for name in ("group", "level", "protocol") if name in about]
    first = about[["patient", "source", "label", "fold", "images"]]
    return pd.concat([first, answers, about[last]], axis=1)


def cell_name(row: pd.Series) -> str:
    """The image, and for a cell in a field, its box."""
    box = [str(int(row[name])) for name in ("x0", "y0", "x1", "y1") if name in row]
    return f"{row['image']}#{','.join(box)}" if box else row["image"]


def verdict(row: pd.Series) -> str:
    """A row's answer, for a caption."""
    if not row["predicted"]:
        return f"no answer ({row['reason']})"
    return f"called {row['predicted']} ({row['confidence']:.0%})"
