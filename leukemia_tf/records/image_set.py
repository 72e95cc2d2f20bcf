"""Some images of a set of TFRecords, and the ways in which methods read them."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tqdm import tqdm

from leukemia_tf.errors import UserError
from leukemia_tf.records.decoding import decode
from leukemia_tf.records.encoding import png_bytes
from leukemia_tf.records.framing import Framing
from leukemia_tf.storage import atomic

_FIELDS = {name: tf.io.FixedLenFeature([], tf.string) for name in ("hash", "image")}


@functools.cache
def _decoding(function: Callable[[tf.Tensor], tf.Tensor]) -> Callable[[tf.Tensor], tf.Tensor]:
    """`function` of the decoded image. Traced once, since that outlasts a small prediction."""
    signature = [tf.TensorSpec((), tf.string)]
    return tf.function(lambda data: function(decode(data)), signature, autograph=False)


@dataclasses.dataclass(frozen=True, eq=False)
class ImageSet:
    """Images in a fixed order. Each array has an entry an image.

    Whatever is derived from an image is kept under `cache`, in a file named by its content. So
    folds, epochs and recipes decode it once, an epoch can read in any order, and memory stays flat.

    Attributes:
        keys: content hashes, by which the images are found in `shards`.
        targets: class indices; -1 where unknown.
    """

    shards: tuple[Path, ...]
    cache: Path
    keys: np.ndarray
    names: np.ndarray
    targets: np.ndarray
    groups: np.ndarray

    @classmethod
    def from_encoded(
        cls, images: Iterable[bytes], cache: Path, targets: Sequence[int] | None = None
    ) -> ImageSet:
        """Loose images, as `graph_bytes` gives them, put into a shard of their own in `cache`."""
        cache.mkdir(parents=True, exist_ok=True)
        shard = cache / f"loose-{os.urandom(8).hex()}.tfrecord"
        hashes = []
        with tf.io.TFRecordWriter(str(shard)) as writer:
            for data in images:
                hashes.append(hashlib.sha256(data).hexdigest())
                example = tf.train.Example()
                example.features.feature["hash"].bytes_list.value.append(hashes[-1].encode())
                example.features.feature["image"].bytes_list.value.append(data)
                writer.write(example.SerializeToString())
        keys = np.array(hashes, dtype=object)
        known = np.full(len(keys), -1) if targets is None else np.asarray(targets)
        return cls((shard,), cache, keys, keys, known, keys)

    @classmethod
    def from_arrays(
        cls, images: Iterable[np.ndarray], cache: Path, targets: Sequence[int] | None = None
    ) -> ImageSet:
        return cls.from_encoded(map(png_bytes, images), cache, targets)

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
        )

    def pixels(self) -> list[np.ndarray]:
        """Every image at full size, in memory: for small sets."""
        found = dict(self._read(set(self.keys), _decoding(tf.identity)))
        return [found[key] for key in self.keys]

    def encoded(self) -> list[bytes]:
        """Every image as the records hold it, in memory: for small sets."""
        found = dict(self._read(set(self.keys), tf.identity))
        return [found[key] for key in self.keys]

    def measured(self, name: str, function: Callable[[np.ndarray], np.ndarray]) -> list[np.ndarray]:
        """`function` of each image's pixels, on every core, cached under `name`."""
        folder = self.cache / name

        def store(item: tuple[str, np.ndarray]) -> None:
            with atomic(folder / item[0]) as draft, draft.open("wb") as file:
                np.save(file, function(item[1]), allow_pickle=False)

        images = self._read(self._missing(folder), _decoding(tf.identity), "Measuring")
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            while chunk := list(itertools.islice(images, 32)):
                list(pool.map(store, chunk))
        return [np.load(folder / key) for key in self.keys]

    def mapped(self, name: str, function: Callable[[tf.Tensor], tf.Tensor]) -> tf.data.Dataset:
        """A graph function of each image's pixels, as flat uint8, in order, cached under `name`."""
        folder = self.cache / name
        missing = self._missing(folder)
        for key, value in self._read(missing, _decoding(function), "Preparing"):
            with atomic(folder / key) as draft:
                draft.write_bytes(value.tobytes())
        files = tf.constant([f"{folder}/{key}" for key in self.keys], tf.string)
        return tf.data.Dataset.from_tensor_slices(files).map(
            lambda file: tf.io.decode_raw(tf.io.read_file(file), tf.uint8)
        )

    def tiles(self, framing: Framing) -> tf.data.Dataset:
        """Each image's (tiles, size, size, 3) uint8 frames, in order."""
        shape = (-1, framing.size, framing.size, 3)
        return self.mapped(framing.key, framing).map(lambda flat: tf.reshape(flat, shape))

    def frames(self, framing: Framing, batch_size: int) -> tf.data.Dataset:
        """Batches of each image's first frame, in order."""
        return self.tiles(framing).map(lambda tiles: tiles[0]).batch(batch_size).prefetch(2)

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
            .map(lambda e: (e["hash"], convert(e["image"])), num_parallel_calls=os.cpu_count())
        )
        left = set(keys)
        damaged = f"The records in {self.shards[0].parent} are damaged; delete that folder"
        with tqdm(total=len(keys), desc=task, unit="image", delay=2, leave=False) as progress:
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
