"""How well the label is predicted without looking at the cell."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier

from leukemia_tf.catalogue.catalogue import Catalogue
from leukemia_tf.catalogue.dealing import deal

CUES = {
    "source": "source",
    "size_and_format": "image size with file format",
    "border": "the colour of the image's border",
    "marks": "a burned-in scale bar, arrow or text",
}
_FOLDS = 5
_MOST_PER_CLASS = 1000
# An alarm needs this much of the way from chance to a perfect score.
_ALARM_FROM = 0.25


def shortcuts(catalogue: Catalogue) -> dict[str, dict[str, Any]]:
    """For each cue its out-of-group balanced accuracy, beside chance.

    A class of one split group cannot be scored on unseen groups and is passed over. The result
    is empty if that leaves fewer than two classes.
    """
    rng = np.random.default_rng(0)
    table = catalogue.table.iloc[rng.permutation(len(catalogue.table))]
    table = table.groupby("label").head(_MOST_PER_CLASS)
    table = table[table.groupby("label").group.transform("nunique") > 1]
    if table.label.nunique() < 2:
        return {}
    labels, groups = pd.factorize(table.label, sort=True)[0], pd.factorize(table.group)[0]
    folds = deal(groups, labels, [1 / _FOLDS] * _FOLDS, rng, first_trains=False)
    features = {
        "source": _indicators(table.source),
        "size_and_format": np.hstack([table[["width", "height"]], _indicators(table.format)]),
        "border": catalogue.borders[table.index],
        "marks": catalogue.marks[table.index],
    }
    chance, noise = 1 / (labels.max() + 1), _noise(labels, groups)
    results = {}
    for cue, values in features.items():
        varies = bool((values != values[0]).any())
        score = _balanced_accuracy(values, labels, folds) if varies else chance
        alarm, classes = _is_alarming(score, labels, groups), []
        # One marked class among many hardly moves the score over all of them.
        if cue == "marks" and varies and not alarm and labels.max() > 1:
            for index, name in enumerate(sorted(set(table.label))):
                alone = (labels == index).astype(int)
                if _is_alarming(_balanced_accuracy(values, alone, folds), alone, groups):
                    classes.append(name)
        results[cue] = {
            "balanced_accuracy": float(score),
            "chance": float(chance),
            "chance_up_to": float(min(chance + 3 * noise, 1)),
            "varies": varies,
            "alarm": alarm or bool(classes),
            "gives_away": classes,
        }
    return results


def _is_alarming(score: float, labels: np.ndarray, groups: np.ndarray) -> bool:
    chance = 1 / (labels.max() + 1)
    gain, errors = (score - chance) / (1 - chance), (score - chance) / _noise(labels, groups)
    # Few patients cannot reach three standard errors even with a perfect score.
    return bool((gain >= _ALARM_FROM and errors >= 3) or (gain > 0.95 and errors >= 2.4))


def _indicators(values: pd.Series) -> np.ndarray:
    common = values.value_counts().index[:200].to_numpy(object)
    return values.to_numpy(object)[:, None] == common


def _balanced_accuracy(values: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> float:
    right = np.zeros(len(labels))
    for fold in np.unique(folds):
        held = folds == fold
        forest = ExtraTreesClassifier(
            20, min_samples_split=4, class_weight="balanced", random_state=0
        )
        right[held] = forest.fit(values[~held], labels[~held]).predict(values[held]) == labels[held]
    return float(np.mean(np.bincount(labels, right) / np.bincount(labels)))


def _noise(labels: np.ndarray, groups: np.ndarray) -> float:
    """The standard error of guessing, if each group is guessed right or wrong as one."""
    sizes = pd.Series(1, index=[labels, groups]).groupby(level=[0, 1]).sum()
    shares = sizes / sizes.groupby(level=0).transform("sum")
    chance = 1 / (labels.max() + 1)
    return float(chance * np.sqrt(chance * (1 - chance) * (shares**2).sum()))
