"""Keras's own layers are the reference for outputs, gradients and moving statistics."""

import gc
import weakref

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from leukemia_tf.methods.hardware import precision
from leukemia_tf.methods.kernels import quick_layers

CASES = {
    "same": ((6, 5, 4), lambda: layers.Conv2D(3, 3, padding="same")),
    "same, strided, lopsided": ((8, 7, 4), lambda: layers.Conv2D(3, (3, 2), 2, "same")),
    "valid, strided": ((9, 8, 4), lambda: layers.Conv2D(3, 3, 2, use_bias=False)),
    "pointwise": ((4, 4, 4), lambda: layers.Conv2D(3, 1, 2)),
    "batch norm": ((2, 2, 4), lambda: layers.BatchNormalization(momentum=0.5)),
}


@pytest.mark.parametrize(("policy", "tolerance"), [("float32", 1e-5), ("mixed_bfloat16", 0.03)])
@pytest.mark.parametrize("case", CASES)
def test_a_quick_layer_trains_as_keras_does(case, policy, tolerance):
    shape, layer = CASES[case]
    random = np.random.default_rng(0)
    inputs = keras.Input(shape)
    with precision(policy):
        network = keras.Model(inputs, layer()(inputs))
    start = [random.uniform(-1, 1, weight.shape) for weight in network.weights]
    batch = tf.constant(random.normal(size=(3, *shape)), tf.float32)
    upstream = tf.constant(random.normal(size=(3, *network.output_shape[1:])), tf.float32)

    def step():
        with tf.GradientTape() as tape:
            tape.watch(batch)
            outputs = tf.cast(network(batch, training=True), tf.float32)
        return [outputs, *tape.gradient(outputs, [batch, *network.trainable_weights], upstream)]

    def result():
        network.set_weights(start)
        graph = tf.function(lambda: step(), autograph=False).get_concrete_function()
        return [*graph(), *network.get_weights()], [op.type for op in graph.graph.get_operations()]

    expected, plain_ops = result()
    with quick_layers(network):
        found, quick_ops = result()
    assert quick_ops != plain_ops == result()[1]
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=tolerance * np.abs(theirs).max())


def test_no_weight_outlives_its_network():
    def trained_once():
        inputs = keras.Input((4, 4, 3))
        network = keras.Model(inputs, layers.BatchNormalization()(layers.Conv2D(2, 3)(inputs)))

        def step():
            with tf.GradientTape() as tape:
                outputs = network(tf.ones((2, 4, 4, 3)), training=True)
            return tape.gradient(outputs, network.trainable_weights)

        with quick_layers(network):
            tf.function(step, autograph=False)()
        return [weakref.ref(weight.value) for weight in network.weights]

    weights = trained_once()
    gc.collect()
    assert [weight() for weight in weights] == [None] * 6
