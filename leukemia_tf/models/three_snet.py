"""3SNet (Yadav et al. 2023): a small separable CNN on each of the grey, LBP and HOG images."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import layers, ops

from leukemia_tf.models.classifier import FeatureMap, classifier, frames_input
from leukemia_tf.models.texture import GreyImage, HogImage, LbpImage

FILTERS = (16, 32, 64, 128, 256, 512)
HIDDEN_UNITS = 1024
MOMENTUM = 0.9
# Batch norm makes a kernel's size irrelevant, except that Adam turns a small one faster. From
# Glorot's sizes, the published rate hardly moves the early blocks, and the dense layer memorises.
KERNEL_SD = 0.02
EPSILON = 1e-8  # Well under the variances that such kernels give.


class Block(keras.Layer):
    """A 3x3 convolution, batch norm, ReLU and 3x3 stride-2 max pooling, in a quicker order.

    The convolution is depthwise separable, or plain on a single channel. Either way it ends in
    `spatial @ pointwise`, which is linear, so the batch's mean and variance follow from the mean
    and covariance of the narrower `spatial`. Batch norm's scale then goes into the kernel, and
    its shift and the ReLU commute with the pooling. Outputs and gradients are those of the
    four stock layers, but the largest tensor is written once and read once.
    """

    def __init__(self, filters: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.filters = filters
        # Set by a training on several devices: (values, images) to their mean over the devices.
        self.over_devices: Callable[[Any, Any], Any] | None = None

    def build(self, input_shape: tuple) -> None:
        def weight(name: str, shape: tuple, initializer: Any, **options: Any) -> keras.Variable:
            return self.add_weight(shape, initializer, name=name, autocast=False, **options)

        small = functools.partial(keras.initializers.RandomNormal, stddev=KERNEL_SD)
        channels, each = input_shape[-1], (self.filters,)
        self.plain = channels == 1
        if self.plain:
            self.kernel = weight("kernel", (3, 3, 1, self.filters), small())
        else:
            self.depthwise = weight("depthwise", (3, 3, channels, 1), small())
            self.kernel = weight("kernel", (1, 1, channels, self.filters), small())
        self.gamma = weight("gamma", each, "ones")
        self.beta = weight("beta", each, "zeros")
        moving = {"trainable": False, "aggregation": "mean"}
        self.moving_mean = weight("moving_mean", each, "zeros", **moving)
        self.moving_variance = weight("moving_variance", each, "ones", **moving)

    def call(self, inputs: Any, training: bool = False) -> Any:
        dtype = self.compute_dtype
        if not self.plain:
            inputs = ops.depthwise_conv(inputs, ops.cast(self.depthwise, dtype), padding="same")
        if training and self.trainable:
            mean, variance = self._moments(ops.cast(inputs, "float32"))
            if self.over_devices:
                own, count = mean, ops.shape(inputs)[0]
                mean = self.over_devices(own, count)
                variance = self.over_devices(variance + ops.square(own - mean), count)
            # The first batch replaces the initial variance of 1, which is 10,000 times too large
            # for small kernels and would take a hundred steps to fade.
            kept = MOMENTUM * ops.cast(ops.any(ops.not_equal(self.moving_mean, 0)), "float32")
            for moving, value in ((self.moving_mean, mean), (self.moving_variance, variance)):
                moving.assign(moving * kept + value * (1 - kept))
        else:
            mean, variance = self.moving_mean, self.moving_variance
        scale = self.gamma * ops.rsqrt(variance + EPSILON)
        scaled = ops.conv(inputs, ops.cast(self.kernel * scale, dtype), padding="same")
        pooled = ops.max_pool(scaled, 3, strides=2, padding="same")
        return ops.relu(ops.add(pooled, ops.cast(self.beta - mean * scale, dtype)))

    def _moments(self, inputs: Any) -> tuple[Any, Any]:
        """The mean and variance that each filter's output would have."""
        if self.plain:
            mean, covariance = _patch_moments(inputs[..., 0])
        else:
            _, height, width, channels = inputs.shape
            mean, covariance = _channel_moments(ops.reshape(inputs, (-1, height * width, channels)))
        kernel = ops.reshape(self.kernel, (-1, self.filters))
        variance = ops.sum(kernel * ops.matmul(covariance, kernel), axis=0)
        return ops.sum(kernel * mean[:, None], axis=0), ops.relu(variance)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        count, height, width, _ = input_shape
        return count, (height + 1) // 2, (width + 1) // 2, self.filters

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "filters": self.filters}


def _patch_moments(images: Any) -> tuple[Any, Any]:
    """The mean and covariance of the zero-padded 3x3 patches of (batch, height, width)."""
    _, height, width = images.shape
    level = ops.mean(images)  # Taken out, so that float32 keeps the small covariances.
    padded = ops.pad(images, ((0, 0), (1, 1), (1, 1))) - level
    shifted = [padded[:, y : y + height, x : x + width] for y in range(3) for x in range(3)]
    patches = ops.reshape(ops.stack(shifted, axis=1), (-1, 9, height * width))
    mean = ops.mean(ops.mean(patches, axis=2), axis=0)
    products = ops.mean(ops.einsum("bin,bjn->bij", patches, patches), axis=0) / (height * width)
    return mean + level, products - ops.outer(mean, mean)


@ops.custom_gradient
def _channel_moments(samples: Any) -> Any:
    """The mean and covariance of (batch, pixels, channels), summed image by image for accuracy."""
    _, pixels, channels = samples.shape
    mean = ops.mean(ops.mean(samples, axis=1), axis=0)
    products = ops.mean(ops.einsum("bni,bnj->bij", samples, samples), axis=0) / pixels

    # One product, where automatic differentiation takes two, a broadcast and their sum.
    def gradient(*upstream: Any) -> Any:
        of_mean, of_covariance = keras.tree.flatten(upstream)
        count = ops.cast(ops.shape(samples)[0], "float32") * pixels
        slope = (of_covariance + ops.transpose(of_covariance)) / count
        offset = of_mean / count - ops.sum(slope * mean, axis=1)
        flat = ops.reshape(samples, (-1, channels))
        return ops.reshape(ops.add(ops.matmul(flat, slope), offset), (-1, pixels, channels))

    return (mean, products - ops.outer(mean, mean)), gradient


def three_snet(image_size: int, channels: Sequence[str], classes: int) -> keras.Model:
    """The classifier, with a branch for each of `channels`: "grey", "lbp" or "hog"."""
    frames = frames_input(image_size)
    grey = GreyImage(name="grey")(frames)
    images = {"grey": grey, "lbp": LbpImage(name="lbp")(grey), "hog": HogImage(name="hog")(grey)}
    pooled = []
    for channel in dict.fromkeys(channels):
        x = ops.expand_dims(images[channel], -1)
        for filters in FILTERS:
            x = Block(filters, name=f"{channel}_{filters}")(x)
        pooled.append(layers.GlobalAveragePooling2D()(FeatureMap()(x)))
    x = layers.Dense(HIDDEN_UNITS, use_bias=False)(ops.concatenate(pooled, axis=-1))
    x = layers.BatchNormalization(momentum=MOMENTUM)(x)
    return classifier(frames, layers.ReLU()(x), classes, "three_snet")
