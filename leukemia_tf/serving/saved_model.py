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

    @property
    def expects_cell(self) -> bool: ...

    def decide(
        self, logits: tf.Tensor, embedding: tf.Tensor, admitted: tf.Tensor, problems: tf.Tensor
    ) -> dict[str, tf.Tensor]: ...


def write_saved_model(model: ServingModel, decision: Decider, target: Path) -> None:
    """`serving_default` takes `image_bytes`, and `pixels` a uint8 batch."""

    @tf.function(input_signature=[tf.TensorSpec((None, None, 3), tf.uint8)], autograph=False)
    def prepare(pixels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        if decision.expects_cell:
            return model.framing.inspect(pixels)
        return model.framing(pixels), tf.constant(True)

    def from_bytes(data: tf.Tensor) -> tuple[tf.Tensor, ...]:
        decodable = is_decodable(data)
        pixels = tf.cond(decodable, lambda: decode(data), lambda: tf.zeros((8, 8, 3), tf.uint8))
        return *prepare(pixels), tf.where(decodable, "", UNDECODABLE)

    def from_pixels(pixels: tf.Tensor) -> tuple[tf.Tensor, ...]:
        return *prepare(pixels), tf.constant("")

    def answer(read: Callable, inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        def flattened(item: tf.Tensor) -> tuple[tf.Tensor, ...]:
            frames, *rest = read(item)
            return tf.reshape(frames, [-1]), *rest

        flat, admitted, problems = tf.map_fn(
            flattened,
            inputs,
            fn_output_signature=(
                tf.RaggedTensorSpec([None], tf.uint8, 0, tf.int32),
                tf.TensorSpec((), tf.bool),
                tf.TensorSpec((), tf.string),
            ),
            parallel_iterations=16,
        )
        size = model.framing.size
        frames = tf.reshape(flat.values, (-1, size, size, 3))
        logits, embedding = model.score_frames(frames, flat.row_lengths() // (size * size * 3))
        outputs = decision.decide(logits, embedding, admitted, problems)
        # Repeated for each image, because a batching server splits every output by rows.
        return outputs | {"classes": tf.tile([list(decision.classes)], [tf.shape(inputs)[0], 1])}

    archive = keras.export.ExportArchive()
    if not model.frozen:
        archive.track(model.network)
    for name, spec, read in (
        ("serving_default", tf.TensorSpec((None,), tf.string, "image_bytes"), from_bytes),
        ("pixels", tf.TensorSpec((None, None, None, 3), tf.uint8, "pixels"), from_pixels),
    ):
        endpoint = tf.function(
            functools.partial(answer, read), input_signature=[spec], autograph=False
        )
        endpoint.get_concrete_function()
        archive.add_endpoint(name, endpoint)
    with writing(target) as draft:
        archive.write_out(str(draft), verbose=False)
