"""One answer for a patient from the answers for their cells: a stage after any method.

`Pooling.decide` is written once, in TensorFlow: Python calls it, and the SavedModel holds it.
"""

from __future__ import annotations

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
import tensorflow as tf
from scipy import special

from leukemia_tf.errors import UserError
from leukemia_tf.methods.calibration import fit_temperature, fit_threshold
from leukemia_tf.methods.contract import Method
from leukemia_tf.methods.measured import stored_arrays
from leukemia_tf.methods.usual_cells import UsualCells
from leukemia_tf.records.image_set import ImageSet
from leukemia_tf.runs.ownership import writing
from leukemia_tf.runs.predictions import TOO_FEW, UNCERTAIN, UNLIKE, UNLIKE_PATIENTS, answers_table
from leukemia_tf.runs.tables import read_json, write_json

_NUMBERS, _ARRAYS = "pooling.json", "pooling.npz"
_ENOUGH_CELLS = 10
# With fewer held-out patients, the cells' own calibration is the better guess.
_CALIBRATED_FROM = 8


def pooled_logits(logits: tf.Tensor, patients: tf.Tensor, count: int) -> tf.Tensor:
    """The mean of each patient's cells, which count by how decided they are.

    Most cells of a smear say nothing of its diagnosis, and would dilute a plain mean.
    """
    centred, weights = _attention(logits)
    totals = [
        tf.math.unsorted_segment_sum(x, patients, count) for x in (centred * weights, weights)
    ]
    return tf.math.divide_no_nan(*totals)


def _attention(logits: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    centred = logits - tf.reduce_mean(logits, 1, keepdims=True)
    return centred, tf.math.reduce_std(logits, 1, keepdims=True) + 1e-3


def _log(probabilities: tf.Tensor) -> tf.Tensor:
    """Floored where the seven digits of predictions.csv end."""
    return tf.math.log(tf.maximum(tf.cast(probabilities, tf.float32), 1e-4))


@dataclasses.dataclass(frozen=True)
class Pooling:
    """Fitted without the test part. The defaults serve a model that was not trained by patient."""

    classes: tuple[str, ...]
    temperature: float = 1.0
    threshold: float | None = None
    positive_class: str = ""
    review_below: float = 0.75
    least_cells: int = 1
    usual: UsualCells | None = None

    @classmethod
    def fit(
        cls,
        method: Method,
        train: ImageSet,
        held_out: ImageSet,
        answers: pd.DataFrame,
        positive: str,
    ) -> Pooling:
        """`answers` are for `held_out`, from models that did not learn from its patients."""
        answered = (answers["predicted"] != "").to_numpy()
        patients, names = pd.factorize(np.asarray(held_out.patients)[answered])
        chances = answers[[f"p_{name}" for name in method.classes]].to_numpy()[answered]
        logits = pooled_logits(_log(chances), patients, len(names)).numpy().astype(float)
        targets = held_out.targets[answered][np.unique(patients, return_index=True)[1]]
        temperature = fit_temperature(logits, targets) if len(names) >= _CALIBRATED_FROM else 1.0
        threshold = None
        if sensitivity := method.recipe.target_sensitivity:
            column = method.classes.index(positive)
            if column not in targets:
                raise UserError(
                    f"--target_sensitivity: no {positive} patient is left to set the threshold on. "
                    "More patients of that class are needed."
                )
            diseased = special.softmax(logits[targets == column] / temperature, axis=1)
            threshold = fit_threshold(diseased[:, column], sensitivity, spare=1)
        sizes = pd.Series(train.patients).value_counts()
        least_cells = min(_ENOUGH_CELLS, int(sizes.quantile(0.1)))
        settings = temperature, threshold, positive, method.recipe.review_below, least_cells
        return cls(method.classes, *settings, UsualCells.fit(method, train))

    def decide(
        self, probabilities: tf.Tensor, embedding: tf.Tensor, reasons: tf.Tensor
    ) -> dict[str, tf.Tensor]:
        """From one patient's answered cells. `low` and `high` bound the confidence over cells."""
        logits, count = _log(probabilities), tf.shape(probabilities)[0]
        pooled = pooled_logits(logits, tf.zeros(count, tf.int32), 1)[0] / self.temperature
        chances = tf.nn.softmax(pooled)
        chosen, runner_up = tf.unstack(tf.math.top_k(chances, 2).indices)
        bar = 0.5
        if self.threshold is not None:
            column = self.classes.index(self.positive_class)
            is_positive = chances[column] >= self.threshold
            chosen = tf.where(is_positive, column, 1 - column)
            runner_up, bar = 1 - chosen, tf.where(is_positive, self.threshold, 1 - self.threshold)
        reach = self._reach(
            logits, tf.gather(logits, chosen, axis=1) - tf.gather(logits, runner_up, axis=1)
        )
        step = reach * tf.one_hot(chosen, len(self.classes))
        low, high = (tf.nn.softmax(pooled + sign * step)[chosen] for sign in (-1, 1))

        unlike = tf.cast(tf.strings.regex_full_match(reasons, f"{UNLIKE}.*"), tf.float32)
        unfamiliar = tf.reduce_sum(unlike) > tf.cast(count, tf.float32) / 2
        if self.usual:
            unfamiliar |= self.usual.lacking(embedding)
        # One image has no interval.
        sure = (chances[chosen] >= self.review_below) & ((low > bar) | tf.equal(count, 1))
        reason = tf.where(unfamiliar, UNLIKE_PATIENTS, tf.where(sure, "", UNCERTAIN))
        reason = tf.where(count < max(self.least_cells, 1), TOO_FEW, reason)
        return {
            "probabilities": chances,
            "label": tf.where(count > 0, tf.gather(self.classes, chosen), ""),
            "low": low,
            "high": high,
            "review": tf.cast(tf.not_equal(reason, ""), tf.int32),
            "reason": reason,
        }

    def _reach(self, logits: tf.Tensor, margins: tf.Tensor) -> tf.Tensor:
        """Half the 95% interval of the pooled margin, by the standard error of a weighted mean."""
        weights = _attention(logits)[1][:, 0]
        weights = tf.math.divide_no_nan(weights, tf.reduce_sum(weights))
        freedom = tf.maximum(tf.cast(tf.size(margins) - 1, tf.float32), 1e-3)
        errors = weights * (margins - tf.reduce_sum(weights * margins))
        variance = tf.reduce_sum(errors**2) * (freedom + 1) / freedom
        student = 1.96 + 2.4 / freedom + 5 / freedom**2  # Close to Student's t from 2 upward.
        return tf.where(freedom >= 1, student * tf.sqrt(variance) / self.temperature, 50.0)

    def answers(
        self, cells: pd.DataFrame, embedding: np.ndarray, patients: np.ndarray
    ) -> pd.DataFrame:
        """A row for each of `patients`, which are numbered from 0, from their cells' answers."""
        chances = cells[[f"p_{name}" for name in self.classes]].to_numpy()
        reasons, answered = cells["reason"].to_numpy(object), (cells["predicted"] != "").to_numpy()
        decided = []
        for _, rows in sorted(pd.Series(patients).groupby(patients).indices.items()):
            rows = rows[answered[rows]]
            decided.append(
                self.decide(chances[rows], embedding[rows], tf.constant(reasons[rows], tf.string))
            )
        found = {key: [each[key].numpy() for each in decided] for key in decided[0]}
        label, reason = ([text.decode() for text in found[key]] for key in ("label", "reason"))
        table = answers_table(self.classes, np.array(found["probabilities"]), label, reason)
        return table.assign(low=np.round(found["low"], 4), high=np.round(found["high"], 4))

    def save(self, folder: Path) -> None:
        numbers = {k: value for k, value in vars(self).items() if k not in ("classes", "usual")}
        write_json(numbers, folder / _NUMBERS)
        with writing(folder / _ARRAYS) as draft:
            np.savez(draft, **(vars(self.usual) if self.usual else {}))

    @classmethod
    def load(cls, folder: Path, classes: tuple[str, ...]) -> Pooling | None:
        if not (folder / _NUMBERS).exists():
            return None
        with stored_arrays(folder / _ARRAYS) as arrays:
            usual = UsualCells(**arrays) if arrays else None
            return cls(classes, usual=usual, **read_json(folder / _NUMBERS))
