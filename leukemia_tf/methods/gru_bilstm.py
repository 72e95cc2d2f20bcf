"""Frozen CNN features, a GRU and two BiLSTMs, then softmax or an SVM (Mohammed et al. 2023)."""

import dataclasses
import functools
import json
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from leukemia_tf import cache
from leukemia_tf.errors import UserError
from leukemia_tf.methods import hardware
from leukemia_tf.methods.contract import Context, Fit, Scores
from leukemia_tf.methods.frozen_backbone import FrozenBackbone
from leukemia_tf.methods.network import Network
from leukemia_tf.methods.svm import MOST_IMAGES, fit_svm
from leukemia_tf.methods.training import fit_network
from leukemia_tf.methods.weights import load_weights, save_weights
from leukemia_tf.models.recurrent import recurrent_classifier
from leukemia_tf.models.svm import RbfSvm
from leukemia_tf.records.feed import even_sample
from leukemia_tf.records.image_set import Images, ImageSet
from leukemia_tf.runs.recipes import GruBiLstmRecipe
from leukemia_tf.runs.tables import read_json, write_json
from leukemia_tf.storage import atomic

_HEAD, _SIZES = "head.weights.h5", "head.json"


class GruBiLstm(Network):
    """`head` is all that follows the backbone, and reads its cached features."""

    # With 15 images a step, the time goes into Adam's float32 update.
    gains_on_cpu = False

    recipe: GruBiLstmRecipe
    frozen: FrozenBackbone
    head: keras.Model
    support_vectors = 0

    def build(self) -> keras.Model:
        rows = self.frozen.features
        return keras.Model(rows.input, self.head(rows.output), name="gru_bilstm")

    @functools.cached_property
    def network(self) -> keras.Model:
        """Made on first use: fitting and scoring known images never need the backbone."""
        with hardware.precision("float32"):
            return self.build()

    def fit(self, train: ImageSet, validation: ImageSet, context: Context) -> Fit:
        self.frozen = FrozenBackbone.fetch(self.recipe, self.framing)
        self.head, result = self._fit_recurrent(train, validation, context)
        if self.recipe.head == "softmax":
            return result
        train = train.take(even_sample(train.targets, MOST_IMAGES, context.seed))
        score = _scorer(self.head)
        parts = [(self._score(score, part)[1], part.targets) for part in (train, validation)]
        balanced = self.recipe.balance != "none"
        svm, chosen = fit_svm(parts[0], parts[1], len(self.classes), balanced, context.seed)
        self.head, self.support_vectors = _with_svm(self.head, svm), svm.support_vectors
        sizes = {"svm_images": len(train), "support_vectors": svm.support_vectors}
        return Fit(result.history, result.details | chosen | sizes)

    def _fit_recurrent(
        self, train: ImageSet, validation: ImageSet, context: Context
    ) -> tuple[keras.Model, Fit]:
        """Trains with the softmax head. The SVM needs the same training, so it is cached."""
        store = self.frozen.store()
        feeds = store.feed(train), store.feed(validation)
        shape = store.tiles(validation).element_spec.shape[1:]

        def build() -> keras.Model:
            return recurrent_classifier(tuple(shape), self.recipe.sequence, len(self.classes))

        cached = cache.place(
            "recurrent",
            self.frozen.key,
            dataclasses.replace(self.recipe, name="", head="softmax"),
            hardware.training_precision(self.recipe.precision, self.gains_on_cpu),
            (self.classes, context.seed),
            [(part.keys.tolist(), part.targets.tolist()) for part in (train, validation)],
        ).with_suffix(".npz")
        # A worker that skipped the training would leave the others waiting.
        if cached.exists() and self.recipe.strategy != "multi_worker":
            with hardware.precision("float32"), np.load(cached) as stored:
                network = build()
                network.set_weights([stored[f"arr_{i}"] for i in range(len(network.weights))])
                return network, Fit(**json.loads(stored["fit"].item()))
        network, result = self.trained(
            lambda: (build(), ()),
            build,
            lambda network, _: fit_network(network, *feeds, self.recipe, context),
            context,
        )
        with atomic(cached) as draft:
            np.savez(draft, *network.get_weights(), fit=json.dumps(dataclasses.asdict(result)))
        return network, result

    def predict(self, images: Images) -> Scores:
        # Only the upright views of stored images have cached features.
        if self.recipe.views > 1 or not isinstance(images, ImageSet):
            return super().predict(images)
        logits, embedding = self._score(self._head_scorer, images)
        return Scores(logits, embedding, np.full(len(images), "", dtype=object))

    @functools.cached_property
    def _head_scorer(self) -> Callable:
        return _scorer(self.head)

    def _score(self, score: Callable, images: ImageSet) -> tuple[np.ndarray, np.ndarray]:
        batches = self.frozen.store().tiles(images).ragged_batch(256)
        parts = [score(tiles.values, tiles.value_rowids()) for tiles in batches.prefetch(2)]
        logits, embedding = map(np.concatenate, zip(*parts, strict=True))
        return logits, embedding

    def save(self, folder: Path) -> None:
        self.frozen.save(folder)
        save_weights(self.head, folder / _HEAD)
        sizes = {"features": self.head.input_shape[1:], "support_vectors": self.support_vectors}
        write_json(sizes, folder / _SIZES)

    def load(self, folder: Path) -> None:
        self.frozen = FrozenBackbone(self.recipe.backbone, self.framing, folder)
        match read_json(folder / _SIZES):
            case {"features": [int(rows), int(channels)], "support_vectors": int(vectors)} if (
                0 < rows <= self.framing.size
                and 0 < channels < 2**14
                and 0 <= vectors <= MOST_IMAGES
            ):
                self.support_vectors = vectors
            case _:
                raise UserError(f"{folder / _SIZES}: these are not the sizes of a stored model.")
        classes = len(self.classes)
        with hardware.precision("float32"):
            self.head = recurrent_classifier((rows, channels), self.recipe.sequence, classes)
        if self.recipe.head == "svm":
            self.head = _with_svm(self.head, RbfSvm(vectors, classes))
        load_weights(self.head, folder / _HEAD)

    def explain(self, images: Images) -> None:
        """Grad-CAM would run the backbone again, and the head never sees the map's columns."""


def _with_svm(recurrent: keras.Model, svm: RbfSvm) -> keras.Model:
    embedding = recurrent.output["embedding"]
    with hardware.precision("float32"):
        return keras.Model(recurrent.input, {"logits": svm(embedding), "embedding": embedding})


def _scorer(head: keras.Model) -> Callable[[tf.Tensor, tf.Tensor], list[tf.Tensor]]:
    """From features and the image of each, to logits and embeddings. A field's are averaged."""

    def score(features: tf.Tensor, owners: tf.Tensor) -> list[tf.Tensor]:
        outputs = head(features, training=False)
        return [tf.math.segment_mean(outputs[name], owners) for name in ("logits", "embedding")]

    signature = [tf.TensorSpec(head.input_shape), tf.TensorSpec((None,), tf.int64)]
    return tf.function(score, input_signature=signature, autograph=False)
