"""One answer for each patient, from the answers for that patient's images."""

from collections.abc import Sequence

import numpy as np
import pandas as pd


def pool_patients(predictions: pd.DataFrame, classes: Sequence[str]) -> pd.DataFrame | None:
    """A row a patient, with the columns of predictions.csv, `images` and `right`.

    The pooled probabilities are the mean over the patient's answered images. None unless there
    are patients and each has one label: cell types, for one, are no property of a patient.
    """
    rows = predictions[predictions["patient"] != ""]
    keys = [rows["source"], rows["patient"]]
    patients = rows.groupby(keys)
    if rows.empty or (patients["label"].nunique() > 1).any():
        return None
    pooled = patients[["image", "label", "group"]].first()
    pooled["images"] = patients.size()
    pooled["right"] = (rows["label"] == rows["predicted"]).groupby(keys).sum()
    columns = [f"p_{name}" for name in classes]
    means = rows[columns].mask(rows["predicted"] == "", axis=0).groupby(keys).mean()
    unanswered = means.isna().any(axis=1)
    means = means.fillna(1 / len(classes))
    pooled["predicted"] = np.where(unanswered, "", np.array(classes)[means.to_numpy().argmax(1)])
    pooled["confidence"] = means.max(axis=1)
    return pooled.join(means).reset_index()
