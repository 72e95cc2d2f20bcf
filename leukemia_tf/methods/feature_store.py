"""A frozen network's outputs, computed once for each image and kept on disk."""

import collections
import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto

from leukemia_tf.framing.frames import Framing
from leukemia_tf.records.feed import Feed
from leukemia_tf.records.image_set import ImageSet
from leukemia_tf.serving.graph import in_batches
from leukemia_tf.storage import atomic


def extractor(network: keras.Model) -> Callable[[tf.Tensor], tf.Tensor]:
    """`network` as a graph on uint8 frames."""
    return tf.function(
        lambda frames: network(tf.cast(frames, tf.float32), training=False),
        input_signature=[tf.TensorSpec(network.input_shape, tf.uint8)],
        autograph=False,
    )


@dataclasses.dataclass(frozen=True)
class FeatureStore:
    """A file an image, named by its content, that holds the features of each of its frames.

    Attributes:
        folder: used for one network and one framing only.
        extract: frames to features. It is not called for an image that the folder holds.
    """

    folder: Path
    framing: Framing
    extract: Callable[[tf.Tensor], tf.Tensor]

    def tiles(self, images: ImageSet) -> tf.data.Dataset:
        """Each image's (tiles, ...) features, in order."""
        paths, shape = self._filled(images)
        return tf.data.Dataset.from_tensor_slices(paths).map(functools.partial(_read, shape=shape))

    def means(self, images: ImageSet) -> np.ndarray:
        """A row an image: the mean over its frames."""
        paths, shape = self._filled(images)
        means = np.empty((len(paths), *shape), np.float32)
        for row, path in enumerate(paths):
            means[row] = tf.make_ndarray(TensorProto.FromString(Path(path).read_bytes())).mean(
                axis=0
            )
        return means

    def feed(self, images: ImageSet) -> Feed:
        """A field shows another of its cells in each epoch, as in `image_feed`."""
        paths, shape = self._filled(images)

        def batches(rows: np.ndarray, batch_size: int, seed: int | None) -> tf.data.Dataset:
            base = tf.constant(seed or 0, tf.int64)

            def read(path: tf.Tensor) -> tf.Tensor:
                tiles = _read(path, shape)
                return tiles[base % tf.shape(tiles, tf.int64)[0]]

            return tf.data.Dataset.from_tensor_slices(paths[rows]).map(read).batch(batch_size)

        return Feed(images.targets, batches)

    def _filled(self, images: ImageSet) -> tuple[np.ndarray, tuple[int, ...]]:
        """Each image's file, and the shape of a frame's features."""
        paths = np.array([f"{self.folder}/{key}" for key in images.keys], dtype=object)

        def store(batch: list[tuple[str, np.ndarray]]) -> None:
            keys, tiles = zip(*batch, strict=True)
            parts = tf.split(self.extract(np.concatenate(tiles)), [len(each) for each in tiles])
            for key, features in zip(keys, parts, strict=True):
                with atomic(self.folder / key) as draft:
                    draft.write_bytes(tf.io.serialize_tensor(features).numpy())

        waiting = images.uncached(self.framing, self.folder, "Embedding", True)
        collections.deque(in_batches(store, waiting, self.framing.size), 0)
        return paths, tuple(tf.io.parse_tensor(tf.io.read_file(paths[0]), tf.float32).shape[1:])


def _read(path: tf.Tensor, shape: tuple[int, ...]) -> tf.Tensor:
    return tf.ensure_shape(tf.io.parse_tensor(tf.io.read_file(path), tf.float32), (None, *shape))
