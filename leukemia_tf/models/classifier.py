"""The shape that every classifier shares: RGB frames in 0..255 to logits and an embedding."""

import keras
from keras import KerasTensor


class FeatureMap(keras.layers.Identity):
    """Marks a last feature map, (batch, h, w, c), so that Grad-CAM can find it."""


def frames_input(image_size: int) -> KerasTensor:
    return keras.Input((image_size, image_size, 3), dtype="float32", name="frames")


def classifier(inputs: KerasTensor, embedding: KerasTensor, classes: int, name: str) -> keras.Model:
    """Ends a network with a linear head. Both outputs are float32 under any dtype policy."""
    embedding = keras.layers.Identity(dtype="float32", name="embedding")(embedding)
    logits = keras.layers.Dense(classes, dtype="float32", name="logits")(embedding)
    return keras.Model(inputs, {"logits": logits, "embedding": embedding}, name=name)


def pooled_classifier(backbone: keras.Model, classes: int) -> keras.Model:
    """A linear classifier on the mean of the backbone's last feature map."""
    frames = frames_input(backbone.input_shape[1])
    features = FeatureMap()(backbone(frames))
    pooled = keras.layers.GlobalAveragePooling2D(dtype="float32")(features)
    return classifier(frames, pooled, classes, "pooled_classifier")
