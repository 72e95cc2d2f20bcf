"""Claro et al.'s two ways to make one network of several: voting, and joined feature maps."""

from collections.abc import Sequence

import keras
import numpy as np
from keras import ops

from leukemia_tf.models.classifier import FeatureMap, classifier, frames_input


def _renamed(models: Sequence[keras.Model]) -> list[keras.Model]:
    """The same layers and weights under distinct names, which nesting requires."""
    return [keras.Model(m.input, m.output, name=f"member_{i}") for i, m in enumerate(models)]


def voting_classifier(members: Sequence[keras.Model], voting: str) -> keras.Model:
    """`members` are classifiers, the best first. The embedding is the best one's.

    "soft" gives the log of the mean probability. "majority" gives each class's votes, where the
    member of rank r casts 1 + 2^-r: the extras add up to less than a vote, and each outweighs
    all later ones, so a tie goes to the class of the best member among the tied.
    """
    frames = frames_input(members[0].input_shape[1])
    outputs = [member(frames) for member in _renamed(members)]
    logits = ops.stack([output["logits"] for output in outputs], axis=1)
    if voting == "soft":
        combined = ops.logsumexp(ops.log_softmax(logits), axis=1) - float(np.log(len(members)))
    else:
        ballots = ops.one_hot(ops.argmax(logits, axis=-1), logits.shape[-1])
        worth = 1 + 0.5 ** np.arange(1, len(members) + 1, dtype="float32")
        combined = ops.sum(ballots * worth[:, None], axis=1)
    answer = {"logits": combined, "embedding": outputs[0]["embedding"]}
    return keras.Model(frames, answer, name="ensemble")


def multilevel_head(members: Sequence[keras.Model]) -> keras.Model:
    """A dense classifier on the joined feature maps of pooled classifiers.

    It starts as the mean of their own heads, so training begins from what they know.
    """
    kernels, biases = [], []
    for member in members:
        _, height, width, _ = member.get_layer("backbone").output_shape
        kernel, bias = member.get_layer("logits").get_weights()
        kernels.append(np.tile(kernel, (height * width, 1)))
        biases.append(bias)
    kernel = np.concatenate(kernels) / len(members)
    joined = keras.Input(kernel.shape[:1], dtype="float32")
    head = classifier(joined, joined, kernel.shape[1], "multilevel_head")
    head.get_layer("logits").set_weights([kernel, np.mean(biases, axis=0)])
    return head


def joined_features(members: Sequence[keras.Model]) -> keras.Model:
    """Frames to {"joined": the members' last feature maps, flat, "embedding": their means}."""
    frames = frames_input(members[0].input_shape[1])
    backbones = _renamed([member.get_layer("backbone") for member in members])
    maps = [FeatureMap()(backbone(frames)) for backbone in backbones]
    # Divided by the map's area, so that one learning rate suits every input size.
    flat = [keras.layers.Flatten()(x) / (x.shape[1] * x.shape[2]) for x in maps]
    outputs = {
        "joined": ops.concatenate(flat, axis=-1),
        "embedding": ops.concatenate([ops.mean(x, axis=(1, 2)) for x in maps], axis=-1),
    }
    return keras.Model(frames, outputs, name="joined_features")


def multilevel_classifier(features: keras.Model, head: keras.Model) -> keras.Model:
    outputs = features.output
    answer = {"logits": head(outputs["joined"])["logits"], "embedding": outputs["embedding"]}
    return keras.Model(features.input, answer, name="multilevel")
