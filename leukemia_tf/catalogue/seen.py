"""What a run has trained on, so that an outside evaluation can leave it out."""

import zipfile
from pathlib import Path

import numpy as np

from leukemia_tf import storage
from leukemia_tf.catalogue.catalogue import Catalogue
from leukemia_tf.catalogue.duplicates import find_copies
from leukemia_tf.catalogue.groups import connected
from leukemia_tf.catalogue.signatures import SIDE
from leukemia_tf.errors import UserError

_TEXTS = ("hash", "image", "patient", "source")


def save_seen(catalogue: Catalogue, rows: np.ndarray, path: Path) -> None:
    """Stores the hash, name, patient, source and signature of these rows as an .npz."""
    rows = np.unique(rows)
    texts = {name: catalogue.table[name].iloc[rows].to_numpy(str) for name in _TEXTS}
    with storage.atomic(path) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, signature=catalogue.signatures[rows], **texts)


def find_seen(catalogue: Catalogue, path: Path) -> dict[int, str]:
    """The rows that the run of `save_seen` has met, each with the reason.

    Equal patient ids are one patient unless both sides name their source and the two differ.
    Leaving out a stranger costs some test images; keeping a known patient inflates the score.
    """
    seen, signatures = _load(path)
    table, known = catalogue.table, len(signatures)
    reasons = {}

    sources: dict[str, set[str]] = {}
    for patient, source in zip(seen["patient"], seen["source"], strict=True):
        sources.setdefault(patient.casefold(), set()).add(source.casefold())
    for row, (patient, source) in enumerate(zip(table.patient, table.source, strict=True)):
        labs = sources.get(patient.casefold(), set()) if patient else set()
        if source and source.casefold() in labs:
            reasons[row] = f"patient {patient} was in training"
        elif labs and (not source or "" in labs):
            reasons[row] = (
                f"a patient {patient} was in training; if this is another person, use other "
                "ids, or name the source on both sides"
            )

    copies = find_copies(np.concatenate([signatures, catalogue.signatures]))
    firsts = connected(known + len(table), copies[:, :2])[known:]
    for at in np.flatnonzero(firsts < known).tolist():
        reasons[at] = f"a copy of the training image {seen['image'][firsts[at]]}"
    names = dict(zip(seen["hash"], seen["image"], strict=True))
    for row, digest in enumerate(table.hash):
        if digest in names:
            reasons[row] = f"identical to the training image {names[digest]}"

    # A copy shows that its patient was in training too, under whatever id.
    tainted = table.group.isin(table.group.iloc[list(reasons)])
    for at in np.flatnonzero(tainted).tolist():
        reasons.setdefault(at, "of the same patient or field as an image that was in training")
    return dict(sorted(reasons.items()))


def _load(path: Path) -> tuple[dict[str, list[str]], np.ndarray]:
    try:
        with np.load(path, allow_pickle=False) as file:
            signatures = file["signature"]
            texts = {name: file[name].astype(str).tolist() for name in _TEXTS}
        if any(signatures.shape != (len(text), 2, SIDE, SIDE) for text in texts.values()):
            raise ValueError("its arrays do not fit together")
    except (OSError, ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise UserError(f"{path}: not a record of training images ({error}).") from error
    return texts, signatures
