"""What all Keras methods share: training, float32 scoring, storing and serving."""

import abc
import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import keras
import numpy as np

from leukemia_tf.framing.frames import Framing
from leukemia_tf.methods import hardware
from leukemia_tf.methods.contract import Context, Fit, Method, Scores
from leukemia_tf.methods.grad_cam import grad_cam
from leukemia_tf.methods.training import fit_network
from leukemia_tf.methods.views import with_views
from leukemia_tf.methods.weights import load_weights, save_weights
from leukemia_tf.records.feed import image_feed
from leukemia_tf.records.image_set import Images, ImageSet
from leukemia_tf.runs.settings import Augmented, Trained
from leukemia_tf.serving.graph import ServingModel

WEIGHTS = "network.weights.h5"


class Network(Method):
    """A method whose model is one Keras network from frames to logits and an embedding."""

    explanation = "Grad-CAM: the warm regions raised the score of the predicted class."
    # Whether bfloat16 makes training quicker on a CPU that has it.
    gains_on_cpu = True

    recipe: Trained
    network: keras.Model

    @abc.abstractmethod
    def build(self) -> keras.Model:
        """The network's structure, with random weights and without any download."""

    def start(self, context: Context) -> tuple[keras.Model, Sequence[keras.Layer]]:
        """The network as training begins, and its pretrained parts."""
        return self.build(), ()

    @property
    def framing(self) -> Framing:
        return Framing(self.recipe.image_size, self.recipe.framing, self.recipe.finder)

    @property
    def centres_cells(self) -> bool:
        return self.framing.kind == "cell"

    def fit(self, train: ImageSet, validation: ImageSet, context: Context) -> Fit:
        def fit(network: keras.Model, backbones: Sequence[keras.Layer]) -> list[dict[str, float]]:
            if isinstance(context.start, Network):
                self._inherit(network, context.start)
            augment = self.recipe.augment if isinstance(self.recipe, Augmented) else ("none",)
            feeds = (
                image_feed(train, self.framing, augment),
                image_feed(validation, self.framing),
            )
            return fit_network(network, *feeds, self.recipe, context, backbones)

        self.network, result = self.trained(lambda: self.start(context), self.build, fit, context)
        return result

    def trained(
        self,
        start: Callable[[], tuple[keras.Model, Sequence[keras.Layer]]],
        build: Callable[[], keras.Model],
        fit: Callable[[keras.Model, Sequence[keras.Layer]], list[dict[str, float]]],
        context: Context,
    ) -> tuple[keras.Model, Fit]:
        """Runs `fit(*start())` at the training precision and on the training devices.

        Returns a plain float32 network with the trained weights, made by `build` if need be.
        """
        policy = hardware.training_precision(self.recipe.precision, self.gains_on_cpu)
        keras.utils.set_random_seed(context.seed)
        devices = hardware.distribution(self.recipe.strategy)
        with hardware.precision(policy), hardware.tensor_float_32(), devices.scope():
            network, backbones = start()
            history = fit(network, backbones)
            weights = network.get_weights()
        if policy != "float32" or self.recipe.strategy != "default":
            with hardware.precision("float32"):
                network = build()
            network.set_weights(weights)
        return network, Fit(history, {"precision": policy, "parameters": network.count_params()})

    def _inherit(self, network: keras.Model, parent: "Network") -> None:
        """Takes the parent's weights, and its head's columns for the classes that it knows."""
        head, old_head = network.get_layer("logits"), parent.network.get_layer("logits")
        kernel, bias = head.get_weights()
        old_kernel, old_bias = old_head.get_weights()
        known = [name.casefold() for name in parent.classes]
        for column, name in enumerate(self.classes):
            if name.casefold() in known:
                old = known.index(name.casefold())
                kernel[:, column], bias[column] = old_kernel[:, old], old_bias[old]
        for layer, old_layer in zip(network.layers, parent.network.layers, strict=True):
            layer.set_weights([kernel, bias] if layer is head else old_layer.get_weights())

    def predict(self, images: Images) -> Scores:
        logits, embedding = self._serving.score(images)
        return Scores(logits, embedding, np.full(len(images), "", dtype=object))

    def save(self, folder: Path) -> None:
        save_weights(self.network, folder / WEIGHTS)

    def load(self, folder: Path) -> None:
        with hardware.precision("float32"):
            self.network = self.build()
        load_weights(self.network, folder / WEIGHTS)

    def serving_model(self) -> ServingModel:
        return self._serving

    @functools.cached_property
    def _serving(self) -> ServingModel:
        with hardware.precision("float32"):
            viewed = with_views(self.network, self.recipe.views, self.recipe.views_below)
            return ServingModel(self.framing, viewed)

    def explain(self, images: Images) -> list[np.ndarray] | None:
        frames = np.stack([tiles[0] for tiles in images.framed(self.framing)])
        batches = np.split(frames, range(8, len(frames), 8))
        return [picture for batch in batches for picture in grad_cam(self.network, batch)]
