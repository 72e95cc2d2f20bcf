"""The table of a cascade's stages."""

from typing import Any

import pandas as pd

from leukemia_tf.evaluation.stages import stage_scores
from leukemia_tf.reports.exhibits import NAMES, Cell, Exhibits, Row
from leukemia_tf.runs.folder import Run

_TITLES = {"detection": "1. Immature or mature", "typing": "2. Type of an immature cell"}
_METRICS = ("accuracy", "balanced_accuracy", "macro_precision", "roc_auc")


def stage_table(exhibits: Exhibits, run: Run, predictions: pd.DataFrame) -> Any:
    """None unless the run is a cascade that was scored on its own classes."""
    own_classes = all(f"p_{name}" in predictions for name in run.classes)
    if "immature" not in run.flags or not own_classes:
        return None
    rows: list[Row] = [
        {"Stage": _TITLES[stage], "Images": scores["images"]}
        | {NAMES[name]: Cell(scores[name], name) for name in _METRICS}
        for stage, scores in stage_scores(predictions, run.classes, run.flags["immature"]).items()
    ]
    caption = (
        "The cascade's stages, each by itself. The second is scored on the truly immature cells, "
        "so it leaves out the first's mistakes; every other score here includes them."
    )
    return exhibits.table("stages", caption, rows)
