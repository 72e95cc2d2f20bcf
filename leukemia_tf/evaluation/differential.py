"""The differential count of each field and each patient: counts.csv."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from scipy import special

from leukemia_tf.runs.predictions import POSSIBLE, UNLIKE

UNANSWERED = "(no answer)"
ADAPT = "the model does not know this lab: adapt it with `review` and `train --init_from`"
_MOST_UNLIKE = 0.25


def class_titles(predictions: pd.DataFrame, classes: Iterable[str]) -> dict[str, str]:
    """A class that always goes to review is counted under a name that says so."""
    possible = set(predictions["predicted"][predictions["reason"] == POSSIBLE])
    return {name: f"{POSSIBLE} {name}s" if name in possible else name for name in classes}


def differential(
    predictions: pd.DataFrame,
    classes: Sequence[str],
    fields: pd.DataFrame,
    set_aside: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """A row for each class in each patient, and then in each field.

    `predictions` has a row a cell, `fields` a row a field (image, patient), and `set_aside` a row
    for each cell that is not counted (image, cause). A flagged cell counts under its answer, since
    leaving out the doubtful would bias the shares against blasts. `withheld` says why no share is
    given. `low` and `high` are the exact (Clopper-Pearson) 95% interval, which covers the sampling
    of cells and not the classifier's mistakes.
    """
    reasons = predictions.get("reason", pd.Series("", predictions.index))
    titles = class_titles(predictions.assign(reason=reasons), classes)
    answers = predictions["predicted"].replace(titles | {"": UNANSWERED})
    names = [*titles.values(), *([UNANSWERED] if (answers == UNANSWERED).any() else [])]
    counts = pd.crosstab(predictions["image"], answers)
    counts = counts.reindex(index=fields["image"], columns=names, fill_value=0)
    apart = pd.DataFrame(columns=["image", "cause"]) if set_aside is None else set_aside
    tallies = {
        "flagged": predictions["image"][predictions["review"] == 1],
        "doubted": predictions["image"][(predictions["review"] == 1) & (reasons != POSSIBLE)],
        **{cause: apart["image"][apart["cause"] == cause] for cause in ("smudged", "cut")},
    }
    tally = pd.DataFrame(
        {
            name: images.value_counts().reindex(fields["image"], fill_value=0)
            for name, images in tallies.items()
        }
    )
    patients = fields["patient"].replace("", None).to_numpy()
    unfamiliar = is_unfamiliar(reasons)
    parts = [
        _rows("patient", counts.groupby(patients).sum(), tally.groupby(patients).sum(), unfamiliar),
        _rows("field", counts, tally, unfamiliar),
    ]
    return pd.concat(parts, ignore_index=True)


def is_unfamiliar(reasons: pd.Series) -> bool:
    """Whether so many cells are unlike the training images that the others are suspect too."""
    return bool((reasons == UNLIKE).sum() > max(_MOST_UNLIKE * len(reasons), 4))


def exact_shares(count: np.ndarray, cells: np.ndarray | int) -> dict[str, np.ndarray]:
    return {
        "share": count / np.maximum(cells, 1),
        "low": np.where(count > 0, special.betaincinv(count, cells - count + 1, 0.025), 0),
        "high": np.where(count < cells, special.betaincinv(count + 1, cells - count, 0.975), 1),
    }


def _rows(scope: str, counts: pd.DataFrame, tally: pd.DataFrame, unfamiliar: bool) -> pd.DataFrame:
    units, classes = counts.shape
    count = counts.to_numpy(int).ravel()
    cells = counts.to_numpy(int).sum(axis=1).repeat(classes)
    tallied = {name: tally[name].to_numpy(int).repeat(classes) for name in tally}
    refused = (2 * tallied["doubted"] > cells) | unfamiliar
    withheld = np.select(
        [cells == 0, refused & unfamiliar, refused],
        ["no white cell was found", ADAPT, "most cells are flagged for review"],
        "",
    )
    shares = exact_shares(count, cells)
    return pd.DataFrame(
        {
            "scope": scope,
            "name": counts.index.repeat(classes),
            "cells": cells,
            "flagged": tallied["flagged"],
            "class": np.tile(counts.columns, units),
            "count": pd.Series(count, dtype="Int64").mask(refused),
            **{name: np.where(withheld == "", v.round(4), np.nan) for name, v in shares.items()},
            "withheld": withheld,
            "smudged": tallied["smudged"],
            "cut": tallied["cut"],
        }
    )
