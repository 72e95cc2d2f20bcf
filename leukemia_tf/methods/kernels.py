"""Quicker ways for a CPU to train Keras's own layers: the same weights, and the same arithmetic.

benchmarks/patches.py times each one on and off.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

# Up to this many places in a map, oneDNN's kernel gradient is slower than one matrix product.
_SMALL_MAP = 64


@contextlib.contextmanager
def quick_layers(network: keras.Model) -> Iterator[None]:
    """Graphs of `network` that are traced in the block use the kernels of this module."""
    on_cpu = not tf.config.list_physical_devices("GPU")
    known = [layer for layer in network._flatten_layers() if on_cpu and type(layer) in SWAPS]
    swaps = [(layer, *SWAPS[type(layer)]) for layer in known]
    for layer, name, quick in swaps:
        vars(layer)[name] = functools.partial(quick, layer)
    try:
        yield
    finally:
        for layer, name, _ in swaps:
            del vars(layer)[name]


def _with_gradient(function: Callable[..., tuple[tf.Tensor, Callable]]) -> Callable[..., tf.Tensor]:
    """`tf.custom_gradient` keeps its graph for ever, so it gets one that holds no weights."""
    shared = tf.function(tf.custom_gradient(function), autograph=False)
    return lambda *inputs: shared(*map(tf.convert_to_tensor, inputs))


def _batch_norm(
    layer: layers.BatchNormalization, inputs: tf.Tensor, training: bool | None = None, **rest: Any
) -> tf.Tensor:
    plain = inputs.shape.rank == 4 and layer.axis in (-1, 3) and layer.scale and layer.center
    if (
        not (plain and training and layer.trainable)
        or layer.synchronized
        or inputs.dtype == tf.float16
    ):
        return layers.BatchNormalization.call(layer, inputs, training, **rest)
    outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
        inputs, layer.gamma.value, layer.beta.value, epsilon=layer.epsilon
    )
    # That kernel gives the sample variance, and Keras keeps the population's.
    count = tf.cast(tf.size(inputs) // inputs.shape[-1], tf.float32)
    updates = (layer.moving_mean, mean), (layer.moving_variance, variance * (1 - 1 / count))
    for average, value in updates:
        average.assign(average * layer.momentum + value * (1 - layer.momentum))
    return tf.cast(outputs, layer.compute_dtype)


def _convolution(layer: layers.Conv2D, inputs: tf.Tensor, kernel: keras.Variable) -> tf.Tensor:
    plain = layer.groups == 1 and layer.dilation_rate == (1, 1)
    size = layer.compute_output_shape(tuple(inputs.shape))[1:3]
    if not plain or None in size or np.prod(size) > _SMALL_MAP:
        return layers.Conv2D.convolution_op(layer, inputs, kernel)
    return _small_convolution(layer.strides, layer.padding)(inputs, kernel)


@functools.cache
def _small_convolution(strides: tuple[int, int], padding: str) -> Callable[..., tf.Tensor]:
    options = {"strides": (1, *strides, 1), "padding": padding.upper()}

    @_with_gradient
    def convolve(inputs: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        def gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            patches = _patches(inputs, kernel.shape[:2], options)
            by_kernel = tf.matmul(patches, tf.reshape(upstream, (-1, kernel.shape[-1])), True)
            by_inputs = tf.nn.conv2d_transpose(upstream, kernel, tf.shape(inputs), **options)
            return by_inputs, tf.reshape(by_kernel, kernel.shape)

        return tf.nn.conv2d(inputs, kernel, **options), gradients

    return convolve


def _patches(inputs: tf.Tensor, window: tuple[int, int], options: dict[str, Any]) -> tf.Tensor:
    """A row for each window. `extract_patches` only finds the places: a gather copies quicker."""
    _, height, width, channels = inputs.shape
    numbers = tf.reshape(tf.range(1, 1 + height * width), (1, height, width, 1))
    places = tf.image.extract_patches(numbers, (1, *window, 1), rates=(1, 1, 1, 1), **options)
    # Place 0 stands for the padding.
    padded = tf.pad(tf.reshape(inputs, (-1, height * width, channels)), [(0, 0), (1, 0), (0, 0)])
    gathered = tf.gather(padded, tf.reshape(places, [-1]), axis=1)
    return tf.reshape(gathered, (-1, places.shape[-1] * channels))


SWAPS: dict[type, tuple[str, Callable[..., tf.Tensor]]] = {
    layers.BatchNormalization: ("call", _batch_norm),
    layers.Conv2D: ("convolution_op", _convolution),
}
