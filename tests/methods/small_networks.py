"""Tiny images and fits for the tests of the Keras methods."""

import keras
import numpy as np
import tensorflow as tf

from leukemia_tf.methods.contract import Context
from leukemia_tf.methods.decision import Decision
from leukemia_tf.methods.registry import new_method
from leukemia_tf.records.encoding import png_bytes
from leukemia_tf.runs.recipes import recipe_of
from leukemia_tf.serving.saved_model import write_saved_model
from tests.records.stored_images import stored_images

CLASSES = ("red", "green", "blue")


def tinted_images(folder, count=12, seed=0):
    """Noise with one channel raised, which is the class."""
    targets = np.arange(count) % 3
    noise = np.random.default_rng(seed).integers(0, 120, (count, 24, 24, 3))
    pixels = (noise + 130 * np.eye(3, dtype=int)[targets][:, None, None]).astype("uint8")
    return stored_images(pixels, folder / "cache", targets)


def tiny_body(size, weights):
    """Stands for a backbone."""
    pixels = keras.Input((size, size, 3))
    body = keras.Model(pixels, keras.layers.Conv2D(4, 8, 8, activation="relu")(pixels))
    if weights != "none":
        body.load_weights(weights)
    return body


def small_recipe(**flags):
    small = {"backbone": "squeezenet", "weights": "none", "image_size": 32, "precision": "float32"}
    return recipe_of(small | {"method": "transfer", "epochs": 1, "batch_size": 6} | flags)


def fitted(folder, train, validation, recipe, **context):
    method = new_method(recipe, CLASSES)
    fit = method.fit(
        train, validation, Context(**{"fold": "0", "seed": 0} | context, folder=folder)
    )
    return method, fit


def reloaded(method, folder):
    folder.mkdir()
    method.save(folder)
    keras.utils.set_random_seed(99)  # Weights that were not stored must not match by their seed.
    copy = new_method(method.recipe, method.classes)
    copy.load(folder)
    return copy


def assert_stored_and_served_alike(method, images, folder):
    """A reloaded copy, and the SavedModel made from it, answer as the fitted method does."""
    scores = method.predict(images)
    copy = reloaded(method, folder / "stored")
    again = copy.predict(images)
    for name in ("logits", "embedding"):
        expected = getattr(scores, name)
        tolerance = 1e-4 * np.abs(expected).max()
        np.testing.assert_allclose(getattr(again, name), expected, atol=tolerance)

    decision = Decision.fit(method, images, images, scores, "")
    write_saved_model(copy.serving_model(), decision, folder / "served")
    served = tf.saved_model.load(str(folder / "served"))
    encoded = tf.constant(list(map(png_bytes, images.pixels())))
    answer = served.signatures["serving_default"](image_bytes=encoded)
    expected = tf.nn.softmax(scores.logits / decision.temperature)
    np.testing.assert_allclose(answer["probabilities"], expected, atol=1e-3)
