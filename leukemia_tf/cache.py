"""Results that are kept under the content that they came from. Deleting them costs only time."""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from filelock import FileLock

from leukemia_tf import storage
from leukemia_tf.errors import UserError

# Every cache. Raise its number whenever the same input would now give another result.
VERSIONS = {
    "survey": 4,
    "copies": 3,
    "located": 2,
    "frames": 4,
    "signs": 1,
    "found": 1,
    "measurements": 4,
    "thumbnails": 2,
    "backbones": 2,
    "features": 2,
    "recurrent": 2,
    "synthetic_smears": 1,
}


def content_hash(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def digest(*values: object, files: Iterable[Path] = ()) -> str:
    """Equal for equal values, by their text, and equal content of the files."""
    total = hashlib.sha256(repr(values).encode())
    for file in files:
        try:
            with file.open("rb") as opened:
                total.update(hashlib.file_digest(opened, "sha256").digest())
        except OSError as error:
            raise UserError(f"{file}: cannot be read: {error.strerror}.") from error
    return total.hexdigest()[:32]


def place(name: str, *key: object) -> Path:
    """The path, in the cache `name`, of whatever `key` decides. Its parent exists."""
    folder = storage.data_dir() / "leukemia_tf_cache" / f"{name}-{VERSIONS[name]}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(
            f"{folder}: cannot use this cache ({error.strerror}). Set TFDS_DATA_DIR to a folder "
            "that you can write to."
        ) from error
    return folder / digest(*key)


def made(path: Path, make: Callable[[Path], object]) -> Path:
    """`path`, after one process has had `make` write it, as a file or a folder."""
    with FileLock(path.with_name(f"{path.name}.lock")):
        if not path.exists():
            with storage.atomic(path) as draft:
                make(draft)
    return path


def array(name: str, key: object, compute: Callable[[], np.ndarray]) -> np.ndarray:
    path = place(name, key).with_suffix(".npy")
    return np.load(made(path, lambda draft: np.save(draft, compute())))
