"""Writes a SavedModel that goes from encoded bytes to the final answer with TensorFlow alone."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import keras
import tensorflow as tf

from leukemia_tf.records.decoding import decode, is_decodable
from leukemia_tf.runs.ownership import writing
from leukemia_tf.serving.graph import ServingModel

UNDECODABLE = "not a complete 8-bit RGB or grey JPEG, 8-bit PNG, or uncompressed BMP"


class Decider(Protocol):
    """The decision stage, as far as a graph needs it."""

    @property
    def classes(self) -> tuple[str, ...]: ...

    def decide(
        self, logits: tf.Tensor, embedding: tf.Tensor, signs: tf.Tensor, problems: tf.Tensor
    ) -> dict[str, tf.Tensor]: ...


class Pooler(Protocol):
    def decide(
        self, probabilities: tf.Tensor, embedding: tf.Tensor, reasons: tf.Tensor
    ) -> dict[str, tf.Tensor]: ...


def write_saved_model(
    model: ServingModel, decision: Decider, target: Path, pooling: Pooler | None = None
) -> None:
    """`serving_default` takes `image_bytes`, `pixels` a uint8 batch, and `patient` `cells`."""

    @tf.function(input_signature=[tf.TensorSpec((None, None, 3), tf.uint8)], autograph=False)
    def prepare(pixels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return model.framing.inspect(pixels)

    def from_bytes(data: tf.Tensor) -> tuple[tf.Tensor, ...]:
        decodable = is_decodable(data)
        pixels = tf.cond(decodable, lambda: decode(data), lambda: tf.zeros((8, 8, 3), tf.uint8))
        return *prepare(pixels), tf.where(decodable, "", UNDECODABLE)

    def from_pixels(pixels: tf.Tensor) -> tuple[tf.Tensor, ...]:
        return *prepare(pixels), tf.constant("")

    def answer(read: Callable, inputs: tf.Tensor) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        def flattened(item: tf.Tensor) -> tuple[tf.Tensor, ...]:
            frames, *rest = read(item)
            return tf.reshape(frames, [-1]), *rest

        flat, signs, problems = tf.map_fn(
            flattened,
            inputs,
            fn_output_signature=(
                tf.RaggedTensorSpec([None], tf.uint8, 0, tf.int32),
                tf.TensorSpec((4,), tf.float32),
                tf.TensorSpec((), tf.string),
            ),
            parallel_iterations=16,
        )
        size = model.framing.size
        frames = tf.reshape(flat.values, (-1, size, size, 3))
        logits, embedding = model.score_frames(frames, flat.row_lengths() // (size * size * 3))
        return decision.decide(logits, embedding, signs, problems), embedding

    files = tf.function(
        functools.partial(answer, from_bytes), [tf.TensorSpec((None,), tf.string)], autograph=False
    )

    def patient(cells: tf.Tensor) -> dict[str, tf.Tensor]:
        """One string holds all of a patient's cells, since a batching server may part two."""
        assert pooling
        outputs, embedding = files(tf.io.decode_base64(tf.strings.split(cells, ",")))
        parts = outputs["probabilities"], embedding, outputs["reason"]
        return pooling.decide(*(part[tf.not_equal(outputs["label"], "")] for part in parts))

    endpoints = {
        "serving_default": (
            tf.TensorSpec((None,), tf.string, "image_bytes"),
            lambda x: files(x)[0],
        ),
        "pixels": (
            tf.TensorSpec((None, None, None, 3), tf.uint8, "pixels"),
            lambda pixels: answer(from_pixels, pixels)[0],
        ),
    }
    if pooling:
        kinds = {"label": tf.string, "reason": tf.string, "review": tf.int32}
        kinds |= dict.fromkeys(("probabilities", "low", "high"), tf.float32)
        endpoints["patient"] = (
            tf.TensorSpec((None,), tf.string, "cells"),
            lambda cells: tf.map_fn(patient, cells, fn_output_signature=kinds),
        )

    def with_classes(function: Callable, inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        # Repeated for each row, because a batching server splits every output by rows.
        classes = tf.tile([list(decision.classes)], [tf.shape(inputs)[0], 1])
        return function(inputs) | {"classes": classes}

    archive = keras.export.ExportArchive()
    if not model.frozen:
        archive.track(model.network)
    for name, (spec, function) in endpoints.items():
        endpoint = tf.function(functools.partial(with_classes, function), [spec], autograph=False)
        endpoint.get_concrete_function()
        archive.add_endpoint(name, endpoint)
    with writing(target) as draft:
        archive.write_out(str(draft), verbose=False)
