"""The composed warp against five chained KerasCV layers, and the input pipeline on its own.

python benchmarks/augmentation.py FOLDER [DATASET]
"""

import os
import statistics
import sys
import tempfile
import time

import keras_cv
import numpy as np
import tensorflow as tf

from leukemia_tf.catalogue.catalogue import load_catalogue
from leukemia_tf.catalogue.spec import DataSpec
from leukemia_tf.experiment.dataset import image_set
from leukemia_tf.framing.frames import Framing
from leukemia_tf.records.feed import image_feed

BATCH = 32


def images_per_second(batches):
    def once():
        started = time.perf_counter()
        return sum(len(batch) for batch in batches.prefetch(2)) / (time.perf_counter() - started)

    once()
    return statistics.median(once() for _ in range(3))


def main(folder, dataset="folder"):
    layers = keras_cv.layers
    chain = layers.Augmenter(
        [
            layers.RandomRotation(40 / 360),
            layers.RandomTranslation(0.2, 0.2),
            layers.RandomFlip("horizontal_and_vertical"),
            layers.RandomZoom(0.2),
            layers.RandomShear(x_factor=0.36),
        ]
    )
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TFDS_DATA_DIR"] = cache
        images = image_set(load_catalogue(DataSpec(folder, dataset)))
        images = images.take(np.arange(len(images))[:256])

        def ours(size, augment, count):
            feed = image_feed(images, Framing(size), augment)
            return feed.batches(
                np.arange(count) % len(images), BATCH, 1 if augment != ["none"] else None
            )

        chained = images_per_second(ours(224, ["none"], 384).map(chain, tf.data.AUTOTUNE))
        composed = images_per_second(ours(224, ["all"], 1024))
        print(
            f"224 px: chained {chained:.0f}, composed {composed:.0f}/s ({composed / chained:.1f}x)"
        )
        for augment in (["all"], ["pose", "smear", "optics", "stain"]):
            print(
                f"112 px, {','.join(augment)}: {images_per_second(ours(112, augment, 3072)):.0f}/s"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
