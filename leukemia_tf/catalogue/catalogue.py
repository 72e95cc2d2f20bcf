"""The catalogue: one table of every usable image. Nothing downstream knows a data set by name."""

import dataclasses
import pkgutil
from pathlib import Path

import numpy as np
import pandas as pd

from leukemia_tf import cache
from leukemia_tf.cache import content_hash
from leukemia_tf.catalogue import groups, identity
from leukemia_tf.catalogue.crops import Box, decode_part
from leukemia_tf.catalogue.duplicates import find_copies
from leukemia_tf.catalogue.images import read_bytes
from leukemia_tf.catalogue.landmarks import LANDMARK
from leukemia_tf.catalogue.listing import Entry
from leukemia_tf.catalogue.moved_copies import find_moved_copies
from leukemia_tf.catalogue.names import named_versions
from leukemia_tf.catalogue.readers import list_images, parse_dataset
from leukemia_tf.catalogue.signatures import SIDE
from leukemia_tf.catalogue.spec import DataSpec
from leukemia_tf.catalogue.survey import Facts, survey
from leukemia_tf.errors import UserError, first_few

_ENTRY_COLUMNS = ("image", "label", "patient", "source", "official", "file", "parent")
_FACT_COLUMNS = ("hash", "file_hash", "width", "height", "format", "file_size")


@dataclasses.dataclass(frozen=True, eq=False)
class Catalogue:
    spec: DataSpec
    root: Path
    table: pd.DataFrame
    """A row an image, sorted by `image`. `hash` is of the pixels, `picture` is shared by copies,
    `person` by ids that may be one patient's, and `group` by all that must stay on one side of a
    split. Unknown text is ""."""
    signatures: np.ndarray
    landmarks: np.ndarray
    borders: np.ndarray
    marks: np.ndarray
    boxes: dict[str, Box]
    """For each image that is a part of its file."""
    positive_class: str
    notes: list[str]
    left_out: list[dict[str, str]]
    """Every image that is not in the table, as {image, cause}."""
    unreadable: list[dict[str, str]]
    """Those of `left_out` that stop a run without --skip_bad."""
    conflicts: pd.DataFrame
    """Those of `left_out` that are identical but differ in label, in the table's columns."""
    retakes: list[tuple[str, str]]
    """Pairs of images that show one cell of one patient, photographed twice."""

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(sorted(self.table.label.unique()))

    @property
    def level(self) -> str:
        return "patient-level" if (self.table.patient != "").all() else "image-level"

    @property
    def fingerprint(self) -> str:
        """Changes with any name, pixel, label, patient, source or official split."""
        columns = ["image", "hash", "label", "patient", "source", "official"]
        return content_hash(self.table[columns].to_csv(index=False).encode())

    def pixels(self, row: int) -> np.ndarray:
        return self.read(self.table.image[row])

    def read(self, image: str) -> np.ndarray:
        """The uint8 RGB picture of that name, which may be one that was left out."""
        box = self.boxes.get(image)
        file = image.rpartition("#")[0] if box else image
        return decode_part(read_bytes(self.root / file), file, self.spec.bit_depth, box)


def load_catalogue(spec: DataSpec) -> Catalogue:
    """Reads, checks and groups the images. All unreadable ones are reported together."""
    root, listing = list_images(spec)
    if spec.fields:
        # By name, since only this needs TensorFlow.
        pkgutil.resolve_name("leukemia_tf.features.field_listing:list_cells")(
            root, listing, spec.bit_depth
        )
    entries = sorted(listing.entries, key=lambda entry: entry.image)
    found = list(zip(entries, survey(root, entries, spec.bit_depth), strict=True))
    faults = listing.faults | {entry.image: why for entry, why in found if isinstance(why, str)}
    usable = [(entry, facts) for entry, facts in found if isinstance(facts, Facts)]
    masks = {entry.image: "a mask: flat grey on black" for entry, facts in usable if facts.is_mask}
    if spec.labels or len(masks) == len(usable):  # Then they are what the user means.
        masks = {}
    usable = [(entry, facts) for entry, facts in usable if entry.image not in masks]
    if faults and not (spec.skip_bad and usable):
        lines = "".join(f"\n  {name}: {cause}" for name, cause in faults.items())
        advice = "Mend or remove them, or leave them out with --skip_bad." if usable else ""
        raise UserError(f"{root}: {len(faults):,} cannot be used. {advice}{lines}")

    table = _tabulate(usable)
    signatures = _matrix([facts.signature for _, facts in usable]).reshape(-1, 2, SIDE, SIDE)
    borders = _matrix([facts.border for _, facts in usable])
    landmarks = _matrix([facts.landmarks for _, facts in usable]).view(LANDMARK)
    marks = _matrix([facts.marks for _, facts in usable])
    copies, retakes = _copies_and_retakes(table, signatures, landmarks)
    # A public data set's sources are known to number their patients apart.
    ids_per_source = spec.ids_per_source or parse_dataset(spec.dataset)[0] != "folder"
    table["person"] = identity.people(table, ids_per_source)
    links = pd.Index(table.image).get_indexer(np.ravel(listing.links)).reshape(-1, 2)
    # Grouped before conflicts are dropped: a file shared by two patients still links them.
    table["picture"] = groups.connected(len(table), copies)
    table["group"] = groups.split_groups(table, copies, links[links.min(axis=1) >= 0])
    retaken = [(table.image[first], table.image[second]) for first, second in retakes]

    conflicting = (table.groupby("hash").label.transform("nunique") > 1).to_numpy()
    conflicts = table[conflicting].reset_index(drop=True)
    table = table[~conflicting].reset_index(drop=True)
    if table.empty:
        raise UserError(
            f"{root}: every image is identical to one with another label: "
            f"{first_few(conflicts.image)}."
        )
    return Catalogue(
        spec=spec,
        root=root,
        table=table,
        signatures=signatures[~conflicting],
        landmarks=landmarks[~conflicting],
        borders=borders[~conflicting],
        marks=marks[~conflicting],
        boxes={entry.image: entry.box for entry in entries if entry.box},
        positive_class=listing.positive_class,
        notes=listing.notes + _group_notes(table),
        left_out=_causes(listing.left_out | masks | faults | _conflict_causes(conflicts)),
        unreadable=_causes(faults),
        conflicts=conflicts,
        retakes=retaken,
    )


def _copies_and_retakes(
    table: pd.DataFrame, signatures: np.ndarray, landmarks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of rows that show one picture, and pairs that show one cell in two exposures."""
    distinct = np.flatnonzero(~table.hash.duplicated())
    found = cache.array(
        "copies",
        "".join(table.hash),
        lambda: np.vstack(
            [find_copies(signatures[distinct]), find_moved_copies(landmarks[distinct])]
        ),
    )
    found = found[np.unique(found[:, :2], axis=0, return_index=True)[1]]
    pairs = distinct[found[:, :2]]

    # Nothing turned, resized or compressed these, so what differs came from the camera.
    traits = table[["patient", "source", "width", "height", "format"]]
    first, second = (traits.iloc[rows].reset_index(drop=True) for rows in pairs.T)
    retake = (first == second).all(axis=1) & (first.patient != "") & (found[:, 2] == 0)
    retake = (retake & first.format.isin(["BMP", "TIFF", "PNG"])).to_numpy()
    named = np.array(named_versions(table.file.tolist(), table.label.tolist()), int).reshape(-1, 2)
    return np.vstack([groups.equal_pairs(table.hash), pairs[~retake], named]), pairs[retake]


def _tabulate(usable: list[tuple[Entry, Facts]]) -> pd.DataFrame:
    return pd.DataFrame(
        {name: [getattr(entry, name) for entry, _ in usable] for name in _ENTRY_COLUMNS}
        | {name: [getattr(facts, name) for _, facts in usable] for name in _FACT_COLUMNS}
    )


def _matrix(rows: list[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(rows), np.uint8).reshape(len(rows), -1)


def _causes(causes: dict[str, str]) -> list[dict[str, str]]:
    return [{"image": image, "cause": cause} for image, cause in sorted(causes.items())]


def _conflict_causes(conflicts: pd.DataFrame) -> dict[str, str]:
    causes: dict[str, str] = {}
    for _, twins in conflicts.groupby("hash"):
        described = first_few(twins.image + " (" + twins.label + ")", 3)
        causes |= dict.fromkeys(twins.image, f"identical images with different labels: {described}")
    return causes


def _group_notes(table: pd.DataFrame) -> list[str]:
    notes = []
    unnamed = int((table.patient == "").sum())
    if 0 < unnamed < len(table):
        notes.append(f"{unnamed:,} images have no patient, so scores are image-level.")
    named = table[table.person >= 0].drop_duplicates(["person", "patient", "source"])
    spelled = (named.patient + (" (" + named.source + ")").where(named.source != "", "")).to_numpy()
    if alike := groups.members(named.person.reset_index(drop=True)):
        examples = first_few((" = ".join(spelled[rows][:4]) for rows in alike), 3)
        notes.append(f"Ids that may be one person share a split group: {examples}.")
        if any(
            named.source.iloc[rows].map(identity.lab_of).replace("", None).nunique() > 1
            for rows in alike
        ):
            notes.append("If each source numbers its own patients, give --ids_per_source.")
    if joined := groups.members(table.group):
        largest = table.iloc[joined[0]]
        patients = sorted(set(largest.patient) - {""})
        notes.append(
            f"{table.group.nunique():,} split groups. The largest has {len(largest):,} images: "
            + (f"patient {first_few(patients)}." if patients else f"{first_few(largest.image, 3)}.")
        )
    return notes
