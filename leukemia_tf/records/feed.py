"""The tf.data input of a training: which images an epoch shows, and how they look."""

import dataclasses
from collections.abc import Callable, Collection

import numpy as np
import tensorflow as tf

from leukemia_tf.framing.frames import Framing
from leukemia_tf.records.image_set import ImageSet

_MIXUP_CHANCE = 0.5


@dataclasses.dataclass(frozen=True)
class Feed:
    """A network's inputs.

    Attributes:
        batches: (rows, batch size, seed) to batches of inputs for those rows, in order. The seed
            drives augmentation, and is None for validation.
    """

    targets: np.ndarray
    batches: Callable[[np.ndarray, int, int | None], tf.data.Dataset]


def image_feed(images: ImageSet, framing: Framing, augment: Collection[str] = ("none",)) -> Feed:
    """Float32 frames. A field shows another of its cells in each epoch."""
    transform = None
    if set(augment) != {"none"}:
        # KerasCV takes a second to import, which prediction should not pay.
        from leukemia_tf.records.augmentation import augmenter

        transform = tf.function(augmenter(augment), autograph=False)

    def batches(rows: np.ndarray, batch_size: int, seed: int | None) -> tf.data.Dataset:
        base = tf.constant(seed or 0, tf.int64)

        def prepare(step: tf.Tensor, frames: tf.Tensor) -> tf.Tensor:
            if transform is None or seed is None:
                return tf.cast(frames, tf.float32)
            return transform(frames, tf.stack([base, step]))

        return (
            images.take(rows)
            .tiles(framing)
            .map(lambda tiles: tiles[base % tf.shape(tiles, tf.int64)[0]])
            .batch(batch_size)
            .enumerate()
            .map(prepare, num_parallel_calls=tf.data.AUTOTUNE)
        )

    return Feed(images.targets, batches)


def epoch_rows(targets: np.ndarray, batch_size: int, oversample: bool, seed: int) -> np.ndarray:
    """An epoch's shuffled rows, wrapped round to fill the last batch.

    Oversampling repeats each class's rows until it is as large as the largest.
    """
    random = np.random.default_rng(seed)
    rows = np.arange(len(targets))
    if oversample:
        by_class = [random.permutation(rows[targets == label]) for label in np.unique(targets)]
        largest = max(map(len, by_class))
        rows = np.concatenate([np.resize(members, largest) for members in by_class])
    return np.resize(random.permutation(rows), -(-len(rows) // batch_size) * batch_size)


def labelled(
    feed: Feed, rows: np.ndarray, batch_size: int, seed: int, wanted: np.ndarray, mixup: bool
) -> tf.data.Dataset:
    """An epoch's (inputs, targets) batches. Row c of `wanted` is the target for class c.

    Mixup (Zhang et al. 2018) blends up to half of another image of the batch into each one, and as
    much of its target.
    """
    targets = wanted[feed.targets[rows]].astype("float32")
    parts = [targets]
    if mixup:
        random = np.random.default_rng([seed, 1])
        blended = random.random(len(rows)) < _MIXUP_CHANCE
        parts.append(np.float32(random.uniform(0, 0.5, len(rows)) * blended))
    batches = tf.data.Dataset.zip(
        feed.batches(rows, batch_size, seed),
        *(tf.data.Dataset.from_tensor_slices(part).batch(batch_size) for part in parts),
    )
    return (batches.map(_blend) if mixup else batches).prefetch(2)


def _blend(frames: tf.Tensor, targets: tf.Tensor, shares: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return (
        frames + shares[:, None, None, None] * (tf.roll(frames, 1, 0) - frames),
        targets + shares[:, None] * (tf.roll(targets, 1, 0) - targets),
    )


def even_sample(targets: np.ndarray, most: int, seed: int) -> np.ndarray:
    """At most `most` rows, in order. The largest classes give up theirs first."""
    shuffled = np.random.default_rng(seed).permutation(len(targets))
    place = np.empty(len(targets), int)
    for label in np.unique(targets):
        rows = shuffled[targets[shuffled] == label]
        place[rows] = np.arange(len(rows))
    return np.sort(np.argsort(place, kind="stable")[:most])


def class_weights(targets: np.ndarray, classes: int) -> np.ndarray:
    """Weights under which every class that is present counts the same, with a mean of 1."""
    counts = np.bincount(targets, minlength=classes)
    return len(targets) / (np.count_nonzero(counts) * np.maximum(counts, 1))
