"""The HOG and LBP images at 256 px: our layers against scikit-image, in one run.

python benchmarks/hog_lbp.py [--images=DIR]
"""

import argparse
import statistics
import time
from pathlib import Path

import leukemia_tf  # Before TensorFlow, to quiet it.
from leukemia_tf.catalogue.listing import find_images

# isort: split
import numpy as np
import tensorflow as tf
from PIL import Image
from skimage.feature import hog, local_binary_pattern

from leukemia_tf.models.texture import HogImage, LbpImage

SIZE, BATCH, TARGET = 256, 32, 80


def grey_images(folder):
    if folder is None:
        return np.random.default_rng(0).integers(0, 256, (BATCH, SIZE, SIZE), dtype="uint8")
    images = (Image.fromarray(leukemia_tf.read_image(path)) for path in find_images(folder)[:BATCH])
    return np.stack([image.convert("L").resize((SIZE, SIZE)) for image in images])


def milliseconds(function, images, repeats):
    """Wall-clock and CPU time for one image, each the median of three."""
    walls, cpus = [], []
    for _ in range(3):
        wall, cpu = time.perf_counter(), time.process_time()
        for _ in range(repeats):
            function(images)
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    return (
        np.array([statistics.median(walls), statistics.median(cpus)])
        * 1e3
        / (repeats * len(images))
    )


def scikit_image(images):
    return [
        (hog(image, 9, (8, 8), visualize=True)[1], local_binary_pattern(image, 8, 1))
        for image in images
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=Path, help="real images, in place of noise")
    images = grey_images(parser.parse_args().images)
    layers = HogImage(), LbpImage()
    graph = tf.function(lambda grey: [layer(tf.cast(grey, "float32")) for layer in layers])

    def ours(images):
        return [np.asarray(output) for output in graph(images)]

    error = np.abs(ours(images)[0][0] - scikit_image(images[:1])[0][0]).max()
    slow, quick = milliseconds(scikit_image, images, 1), milliseconds(ours, images, 20)
    print(f"largest HOG difference {error:.1e} grey levels")
    for clock, theirs, mine in zip(("wall", "CPU"), slow, quick, strict=True):
        print(f"{clock}: scikit-image {theirs:.1f} ms, ours {mine:.2f} ms, {theirs / mine:.0f}x")
    print(f"target: {TARGET}x by the wall clock")


if __name__ == "__main__":
    main()
