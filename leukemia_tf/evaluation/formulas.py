"""Every metric, for all bootstrap draws at once. The tests hold them to scikit-learn."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

from leukemia_tf.errors import UserError
from leukemia_tf.evaluation.resampling import Resamples, ratio

# The positive class's own rates, under the names that they have at the top level.
OF_POSITIVE_CLASS = {
    "sensitivity": "recall",
    "specificity": "specificity",
    "precision": "precision",
    "f1": "f1",
}
CALIBRATION_BINS = 15
# Draws of an area see at most this many thresholds. They crowd at the lowest-scoring positives,
# where nearly all of a good model's mistakes are.
_THRESHOLD_LEVELS = np.linspace(0, 1, 100) ** 2

Draws = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Answers:
    """predictions.csv as arrays. `predicted` is len(classes) where a method gave no answer."""

    classes: tuple[str, ...]
    truth: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def of(cls, predictions: pd.DataFrame, classes: Sequence[str]) -> "Answers":
        truth = pd.Index([*classes]).get_indexer(predictions["label"])
        predicted = pd.Index([*classes, ""]).get_indexer(predictions["predicted"])
        probabilities = predictions[[f"p_{name}" for name in classes]].to_numpy(float)
        broken = (truth < 0) | (predicted < 0) | ~np.isfinite(probabilities).all(axis=1)
        if broken.any():
            raise UserError(
                f"{predictions.iloc[:, 0][broken].iloc[0]} cannot be scored: it needs finite "
                f"probabilities, and a label and an answer among {', '.join(classes)}."
            )
        confidence = predictions["confidence"].to_numpy(float)
        return cls(tuple(classes), truth, predicted, confidence, probabilities)

    @property
    def right(self) -> np.ndarray:
        return self.truth == self.predicted

    @property
    def answered(self) -> np.ndarray:
        return self.predicted < len(self.classes)


class Formulas:
    """The draws of each metric. With `pseudo_groups` off they hold no pseudo-group."""

    def __init__(self, answers: Answers, resamples: Resamples, pseudo_groups: bool = True) -> None:
        self._answers, self._resamples = answers, resamples
        count = len(answers.classes)
        cells = answers.truth * (count + 1) + answers.predicted
        self.confusion = resamples.totals(cells, count * (count + 1)).reshape(count, count + 1, -1)
        self.present = np.flatnonzero(self.confusion[..., 0].sum(axis=1))
        self._group_size = pseudo_groups * np.array(
            [resamples.typical_size(answers.truth == index) for index in range(count)]
        )
        self._class_weights, self._pseudo_class = resamples.class_weights(
            [answers.truth == index for index in self.present], pseudo_groups
        )
        self._rankings = [
            _Ranking(answers.truth == index, answers.probabilities[:, index], resamples)
            for index in range(count)
        ]

    def overall(self, positive_class: str) -> Draws:
        """Averages are over the classes present; one never predicted has precision 0 in them."""
        pseudo = self._pseudo_confusion()
        confusion = self.confusion + pseudo
        each = self._rates(_outcomes(pseudo))
        support = self.confusion[self.present, :, :1].sum(axis=1)
        draws = _agreement(confusion)
        if len(self.present) == 1:
            draws["kappa"] = draws["mcc"] = draws["kappa"] * np.nan
        for name in ("precision", "recall", "specificity", "f1"):
            rates = each[name][self.present]
            rates = np.nan_to_num(rates) if name == "precision" else rates
            # One group's mistakes lower the F1 of two classes.
            reach = 2 if name == "f1" else 1
            draws[f"macro_{name}"] = self._mean(rates, reach)
            draws[f"weighted_{name}"] = self._mean(rates, reach, support / support.mean(axis=0))
        draws["balanced_accuracy"] = draws["macro_recall"]
        classes = self._answers.classes
        for name, rate in OF_POSITIVE_CLASS.items():
            # Undefined without a positive class: the alphabet never chooses one.
            draws[name] = draws["accuracy"] * np.nan
            if positive_class:
                draws[name] = self.by_class[rate][classes.index(positive_class)]
        if len(classes) == 2 and positive_class:
            index = classes.index(positive_class)
            return draws | {name: self.by_class[name][index] for name in ("roc_auc", "pr_auc")}
        areas = self._areas(_outcomes(pseudo))
        return draws | {
            name: self._mean(area[self.present], 1 + (name == "pr_auc"))
            for name, area in areas.items()
        }

    @functools.cached_property
    def by_class(self) -> Draws:
        """(classes, draws): each class against the rest."""
        resamples, own = self._resamples, self._group_size
        others = (own.sum() - own) / np.maximum(1, np.count_nonzero(own) - (own > 0))
        inside, outside = (
            np.outer(own, resamples.pseudo_group_weight),
            np.outer(others, resamples.pseudo_group_weight),
        )
        hit, cleared = inside * resamples.pseudo_group_right, outside * resamples.pseudo_group_right
        both = np.stack([hit, inside - hit, outside - cleared, cleared, outside])
        # A proportion sees one of these two groups. F1 and the areas would see both, so they get
        # the class's own group in half of the draws, and the other in the rest.
        turn = np.arange(both.shape[-1]) % 4 < 2
        either = both * np.stack([turn, turn, ~turn, ~turn, ~turn])[:, None]
        return self._rates(both) | {"f1": self._rates(either)["f1"]} | self._areas(either)

    def calibration(self) -> Draws:
        """Cross-entropy, and the expected calibration error of the answered images."""
        answers, totals = self._answers, self._resamples.totals
        true = answers.probabilities[np.arange(len(answers.truth)), answers.truth]
        loss = -np.log(np.clip(true, np.finfo(float).eps, 1))
        confidence = np.where(answers.answered, answers.confidence, 0)
        gaps = totals(confidence_bin(confidence), CALIBRATION_BINS, answers.right - confidence)
        return {
            "loss": totals(np.zeros(len(loss)), 1, loss)[0] / self.confusion.sum(axis=(0, 1)),
            "ece": ratio(np.abs(gaps).sum(axis=0), self.confusion[:, :-1].sum(axis=(0, 1))),
        }

    def _mean(self, values: np.ndarray, reach: int, sizes: np.ndarray | float = 1.0) -> np.ndarray:
        """Over the classes present, under the class weights, with `reach` pseudo-classes."""
        weights, pseudo = self._class_weights * sizes, reach * self._pseudo_class
        total = (values * weights).sum(axis=0) + pseudo * self._resamples.pseudo_group_right
        return total / (weights.sum(axis=0) + pseudo)

    def _pseudo_confusion(self) -> np.ndarray:
        """One group a draw: of a class that is present, and when wrong, taken for any other."""
        resamples, (count, _, draws) = self._resamples, self.confusion.shape
        truth = resamples.random.choice(self.present, draws)
        shift = resamples.random.integers(1, max(count, 2), draws) * ~resamples.pseudo_group_right
        confusion = np.zeros_like(self.confusion)
        weight = resamples.pseudo_group_weight * self._group_size[truth]
        confusion[truth, (truth + shift) % count, np.arange(draws)] = weight
        return confusion

    def _rates(self, pseudo: np.ndarray) -> Draws:
        hit, missed, false_alarm, cleared, negatives = _outcomes(self.confusion) + pseudo
        return {
            "precision": ratio(hit, hit + false_alarm),
            "recall": ratio(hit, hit + missed),
            "specificity": ratio(cleared, negatives),
            "f1": ratio(2 * hit, 2 * hit + missed + false_alarm),
        }

    def _areas(self, pseudo: np.ndarray) -> Draws:
        areas = np.array([r.areas(pseudo[:4, k]) for k, r in enumerate(self._rankings)])
        return {"roc_auc": areas[:, 0], "pr_auc": areas[:, 1]}


def confidence_bin(confidence: np.ndarray) -> np.ndarray:
    return np.clip(np.ceil(confidence * CALIBRATION_BINS) - 1, 0, CALIBRATION_BINS - 1).astype(int)


def _outcomes(confusion: np.ndarray) -> np.ndarray:
    """TP, FN, FP, TN and all negatives, by class. An unanswered negative is not a true one."""
    answered = confusion[:, :-1]
    hit, actual = np.einsum("kkd->kd", answered), confusion.sum(axis=1)
    false_alarm = answered.sum(axis=0) - hit
    answered_by_class = answered.sum(axis=1)
    cleared = np.maximum(answered_by_class.sum(axis=0) - answered_by_class - false_alarm, 0)
    return np.stack([hit, actual - hit, false_alarm, cleared, actual.sum(axis=0) - actual])


def _agreement(confusion: np.ndarray) -> Draws:
    total = confusion.sum(axis=(0, 1))
    accuracy = np.trace(confusion) / total
    actual, called = confusion.sum(axis=1) / total, confusion.sum(axis=0) / total
    chance = (actual * called[:-1]).sum(axis=0)
    spread = (1 - (actual**2).sum(axis=0)) * (1 - (called**2).sum(axis=0))
    # Rounding can carry a perfect score a hair past 1.
    return {
        "accuracy": np.minimum(accuracy, 1),
        "error_rate": np.maximum(1 - accuracy, 0),
        "kappa": ratio(accuracy - chance, 1 - chance).clip(-1, 1),
        "mcc": ratio(accuracy - chance, np.sqrt(np.abs(spread))).clip(-1, 1),
    }


class _Ranking:
    """One class's scores, as a histogram of positives and one of negatives for each draw."""

    def __init__(self, positive: np.ndarray, scores: np.ndarray, resamples: Resamples) -> None:
        self._exact = None
        if positive.all() or not positive.any():
            return
        self._exact = [roc_auc_score(positive, scores), average_precision_score(positive, scores)]
        edges = np.unique(scores[positive])
        if len(edges) > len(_THRESHOLD_LEVELS):
            edges = np.unique(np.quantile(scores[positive], _THRESHOLD_LEVELS, method="lower"))
        # From the highest score down: a bin at each edge, one between edges, and one at each end
        # for pseudo images.
        bins = 2 * len(edges) + 3
        rank = bins - 2 - np.searchsorted(edges, scores) - np.searchsorted(edges, scores, "right")
        self._counts = resamples.totals(positive * bins + rank, 2 * bins).reshape(2, bins, -1)

    def areas(self, pseudo: np.ndarray) -> np.ndarray:
        """(2, draws): ROC AUC and average precision, given the pseudo TP, FN, FP and TN."""
        if self._exact is None:
            return np.full((2, pseudo.shape[1]), np.nan)
        negatives, positives = self._counts
        positives[0], positives[-1], negatives[0], negatives[-1] = pseudo
        found, alarms = positives.cumsum(axis=0), negatives.cumsum(axis=0)
        outranked = (positives * (alarms - negatives / 2)).sum(axis=0) / alarms[-1]
        precision = (positives * found / np.maximum(found + alarms, 1e-300)).sum(axis=0)
        areas = np.stack([found[-1] - outranked, precision]) / found[-1]
        # Centred on scikit-learn's value, which uses every threshold.
        return np.clip(areas - areas[:, :1] + np.array(self._exact)[:, None], 0, 1)
