"""A cascade's two stages, each scored by itself on the test images, as its paper scores them."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from leukemia_tf.evaluation.metrics import summarise
from leukemia_tf.runs.class_map import named


def stage_scores(
    predictions: pd.DataFrame, classes: Sequence[str], immature: Collection[str]
) -> dict[str, dict[str, Any]]:
    """`summarise` of "detection" (immature or mature) and of "typing" (truly immature cells only).

    Both are read from the cascade's own probabilities. An unanswered image is wrong in both.
    """
    types = named(classes, immature)
    chances = predictions[[f"p_{name}" for name in types]].to_numpy()
    total = chances.sum(axis=1, keepdims=True)
    is_immature = predictions["label"].isin(types).to_numpy()
    detection = predictions.assign(label=np.where(is_immature, "immature", "mature"))
    sides = ["immature", "mature"]
    scores = {"detection": _scored(detection, sides, np.hstack([total, 1 - total]), "immature")}
    if len(types) > 1 and is_immature.any():
        given = (chances + 1e-12) / (total + 1e-12 * len(types))
        scores["typing"] = _scored(predictions[is_immature], types, given[is_immature], "")
    return scores


def _scored(
    rows: pd.DataFrame, classes: list[str], chances: np.ndarray, positive_class: str
) -> dict[str, Any]:
    chances = chances.clip(0, 1)
    answers = rows.assign(
        predicted=np.where(rows["predicted"] == "", "", np.take(classes, chances.argmax(axis=1))),
        confidence=chances.max(axis=1),
        **{f"p_{name}": chances[:, index] for index, name in enumerate(classes)},
    )
    return summarise(answers, classes, positive_class)
