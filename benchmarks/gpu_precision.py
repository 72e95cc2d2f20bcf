"""Mixed precision against float32 for the Keras-only models, on any backend and device.

    KERAS_BACKEND=jax python benchmarks/gpu_precision.py FOLDER [--size=256] [--epochs=10]

FOLDER holds class folders. It needs Keras, Pillow and OpenCV but not TensorFlow, and prints images
a second, whether the loss stayed finite, and accuracy on a random fifth of the images.
"""

import argparse
import sys
import time
from pathlib import Path

import keras
import numpy as np
from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[1]))
from leukemia_tf.models.backbones import build_backbone
from leukemia_tf.models.classifier import pooled_classifier
from leukemia_tf.models.three_snet import three_snet

BATCH = 32
NETWORKS = {
    "3snet": lambda size, classes: three_snet(size, ("grey", "lbp", "hog"), classes),
    "resnet50": lambda size, classes: pooled_classifier(
        build_backbone("resnet50", size, "none"), classes
    ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--size", type=int, default=256)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--networks", nargs="+", default=list(NETWORKS), choices=NETWORKS)
    options = parser.parse_args()
    files = np.random.default_rng(0).permutation(sorted(options.folder.glob("*/[!.]*.*")))
    x = np.float32([Image.open(file).convert("RGB").resize((options.size,) * 2) for file in files])
    classes, y = np.unique([file.parent.name for file in files], return_inverse=True)
    cut = int(0.8 * len(x)) // BATCH * BATCH
    for name in options.networks:
        for policy in ("float32", "mixed_bfloat16", "mixed_float16"):
            keras.config.set_dtype_policy(policy)
            keras.utils.set_random_seed(0)
            network = NETWORKS[name](options.size, len(classes))
            model = keras.Model(network.input, network.output["logits"])
            loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
            model.compile(keras.optimizers.Adam(1e-4), loss)
            model.fit(x[:cut], y[:cut], BATCH, verbose=0)  # Compiles.
            started = time.perf_counter()
            losses = model.fit(x[:cut], y[:cut], BATCH, options.epochs, verbose=0).history["loss"]
            rate = cut * options.epochs / (time.perf_counter() - started)
            accuracy = np.mean(model.predict(x[cut:], verbose=0).argmax(1) == y[cut:])
            print(
                f"{name} {policy}: {rate:.0f}/s, finite {np.isfinite(losses).all()}, {accuracy:.1%}"
            )


if __name__ == "__main__":
    main()
