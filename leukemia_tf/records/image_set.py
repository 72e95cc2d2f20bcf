"""Some images of a set of TFRecords, and the ways in which methods read them."""

from __future__ import annotations

import collections
import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import tensorflow as tf

from leukemia_tf import cache, work
from leukemia_tf.errors import UserError
from leukemia_tf.framing.frames import Framing, signs_of
from leukemia_tf.records.decoding import decode
from leukemia_tf.storage import atomic

# The name of a cache, and whatever else decides its content.
CacheKey = tuple[Any, ...]
_FIELDS = {name: tf.io.FixedLenFeature([], tf.string) for name in ("hash", "image")}


class Images(Protocol):
    """What a fitted method may ask of the images that it scores. Answers keep their order."""

    def __len__(self) -> int: ...

    def pixels(self) -> list[np.ndarray]:
        """Every image at full size, in memory: for small sets."""

    def measured(
        self, key: CacheKey, function: Callable[[np.ndarray], np.ndarray]
    ) -> list[np.ndarray]:
        """`function` of each image's pixels, on every core. It may be cached under `key`."""

    def framed(self, framing: Framing) -> Iterator[np.ndarray]:
        """Each image's (tiles, size, size, 3) uint8 frames."""

    def signs(self, finder: str) -> np.ndarray:
        """`signs_of` each image."""


@functools.cache
def _signs(finder: str) -> Callable[[tf.Tensor], tf.Tensor]:
    return functools.partial(signs_of, finder)


@functools.cache
def _inspecting(framing: Framing) -> Callable[[tf.Tensor], Any]:
    return framing.inspect


def _store(path: Path, value: np.ndarray) -> None:
    with atomic(path) as draft:
        draft.write_bytes(value.tobytes())


@functools.cache
def _decoding(function: Callable[[tf.Tensor], tf.Tensor]) -> Callable[[tf.Tensor], tf.Tensor]:
    """`function` of the decoded image. Traced once, and not again for each part and fold."""
    signature = [tf.TensorSpec((), tf.string)]
    return tf.function(lambda data: function(decode(data)), signature, autograph=False)


@dataclasses.dataclass(frozen=True, eq=False)
class ImageSet:
    """Images in a fixed order. Each array has an entry an image.

    Whatever is derived from an image is cached, in a file named by its content. So
    folds, epochs and recipes decode it once, an epoch can read in any order, and memory stays flat.

    Attributes:
        keys: content hashes, by which the images are found in `shards`.
        targets: class indices; -1 where unknown.
        patients: a key for each image's patient, if the label belongs to the patient.
    """

    shards: tuple[Path, ...]
    keys: np.ndarray
    names: np.ndarray
    targets: np.ndarray
    groups: np.ndarray
    patients: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, rows: np.ndarray | Sequence[int]) -> ImageSet:
        rows = np.asarray(rows, dtype=int)
        return dataclasses.replace(
            self,
            keys=self.keys[rows],
            names=self.names[rows],
            targets=self.targets[rows],
            groups=self.groups[rows],
            patients=None if self.patients is None else self.patients[rows],
        )

    def joined(self, other: ImageSet) -> ImageSet:
        """These images, and then others of the same records."""
        arrays = {
            name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        both = {
            name: np.concatenate([value, getattr(other, name)]) for name, value in arrays.items()
        }
        return dataclasses.replace(self, **both)  # type: ignore[arg-type]

    def uncached(
        self, framing: Framing, folder: Path, task: str, with_signs: bool
    ) -> Iterator[tuple[str, np.ndarray]]:
        """The key and frames of each image that has no file in `folder`, in the records' order.

        `with_signs` caches those in the same pass.
        """
        missing = self._missing(folder)
        if not with_signs:
            yield from self._read(missing, _decoding(framing), task)
            return
        signs_folder = cache.place("signs", framing.finder)
        for key, (frames, signs) in self._read(missing, _decoding(_inspecting(framing)), task):
            _store(signs_folder / key, signs)
            yield key, frames

    def pixels(self) -> list[np.ndarray]:
        found = dict(self._read(set(self.keys), _decoding(tf.identity)))
        return [found[key] for key in self.keys]

    def measured(
        self, key: CacheKey, function: Callable[[np.ndarray], np.ndarray]
    ) -> list[np.ndarray]:
        folder = cache.place(*key)

        def store(item: tuple[str, np.ndarray]) -> None:
            with atomic(folder / item[0]) as draft, draft.open("wb") as file:
                np.save(file, function(item[1]), allow_pickle=False)

        images = self._read(self._missing(folder), _decoding(tf.identity), "Measuring")
        collections.deque(work.in_threads(store, images), maxlen=0)
        return [np.load(folder / image) for image in self.keys]

    def mapped(self, key: CacheKey, function: Callable[[tf.Tensor], tf.Tensor]) -> tf.data.Dataset:
        """A graph function of each image's pixels, as flat uint8, in order, cached under `key`."""
        folder = cache.place(*key)
        for image, value in self._read(self._missing(folder), _decoding(function), "Preparing"):
            _store(folder / image, value)
        return self._stored(folder)

    def _stored(self, folder: Path) -> tf.data.Dataset:
        files = tf.constant([f"{folder}/{image}" for image in self.keys], tf.string)
        return tf.data.Dataset.from_tensor_slices(files).map(
            lambda file: tf.io.decode_raw(tf.io.read_file(file), tf.uint8)
        )

    def tiles(self, framing: Framing) -> tf.data.Dataset:
        """Each image's (tiles, size, size, 3) uint8 frames, in order."""
        shape = (-1, framing.size, framing.size, 3)
        folder = cache.place("frames", framing)
        for image, frames in self.uncached(framing, folder, "Framing", framing.kind == "cell"):
            _store(folder / image, frames)
        return self._stored(folder).map(lambda flat: tf.reshape(flat, shape))

    def framed(self, framing: Framing) -> Iterator[np.ndarray]:
        return self.tiles(framing).prefetch(64).as_numpy_iterator()

    def signs(self, finder: str) -> np.ndarray:
        flat = self.mapped(("signs", finder), _signs(finder)).batch(4096)
        return np.concatenate(list(flat.as_numpy_iterator())).view(np.float32)

    def _missing(self, folder: Path) -> set[str]:
        return {key for key in set(self.keys) if not os.path.exists(f"{folder}/{key}")}

    def _read(
        self, keys: set[str], convert: Callable[[tf.Tensor], tf.Tensor], task: str = "Reading"
    ) -> Iterator[tuple[str, Any]]:
        """Converts each of these images once, in the records' order."""
        if not keys:
            return
        wanted = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(list(keys), tf.ones(len(keys), tf.int32)), 0
        )
        images = (
            tf.data.TFRecordDataset([str(shard) for shard in self.shards])
            .map(lambda record: tf.io.parse_single_example(record, _FIELDS))
            .filter(lambda example: wanted.lookup(example["hash"]) > 0)
            .map(lambda e: (e["hash"], convert(e["image"])), num_parallel_calls=work.cores())
        )
        left = set(keys)
        damaged = f"The records in {self.shards[0].parent} are damaged; delete that folder"
        with work.progress(task, total=len(keys)) as progress:
            try:
                for key, value in images.as_numpy_iterator():
                    if (text := key.decode()) in left:
                        left.remove(text)
                        progress.update()
                        yield text, value
            except tf.errors.DataLossError as error:
                raise UserError(f"{damaged} and run again ({error.message}).") from error
        if left:
            raise UserError(f"{damaged} and run again ({len(left)} images are missing).")
