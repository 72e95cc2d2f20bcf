"""One open review: the actions on it, and the work that goes on behind them."""

import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from leukemia_tf.catalogue.listing import Tree
from leukemia_tf.catalogue.names import class_names
from leukemia_tf.catalogue.patient_paths import patients_in, refuse_unmatched
from leukemia_tf.catalogue.spec import DataSpec
from leukemia_tf.errors import UserError
from leukemia_tf.evaluation.differential import exact_shares
from leukemia_tf.review.board import PAGE, Board
from leukemia_tf.review.exchange import Mark, write_marks
from leukemia_tf.review.intake import Intake
from leukemia_tf.review.known import Known
from leukemia_tf.review.store import FILE, NOT_A_CELL, UNLABELLED, Cell, Change, Store, box_text
from leukemia_tf.runs.folder import Run
from leukemia_tf.runs.tables import write_csv

_LONGEST_NAME = 60


class Session:
    """With `classes`, the run gives only the embedding, and none of its own classes."""

    def __init__(self, data: DataSpec, run: Run, out: Path, classes: Sequence[str] = ()) -> None:
        tree = Tree.of(Path(data.images))
        self._names = [name for name in tree.images if name not in tree.masks]
        self._known, self._out, self.fields = Known.of(tree, data.labels, run), out, data.fields
        if not data.fields and any(m.box for marks in self._known.marks.values() for m in marks):
            raise UserError(f"{data.labels} has boxes: give --fields.")
        found = patients_in(self._names, data.patient_pattern)
        refuse_unmatched(data.patient_pattern, self._names, found)
        pairs = zip(self._names, found, strict=True)
        self._patient_of = {name: self._known.patients.get(name) or each for name, each in pairs}
        self._patients = pd.Index(sorted(set(self._patient_of.values())))
        self.store, self.board = Store(out / FILE), Board()
        self.intake = Intake(data, run, self.store, self._known)
        self.board.model_classes = () if classes else run.classes
        for name in (*(classes or run.classes), *self._known.classes):
            taken = [
                n.casefold()
                for c in self.store.classes()
                if not c.deleted
                for n in (c.name, c.first_name)
            ]
            if name.casefold() not in taken:
                self.store.add_class(name)
        self._files_read, self._changes, self._learned, self._fault = 0, 0, 0, ""
        self._had_sheet = (out / "labels.csv").exists()
        self._changed, self._closing = threading.Condition(), False
        self._threads = [
            threading.Thread(target=self._guarded, args=[job], daemon=True)
            for job in (self._read_files, self._follow)
        ]
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        self._closing = True
        self._note_change()
        for thread in self._threads:
            thread.join()
        self.store.close()

    @property
    def is_settled(self) -> bool:
        """Whether every file has been read, and suggestions and labels.csv follow every action."""
        return self._files_read == len(self._names) and self._learned == self._changes

    def state(self, patient: int) -> dict[str, Any]:
        classes, agreed = self.store.classes(), self.store.recent_agreement()
        agreement = {
            k: float(v) for k, v in exact_shares(np.sum(agreed, dtype=int), len(agreed)).items()
        }
        return {
            "name": self.intake.root.name,
            "fields": self.fields,
            "classes": [{"id": each.id, "name": each.name} for each in classes if not each.deleted],
            "patients": self._patients.tolist(),
            "counts": self.board.counts(len(classes), patient),
            "agreement": agreement | {"cells": len(agreed)},
            "files": [self._files_read, len(self._names)],
            "settled": self.is_settled,
            "left_out": [
                f"{name}: {cause}" for name, cause in list(self.intake.left_out.items())[:100]
            ],
            "fault": self._fault,
        }

    def described(self, ids: Sequence[int]) -> list[dict[str, Any]]:
        with self.board.lock:
            return [
                {
                    "id": id,
                    "image": self.intake.paths[cell.content][0],
                    "box": cell.box and cell.box[:4],
                }
                | {name: column[id].item() for name, column in self.board.columns.items()}
                for id, cell in ((id, self.cell(id)) for id in ids)
            ]

    def cell(self, id: int) -> Cell:
        if id not in self.board.cells:
            raise UserError(f"There is no cell {id}.")
        return self.board.cells[id]

    def label(
        self, labels: Mapping[int, int], shown: Mapping[int, int], only_new: bool = False
    ) -> None:
        """`shown` has the suggestions that were seen. With `only_new`, no label is replaced."""
        with self.board.lock:
            valid = {each.id for each in self.store.classes() if not each.deleted} | {UNLABELLED}
            if not valid.issuperset(labels.values()):
                raise UserError("That class is gone. Reload the page.")
            changes: list[Change] = []
            turn = self.store.next_turn()
            for id, label in labels.items():
                is_new = self.cell(id).label == UNLABELLED
                if label != self.cell(id).label and (is_new or not only_new):
                    first = {"suggested": shown.get(id, UNLABELLED), "turn": turn} if is_new else {}
                    changes.append(
                        ("cells", id, {"label": label} | first | ({"turn": 0} if label < 0 else {}))
                    )
            self._show(self.store.act(changes))

    def name_class(self, name: str, id: int | None = None) -> None:
        """Adds a class, or renames the one with this id."""
        name = " ".join(name.split())
        with self.board.lock:
            classes = {
                each.id: each.name.casefold() for each in self.store.classes() if not each.deleted
            }
            if name.casefold() in (other for key, other in classes.items() if key != id):
                raise UserError(f"There is already a class {name}.")
            if (
                len(name) > _LONGEST_NAME
                or not class_names([name])[name]
                or id == NOT_A_CELL
                or id not in (None, *classes)
            ):
                raise UserError(f"“{name[:_LONGEST_NAME]}” cannot be that class's name.")
            id = self.store.add_class(name, deleted=True) if id is None else id
            self._show(self.store.act([("classes", id, {"name": name, "deleted": 0})]))

    def set_box(self, id: int, box: Sequence[int] | None, as_new: bool = False) -> int:
        """Moves a cell's box, deletes it, or adds one to its field. Returns the cell's id."""
        cell = self.cell(id)
        if not cell.box:
            raise UserError("Only cells in fields have boxes.")
        values: dict[str, Any] = {"deleted": int(box is None)}
        if box is not None:
            corners = np.clip(box, 0, self.intake.pixels(cell.content, None).shape[1::-1] * 2)
            if (corners[2:] - corners[:2]).min() < 4:
                raise UserError("That box is too small.")
            values["box"] = box_text(corners.tolist())
        with self.board.lock:
            id = self.store.add_cell(cell.content, values["box"], deleted=True) if as_new else id
            self._show(self.store.act([("cells", id, values)]))
        return id

    def undo(self, again: bool = False) -> None:
        with self.board.lock:
            self._show(self.store.redo() if again else self.store.undo())

    def export(self, form: str) -> bytes:
        marks, sizes = [], {}
        for name, label, cell in self._confirmed():
            if name not in sizes:
                height, width, _ = self.intake.pixels(cell.content, None).shape
                sizes[name] = width, height
            marks.append(Mark(name, label, cell.box[:4] if cell.box else (0, 0, *sizes[name])))
        return write_marks(form, marks, sizes)

    def _confirmed(self) -> list[tuple[str, str, Cell]]:
        names = {each.id: each.name for each in self.store.classes()}
        cells = list(self.board.cells.values())
        kept = (c for c in cells if c.label > NOT_A_CELL and not c.deleted)
        return sorted(
            (path, names[c.label], c) for c in kept for path in self.intake.paths[c.content]
        )

    def _show(self, ids: list[int]) -> None:
        """Brings the board up to date with the store."""
        cells = [cell for cell in self.store.cells("id", ids) if cell.content in self.intake.paths]
        known = self.board.cells
        self._place(
            [cell for cell in cells if cell.id not in known or known[cell.id].box != cell.box]
        )
        self.board.update(cells)
        self._note_change()

    def _place(self, cells: list[Cell]) -> None:
        if not cells:
            return
        old, features, unfamiliar = self.intake.embed(cells)
        names = [self.intake.paths[cell.content][0] for cell in cells]
        patient = self._patients.get_indexer([self._patient_of[name] for name in names])
        disputed = [
            self._known.disputed.get(name, 0) if name in self._known.trained else 0
            for name in names
        ]
        with self.board.lock:
            self.board.anchors = self.intake.model.decision.novelty.references
            # Read again: an undo may have reached these cells while they were embedded.
            now = {cell.id: cell for cell in self.store.cells("id", [cell.id for cell in cells])}
            cells = [now[cell.id] for cell in cells]
            self.board.place(
                cells, old, features, unfamiliar=unfamiliar, patient=patient, disputed=disputed
            )

    def _read_files(self) -> None:
        while self._files_read < len(self._names) and not self._closing:
            # A small first step, so that the page soon has something to show.
            step = min(max(self._files_read, PAGE), 256) // (12 if self.fields else 1)
            names = self._names[self._files_read : self._files_read + step]
            self._place(self.intake.take(names))
            with self._changed:
                self._files_read += len(names)
                self._note_change()

    def _note_change(self) -> None:
        with self._changed:
            self._changes += 1
            self._changed.notify()

    def _follow(self) -> None:
        while not (self._closing and self._learned == self._changes):
            with self._changed:
                self._changed.wait_for(lambda: self._learned < self._changes)
                changes, is_whole = self._changes, self._files_read == len(self._names)
            self.board.learn(self.store.classes())
            # Until every file has been read, an earlier sheet knows more than this one could.
            if is_whole or not self._had_sheet:
                rows = [
                    (name, label, self._patient_of[name], *(cell.box or ())[:4])
                    for name, label, cell in self._confirmed()
                ]
                columns = [
                    "image",
                    "label",
                    "patient",
                    *(("x0", "y0", "x1", "y1") if self.fields else ()),
                ]
                write_csv(pd.DataFrame(rows, columns=columns), self._out / "labels.csv")
            self._learned = changes

    def _guarded(self, job: Callable[[], None]) -> None:
        try:
            job()
        except Exception as error:  # Nobody waits for these threads, so the page must say it.
            self._fault = f"{error} What was confirmed is kept: start the review again."
            raise
