"""Tells a patient who lacks the kinds of cell that the training patients had, such as blasts.

No cell of a healthy smear is new to a leukemia model, whose patients have normal cells too. So the
question is turned round: how far are the training cells from the nearest of this patient's?
"""

from __future__ import annotations

import dataclasses

import numpy as np
import pandas as pd
import tensorflow as tf

from leukemia_tf.methods.contract import Method
from leukemia_tf.records.feed import even_sample
from leukemia_tf.records.image_set import ImageSet

# The measure depends on how many cells there are, so it has a limit for each of these numbers.
_SIZES = (8, 12, 16, 24, 32, 48, 64)
_MOST_REFERENCES, _MOST_PATIENTS, _FEWEST_PATIENTS = 1024, 150, 10
_FLAGGED_SHARE = 0.08


@dataclasses.dataclass(frozen=True)
class UsualCells:
    mean: np.ndarray
    scale: np.ndarray
    references: np.ndarray
    sizes: np.ndarray
    limits: np.ndarray

    @classmethod
    def fit(cls, method: Method, train: ImageSet) -> UsualCells | None:
        """None if the patients are too few, or have too few cells, to tell what is usual."""
        patients = pd.factorize(train.patients)[0]
        counts = np.bincount(patients)
        sizes = [
            size
            for size in _SIZES
            if (counts >= size).sum() >= max(_FEWEST_PATIENTS, len(counts) / 2)
        ]
        if not sizes:
            return None
        kept = np.flatnonzero(
            np.random.default_rng(0).permutation(len(counts))[patients] < _MOST_PATIENTS
        )
        rows = kept[even_sample(patients[kept], _SIZES[-1] * min(len(counts), _MOST_PATIENTS), 0)]
        scores = method.predict(train.take(rows))
        embedding, patients = (
            scores.embedding[scores.problems == ""],
            patients[rows][scores.problems == ""],
        )
        spread = embedding.std(axis=0)
        mean, scale = embedding.mean(axis=0), spread + 1e-3 * spread.mean() + 1e-9
        cells = tf.math.l2_normalize((embedding - mean) / scale, 1).numpy()
        chosen = even_sample(patients, _MOST_REFERENCES, 0)
        similarity = cells @ cells[chosen].T
        own = [
            similarity[patients == each][:, patients[chosen] != each]
            for each in np.unique(patients)
        ]
        limits = [
            np.quantile(
                [_gap(each, size) for each in own if len(each) >= size] or [np.inf],
                1 - _FLAGGED_SHARE,
            )
            for size in sizes
        ]
        return cls(
            mean, scale, cells[chosen], np.array(sizes, np.int32), np.array(limits, np.float32)
        )

    def lacking(self, embedding: tf.Tensor) -> tf.Tensor:
        """Of one patient's cells. Too few to judge are not flagged here."""
        level = tf.reduce_sum(tf.cast(tf.shape(embedding)[0] >= self.sizes, tf.int32)) - 1

        def judged() -> tf.Tensor:
            cells = tf.math.l2_normalize((embedding - self.mean) / self.scale, 1)
            gap = _gap(cells @ self.references.T, tf.gather(self.sizes, level))
            return gap > tf.gather(self.limits, level)

        return tf.cond(level >= 0, judged, lambda: tf.constant(False))


def _gap(similarity: tf.Tensor, size: tf.Tensor | int) -> tf.Tensor:
    """How far the worst covered references are from `size` of the cells, over how far those are
    from the references. `similarity` is (cells, references)."""
    count, references = tf.unstack(tf.shape(similarity))
    near = 1 - tf.reduce_mean(tf.math.top_k(similarity, tf.minimum(5, references)).values, 1)
    # Spread evenly from the most to the least familiar, so that their order does not matter.
    spread = tf.gather(tf.argsort(near), (2 * tf.range(size) + 1) * count // (2 * size))
    uncovered = tf.sort(1 - tf.reduce_max(tf.gather(similarity, spread), 0))
    return uncovered[references * 85 // 100] / (tf.reduce_mean(near) + 1e-6)
