"""Labels that a review starts from: those of --labels, and those that a run was trained on."""

import collections
import dataclasses
from pathlib import Path

from leukemia_tf.catalogue import columns, label_sheets
from leukemia_tf.catalogue.listing import Tree
from leukemia_tf.errors import UserError, first_few
from leukemia_tf.review.exchange import Mark, read_marks
from leukemia_tf.runs.folder import Run


@dataclasses.dataclass
class Known:
    """By image: its marks, and its patient where a sheet gives one.

    Attributes:
        trained: a run's label and pixel hash for each image that it learned from.
        disputed: how sure that run's held-out answer was of another class.
    """

    marks: dict[str, list[Mark]]
    patients: dict[str, str]
    trained: dict[str, tuple[str, str]]
    disputed: dict[str, float]

    @classmethod
    def of(cls, tree: Tree, labels: str, run: Run) -> "Known":
        known = cls(collections.defaultdict(list), {}, {}, {})
        if labels:
            known._read(tree, Path(labels).expanduser())
        # A diagnosis is no cell's label, so no cell's can be wrong.
        if (run.path / "predictions.csv").exists() and run.info.get("unit") != "patient":
            splits, answers = run.splits(), run.predictions()
            here = splits[splits["image"].isin(tree.images)]
            known.trained = {row.image: (row.label, row.hash) for row in here.itertuples()}
            known.patients = dict(zip(here["image"], here["patient"], strict=True)) | known.patients
            wrong = answers[
                (answers["label"] != answers["predicted"]) & (answers["predicted"] != "")
            ]
            known.disputed = dict(zip(wrong["image"], wrong["confidence"], strict=True))
        return known

    @property
    def classes(self) -> list[str]:
        return sorted({mark.label for marks in self.marks.values() for mark in marks} - {""})

    def _read(self, tree: Tree, path: Path) -> None:
        if path.is_dir() or path.suffix in (".json", ".geojson", ".xml"):
            finder, lost = label_sheets.Finder(tree), []
            for mark in read_marks(path):
                if len(files := finder.find(mark.image)) == 1:
                    self.marks[files[0]].append(mark)
                else:
                    lost.append(mark.image)
            if lost:
                raise UserError(
                    f"{path}: {first_few(dict.fromkeys(lost))} fits no one image of --images."
                )
            return
        sheet, places = columns.open_labels(path, "")
        if "image" not in places:
            raise UserError(f"{path} has a row a patient, and `review` takes the labels of cells.")
        listing = label_sheets.read_rows(tree, sheet, places, "")
        if listing.faults:
            raise UserError(f"{path}: {first_few(listing.faults.values(), 3)}.")
        for entry in listing.entries:
            self.marks[entry.file].append(
                Mark(entry.file, entry.label, entry.box[:4] if entry.box else None)
            )
            self.patients[entry.file] = entry.patient
