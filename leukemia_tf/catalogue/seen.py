"""What a model has learned from, as digests, so that an outside evaluation can leave it out.

The record travels with every model that descends from this one, so it holds no file name, no
patient id and no picture.
"""

import dataclasses
import hashlib
import itertools
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from leukemia_tf.cache import digest
from leukemia_tf.catalogue.catalogue import Catalogue
from leukemia_tf.catalogue.duplicates import find_by_hash, perceptual_hashes
from leukemia_tf.catalogue.groups import connected
from leukemia_tf.catalogue.identity import id_keys, lab_of, may_be_one
from leukemia_tf.catalogue.landmarks import COUNT, LANDMARK
from leukemia_tf.catalogue.moved_copies import find_moved_copies
from leukemia_tf.catalogue.patient_paths import patients_in
from leukemia_tf.catalogue.signatures import SIDE
from leukemia_tf.errors import UserError

NAMESAKE = "a patient of this id was in training"


@dataclasses.dataclass(frozen=True)
class Seen:
    """One fit's images and patients.

    Attributes:
        hash, perceptual, landmarks: a row an image: digests of its pixels and of its look.
        patients: (n, 2) salted digests of an id's key and of its lab, which is "" if unknown.
        path_words: the same for whatever may be an id in the path of an image without a patient.
        pattern: the training's --patient_pattern.
    """

    hash: np.ndarray
    perceptual: np.ndarray
    landmarks: np.ndarray
    patients: np.ndarray
    path_words: np.ndarray
    pattern: str

    @classmethod
    def of(cls, catalogue: Catalogue, rows: np.ndarray) -> "Seen":
        rows = np.unique(rows)
        looks = catalogue.signatures[rows], catalogue.landmarks[rows]
        return cls._digested(catalogue.table.iloc[rows], *looks, catalogue.spec.patient_pattern)

    @classmethod
    def _digested(
        cls, table: pd.DataFrame, signatures: np.ndarray, landmarks: np.ndarray, pattern: str
    ) -> "Seen":
        hashes = table["hash"].to_numpy(str)
        unnamed = table[table["patient"] == ""]
        words = [
            (word, source)
            for image, source in zip(unnamed["image"], unnamed["source"], strict=True)
            for word in _words(image)
        ]
        ids = zip(table["patient"], table["source"], strict=True)
        patients, path_words = _digests(hashes, ids), _digests(hashes, words)
        return cls(hashes, perceptual_hashes(signatures), landmarks, patients, path_words, pattern)

    def without_patients(self) -> "Seen":
        """For a model that leaves the lab: a short id could be guessed from its digest."""
        nobody = self.patients[:0]
        return dataclasses.replace(self, patients=nobody, path_words=nobody, pattern="")

    def save(self, path: Path) -> None:
        with path.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **vars(self))

    @classmethod
    def load(cls, path: Path, pattern: str = "") -> "Seen":
        """`pattern` is for a file of format 1, which holds names and thumbnails but no rule."""
        try:
            with np.load(path, allow_pickle=False) as file:
                arrays = dict(file)
            if "signature" in arrays:
                views = arrays.pop("signature").reshape(-1, 2, SIDE, SIDE)
                landmarks = np.zeros((len(views), COUNT), LANDMARK)
                return cls._digested(pd.DataFrame(arrays, dtype=str), views, landmarks, pattern)
            seen = cls(pattern=str(arrays.pop("pattern")), **arrays)
            fits = seen.landmarks.dtype == LANDMARK and seen.landmarks.shape[1:] == (COUNT,)
            if not (fits and len(seen.hash) == len(seen.perceptual) == len(seen.landmarks)):
                raise ValueError("its arrays do not fit together")
        except (OSError, ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile) as error:
            raise UserError(f"{path}: not a record of training images ({error}).") from error
        return seen


def find_seen(
    catalogue: Catalogue, seen: Seen, names: Mapping[str, str] | None = None
) -> dict[int, str]:
    """The rows that the model has met, each with the reason.

    `names` gives the training images' paths by their hash, where the run still has them.
    """
    table, names = catalogue.table, names or {}
    reasons = dict.fromkeys(_known_patients(catalogue, seen, names), NAMESAKE)

    def training_image(pixel_hash: str) -> str:
        return (
            f"the training image {names[pixel_hash]}" if pixel_hash in names else "a training image"
        )

    known = len(seen.hash)
    moved = find_moved_copies(np.concatenate([seen.landmarks, catalogue.landmarks]))[:, :2]
    pairs = np.vstack(
        [moved, find_by_hash(seen.perceptual, catalogue.signatures) + np.array([0, known])]
    )
    firsts = connected(known + len(table), pairs)[known:]
    for row in np.flatnonzero(firsts < known).tolist():
        reasons[row] = f"a copy of {training_image(seen.hash[firsts[row]])}"
    for row in np.flatnonzero(table.hash.isin(seen.hash)).tolist():
        reasons[row] = f"identical to {training_image(table.hash[row])}"

    # A copy shows that its patient was in training too, under whatever id.
    tainted = table.group.isin(table.group.iloc[list(reasons)])
    for row in np.flatnonzero(tainted).tolist():
        reasons.setdefault(row, "of the same patient or field as an image that was in training")
    return dict(sorted(reasons.items()))


def _known_patients(catalogue: Catalogue, seen: Seen, names: Mapping[str, str]) -> Iterator[int]:
    """Each side's rule for finding patients is applied to both sides' paths."""
    table, spec = catalogue.table, catalogue.spec
    patterns = dict.fromkeys([seen.pattern, spec.patient_pattern])
    known = [seen.patients]
    if paths := [names[each] for each in seen.hash if each in names]:
        found = {patient for pattern in patterns for patient in patients_in(paths, pattern)}
        by_paths = _digests(seen.hash, ((patient, "") for patient in found))
        # Their labs are those that the training knew under any id.
        labs = set(np.concatenate([seen.patients, seen.path_words])[:, 1]) or {""}
        fresh = set(by_paths[:, 0]) - set(seen.patients[:, 0])
        known += [np.array([(key, lab) for key in fresh for lab in labs], str).reshape(-1, 2)]
    else:
        known.append(seen.path_words)
    labs_of: dict[str, set[str]] = {}
    for key, lab in np.concatenate(known).tolist():
        labs_of.setdefault(key, set()).add(lab)

    def is_known(patient: str, source: str) -> bool:
        return any(
            lab == other != "" if spec.ids_per_source else may_be_one(lab, other)
            for key, lab in _digests(seen.hash, [(patient, source)]).tolist()
            for other in labs_of.get(key, ())
        )

    for ids in (table.patient, patients_in(table.file.tolist(), seen.pattern)):
        pairs = list(zip(ids, table.source, strict=True))
        met = {pair for pair in set(pairs) if is_known(*pair)}
        yield from (row for row, pair in enumerate(pairs) if pair in met)


def _words(path: str) -> set[str]:
    """Folder names, and the pieces of all names that hold a digit but are no mere counter."""
    *folders, file = path.split("/")
    words = set(folders)
    for name in (*folders, file.rpartition(".")[0]):
        pieces = re.split(r"[\W_]+", name)
        runs = pieces + [f"{first}_{second}" for first, second in itertools.pairwise(pieces)]
        words |= {run for run in runs if re.search(r"[^\W\d_].*\d|\d{5}", run)} | {pieces[0]} - {
            file.rpartition(".")[0]
        }
    return words


def _digests(hashes: np.ndarray, ids: Iterable[tuple[str, str]]) -> np.ndarray:
    """Of each key of each (patient, source). The images' own hashes are the salt."""
    salt = digest(hashes[:64].tolist()).encode()

    def hidden(text: str) -> str:
        return hashlib.blake2b(text.encode(), digest_size=10, key=salt).hexdigest() if text else ""

    pairs = {
        (hidden(key), hidden(lab_of(source))) for id, source in set(ids) for key in id_keys(id)
    }
    return np.array(sorted(pairs), str).reshape(-1, 2)
