"""Decodes each image once, on every core, and remembers what it found under the file's content."""

import contextlib
import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from leukemia_tf import cache, work
from leukemia_tf.cache import content_hash
from leukemia_tf.catalogue import signatures
from leukemia_tf.catalogue.crops import decode_part
from leukemia_tf.catalogue.images import UnreadableImage, file_format, read_bytes
from leukemia_tf.catalogue.landmarks import landmarks
from leukemia_tf.catalogue.listing import Entry
from leukemia_tf.catalogue.marks import is_mask, mark_features
from leukemia_tf.errors import UserError

_CHUNK = 32


class Facts(NamedTuple):
    file_hash: str
    hash: str
    width: int
    height: int
    format: str
    file_size: int
    signature: bytes
    landmarks: bytes
    border: bytes
    marks: bytes
    is_mask: bool


def pixel_hash(pixels: np.ndarray) -> str:
    """Equal for equal pictures, whichever lossless format holds them."""
    digest = hashlib.sha256(repr(pixels.shape).encode())
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.hexdigest()[:32]


def survey(root: Path, entries: Sequence[Entry], bit_depth: int) -> list[Facts | str]:
    """For each entry its facts, or the reason why it cannot be read."""
    chunks = [entries[start : start + _CHUNK] for start in range(0, len(entries), _CHUNK)]
    found: list[Facts | str] = []
    with _database() as database:
        database.execute(
            f"CREATE TABLE IF NOT EXISTS facts (key PRIMARY KEY, {','.join(Facts._fields)})"
        )
    with work.progress("Checking images", total=len(entries)) as bar:
        for facts in work.in_threads(lambda chunk: _survey_chunk(root, chunk, bit_depth), chunks):
            found += facts
            bar.update(len(facts))
    return found


@contextlib.contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    path = cache.place("survey").with_suffix(".sqlite")
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=120)) as database, database:
            database.execute("PRAGMA synchronous = OFF")
            yield database
    except (OSError, sqlite3.Error) as error:
        raise UserError(
            f"{path}: cannot use this cache ({error}). Delete it, or set TFDS_DATA_DIR to a "
            "folder that you can write to."
        ) from error


def _survey_chunk(root: Path, entries: Sequence[Entry], bit_depth: int) -> list[Facts | str]:
    found: list[Facts | str] = []
    fresh = []
    with _database() as database:
        for entry in entries:
            try:
                data = read_bytes(root / entry.file)
                file_hash = content_hash(data)
                key = f"{file_hash} {bit_depth} {entry.box}"
                known = database.execute("SELECT * FROM facts WHERE key = ?", (key,)).fetchall()
                facts = (
                    Facts(*known[0][1:]) if known else _measure(data, file_hash, entry, bit_depth)
                )
            except UnreadableImage as error:
                found.append(error.cause)
                continue
            found.append(facts)
            if not known:
                fresh.append((key, *facts))
        marks = ",".join("?" * (1 + len(Facts._fields)))
        database.executemany(f"INSERT OR REPLACE INTO facts VALUES ({marks})", fresh)
    return found


def _measure(data: bytes, file_hash: str, entry: Entry, bit_depth: int) -> Facts:
    pixels = decode_part(data, entry.file, bit_depth, entry.box)
    height, width = pixels.shape[:2]
    return Facts(
        file_hash,
        pixel_hash(pixels),
        width,
        height,
        file_format(data),
        len(data),
        signatures.signature(pixels).tobytes(),
        landmarks(pixels).tobytes(),
        border_statistics(pixels).tobytes(),
        mark_features(pixels).tobytes(),
        is_mask(pixels),
    )


def border_statistics(pixels: np.ndarray) -> np.ndarray:
    """The 10th, 50th and 90th percentile of each channel in the outer 1/16 of the picture."""
    sample = cv2.resize(pixels, (64, 64), interpolation=cv2.INTER_NEAREST_EXACT)
    ring = np.ones((64, 64), bool)
    ring[4:-4, 4:-4] = False
    ranked = np.sort(sample[ring], axis=0, kind="stable")
    return ranked[[len(ranked) // 10, len(ranked) // 2, len(ranked) * 9 // 10]].ravel()
