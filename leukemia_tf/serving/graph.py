"""A network together with its framing: the one scoring path of Python and of the SavedModel."""

import itertools
from collections.abc import Callable, Iterator
from typing import TypeVar

import keras
import numpy as np
import tensorflow as tf

from leukemia_tf import work
from leukemia_tf.framing.frames import Framing
from leukemia_tf.records.image_set import Images

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
# A graph cannot exceed 2 GB, and is copied several times while it loads.
_MOST_FROZEN_WEIGHTS = 50_000_000
_CPU_BATCH_PIXELS = 4 * 224**2


def in_batches(
    function: Callable[[list[_Item]], _Result], items: Iterator[_Item], frame_size: int
) -> Iterator[_Result]:
    """A CPU is kept busiest by a small batch on each core, and a GPU by one large batch."""
    on_gpu = bool(tf.config.list_physical_devices("GPU"))
    count = 64 if on_gpu else min(max(_CPU_BATCH_PIXELS // frame_size**2, 4), 32)
    batches = iter(lambda: list(itertools.islice(items, count)), [])
    # The first builds and traces the network, which two threads must not do at once.
    yield from map(function, itertools.islice(batches, 1))
    yield from map(function, batches) if on_gpu else work.in_threads(function, batches)


class ServingModel:
    """`network` takes float32 frames in 0..255 and gives {"logits", "embedding"}."""

    def __init__(self, framing: Framing, network: keras.Model) -> None:
        self.framing = framing
        self.network = network
        # With constant weights, TensorFlow folds batch norm into the convolutions and lays their
        # kernels out once. Other networks only load more slowly for it.
        self.frozen = network.count_params() <= _MOST_FROZEN_WEIGHTS and any(
            isinstance(layer, keras.layers.BatchNormalization)
            for layer in network._flatten_layers()
        )
        self.frames_spec = tf.TensorSpec((None, framing.size, framing.size, 3), tf.uint8)
        self.score_frames = tf.function(
            self._score_frames,
            input_signature=[self.frames_spec, tf.TensorSpec((None,), tf.int32)],
            autograph=False,
        )

    def _score_frames(self, frames: tf.Tensor, counts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Logits and embedding of images with `counts` frames each: a field's are averaged."""
        outputs = self._call(tf.cast(frames, tf.float32))
        owners = tf.repeat(tf.range(tf.size(counts)), counts)
        return (
            tf.math.segment_mean(outputs["logits"], owners),
            tf.math.segment_mean(outputs["embedding"], owners),
        )

    def _call(self, frames: tf.Tensor) -> dict[str, tf.Tensor]:
        network = self.network
        if not self.frozen:
            return network(frames, training=False)
        with tf.init_scope():
            parts = network.trainable_variables, network.non_trainable_variables
            values = [[variable.numpy() for variable in part] for part in parts]
        constants = keras.tree.map_structure(tf.constant, values)
        return network.stateless_call(*constants, frames, training=False)[0]

    def score(self, images: Images) -> tuple[np.ndarray, np.ndarray]:
        def score(batch: list[np.ndarray]) -> tuple[tf.Tensor, tf.Tensor]:
            counts = np.array([len(tiles) for tiles in batch], np.int32)
            return self.score_frames(np.concatenate(batch), counts)

        framed = work.progress("Scoring", images.framed(self.framing), total=len(images))
        parts = list(in_batches(score, iter(framed), self.framing.size))
        logits, embedding = map(np.concatenate, zip(*parts, strict=True))
        return logits, embedding
