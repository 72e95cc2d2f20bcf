"""Plain pooling by patient, for predictions that come without a pooling stage's answers."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from leukemia_tf.catalogue.identity import label_is_the_patients, patient_keys
from leukemia_tf.runs.predictions import answers_table, patients_table


def pool_patients(predictions: pd.DataFrame, classes: Sequence[str]) -> pd.DataFrame | None:
    """patients.csv, from the mean probabilities over each known patient's answered images.

    None unless each has one label: cell types, for one, are no property of a patient.
    """
    rows = predictions[predictions["patient"] != ""]
    if not label_is_the_patients(rows):
        return None
    keys, columns = patient_keys(rows), [f"p_{name}" for name in classes]
    means = rows[columns].mask(rows["predicted"] == "", axis=0).groupby(keys).mean()
    chances = means.fillna(1 / len(classes)).to_numpy()
    predicted = np.where(means.isna().any(axis=1), "", np.array(classes)[chances.argmax(axis=1)])
    return patients_table(rows, keys, answers_table(classes, chances, predicted, [""] * len(means)))
