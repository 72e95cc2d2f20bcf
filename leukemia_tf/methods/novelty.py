"""Tells images that are unlike the training data by their embedding."""

from __future__ import annotations

import dataclasses

import numpy as np
import tensorflow as tf

_NEIGHBOUR = 5
# How far the limit lies past the own lab's farthest cells, as a share of their spread. Another
# lab's cells mostly fall within this margin, and are usually classified rightly.
_MARGIN = 0.5


@dataclasses.dataclass(frozen=True)
class Novelty:
    """The cosine distance to the fifth nearest training image, on standardised features."""

    mean: np.ndarray
    scale: np.ndarray
    references: np.ndarray
    limit: np.ndarray

    @classmethod
    def fit(cls, train: np.ndarray, validation: np.ndarray) -> Novelty:
        mean, sd = train.mean(0), train.std(0)
        scale = sd + 1e-3 * np.median(sd) + 1e-9
        references = tf.math.l2_normalize((train - mean) / scale, -1).numpy()
        novelty = cls(*(np.asarray(part, np.float32) for part in (mean, scale, references, np.inf)))
        # Training images sit closer together than new ones, but a validation part can be tiny.
        limits = [
            np.quantile(distances, [0.99, 0.5]) @ [1 + _MARGIN, -_MARGIN]
            for distances in (novelty.distance(train, own=True), novelty.distance(validation))
            if len(distances)
        ]
        return dataclasses.replace(novelty, limit=np.asarray(max(limits) + 1e-4, np.float32))

    def distance(self, embedding: tf.Tensor | np.ndarray, own: bool = False) -> tf.Tensor:
        """`own` skips the nearest reference, which is the image itself."""
        features = (tf.cast(embedding, tf.float32) - self.mean) / self.scale
        similarity = tf.matmul(tf.math.l2_normalize(features, -1), self.references.T)
        rank = min(_NEIGHBOUR + own, len(self.references))
        return 1 - tf.math.top_k(similarity, rank).values[:, -1]
