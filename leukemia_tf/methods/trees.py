"""A random forest as plain arrays, so that a stored model needs no pickle and no scikit-learn."""

from __future__ import annotations

import dataclasses
import warnings
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import make_scorer, precision_score
from sklearn.model_selection import RandomizedSearchCV, StratifiedGroupKFold

TREES = 100
SEARCH_DRAWS, SEARCH_FOLDS = 10, 5
SEARCH_SPACE = {
    "n_estimators": [50, 100, 200],
    "max_depth": [None, 6, 10, 16],
    "min_samples_leaf": [1, 2, 4],
    "max_features": [2, 4, 6, 8],
}
# The search makes 50 fits, so it sees at most this many cells of a class.
SEARCH_CELLS = 1000
_CHUNK = 2048


@dataclasses.dataclass(frozen=True)
class Trees:
    """The nodes of all trees in one list. A leaf is its own child.

    Attributes:
        roots: (trees,) each tree's first node.
        children: (nodes, 2) the node taken when the feature is at most, or above, the threshold.
        missing_right: (nodes,) whether a NaN goes to the second child.
        shares: (nodes, classes) the training weight of each class.
    """

    roots: np.ndarray
    children: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    missing_right: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, forest: RandomForestClassifier, classes: int) -> Trees:
        """From a forest whose labels are indices below `classes`; some may be absent."""
        trees = [estimator.tree_ for estimator in forest.estimators_]
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])

        def joined(name: str) -> np.ndarray:
            return np.concatenate([getattr(tree, name) for tree in trees])

        children = np.column_stack([joined("children_left"), joined("children_right")])
        nodes = np.arange(len(children))[:, None]
        shares = np.zeros((len(children), classes), np.float32)
        shares[:, forest.classes_] = joined("value")[:, 0]
        return cls(
            roots=roots,
            children=np.where(children < 0, nodes, children + roots.repeat(sizes)[:, None]).astype(
                np.int32
            ),
            feature=joined("feature").clip(0).astype(np.int16),
            threshold=joined("threshold"),
            missing_right=joined("missing_go_to_left") == 0,
            shares=shares,
        )

    def check(self, features: int, classes: int) -> None:
        """Raises ValueError unless every walk ends at a leaf that has these classes."""
        count = len(self.children)
        nodes = np.arange(count)[:, None]
        sound = (
            self.children.shape == (count, 2)
            and self.shares.shape == (count, classes)
            and self.feature.shape == self.threshold.shape == self.missing_right.shape == (count,)
            and self.roots.size > 0
            and np.isin(self.roots, nodes).all()
            and np.isin(self.feature, range(features)).all()
            and ((self.children >= nodes) & (self.children < count)).all()
        )
        if not sound:
            raise ValueError("its trees do not fit together")

    def probabilities(self, values: np.ndarray) -> np.ndarray:
        """(n, classes), equal to scikit-learn's `predict_proba`."""
        # scikit-learn compares float32 features with float64 thresholds.
        chunks = np.array_split(values.astype(np.float32), 1 + len(values) // _CHUNK)
        return np.concatenate([self.shares[self._leaves(chunk)].mean(axis=1) for chunk in chunks])

    def _leaves(self, values: np.ndarray) -> np.ndarray:
        nodes = np.tile(self.roots, len(values))
        walking = np.arange(len(nodes))
        while len(walking):
            at = nodes[walking]
            value = values[walking // len(self.roots), self.feature[at]]
            right = np.where(np.isnan(value), self.missing_right[at], value > self.threshold[at])
            nodes[walking] = self.children[at, right.astype(int)]
            walking = walking[nodes[walking] != at]
        return nodes.reshape(len(values), len(self.roots))


def grow(
    values: np.ndarray, targets: np.ndarray, seed: int, **settings: Any
) -> RandomForestClassifier:
    forest = RandomForestClassifier(TREES, random_state=seed, n_jobs=-1)
    return forest.set_params(**settings).fit(values, targets)


def search(
    values: np.ndarray, targets: np.ndarray, groups: np.ndarray, seed: int
) -> dict[str, Any]:
    """The paper's search: balanced class weights, and the draw with the best macro precision.

    Its folds keep groups whole. With too few cells to fold, the defaults stay.
    """
    random = np.random.default_rng(seed)
    classes = [np.flatnonzero(targets == target) for target in np.unique(targets)]
    rows = np.concatenate([random.permutation(members)[:SEARCH_CELLS] for members in classes])
    folds = min(SEARCH_FOLDS, len(np.unique(groups[rows])), max(map(len, classes)))
    settings: dict[str, Any] = {"class_weight": "balanced"}
    if folds < 2 or len(classes) < 2:
        return settings
    draws = RandomizedSearchCV(
        RandomForestClassifier(random_state=seed, **settings),
        SEARCH_SPACE,
        n_iter=SEARCH_DRAWS,
        scoring=make_scorer(precision_score, average="macro", zero_division=0, pos_label=None),
        cv=StratifiedGroupKFold(folds, shuffle=True, random_state=seed),
        refit=False,
        random_state=seed,
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        draws.fit(values[rows], targets[rows], groups=groups[rows])
    return settings | draws.best_params_
