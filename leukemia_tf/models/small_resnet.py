"""The built-in model's backbone: a residual network that a CPU can train from a random start."""

import keras
from keras import KerasTensor, layers

from leukemia_tf.errors import UserError


def build(image_size: int, weights: str) -> keras.Model:
    if weights == "imagenet":
        raise UserError("--backbone=smallresnet has no ImageNet weights: give --weights=none.")

    def convolve(x: KerasTensor, filters: int, strides: int = 1) -> KerasTensor:
        x = layers.Conv2D(filters, 3, strides, "same", use_bias=False)(x)
        return layers.BatchNormalization()(x)

    pixels = keras.Input((image_size, image_size, 3))
    x = layers.ReLU()(convolve(pixels, 24, 2))
    for filters in (48, 96, 192):
        x = layers.ReLU()(convolve(x, filters, 2))
        x = layers.ReLU()(x + convolve(layers.ReLU()(convolve(x, filters)), filters))
    wide = layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(384, 1, use_bias=False)(x)))
    model = keras.Model(pixels, wide, name="small_resnet")
    if weights != "none":
        model.load_weights(weights)
    return model
