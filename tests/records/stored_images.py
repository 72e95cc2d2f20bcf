"""Arrays as an ImageSet, without a catalogue."""

import hashlib
import uuid

import numpy as np
import tensorflow as tf

from leukemia_tf.records.encoding import png_bytes
from leukemia_tf.records.image_set import ImageSet


def stored_images(arrays, folder, targets=None):
    folder.mkdir(parents=True, exist_ok=True)
    shard, hashes = folder / f"{uuid.uuid4().hex}.tfrecord", []
    with tf.io.TFRecordWriter(str(shard)) as writer:
        for data in map(png_bytes, arrays):
            hashes.append(hashlib.sha256(data).hexdigest())
            example = tf.train.Example()
            example.features.feature["hash"].bytes_list.value.append(hashes[-1].encode())
            example.features.feature["image"].bytes_list.value.append(data)
            writer.write(example.SerializeToString())
    keys = np.array(hashes, dtype=object)
    known = np.full(len(keys), -1) if targets is None else np.asarray(targets)
    return ImageSet((shard,), keys, keys, known, keys)
