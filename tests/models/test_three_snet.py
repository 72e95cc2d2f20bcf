import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from leukemia_tf.models.three_snet import EPSILON, Block, three_snet


def block_and_stock_layers(shape, dtype="float32"):
    """The same random weights in both, with some negative scales, which reverse the pooling."""
    block = Block(8)
    block.build(shape)
    convolution = layers.Conv2D if shape[-1] == 1 else layers.SeparableConv2D
    stock = keras.Sequential(
        [
            keras.Input(shape[1:], dtype=dtype),
            convolution(8, 3, padding="same", use_bias=False, dtype=dtype),
            layers.BatchNormalization(momentum=0.9, epsilon=EPSILON, dtype=dtype),
            layers.ReLU(dtype=dtype),
            layers.MaxPooling2D(3, 2, padding="same", dtype=dtype),
        ]
    )
    random = np.random.default_rng(0)
    for variable in [*block.trainable_weights, block.moving_mean]:
        variable.assign(random.normal(size=variable.shape))
    stock.set_weights(block.get_weights())
    return block, stock


def outputs_and_gradients(layer, inputs):
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        outputs = layer(inputs, training=True)
        loss = tf.reduce_sum(tf.sin(outputs))
    return [outputs, *tape.gradient(loss, [inputs, *layer.trainable_weights])]


@pytest.mark.parametrize("shape", [(4, 12, 12, 1), (4, 12, 12, 5), (3, 7, 7, 4), (6, 1, 1, 4)])
def test_a_block_trains_and_infers_as_the_four_stock_layers(shape):
    block, stock = block_and_stock_layers(shape)
    inputs = tf.constant(np.random.default_rng(1).normal(1, 1, shape), "float32")
    ours, theirs = outputs_and_gradients(block, inputs), outputs_and_gradients(stock, inputs)
    ours += [*block.get_weights(), block(inputs)]
    theirs += [*stock.get_weights(), stock(inputs)]
    for mine, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(mine, expected, atol=2e-3, rtol=2e-3)


@pytest.mark.parametrize("shape", [(16, 256, 256, 1), (16, 128, 128, 16)])
def test_batch_statistics_stay_accurate_on_large_bright_flat_images(shape):
    block, stock = block_and_stock_layers(shape)
    inputs = np.random.default_rng(1).normal(220, 3, shape).astype("float32")
    block(inputs, training=True)
    convolved = stock.layers[0](inputs).numpy()
    expected = 0.9 + 0.1 * convolved.var(axis=(0, 1, 2), dtype="float64")
    np.testing.assert_allclose(block.moving_variance.numpy(), expected, rtol=5e-3)


def test_a_few_steps_are_enough_for_inference_to_match_training():
    block = Block(8)
    inputs = np.random.default_rng(1).normal(size=(16, 8, 8, 4)).astype("float32")
    np.testing.assert_allclose(block(inputs, training=True), block(inputs), atol=1e-4)


@pytest.mark.parametrize("channels", [("grey", "lbp", "hog"), ("grey", "lbp"), ("grey", "hog")])
def test_parameters_are_those_of_the_published_layers(channels):
    separable = sum(9 * n + 2 * n * n for n in (16, 32, 64, 128, 256))
    branch = 9 * 16 + separable + 4 * (16 + 32 + 64 + 128 + 256 + 512)
    head = (512 * len(channels) + 4) * 1024 + 1025 * 15
    assert three_snet(256, channels, 15).count_params() == len(channels) * branch + head


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
def test_mixed_precision_keeps_a_float32_head_and_the_same_answers(policy):
    frames = np.random.default_rng(0).integers(0, 256, (8, 20, 20, 3)).astype("float32")
    exact = three_snet(20, ("grey", "lbp", "hog"), 3)
    keras.config.set_dtype_policy(policy)
    mixed = three_snet(20, ("grey", "lbp", "hog"), 3)
    mixed.set_weights(exact.get_weights())
    outputs = mixed(frames, training=True)
    assert {output.dtype.name for output in outputs.values()} == {"float32"}
    expected = exact(frames, training=True)["embedding"]
    assert np.corrcoef(np.ravel(outputs["embedding"]), np.ravel(expected))[0, 1] > 0.95
