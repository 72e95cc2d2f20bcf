"""One-against-all RBF support vector machines as a layer, so that they export with a network."""

from typing import Any

import keras
from keras import ops


class RbfSvm(keras.Layer):
    """Each class's margin: sum_i coefficients[i] exp(-gamma |x - centre - support[i]|^2) + bias.

    Distances are taken about `centre`, where float32 loses least.
    """

    def __init__(self, support_vectors: int, classes: int, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.support_vectors = support_vectors
        self.classes = classes

    def build(self, input_shape: tuple) -> None:
        def weight(name: str, *shape: int) -> keras.Variable:
            return self.add_weight(shape, "zeros", trainable=False, name=name)

        self.gamma = weight("gamma")
        self.centre = weight("centre", input_shape[-1])
        self.support = weight("support", self.support_vectors, input_shape[-1])
        self.coefficients = weight("coefficients", self.support_vectors, self.classes)
        self.bias = weight("bias", self.classes)

    def call(self, inputs: Any) -> Any:
        centred = inputs - self.centre
        distances = (
            ops.sum(ops.square(centred), axis=1, keepdims=True)
            - 2 * ops.matmul(centred, ops.transpose(self.support))
            + ops.sum(ops.square(self.support), axis=1)
        )
        return ops.matmul(ops.exp(-self.gamma * ops.relu(distances)), self.coefficients) + self.bias

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape[0], self.classes

    def get_config(self) -> dict[str, Any]:
        sizes = {"support_vectors": self.support_vectors, "classes": self.classes}
        return {**super().get_config(), **sizes}
