"""Decoded images in memory, which a fitted method reads as it would read records."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from leukemia_tf import work
from leukemia_tf.framing.frames import Framing, signs_of

_CHUNK_IMAGES, _CHUNK_BYTES = 256, 2**28


@functools.cache
def _traced(function: Callable[..., Any], *settings: Any) -> Callable[[np.ndarray], Any]:
    """`function(*settings, pixels)` as a graph, traced once for equal settings."""
    signature = [tf.TensorSpec((None, None, 3), tf.uint8)]
    traced = tf.function(lambda pixels: function(*settings, pixels), signature, autograph=False)
    graph = traced.get_concrete_function()
    return lambda pixels: graph(tf.constant(pixels))


class LooseImages:
    """Touches no disk and builds no tf.data pipeline, so that one image is answered at once."""

    def __init__(self, images: list[np.ndarray]) -> None:
        self._images = images
        self._signs: Iterable[tf.Tensor] = ()

    def __len__(self) -> int:
        return len(self._images)

    def pixels(self) -> list[np.ndarray]:
        return self._images

    def measured(self, key: object, function: Callable[[np.ndarray], Any]) -> list[Any]:
        return self._each(function)

    def framed(self, framing: Framing) -> Iterator[np.ndarray]:
        frames, self._signs = zip(*self._each(_traced(Framing.inspect, framing)), strict=True)
        return (tiles.numpy() for tiles in frames)

    def signs(self, finder: str) -> np.ndarray:
        return np.array(self._signs or self._each(_traced(signs_of, finder)))

    def _each(self, function: Callable[[np.ndarray], Any]) -> list[Any]:
        return list(work.in_threads(function, self._images))


def in_chunks(images: Iterable[np.ndarray]) -> Iterator[LooseImages]:
    """A stream of any length, in pieces that fit in memory."""
    chunk, size = [], 0
    for pixels in images:
        chunk.append(pixels)
        size += pixels.nbytes
        if len(chunk) == _CHUNK_IMAGES or size >= _CHUNK_BYTES:
            yield LooseImages(chunk)
            chunk, size = [], 0
    if chunk:
        yield LooseImages(chunk)
