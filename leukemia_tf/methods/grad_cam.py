"""Grad-CAM (Selvaraju et al. 2017): where in a frame the evidence for its predicted class lies."""

import cv2
import keras
import numpy as np
import tensorflow as tf

from leukemia_tf.models.classifier import FeatureMap

_OPACITY = 0.55
_SMALLEST_PICTURE = 224


def class_activation_maps(network: keras.Model, frames: np.ndarray) -> np.ndarray:
    """(n, size, size) maps whose peak is 1, or all 0 where no place favours the predicted class.

    The score explained is the predicted logit less the mean logit: a shift that all classes
    share decides nothing. A network with several branches gives the sum of their maps.
    """
    marked = [layer.output for layer in network.layers if isinstance(layer, FeatureMap)]
    features = keras.Model(network.input, marked)(np.asarray(frames, "float32"), training=False)
    features = keras.tree.flatten(features)
    head = keras.Model(marked, network.output["logits"])
    with tf.GradientTape() as tape:
        tape.watch(features)
        logits = head(features, training=False)
        score = tf.reduce_max(logits, axis=1) - tf.reduce_mean(logits, axis=1)
    total = tf.zeros((*frames.shape[:3], 1))
    for feature, gradient in zip(features, tape.gradient(score, features), strict=True):
        # Summed and not averaged, so that branches with different grids weigh by their evidence.
        weights = tf.reduce_sum(gradient, axis=(1, 2), keepdims=True)
        evidence = tf.reduce_sum(weights * feature, axis=-1, keepdims=True)
        total += tf.image.resize(evidence, frames.shape[1:3])
    total = tf.nn.relu(total[..., 0])
    return tf.math.divide_no_nan(total, tf.reduce_max(total, (1, 2), keepdims=True)).numpy()


def grad_cam(network: keras.Model, frames: np.ndarray) -> list[np.ndarray]:
    """Each RGB frame (0..255) as a uint8 picture, tinted where its class activation is high."""
    frames = np.asarray(frames, "float32")
    return list(map(tinted, frames, class_activation_maps(network, frames)))


def tinted(frame: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """A square RGB frame as a uint8 picture, coloured by a map from 0 to 1 of any size."""
    side = max(len(frame), _SMALLEST_PICTURE)
    frame, heat = (cv2.resize(np.float32(image), (side, side)) for image in (frame, heat))
    colours = cv2.applyColorMap((255 * heat).astype("uint8"), cv2.COLORMAP_TURBO)[..., ::-1]
    opacity = _OPACITY * heat[..., None]
    return (frame * (1 - opacity) + colours * opacity).round().astype("uint8")
