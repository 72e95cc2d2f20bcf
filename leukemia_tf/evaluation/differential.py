"""The differential count of each field and each patient: counts.csv."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

UNANSWERED = "(no answer)"


def differential(
    predictions: pd.DataFrame, classes: Sequence[str], fields: pd.DataFrame
) -> pd.DataFrame:
    """A row for each class in each patient, and then in each field.

    `predictions` has a row a cell (image, predicted, review) and `fields` a row a field (image,
    patient). A flagged cell counts under its answer, since leaving out the doubtful would bias
    the shares against blasts. Where most cells are flagged, or there are none, `withheld` says so
    and no share is given. `low` and `high` are the exact (Clopper-Pearson) 95% interval, which
    covers the sampling of cells and not the classifier's mistakes.
    """
    answers = predictions["predicted"].replace("", UNANSWERED)
    names = [*classes, *([UNANSWERED] if (answers == UNANSWERED).any() else [])]
    counts = pd.crosstab(predictions["image"], answers)
    counts = counts.reindex(index=fields["image"], columns=names, fill_value=0)
    flagged = predictions.groupby("image")["review"].sum().reindex(fields["image"], fill_value=0)
    patients = fields["patient"].replace("", None).to_numpy()
    parts = [
        _rows("patient", counts.groupby(patients).sum(), flagged.groupby(patients).sum()),
        _rows("field", counts, flagged),
    ]
    return pd.concat(parts, ignore_index=True)


def _rows(scope: str, counts: pd.DataFrame, flagged: pd.Series) -> pd.DataFrame:
    units, classes = counts.shape
    count = counts.to_numpy(int).ravel()
    cells = counts.to_numpy(int).sum(axis=1).repeat(classes)
    doubtful = flagged.to_numpy(int).repeat(classes)
    refused = 2 * doubtful > cells
    withheld = np.select(
        [cells == 0, refused], ["no white cell was found", "most cells are flagged for review"], ""
    )
    shares = {
        "share": count / np.maximum(cells, 1),
        "low": np.where(count > 0, special.betaincinv(count, cells - count + 1, 0.025), 0),
        "high": np.where(count < cells, special.betaincinv(count + 1, cells - count, 0.975), 1),
    }
    return pd.DataFrame(
        {
            "scope": scope,
            "name": counts.index.repeat(classes),
            "cells": cells,
            "flagged": doubtful,
            "class": np.tile(counts.columns, units),
            "count": pd.Series(count, dtype="Int64").mask(refused),
            **{name: np.where(withheld == "", v.round(4), np.nan) for name, v in shares.items()},
            "withheld": withheld,
        }
    )
