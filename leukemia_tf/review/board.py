"""The cells in memory, as arrays by their id: what is confirmed, and what is suggested."""

import threading
from typing import Any

import numpy as np
from scipy import special

from leukemia_tf.evaluation.differential import exact_shares
from leukemia_tf.methods.correction import carrying, fit_correction
from leukemia_tf.records.feed import even_sample
from leukemia_tf.review.store import NOT_A_CELL, UNLABELLED, Cell, Class

PAGE = 48
ALL_PATIENTS = -1
_MOST_LEARNED_FROM = 2000
# Each with the value of a cell that is not on the board.
_COLUMNS = {
    "shown": False,
    "label": UNLABELLED,
    "suggested": UNLABELLED,
    "confidence": 0.0,
    "unfamiliar": False,
    "patient": 0,
    "disputed": 0.0,
}


class Board:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.cells: dict[int, Cell] = {}
        self.columns = {name: np.full(0, blank) for name, blank in _COLUMNS.items()}
        self._old, self._features = np.zeros((0, 0), np.float32), np.zeros((0, 0), np.float32)
        self.model_classes: tuple[str, ...] = ()
        self.anchors = self._features

    def place(
        self, cells: list[Cell], old: np.ndarray, features: np.ndarray, **columns: Any
    ) -> None:
        """`old` and `features` are what a correction takes."""
        ids = [cell.id for cell in cells]
        with self.lock:
            if max(ids) >= (size := len(self._old)):
                more = max(max(ids) + 1 - size, size)
                self.columns = {
                    k: np.pad(v, (0, more), constant_values=_COLUMNS[k])
                    for k, v in self.columns.items()
                }
                self._old = np.pad(self._old.reshape(size, old.shape[1]), ((0, more), (0, 0)))
                self._features = np.pad(
                    self._features.reshape(size, features.shape[1]), ((0, more), (0, 0))
                )
            self._old[ids], self._features[ids] = old, features
            for name, values in columns.items():
                self.columns[name][ids] = values
            self.update(cells)

    def update(self, cells: list[Cell]) -> None:
        with self.lock:
            for cell in cells:
                self.cells[cell.id] = cell
                self.columns["label"][cell.id], self.columns["shown"][cell.id] = (
                    cell.label,
                    not cell.deleted,
                )

    def learn(self, classes: list[Class]) -> None:
        """Suggests a class for every cell, from the model and the confirmed cells."""
        with self.lock:
            old, features = self._old, self._features
            label, shown = self.columns["label"].copy(), self.columns["shown"].copy()
        if not shown.any():
            return
        known = np.flatnonzero(shown & (label >= 0) & (label < len(classes)))
        known = known[even_sample(label[known], _MOST_LEARNED_FROM, 0)]
        carry = carrying(self.model_classes, tuple(each.first_name for each in classes))
        old = old[:, : len(carry)]
        logits = fit_correction(old[known], features[known], label[known], carry, self.anchors)(
            old, features
        )
        possible = carry.any(axis=0) | np.isin(range(len(classes)), label[known])
        possible &= [not each.deleted for each in classes]
        chances = special.softmax(np.where(possible, logits, -1e9), axis=1)
        with self.lock:
            rows = np.flatnonzero(shown)
            self.columns["suggested"][rows] = (
                chances[rows].argmax(axis=1) if possible.any() else UNLABELLED
            )
            self.columns["confidence"][rows] = chances[rows].max(axis=1) * possible.any()

    def page(self, view: str, group: int, patient: int, start: int) -> tuple[list[int], int]:
        """The ids on a page, the doubtful and unfamiliar first, and how many there are."""
        with self.lock:
            column = self.columns
            wanted = self._of(patient)
            order = column["confidence"] - 0.5 * column["unfamiliar"]
            if view == "disputed":
                wanted, order = wanted & (column["disputed"] > 0), -column["disputed"]
            elif view == "confirmed":
                wanted &= column["label"] == group
                order = np.where(column["suggested"] == group, order, -order - 1)
            else:
                wanted &= (column["label"] == UNLABELLED) & (column["suggested"] == group)
            ids = np.flatnonzero(wanted)
            return ids[np.argsort(order[ids], kind="stable")][start : start + PAGE].tolist(), len(
                ids
            )

    def counts(self, classes: int, patient: int) -> dict[str, list]:
        """By class id. The differential is of confirmed and suggested cells together."""
        with self.lock:
            rows = self._of(patient)
            label, suggested = self.columns["label"][rows], self.columns["suggested"][rows]
            disputed = int((self.columns["disputed"][rows] > 0).sum())
        confirmed = np.bincount(label[label >= 0], minlength=classes)[:classes]
        unsorted, *waiting = np.bincount(suggested[label < 0] + 1, minlength=classes + 1)[
            : classes + 1
        ]
        cells = (confirmed + waiting) * (np.arange(classes) != NOT_A_CELL)
        found = {"confirmed": confirmed, "suggested": waiting, **exact_shares(cells, cells.sum())}
        return {
            k: np.asarray(v).tolist()
            for k, v in (found | {"unsorted": unsorted, "disputed": disputed}).items()
        }

    def most_similar(self, id: int, count: int = 8) -> list[int]:
        """Among the confirmed cells."""
        with self.lock:
            known = np.flatnonzero(self.columns["shown"] & (self.columns["label"] >= 0))
            known = known[known != id]
            return known[np.argsort(-(self._features @ self._features[id])[known])[:count]].tolist()

    def _of(self, patient: int) -> np.ndarray:
        return self.columns["shown"] & (
            (self.columns["patient"] == patient) | (patient == ALL_PATIENTS)
        )
