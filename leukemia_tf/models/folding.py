"""Folds batch norm into the convolution before it, for a network that is only run."""

import keras
import numpy as np


def folded(network: keras.Model) -> list[np.ndarray]:
    """The weights of the same network built without batch norm, and with biases."""
    weights: list[np.ndarray] = []
    for layer in network.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            gamma, beta, mean, variance = layer.get_weights()
            scale = gamma / np.sqrt(variance + layer.epsilon)
            weights += [weights.pop() * scale, beta - mean * scale]
        else:
            weights += layer.get_weights()
    return weights
