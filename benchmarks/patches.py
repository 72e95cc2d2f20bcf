"""A training step of each shipped network, with each of our patches of Keras on and off.

    python benchmarks/patches.py [RECIPE...]

It also gives the rate at which the input pipeline alone delivers `robust`'s batches.
"""

import statistics
import sys
import time
from unittest import mock

import keras
import numpy as np
import tensorflow as tf

from leukemia_tf.experiment.api import resolve
from leukemia_tf.methods import hardware, kernels
from leukemia_tf.methods.adam import FusedAdam
from leukemia_tf.methods.contract import Context
from leukemia_tf.methods.registry import new_method
from leukemia_tf.methods.step import training_step
from leukemia_tf.models.recurrent import recurrent_classifier
from leukemia_tf.records.augmentation import augmenter

PATCHES = {
    "batch norm": keras.layers.BatchNormalization,
    "small convolutions": keras.layers.Conv2D,
    "Adam": None,
}


def stepper(network, batch_size, without):
    optimizer = (keras.optimizers.Adam if without == "Adam" else FusedAdam)(1e-4)
    optimizer.build(network.trainable_variables)
    step = training_step(network, optimizer, batch_size, compiled=False)
    batch = tf.random.uniform((batch_size, *network.input_shape[1:]), 0, 255)
    targets = tf.one_hot(np.arange(batch_size) % 2, 2)
    swaps = {kind: swap for kind, swap in kernels.SWAPS.items() if kind is not PATCHES.get(without)}
    with mock.patch.object(kernels, "SWAPS", swaps), kernels.quick_layers(network):
        step(batch, targets)
    return lambda: step(batch, targets).numpy()


def seconds(work, times=4):
    started = time.perf_counter()
    for _ in range(times):
        work()
    return (time.perf_counter() - started) / times


def compare(name):
    recipe = resolve(name).recipe
    method = new_method(recipe, ("a", "b"))
    with hardware.precision(hardware.training_precision("auto", method.gains_on_cpu)):
        if recipe.method == "gru_bilstm":
            network = recurrent_classifier((7, 1280), recipe.sequence, 2)  # On MobileNetV2's rows.
        else:
            network, _ = method.start(Context("", 0, None))
        steps = {off: stepper(network, recipe.batch_size, off) for off in ("", *PATCHES)}
    rounds = [{off: seconds(step) for off, step in steps.items()} for _ in range(3)]
    gains = {off: statistics.median(each[off] / each[""] for each in rounds) for off in PATCHES}
    print(name, *(f"{off} {gain:.2f}x" for off, gain in gains.items()), sep=", ", flush=True)


def pipeline():
    recipe = resolve("robust").recipe
    frames = np.random.default_rng(0).integers(0, 256, (32, *[recipe.image_size] * 2, 3), np.uint8)
    augment = augmenter(recipe.augment)
    batches = tf.data.Dataset.range(200).map(
        lambda step: augment(frames, tf.stack([step, step])), tf.data.AUTOTUNE
    )
    rounds = [seconds(lambda: sum(1 for _ in batches), 1) for _ in range(3)]
    print(f"the input pipeline: {200 * 32 / statistics.median(rounds):,.0f} images/s")


if __name__ == "__main__":
    for recipe in sys.argv[1:] or ["fast", "robust", "3snet", "gru_bilstm_softmax"]:
        compare(recipe)
    pipeline()
