"""A network together with its framing: the one scoring path of Python and of the SavedModel."""

import keras
import numpy as np
import tensorflow as tf
from tqdm import tqdm

from leukemia_tf.records.framing import Framing
from leukemia_tf.records.image_set import ImageSet

_BATCH_SIZE = 16


class ServingModel:
    """`network` takes float32 frames in 0..255 and gives {"logits", "embedding"}."""

    def __init__(self, framing: Framing, network: keras.Model) -> None:
        self.framing = framing
        self.network = network
        self.frames_spec = tf.TensorSpec((None, framing.size, framing.size, 3), tf.uint8)
        self.score_frames = tf.function(
            self._score_frames,
            input_signature=[self.frames_spec, tf.TensorSpec((None,), tf.int32)],
            autograph=False,
        )

    def _score_frames(self, frames: tf.Tensor, counts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Logits and embedding of images with `counts` frames each: a field's are averaged."""
        outputs = self.network(tf.cast(frames, tf.float32), training=False)
        owners = tf.repeat(tf.range(tf.size(counts)), counts)
        return (
            tf.math.segment_mean(outputs["logits"], owners),
            tf.math.segment_mean(outputs["embedding"], owners),
        )

    def score(self, images: ImageSet) -> tuple[np.ndarray, np.ndarray]:
        batches = (
            images.tiles(self.framing)
            .ragged_batch(_BATCH_SIZE, row_splits_dtype=tf.int32)
            .prefetch(2)
        )
        progress = tqdm(batches, desc="Scoring", unit="batch", delay=2, leave=False)
        parts = [self.score_frames(tiles.values, tiles.row_lengths()) for tiles in progress]
        logits, embedding = map(np.concatenate, zip(*parts, strict=True))
        return logits, embedding
