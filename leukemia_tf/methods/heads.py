"""Linear discriminants on embeddings, and their answers for groups that they did not see."""

import dataclasses

import numpy as np
import pandas as pd
from scipy import linalg, sparse, special

from leukemia_tf.catalogue.dealing import deal
from leukemia_tf.methods.calibration import fit_temperature
from leukemia_tf.methods.pooling import pooled_logits

_INNER_FOLDS = 5
# A patient's answer averages many cells, so how those differ matters less than how patients do.
_WITHIN_PATIENT = 0.2


@dataclasses.dataclass(frozen=True)
class Head:
    mean: np.ndarray
    kernel: np.ndarray
    bias: np.ndarray

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return features @ self.kernel + (self.bias - self.mean @ self.kernel)


@dataclasses.dataclass(frozen=True)
class Examples:
    """`patients` is None unless the label belongs to the patient."""

    features: np.ndarray
    targets: np.ndarray
    groups: np.ndarray
    patients: np.ndarray | None
    classes: int

    def take(self, rows: np.ndarray) -> "Examples":
        patients = None if self.patients is None else self.patients[rows]
        parts = self.features[rows], self.targets[rows], self.groups[rows]
        return Examples(*parts, patients, self.classes)

    def fit(self, shrinkages: tuple[float, ...]) -> list[Head]:
        """A head for each shrinkage. Every class counts the same, and every patient within it."""
        units = np.arange(len(self.targets)) if self.patients is None else self.patients
        units = pd.factorize(units)[0]
        shares = 1 / np.bincount(units)[units]
        to_class = _averaging(self.targets, shares, self.classes)
        present = to_class.sum(axis=1) > 0
        weights = (to_class.sum(axis=0) / present.sum()).astype(np.float32)
        mean, spread = weights @ self.features, self.features.std(axis=0)
        scale = spread + 1e-3 * spread.mean() + 1e-12
        scatter = (self.features - mean) / scale
        centres = to_class @ scatter
        scatter -= centres[self.targets]
        if self.patients is not None:
            own = (_averaging(units, shares, units.max() + 1) @ scatter)[units]
            scatter = own + _WITHIN_PATIENT**0.5 * (scatter - own)
        scatter *= np.sqrt(weights)[:, None]
        # With fewer examples than features, Woodbury's identity gives the smaller system.
        is_wide, heads = len(scatter) < len(mean), []
        centres = centres.astype(np.float32)
        square = scatter @ scatter.T if is_wide else scatter.T @ scatter
        for shrinkage in shrinkages:
            factor = linalg.cho_factor(square + shrinkage * np.eye(len(square), dtype=np.float32))
            kernel = linalg.cho_solve(factor, scatter @ centres.T if is_wide else centres.T)
            if is_wide:
                kernel = (centres.T - scatter.T @ kernel) / shrinkage
            bias = -(centres * kernel.T).sum(axis=1) / 2
            # A class without examples stays below every answer.
            bias[~present] = 2 * (centres @ kernel + bias).min() - 10
            heads.append(Head(mean, kernel / scale[:, None], bias))
        return heads

    def folds(self, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """(fitted, held out) rows. No split group is divided."""
        groups = pd.factorize(self.groups)[0]
        count = min(_INNER_FOLDS, groups.max() + 1)
        if count < 2:  # Possible only where a paper's protocol divides the one group.
            groups, count = np.arange(len(groups)), 2
        random = np.random.default_rng(seed)
        parts = deal(groups, self.targets, [1 / count] * count, random, first_trains=False)
        return [(np.flatnonzero(parts != k), np.flatnonzero(parts == k)) for k in np.unique(parts)]

    def out_of_fold(self, shrinkages: tuple[float, ...], seed: int) -> np.ndarray:
        """(shrinkages, examples, classes) logits."""
        logits = np.zeros((len(shrinkages), len(self.targets), self.classes), np.float32)
        for fitted, held in self.folds(seed):
            logits[:, held] = [
                head(self.features[held]) for head in self.take(fitted).fit(shrinkages)
            ]
        return logits

    def by_unit(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The logits and targets of patients, or else of images."""
        if self.patients is None:
            return logits, self.targets
        units, names = pd.factorize(self.patients)
        targets = self.targets[np.unique(units, return_index=True)[1]]
        return pooled_logits(logits, units, len(names)).numpy(), targets

    def judged(self, logits: np.ndarray) -> tuple[np.ndarray, float]:
        """Each unit's calibrated loss, weighted by class, and the balanced accuracy."""
        logits, targets = self.by_unit(logits)
        weights = 1 / np.bincount(targets)[targets]
        weights /= weights.mean()
        chances = special.log_softmax(logits / fit_temperature(logits, targets), axis=1)
        losses = -chances[np.arange(len(targets)), targets] * weights
        return losses, float(np.mean(weights * (logits.argmax(axis=1) == targets)))


def _averaging(keys: np.ndarray, shares: np.ndarray, count: int) -> sparse.csr_array:
    """(count, examples): gives the weighted mean of each key's examples."""
    weights = (shares / np.bincount(keys, shares)[keys]).astype(np.float32)
    return sparse.csr_array((weights, (keys, np.arange(len(keys)))), (count, len(keys)))
